"""Runs a long computation without blocking the event loop.

It runs in a thread, for a few milliseconds at a time, while the loop waits for it. A thread that ran freely
would take the interpreter's lock from the loop at each system call, and could not be cancelled.
"""

import asyncio
import contextvars
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from navarch.objects.work import metered

T = TypeVar("T")

BRIEF_UNITS = 25_000
"""The most work that is done on the event loop in one piece."""
_SLICE_SECONDS, _MAX_BLOCK_SECONDS, _POLL_SECONDS = 0.004, 0.012, 0.004


class TooLongError(Exception):
    """A computation needs more than `BRIEF_UNITS`."""


def run_briefly(compute: Callable[[], T]) -> T:
    """The result of a computation that has no effects, and so can be given up with TooLongError."""
    left = BRIEF_UNITS

    def count(units: int, _: str) -> None:
        nonlocal left
        if (left := left - units) < 0:
            raise TooLongError

    with metered(count):
        return compute()


async def run_without_blocking(compute: Callable[[], T]) -> T:
    """The result of a computation that has no effects. Only a long one lets other tasks run meanwhile."""
    try:
        return run_briefly(compute)
    except TooLongError:
        pass
    return await SlicedRun(compute).result()


class SlicedRun(Generic[T]):
    """One computation, which pauses wherever it calls `spend`."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self.spent = 0
        self._compute, self._outcome = compute, Future[T]()
        self._resumed, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        self._pause_at, self._is_cancelled = 0.0, False

    async def result(self) -> T:
        in_context = contextvars.copy_context().run
        threading.Thread(target=in_context, args=(self._run,), name="sliced", daemon=True).start()
        try:
            while not self._outcome.done():
                self._resumed.release()
                is_paused = self._paused.acquire(timeout=_MAX_BLOCK_SECONDS)
                while not is_paused:  # It is in one long step, or waits for a script.
                    await asyncio.sleep(_POLL_SECONDS)
                    is_paused = self._paused.acquire(blocking=False)
                await asyncio.sleep(0)
        finally:
            self._is_cancelled = True
            self._resumed.release()
        return self._outcome.result()

    def _run(self) -> None:
        try:
            self._await_slice()
            with metered(self._count):
                self._outcome.set_result(self._compute())
        except BaseException as error:
            self._outcome.set_exception(error)
        self._paused.release()

    def _count(self, units: int, _: str) -> None:
        self.spent += units
        if time.monotonic() > self._pause_at:
            self._paused.release()
            self._await_slice()

    def _await_slice(self) -> None:
        self._resumed.acquire()
        if self._is_cancelled:
            raise asyncio.CancelledError
        self._pause_at = time.monotonic() + _SLICE_SECONDS
