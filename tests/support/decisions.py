"""Inputs and bindings that are written down directly, for tables of single decisions."""

from navarch.api.kinds.bindings import Binding
from navarch.api.model import load
from navarch.interpreters.registry import Interpreters
from navarch.objects.identity import Key
from navarch.planner.model.inputs import Inputs
from tests.support.placing import NOW


def inputs_for(manifest, **fields):
    key, defaults = Key.of(manifest), {"template": manifest, "candidates": {}}
    interpreter = Interpreters().get(key.group_kind)
    return Inputs(key=key, now=NOW, hub_id="hub", interpreter=interpreter, **defaults | fields)


def reference(manifest):
    metadata = manifest["metadata"]
    names = {"namespace": metadata["namespace"], "name": metadata["name"]}
    return {"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], **names}


def binding_for(manifest, clusters="", metadata=None, **spec):
    resource = reference(manifest)
    spec = {"resource": resource, "clusters": [{"name": name} for name in clusters], **spec}
    names = {"namespace": resource["namespace"], "name": resource["name"]}
    return load(Binding, {"metadata": names | (metadata or {}), "spec": spec})
