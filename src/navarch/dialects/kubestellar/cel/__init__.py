"""What the hub and its CEL worker say to each other, one line of JSON at a time."""

from typing import Any

from msgspec import Struct

from navarch.objects.identity import Obj

MOST_REPLY_BYTES = 2**19


class Value(Struct, frozen=True, omit_defaults=True):
    json: Any = None
    error: str = ""


class Evaluation(Struct, frozen=True, kw_only=True):
    expressions: tuple[str, ...]
    obj: Obj = {}
    rows: dict[str, Obj] = {}
    """For each cluster, its `status` and when that was `updated`."""


class EvaluationResult(Struct, frozen=True, kw_only=True):
    invalid: dict[str, str] = {}
    """Why some expressions cannot be compiled."""
    values: dict[str, dict[str, Value]] = {}
    """For each cluster, the value of each expression."""
    error: str = ""
    """Set if a limit was passed."""
