"""Shares the workers fairly among scripts, and asks no question twice."""

import hashlib
import threading
import time
from collections import OrderedDict
from collections.abc import Callable

import msgspec

from navarch.interpreters.lua.pool import Pool
from navarch.interpreters.lua.protocol import OUT_OF_MEMORY, OUT_OF_TIME, Call, ScriptReply

STRIKES = 3
REST_SECONDS = 5
_CACHE_BYTES = 4 * 2**20
_ENTRY_BYTES = 200


class Runner:
    """Safe to use from many threads."""

    def __init__(self) -> None:
        self.pool = Pool()
        self._lock = threading.Lock()
        self._replies: OrderedDict[bytes, bytes] = OrderedDict()
        self._size = 0

    def recall(self, key: bytes) -> bytes | None:
        with self._lock:
            if key in self._replies:
                self._replies.move_to_end(key)
            return self._replies.get(key)

    def remember(self, key: bytes, reply: bytes) -> None:
        with self._lock:
            if key not in self._replies:
                self._replies[key] = reply
                self._size += _ENTRY_BYTES + len(reply)
            while self._size > _CACHE_BYTES:
                self._size -= _ENTRY_BYTES + len(self._replies.popitem(last=False)[1])

    def close(self) -> None:
        self.pool.close()


class Lane:
    """One script's calls. They take one worker at a time, so that others are left for other scripts.

    A script that hits a limit `STRIKES` times running is rested: for `REST_SECONDS` after each further
    time, its calls fail at once with the same error.
    """

    def __init__(self, runner: Runner, clock: Callable[[], float] = time.monotonic) -> None:
        self._runner = runner
        self._clock = clock
        self._turn = threading.Lock()
        self._strikes = 0
        self._last_strike = ScriptReply()
        self._rested_at = 0.0

    def call(self, call: Call) -> ScriptReply:
        request = msgspec.json.encode(call)
        key = hashlib.blake2b(request, digest_size=20).digest()
        if known := self._runner.recall(key):
            return msgspec.json.decode(known, type=ScriptReply)
        if self._is_resting():
            return self._last_strike
        with self._turn:
            if known := self._runner.recall(key):
                return msgspec.json.decode(known, type=ScriptReply)
            return self._last_strike if self._is_resting() else self._run(key, request)

    def _is_resting(self) -> bool:
        return self._strikes >= STRIKES and self._clock() < self._rested_at

    def _run(self, key: bytes, request: bytes) -> ScriptReply:
        self._rested_at = float("inf")  # While a rested script is tried again, no other call waits for it.
        try:
            encoded = self._runner.pool.ask(request)
        finally:
            self._rested_at = self._clock() + REST_SECONDS
        reply = msgspec.json.decode(encoded, type=ScriptReply)
        if reply.repeatable:
            self._runner.remember(key, encoded)
        if reply.error in (OUT_OF_TIME, OUT_OF_MEMORY):
            self._last_strike = reply
            self._strikes += 1
        else:
            self._strikes = 0
        return reply
