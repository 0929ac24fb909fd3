"""Decides what a release needs next, and with which of Helm's flags. Pure."""

from collections.abc import Sequence
from enum import Enum, auto

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.delivery import CONFLICT, DriftMode, Handling
from navarch.api.helm import HelmReleaseSpec
from navarch.member.helm.history import Phase, StoredRevision
from navarch.member.helm.records import Attempt, Record, ReleaseState
from navarch.objects.digests import digest

MAX_HISTORY = 5
UNINSTALL = "uninstall"
"""The goal of an attempt to uninstall. That of any other is a hash."""
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 5.0, 600.0


class Step(Enum):
    """What to do about a release."""

    NOTHING = auto()
    """It is deployed from the wanted chart and values."""
    TOLERATE = auto()
    """It differs, and the drift mode or create-only says to leave it."""
    WAIT = auto()
    """Someone else's Helm is at work on it."""
    RECOVER = auto()
    """It was left pending or half uninstalled by a process that is gone."""
    INSTALL = auto()
    UPGRADE = auto()
    UNINSTALL = auto()


def inputs_of(spec: HelmReleaseSpec) -> str:
    """The hash of what Helm renders from. The switches only say how, so a change to them runs nothing."""
    return digest((spec.digest, spec.values))


def goal_of(spec: HelmReleaseSpec, handling: Handling) -> str:
    """The hash of all that can decide whether Helm succeeds. A change to it is tried at once."""
    return digest((replace(spec, secret_values=()), handling.adopt))


def waits(step: Step, spec: HelmReleaseSpec) -> bool:
    """Whether Helm waits for the release's objects, and not only for its hooks."""
    return spec.wait or (spec.atomic if step is Step.INSTALL else spec.upgrade_atomic)


def is_ours(state: ReleaseState, history: Sequence[StoredRevision]) -> bool:
    """Whether the recorded release is still the hub's, and not one that was installed in its place."""
    return not history or state.adopted or any(revision.label for revision in history)


def is_replaceable(history: Sequence[StoredRevision]) -> bool:
    """Whether nothing of the release has worked or is left, so that it takes an install and its hooks."""
    is_uninstalled = bool(history) and history[-1].phase is Phase.UNINSTALLED
    return is_uninstalled or all(revision.phase is Phase.FAILED for revision in history)


def conflict(history: Sequence[StoredRevision], name: str, spec: HelmReleaseSpec, handling: Handling) -> str:
    """Why a release that no hub manages may not be taken over. Empty if it may, or if there is none."""
    if not history or handling.adopt or (spec.replace and is_replaceable(history)):
        return ""
    return (
        f"{CONFLICT}the member already has a release {name} that Navarch does not manage; "
        f"annotate the HelmChart with {marks.CONFLICT_RESOLUTION}=overwrite to adopt it"
    )


def conflict_with(other: Record, *, adopt: bool) -> str:
    """Why the release of another of this hub's HelmCharts may not be taken over. Empty if it may."""
    release = f"{other.state.namespace}/{other.chart.name}"
    if not other.state.removed:
        return f"{CONFLICT}the release {release} belongs to {other.chart}"
    if adopt:
        return ""
    return (
        f"{CONFLICT}{other.chart} has left data in the release {release}; "
        f"annotate the HelmChart with {marks.CONFLICT_RESOLUTION}=overwrite to take it over"
    )


def next_step(
    state: ReleaseState,
    history: Sequence[StoredRevision],
    inputs: str,
    handling: Handling,
    now: float,
    *,
    checksum: str,
) -> Step:
    """The step towards a release that is deployed from `inputs`. No Helm of this syncer runs on it.

    `checksum` is that of the latest revision, if it is deployed.
    """
    if history and (step := _unblocking(state, history[-1], now)):
        return step
    # After enough failed upgrades, Helm's history may no longer show that the release once worked.
    if is_replaceable(history) and not (state.inputs and history and history[-1].phase is Phase.FAILED):
        return Step.INSTALL
    if history[-1].phase is Phase.DEPLOYED and (history[-1].inputs, checksum) == (inputs, state.checksum):
        return Step.NOTHING
    is_drift = state.inputs == inputs and state.attempt is None
    if (is_drift and handling.drift is not DriftMode.REPAIR) or handling.create_only:
        return Step.TOLERATE
    return Step.UPGRADE


def _unblocking(state: ReleaseState, last: StoredRevision, now: float) -> Step | None:
    """A Helm that is not the syncer's own is taken for dead only after the timeout."""
    attempt, is_overdue = state.attempt, now > last.changed_at + state.timeout_seconds
    if last.phase.is_pending:
        is_own = bool(last.inputs) or (attempt is not None and not attempt.error)
        return Step.RECOVER if is_own or is_overdue else Step.WAIT
    if last.phase is Phase.UNINSTALLING:
        # An upgrade then makes whatever is missing. To finish the uninstall could fail on a hook for ever.
        is_own = attempt is not None and (attempt.goal == UNINSTALL or not attempt.error)
        return Step.RECOVER if is_own or is_overdue else Step.WAIT
    return None


def seconds_to_wait(attempt: Attempt | None, goal: str, now: float) -> float:
    """How long until Helm may run for this goal again. The time doubles with each attempt."""
    if attempt is None or attempt.goal != goal or (attempt.count == 1 and not attempt.error):
        return 0
    delay = min(_FIRST_RETRY_SECONDS * 2.0 ** min(attempt.count - 1, 20), _LONGEST_RETRY_SECONDS)
    return max(0, min(delay, attempt.at + delay - now))


def next_attempt(attempt: Attempt | None, goal: str, now: float) -> Attempt:
    return Attempt(goal=goal, count=attempt.count + 1 if attempt and attempt.goal == goal else 1, at=now)


def flags_for(step: Step, spec: HelmReleaseSpec, *, adopt: bool) -> list[str]:
    """The HelmChart's switches as Helm 4 spells them, for an install or an upgrade.

    `atomic` only waits here. The syncer uninstalls a failed install itself, so that data is kept.
    """
    is_install = step is Step.INSTALL
    replaces = spec.force and not is_install
    switches = {
        "--wait=watcher": waits(step, spec),
        "--wait-for-jobs": spec.wait_for_job,
        "--no-hooks": spec.disable_hooks,
        "--skip-crds": spec.skip_crds,
        "--take-ownership": adopt,
        "--replace": is_install,
        "--reset-values": not is_install,
        f"--history-max={MAX_HISTORY}": not is_install,
        "--rollback-on-failure": spec.upgrade_atomic and not is_install,
        "--force-replace": replaces,
        "--force-conflicts": not replaces,
        f"--server-side={str(not replaces).lower()}": True,
    }
    return [flag for flag, is_set in switches.items() if is_set]
