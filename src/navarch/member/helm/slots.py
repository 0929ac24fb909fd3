"""Bounds how many Helm processes one hub or agent runs, so that slow ones leave room for the rest."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

MAX_RUNNING, MAX_STARTING, MAX_FOR_CHART, MAX_FOR_MEMBER = 24, 10, 10, 8
STARTING_SECONDS = 5.0
"""Helm computes at first. After that it mostly waits, for hooks and pods."""


@dataclass(eq=False)
class _Slot:
    chart: Hashable
    member: Hashable
    granted: asyncio.Event = field(default_factory=asyncio.Event)
    is_starting: bool = True


class Slots:
    """Grants slots in order of arrival, passing over those whose chart or member has its share."""

    def __init__(self, starting_seconds: float = STARTING_SECONDS) -> None:
        self._starting_seconds = starting_seconds
        self._waiting: dict[_Slot, None] = {}
        self._running: set[_Slot] = set()

    @asynccontextmanager
    async def take(self, chart: Hashable, member: Hashable) -> AsyncIterator[None]:
        slot, timer = _Slot(chart, member), None
        self._waiting[slot] = None
        try:
            self._grant()
            await slot.granted.wait()
            timer = asyncio.get_running_loop().call_later(self._starting_seconds, self._started, slot)
            yield
        finally:
            if timer:
                timer.cancel()
            self._waiting.pop(slot, None)
            self._running.discard(slot)
            self._grant()

    def is_starting(self, chart: Hashable) -> bool:
        """Whether Helm is computing for this chart, on any member."""
        return any(slot.chart == chart and slot.is_starting for slot in self._running)

    def _started(self, slot: _Slot) -> None:
        slot.is_starting = False
        self._grant()

    def _grant(self) -> None:
        running = self._running
        for slot in list(self._waiting):
            if len(running) >= MAX_RUNNING or sum(other.is_starting for other in running) >= MAX_STARTING:
                return
            for_chart = sum(other.chart == slot.chart for other in running)
            for_member = sum(other.member == slot.member for other in running)
            if for_chart < MAX_FOR_CHART and for_member < MAX_FOR_MEMBER:
                del self._waiting[slot]
                running.add(slot)
                slot.granted.set()


_slots: WeakKeyDictionary[asyncio.AbstractEventLoop, Slots] = WeakKeyDictionary()


def shared_slots() -> Slots:
    """The slots that all syncers of this process share."""
    return _slots.setdefault(asyncio.get_running_loop(), Slots())
