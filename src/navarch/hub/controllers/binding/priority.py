"""Lets the templates of a higher priority take room and quota first.

Each kind has its own workers, and they run side by side, so an order of the queue alone would not do.
"""

import time
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from navarch.api.kinds.bindings import Binding
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.clusters import Clusters
from navarch.hub.cache.index import EVERY_KIND
from navarch.hub.cache.templates import Templates
from navarch.hub.controllers.base import Controller
from navarch.hub.state.assumed import AssumedCapacity
from navarch.hub.state.backlog import Backlog
from navarch.hub.state.scheduling.priorities import Priorities
from navarch.objects.identity import Key
from navarch.planner.model.inputs import Inputs
from navarch.planner.placement.priority import Appetite, appetite_of

_MAX_WAIT_SECONDS = 60.0
_MAX_BRIEF_WAIT_SECONDS = 5.0
"""In a failover, and for other namespaces, so that none can starve the rest by ranking itself high."""


class _Rank(NamedTuple):
    priority: int
    namespace: str


class _Wait(NamedTuple):
    rank: _Rank
    appetite: Appetite
    since: float


@dataclass
class PriorityGate(Controller):
    """Moves a priority above zero to the front of the queue, and puts off growth while one is undecided.

    A decision that takes nothing, such as an edit or a repair, never waits. With no schedulePriority in any
    policy, nothing is tracked.
    """

    priorities: Priorities
    backlog: Backlog
    templates: Templates
    bindings: Bindings
    fleet: Clusters
    assumed: AssumedCapacity
    simulated = True

    def __post_init__(self) -> None:
        self._undecided: dict[_Rank, set[Key]] = {}
        self._ranks: dict[Key, _Rank] = {}
        self._ranked_at: dict[Key, float] = {}
        """When each was first found undecided, the earliest first."""
        self._unranked: set[Key] = set()
        """Undecided too. They are ranked when it matters, since their policies may come after them."""
        self._waits: dict[Key, _Wait] = {}
        self._is_stale = True

    def subscribe(self) -> None:
        self._queue = self.backlog.queue
        self._queue.added.connect(self._note_queued)
        self.backlog.begun.connect(self._note_begun)
        self.backlog.settled.connect(self._note_settled)
        self.priorities.reranked.connect(self._invalidate)
        self.templates.kind_changed.connect(lambda _: self._wake())
        self.templates.wildcards.loaded.connect(self._wake)
        self.fleet.capacity_changed.connect(self._room_appeared)
        self.assumed.freed.connect(self._room_appeared)

    def postpones(self, inputs: Inputs, binding: Binding) -> bool:
        """Whether the decision must not be recorded yet. If so, the template is queued again later."""
        if not self.priorities.are_used:
            return False
        key, now = inputs.key, time.monotonic()
        self._give_up(now - _MAX_WAIT_SECONDS)
        self._unranked.add(key)
        self._rank()
        since = self._waits[key].since if key in self._waits else now
        wait = _Wait(self._ranks[key], appetite_of(inputs.binding, binding), since)
        if since + self._patience(wait) <= now:
            self._waits.pop(key, None)
            return False
        self._waits[key] = wait
        self._come_back(key, wait)
        for rank, keys in self._undecided.items():
            for short in keys & self.bindings.waiting_for_room if rank.priority > wait.rank.priority else ():
                if short not in self._queue and short not in self._waits:
                    self._queue.add(short, urgent=True)
        return True

    def _come_back(self, key: Key, wait: _Wait) -> None:
        if (left := wait.since + self._patience(wait) - time.monotonic()) > 0:
            self._queue.add_after(key, left)
        else:
            self._queue.add(key)

    def _patience(self, wait: _Wait) -> float:
        """How long to wait in all for the templates that are now ahead. Zero if there are none."""
        if wait.appetite is Appetite.NONE:
            return 0
        ahead = {rank.namespace for rank in self._undecided if rank.priority > wait.rank.priority}
        if wait.rank.namespace in ahead and wait.appetite is not Appetite.REPLACEMENT:
            return _MAX_WAIT_SECONDS
        has_rivals = bool(ahead) and wait.appetite is not Appetite.LOCAL
        # A kind that is loading may bring any priority.
        return _MAX_BRIEF_WAIT_SECONDS if has_rivals or self.templates.is_loading(EVERY_KIND) else 0

    def _rank(self) -> None:
        if self._is_stale:
            self._is_stale = False
            self._unranked.update(self._ranks, self.backlog)
        keys, self._unranked = self._unranked, set()
        for key in keys:
            self._drop(key)
            priority = self.priorities.of(key)
            if self.backlog.is_uninterpreted(key):  # A webhook that hangs must hold up no other kind.
                priority = min(priority, 0)
            rank = self._ranks[key] = _Rank(priority, key.namespace)
            self._ranked_at.setdefault(key, time.monotonic())
            self._undecided.setdefault(rank, set()).add(key)
            if rank.priority > 0 and key not in self._waits:
                self._queue.hasten(key)

    def _give_up(self, before: float) -> None:
        """Forgets the templates that have been undecided since then, so that none is waited for twice."""
        for key in list(takewhile(lambda key: self._ranked_at[key] <= before, self._ranked_at)):
            del self._ranked_at[key]
            if self._drop(key):
                self._wake()

    def _drop(self, key: Key) -> bool:
        """Returns whether it was the last of its rank."""
        if (rank := self._ranks.pop(key, None)) is None:
            return False
        self._undecided[rank].remove(key)
        return not self._undecided[rank] and self._undecided.pop(rank) is not None

    def _note_queued(self, key: Key) -> None:
        if not self._is_stale:
            self._unranked.add(key)

    def _note_begun(self, key: Key) -> None:
        """While its kind loads, a template is undecided without being in the queue."""
        if self.priorities.are_used:
            self._unranked.add(key)

    def _note_settled(self, key: Key) -> None:
        if not (self._ranks or self._unranked or self._waits):
            return
        self._waits.pop(key, None)
        self._ranked_at.pop(key, None)
        if not self._queue.is_waiting(key):
            self._unranked.discard(key)
            if self._drop(key):
                self._wake()

    def _wake(self) -> None:
        for key, wait in self._waits.items():
            self._come_back(key, wait)

    def _invalidate(self) -> None:
        self._is_stale = True
        for key in self._waits:
            self._queue.add(key)

    def _room_appeared(self) -> None:
        """`BindingWatches` queues them after a moment, in which a lower one must not take that room."""
        if self.priorities.are_used:
            self._unranked |= self.bindings.waiting_for_room
