"""The protocol between the hub and its CEL worker: one line of JSON each way for each evaluation."""

from typing import Any

from msgspec import Struct

from navarch.objects.identity import Obj

MAX_REPLY_BYTES = 2**19


class Value(Struct, frozen=True, omit_defaults=True):
    """The value of one expression for one cluster, or its error."""

    json: Any = None
    error: str = ""


class Evaluation(Struct, frozen=True, kw_only=True):
    """A request to evaluate expressions over each cluster's row."""

    expressions: tuple[str, ...]
    obj: Obj = {}
    rows: dict[str, Obj] = {}
    """For each cluster, its `status` and when that was `updated`."""


class EvaluationResult(Struct, frozen=True, kw_only=True):
    """The worker's reply to an `Evaluation`."""

    invalid: dict[str, str] = {}
    """Why some expressions cannot be compiled."""
    values: dict[str, dict[str, Value]] = {}
    """For each cluster, the value of each expression."""
    error: str = ""
    """Set if the evaluation exceeded a limit."""
