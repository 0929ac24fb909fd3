"""A watch often shows the hub's own write before the answer does. That is no news, and must wake nothing."""

from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from navarch.objects.identity import Obj

K = TypeVar("K", bound=Hashable)


class OwnWrites(Generic[K]):
    def __init__(self) -> None:
        self._held: dict[K, list[tuple[str, Callable[[], None]]]] = {}

    def tell(self, key: K, version: str, news: Callable[[], None]) -> None:
        """While the object is being written, news of it waits until the answer says whose it is."""
        if key in self._held:
            self._held[key].append((version, news))
        else:
            news()

    async def write(self, key: K, request: Awaitable[Obj]) -> Obj:
        if key in self._held:
            return await request
        self._held[key], ours = [], None
        try:
            answer = await request
            ours = answer["metadata"]["resourceVersion"]
            return answer
        finally:
            for version, news in self._held.pop(key):
                if version != ours:
                    news()
