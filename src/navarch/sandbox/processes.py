"""A fleet's background processes.

Each inherits a lock on the file that holds its id, and the kernel drops that lock when the process ends.
So a locked file names a live process of this fleet: never a zombie, or a stranger that got the same id.
"""

import asyncio
import fcntl
import os
import signal
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from navarch.errors import NavarchError
from navarch.sandbox.folder import Fleet

GRACE_SECONDS = 10
POLL_SECONDS = 0.05
TAIL_BYTES = 4000
TAIL_LINES = 15


@dataclass(frozen=True)
class Program:
    name: str
    command: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Process:
    fleet: Fleet
    name: str

    @property
    def _pid_file(self) -> Path:
        return self.fleet.folder / "run" / f"{self.name}.pid"

    @property
    def pid(self) -> int | None:
        """None unless it is running."""
        with suppress(FileNotFoundError), self._pid_file.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read() or 0) or None
        return None

    def start(self, program: Program) -> None:
        """Start it in a session of its own, so that it outlives this command and its terminal."""
        log = self.fleet.log(self.name)
        with suppress(FileNotFoundError):
            log.replace(log.with_suffix(".previous.log"))
        # etcd refuses to start if a variable repeats one of its flags.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("ETCD_")}
        with self._pid_file.open("w") as pid_file:
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            os.set_inheritable(pid_file.fileno(), True)
            streams = [
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 1, log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ]
            environment = inherited | dict(program.environment)
            try:
                pid = os.posix_spawn(
                    program.command[0], list(program.command), environment, file_actions=streams, setsid=True
                )
            except OSError as error:
                raise NavarchError(f"cannot run {program.command[0]}: {error.strerror}") from error
            pid_file.write(str(pid))

    async def stop(self, first: signal.Signals = signal.SIGTERM) -> None:
        """Signal it and wait. One that does not end in time is killed."""
        if not (pid := self.pid):
            return
        for number in (first, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(pid, number)
                os.killpg(pid, signal.SIGCONT)  # A paused process handles no signal.
            if await self._ends_within(GRACE_SECONDS):
                with suppress(ChildProcessError):  # Ours to reap only if this command started it.
                    await asyncio.to_thread(os.waitpid, pid, 0)
                return
        raise NavarchError(f"{self.name} (process {pid}) survived SIGKILL")

    async def _ends_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if not self.pid:
                return True
            await asyncio.sleep(POLL_SECONDS)
        return False

    def log_tail(self) -> str:
        log = self.fleet.log(self.name)
        with suppress(FileNotFoundError), log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - TAIL_BYTES))
            if lines := file.read().decode(errors="replace").splitlines()[-TAIL_LINES:]:
                return "\n    ".join([f"The end of {log}:", *lines])
        return f"{log} is empty."


def running(fleet: Fleet) -> list[Process]:
    recorded = (Process(fleet, path.stem) for path in sorted((fleet.folder / "run").glob("*.pid")))
    return [process for process in recorded if process.pid]


async def stop_all(processes: Iterable[Process]) -> None:
    """Clients first, then API servers, then etcd: each hangs on its way out without the next."""
    stages: tuple[list[Process], ...] = [], [], []
    for process in processes:
        stages[2 if process.name == "etcd" else 1 if process.name.endswith("-apiserver") else 0].append(
            process
        )
    for stage in stages:
        await asyncio.gather(*(process.stop() for process in stage))
