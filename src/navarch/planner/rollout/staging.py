"""Renders each cluster from the revision that it is to run. With no rollout, that is the latest."""

from abc import ABC
from collections.abc import Callable, Mapping
from datetime import datetime

from msgspec.structs import replace

from navarch.api.delivery import Action
from navarch.api.kinds.copies import CopyStatus
from navarch.api.kinds.rollouts import ABSENT, RevisionUse, Rollout, RolloutStatus
from navarch.errors import NavarchError
from navarch.interpreters.interpreter import Share
from navarch.interpreters.volumes import (
    claim_templates,
    deletes_claims,
    is_stateful_set,
    is_storage,
    may_own_claims,
)
from navarch.objects.identity import Obj
from navarch.planner.model.inputs import Hold, Inputs
from navarch.planner.model.releases import Progress
from navarch.planner.model.results import Rendered, Staged, Target, Targets
from navarch.planner.model.revisions import Revision, declared_manifest, for_storage
from navarch.planner.model.workloads import CRON_JOB, JOB, is_workload
from navarch.planner.placement.draft import Draft
from navarch.planner.placement.overlap import CopySettings
from navarch.planner.render import Renderer
from navarch.planner.rollout import hooks, pins, waves
from navarch.planner.rollout.ahead import still_ahead
from navarch.planner.rollout.deletions import may_be_absent
from navarch.planner.status.copy_state import ROLLED_BACK

UNKNOWN = ""
"""The revision of copies that were made before any was stored."""
_FAULTS = ("RenderFailed", "InterpreterError")


class NoRevisionError(NavarchError):
    """A cluster's revision is not stored, or is not the one on record."""


class Staging:
    """Renders every cluster from the latest revision. Its subclasses hold some clusters back."""

    rollout: Rollout | None = None
    status: RolloutStatus | None = None
    wake_at: datetime | None = None

    def __init__(
        self, inputs: Inputs, template: Obj, draft: Draft, settings: Mapping[str, CopySettings]
    ) -> None:
        self.to_store: dict[str, Revision] = {}
        self._inputs, self._template, self._draft, self._settings = inputs, template, draft, settings
        self._generation: int | None = template["metadata"].get("generation")
        versions = {template["apiVersion"].rpartition("/")[2]: template, **inputs.conversions}
        self._latest = Revision(
            manifests={
                version: declared_manifest(converted, inputs.interpreter, inputs.removals)
                for version, converted in versions.items()
            },
            overrides=tuple(inputs.overrides),
            patches=draft.patches,
            chart=inputs.chart,
        )
        self._renderer = self._renderer_of(self._latest, self._generation)

    def render(self, cluster: str) -> Rendered:
        return self._renderer.render(cluster, self._settings[cluster])

    def advance(self, targets: Mapping[str, Target], copies: Mapping[str, CopyStatus]) -> bool:
        """Take the rollout's next step. Returns whether some cluster has moved to another revision."""
        return False

    def lag(self, cluster: str) -> str:
        """Why the cluster is not to have the latest revision yet, if it is not."""
        return ""

    def treatment(self, cluster: str) -> Staged | None:
        """What the rollout asks of the cluster's copy, apart from its revision."""
        return None

    def awaited(self, cluster: str, copy: Rendered) -> Hold | None:
        """What else of the same change has to reach the cluster before this copy."""
        return None

    def progress(self, found: Targets) -> Progress | None:
        """What a follower tells its leaders."""
        return None

    def notes(self) -> tuple[str, ...]:
        return ()

    def _renderer_of(
        self, revision: Revision, generation: int | None, whole: Share | None = None, uid: str = ""
    ) -> Renderer:
        inputs, binding = self._inputs, self._draft.binding
        if uid:  # The copies of an earlier template keep its marks, so that they are not written to.
            resource = replace(binding.spec.resource, uid=uid)
            binding = replace(binding, spec=replace(binding.spec, resource=resource))
        is_affordable = not inputs.interpreter.blocking or inputs.key.group_kind in (JOB, CRON_JOB)
        track = isinstance(self, ByRevision) or (is_workload(binding.spec) and is_affordable)
        return Renderer(inputs, revision, binding, generation=generation, whole=whole, track=track)


class ByRevision(Staging, ABC):
    """Renders each cluster from the revision that the record gives it. A subclass decides which that is."""

    rollout: Rollout

    def __init__(
        self, inputs: Inputs, template: Obj, draft: Draft, settings: Mapping[str, CopySettings]
    ) -> None:
        super().__init__(inputs, template, draft, settings)
        self._latest = for_storage(self._latest, inputs.interpreter)
        self._older: dict[str, Renderer] = {}
        self._runs_once = hooks.runs_once(inputs.key, template)
        stored = draft.binding.spec.rollout
        self._had = waves.revision_by_cluster(stored) if stored else {}
        self._uids = {use.name: use.uid for use in stored.revisions if use.uid} if stored else {}
        """The revisions that are of an earlier template with this name."""
        reports = ((name, inputs.reports.get(name)) for name in (stored.removing if stored else ()))
        self._unconfirmed = {name for name, report in reports if not (report and report.departed)}

    def render(self, cluster: str) -> Rendered:
        name = self._assigned[cluster]
        is_latest = name == self.rollout.target and not self._inputs.is_stand_in
        return super().render(cluster) if is_latest else self._render_stored(cluster, name)

    def lag(self, cluster: str) -> str:
        rollout = self.rollout
        if self._assigned[cluster] != rollout.target:
            return ROLLED_BACK if rollout.phase == "RolledBack" else "waiting for its rollout wave"
        return ""

    def treatment(self, cluster: str) -> Staged | None:
        rollout, name, withheld = self.rollout, self._assigned[cluster], None
        if cluster in self._removing:
            withheld = Action.REMOVE
        elif name == ABSENT or self._is_spent(name):
            withheld = Action.HOLD
        is_recreated = self._uids.get(rollout.stable) != self._uids.get(name) or (
            rollout.phase == "RolledBack" and name in self._uids
        )
        return Staged(
            withheld=withheld,
            is_new_run=self._runs_once and name == rollout.target != rollout.stable,
            may_recreate=is_recreated and not is_storage(self._inputs.key),
        )

    @property
    def _is_undelivered(self) -> bool:
        """Whether no cluster has the template yet, and waves can bring it."""
        stored = self._inputs.binding
        return not (stored and stored.spec.wanted_clusters()) and may_be_absent(self._inputs.key)

    def _is_spent(self, name: str) -> bool:
        """Whether the revision is of a Job that was deleted since. Its copies may stay, but none is made."""
        return self._runs_once and (name in self._uids or self.rollout.target == ABSENT)

    def _set_rollout(self, rollout: Rollout) -> None:
        """Mark only the target revision with the generation, so that older copies are not written to."""
        inputs = self._inputs
        if not inputs.is_stand_in:
            self._uids.pop(rollout.target, None)
            uses = (
                replace(use, generation=self._generation, uid="") if use.name == rollout.target else use
                for use in rollout.revisions
            )
            rollout = replace(rollout, revisions=tuple(uses))
        self._assigned = waves.revision_by_cluster(rollout)
        self._removing = set(filter(self._must_remove, self._assigned))
        deleted_at = (rollout.deleted_at or inputs.now) if inputs.is_stand_in else None
        self.rollout = replace(rollout, removing=tuple(sorted(self._removing)), deleted_at=deleted_at)
        self._ahead = still_ahead(inputs.binding, self.rollout)

    def _must_remove(self, cluster: str) -> bool:
        """Whether the copy has to go: the cluster's revision has none, or it is another run of a Job."""
        before, after = self._had.get(cluster, ABSENT), self._assigned[cluster]
        if after != ABSENT and not self._runs_once:
            return False
        if cluster in self._unconfirmed:
            return True
        if before in (ABSENT, after):
            return False
        return (
            self._may_remove(cluster) if after == ABSENT else self._uids.get(before) != self._uids.get(after)
        )

    def _may_remove(self, cluster: str) -> bool:
        """Whether going back can undo it. Anything else goes by the usual removal, which minds data."""
        inputs, template = self._inputs, self._template
        if is_storage(inputs.key) or self._draft.binding.spec.preserve_resources_on_deletion:
            return False
        if inputs.is_stand_in:
            is_plain = is_stateful_set(inputs.key) and not deletes_claims(template, "whenDeleted")
            return is_plain or not may_own_claims(inputs.key)
        report = inputs.reports.get(cluster)
        if self._settings[cluster].handling.adopt and not (report and report.created):
            return False  # It may have run there before the hub knew of it.
        return not (is_stateful_set(inputs.key) and claim_templates(template))

    def _health(self, target: Target, copy: CopyStatus) -> bool | None:
        """Whether the cluster's revision works. None if it has not said, and then no time counts."""
        if target.hold and target.hold.reason not in _FAULTS:
            return None
        if target.staged and target.staged.withheld:
            return target.staged.withheld is Action.HOLD
        if not (target.hold or copy.stale or target.cluster in self._inputs.reports):
            return None
        is_done = copy.finished or not self._runs_once
        return copy.applied and not copy.stale and is_done and self._is_working(copy)

    def _is_working(self, copy: CopyStatus) -> bool:
        return copy.health == "Healthy"

    def _awaited(self, leader: Rollout, revision: str | None, cluster: str, copy: Rendered) -> Hold | None:
        """Holds back a change to a workload, so that its new pods find the settings that came with them."""
        inputs = self._inputs
        if not is_workload(self._draft.binding.spec):
            return None
        first = [found for found in inputs.related.dependencies if not is_workload(found.binding.spec)]
        if not hooks.runs_first(inputs.key, self._template):
            first += inputs.related.hooks
        if (key := pins.first_awaited(leader, revision, first, cluster)) is None:
            return None
        known = inputs.reports.get(cluster) or inputs.stored_copies().get(cluster)
        if known and known.digest == copy.digest:
            return None
        verb = "finish" if any(hook.key == key for hook in inputs.related.hooks) else "arrive"
        return Hold("WaitingForDependency", f"waiting for {key} to {verb} first")

    def _first_record(self, before: str | None = None) -> Rollout:
        """Begin the record. Its serial follows the binding's generation, so that no old order matches.

        `before` is the revision that every cluster is known to have, if that is not the latest.
        """
        serial = self._draft.binding.metadata.generation + 1
        name = str(serial)
        self.to_store[name] = self._latest
        if before is not None:
            uses = (RevisionUse(name=before, clusters=tuple(self._settings)),)
            return Rollout(serial=serial, phase="Progressing", target=name, stable=before, revisions=uses)
        if behind := self._clusters_behind():
            unknown = (RevisionUse(name=UNKNOWN, clusters=behind),)
            return Rollout(serial=serial, phase="Progressing", target=name, revisions=unknown)
        return Rollout(serial=serial, phase="Complete", target=name, stable=name)

    def _clusters_behind(self) -> tuple[str, ...]:
        """The clusters with a copy from before an edit that came together with the policy."""
        digests = {name: item.digest for name, item in self._inputs.stored_copies().items()}
        digests |= {name: report.digest for name, report in self._inputs.reports.items()}
        having = [name for name in self._settings if digests.get(name)]
        return tuple(name for name in having if digests[name] != self._digest(self._renderer, name))

    def _name_of_latest(self, rollout: Rollout, fits: Callable[[str], bool] = lambda _: True) -> str:
        """The name of a kept revision that is the same as the latest and `fits`, or else a new one."""
        stored = self._inputs.revisions
        known = [
            name
            for name in dict.fromkeys((rollout.target, rollout.stable, *sorted(stored)))
            if name in stored and not (self._runs_once and name in self._uids) and fits(name)
        ]
        name = next((name for name in known if stored[name].fingerprint == self._latest.fingerprint), None)
        if name is None:
            # An override that changes nothing here is no reason to start again.
            is_same = rollout.target in known and self._renders_as_latest(stored[rollout.target])
            name = rollout.target if is_same else str(rollout.serial + 1)
            self.to_store[name] = self._latest
        elif not self._latest.manifests.keys() <= stored[name].manifests.keys():
            self.to_store[name] = self._latest
        return name

    def _render_stored(self, cluster: str, name: str) -> Rendered:
        if cluster in self._ahead:
            raise NoRevisionError("it is ahead of the restored hub, so the copy is held until its wave")
        if name not in self._older:
            if name not in self._inputs.revisions:
                raise NoRevisionError("its revision is not stored, so the copy is held until its wave")
            use = next(use for use in self.rollout.revisions if use.name == name)
            self._older[name] = self._rescaled(self._inputs.revisions[name], use.generation, use.uid)
        return self._older[name].render(cluster, self._settings[cluster])

    def _renders_as_latest(self, revision: Revision) -> bool:
        other = self._rescaled(revision, self._generation)
        pairs = ((self._digest(self._renderer, name), self._digest(other, name)) for name in self._settings)
        return all(latest and latest == older for latest, older in pairs)

    def _digest(self, renderer: Renderer, cluster: str) -> str:
        try:
            return renderer.render(cluster, self._settings[cluster]).digest
        except NavarchError:
            return ""

    def _rescaled(self, revision: Revision, generation: int | None, uid: str = "") -> Renderer:
        count = self._latest.replicas
        whole = None if count is None or count == revision.replicas else Share(count)
        return self._renderer_of(revision, generation, whole, uid)
