"""Short ways to ask an interpreter, and to make what it is asked about."""

from datetime import UTC, datetime

from navarch.api.kinds.copies import CopyStatus
from navarch.api.kinds.customizations import Customization
from navarch.api.model import load
from navarch.interpreters.registry import Interpreters
from navarch.objects.identity import GroupKind, clone

NOW = datetime(2030, 1, 1, tzinfo=UTC)
LATER = datetime(2031, 1, 1, tzinfo=UTC)


def interpreter_of(obj, definition=None):
    interpreters = Interpreters()
    if definition:
        interpreters.set_definition(definition)
    return interpreters.get(GroupKind.of(obj["apiVersion"], obj["kind"]))


def at_generation(obj, generation, /, **status):
    metadata = obj["metadata"] | {"generation": generation}
    return obj | {"metadata": metadata} | ({"status": status} if status else {})


def pruned(obj):
    template = clone(obj)
    interpreter_of(obj).prune(template)
    return template


def report(cluster, copy, *, definition=None, **fields):
    """What a member would say of the copy."""
    interpreter = interpreter_of(copy, definition)
    said = {"applied": True, "health": interpreter.health(copy), "status": interpreter.reflect(copy)}
    return CopyStatus(cluster_name=cluster, **said | fields)


def silent(cluster):
    return CopyStatus(cluster_name=cluster, health="Unknown")


def aggregate(template, *copies, definition=None, per_cluster=False):
    """The template's status, once it is shown that writing it would bring no further write."""
    interpreter = interpreter_of(template, definition)
    status = interpreter.aggregate(template, copies, per_cluster=per_cluster, now=NOW)
    if status is not None:
        again = interpreter.aggregate(
            template | {"status": status}, copies, per_cluster=per_cluster, now=LATER
        )
        assert again in (status, None)
    return status


def conditions(**statuses):
    return [{"type": type_, "status": status} for type_, status in statuses.items()]


def verdicts(status):
    return {each["type"]: each["status"] for each in status.get("conditions", ())}


def customization(name, target, *, created="2024-01-01T00:00:00Z", **scripts):
    spec = {
        "target": {"apiVersion": target["apiVersion"], "kind": target["kind"]},
        "customizations": {key: {"luaScript": text} for key, text in scripts.items()},
    }
    return load(Customization, {"metadata": {"name": name, "creationTimestamp": created}, "spec": spec})
