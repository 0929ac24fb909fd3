"""A few worker processes, started when first needed and replaced when they die."""

import contextlib
import signal
import subprocess
import sys
import threading

import msgspec

from navarch.interpreters.lua.protocol import OUT_OF_TIME, ScriptReply

MAX_WORKERS = 3
_REPLY_TIMEOUT_SECONDS = 30
"""Catches a worker that was stopped or never started. A running one enforces the time limit itself."""


def _failure(error: str, repeatable: bool = False) -> bytes:
    return msgspec.json.encode(ScriptReply(error=error, repeatable=repeatable))


class _Worker:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "navarch.interpreters.lua.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the parent.
        )

    def ask(self, request: bytes) -> bytes | None:
        """Send a request and return the reply, or None if the worker died."""
        assert self.process.stdin and self.process.stdout
        watchdog = threading.Timer(_REPLY_TIMEOUT_SECONDS, self.process.kill)
        watchdog.start()
        try:
            self.process.stdin.write(request + b"\n")
            self.process.stdin.flush()
            line: bytes = self.process.stdout.readline()
        except OSError:
            return None
        finally:
            watchdog.cancel()
        return line if line.endswith(b"\n") else None

    def stop(self) -> int:
        with contextlib.suppress(OSError), self.process:
            self.process.kill()
        return self.process.wait()


class Pool:
    """Runs calls on idle workers. Safe to use from many threads."""

    def __init__(self) -> None:
        self._slots = threading.Semaphore(MAX_WORKERS)
        self._lock = threading.Lock()
        self._idle: list[_Worker] = []
        self._closed = False

    def ask(self, request: bytes) -> bytes:
        """Run an encoded `Call`, and return the encoded `ScriptReply`."""
        with self._slots:
            try:
                worker = self._acquire()
            except OSError as error:
                return _failure(f"Lua could not be started: {error.strerror}")
            if reply := worker.ask(request):
                self._release(worker)
                return reply
            if (code := worker.stop()) == -signal.SIGPROF:
                return _failure(OUT_OF_TIME, repeatable=True)
            return _failure(f"the Lua process ended with status {code}")

    def _acquire(self) -> _Worker:
        with self._lock:
            while self._idle:
                if (worker := self._idle.pop()).process.poll() is None:
                    return worker
                worker.stop()
        return _Worker()

    def _release(self, worker: _Worker) -> None:
        with self._lock:
            if self._closed:
                worker.stop()
            else:
                self._idle.append(worker)

    def close(self) -> None:
        """Stop the workers. One that is in a call stops when that ends."""
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().stop()
