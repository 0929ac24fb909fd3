"""Applies KubeStellar's CustomTransforms and its annotation that preserves node ports."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress

from navarch.api.kinds.kubestellar import CustomTransform, CustomTransformStatus
from navarch.errors import NavarchError
from navarch.objects.identity import Obj, annotations_of
from navarch.objects.pointers import Path, dig

_PRESERVE = "control.kubestellar.io/preserve"
"""Annotation on a template. `nodeport` keeps the node ports that the hub chose for a Service."""
_STEP = re.compile(r'\.([^\W\d][\w-]*)|\[("(?:[^"\\\x00-\x1f]|\\["\\/])*")\]')
_IDENTITY = {("apiVersion",), ("kind",), ("metadata",), ("metadata", "name"), ("metadata", "namespace")}


def removals(transforms: Iterable[CustomTransform]) -> tuple[Path, ...]:
    """The paths that the transforms remove. A bad one is skipped here, and reported on its transform."""
    paths = set()
    for transform in transforms:
        for text in transform.spec.remove:
            with suppress(NavarchError):
                paths.add(_parse(text))
    return tuple(sorted(paths))


def transform_status(transform: CustomTransform, peers: Iterable[CustomTransform]) -> CustomTransformStatus:
    """Validate a transform. `peers` are all the transforms of its resource."""
    errors = []
    for at, text in enumerate(transform.spec.remove):
        try:
            _parse(text)
        except NavarchError as error:
            errors.append(f"remove[{at}]: {text} {error}")
    others = sorted({peer.metadata.name for peer in peers} - {transform.metadata.name})
    return CustomTransformStatus(
        observed_generation=transform.metadata.generation,
        errors=tuple(errors),
        warnings=(f"the same resource is also transformed by {', '.join(others)}",) if others else (),
    )


def keep_node_ports(manifest: Obj, template: Obj) -> None:
    """On request, give a pruned Service back the node ports that the hub's API server chose."""
    if annotations_of(template).get(_PRESERVE) == "nodeport" and template["kind"] == "Service":
        ports = (dig(obj, "spec", "ports") or () for obj in (manifest, template))
        for pruned, port in zip(*ports, strict=False):
            if "nodePort" in port:
                pruned["nodePort"] = port["nodePort"]


def _parse(text: str) -> Path:
    if not text.startswith("$"):
        raise NavarchError("must start with $")
    steps, at = [], 1
    while at < len(text):
        if (step := _STEP.match(text, at)) is None:
            raise NavarchError(
                'may have only steps of the form .name or ["name"]: no wildcard, index or filter'
            )
        steps.append(step[1] or json.loads(step[2]))
        at = step.end()
    if not steps:
        raise NavarchError("would remove the whole object")
    if tuple(steps) in _IDENTITY:
        raise NavarchError("would remove the object's identity")
    return tuple(steps)
