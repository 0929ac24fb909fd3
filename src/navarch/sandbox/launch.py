"""Starts processes so that either all come up, or none is left behind."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Self

from navarch.errors import NavarchError
from navarch.kube import KubeError
from navarch.sandbox.folder import FleetFolder
from navarch.sandbox.processes import Process, Program, stop_all

TIMEOUT_SECONDS = 180
POLL_SECONDS = 0.1


class Launch:
    """A context that stops the processes that it started if its block fails or is cancelled."""

    def __init__(self, fleet: FleetFolder, say: Callable[[str], None]) -> None:
        self._fleet, self._say = fleet, say
        self._started: list[Process] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            try:
                await stop_all(self._started)
            except asyncio.CancelledError:  # An interruption must not cut the clean-up short.
                await stop_all(self._started)
                raise

    def start(self, *programs: Program) -> None:
        """Start the programs that are not running."""
        missing = [program for program in programs if not Process(self._fleet, program.name).pid]
        for program in missing:
            self._started.append(Process(self._fleet, program.name))
            self._started[-1].start(program)
        if missing:
            self._say(f"Starting {', '.join(program.name for program in missing)}")

    def has_started(self, program: Program) -> bool:
        return any(process.name == program.name for process in self._started)

    async def wait(self, program: Program, goal: str, reached: Callable[[], Awaitable[object]]) -> None:
        """Poll until the program reaches a goal. Fails at once if any process that was started exits."""
        deadline, last_error = time.monotonic() + TIMEOUT_SECONDS, ""

        async def poll() -> None:
            nonlocal last_error
            while True:
                try:
                    if await reached():
                        return
                except KubeError as error:
                    last_error = f": {error}"
                await asyncio.sleep(POLL_SECONDS)

        polling = asyncio.create_task(poll())
        try:
            while not polling.done():
                await asyncio.wait([polling], timeout=POLL_SECONDS)
                for process in self._started:  # In the order of their start: a cause before its effects.
                    if not process.pid:
                        raise NavarchError(f"{process.name} exited. {process.log_tail()}")
                if time.monotonic() > deadline:
                    log = Process(self._fleet, program.name).log_tail()
                    raise NavarchError(
                        f"{program.name} did not {goal} in {TIMEOUT_SECONDS} s{last_error}\n{log}"
                    )
            polling.result()
        finally:
            polling.cancel()
