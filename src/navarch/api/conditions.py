"""Standard status conditions."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from navarch.api.model import Model

MESSAGE_LIMIT = 2048


class Condition(Model, frozen=True, kw_only=True):
    """One aspect of an object's state."""

    type: str
    """The aspect."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str = ""
    """The cause, as one word for programs."""
    message: str = ""
    """The cause, for people."""
    last_transition_time: datetime | None = None
    """When the status last changed."""
    observed_generation: int | None = None
    """The generation that this describes."""


def condition(type_: str, holds: bool, reason: str, message: str = "") -> Condition:
    return Condition(type=type_, status="True" if holds else "False", reason=reason, message=clip(message))


def clip(message: str) -> str:
    return message if len(message) <= MESSAGE_LIMIT else message[: MESSAGE_LIMIT - 1] + "…"


def find_condition(conditions: Iterable[Condition], type_: str) -> Condition | None:
    return next((each for each in conditions if each.type == type_), None)


def set_transition_times(
    fresh: Iterable[Condition], previous: tuple[Condition, ...], now: datetime
) -> tuple[Condition, ...]:
    """Date the fresh conditions. One whose status stays keeps its time, so rest needs no write."""
    times = {(each.type, each.status): each.last_transition_time for each in previous}
    return tuple(
        replace(each, last_transition_time=times.get((each.type, each.status)) or now) for each in fresh
    )
