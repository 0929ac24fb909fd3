"""Shares the workers fairly among scripts, and caches their replies."""

import hashlib
import threading
import time
from collections.abc import Callable

import msgspec

from navarch.interpreters.lua.pool import Pool
from navarch.interpreters.lua.protocol import OUT_OF_MEMORY, OUT_OF_TIME, Call, ScriptReply
from navarch.interpreters.replies import ReplyCache

FAILURE_THRESHOLD = 3
COOLDOWN_SECONDS = 5


class Runner:
    """The pool of workers, with a cache of replies. Safe to use from many threads."""

    def __init__(self) -> None:
        self.pool = Pool()
        self.replies = ReplyCache()

    def close(self) -> None:
        self.pool.close()


class CircuitBreaker:
    """Runs one script's calls, one at a time, so that workers are left for other scripts.

    When the script exceeds a limit `FAILURE_THRESHOLD` times in a row, the breaker opens: for
    `COOLDOWN_SECONDS` after that and each further failure, calls fail at once with the same error.
    """

    def __init__(self, runner: Runner, clock: Callable[[], float] = time.monotonic) -> None:
        self._runner = runner
        self._clock = clock
        self._lock = threading.Lock()
        self._failures = 0
        self._last_failure = ScriptReply()
        self._open_until = 0.0

    def call(self, call: Call) -> ScriptReply:
        request = msgspec.json.encode(call)
        key = hashlib.blake2b(request, digest_size=20).digest()
        if known := self._runner.replies.get(key):
            return msgspec.json.decode(known, type=ScriptReply)
        if self._is_open():
            return self._last_failure
        with self._lock:
            if known := self._runner.replies.get(key):
                return msgspec.json.decode(known, type=ScriptReply)
            return self._last_failure if self._is_open() else self._run(key, request)

    def _is_open(self) -> bool:
        return self._failures >= FAILURE_THRESHOLD and self._clock() < self._open_until

    def _run(self, key: bytes, request: bytes) -> ScriptReply:
        self._open_until = float("inf")  # No other call waits while an open breaker tries again.
        try:
            encoded = self._runner.pool.ask(request)
        finally:
            self._open_until = self._clock() + COOLDOWN_SECONDS
        reply = msgspec.json.decode(encoded, type=ScriptReply)
        if reply.repeatable:
            self._runner.replies.put(key, encoded)
        if reply.error in (OUT_OF_TIME, OUT_OF_MEMORY):
            self._last_failure = reply
            self._failures += 1
        else:
            self._failures = 0
        return reply
