"""Takes a template off the clusters that it leaves. Each stays in the binding until it confirms.

A removal passes the deletion brake, then waits for whatever needs the copy, and only then is the cluster
told. A cluster that turns out to hold data is retained instead.
"""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.helm import HELM_CHART
from navarch.api.kinds.bindings import Binding, BindingSpec, Dependent, PlacedClaim
from navarch.api.removals import PendingRemoval, Retention
from navarch.interpreters.interpreter import Share
from navarch.interpreters.volumes import is_storage, may_own_claims
from navarch.objects.identity import NAMESPACE
from navarch.planner.brake import apply_ruling, why_unplaced, with_contents
from navarch.planner.model.inputs import Inputs, new_hub_for
from navarch.planner.model.workloads import is_serving, is_workload
from navarch.planner.placement.overlap import shares
from navarch.planner.removal.moves import purging_clusters
from navarch.planner.removal.orders import KEEP_WHEN_UNUSED, orders_on
from navarch.planner.removal.retention import may_delete_data, retention_of, still_retained
from navarch.planner.removal.waits import Wait, Waits


def plan_removals(
    inputs: Inputs, after: BindingSpec, staying: Collection[str], evicted: Collection[str], waits: Waits
) -> tuple[BindingSpec, Mapping[str, Wait]]:
    """Advance each cluster that is not `staying`. Those that are `evicted` have done their waiting.

    Returns the spec with its removals and retentions, and what each waits for, unless the brake comes first.
    """
    stored = inputs.binding
    # A cluster that is no longer in the fleet can be told nothing.
    names = stored.spec.named_clusters().difference(staying) & inputs.candidates.keys() if stored else set()
    if stored is None or not names:
        return replace(after, leaving=(), retained=()), {}
    planner = _RemovalPlanner(inputs, stored, after, evicted, waits)
    outcomes = [planner.outcome(name) for name in sorted(names)]
    leaving = tuple(outcome for outcome in outcomes if isinstance(outcome, PendingRemoval))
    retained = tuple(outcome for outcome in outcomes if isinstance(outcome, Retention))
    return replace(after, leaving=leaving, retained=retained), planner.waiting


class _RemovalPlanner:
    """Takes each outgoing cluster one step further. What they share is worked out once."""

    def __init__(
        self, inputs: Inputs, stored: Binding, after: BindingSpec, evicted: Collection[str], waits: Waits
    ) -> None:
        self._evicted = evicted
        self.waiting: dict[str, Wait] = {}
        self._inputs, self._before, self._after, self._waits = inputs, stored.spec, after, waits
        self._brake_orders = orders_on(stored.metadata, marks.BRAKE)
        self._removal_orders = orders_on(stored.metadata, marks.REMOVE_RETAINED)
        self._leaving = {removal.name: removal for removal in stored.spec.leaving}
        self._retained = {retention.name: retention for retention in stored.spec.retained}

    def outcome(self, name: str) -> PendingRemoval | Retention | None:
        if retention := self._retained.get(name):
            return self._review(retention)
        if (removal := self._leaving.get(name)) is None:
            return self._retain_or_wait(self._begin(name))
        if removal.is_due:
            return self._retention(removal) or self._until_confirmed(removal)
        if self._is_released(name):
            return PendingRemoval(name=name, release=True)
        if removal.brake:
            removal = apply_ruling(self._inputs, removal, self._after, self._brake_orders.get(name))
        elif removal.unplaced != "NoCluster" and self._loses_last_cluster(name):
            removal = replace(removal, brake="Pending", unplaced="NoCluster")
        return self._retain_or_wait(removal)

    def _begin(self, name: str) -> PendingRemoval:
        inputs = self._inputs
        if self._is_released(name):
            return PendingRemoval(name=name, release=True)
        if new_hub_for(inputs, name):
            return PendingRemoval(name=name)
        removal = PendingRemoval(
            name=name,
            waiting_for="Agent" if self._has_waited(name) else "Report",
            since=inputs.now,
            delete_data=self._may_hold_data and may_delete_data(self._before, self._after, name),
            direct=name in self._purging,
        )
        if inputs.rulings is None or not self._concerns_the_brake(name):
            return removal
        unplaced = why_unplaced(inputs, self._before, self._after, name)
        removal = with_contents(inputs, removal)
        return replace(removal, brake="Pending", wholesale=inputs.template is None, unplaced=unplaced)

    def _until_confirmed(self, removal: PendingRemoval) -> PendingRemoval | None:
        """Keep a removal until it is confirmed. An unjoined cluster retains nothing, so data is released."""
        name, report = removal.name, self._inputs.reports.get(removal.name)
        # A report that still lists claims answers the removal that kept them.
        if report and report.departed and not (removal.delete_data and report.claims):
            return None
        guards_data = self._may_hold_data and not removal.delete_data
        is_unjoined = not self._inputs.is_member(name) and self._is_released(name)
        return PendingRemoval(name=name, release=True) if guards_data and is_unjoined else removal

    def _retain_or_wait(self, removal: PendingRemoval) -> PendingRemoval | Retention:
        if removal.release:
            return removal
        if retention := self._retention(removal):
            return retention
        wait = self._waits.of_removal(removal)
        if removal.brake:
            # By the time that the brake lets it go, there may be something to wait for.
            is_replaced = wait and wait.awaited == "Replacement"
            return replace(removal, waiting_for="Replacement") if is_replaced else removal
        if wait is None:
            return replace(removal, waiting_for=None, since=None, unplaced=None)
        self.waiting[removal.name] = wait
        return replace(removal, waiting_for=wait.awaited)

    def _retention(self, removal: PendingRemoval) -> Retention | None:
        is_handed_over = new_hub_for(self._inputs, removal.name)
        return None if is_handed_over else retention_of(self._inputs, removal)

    def _review(self, retention: Retention) -> PendingRemoval | Retention | None:
        inputs, name = self._inputs, retention.name
        if name in self._removal_orders and inputs.key.group_kind != NAMESPACE:
            ordered = PendingRemoval(name=name, delete_data=True)
            is_claim = is_storage(inputs.key)  # Pods that are about to leave may still mount it.
            return self._retain_or_wait(replace(ordered, waiting_for="Workloads") if is_claim else ordered)
        if inputs.is_deleted or not inputs.is_member(name) or new_hub_for(inputs, name):
            removal = self._begin(name)
            goes = retention.delete_with_template and not removal.release
            return self._retain_or_wait(replace(removal, delete_data=goes))
        if kept := still_retained(inputs, retention):
            return kept
        return None if may_own_claims(inputs.key) else PendingRemoval(name=name)

    def _has_waited(self, name: str) -> bool:
        """Whether the copy has no reason to wait for a replacement or for its neighbours."""
        inputs, before = self._inputs, self._before
        if inputs.is_deleted:
            return False
        if name not in self._not_only_needed:
            return True  # It stayed for as long as its dependents did.
        if not is_workload(before):
            return self._waits.is_finished(name)
        if name in self._evicted or ((share := self._shares_before.get(name)) and not share.replicas):
            return True
        remaining = (inputs.reports.get(other) for other in self._after.wanted_clusters())
        return self._is_scaled_down and not self._after.replacements and any(map(is_serving, remaining))

    def _loses_last_cluster(self, name: str) -> bool:
        """Whether a move that was under way is left with no cluster to go to."""
        inputs = self._inputs
        if inputs.rulings is None or inputs.is_deleted:
            return False
        return why_unplaced(inputs, self._before, self._after, name) == "NoCluster"

    def _concerns_the_brake(self, name: str) -> bool:
        """Whether a policy, cluster, Namespace or CRD caused the removal, and no edit of the template.

        A HelmChart stands for many objects, as a Namespace does, so its deletion counts too.
        """
        inputs, before = self._inputs, self._before
        if inputs.key.group_kind == NAMESPACE:
            return False
        if not inputs.is_member(name):
            return True
        if inputs.is_deleted:
            return inputs.is_parent_terminating or inputs.key.group_kind == HELM_CHART
        if name not in self._not_only_needed:
            unfollowed = any(user.name in inputs.unfollowed_dependents for user in before.required_by)
            return inputs.is_parent_terminating or unfollowed
        # Scaling never takes a claim off a cluster: a share of zero stays bound.
        return name in self._claimed or not self._is_scaled_down

    def _is_released(self, name: str) -> bool:
        """Whether the copy is released. Preservation is about deletion: one that merely moves is removed."""
        inputs, before = self._inputs, self._before
        cluster = inputs.candidates[name].cluster.metadata
        preserved = before.preserve_resources_on_deletion and name not in self._only_claimed
        if self._brake_orders.get(name) == KEEP_WHEN_UNUSED:
            return True
        if cluster.deletion_timestamp:
            return cluster.annotations.get(marks.PURGE) != "true" or preserved
        return preserved and (inputs.is_deleted or name in self._needed_by_deleted)

    @property
    def _may_hold_data(self) -> bool:
        key = self._inputs.key
        return (is_storage(key) or may_own_claims(key)) and not self._inputs.is_deleted

    @property
    def _is_scaled_down(self) -> bool:
        before, after = self._before, self._after
        return (after.replicas or 0) < (before.replicas or 0) and after.placement == before.placement

    @cached_property
    def _shares_before(self) -> dict[str, Share | None]:
        return shares(self._before)

    @cached_property
    def _purging(self) -> set[str]:
        return purging_clusters(self._inputs, self._after)

    @cached_property
    def _not_only_needed(self) -> set[str]:
        return replace(self._before, required_by=()).named_clusters()

    @cached_property
    def _claimed(self) -> set[str]:
        return _clusters_of(self._before.claims)

    @cached_property
    def _only_claimed(self) -> set[str]:
        by_policies = _clusters_of(claim for claim in self._before.claims if claim.uid)
        return by_policies - replace(self._before, claims=()).named_clusters()

    @cached_property
    def _needed_by_deleted(self) -> set[str]:
        deleted = self._inputs.deleted_dependents
        return _clusters_of(dependent for dependent in self._before.required_by if dependent.name in deleted)


def _clusters_of(votes: Iterable[PlacedClaim | Dependent]) -> set[str]:
    return {target.name for source in votes for target in source.clusters}
