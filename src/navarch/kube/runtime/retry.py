"""Retrying: back-off, conflicts, a server that is not up yet, a failed task, and a repeated error."""

import asyncio
import contextlib
import itertools
import math
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from navarch.errors import NavarchError
from navarch.kube.client import Client
from navarch.kube.config.connection import Connection
from navarch.kube.errors import ApiError, ConflictError, KubeError, UnreachableError, is_forbidden
from navarch.kube.transport import REQUEST_TIMEOUT_SECONDS

T = TypeVar("T")

REFUSALS = (401, 403)
_RETRY_SECONDS, _RESTART_SECONDS = 1.0, 5.0
_REFUSAL_GRACE_SECONDS, _READY_REFUSAL_GRACE_SECONDS = 15.0, 1.5
log = structlog.get_logger()


class Backoff:
    """Exponential back-off with jitter, for a loop that keeps a connection open.

    The delay starts over after an attempt that lasted `reset_after` seconds, by default `longest`, so a
    connection that closes at once counts as a failure. `jitter` is the most that is taken off a delay.
    """

    def __init__(
        self, shortest: float, longest: float, *, reset_after: float | None = None, jitter: float = 0.5
    ) -> None:
        self._shortest, self._longest, self._jitter = shortest, longest, jitter
        self._reset_after = longest if reset_after is None else reset_after
        self._delay, self._started = shortest, time.monotonic()

    def reset(self) -> None:
        self._delay = self._shortest

    async def sleep(self) -> None:
        lasted = time.monotonic() - self._started > self._reset_after
        self._delay = self._shortest if lasted else min(self._delay * 2, self._longest)
        await asyncio.sleep(self._delay * random.uniform(1 - self._jitter, 1))
        self._started = time.monotonic()


class ErrorLog:
    """Logs a warning when an error differs from the last one, so that a retry loop does not repeat it."""

    def __init__(self, event: str, **fields: object) -> None:
        self._event, self._fields = event, fields
        self._last = ""

    def warn(self, error: Exception | str) -> None:
        if str(error) != self._last:
            self._last = str(error)
            log.warning(self._event, **self._fields, error=self._last)

    def clear(self) -> None:
        """Forgets the last error after a success, so that it is logged again if it returns."""
        self._last = ""


class ForbiddenStreak:
    """Tells 403s that go on from the brief ones of a server that is starting, and knows no role yet."""

    def __init__(self) -> None:
        self._first = self._last = -math.inf

    def note(self) -> None:
        now = time.monotonic()
        if now - self._last > _REFUSAL_GRACE_SECONDS:
            self._first = now
        self._last = now

    @property
    def has_lasted(self) -> bool:
        return self._last - self._first >= _REFUSAL_GRACE_SECONDS


async def supervise(
    run: Callable[[], Awaitable[None]], cluster: str, on_failure: Callable[[], None] = lambda: None
) -> None:
    """Restarts work on a cluster until it returns, so that no cluster's answer can end the program."""
    while True:
        try:
            return await run()
        except Exception:
            log.exception("a member's session failed", cluster=cluster)
            on_failure()
            await asyncio.sleep(_RESTART_SECONDS)


async def retry_on_conflict(
    attempt: Callable[[], Awaitable[T]], *, limit: int | None = None, subject: str = "it"
) -> T:
    """Repeats a read-modify-write until it meets no conflict, or fails after `limit` attempts."""
    for _ in itertools.islice(itertools.count(), limit):
        with contextlib.suppress(ConflictError):
            return await attempt()
    raise NavarchError(f"{subject} keeps changing; try again")


async def retry_until_available(server: Client, call: Callable[[], Awaitable[T]]) -> T:
    """Retries until the server answers, so that start-up order does not matter.

    401 and 403 are retried briefly too: a server that is starting knows no token or role yet, and a
    ready one learns of a new one late.
    """
    errors, give_up_at = ErrorLog("waiting for an API server"), math.inf
    while True:
        asked = time.monotonic()
        try:
            return await call()
        except (UnreachableError, ApiError) as error:
            if not isinstance(error, ApiError) or error.code >= 500 or error.code == 429:
                give_up_at = math.inf
                errors.warn(str(error)[:200])
            elif error.code in REFUSALS and asked < give_up_at:
                ready = await _is_ready(server.transport.connection)
                grace = _READY_REFUSAL_GRACE_SECONDS if ready else _REFUSAL_GRACE_SECONDS
                give_up_at = min(give_up_at, time.monotonic() + grace)
            else:
                raise
        await asyncio.sleep(_RETRY_SECONDS)


async def retry_if_forbidden(server: Client, call: Callable[[], Awaitable[T]]) -> T:
    """Raises a 403 only if it lasts, as `retry_until_available` does, and any other error at once."""
    give_up_at = math.inf
    while True:
        asked = time.monotonic()
        try:
            return await call()
        except ApiError as error:
            if not is_forbidden(error) or asked >= give_up_at:
                raise
        grace = _READY_REFUSAL_GRACE_SECONDS if await is_server_ready(server) else _REFUSAL_GRACE_SECONDS
        give_up_at = min(give_up_at, time.monotonic() + grace)
        await asyncio.sleep(_RETRY_SECONDS)


async def is_server_ready(server: Client, seconds: float = REQUEST_TIMEOUT_SECONDS) -> bool:
    with contextlib.suppress(KubeError):
        return bool(await server.read("/readyz", seconds=seconds))
    return False


async def _is_ready(server: Connection) -> bool:
    """Asks /readyz anonymously, since a wrong token is refused even there."""
    async with Client(server.with_token("")) as anonymous:
        return await is_server_ready(anonymous, _READY_REFUSAL_GRACE_SECONDS)
