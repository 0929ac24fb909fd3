"""Starts a simulation from the hub as it is now: of one template, or of all, with their placements."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from navarch.admin.discovery import ENVELOPES, binding_resource, hub_catalog, resource_of
from navarch.admin.install import stored_hub_id
from navarch.admin.tenants import PREVIEW_READS, for_caller
from navarch.api import marks, served
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.clusternet import Subscription
from navarch.api.kinds.envelopes import wrapped_key
from navarch.api.kinds.placement import Placement
from navarch.api.model import load
from navarch.errors import NavarchError
from navarch.interpreters.interpreter import Interpreter
from navarch.kube import ApiError, Client
from navarch.kube.errors import is_forbidden
from navarch.kube.rights import Right, lacking
from navarch.objects.identity import GroupKind, Key, Obj
from navarch.objects.patches import apply_merge_patch
from navarch.objects.text import name_some
from navarch.planner.scheduling import divides
from navarch.simulator.apiserver.overlay import Overlay
from navarch.simulator.apiserver.reader import ListQuery, Reader
from navarch.simulator.narrow.attempts import has_many_bindings, read_outlines, simulate_narrowly
from navarch.simulator.narrow.listing import NotListedError
from navarch.simulator.narrow.outlines import Outline
from navarch.simulator.simulation import Simulation
from navarch.views.liveness import RUNNING, HubStatus, read_hub_status

T = TypeVar("T")

UNKNOWN_HUB = "unknown"


class MissingTemplateError(NavarchError):
    """The hub has neither the object nor a binding for it."""


@dataclass(frozen=True)
class HubSnapshot:
    """An overlay on the hub, with its id and whether a hub keeps it current."""

    overlay: Overlay
    hub_id: str
    hub: HubStatus = RUNNING
    gaps: Sequence[str] = ()
    """What else the answer lacks."""

    def warnings(self, kinds: Collection[GroupKind]) -> list[str]:
        """How an answer about templates of these kinds may be stale or incomplete."""
        if (reader := self.overlay.reader) is None:
            return []
        blind = "you may not read the hub's id, so the marks differ and every copy is taken to be healthy"
        held = "members may differ from what is shown; see `navarch restore plan`"
        return [
            *([] if self.hub.is_current else [self.hub.notice]),
            *([held] if self.hub.restore else []),
            *reader.warnings(kinds),
            *self.gaps,
            *([blind] if self.hub_id == UNKNOWN_HUB else []),
        ]


async def read_snapshot(reader: Reader) -> HubSnapshot:
    try:
        hub_id = await stored_hub_id(reader.client)
    except ApiError as error:
        if not is_forbidden(error):
            raise
        hub_id = None
    status = await read_hub_status(reader.client)
    return HubSnapshot(Overlay(reader.catalog, reader), hub_id or UNKNOWN_HUB, status)


async def simulate_template(
    client: Client, key: Key, ask: Callable[[Simulation, HubSnapshot], Awaitable[T]]
) -> T:
    """Asks a simulation that has decided one template, with members that report only what they really did."""
    catalog, home = await hub_catalog(client), {key.namespace} - {""}
    resource = catalog.preferred(key.group_kind)
    client = await for_caller(client, PREVIEW_READS, home, also=filter(None, [resource]))
    template = await client.get(resource, key.name, key.namespace) if resource else None
    with closing(Reader(client, catalog, home=home, focus=home)) as reader:
        binding = await _binding_of(reader, key)
        if not (template or binding or key in map(wrapped_key, await reader.select(ListQuery(ENVELOPES)))):
            raise MissingTemplateError(f"the hub has no {key}")
        related = _related_namespaces(binding) if binding else set()
        earlier, unseen = await prerequisite_namespaces(client, filter(None, [binding]), home)
        others = (related | earlier | await feed_namespaces(reader, [key])) - home
        # A copy that leaves may be waiting for workloads of any namespace.
        is_wide = binding is not None and bool(binding.spec.outgoing_clusters() or binding.spec.retained)
        with closing(Reader(client, catalog, home=home, focus=None if is_wide else home | others)) as wider:
            used, wider.cached = wider if others or is_wide else reader, reader.cached
            used.seen |= {key: template} if template else {}

            async def simulate() -> T:
                snapshot = replace(await read_snapshot(used), gaps=unseen)
                async with Simulation.of(snapshot.overlay, snapshot.hub_id) as simulation:
                    await simulation.consider([key])
                    return await ask(simulation, snapshot)

            return await simulate_narrowly(used, simulate, [key])


async def feed_namespaces(reader: Reader, keys: Collection[Key]) -> set[str]:
    """The namespaces of the feeds that share a Subscription with these, since it sends all or none."""
    homes, found = {key.namespace for key in keys}, set()
    for obj in await reader.select(ListQuery(resource_of(served.SUBSCRIPTION))):
        subscription = load(Subscription, obj)
        home = subscription.metadata.namespace
        feeds = [key for feed in subscription.spec.feeds for key in feed.keys(home)]
        if any(feed in keys or (feed.namespace and feed.namespace in homes) for feed in feeds):
            found |= {feed.namespace for feed in feeds}
    return found - {""}


async def prerequisite_namespaces(
    client: Client, bindings: Iterable[Binding], known: Collection[str]
) -> tuple[set[str], list[str]]:
    """The further namespaces with prerequisites of these, and a warning if the user may not see some."""
    named = {it.namespace for binding in bindings for it in binding.spec.prerequisites} - {"", *known}
    rights = (Right.to_list(binding_resource(namespace), namespace) for namespace in sorted(named))
    unseen = [right.namespace for right in await lacking(client, rights)] if named else []
    warning = f"you may not read {name_some(unseen)}, so prerequisites there are taken to be missing"
    return named.difference(unseen), [warning] if unseen else []


async def _binding_of(reader: Reader, key: Key) -> Binding | None:
    outlines: list[Outline] = []
    with suppress(NotListedError):
        outlines = await read_outlines(reader) if await has_many_bindings(reader) else []
    if outlines:
        stored = [obj for it in outlines if it.template == key for obj in await reader.current_binding(it)]
    else:
        stored = await reader.select(ListQuery(binding_resource(key.namespace)))
    same_name = (load(Binding, obj) for obj in stored if obj["spec"]["resource"]["name"] == key.name)
    return next((binding for binding in same_name if binding.spec.resource.key == key), None)


def _related_namespaces(binding: Binding) -> set[str]:
    users = {user.namespace for user in binding.spec.required_by}
    return (users | {use.namespace for use in binding.spec.dependencies}) - {""}


@asynccontextmanager
async def simulate_hub(hub: Client, hub_id: str) -> AsyncIterator[Simulation]:
    """Simulates all namespaces. An unreadable kind is an error: it would pass for one that the hub lacks."""
    catalog = await hub_catalog(hub)
    with closing(Reader(hub, catalog, home=(), focus=None)) as reader:
        async with Simulation.of(Overlay(catalog, reader), hub_id) as simulation:
            yield simulation
        if reader.unreadable:
            raise NavarchError(f"this needs the right to list {min(reader.unreadable)} objects on the hub")


def replicas_of(interpreter: Interpreter, copies: Mapping[str, Obj]) -> dict[str, int]:
    """Each copy's replicas, by cluster. Empty for a kind that has none, or that has components."""
    workloads = {name: interpreter.workload(copy) for name, copy in copies.items()}
    return {name: found.replicas for name, found in workloads.items() if found and not found.components}


def start_from_value(placement: Placement, interpreter: Interpreter, copies: Mapping[str, Obj]) -> str:
    """Where the copies are, as `navarch.io/start-from` says it. Empty if the placement leaves no choice."""
    if divides(placement) and (replicas := replicas_of(interpreter, copies)):
        return ",".join(f"{name}={count}" for name, count in sorted(replicas.items()))
    return ",".join(sorted(copies)) if placement.spread_constraints or placement.cluster_affinities else ""


def starting_from(template: Obj, start: str) -> Obj:
    return apply_merge_patch(template, {"metadata": {"annotations": {marks.START_FROM: start}}})
