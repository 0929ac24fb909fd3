"""Damps what the metrics ask for: by stabilization windows, and by limits on the rate of change."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from navarch.api.autoscaling.federated_hpa import (
    DOWN_WINDOW_SECONDS,
    ScaleEvent,
    ScalingBehavior,
    ScalingPolicy,
)

_MIN_DEFAULT_LIMIT = 4


class Recommendation(NamedTuple):
    """The count that the metrics asked for at one time."""

    time: datetime
    replicas: int


class Damped(NamedTuple):
    """A count, and the rule that gave it."""

    replicas: int
    why: str


def stabilized(
    behavior: ScalingBehavior | None, current: int, latest: Recommendation, history: Sequence[Recommendation]
) -> Damped:
    def within(seconds: int) -> list[int]:
        start = latest.time - timedelta(seconds=seconds)
        return [latest.replicas, *(earlier.replicas for earlier in history if earlier.time > start)]

    if behavior and latest.replicas > current:
        seconds = behavior.scale_up.stabilization_window_seconds
        lowest = min(within(seconds))
        return Damped(max(current, lowest), f"the lowest count asked for in the last {seconds} s is {lowest}")
    seconds = behavior.scale_down.stabilization_window_seconds if behavior else DOWN_WINDOW_SECONDS
    highest = max(within(seconds))
    why = f"the highest count asked for in the last {seconds} s is {highest}"
    return Damped(min(current, highest) if behavior else highest, why)


def rate_limited(
    behavior: ScalingBehavior | None, current: int, wanted: int, events: Sequence[ScaleEvent], now: datetime
) -> Damped:
    is_up = wanted > current
    if behavior is None:
        limit = max(2 * current, _MIN_DEFAULT_LIMIT)
        return Damped(min(wanted, limit), f"with no behavior, one step goes to at most {limit}")
    name, rules = ("scaleUp", behavior.scale_up) if is_up else ("scaleDown", behavior.scale_down)
    if rules.select_policy == "Disabled":
        return Damped(current, f"behavior.{name} is disabled")
    choose = max if (rules.select_policy == "Max") == is_up else min
    limits = ((_limit(policy, current, events, now, is_up=is_up), policy) for policy in rules.policies)
    limit, policy = choose(limits, key=lambda pair: pair[0])
    amount = f"{policy.value}%" if policy.type == "Percent" else f"{policy.value} pods"
    replicas = max(current, min(wanted, limit)) if is_up else min(current, max(wanted, limit))
    return Damped(replicas, f"behavior.{name} allows {amount} in {policy.period_seconds} s")


def _limit(
    policy: ScalingPolicy, current: int, events: Sequence[ScaleEvent], now: datetime, *, is_up: bool
) -> int:
    start = now - timedelta(seconds=policy.period_seconds)
    base = current - sum(event.change for event in events if event.time > start)
    change = policy.value if policy.type == "Pods" else -(-base * policy.value // 100)
    return base + change if is_up else base - change


def still_relevant(
    behavior: ScalingBehavior | None, history: Sequence[Recommendation], now: datetime
) -> list[Recommendation]:
    """The recommendations that a window still reaches. Of a run of equal ones, only the last matters."""
    directions = (behavior.scale_up, behavior.scale_down) if behavior else ()
    seconds = max((rules.stabilization_window_seconds for rules in directions), default=DOWN_WINDOW_SECONDS)
    last_of = {it.replicas: it for it in history if (now - it.time).total_seconds() < seconds}
    return list(last_of.values())


def still_counted(
    behavior: ScalingBehavior | None, events: Sequence[ScaleEvent], now: datetime
) -> tuple[ScaleEvent, ...]:
    """The changes that some policy's period still reaches."""
    policies = (*behavior.scale_up.policies, *behavior.scale_down.policies) if behavior else ()
    seconds = max((policy.period_seconds for policy in policies), default=0)
    return tuple(event for event in events if (now - event.time).total_seconds() < seconds)
