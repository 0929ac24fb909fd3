"""Filters out the watch events of our own writes, which often arrive before the response does."""

from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from navarch.objects.identity import Obj

K = TypeVar("K", bound=Hashable)


class OwnWrites(Generic[K]):
    """Defers the events of an object that is being written, and drops the one that the write caused."""

    def __init__(self) -> None:
        self._deferred: dict[K, list[tuple[str, Callable[[], None]]]] = {}

    def notify_unless_own(self, key: K, version: str, notify: Callable[[], None]) -> None:
        """Calls `notify` now, or during a write, once the response shows that the version is not ours."""
        if key in self._deferred:
            self._deferred[key].append((version, notify))
        else:
            notify()

    async def write(self, key: K, request: Awaitable[Obj]) -> Obj:
        if key in self._deferred:
            return await request
        self._deferred[key], ours = [], None
        try:
            answer = await request
            ours = answer["metadata"]["resourceVersion"]
            return answer
        finally:
            for version, notify in self._deferred.pop(key):
                if version != ours:
                    notify()
