"""Reads the whole fleet for `navarch status`, from what the hub has stored of it."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable
from itertools import chain
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from navarch.admin.discovery import resource_of
from navarch.api import served
from navarch.api.model import Model
from navarch.api.served_kind import ServedKind
from navarch.kube import Client, Informer, KubeError
from navarch.kube.errors import is_forbidden
from navarch.objects.identity import GroupKind, Key, Obj
from navarch.views.autoscalers import AutoscalerRow, ScheduleRow, autoscaler_row, schedule_row
from navarch.views.clusters import ClusterRow, cluster_row
from navarch.views.envelopes import envelope_row
from navarch.views.liveness import HubStatus, read_hub_status
from navarch.views.objects import ObjectRow, object_row
from navarch.views.policies import POLICY_KINDS, PolicyRow, policy_row
from navarch.views.quotas import QuotaRow, quota_row
from navarch.views.services import ServiceRow, Sharing, follow_sharing, read_sharing
from navarch.views.watches import Freshness, Watches, is_in_scope

Row: TypeAlias = ClusterRow | ObjectRow | PolicyRow | QuotaRow | AutoscalerRow | ScheduleRow | None

_READERS: tuple[tuple[ServedKind[Model], Callable[[Obj], Row]], ...] = (
    (served.RESOURCE_BINDING, object_row),
    (served.CLUSTER_RESOURCE_BINDING, object_row),
    (served.CLUSTER, cluster_row),
    (served.ENVELOPE, envelope_row),
    (served.FEDERATED_RESOURCE_QUOTA, quota_row),
    (served.FEDERATED_HPA, autoscaler_row),
    (served.CRON_FEDERATED_HPA, schedule_row),
    *((kind, policy_row) for kind in POLICY_KINDS if kind.group != served.FEDERATED_HPA.group),
)
_REDRAW_SECONDS = 0.5


class Overview(Struct, frozen=True, kw_only=True, rename="camel"):
    """All that `navarch status` shows, problems first. The fields are its `-o json` output."""

    hub: HubStatus | None
    clusters: list[ClusterRow]
    objects: list[ObjectRow]
    policies: list[PolicyRow]
    """Only those with problems."""
    quotas: list[QuotaRow]
    autoscalers: list[AutoscalerRow]
    schedules: list[ScheduleRow]
    stale: str
    """Why all this is not current, if it is not."""
    restore: str
    """The notice of restore mode, for users who may read it."""
    withheld: tuple[str, ...]
    """The resources that the user may not list."""
    services: tuple[ServiceRow, ...] = ()
    """Those that are shared between clusters."""
    services_unknown: str = ""
    """Why they are missing, if there may be some."""


def overview(rows: Iterable[Row], freshness: Freshness, namespace: str = "") -> Overview:
    rows = list(rows)
    return Overview(
        hub=freshness.hub,
        clusters=sorted(
            (row for row in rows if isinstance(row, ClusterRow)),
            key=lambda row: (row.ready, not row.problems, row.name),
        ),
        objects=sorted(
            _merged(row for row in rows if isinstance(row, ObjectRow) and namespace in ("", row.namespace)),
            key=lambda row: (not row.problems, not row.progress, *_place(row)),
        ),
        policies=sorted((row for row in rows if isinstance(row, PolicyRow)), key=_place),
        quotas=sorted(
            (row for row in rows if isinstance(row, QuotaRow)),
            key=lambda row: (not row.problems, not row.shortage, row.namespace, row.name),
        ),
        autoscalers=sorted(
            (row for row in rows if isinstance(row, AutoscalerRow)),
            key=lambda row: (not row.problems, row.namespace, row.name),
        ),
        schedules=sorted(
            (row for row in rows if isinstance(row, ScheduleRow)),
            key=lambda row: (not row.problems, row.namespace, row.name),
        ),
        stale=freshness.notice,
        restore=freshness.hub.restore if freshness.hub else "",
        withheld=freshness.withheld,
    )


def _with_sharing(found: Overview, sharing: Sharing) -> Overview:
    return replace(found, services=sharing.rows, services_unknown=sharing.unknown)


def _merged(rows: Iterable[ObjectRow]) -> Iterable[ObjectRow]:
    """One row for each template. Its binding's comes first, and takes on the problems of its Envelopes."""
    merged: dict[Key, ObjectRow] = {}
    for row in rows:
        key = Key(*GroupKind.of(row.api_version, row.kind), row.namespace, row.name)
        first = merged.get(key)
        merged[key] = replace(first, problems=first.problems + row.problems) if first else row
    return merged.values()


def _place(row: ObjectRow | PolicyRow) -> tuple[bool, str, str, str]:
    return not row.namespace, row.namespace, row.kind, row.name


async def follow_fleet(client: Client, namespace: str = "") -> AsyncGenerator[Overview, None]:
    """Yields the overview now and after each change. With a namespace, it has only the objects in that."""
    changed = asyncio.Event()
    informers = [
        Informer(client, resource_of(kind), read, lambda *_: changed.set(), namespace=namespace)
        for kind, read in _READERS
        if is_in_scope(kind, namespace)
    ]
    watches = Watches(client, informers)
    sharing: Sharing | None = None

    def share(fresh: Sharing) -> None:
        nonlocal sharing
        if fresh != sharing:
            sharing = fresh
            changed.set()

    watching = asyncio.gather(watches.run(), follow_sharing(client, namespace, share))
    try:
        await informers[0].current()
        shown, last = None, None
        while not watching.done():
            freshness = watches.freshness()
            if sharing and not freshness.loading and (changed.is_set() or freshness != last):
                changed.clear()
                rows = chain.from_iterable(informer.values() for informer in informers)
                if (fresh := _with_sharing(overview(rows, last := freshness, namespace), sharing)) != shown:
                    yield (shown := fresh)
            await asyncio.sleep(_REDRAW_SECONDS)
        watching.result()
    finally:
        watching.cancel()
        await asyncio.gather(watching, return_exceptions=True)


async def read_fleet(client: Client, namespace: str = "") -> Overview:
    """The overview, read once. Unlike `follow_fleet`, it needs no right to watch."""
    withheld: list[str] = []
    errors: list[str] = []

    async def rows_of(kind: ServedKind[Model], read: Callable[[Obj], Row]) -> list[Row]:
        try:
            return list(map(read, await client.list(resource_of(kind), namespace)))
        except KubeError as error:
            if kind is served.RESOURCE_BINDING:
                raise
            if is_forbidden(error):
                withheld.append(kind.plural)
            else:  # A tenant reads some kinds through the hub process, which may be down.
                errors.append(f"cannot list {kind.plural}: {error}")
            return []

    hub = await read_hub_status(client)
    lists = await asyncio.gather(
        *(rows_of(*reader) for reader in _READERS if is_in_scope(reader[0], namespace))
    )
    lost = "" if hub.is_down else min(errors, default="")
    freshness = Freshness(loading=False, lost=lost, hub=hub, withheld=tuple(sorted(withheld)))
    sharing = Sharing() if hub.is_down else await read_sharing(client, namespace)
    return _with_sharing(overview(chain.from_iterable(lists), freshness, namespace), sharing)
