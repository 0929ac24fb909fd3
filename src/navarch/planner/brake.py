"""The deletion brake: which removals it rules on, how it counts one change, and which changes it holds."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.helm import HELM_CHART
from navarch.api.kinds.bindings import Binding, BindingSpec
from navarch.api.removals import PendingDrop, PendingRemoval, Unplaced
from navarch.interpreters.status import count
from navarch.objects.digests import digest
from navarch.objects.identity import Key
from navarch.planner.model.inputs import Inputs, Ruling
from navarch.planner.model.workloads import is_workload

WORKLOAD_LIMIT = 10
"""One change may not take this many workloads off a cluster without placing them elsewhere."""
_MAX_COUNTED = 10_000


class Removal(NamedTuple):
    """One copy that a change would remove."""

    key: Key
    cluster: str
    workloads: int = 0
    """One for a workload, and for a HelmChart as many as its release has."""
    unplaced: Unplaced | None = None
    edit: PendingDrop | None = None
    """Set if the copy stays, and an edit takes objects out of its release."""

    @classmethod
    def of_drop(cls, key: Key, drop: PendingDrop) -> "Removal":
        return cls(key, drop.name, min(drop.workloads, _MAX_COUNTED), "NowhereNew", drop)


def holds(change: Collection[Removal], others: int, limit: int) -> Mapping[Removal, str]:
    """The removals of one change that are held, each with the reason.

    `others` is how many more copies count with them: their dependencies, and the last minute's removals.
    """
    if len(change) + others > limit:
        return dict.fromkeys(change, f"more than {limit} copies would be removed within a minute")
    unplaced = [removal for removal in change if removal.unplaced]
    lost = Counter(removal.cluster for removal in unplaced for _ in range(removal.workloads))
    unmatched = {r.cluster for r in unplaced if r.workloads and r.unplaced == "NoCluster"}
    held = {}
    for removal in unplaced:
        if lost[removal.cluster] >= WORKLOAD_LIMIT:
            held[removal] = (
                f"{lost[removal.cluster]} workloads would leave {removal.cluster} for no other cluster"
            )
        elif removal.cluster in unmatched and removal.unplaced == "NoCluster":
            held[removal] = "a policy would match no cluster, and lose all its workloads"
    return held


def why_unplaced(inputs: Inputs, before: BindingSpec, after: BindingSpec, name: str) -> Unplaced | None:
    """Why no other cluster takes the copy over. None if one does, or a drain or purge is the cause."""
    if after.replacements or not inputs.is_member(name):
        return None
    empty = {claim.source for claim in after.claims if claim.uid and not claim.clusters}
    had_it = (
        claim.source for claim in before.claims if any(target.name == name for target in claim.clusters)
    )
    if empty and (not after.wanted_clusters() or not empty.isdisjoint(had_it)):
        return "NoCluster"
    is_drained = any(taint.key == marks.DRAINING for taint in inputs.candidates[name].cluster.spec.taints)
    return None if is_drained else "NowhereNew"


def with_contents(inputs: Inputs, removal: PendingRemoval) -> PendingRemoval:
    """Notes what a HelmChart's release contains, as its cluster last said."""
    if inputs.key.group_kind != HELM_CHART:
        return removal
    known = inputs.reports.get(removal.name), inputs.stored_copies().get(removal.name)
    status = next((copy.status for copy in known if copy and copy.status), {})
    objects, workloads = (min(count(status, name), _MAX_COUNTED) for name in ("objects", "workloads"))
    return replace(removal, objects=objects, workloads=workloads)


def apply_ruling(
    inputs: Inputs, removal: PendingRemoval, after: BindingSpec, order: str | None
) -> PendingRemoval:
    """Apply the brake's ruling, or a person's order, to a removal."""
    name, ruling = removal.name, (inputs.rulings or {}).get(removal.name)
    if removal.brake == "Held" and order == "keep":
        return PendingRemoval(name=name, release=True)
    deleted_since = inputs.is_deleted and not (inputs.is_parent_terminating or removal.wholesale)
    is_passed = inputs.rulings is None or ruling is Ruling.PASS
    if deleted_since or (order == "remove" if removal.brake == "Held" else is_passed):
        return replace(removal, brake=None, wholesale=False)
    if removal.brake == "Held":
        # As when a label is taken off one cluster, and only then put on another.
        has_moved = removal.unplaced and after.replacements
        return replace(removal, brake="Pending", unplaced=None) if has_moved else removal
    return replace(removal, brake="Held") if ruling is Ruling.HOLD else removal


class BindingIndex(Protocol):
    """All bindings, looked up by their template."""

    def templates(self) -> Iterable[Key]: ...

    def of(self, key: Key) -> Binding | None: ...

    def dependents(self, key: Key) -> list[Binding]: ...


class BrakeVerdict(NamedTuple):
    """The ruling on pending removals. One that is neither passed nor held stays pending."""

    passed: set[Removal]
    held: dict[Removal, str]
    """Each with the reason."""
    counted: dict[str, bool]
    """The ids of the removals that now count as recent, each with whether it is wholesale."""


def removal_id(key: Key, cluster: str) -> str:
    """Names one removal, so that it counts once if a restart has it ruled on again."""
    return digest((key, cluster), 12)


@dataclass(frozen=True)
class BrakeCount:
    """Counts removals against the limit. One is wholesale if its Namespace or CRD is being deleted."""

    bindings: BindingIndex
    terminating_parent: Callable[[Key], Key | None]

    def rule(
        self,
        pending: Set[Removal],
        *,
        settled: Set[Removal],
        interrupted: Set[Removal],
        recent: Mapping[str, bool],
        limit: int,
    ) -> BrakeVerdict:
        """Only `settled` removals may pass: those that came later may be half a change.

        `interrupted` ones were held by an earlier process, and `recent` is earlier verdicts' `counted`.
        """
        parents = set(filter(None, (self.terminating_parent(removal.key) for removal in pending)))
        change = {removal[:2]: removal for removal in (*self._inside(parents), *interrupted, *pending)}
        # The routine deletion of namespaces must not use up what a failover needs.
        others = {name for name, is_wholesale in recent.items() if parents or not is_wholesale}
        others.update(removal_id(*follower) for follower in self._followers(pending))
        held = holds(change.values(), len(others - {removal_id(*copy) for copy in change}), limit)
        passed = {removal for removal in settled & pending if removal not in held}
        copies = [*(removal[:2] for removal in passed), *self._followers(passed)]
        return BrakeVerdict(
            passed=passed,
            held={removal: reason for removal, reason in held.items() if removal in pending},
            counted={removal_id(*copy): bool(self.terminating_parent(copy[0])) for copy in copies},
        )

    def _followers(self, removals: Iterable[Removal]) -> Iterator[tuple[Key, str]]:
        """What would leave with these copies and has no ruling: dependencies, and a release's objects."""
        following: dict[Key, set[str]] = {}
        for key, cluster, _, _, edit in removals:
            if edit:
                numbers = range(1, min(edit.objects, _MAX_COUNTED))
                yield from ((key._replace(name=f"{key.name}/{edit.digest}/{n}"), cluster) for n in numbers)
                continue
            binding = self.bindings.of(key)
            for left in binding.spec.leaving if binding and key.group_kind == HELM_CHART else ():
                numbers = range(1, left.objects if left.name == cluster else 0)
                yield from ((key._replace(name=f"{key.name}/{number}"), cluster) for number in numbers)
            for use in binding.spec.dependencies if binding and not self.terminating_parent(key) else ():
                if use.propagate and cluster in use.clusters:
                    following.setdefault(use.scope, set()).add(cluster)
        for key, clusters in following.items():
            if binding := self.bindings.of(key):
                users = (user.spec.wanted_clusters() for user in self.bindings.dependents(key))
                own = replace(binding.spec, required_by=()).named_clusters()
                yield from ((key, cluster) for cluster in clusters.difference(own, *users))

    def _inside(self, parents: Collection[Key]) -> Iterator[Removal]:
        """The copies of all that these Namespaces or CRDs hold. They go bit by bit, but are one change."""
        for key in self.bindings.templates() if parents else ():
            if self.terminating_parent(key) in parents and (binding := self.bindings.of(key)):
                spec = binding.spec
                braked = (removal.name for removal in spec.leaving if removal.brake)
                for cluster in spec.wanted_clusters().union(braked):
                    yield Removal(key, cluster, is_workload(spec), "NowhereNew")
