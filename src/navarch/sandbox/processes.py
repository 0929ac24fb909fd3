"""A fleet's background processes.

Each inherits a lock on the file that holds its id, and the kernel drops that lock when the process ends.
So a locked file names a live process of this fleet: never a zombie, or another that got the same id.
"""

import asyncio
import fcntl
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from navarch.errors import NavarchError
from navarch.sandbox.folder import HUB, FleetFolder, write_private

GRACE_SECONDS = 10
POLL_SECONDS = 0.05
TAIL_BYTES = 4000
TAIL_LINES = 15


@dataclass(frozen=True)
class Program:
    """A named command line."""

    name: str
    command: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Process:
    """The process of one of a fleet's programs, which may or may not be running."""

    fleet: FleetFolder
    name: str

    @property
    def _pid_file(self) -> Path:
        return self.fleet.folder / "run" / f"{self.name}.pid"

    @property
    def pid(self) -> int | None:
        """The process's id, or None if it is not running."""
        with suppress(FileNotFoundError), self._pid_file.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read() or 0) or None
        return None

    def start(self, program: Program) -> None:
        """Start the program in a session of its own, so that it outlives this command and its terminal."""
        log = self.fleet.log(self.name)
        with suppress(FileNotFoundError):
            log.replace(log.with_suffix(".previous.log"))
        # etcd refuses to start if a variable repeats one of its flags.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("ETCD_")}
        with self._pid_file.open("w") as pid_file, log.open("ab") as output:
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            try:
                child = subprocess.Popen(
                    program.command,
                    cwd=self._pid_file.parent,
                    env=inherited | dict(program.environment),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=[pid_file.fileno()],
                    start_new_session=True,
                )
            except OSError as error:
                raise NavarchError(f"cannot run {program.command[0]}: {error.strerror}") from error
            pid_file.write(str(child.pid))
        if self.name == HUB:
            write_private(self.fleet.hub_pid, f"{child.pid}\n".encode())
        threading.Thread(target=child.wait, daemon=True).start()  # Leaves no zombie while we run.

    async def stop(self, first: signal.Signals = signal.SIGTERM) -> None:
        """Signal the process and wait for its end. Kill it if that takes too long."""
        if pid := self.pid:
            await self._end(pid, first)
        if self.name == HUB:
            self.fleet.hub_pid.unlink(missing_ok=True)

    async def _end(self, pid: int, first: signal.Signals) -> None:
        for number in (first, signal.SIGKILL):
            with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a zombie.
                os.killpg(pid, number)
                os.killpg(pid, signal.SIGCONT)  # A paused process handles no signal.
            deadline = time.monotonic() + GRACE_SECONDS
            while time.monotonic() < deadline:
                if not self.pid:
                    return
                await asyncio.sleep(POLL_SECONDS)
        raise NavarchError(f"{self.name} (process {pid}) survived SIGKILL")

    def log_tail(self) -> str:
        log = self.fleet.log(self.name)
        with suppress(FileNotFoundError), log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - TAIL_BYTES))
            if lines := file.read().decode(errors="backslashreplace").splitlines()[-TAIL_LINES:]:
                return "\n    ".join([f"The end of {log}:", *lines])
        return f"{log} is empty."


def running(fleet: FleetFolder) -> list[Process]:
    recorded = (Process(fleet, path.stem) for path in sorted((fleet.folder / "run").glob("*.pid")))
    return [process for process in recorded if process.pid]


async def stop_all(processes: Iterable[Process]) -> None:
    """Stop clients, then API servers, then etcd, since each hangs on its way out without the next."""
    stages: tuple[list[Process], ...] = [], [], []
    for process in processes:
        order = 2 if process.name == "etcd" else 1 if process.name.endswith("-apiserver") else 0
        stages[order].append(process)
    for stage in stages:
        await asyncio.gather(*(process.stop() for process in stage))
