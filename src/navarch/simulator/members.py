"""Simulated members. They report what the bindings record, and that all else goes well."""

import asyncio
from dataclasses import dataclass, field
from enum import IntEnum

from msgspec.structs import replace

from navarch.api.compaction.ledger import copies_of
from navarch.api.delivery import Action, Intent, Report
from navarch.api.kinds.copies import CopyStatus
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.clusters import Clusters
from navarch.hub.state.dispatcher import Dispatcher
from navarch.objects.identity import GroupKind, Key, Obj
from navarch.planner.model.workloads import JOB
from navarch.planner.status.copy_state import CopyState, copy_state


class SimulatedProgress(IntEnum):
    """How far the members have got with what is new to them."""

    NONE = 0
    APPLIED = 1
    HEALTHY = 2


@dataclass(frozen=True)
class Delivery:
    """What a member was told of one object."""

    latest: Intent
    applied: Intent | None
    """The last intent to apply, unless the copy has left since."""
    recorded: CopyStatus | None
    """What the real member last reported."""

    @property
    def conflict(self) -> str:
        """Why the member refuses the copy, if something that is not ours is known to have its name."""
        if self.recorded is None:
            return ""
        state = copy_state(self.recorded)
        is_local = state is CopyState.LOCAL_CONFLICT and not self.latest.handling.adopt
        return self.recorded.applied_message if is_local or state is CopyState.OWNER_CONFLICT else ""

    @property
    def was_there(self) -> bool:
        """Whether the real member has the copy. The digest alone cannot tell: a Secret's record has none."""
        copy = self.recorded
        return copy is not None and bool(copy.digest or copy.applied or copy.health != "Unknown")


def as_delivered(before: Intent | None, intent: Intent) -> Intent:
    """A Job that finishes within the simulation is not to be made again, but it was made all the same."""
    has_only_finished = before and before.digest == intent.digest and intent.digest and before.handling.create
    return replace(intent, handling=replace(intent.handling, create=True)) if has_only_finished else intent


def _expected_status(recorded: CopyStatus | None) -> Obj | None:
    """The status of a changed copy: it keeps its counts, but a Job's pods are taken to stop when told."""
    status = recorded.status if recorded else None
    return status | {"active": 0} if status and isinstance(status.get("active"), int) else status


@dataclass(eq=False)
class SimulatedMember:
    """Takes the intents for one cluster, and answers them as far as its progress goes."""

    cluster: str
    bindings: Bindings
    fleet: Clusters
    dispatch: Dispatcher
    progress: SimulatedProgress
    deliveries: dict[Key, Delivery] = field(default_factory=dict)
    sent: dict[Key, Intent] = field(default_factory=dict)
    """The latest intents, until somebody takes them."""
    backlog: int = 0

    def want(self, intent: Intent, *, urgent: bool = False) -> None:
        key, before = intent.key, self.deliveries.get(intent.key)
        if before and not (before.recorded and before.recorded.finished):
            intent = as_delivered(before.latest, intent)
        kept = before.applied if before and intent.action is Action.HOLD else None
        recorded = before.recorded if before else self._recorded(key)
        self.deliveries[key] = Delivery(intent, intent if intent.action is Action.APPLY else kept, recorded)
        self.sent[key] = intent
        asyncio.get_running_loop().call_soon(self._answer, key)

    def forget(self, key: Key) -> None:
        pass

    def reinterpret(self, group_kind: GroupKind) -> None:
        pass

    def advance(self, progress: SimulatedProgress) -> None:
        self.progress = progress
        for key in self.deliveries:
            self._answer(key)

    def _recorded(self, key: Key) -> CopyStatus | None:
        binding = self.bindings.of(key)
        return copies_of(binding.status).get(self.cluster) if binding else None

    def _is_awaited_by_a_wave(self, key: Key) -> bool:
        """A wave waits for its Jobs to finish, so those that go well do."""
        binding = self.bindings.of(key) if key.group_kind == JOB else None
        return self.progress is SimulatedProgress.HEALTHY and bool(binding and binding.spec.rollout)

    def _answer(self, key: Key) -> None:
        if self.fleet.is_ready(self.cluster) and (report := self._report(self.deliveries[key])):
            self.dispatch.receive(self.cluster, report)

    def _report(self, delivery: Delivery) -> Report | None:
        intent, applied, recorded = delivery.latest, delivery.applied, delivery.recorded
        report = Report(key=intent.key, action=intent.action, can_keep_claims=True)
        if intent.action in (Action.REMOVE, Action.RELEASE):
            return report if self.progress else None
        if delivery.conflict:
            return replace(report, error=delivery.conflict)
        if recorded and (applied is None or applied.digest == recorded.digest or not self.progress):
            digest = recorded.digest or (applied.digest if applied and recorded.applied else "")
            return replace(
                report,
                digest=digest,
                health=recorded.health,
                progressing=recorded.progressing,
                causes=recorded.causes,
                blockage=recorded.blockage,
                wanted=recorded.wanted,
                status=recorded.status,
                drift=recorded.drift,
                dropped=recorded.dropped,
                finished=recorded.finished,
            )
        if applied is None or not self.progress:
            return report
        return replace(
            report,
            digest=applied.digest,
            health="Healthy" if self.progress is SimulatedProgress.HEALTHY else "Unknown",
            status=_expected_status(recorded),
            finished=bool(recorded and recorded.finished) or self._is_awaited_by_a_wave(intent.key),
        )
