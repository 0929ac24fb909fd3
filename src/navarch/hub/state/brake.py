"""The deletion brake. It sees all the removals of one change before it lets any through."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterator

import structlog
from msgspec.structs import replace

from navarch.api import marks
from navarch.api.kinds.bindings import Binding, BindingSpec, ObjectReference
from navarch.hub.cache.bindings import Bindings
from navarch.hub.state.backlog import Backlog
from navarch.hub.state.recent_removals import RecentRemovals, removal_id
from navarch.kube import Client, KubeError, Name
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import Key
from navarch.planner.brake import Removal, holds
from navarch.planner.model.inputs import Ruling
from navarch.planner.model.workloads import is_workload

_QUIET_SECONDS, _MAX_GATHER_SECONDS, _RETRY_SECONDS = 0.2, 10.0, 1.0
_HUB = ObjectReference(api_version="v1", kind="Namespace", name=marks.SYSTEM_NAMESPACE)
log = structlog.get_logger()


class Brake:
    """Rules on the departures that bindings record as Pending. With no limit, it is off.

    What it holds is recorded in the bindings, and what it lets through in a ConfigMap, so a restart
    forgets neither.
    """

    def __init__(
        self,
        client: Client,
        bindings: Bindings,
        backlog: Backlog,
        terminating_parent: Callable[[Key], Key | None],
    ) -> None:
        self.limit: int | None = None
        self.ruled = Signal[[Key]]()
        self.warned = Signal[[ObjectReference, str, str]]()
        self._bindings, self._backlog, self._terminating_parent = bindings, backlog, terminating_parent
        self._recent = RecentRemovals(client)
        self._pending: dict[Key, set[Removal]] = {}
        self._rulings: dict[Key, dict[str, Ruling]] = {}
        self._held: dict[Key, set[Removal]] = {}
        self._asked = asyncio.Event()
        bindings.store.indexed.connect(self._index)

    @property
    def held(self) -> int:
        return sum(map(len, self._held.values()))

    def rulings(self, key: Key) -> dict[str, Ruling] | None:
        return None if self.limit is None else dict(self._rulings.get(key, {}))

    async def run(self) -> None:
        # An earlier process may have held part of a change, and stopped before it recorded the rest.
        interrupted = set[Removal]().union(*self._held.values())
        await self._backlog.clear()
        if not self._pending:
            interrupted.clear()
        while (limit := self.limit) is not None:
            await self._gather()
            asking = set[Removal]().union(*self._pending.values())
            await self._backlog.clear()
            try:
                await self._rule(asking, interrupted, limit)
            except KubeError as error:
                log.warning("the deletion brake cannot store its count", error=str(error))
                await asyncio.sleep(_RETRY_SECONDS)
                self._asked.set()
            else:
                interrupted.clear()

    async def _gather(self) -> None:
        """Waits for a removal, and then for a pause after which no more have come."""
        await self._asked.wait()
        deadline = time.monotonic() + _MAX_GATHER_SECONDS
        while self._asked.is_set() and time.monotonic() < deadline:
            self._asked.clear()
            await asyncio.sleep(_QUIET_SECONDS)

    async def _rule(self, asking: set[Removal], interrupted: set[Removal], limit: int) -> None:
        """Only what was `asking` before the backlog was cleared may pass: the rest may be half a change."""
        pending = set[Removal]().union(*self._pending.values())
        containers = set(filter(None, map(self._terminating_parent, self._pending)))
        change = {removal[:2]: removal for removal in (*self._inside(containers), *interrupted, *pending)}
        # The routine clearing away of namespaces must not use up what a failover needs.
        others = await self._recent.ids(wholesale=bool(containers))
        others.update(removal_id(*follower) for follower in self._followers(pending))
        held = holds(change.values(), len(others - {removal_id(*copy) for copy in change}), limit)
        if passing := (asking & pending) - held.keys():
            copies = [*(removal[:2] for removal in passing), *self._followers(passing)]
            await self._recent.add(
                {removal_id(*copy): bool(self._terminating_parent(copy[0])) for copy in copies}
            )
        for reason in {held[removal] for removal in pending & held.keys()}:
            log.warning("the deletion brake holds removals", reason=reason)
            self.warned(_HUB, "RemovalHeld", f"{reason}; see `navarch brake`")
        for removal in passing | (pending & held.keys()):
            self._record(removal, Ruling.HOLD if removal in held else Ruling.PASS)

    def _record(self, removal: Removal, ruling: Ruling) -> None:
        key = removal.key
        if removal in self._pending.get(key, ()):
            self._pending[key].remove(removal)
            if not self._pending[key]:
                del self._pending[key]
            self._rulings.setdefault(key, {})[removal.cluster] = ruling
            self.ruled(key)

    def _followers(self, removals: Collection[Removal]) -> Iterator[tuple[Key, str]]:
        """The dependencies that would leave after these copies, unasked, and so are counted with them."""
        following: dict[Key, set[str]] = {}
        for key, cluster, *_ in removals:
            binding = self._bindings.of(key)
            for use in binding.spec.dependencies if binding and not self._terminating_parent(key) else ():
                if use.propagate and cluster in use.clusters:
                    following.setdefault(use.scope, set()).add(cluster)
        for key, clusters in following.items():
            if binding := self._bindings.of(key):
                users = (user.spec.wanted_clusters() for user in self._bindings.dependents(key))
                own = replace(binding.spec, required_by=()).named_clusters()
                yield from ((key, cluster) for cluster in clusters.difference(own, *users))

    def _inside(self, containers: Collection[Key]) -> Iterator[Removal]:
        """A Namespace or CRD is emptied bit by bit, but the copies of all that it holds are one change."""
        for key in self._bindings.templates() if containers else ():
            if self._terminating_parent(key) in containers and (binding := self._bindings.of(key)):
                spec = binding.spec
                clusters = spec.wanted_clusters().union(each.name for each in spec.leaving if each.brake)
                yield from (Removal(key, cluster, is_workload(spec), "NowhereNew") for cluster in clusters)

    def _index(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if not ((old and old.spec.leaving) or (new and new.spec.leaving)) or not (binding := new or old):
            return
        key = binding.spec.resource.key
        asking, held = (_removals(new.spec, state) if new else set() for state in ("Pending", "Held"))
        known, clusters = self._pending.pop(key, set()), {removal.cluster for removal in asking}
        self._held.pop(key, None)
        if rulings := {name: each for name, each in self._rulings.pop(key, {}).items() if name in clusters}:
            self._rulings[key] = rulings
        if unruled := {removal for removal in asking if removal.cluster not in rulings}:
            self._pending[key] = unruled
            if unruled != known:
                self._asked.set()
        if held:
            self._held[key] = held


def _removals(spec: BindingSpec, state: str) -> set[Removal]:
    key, runs_pods = spec.resource.key, is_workload(spec)
    return {Removal(key, each.name, runs_pods, each.unplaced) for each in spec.leaving if each.brake == state}
