"""Reads shared Services for every screen. Their counts are live, so they come from the hub's gateway."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import msgspec
from msgspec import Struct

from navarch.admin.discovery import resource_of
from navarch.api import gateway, served
from navarch.api.model import Model
from navarch.api.served_kind import ServedKind
from navarch.api.services.sharing import ConsumerState, ConsumerStatus, Origin, ProviderStatus, SharedService
from navarch.kube import Client, KubeError
from navarch.kube.errors import is_forbidden
from navarch.objects.identity import SERVICE, GroupKind, Key
from navarch.objects.text import name_some
from navarch.views.watches import is_in_scope

_POLL_SECONDS, _TIMEOUT_SECONDS = 2.0, 5.0
_SHARING_KINDS = [kind for kind in served.SERVED if kind.kind in tuple(Origin)]
_NAMED_ALIKE = (
    SERVICE,
    served.MULTI_CLUSTER_SERVICE.group_kind,
    *(GroupKind("multicluster.x-k8s.io", kind) for kind in ("ServiceExport", "ServiceImport")),
)


class ServiceRow(Struct, frozen=True, kw_only=True, rename="camel"):
    """A shared Service on a screen. The fields are `-o json` output."""

    namespace: str
    name: str
    via: str
    """What shares it: a kind, and for a ClusterSet its name."""
    providers: tuple[ProviderStatus, ...]
    consumers: tuple[ConsumerStatus, ...]
    problems: list[str]


class Sharing(Struct, frozen=True, kw_only=True, rename="camel"):
    """The shared Services, problems first."""

    rows: tuple[ServiceRow, ...] = ()
    unknown: str = ""
    """Why they cannot be shown, if there may be some."""


class _Listing(Struct):
    items: list[SharedService]


async def read_sharing(client: Client, namespace: str = "", name: str = "") -> Sharing:
    try:
        answer = await client.read(gateway.sharing_path(namespace, name), seconds=_TIMEOUT_SECONDS)
    except KubeError as error:
        if not await _may_be_shared(client, namespace):
            return Sharing()
        cause = str(error) if is_forbidden(error) else f"the hub's gateway does not answer ({error})"
        return Sharing(unknown=f"shared Services are not shown: {cause}")
    rows = map(service_row, msgspec.json.decode(answer, type=_Listing).items)
    return Sharing(rows=tuple(sorted(rows, key=lambda row: (not row.problems, row.namespace, row.name))))


async def sharing_of(client: Client, key: Key) -> Sharing:
    """How the Service that this object is, or stands for, is shared."""
    return (
        await read_sharing(client, key.namespace, key.name) if key.group_kind in _NAMED_ALIKE else Sharing()
    )


async def follow_sharing(client: Client, namespace: str, show: Callable[[Sharing], None]) -> NoReturn:
    while True:
        show(await read_sharing(client, namespace))
        await asyncio.sleep(_POLL_SECONDS)


async def _may_be_shared(client: Client, namespace: str) -> bool:
    """Whether the user can see anything that shares Services. A hub without a gateway usually has nothing."""

    async def exists(kind: ServedKind[Model]) -> bool:
        with suppress(KubeError):
            return bool(await client.list(resource_of(kind), namespace, metadata_only=True))
        return False

    return any(
        await asyncio.gather(*(exists(kind) for kind in _SHARING_KINDS if is_in_scope(kind, namespace)))
    )


def service_row(shared: SharedService) -> ServiceRow:
    lacking: dict[str, list[str]] = {}
    for consumer in shared.consumers:
        # One that is left out with no message is a bystander, such as a member without the namespace.
        if consumer.why_none and not consumer.message and consumer.state is not ConsumerState.EXCLUDED:
            lacking.setdefault(consumer.why_none, []).append(consumer.cluster)
    return ServiceRow(
        namespace=shared.namespace,
        name=shared.name,
        via=f"{shared.origin} {shared.cluster_set}".rstrip(),
        providers=shared.providers,
        consumers=shared.consumers,
        problems=[
            *(f"no endpoints on {name_some(names)}: {why}" for why, names in lacking.items()),
            *shared.problems,
        ],
    )
