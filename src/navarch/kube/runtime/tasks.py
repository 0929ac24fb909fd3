"""A task group for tasks that listeners start."""

import asyncio
from collections.abc import Coroutine
from types import TracebackType
from typing import Any, TypeVar

T = TypeVar("T")


class BackgroundTasks(asyncio.TaskGroup):
    """Cancels a task that is added once the group is ending, where a plain group raises.

    A watch can deliver one more event while a program stops, and its listener cannot know that.
    """

    _is_ending = False

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._is_ending = error is not None
        await super().__aexit__(kind, error, trace)

    def create_task(self, coro: Coroutine[Any, Any, T], **options: Any) -> asyncio.Task[T]:  # type: ignore[override]
        if not self._is_ending:
            return super().create_task(coro, **options)
        task = asyncio.create_task(coro, **options)
        task.cancel()
        return task
