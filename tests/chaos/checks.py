"""What must be true of a fleet once its faults are over."""

import json
import time

from tests.chaos.model import KINDS, MEMBERS, Place, differences
from tests.chaos.rig import is_navarchs
from tests.support.fleets import navarch
from tests.support.manifests import binding_of, cluster, config_map

_KUBERNETES_OWN = "kube-root-ca.crt"


def held_by_members(rig, world):
    return {
        Place(member, kind, each["metadata"]["name"]): each | {"apiVersion": version, "kind": kind}
        for member in MEMBERS
        for kind, version in KINDS.items()
        for each in rig.servers[member].list(world.named(kind))
    }


def against_the_model(world, held):
    expected = world.wanted() | {
        place: each for place, each in world.declared().items() if place in world.foreign
    }
    for place in sorted(expected.keys() | held.keys()):
        if place not in held:
            yield f"{place} is missing"
        elif place in expected:
            yield from (f"{place}: {each}" for each in differences(expected[place], held[place]))
        elif place.name != _KUBERNETES_OWN:
            yield f"{place} should not be there"


def in_the_hubs_records(hub, world):
    """Each binding must tell the truth, and none may be left waiting for a cluster."""
    for member in MEMBERS:
        if _condition(hub.get(cluster(member)), "Ready") != "True":
            yield f"{member} is not Ready"
    claimed = world.claimed()
    bindings = hub.list(binding_of(config_map(world.namespace)))
    found = {each["spec"]["resource"]["name"]: each for each in bindings}
    for name in sorted(found.keys() | {place.name for place in claimed}):
        places = {place for place in claimed if place.name == name}
        if not (places and name in found):
            yield f"{name} has {'no binding' if places else 'a binding that nothing needs'}"
            continue
        copies = found[name].get("status", {}).get("aggregatedStatus", ())
        told = {each["clusterName"]: bool(each.get("applied")) for each in copies}
        true = {place.server: place not in world.foreign for place in places}
        is_held = name in world.apps and not world.apps[name].governed
        if told.keys() != true.keys() or (told != true and not is_held):
            yield f"the binding of {name} says that it is applied on {told}, not on {true}"


def in_a_plan(rig, world):
    path = rig.folder / "declared.json"
    items = [manifest for place, manifest in world.declared().items() if place.server == "hub"]
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    result = navarch("plan", "-f", path, "--server-side", "--kubeconfig", rig.hub.kubeconfig)
    if result.returncode:
        yield f"navarch plan exits with {result.returncode}:\n{result.stdout}{result.stderr}"


def writes_within(rig, seconds):
    before = {name: server.writes() for name, server in rig.servers.items()}
    time.sleep(seconds)
    for name, server in rig.servers.items():
        if writes := server.writes() - before[name]:
            yield f"{name} was written to: {dict(writes)}"


def in_the_logs(rig):
    """An outage is worth a warning. An error or a traceback is a fault that the program did not expect."""
    for name in (name for name in rig.programs if is_navarchs(name)):
        for line in rig.whole_log(name).splitlines():
            if "[error" in line or line.startswith("Traceback"):
                yield f"{name} logged: {line}"


def _condition(obj, type_):
    conditions = obj.get("status", {}).get("conditions", ())
    return next((each["status"] for each in conditions if each["type"] == type_), None)
