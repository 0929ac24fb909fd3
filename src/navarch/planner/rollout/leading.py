"""The rollout of a template that has waves of its own. Its dependencies follow it."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from navarch.api.delivery import Action
from navarch.api.kinds.bindings import Dependency
from navarch.api.kinds.copies import CopyStatus
from navarch.api.kinds.rollouts import ABSENT, PinnedTemplate, Rollout, RolloutPolicy, RolloutStatus
from navarch.errors import NavarchError
from navarch.objects.identity import Obj
from navarch.planner.model.inputs import Hold, Inputs, new_hub_for
from navarch.planner.model.results import Rendered, Target
from navarch.planner.model.revisions import Revision, for_storage
from navarch.planner.placement.binding_metadata import rollout_id
from navarch.planner.placement.draft import Draft
from navarch.planner.placement.overlap import CopySettings
from navarch.planner.rollout import history, pins, waves
from navarch.planner.rollout.deletions import last_chance
from navarch.planner.rollout.policies import orders_for
from navarch.planner.rollout.staging import ByRevision
from navarch.planner.status.copy_state import HALTED, first_cause

_DEPENDENCY_SOAK_SECONDS = 5
"""Helm writes a ConfigMap before its workload, and the unchanged workload is healthy at once."""
_DELETED = "the template is deleted, and its copies stay a few seconds in case it is created again"


class Leading(ByRevision):
    """Gives each cluster the revision that its wave has reached."""

    def __init__(
        self,
        inputs: Inputs,
        template: Obj,
        draft: Draft,
        settings: Mapping[str, CopySettings],
        policy: RolloutPolicy,
    ) -> None:
        super().__init__(inputs, template, draft, settings)
        self._policy, spec = policy, draft.binding.spec
        related = inputs.related.dependencies
        self._followers = [found for found in related if found.rollout.part_of == "Dependency"]
        staged = {name for name in spec.wanted_clusters() if not new_hub_for(inputs, name)}
        before = inputs.binding.spec if inputs.binding else spec
        rollout = spec.rollout or self._open()
        if spec.rollout and not inputs.is_stand_in:
            rollout = self._follow(rollout)
        if rollout.healthy_since and before.replicas != spec.replicas:
            rollout = replace(rollout, rescaled=True)
        rollout = replace(rollout, policy=policy.reference if policy.metadata.name else "", part_of=None)
        have = waves.revision_by_cluster(rollout)
        stages = waves.stages_of(policy.spec, [inputs.candidates[name].cluster for name in staged])
        if self._changes_only_dependencies(rollout):
            stages = waves.with_first_soak(stages, _DEPENDENCY_SOAK_SECONDS)
        self._context = waves.RolloutContext(
            policy=policy.spec,
            stages=stages,
            orders=orders_for(policy.metadata.annotations, rollout_id(draft.binding)),
            failed_over=waves.failed_over(spec),
            unscheduled=sorted(c for c in before.wanted_clusters() - staged if have.get(c) == rollout.target),
            suspended=spec.suspension is not None and any(map(spec.suspension.covers, staged)),
            now=inputs.now,
        )
        self._set_rollout(waves.assign_new_clusters(rollout, self._context, list(settings)))

    def advance(self, targets: Mapping[str, Target], copies: Mapping[str, CopyStatus]) -> bool:
        known = ((name, self._health(targets[name], copy)) for name, copy in copies.items())
        own = {name: state for name, state in known if state is not None}
        healthy, culprits = pins.with_followers(self.rollout, self._followers, own)
        for name in (name for name, is_healthy in own.items() if not is_healthy):
            culprits.setdefault(name, []).append(waves.Culprit(None, first_cause(copies[name])))
        before, rollout, stages = self._assigned, self.rollout, self._context.stages
        if self._inputs.is_stand_in:
            self.wake_at = last_chance(rollout, self._inputs.now)
        else:
            rollout, self.wake_at = waves.advance(rollout, self._context.blaming(culprits), healthy)
        if rollout.phase == "RolledBack" and rollout.stable == ABSENT:
            rollout = waves.withdrawn(rollout, self.rollout, filter(self._may_be_adopted, before))
        self._set_rollout(history.with_outcome(pins.pruned(rollout, self._is_used)))
        proven = {name: is_healthy and before[name] == rollout.target for name, is_healthy in healthy.items()}
        self.status = waves.status_of(rollout, self._policy, stages, proven)
        if self._inputs.is_stand_in:
            self.status = replace(self.status, message=_DELETED)
        return self._assigned != before

    def awaited(self, cluster: str, copy: Rendered) -> Hold | None:
        return self._awaited(self.rollout, self._assigned.get(cluster), cluster, copy)

    def _health(self, target: Target, copy: CopyStatus) -> bool | None:
        revision = self._inputs.revisions.get(self.rollout.target, self._latest)
        if not target.hold and target.replicas == 0 and revision.replicas:
            return None  # With no pods, a bad revision looks as healthy as a good one.
        return super()._health(target, copy)

    def _may_be_adopted(self, cluster: str) -> bool:
        """Whether the cluster has yet to say if the hub made its copy. Only the report of an apply does."""
        report = self._inputs.reports.get(cluster)
        return self._settings[cluster].handling.adopt and not (report and report.action is Action.APPLY)

    def _changes_only_dependencies(self, rollout: Rollout) -> bool:
        good = self._inputs.revisions.get(rollout.stable)
        is_same = good is not None and good.fingerprint == self._latest.fingerprint
        return is_same and any(pins.is_changed(rollout, entry) for entry in rollout.pinned)

    def _open(self) -> Rollout:
        """A first delivery is not staged, but a template that the policy has seen deleted is an update."""
        key = self._inputs.key
        is_back = self._is_undelivered and str(key) in self._policy.status.deleted
        rollout = self._first_record(ABSENT if is_back else None)
        changes = [history.describe_change(key, ABSENT if is_back else None, rollout.target)]
        return history.with_entry(rollout, self._inputs.now, changes, history.cause_of(self._template))

    def _follow(self, rollout: Rollout) -> Rollout:
        """Begin a new rollout if the template has changed, or a dependency that it now uses has."""
        rollout, wanted = pins.adopt(rollout, self._followers), {}
        before = pins.pins_of(rollout, rollout.target)
        if self._followers:
            used = self._latest_references()
            followers = (found for found in self._followers if any(use in used for use in found.via))
            wanted = {found.key: found.rollout.target for found in followers if found.key in before}
        name = self._name_of_latest(rollout, lambda known: pins.has_pins(rollout, known, wanted))
        if name == rollout.target:
            return rollout
        old, changes, cause = self._inputs.revisions.get(rollout.target), [], ""
        if old is None or old.fingerprint != self._latest.fingerprint or rollout.target in self._uids:
            changes, cause = [str(self._inputs.key)], history.cause_of(self._template)
        changes += pins.describe_changes(before, wanted)
        rollout = pins.with_pins(
            waves.begin(rollout, name), name, before | pins.pins_of(rollout, name) | wanted
        )
        return history.with_entry(rollout, self._inputs.now, changes, cause)

    def _latest_references(self) -> list[Dependency]:
        references = {}
        for cluster, settings in self._settings.items():
            with suppress(NavarchError):  # The cluster is held, and its hold says why.
                copy = self._renderer.render(cluster, settings)
                references[copy.digest] = copy.references
        return [reference for listed in references.values() for reference in listed]

    def _is_used(self, entry: PinnedTemplate) -> bool:
        """An entry outlasts its dependency, so that one which is deleted and comes back is an update."""
        if self._policy.spec.skip_dependencies:
            return False
        is_following = any(follower.key == entry.key for follower in self._followers)
        is_deleted = entry.revisions.get(self.rollout.target) == ABSENT
        uses = self._draft.binding.spec.dependencies
        return is_following or (is_deleted and any(use.scope == entry.key for use in uses))


class Stopped(Leading):
    """A halted or rolled-back rollout that no policy selects any more. No cluster changes revision."""

    @property
    def is_released(self) -> bool:
        """Whether a person has resumed the rollout, or has changed what it was trying to deliver."""
        rollout, stored = self.rollout, self._inputs.revisions
        if self._context.orders.applying_to(rollout.serial).retries > (rollout.retries or 0):
            return True
        target, stable = stored.get(rollout.target), stored.get(rollout.stable)
        if target is None or target.fingerprint == self._latest.fingerprint:
            return False
        if not self._same_template(target, self._latest):
            return True
        # An edit of the overrides says nothing about a template that failed.
        only_overrides_failed = stable is not None and self._same_template(target, stable)
        return only_overrides_failed and not self._renders_as_latest(target)

    def render(self, cluster: str) -> Rendered:
        name, stored = self._assigned[cluster], self._inputs.revisions
        if name in stored and stored[name].fingerprint != self._latest.fingerprint:
            return self._render_stored(cluster, name)
        return super().render(cluster)

    def advance(self, targets: Mapping[str, Target], copies: Mapping[str, CopyStatus]) -> bool:
        before = self._assigned
        self._set_rollout(rollout := history.with_outcome(waves.advance(self.rollout, self._context, {})[0]))
        stopped = f"halted: {rollout.failure}" if rollout.phase == "Halted" else waves.describe(rollout, 0)
        message = "; ".join((stopped, *self.notes()))
        self.status = RolloutStatus(policy="", phase=rollout.phase, revision=rollout.target, message=message)
        return self._assigned != before

    def lag(self, cluster: str) -> str:
        lag = super().lag(cluster)
        return HALTED if lag and self.rollout.phase == "Halted" else lag

    def notes(self) -> tuple[str, ...]:
        key = self._inputs.key
        name = ".".join(filter(None, (key.kind.lower(), key.group))) + f"/{key.name}"
        where = f" -n {key.namespace}" if key.namespace else ""
        return (
            "no RolloutPolicy selects it any more, so each cluster keeps its revision until the template is "
            f"changed, or `navarch rollout resume {name}{where}` sends it to all of them at once",
        )

    def _follow(self, rollout: Rollout) -> Rollout:
        return rollout

    def _same_template(self, one: Revision, other: Revision) -> bool:
        interpreter = self._inputs.interpreter
        first, second = (
            for_storage(replace(revision, overrides=(), patches=()), interpreter) for revision in (one, other)
        )
        return first.fingerprint == second.fingerprint
