"""What must be true of a fleet once its faults are over."""

import json
import time

from tests.chaos import manifests
from tests.chaos.administrator import SPARE_VOLUME, bindings, condition
from tests.chaos.invariants import ready_pods
from tests.chaos.model import KINDS, MEMBERS, STORAGE, WORKLOADS, Place
from tests.chaos.rig import is_navarchs
from tests.support.manifests import cluster

_MEMBERS_OWN = "kube-root-ca.crt", manifests.LOCAL_CLAIM, SPARE_VOLUME
_MOVE_FIELDS = "gracefulEvictionTasks", "keptShares", "leaving", "replacements"


def held_by_members(rig, world):
    return {
        Place(member, kind, obj["metadata"]["name"]): obj | {"apiVersion": version, "kind": kind}
        for member in MEMBERS
        for kind, version in KINDS.items()
        for obj in rig.servers[member].list(manifests.named(world, kind))
        if not obj["metadata"]["name"].startswith(_MEMBERS_OWN)
    }


def against_the_model(world, held):
    """Storage that no policy asks for may stay: the hub's records must then account for it."""
    declared = manifests.declared(world)
    expected = {place: manifests.copy(world, place) for place in world.wanted}
    expected |= {place: declared[place] for place in world.foreign}
    for place in sorted(expected.keys() | held.keys()):
        if place not in held:
            yield f"{place} is missing"
        elif place in expected:
            yield from (f"{place}: {difference}" for difference in _differences(expected[place], held[place]))
            if place.kind in WORKLOADS and ready_pods(held[place]) != held[place]["spec"]["replicas"]:
                yield f"{place} has {ready_pods(held[place])} ready pods"
            if place.kind in STORAGE and held[place]["status"]["phase"] != "Bound":
                yield f"{place} is not bound"
        elif not (place.kind in STORAGE and world.has_template(place)):
            yield f"{place} should not be there"


def in_the_hubs_records(hub, world, held):
    """Each binding must tell the truth, and none may be left waiting for a cluster."""
    for member in MEMBERS:
        found = hub.get(cluster(member))
        if condition(found, "Ready").get("status") != "True" or found["spec"].get("taints"):
            yield f"{member} is not Ready, or has a taint"
    unclaimed = {place.owner for place in held if place.kind in STORAGE} - world.claimed.keys()
    found = bindings(hub, world)
    for key in sorted(found.keys() | {place[1:] for place in (*world.claimed, *unclaimed)}):
        places, subject = {place for place in world.claimed if place[1:] == key}, " ".join(key)
        retained = {place.server for place in unclaimed if place[1:] == key}
        if key not in found:
            yield f"{subject} has no binding"
        elif not (places or retained):
            yield f"{subject} has a binding that nothing needs"
        else:
            errors = _binding_errors(found[key], world, places, retained)
            yield from (f"the binding of {subject} {error}" for error in errors)


def _binding_errors(binding, world, places, retained):
    spec, app = binding["spec"], world.apps.get(binding["spec"]["resource"]["name"])
    if (listed := {entry["name"] for entry in spec.get("retained", ())}) != retained:
        yield f"says that it is retained on {sorted(listed)}, not on {sorted(retained)}"
    if moves := {field: spec[field] for field in _MOVE_FIELDS if spec.get(field)}:
        yield f"has a move that is not over: {moves}"
    if condition(binding, "RolledOut").get("status") == "False":
        yield "has a rollout that is not over"
    copies = binding.get("status", {}).get("aggregatedStatus", ())
    told = {
        copy["clusterName"]: bool(copy.get("applied"))
        for copy in copies
        if copy["clusterName"] not in retained
    }
    true = {place.server: place not in world.foreign for place in places}
    if told.keys() != true.keys() or (told != true and (app is None or app.governed)):
        yield f"says that it is applied on {told}, not on {true}"


def in_a_plan(rig, world):
    path = rig.folder / "declared.json"
    items = [manifest for place, manifest in manifests.declared(world).items() if place.server == "hub"]
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    result = rig.navarch("plan", "-f", path, "--server-side")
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


def _differences(expected, found, path=""):
    """Where an object differs from a manifest, apart from a server's defaults and the hub's marks."""
    if isinstance(expected, dict) and isinstance(found, dict | None):
        for key, value in expected.items():
            yield from _differences(value, (found or {}).get(key), f"{path}/{key}")
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        for index, pair in enumerate(zip(expected, found, strict=True)):
            yield from _differences(*pair, f"{path}/{index}")
    elif expected != found:
        yield f"{path} is {found!r}, not {expected!r}"
