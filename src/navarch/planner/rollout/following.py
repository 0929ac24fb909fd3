"""The rollout of a template that moves with others: with its release, or with the workloads that use it."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from navarch.api.kinds.copies import CopyStatus
from navarch.api.kinds.rollouts import ABSENT, Part, Phase, RevisionUse, Rollout, RolloutStatus
from navarch.interpreters.volumes import is_storage
from navarch.objects.clock import format_time
from navarch.objects.identity import Obj
from navarch.objects.text import name_some
from navarch.planner.model.inputs import SETTLING_TIME, Hold, Inputs, new_hub_for
from navarch.planner.model.releases import CopyProgress, Leader, Progress
from navarch.planner.model.results import Rendered, Target, Targets
from navarch.planner.placement import dependencies
from navarch.planner.placement.draft import Draft
from navarch.planner.placement.overlap import CopySettings
from navarch.planner.rollout import history, hooks, pins, waves
from navarch.planner.rollout.deletions import is_staged_deletion, last_chance, may_be_absent
from navarch.planner.rollout.staging import UNKNOWN, ByRevision
from navarch.planner.status.copy_state import ROLLED_BACK, first_cause

_GRAVEST_FIRST: Sequence[Phase] = (
    "RolledBack",
    "Halted",
    "Paused",
    "AwaitingApproval",
    "Progressing",
    "Soaking",
    "Complete",
)


class Following(ByRevision):
    """Gives each cluster the revision that its leaders pin there. With no leader, that is the latest."""

    def __init__(
        self,
        inputs: Inputs,
        template: Obj,
        draft: Draft,
        settings: Mapping[str, CopySettings],
        leaders: Sequence[Leader],
        part_of: Part | None,
    ) -> None:
        super().__init__(inputs, template, draft, settings)
        self._leaders, self._part_of = leaders, part_of
        self._release = leaders[0].rollout if part_of == "Release" else None
        self._released = waves.revision_by_cluster(self._release) if self._release else {}
        self._active = [
            (leader, waves.revision_by_cluster(leader.rollout) if leader.rollout else {})
            for leader in leaders
            if leader.is_active
        ]
        self._pinned = {pin for found in leaders if found.pinned for pin in found.pinned.revisions.values()}
        rollout = self._follow(draft.binding.spec.rollout or self._open())
        self._had = self._had or waves.revision_by_cluster(rollout)
        self._known = {ABSENT, rollout.target, *(use.name for use in rollout.revisions)}
        self._asked = {cluster: self._asked_for(rollout, cluster) for cluster in settings}
        assigned = {cluster: self._choose(rollout, cluster) for cluster in settings}
        self._set_rollout(self._mirror(self._with_clusters(rollout, assigned)))

    def advance(self, targets: Mapping[str, Target], copies: Mapping[str, CopyStatus]) -> bool:
        rollout, inputs, names = self.rollout, self._inputs, set(self._assigned.values())
        is_there = (copies[name].applied or self._is_withheld(target) for name, target in targets.items())
        if len(names) == 1 and not self._removing and all(is_there):
            rollout = replace(rollout, stable=names.pop())
        self.rollout = rollout = self._with_clusters(rollout, self._assigned)
        if inputs.is_stand_in and (end := last_chance(rollout, inputs.now)) > inputs.now:
            self.wake_at = end
        healthy = {name: bool(self._health(targets[name], copy)) for name, copy in copies.items()}
        self.status = self._status(healthy) if self._leaders else None
        return False

    def lag(self, cluster: str) -> str:
        if self._assigned[cluster] == self.rollout.target == ABSENT:
            return "waiting for the other waves to remove it too"
        return ROLLED_BACK if self._is_abandoned(self.rollout) else super().lag(cluster)

    def notes(self) -> tuple[str, ...]:
        is_deleted = self.rollout.target == ABSENT
        return ("the template is deleted, and its copies leave wave by wave",) if is_deleted else ()

    def awaited(self, cluster: str, copy: Rendered) -> Hold | None:
        if self._release is None:
            return None
        return self._awaited(self._release, self._released.get(cluster), cluster, copy)

    def progress(self, found: Targets) -> Progress | None:
        reports, copies = self._inputs.reports, {}
        for name, target in found.targets.items():
            copy, report = found.copies[name], reports.get(name)
            is_refused = report is not None and bool(report.error) and not report.lacks_namespace
            copies[name] = CopyProgress(
                revision=self._assigned[name],
                asked=self._asked[name],
                is_answered=(copy.applied and report is not None) or is_refused or self._is_withheld(target),
                is_healthy=self._health(target, copy),
                is_held=bool(target.hold or target.new_hub_id),
                cause=first_cause(copy),
            )
            if name in self._ahead:  # Its hold ends with its wave, so a workload has to wait for it then.
                copies[name] = copies[name]._replace(is_answered=True, is_held=False)
            if target.new_hub_id:  # The cluster is another hub's to update.
                copies[name] = copies[name]._replace(is_healthy=True)
        return Progress(
            target=self.rollout.target,
            copies=copies,
            is_pinned=bool(self._pinned),
            is_hook=hooks.is_hook(self._template),
            runs_first=self._part_of == "Release" and hooks.runs_first(self._inputs.key, self._template),
            cause=history.cause_of(self._template),
        )

    def _is_working(self, copy: CopyStatus) -> bool:
        """A dependency is proven by its users. A claim may wait for a pod that only a CronJob starts."""
        is_judged = self._part_of == "Release" and not is_storage(self._inputs.key)
        return not is_judged or super()._is_working(copy)

    def _is_withheld(self, target: Target) -> bool:
        return target.staged is not None and target.staged.withheld is not None

    def _open(self) -> Rollout:
        if self._inputs.related.stored_as and (revisions := self._inputs.revisions):
            return self._reopen(sorted(revisions, key=int))
        spec = self._draft.binding.spec
        is_only_pulled = spec.required_by and not (spec.clusters or spec.claims)
        is_addition = self._is_late if is_only_pulled else self._part_of == "Release"
        return self._first_record(ABSENT if is_addition and self._is_undelivered else None)

    @property
    def _is_late(self) -> bool:
        """Whether it is newer than the revision of a release that pulls it along, and so no part of that."""
        created = self._template["metadata"].get("creationTimestamp", "")
        releases = (leader.rollout for leader in self._leaders if leader.rollout and not leader.workload)
        return any(created > format_time(found.history[-1].began) for found in releases if found.history)

    def _reopen(self, names: Sequence[str]) -> Rollout:
        """Take up the revisions that a release has kept of a template whose binding was gone."""
        stored_as = self._inputs.related.stored_as
        uid = "" if stored_as == self._draft.binding.spec.resource.uid else stored_as
        self._uids = dict.fromkeys(names, uid) if uid else {}
        uses = tuple(RevisionUse(name=name, uid=uid) for name in names)
        stable = ABSENT if self._part_of == "Release" else names[-1]
        return Rollout(
            serial=int(names[-1]), phase="Progressing", target=ABSENT, stable=stable, revisions=uses
        )

    def _clusters_behind(self) -> tuple[str, ...]:
        """Each new user changes the marks of the copies, so only at rest do their digests show an edit."""
        stored, now = self._inputs.binding, self._inputs.now
        if stored is None or stored.spec.required_by != self._draft.binding.spec.required_by:
            return ()
        is_new = now < (stored.metadata.creation_timestamp or now) + SETTLING_TIME
        return () if is_new else super()._clusters_behind()

    def _follow(self, rollout: Rollout) -> Rollout:
        inputs, name = self._inputs, rollout.target
        if not inputs.is_stand_in:
            name = name if name in self.to_store else self._name_of_latest(rollout)
        elif is_staged_deletion(inputs, self._template):
            # A release waits for further changes anyway, but a workload would start its waves at once.
            is_expected_back = inputs.now < last_chance(rollout, inputs.now)
            name = name if is_expected_back and any(leader.workload for leader in self._leaders) else ABSENT
        if name == rollout.target:
            return rollout
        # A leader may be about to pin the former target, so that is kept until one has seen the new.
        return replace(rollout, serial=rollout.serial + 1, target=name, previous=rollout.target)

    def _asked_for(self, rollout: Rollout, cluster: str) -> frozenset[str]:
        """What the leaders that are on the cluster want there. With none, it waits for all of them to end."""
        present = self._had.get(cluster, rollout.stable or rollout.target)
        there: list[tuple[Leader, str | None]]
        there = [(leader, have[cluster]) for leader, have in self._active if cluster in have]
        asked = set()
        for leader, revision in there or [
            (leader, self._meanwhile(leader, cluster)) for leader, _ in self._active
        ]:
            pin = leader.pinned.revisions.get(revision) if leader.pinned and revision is not None else None
            if revision is None and cluster not in self._had and may_be_absent(self._inputs.key):
                pin = ABSENT
            asked.add(pin if pin is not None and pin in self._known else present)
        return frozenset(asked)

    def _meanwhile(self, leader: Leader, cluster: str) -> str | None:
        """The leader's revision for a cluster that it does not list. None if it is too early to say."""
        if (rollout := leader.rollout) is None:
            return UNKNOWN
        if cluster in self._had:
            return rollout.stable if rollout.phase in ("Complete", "RolledBack") else None
        is_under_way = rollout.wave is not None and rollout.phase not in waves.STOPPED
        return None if is_under_way and self._part_of == "Release" else rollout.stable

    def _choose(self, rollout: Rollout, cluster: str) -> str:
        """A shared dependency changes when its last user allows it, and goes back when any of them does."""
        asked, present = self._asked[cluster] - {rollout.target}, self._had.get(cluster)
        oldest_first = (name for use in rollout.revisions if (name := use.name) in asked)
        name = present if present in asked else next(oldest_first, min(asked, default=rollout.target))
        if rollout.target == ABSENT and self._is_left_behind(cluster):
            name = ABSENT
        if name == ABSENT and present not in (None, ABSENT) and not self._may_leave(rollout, cluster):
            name = present
        return rollout.target if name is None else name

    def _is_left_behind(self, cluster: str) -> bool:
        """Whether the cluster's workloads have moved on to revisions that do not use it."""
        key, users = self._inputs.key, self._inputs.dependents
        is_led = self._part_of == "Dependency" and any(cluster in have for _, have in self._active)
        return is_led and dependencies.is_config(key) and not dependencies.is_used(key, cluster, users)

    def _may_leave(self, rollout: Rollout, cluster: str) -> bool:
        """What a running pod uses leaves after that pod, and a prerequisite after what names it."""
        key, users = self._inputs.key, self._inputs.dependents
        is_used = rollout.target != ABSENT and dependencies.is_used(key, cluster, users)
        if is_used or cluster in self._inputs.order.needed_by:
            return False
        return not dependencies.pinned_by(key, cluster, users) and self._may_remove(cluster)

    def _with_clusters(self, rollout: Rollout, assigned: Mapping[str, str]) -> Rollout:
        """Record each cluster's revision, and keep only those that are in use or pinned."""
        known = {use.name: use for use in rollout.revisions}
        previous = "" if rollout.target in self._pinned else rollout.previous
        kept = self._pinned | {*assigned.values(), rollout.target, *filter(None, (rollout.stable, previous))}
        uses = (
            replace(
                known.get(name) or RevisionUse(name=name),
                clusters=tuple(sorted(cluster for cluster in assigned if assigned[cluster] == name)),
            )
            for name in dict.fromkeys((*known, rollout.target, *assigned.values()))
            if name in kept
        )
        return replace(rollout, revisions=tuple(uses), previous=previous)

    def _mirror(self, rollout: Rollout) -> Rollout:
        """Take on the phase of the leader that is furthest from done, so that it outlasts a lost policy."""
        involved = [leader for leader, _ in self._active if self._is_involved(leader, rollout)]
        self._moving = sorted(involved, key=lambda leader: _GRAVEST_FIRST.index(self._phase(leader, rollout)))
        first = next(iter(self._moving or self._leaders), None)
        phase = self._phase(self._moving[0], rollout) if self._moving else "Complete"
        led = first.rollout if first and phase != "Complete" and not self._is_unseen(first, rollout) else None
        return Rollout(
            serial=rollout.serial,
            phase=phase,
            target=rollout.target,
            stable=rollout.stable,
            previous=rollout.previous,
            revisions=rollout.revisions,
            wave=led.wave if led else None,
            failure=led.failure if led else rollout.failure if phase in waves.STOPPED else "",
            policy=first.policy.reference if first and first.policy else "",
            part_of=self._part_of,
            deleted_at=rollout.deleted_at,
        )

    def _is_abandoned(self, rollout: Rollout) -> bool:
        return any(found.pinned and found.pinned.abandoned == rollout.target for found in self._leaders)

    def _is_unseen(self, leader: Leader, rollout: Rollout) -> bool:
        """Whether the template has a change that the leader has not begun to roll out."""
        if leader.rollout is None or leader.pinned is None:
            return rollout.target != rollout.stable
        pin = leader.pinned.revisions.get(leader.rollout.target)
        return rollout.target not in (pin, leader.pinned.abandoned)

    def _is_involved(self, leader: Leader, rollout: Rollout) -> bool:
        if self._is_unseen(leader, rollout):
            return True
        return bool(leader.rollout and leader.pinned and pins.is_changed(leader.rollout, leader.pinned))

    def _phase(self, leader: Leader, rollout: Rollout) -> Phase:
        if leader.rollout is None:  # A rollout that had stopped on its own stops the release that it joins.
            return rollout.phase if rollout.phase in waves.STOPPED else "Progressing"
        is_waiting = self._is_unseen(leader, rollout) and leader.policy is not None
        return "Progressing" if is_waiting else leader.rollout.phase

    def _status(self, healthy: Mapping[str, bool]) -> RolloutStatus:
        inputs, rollout, leaders = self._inputs, self.rollout, self._moving or self._leaders
        leader, name = leaders[0], name_some(sorted({_describe(found) for found in leaders}), 3)
        if leader.policy is None:
            message = f"it moves with {name}, whose rollout has stopped and has no policy"
            return RolloutStatus(
                policy="", phase=rollout.phase, revision=rollout.target, message=message, moves_with=name
            )
        staged = (
            name for name in self._draft.binding.spec.wanted_clusters() if not new_hub_for(inputs, name)
        )
        stages = waves.stages_of(leader.policy.spec, [inputs.candidates[name].cluster for name in staged])
        status = replace(waves.status_of(rollout, leader.policy, stages, healthy), moves_with=name)
        if rollout.phase == "Complete":
            return status
        if leader.rollout is None or self._is_unseen(leader, rollout):
            return replace(status, collecting=True, message=f"waiting for {name} to take up the change")
        led = waves.describe(leader.rollout, max(len(stages), (leader.rollout.wave or 0) + 1))
        return replace(status, message=f"with {name}: {led}")


def _describe(leader: Leader) -> str:
    if leader.workload or leader.policy is None:
        return str(leader.workload)
    return f"the release {leader.policy.metadata.name}"
