"""The relay's session with one member: what it watches there, and whether the member can be reached."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from navarch.api.services.slices import RELAYED_BY
from navarch.errors import NavarchError
from navarch.hub.services.consumers import RelayedSlices
from navarch.hub.services.providers import PodRanges, ProviderWatch
from navarch.kube import ApiError, Client, Name
from navarch.kube.resources import ENDPOINT_SLICES
from navarch.kube.runtime.retry import Backoff, ErrorLog, retry_if_forbidden, supervise
from navarch.planner.services.routes import RouteKey

T = TypeVar("T")

_UNREADABLE = "the hub cannot read its EndpointSlices, and logs why"
"""Tenants see this, so it has neither the member's address nor words that change with each attempt."""


@dataclass(frozen=True)
class RelayHooks:
    """What a session tells and asks of the relay. Each takes the cluster's name first."""

    provided_changed: Callable[[str, Name], None]
    held_changed: Callable[[str, RouteKey], None]
    state_changed: Callable[[str], None]
    verify: Callable[[str, Client], Awaitable[None]]
    """Returns once it is safe to act on the member, and raises if it is not."""


class RelayMember:
    """Watches only what routes need. With none, it lists the hub's slices once, to find any left behind."""

    def __init__(self, name: str, hub_id: str, hooks: RelayHooks) -> None:
        self.name, self._hub_id, self._hooks = name, hub_id, hooks
        self.provided = ProviderWatch(partial(hooks.provided_changed, name))
        self.ranges = PodRanges(partial(hooks.state_changed, name))
        self.routes: set[RouteKey] = set()
        """The routes that name it."""
        self.consumed: dict[RouteKey, RouteKey] = {}
        """The routes of which it is a consumer, by their keys without the cluster set."""
        self.is_expired = False
        self._held: RelayedSlices | None = None
        self._may_hold = True
        self._away = self._error = ""
        self._failing_since: float | None = None
        self._needs_changed = asyncio.Event()

    @property
    def held(self) -> RelayedSlices | None:
        """The hub's slices there, while they are known."""
        return self._held if self._held and self._held.informer.synced.is_set() else None

    @property
    def may_hold_slices(self) -> bool:
        return bool(self.held.keys) if self.held else self._may_hold

    @property
    def trouble(self) -> str:
        """Why its own slices cannot be read. Empty also while they are loading."""
        return self._away or (_UNREADABLE if self._error or self.provided.error else "")

    @property
    def write_trouble(self) -> str:
        return self._away or (
            _UNREADABLE if self._error or (self._held and self._held.informer.error) else ""
        )

    def set_away(self, why: str) -> None:
        self._away, self._error = why, ""

    def review_needs(self) -> None:
        self._needs_changed.set()

    def advance(self, timeout: float, *, cut_off: bool) -> None:
        """Expires a provider that has been failing for `timeout` seconds while the hub was not cut off."""
        now = time.monotonic()
        if not self.trouble and (self.provided.is_current or not self.provided):
            self._failing_since, self.is_expired = None, False
        elif cut_off or self._failing_since is None:
            self._failing_since = now
        elif now - self._failing_since >= timeout:
            self.is_expired = True

    async def run(self, client: Client) -> None:
        """Serves one connection, until cancelled."""
        await supervise(partial(self._serve, client), self.name, self._note_failure)

    def _note_failure(self) -> None:
        self._error = "its session failed"

    async def _serve(self, client: Client) -> None:
        self._may_hold = await self._retrying(partial(self._has_slices, client))
        while not (self.provided or self._needs_held()):
            await self._next_need()
        await self._retrying(partial(self._hooks.verify, self.name, client))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.provided.run(client))
            watches = {self._watch_held: self._needs_held, self.ranges.run: self._needs_ranges}
            running: dict[object, asyncio.Task[None]] = {}
            while True:
                for watch, is_needed in watches.items():
                    if is_needed() and watch not in running:
                        running[watch] = tasks.create_task(watch(client))
                    elif not is_needed() and watch in running:
                        running.pop(watch).cancel()
                await self._next_need()

    def _needs_held(self) -> bool:
        return bool(self.consumed) or self.may_hold_slices

    def _needs_ranges(self) -> bool:
        return bool(self.routes)

    async def _next_need(self) -> None:
        await self._needs_changed.wait()
        self._needs_changed.clear()

    async def _watch_held(self, client: Client) -> None:
        changed = partial(self._hooks.held_changed, self.name)
        held = self._held = RelayedSlices(client, self._hub_id, changed)
        self._may_hold = True
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(held.informer.run())
                await held.informer.synced.wait()
                self._hooks.state_changed(self.name)
        finally:
            if self._held is held:
                self._may_hold = bool(held.keys) or not held.informer.synced.is_set()
                self._held = None

    async def _has_slices(self, client: Client) -> bool:
        labels = f"{RELAYED_BY}={self._hub_id}"
        read = partial(client.list, ENDPOINT_SLICES, labels=labels, metadata_only=True)
        try:
            return bool(await retry_if_forbidden(client, read))
        except ApiError as error:
            if error.code not in (403, 404):  # Then the hub cannot have written any.
                raise
        return False

    async def _retrying(self, call: Callable[[], Awaitable[T]]) -> T:
        backoff = Backoff(shortest=0.2, longest=15.0)
        errors = ErrorLog("cannot share Services", cluster=self.name)
        while True:
            try:
                result = await call()
            except NavarchError as error:
                self._error = str(error)
                if self.routes:
                    errors.warn(error)
                await backoff.sleep()
            else:
                self._error = ""
                return result
