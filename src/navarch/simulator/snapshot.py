"""The hub as it is now, for a preview to start from."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass

from navarch.admin.discovery import hub_catalog, resource_of
from navarch.admin.install import stored_hub_id
from navarch.admin.restore import restore_notice
from navarch.api import served
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.clusternet import Subscription
from navarch.api.model import load
from navarch.errors import NavarchError
from navarch.kube import ApiError, Client
from navarch.kube.errors import is_forbidden
from navarch.objects.identity import Key
from navarch.simulator.apiserver.overlay import Overlay
from navarch.simulator.apiserver.reader import ListQuery, Reader
from navarch.simulator.simulation import Simulation

UNKNOWN_HUB = "unknown"


@dataclass(frozen=True)
class HubSnapshot:
    overlay: Overlay
    hub_id: str
    restore: str = ""

    @property
    def warnings(self) -> list[str]:
        if (reader := self.overlay.reader) is None:
            return []
        blind = "you may not read the hub's id, so the marks differ and every copy is taken to be healthy"
        held = f"{self.restore}, and members may differ from what is shown; see `navarch restore plan`"
        return [
            *reader.warnings,
            *([blind] if self.hub_id == UNKNOWN_HUB else []),
            *([held] if self.restore else []),
        ]


async def read_present(reader: Reader) -> HubSnapshot:
    try:
        hub_id = await stored_hub_id(reader.client)
    except ApiError as error:
        if not is_forbidden(error):
            raise
        hub_id = None
    return HubSnapshot(
        Overlay(reader.catalog, reader), hub_id or UNKNOWN_HUB, await restore_notice(reader.client)
    )


@asynccontextmanager
async def looking_at(client: Client, key: Key) -> AsyncIterator[tuple[Simulation, HubSnapshot]]:
    """A rehearsal that has decided one template, with members that say only what they really said."""
    catalog, home = await hub_catalog(client), {key.namespace} - {""}
    if (resource := catalog.preferred(key.group_kind)) is None:
        raise NavarchError(f"the hub does not serve {key.group_kind}")
    template = await client.get(resource, key.name, key.namespace)
    with closing(Reader(client, catalog, home=home, focus=home)) as reader:
        binding = await _binding_of(reader, key)
        if template is None and binding is None:
            raise NavarchError(f"the hub has no {key}")
        others = (_related_namespaces(binding) | await fellow_namespaces(reader, [key])) - home
        # A copy that leaves may be waiting for workloads of any namespace.
        is_wide = binding is not None and bool(binding.spec.outgoing_clusters() or binding.spec.retained)
        with closing(Reader(client, catalog, home=home, focus=None if is_wide else home | others)) as wider:
            used = wider if others or is_wide else reader
            used.seen |= {key: template} if template else {}
            present = await read_present(used)
            async with Simulation.of(present.overlay, present.hub_id) as simulation:
                await simulation.consider([key])
                yield simulation, present


async def fellow_namespaces(reader: Reader, keys: Collection[Key]) -> set[str]:
    """A Subscription sends all its feeds or none, wherever they are."""
    homes, found = {key.namespace for key in keys}, set()
    for obj in await reader.select(ListQuery(resource_of(served.SUBSCRIPTION))):
        subscription = load(Subscription, obj)
        feeds = [
            key for feed in subscription.spec.feeds for key in feed.keys(subscription.metadata.namespace)
        ]
        if any(feed in keys or (feed.namespace and feed.namespace in homes) for feed in feeds):
            found |= {feed.namespace for feed in feeds}
    return found - {""}


async def _binding_of(reader: Reader, key: Key) -> Binding | None:
    kind = served.RESOURCE_BINDING if key.namespace else served.CLUSTER_RESOURCE_BINDING
    stored = await reader.select(ListQuery(resource_of(kind)))
    namesakes = (load(Binding, each) for each in stored if each["spec"]["resource"]["name"] == key.name)
    return next((each for each in namesakes if each.spec.resource.key == key), None)


def _related_namespaces(binding: Binding | None) -> set[str]:
    if binding is None:
        return set()
    related: Collection[str] = [each.namespace for each in binding.spec.required_by]
    return {*related, *(each.namespace for each in binding.spec.dependencies)} - {""}
