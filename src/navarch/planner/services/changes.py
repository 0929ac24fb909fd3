"""Decides which slices of one route to write and delete on one consumer."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from navarch.api.model import OwnerReference
from navarch.api.services.sharing import ProviderState
from navarch.api.services.slices import RELAYED_BY
from navarch.planner.services.routes import ServiceRoute
from navarch.planner.services.slices import HeldSlice, SliceSource, WantedSlice
from navarch.planner.services.supply import Offer, Supply


@dataclass(frozen=True, kw_only=True)
class SliceChanges:
    """What to do on a consumer, in this order."""

    writes: list[tuple[WantedSlice, HeldSlice | None]] = field(default_factory=list)
    """Each slice to write, with the one that it replaces. Those that gain ready endpoints come first."""
    deletes: list[HeldSlice] = field(default_factory=list)
    has_others: bool = False
    """Whether the consumer holds a ready endpoint that is neither expired nor leaving."""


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


def plan_slices(inputs: ConsumerInputs) -> SliceChanges:
    """Makes before it breaks: endpoints that may still work go only once the consumer holds others."""
    supply, held = inputs.supply, {found.source: found for found in inputs.held}
    offers = {name: offer for name, offer in supply.publishers.items() if not _is_own(inputs, name)}
    kept = [found for found in inputs.held if _is_unknown(inputs, found.source.provider)]
    lasting = _wanted(
        inputs, {name: offer for name, offer in offers.items() if not _is_expired(inputs, name)}
    )
    lasting_kept = [found for found in kept if not _is_expired(inputs, found.source.provider)]

    has_fixed = bool(supply.local_ready(inputs.cluster)) or any(found.ready for found in lasting_kept)
    coming = [source for source, found in lasting.items() if found.endpoints.ready]
    has_others = has_fixed or any(source in held and held[source].ready for source in coming)
    if has_others:
        wanted, kept = lasting, lasting_kept
    else:
        wanted = _wanted(inputs, offers, withdraws=False)
        if coming:
            wanted = {
                source: found for source, found in wanted.items() if source in lasting or source in held
            }

    is_waiting = bool(inputs.route and inputs.route.consumers[inputs.cluster].waiting)
    writes = [
        (found, held.get(source))
        for source, found in wanted.items()
        if (_differs(inputs, found, held[source]) if source in held else not is_waiting)
    ]
    writes.sort(key=lambda write: (write[1].ready if write[1] else 0) - write[0].endpoints.ready)
    staying = {*kept, *(held[source] for source in wanted.keys() & held.keys())}
    deletes = [found for found in inputs.held if found not in staying]
    return SliceChanges(writes=writes, deletes=deletes, has_others=has_others)


def _is_own(inputs: ConsumerInputs, provider: str) -> bool:
    return provider == inputs.cluster and inputs.route is not None and inputs.route.joins_local


def _is_expired(inputs: ConsumerInputs, provider: str) -> bool:
    offer = inputs.supply.offers.get(provider)
    return (offer.state if offer else inputs.unsettled.get(provider)) is ProviderState.EXPIRED


def _is_unknown(inputs: ConsumerInputs, provider: str) -> bool:
    """Whether the provider's slices stay as they are. A dropped one waits for its successor to load."""
    if (offer := inputs.supply.offers.get(provider)) is None:
        return provider in inputs.unsettled or inputs.supply.is_loading
    return offer.slices is None and offer.state is not ProviderState.EXCLUDED


def _wanted(
    inputs: ConsumerInputs, offers: Mapping[str, Offer], *, withdraws: bool = True
) -> dict[SliceSource, WantedSlice]:
    slices = (found for name, offer in offers.items() for found in _slices_of(inputs, name, offer, withdraws))
    return {found.source: found for found in slices}


def _slices_of(inputs: ConsumerInputs, name: str, offer: Offer, withdraws: bool) -> Iterator[WantedSlice]:
    assert inputs.route
    route, supply = inputs.route, inputs.supply
    provider, consumer = route.providers[name], route.consumers[inputs.cluster]
    owners: tuple[OwnerReference, ...] = (consumer.owner,) if consumer.owner else ()
    if consumer.waiting:
        owners = next((found.owners for found in inputs.held), owners)
    ambiguous = () if route.keeps_hostnames else supply.ambiguous_hostnames
    for found in offer.published:
        if found.address_type not in consumer.families:
            continue
        ports = found.ports
        if (names := provider.ports) is not None:
            ports = tuple(replace(port, name=names[port.name]) for port in ports if port.name in names)
        leaving = offer.leaving if withdraws else ()
        yield WantedSlice(
            key=route.key,
            source=SliceSource(name, found.name, found.address_type),
            name_prefix=route.name_prefix,
            labels={**route.labels, **provider.labels, RELAYED_BY: inputs.hub_id},
            owners=owners,
            ports=ports,
            endpoints=found.sent(name, at_home=name == inputs.cluster, ambiguous=ambiguous, leaving=leaving),
        )


def _differs(inputs: ConsumerInputs, wanted: WantedSlice, held: HeldSlice) -> bool:
    assert inputs.route
    if not inputs.route.keeps_hostnames and inputs.supply.is_loading and _has_hostnames(inputs, wanted):
        return False  # Which hostnames are ambiguous is not known yet.
    return (wanted.fingerprint, wanted.owners) != (held.fingerprint, held.owners)


def _has_hostnames(inputs: ConsumerInputs, wanted: WantedSlice) -> bool:
    return any(found.hostnames for found in inputs.supply.offers[wanted.source.provider].published)
