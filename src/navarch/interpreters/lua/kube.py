"""The functions that a script gets from `require("kube")`, on JSON values."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

from navarch.api.model import dump
from navarch.errors import NavarchError
from navarch.interpreters.pods import pod_dependencies, pod_requirements
from navarch.objects.identity import Obj
from navarch.objects.pointers import pick
from navarch.objects.quantities import parse_quantity, write_binary, write_decimal


def _pod_spec(template: Any) -> Obj:
    if not isinstance(template, dict) or not isinstance(spec := template.get("spec", {}), dict):
        raise NavarchError("the first argument must be a pod template")
    return spec


def _quantity(text: Any) -> Fraction:
    if text is not None and not isinstance(text, str):
        raise NavarchError("a quantity must be a string or nil")
    return parse_quantity(text or "0")


def _requirements(template: Any = None, *_: Any) -> Obj | None:
    return pick(dump(pod_requirements(_pod_spec(template))), "resourceRequest", "nodeClaim") or None


def _dependencies(template: Any = None, namespace: Any = None, *_: Any) -> list[Obj]:
    if namespace is not None and not isinstance(namespace, str):
        raise NavarchError("the namespace must be a string or nil")
    return [dump(found) for found in pod_dependencies(_pod_spec(template), namespace or "default")]


def _add(*quantities: Any) -> str:
    """Add quantities. The sum has the format, binary or decimal, of the first that is not zero."""
    total, binary = Fraction(0), False
    for text in quantities:
        amount = _quantity(text)
        binary = binary if total else str(text).endswith("i")
        total += amount
    return write_binary(total) if binary else write_decimal(total)


def _number(text: Any = None, *_: Any) -> float:
    if (amount := _quantity(text)) < 0:
        raise NavarchError("a quantity must not be negative")
    return float(amount)


FUNCTIONS: dict[bytes, Callable[..., Any]] = {
    b"accuratePodRequirements": _requirements,
    b"getPodDependencies": _dependencies,
    b"getResourceQuantity": _number,
    b"resourceAdd": _add,
}
