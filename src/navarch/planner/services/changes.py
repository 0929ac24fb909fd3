"""Decides which slices of one route to write and delete on one consumer."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from navarch.api.model import OwnerReference
from navarch.api.services.sharing import ProviderState
from navarch.api.services.slices import RELAYED_BY
from navarch.planner.services.routes import ServiceRoute
from navarch.planner.services.slices import HeldSlice, ProvidedSlice, SliceSource, WantedSlice
from navarch.planner.services.supply import Offer, Supply


@dataclass(frozen=True, kw_only=True)
class SliceChanges:
    """What to do on a consumer, in this order."""

    writes: list[tuple[WantedSlice, HeldSlice | None]] = field(default_factory=list)
    """Each slice to write, with the one that it replaces. Those that gain ready endpoints come first."""
    deletes: list[HeldSlice] = field(default_factory=list)
    awaits_others: bool = False
    """Whether all the consumer's ready endpoints of some family are expired, leaving or dropped."""


@dataclass(frozen=True, kw_only=True)
class ConsumerInputs:
    """What the decision about one route on one consumer reads."""

    hub_id: str
    cluster: str
    route: ServiceRoute | None
    """None if no route has the cluster as a consumer."""
    supply: Supply
    held: Collection[HeldSlice] = ()
    unsettled: Mapping[str, ProviderState] = field(default_factory=dict)
    """The providers of held slices that no route calls for, and that one yet may."""
    excluded: Collection[str] = ()
    """The providers of held slices that are no members, or are closed to the namespace."""


def plan_slices(inputs: ConsumerInputs) -> SliceChanges:
    """Makes before it breaks: endpoints that may still work go only once the consumer holds others.

    One IP family's endpoints are no substitute for the other's, so each is decided alone.
    """
    offered = (found for offer in inputs.supply.publishers.values() for found in offer.published)
    families = {found.address_type for found in offered} | {
        found.source.address_type for found in inputs.held
    }
    plans = [_plan_family(inputs, family) for family in sorted(families)]
    writes = [write for plan in plans for write in plan.writes]
    writes.sort(key=lambda write: (write[1].ready if write[1] else 0) - write[0].endpoints.ready)
    deletes = [found for plan in plans for found in plan.deletes]
    return SliceChanges(writes=writes, deletes=deletes, awaits_others=any(it.awaits_others for it in plans))


def _plan_family(inputs: ConsumerInputs, family: str) -> SliceChanges:
    present = [found for found in inputs.held if found.source.address_type == family]
    supply, held = inputs.supply, {found.source: found for found in present}
    offers = {name: offer for name, offer in supply.publishers.items() if not _is_own(inputs, name)}
    kept = [found for found in present if _is_unknown(inputs, found.source.provider)]
    live = {name: offer for name, offer in offers.items() if not _is_expired(inputs, name)}
    wanted = _wanted(inputs, live, family, withdraws=True)
    live_kept = [found for found in kept if not _is_expired(inputs, found.source.provider)]

    coming = [source for source, found in wanted.items() if found.endpoints.ready]
    has_others = (
        supply.has_local(inputs.cluster, family)
        or any(found.ready for found in live_kept)
        or any(source in held and held[source].ready for source in coming)
    )
    if has_others:
        kept = live_kept
    else:
        last = _wanted(inputs, offers, family, withdraws=False)
        wanted = {
            source: it for source, it in last.items() if not coming or source in wanted or source in held
        }
        if coming:
            kept += [found for found in present if found.ready and _is_dropped(inputs, found.source.provider)]

    is_waiting = bool(inputs.route and inputs.route.consumers[inputs.cluster].waiting)
    writes = [
        (found, held.get(source))
        for source, found in wanted.items()
        if (_differs(found, held[source]) if source in held else not is_waiting)
    ]
    staying = {*kept, *(held[source] for source in wanted.keys() & held.keys())}
    own = (found for found in supply.local.get(inputs.cluster, ()) if found.address_type == family)
    is_served = any(found.ready for found in present) or any(found.ready for found in own)
    deletes = [found for found in present if found not in staying]
    return SliceChanges(writes=writes, deletes=deletes, awaits_others=is_served and not has_others)


def _is_own(inputs: ConsumerInputs, provider: str) -> bool:
    return provider == inputs.cluster and inputs.route is not None and inputs.route.joins_local


def _is_expired(inputs: ConsumerInputs, provider: str) -> bool:
    offer = inputs.supply.offers.get(provider)
    return (offer.state if offer else inputs.unsettled.get(provider)) is ProviderState.EXPIRED


def _is_dropped(inputs: ConsumerInputs, provider: str) -> bool:
    """Whether the route no longer names the provider, though nothing forbids its endpoints."""
    return provider not in inputs.supply.offers and provider not in inputs.excluded


def _is_unknown(inputs: ConsumerInputs, provider: str) -> bool:
    """Whether the provider's slices stay as they are. A dropped one waits for its successor to load."""
    if offer := inputs.supply.offers.get(provider):
        return offer.slices is None and offer.state is not ProviderState.EXCLUDED
    return provider in inputs.unsettled or (inputs.supply.is_loading and _is_dropped(inputs, provider))


def _wanted(
    inputs: ConsumerInputs, offers: Mapping[str, Offer], family: str, *, withdraws: bool
) -> dict[SliceSource, WantedSlice]:
    if inputs.route is None or family not in inputs.route.consumers[inputs.cluster].families:
        return {}
    slices = (
        _for_consumer(inputs, inputs.route, name, found, offer.leaving if withdraws else ())
        for name, offer in offers.items()
        for found in offer.published
        if found.address_type == family
    )
    return {found.source: found for found in slices}


def _for_consumer(
    inputs: ConsumerInputs, route: ServiceRoute, name: str, found: ProvidedSlice, leaving: Collection[str]
) -> WantedSlice:
    provider, consumer = route.providers[name], route.consumers[inputs.cluster]
    owners: tuple[OwnerReference, ...] = (consumer.owner,) if consumer.owner else ()
    if consumer.waiting:
        owners = next((held.owners for held in inputs.held), owners)
    ports = found.ports
    if (names := provider.ports) is not None:
        ports = tuple(replace(port, name=names[port.name]) for port in ports if port.name in names)
    # A name must not depend on which pods are running, or at a restart it would pass to another's pod.
    suffix = "" if route.keeps_hostnames or len(route.providers) == 1 else name
    return WantedSlice(
        key=route.key,
        source=SliceSource(name, found.name, found.address_type),
        name_prefix=route.name_prefix,
        labels={**route.labels, **provider.labels, RELAYED_BY: inputs.hub_id},
        owners=owners,
        ports=ports,
        endpoints=found.sent(at_home=name == inputs.cluster, suffix=suffix, leaving=leaving),
    )


def _differs(wanted: WantedSlice, held: HeldSlice) -> bool:
    return (wanted.fingerprint, wanted.owners) != (held.fingerprint, held.owners)
