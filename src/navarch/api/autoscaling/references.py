"""The reference with which an autoscaler names an object, and the rule on who may name a scale target."""

from typing import Annotated

from msgspec import Meta

from navarch.api import fields
from navarch.api.kinds.envelopes import API_VERSION, KIND
from navarch.api.model import Model, Rule
from navarch.objects.identity import GroupKind, Key

PathSegment = Annotated[
    str,
    Meta(min_length=1, max_length=253),
    fields.checked(
        "!(self in ['.', '..', '*']) && !self.contains('/') && !self.contains('%')",
        "must not be '.', '..' or '*', nor contain '/' or '%'",
    ),
]


class CrossVersionObjectReference(Model, frozen=True, kw_only=True):
    """CrossVersionObjectReference identifies an object in the autoscaler's own namespace."""

    api_version: Annotated[str, Meta(pattern=f"^{API_VERSION}$", max_length=317)]
    """API group and version of the object."""
    kind: Annotated[str, Meta(pattern=f"^{KIND}$", max_length=63)]
    """Kind of the object."""
    name: PathSegment
    """Name of the object."""

    @property
    def group_kind(self) -> GroupKind:
        return GroupKind.of(self.api_version, self.kind)

    def key(self, namespace: str) -> Key:
        return Key(*self.group_kind, namespace, self.name)


KEEPS_SPEC = "oldObject != null && object.spec == oldObject.spec"
"""CEL for a write that asks for nothing new, such as one of a label or a finalizer."""

_TARGET = "object.spec.scaleTargetRef"
_GROUP = f"({_TARGET}.apiVersion.contains('/') ? {_TARGET}.apiVersion.split('/')[0] : '')"
_KIND = f"{_TARGET}.kind.lowerAscii()"
# Admission cannot look a kind up. A kind with an irregular plural takes a right on all of its group.
_PLURAL = (
    f"({_KIND}.matches('(s|x|z|ch|sh)$') ? {_KIND} + 'es'"
    f" : {_KIND}.matches('[^aeiou]y$') ? {_KIND}.substring(0, size({_KIND}) - 1) + 'ies' : {_KIND} + 's')"
)
_NO_RIGHT = "spec.scaleTargetRef: an autoscaler lends no rights, and you may not update "


def _may_write_target(subresource: str) -> str:
    target = (
        f"authorizer.group({_GROUP}).resource({_PLURAL}).subresource('{subresource}')"
        f".namespace(request.namespace).name({_TARGET}.name)"
    )
    return f"{target}.check('update').allowed()"


MAY_SCALE_RULE = Rule(
    f"{KEEPS_SPEC} || {_may_write_target('scale')} || {_may_write_target('')}",
    f"{_NO_RIGHT}the target or its scale",
    naming=f"'{_NO_RIGHT}' + {_PLURAL} + '/scale'",
)
"""For an admission policy on a kind with `spec.scaleTargetRef`. The hub scales with its own rights."""
