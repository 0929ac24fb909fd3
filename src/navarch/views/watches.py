"""Finds what a user may see of the fleet, watches it, and tells how far what is held can be trusted."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from navarch.admin.discovery import hub_catalog
from navarch.admin.tenants import OVERVIEW_READS, for_caller, tenant_namespace
from navarch.api.model import Model
from navarch.api.served import CLUSTER, ENVELOPE
from navarch.api.served_kind import ServedKind
from navarch.errors import NavarchError
from navarch.kube import ApiError, Client, Informer
from navarch.kube.errors import is_forbidden
from navarch.kube.resources import NAMESPACES
from navarch.planner.status.problems.near_misses import suggestion
from navarch.views.liveness import POLL_SECONDS, HubStatus, describe_age, read_hub_status


class Freshness(msgspec.Struct, frozen=True, kw_only=True):
    """Whether a live screen is current."""

    loading: bool = True
    lost: str = ""
    """Why the screen is not following the hub's API server."""
    hub: HubStatus | None = None
    """Whether a hub is keeping what that server stores current. None until that has been asked."""
    age_seconds: int | None = None
    """How old the screen's contents are, if they are not current and that is known."""
    withheld: tuple[str, ...] = ()
    """The resources that the user may not list."""

    @property
    def notice(self) -> str:
        """Why the screen is not current, and how old it is. Empty if it is current."""
        if not self.lost:
            return self.hub.notice if self.hub else ""
        return self.lost + (f"; status is {describe_age(self.age_seconds)} old" if self.age_seconds else "")


async def open_view(client: Client, namespace: str) -> tuple[Client, str]:
    """The client and namespace with which the user can see the fleet. A tenant's is the context's."""
    await hub_catalog(client)
    client = await for_caller(client, OVERVIEW_READS, [namespace])
    if namespace and not tenant_namespace(client):  # A tenant has rights in it, so it exists.
        await check_namespace(client, namespace)
    return client, namespace or tenant_namespace(client)


async def check_namespace(client: Client, name: str) -> None:
    """Refuses a namespace that the hub lacks, since its empty screen would read as all clear."""
    try:
        if await client.get(NAMESPACES, name):
            return
    except ApiError as error:
        if is_forbidden(error):
            return
        raise
    others: list[str] = []
    with suppress(ApiError):
        others = [obj["metadata"]["name"] for obj in await client.list(NAMESPACES)]
    raise NavarchError(f"the hub has no namespace {name}{suggestion(name, others)}")


def is_in_scope(kind: ServedKind[Model], namespace: str) -> bool:
    """Whether a screen for this namespace reads the kind. An empty namespace stands for all."""
    return kind.namespaced or kind in (CLUSTER, ENVELOPE) or not namespace


class Watches:
    """Informers, and a poll of the hub's Lease that also notices a connection that has died silently."""

    def __init__(self, client: Client, informers: Sequence[Informer[Any]]) -> None:
        self._client, self._informers = client, informers
        self._hub: HubStatus | None = None
        self._poll_error = ""
        self._current_at: float | None = None  # Not monotonic time, which stops while a laptop sleeps.

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                watching = [tasks.create_task(informer.run()) for informer in self._informers]
                await self._poll_until(answers=False)
                # Restart the watches: on a dead connection they would hang for minutes after its repair.
                for task in watching:
                    task.cancel()
                await self._poll_until(answers=True)

    def freshness(self) -> Freshness:
        lost, is_current = self._lost(), self._hub is None or self._hub.is_current
        since = self._current_at if lost or not is_current else None
        is_loaded = all(watch.synced.is_set() or watch.error for watch in self._informers)
        return Freshness(
            loading=not (is_loaded and (self._hub or lost)),
            lost=lost,
            hub=self._hub,
            age_seconds=None if since is None else max(0, int(time.time() - since)),
            withheld=tuple(sorted(watch.resource.plural for watch in self._informers if _is_withheld(watch))),
        )

    def _lost(self) -> str:
        if (
            self._hub and self._hub.is_down
        ):  # That is the cause, if a tenant's watches through the gateway fail.
            return self._poll_error
        errors = (watch.error for watch in self._informers if watch.error and not _is_withheld(watch))
        return self._poll_error or next(errors, "")

    async def _poll_until(self, *, answers: bool) -> None:
        while True:
            await self._poll()
            if answers != bool(self._poll_error):
                return
            await asyncio.sleep(POLL_SECONDS)

    async def _poll(self) -> None:
        try:
            self._hub, self._poll_error = await read_hub_status(self._client), ""
        except NavarchError as error:
            self._poll_error = str(error)
        if self._hub and not self._lost() and (self._hub.is_current or self._hub.age_seconds is not None):
            self._current_at = time.time() - (self._hub.age_seconds or 0)


def _is_withheld(watch: Informer[Any]) -> bool:
    """Whether the user has never been let see the kind. Rights that are lost later leave old rows behind."""
    return bool(watch.error) and watch.is_forbidden and not watch.synced.is_set()
