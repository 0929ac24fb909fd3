"""The deletion brake. It sees all the removals of one change before it lets any through."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass

import structlog
from msgspec.structs import replace

from navarch.api import marks
from navarch.api.bindings import Binding, ObjectReference
from navarch.hub.bindings import Bindings
from navarch.hub.signals import Signal
from navarch.kube import Name
from navarch.objects.identity import Key
from navarch.plan.situation import Ruling

WINDOW = 60.0
_QUIET = 0.2
_LONGEST_WAIT = 10.0
_HUB = ObjectReference(api_version="v1", kind="Namespace", name=marks.SYSTEM_NAMESPACE)
log = structlog.get_logger()


@dataclass(frozen=True)
class _Passed:
    at: float
    count: int
    wholesale: bool


class Brake:
    """With no limit, it is off. What it holds is recorded in the bindings, and so outlasts a restart."""

    def __init__(self, bindings: Bindings, doomed_by: Callable[[Key], Key | None]) -> None:
        self.limit: int | None = None
        self.ruled = Signal[[Key]]()
        self.warned = Signal[[ObjectReference, str, str]]()
        self._bindings, self._doomed_by = bindings, doomed_by
        self._pending: dict[Key, set[str]] = {}
        self._rulings: dict[Key, dict[str, Ruling]] = {}
        self._held: dict[Key, int] = {}
        self._passed = deque[_Passed]()
        self._interrupted = 0
        """What an earlier process had held of a change when it stopped, with the rest still to record."""
        self._asked = asyncio.Event()
        bindings.store.indexed.connect(self._index)

    @property
    def held(self) -> int:
        return sum(self._held.values())

    def rulings(self, key: Key) -> dict[str, Ruling] | None:
        return None if self.limit is None else dict(self._rulings.get(key, {}))

    async def run(self, is_busy: Callable[[], bool]) -> None:
        """`is_busy` says whether templates are still waiting to be decided."""
        self._interrupted = self.held if self._pending else 0
        while self.limit is not None:
            await self._asked.wait()
            while self._asked.is_set():
                self._asked.clear()
                await self._lull(is_busy)
            self._rule()

    async def _lull(self, is_busy: Callable[[], bool]) -> None:
        """Other work can keep the hub busy for ever, so that is waited for only so long."""
        deadline = time.monotonic() + _LONGEST_WAIT
        while True:
            await asyncio.sleep(_QUIET)
            if (
                self._asked.is_set()
                or not is_busy()
                or (time.monotonic() > deadline and not self._is_too_many())
            ):
                return

    def _is_too_many(self) -> bool:
        while self._passed and self._passed[0].at < time.monotonic() - WINDOW:
            self._passed.popleft()
        containers = set(filter(None, map(self._doomed_by, self._pending)))
        # The routine clearing away of namespaces must not use up what a failover needs.
        recent = sum(each.count for each in self._passed if containers or not each.wholesale)
        count = recent + self._interrupted + self._size() + self._still_inside(containers)
        return self.limit is not None and count > self.limit

    def _size(self) -> int:
        """Dependencies leave after their workload, unasked, so they are counted with it."""
        followers: dict[Key, set[str]] = {}
        for key, clusters in self._pending.items():
            binding = self._bindings.of(key)
            for dependency in binding.spec.dependencies if binding and not self._doomed_by(key) else ():
                followers.setdefault(dependency.scope, set()).update(
                    clusters.intersection(dependency.clusters)
                )
        return sum(map(len, self._pending.values())) + sum(
            self._following(*each) for each in followers.items()
        )

    def _following(self, key: Key, clusters: set[str]) -> int:
        """On how many of these clusters nothing else keeps the dependency."""
        if (binding := self._bindings.of(key)) is None:
            return 0
        users = (each.spec.wanted_clusters() for each in self._bindings.dependents(key))
        return len(clusters.difference(replace(binding.spec, required_by=()).named_clusters(), *users))

    def _still_inside(self, containers: Collection[Key]) -> int:
        """A Namespace or CRD is emptied bit by bit, but the copies of all that it holds are one change."""
        if not containers:
            return 0
        inside = (
            self._bindings.of(key) for key in self._bindings.templates() if self._doomed_by(key) in containers
        )
        return sum(
            len(spec.wanted_clusters())
            + sum(bool(each.brake) for each in spec.leaving)
            - len(self._pending.get(spec.resource.key, ()))
            for spec in (binding.spec for binding in inside if binding)
        )

    def _rule(self) -> None:
        if not (count := self._size()):
            return
        ruling = Ruling.HOLD if self._is_too_many() else Ruling.PASS
        if ruling is Ruling.PASS:
            wholesale = sum(len(each) for key, each in self._pending.items() if self._doomed_by(key))
            now = time.monotonic()
            self._passed += _Passed(now, wholesale, True), _Passed(now, count - wholesale, False)
        else:
            message = f"more than {self.limit} copies would be removed within a minute; see `navarch brake`"
            log.warning("the deletion brake holds removals", count=count, limit=self.limit)
            self.warned(_HUB, "RemovalHeld", message)
        pending, self._pending, self._interrupted = self._pending, {}, 0
        for key, clusters in pending.items():
            self._rulings.setdefault(key, {}).update(dict.fromkeys(clusters, ruling))
            self.ruled(key)

    def _index(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if not ((old and old.spec.leaving) or (new and new.spec.leaving)) or not (binding := new or old):
            return
        key, leaving = binding.spec.resource.key, new.spec.leaving if new else ()
        asking = {each.name for each in leaving if each.brake == "Pending"}
        known = self._pending.pop(key, set())
        self._held.pop(key, None)
        if rulings := {name: each for name, each in self._rulings.pop(key, {}).items() if name in asking}:
            self._rulings[key] = rulings
        if unruled := asking - rulings.keys():
            self._pending[key] = unruled
            if unruled != known:
                self._asked.set()
        if held := sum(each.brake == "Held" for each in leaving):
            self._held[key] = held
