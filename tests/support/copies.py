"""Questions about one template's copies and binding."""

from contextlib import contextmanager

from tests.support.manifests import binding_of, cluster, condition_of
from tests.support.waits import becomes, eventually


def holders(members, template):
    return [member.name for member in members if member.get(template)]


def shares(members, template):
    """Each holder's replicas."""
    copies = {member.name: member.get(template) for member in members}
    return {name: copy["spec"]["replicas"] for name, copy in copies.items() if copy}


def uid(server, manifest):
    return server.wait_for(manifest)["metadata"]["uid"]


def image(server, workload):
    return server.get(workload)["spec"]["template"]["spec"]["containers"][0]["image"]


def set_image(server, workload, name):
    change = {"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": name}
    return server.patch(workload, [change])


def move(hub, policy, *clusters):
    hub.patch(policy, {"spec": {"placement": {"clusterAffinity": {"clusterNames": list(clusters)}}}})


def condition(hub, template, type_):
    return condition_of(hub.get(binding_of(template)), type_)


def wait_for_condition(hub, template, type_, status, saying=""):
    __tracebackhide__ = True

    def state():
        found = condition(hub, template, type_)
        words = f"{found.get('reason')}: {found.get('message', '')}"
        return found["status"], saying if saying in words else words

    becomes(state, (status, saying))


def wait_applied(hub, *templates):
    __tracebackhide__ = True
    for template in templates:
        wait_for_condition(hub, template, "FullyApplied", "True")


def wait_emptied(fleet, container):
    """The namespaces that earlier tests deleted count towards the brake, so it may have to be released."""
    __tracebackhide__ = True

    def is_gone():
        if fleet.hub.get(binding_of(container)) is None:
            return True
        if "RemovalHeld" in fleet.hub.kubectl("get", "resourcebindings", "-A", "-o", "json").stdout:
            fleet.navarch("brake", "release")
        return False

    eventually(is_gone, "the container's binding to go")


@contextmanager
def existing(server, *manifests):
    """For cluster-scoped objects, which no namespace clears away."""
    try:
        yield server.create(*manifests)
    finally:
        server.delete(*manifests)


@contextmanager
def cluster_patched(hub, name, change, undo):
    hub.patch(cluster(name), change)
    try:
        yield
    finally:
        hub.patch(cluster(name), undo)


def tainted(hub, name, effect="NoExecute"):
    taints = [{"key": "test", "effect": effect}]
    return cluster_patched(hub, name, {"spec": {"taints": taints}}, {"spec": {"taints": None}})
