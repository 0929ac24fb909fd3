"""Narrows a template's clusters to those that its affinity and anti-affinity groups allow.

The groups only bar new clusters, so a change to a group moves nothing. A member that has to move is not held
by members that are on the cluster which it leaves, or that are about to be scheduled anew themselves.
Otherwise every member would wait for the others.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace as amend
from datetime import datetime
from functools import cached_property

from navarch.api.kinds.bindings import Binding, BindingSpec, TargetCluster
from navarch.api.kinds.placement import WorkloadAffinity
from navarch.api.scheduling import AffinityGroups
from navarch.dialects.karmada import author_of
from navarch.objects.identity import Key
from navarch.objects.text import name_some
from navarch.objects.work import spend
from navarch.planner.model.groups import Peers, running_clusters
from navarch.planner.model.inputs import SETTLING_TIME, Inputs
from navarch.planner.model.workloads import is_workload
from navarch.planner.placement.binding_metadata import applied_placement
from navarch.planner.scheduling import Demand, Needs, divides, placement_differs, schedule
from navarch.planner.scheduling.costs import SCHEDULING
from navarch.planner.scheduling.filters import tiers_of
from navarch.planner.scheduling.placements import terms_from

MAX_FOLLOWERS = 100
"""How many of the other members the first one looks for room for."""


def rebalance_due(inputs: Inputs, spec: BindingSpec) -> datetime | None:
    """When to rebalance a member, if not now. A request for a whole group reaches its members in turn."""
    asked = spec.reschedule_triggered_at
    if asked and spec.is_rebalanced and inputs.peers.together and abs(inputs.now - asked) < SETTLING_TIME:
        return asked + SETTLING_TIME
    return None


def within_groups(inputs: Inputs, binding: Binding, demand: Demand) -> Demand:
    """The demand, with the clusters that its groups bar among the closed ones."""
    if (groups := binding.spec.workload_affinity_groups) is None:
        return demand
    return _Member(inputs, binding, groups, demand).choose()


def is_outdated(inputs: Inputs, binding: Binding, now: Peers) -> bool:
    """Whether the decision gives the template a cluster, by peers that have since been placed otherwise."""
    added = _targets(binding) - (_targets(inputs.binding) if inputs.binding else frozenset())
    if not added:
        return False
    before, after = (
        {_targets(peer) for peer in peers.together} - {frozenset()} for peers in (inputs.peers, now)
    )
    occupied = (running_clusters(peer.spec) for peer in now.apart)
    was_free = added.difference(*(running_clusters(peer.spec) for peer in inputs.peers.apart))
    return before != after or not all(map(was_free.isdisjoint, occupied))


def describe_groups(inputs: Inputs, spec: BindingSpec, cluster: str) -> Iterator[str]:
    """Which members of its groups share one of the template's clusters."""
    groups, peers = spec.workload_affinity_groups or AffinityGroups(), inputs.peers
    rules = (spec.placement and spec.placement.workload_affinity) or WorkloadAffinity()
    if rules.affinity and not groups.affinity_group:
        yield f"the template has no label {rules.affinity.group_by_label_key}, so it is in no affinity group"
    if rules.anti_affinity and not groups.anti_affinity_group:
        label = rules.anti_affinity.group_by_label_key
        yield f"the template has no label {label}, so it is in no anti-affinity group"
    if group := groups.affinity_group:
        beside = [peer for peer in peers.together if cluster in _targets(peer)]
        yield f"of its affinity group {group}, {_describe_members(beside, peers.together)}"
    if group := groups.anti_affinity_group:
        beside = [peer for peer in peers.apart if cluster in running_clusters(peer.spec)]
        kept = ", but a group moves nothing that is placed" if beside else ""
        yield f"of its anti-affinity group {group}, {_describe_members(beside, peers.apart)}{kept}"


def _describe_members(beside: Sequence[Binding], peers: Sequence[Binding]) -> str:
    if not peers:
        return "it is the only member"
    names = name_some([str(peer.spec.resource.key) for peer in beside], 3)
    return f"the cluster has {len(beside)} of the {len(peers)} others" + (names and f" ({names})")


def _targets(binding: Binding) -> frozenset[str]:
    return frozenset(target.name for target in binding.spec.clusters)


class _Member:
    """One decision about a member of a group."""

    def __init__(self, inputs: Inputs, binding: Binding, groups: AffinityGroups, demand: Demand) -> None:
        self._inputs, self._binding, self._groups, self._demand = inputs, binding, groups, demand
        self._held = {target.name for target in demand.current}
        peers = *inputs.peers.together, *inputs.peers.apart
        spend(sum(5 + len(peer.spec.clusters) for peer in peers), SCHEDULING)

    def choose(self) -> Demand:
        """The strictest demand that can be met. One that replaces a copy comes before one that loses it."""
        demands, inputs = self._demands(), self._inputs
        if len(demands) == 1:
            return demands[0]
        results = [(demand, schedule(demand, inputs.candidates, inputs.assumed)) for demand in demands]
        met = [(demand, min(len(it.clusters), self._copies)) for demand, it in results if it.succeeded]
        return max(met, key=lambda pair: pair[1])[0] if met else demands[-1]

    @property
    def _copies(self) -> int:
        """How many whole copies it had before its move, if spread lets another cluster replace one."""
        demand = self._demand
        is_divided = demand.replicas is not None and divides(demand.placement)
        if demand.fresh or is_divided or not demand.placement.spread_constraints:
            return 0
        return len(self._held.difference(self._binding.spec.replacements) | self._leaving)

    @cached_property
    def _leaving(self) -> frozenset[str]:
        """The clusters that it is evicted from, and those of its own that it may no longer be on."""
        demand = self._demand
        own = {name: self._inputs.candidates[name] for name in self._held}
        selected = {name for term in terms_from(demand.placement, "") for name in tiers_of(term, own)}
        return demand.evicted | (self._held - selected) | (self._held & demand.closed.keys())

    def _demands(self) -> list[Demand]:
        """The demands to try, the strictest first."""
        leaders = [peer for peer in self._inputs.peers.together if not self._is_moving_too(peer)]
        demands = [self._following(leaders, exempt=self._held)]
        if self._demand.fresh:
            demands.insert(0, self._following(leaders, exempt=()))
        if self._leaving:
            staying = [peer for peer in leaders if not self._is_left_behind(peer)]
            demands += [self._following(staying, exempt=self._held)] if len(staying) < len(leaders) else []
        return demands

    def _is_moving_too(self, peer: Binding) -> bool:
        """Whether the rebalance or the new placement that moves this member has yet to move the peer."""
        demand, spec = self._demand, peer.spec
        if demand.fresh and spec.is_rebalanced:
            return True
        if not (demand.placement_changed and self._held):
            return False
        placement = demand.placement if author_of(peer) == author_of(self._binding) else spec.placement
        applied = applied_placement(peer.metadata)
        return placement is not None and placement_differs(applied, placement, spec.affinity_name)

    def _is_left_behind(self, peer: Binding) -> bool:
        """Whether the peer is on a cluster that this member leaves, and has no other for it yet."""
        stranded = peer.spec.evicting_clusters() if peer.spec.unscheduled else set()
        return not self._leaving.isdisjoint(stranded | _targets(peer))

    def _following(self, leaders: Sequence[Binding], *, exempt: Collection[str]) -> Demand:
        places: dict[Key, frozenset[str]] = {}
        for peer in leaders:
            if clusters := frozenset(filter(self._inputs.is_member, _targets(peer))) - self._leaving:
                places[peer.spec.resource.key] = clusters
        barred = self._occupied | self._deserted(places)
        closed = {name: why for name, why in barred.items() if name not in exempt}
        demand = amend(self._demand, closed={**closed, **self._demand.closed})
        return demand if places else self._with_room_for_followers(demand)

    @cached_property
    def _occupied(self) -> dict[str, str]:
        """The clusters that have another member of its anti-affinity group, if only one that is leaving."""
        group = self._groups.anti_affinity_group
        return {
            name: f"it has {peer.spec.resource.key}, of the same anti-affinity group {group}"
            for peer in reversed(self._inputs.peers.apart)
            for name in running_clusters(peer.spec)
        }

    def _deserted(self, places: Mapping[Key, frozenset[str]]) -> dict[str, str]:
        """The clusters that lack a member of its affinity group.

        If every cluster lacks one, a member that has to move may join the largest part of the group.
        """
        counts = Counter(name for clusters in places.values() for name in clusters)
        must_move = self._demand.fresh or self._leaving
        enough = max(counts.values(), default=0) if must_move else len(places)
        group = self._groups.affinity_group
        reasons = {key: f"it lacks {key}, of the same affinity group {group}" for key in places}
        return {
            name: next(reasons[key] for key, clusters in places.items() if name not in clusters)
            for name in self._inputs.candidates
            if counts[name] < enough
        }

    def _with_room_for_followers(self, demand: Demand) -> Demand:
        """The demand of a group's first member, narrowed to where the others fit too, if they do."""
        inputs = self._inputs
        is_choosing = not self._held or self._leaving or demand.fresh or demand.placement_changed
        if not (is_choosing and self._followers):
            return demand
        first = schedule(demand, inputs.candidates, inputs.assumed)
        if not first.succeeded or all(map(self._holds_group, first.clusters)):
            return demand
        whole = (TargetCluster(name=name, replicas=demand.replicas) for name in inputs.candidates)
        why = f"it cannot take all of the affinity group {self._groups.affinity_group}"
        kept = () if demand.fresh else self._held
        small = {
            target.name: why for target in whole if target.name not in kept and not self._holds_group(target)
        }
        narrowed = amend(demand, closed={**small, **demand.closed})
        second = schedule(narrowed, inputs.candidates, inputs.assumed)
        is_divided = demand.replicas is not None and divides(demand.placement)
        loses_copies = not is_divided and len(second.clusters) < len(first.clusters)
        return narrowed if second.succeeded and not loses_copies else demand

    @cached_property
    def _followers(self) -> list[tuple[BindingSpec, set[str]]]:
        """The workloads that will go where this member goes, each with the clusters that it may go to."""
        peers, candidates = self._inputs.peers, self._inputs.candidates
        bound = (peer.spec for peer in peers.together if peer.spec.clusters or peer.spec.unscheduled)
        return [
            (spec, {name for term in terms_from(spec.placement, "") for name in tiers_of(term, candidates)})
            for spec in [*bound, *peers.expected][:MAX_FOLLOWERS]
            if spec.placement
        ]

    def _holds_group(self, share: TargetCluster) -> bool:
        """Whether the cluster has room for this share, and for as large a part of each divided follower."""
        spend(len(self._followers), SCHEDULING)
        own, name = self._binding.spec, share.name
        wanted = [(own, 1 if share.replicas is None else share.replicas)]
        for spec, selected in self._followers:
            if name not in selected:
                return False
            replicas = 1 if spec.replicas is None else spec.replicas
            if spec.replicas and spec.placement and divides(spec.placement) and own.replicas:
                replicas = -(-replicas * (share.replicas or 0) // own.replicas)
            wanted.append((spec, replicas))
        added = [(spec, replicas - _present(spec, name)) for spec, replicas in wanted if is_workload(spec)]
        return _all_fit(self._inputs, name, [(spec, count) for spec, count in added if count > 0])


def _all_fit(inputs: Inputs, cluster: str, workloads: Sequence[tuple[BindingSpec, int]]) -> bool:
    needs = Needs.together((Needs.of_binding(spec), replicas) for spec, replicas in workloads)
    return inputs.candidates[cluster].room(needs, inputs.assumed.get(cluster, {})) > 0


def _present(spec: BindingSpec, cluster: str) -> int:
    shares = (target.replicas for target in spec.clusters if target.name == cluster)
    return sum(1 if replicas is None else replicas for replicas in shares)
