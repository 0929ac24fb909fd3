"""Karmada's grades of nodes. They are accepted and kept, and the summary of each node takes their place."""

from typing import Annotated

from msgspec import Meta

from navarch.api.fields import checked
from navarch.api.model import Model, Rule

_MAX_GRADES, _MAX_RANGES = 64, 16


class ResourceModelRange(Model, frozen=True, kw_only=True):
    """ResourceModelRange is the range of one resource that the nodes of a grade have free."""

    name: Annotated[str, Meta(min_length=1, max_length=317)]
    """Name of the resource."""
    min: str | int
    """Least amount."""
    max: str | int
    """Amount at which the next grade begins."""


class ResourceModel(Model, frozen=True, kw_only=True):
    """ResourceModel is a grade of nodes."""

    grade: Annotated[int, Meta(ge=0)] = 0
    """Number of the grade."""
    ranges: Annotated[tuple[ResourceModelRange, ...], Meta(max_length=_MAX_RANGES)] = ()
    """Range of each resource."""


class AllocatableModeling(Model, frozen=True, kw_only=True):
    """AllocatableModeling counts the nodes of one grade."""

    grade: int = 0
    """Number of the grade."""
    count: int = 0
    """Number of nodes."""


ResourceModels = Annotated[
    tuple[ResourceModel, ...],
    Meta(max_length=_MAX_GRADES),
    checked(
        "self.all(a, self.exists_one(b, a.?grade.orValue(0) == b.?grade.orValue(0)))",
        "two resourceModels have the same grade",
    ),
]


def _amount(path: str) -> str:
    return f"quantity(string({path}))"


_MODELS = "object.spec.?resourceModels.orValue([])"
_RANGES = "model.?ranges.orValue([])"
_GRADE = "model.?grade.orValue(0)"
_ARE_QUANTITIES = f"{_RANGES}.all(r, isQuantity(string(r.min)) && isQuantity(string(r.max)))"
_NAMES = f"{_RANGES}.map(r, r.name)"
_BELOW = f"{_MODELS}.map(other, other.?grade.orValue(0)).filter(grade, grade < {_GRADE})"
RESOURCE_MODEL_RULES = (
    Rule(
        f"{_MODELS}.all(model, {_ARE_QUANTITIES}"
        f" && {_RANGES}.all(r, {_amount('r.min')}.isLessThan({_amount('r.max')})))",
        "spec.resourceModels: each range's min and max must be quantities, and min must be below max",
    ),
    Rule(
        f"{_MODELS}.all(model, {_NAMES} == {_MODELS}[0].?ranges.orValue([]).map(r, r.name))",
        "spec.resourceModels: every grade must name the same resources in the same order",
    ),
    Rule(
        f"!{_MODELS}.all(model, {_ARE_QUANTITIES})"
        f" || {_MODELS}.all(model, [{_BELOW}].all(below, size(below) == 0"
        f" || [below.max()].all(last, {_MODELS}.filter(other, other.?grade.orValue(0) == last).all(previous,"
        f" {_RANGES}.all(r, previous.?ranges.orValue([]).all(p,"
        f" p.name != r.name || {_amount('p.max')}.compareTo({_amount('r.min')}) == 0))))))",
        "spec.resourceModels: each range's min must be the max of the grade before",
    ),
)
"""For an admission policy. A CRD cannot bound the cost of reading a quantity that may be a number."""
