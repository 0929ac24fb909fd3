"""Reads how far a copy's delivery has come, and whether it works, from its entry in a binding's status.

A stored entry gives the cause only as `appliedMessage`, and entries outlive upgrades. So the texts below are
a stored format, and `copy_state` is the only code that reads them.
"""

from collections.abc import Iterable
from enum import Enum, auto

from navarch.api.conditions import DISPATCHING, REMOVAL_HELD, Condition
from navarch.api.delivery import CONFLICT, KARMADAS, OTHER_HUB
from navarch.api.kinds.copies import Cause, CopyStatus

PENDING = "the copy is on its way"
NOT_READY = "the cluster is not ready"
ROLLED_BACK = "the change was rolled back"
HALTED = "the rollout was halted"
HANDED_OVER = "handed over to hub "
_WAITING = "waiting for "


class CopyState(Enum):
    """Whether a cluster has its copy as it is rendered now, and if not, why. Health is a separate matter."""

    APPLIED = auto()
    PENDING = auto()
    """It is on its way, or waits for something that ends by itself."""
    HELD = auto()
    """The hub leaves it as it is, because of a hold or a stopped rollout."""
    HANDED_OVER = auto()
    """It is passing to another hub, or has passed."""
    LOCAL_CONFLICT = auto()
    """The member has an unmanaged object of that name, which a policy may adopt."""
    OWNER_CONFLICT = auto()
    """Another hub or Karmada owns the member's object, so it is never adopted."""
    FAILED = auto()

    @property
    def is_error(self) -> bool:
        return self in (CopyState.LOCAL_CONFLICT, CopyState.OWNER_CONFLICT, CopyState.FAILED)


class CopyHealth(Enum):
    """Whether a copy works. It tells apart what `health`, with Karmada's values, does not."""

    HEALTHY = auto()
    PROGRESSING = auto()
    """It is starting or rolling out, with no sign of failure."""
    FAILING = auto()
    UNKNOWN = auto()


def copy_health(copy: CopyStatus) -> CopyHealth:
    if copy.progressing:
        return CopyHealth.PROGRESSING
    if copy.causes or copy.health == "Unhealthy":
        return CopyHealth.FAILING
    return CopyHealth.HEALTHY if copy.health == "Healthy" else CopyHealth.UNKNOWN


def describe_health(copy: CopyStatus) -> str:
    """One line on why a copy is failing or progressing. Empty for any other."""
    if copy.causes:
        return "; ".join(map(_describe_cause, copy.causes))
    if copy.health != "Unhealthy":
        return ""
    return "the copy is starting or rolling out" if copy.progressing else "the copy is not healthy"


def first_cause(copy: CopyStatus) -> Cause | None:
    """The member's refusal of a copy, or else the first reason why it does not work."""
    if copy_state(copy).is_error:
        return Cause(reason="NotApplied", message=copy.applied_message)
    return next(iter(copy.causes), None)


def describe_dropped(copy: CopyStatus) -> str:
    """One line on the fields that the member did not store. Empty if it stored all."""
    return f"the member did not store {', '.join(copy.dropped)}" if copy.dropped else ""


def _describe_cause(cause: Cause) -> str:
    pods = f" ({cause.pods} pod{'s' * (cause.pods > 1)})" if cause.pods else ""
    return cause.reason + pods + (f": {cause.message}" if cause.message else "")


def copy_state(copy: CopyStatus, conditions: Iterable[Condition] = ()) -> CopyState:
    """The state of one copy. Only the binding's `conditions` tell a hold's message from a member's error."""
    message = copy.applied_message
    if copy.applied:
        return CopyState.APPLIED
    if message in ("", PENDING, NOT_READY, copy.waiting_for):
        return CopyState.PENDING
    holds = (condition.message for condition in conditions if condition.type in (DISPATCHING, REMOVAL_HELD))
    if message in (ROLLED_BACK, HALTED) or any(message in hold for hold in holds):
        return CopyState.HELD
    if message.startswith(_WAITING):
        return CopyState.PENDING
    if message.removeprefix("being ").startswith(HANDED_OVER):
        return CopyState.HANDED_OVER
    if message.startswith((OTHER_HUB, KARMADAS)):
        return CopyState.OWNER_CONFLICT
    return CopyState.LOCAL_CONFLICT if message.startswith(CONFLICT) else CopyState.FAILED
