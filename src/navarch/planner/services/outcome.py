"""Describes a route for conditions and screens: each cluster's state, and why a consumer has no endpoints."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from navarch.api.services.sharing import (
    ConsumerState,
    ConsumerStatus,
    ProviderState,
    ProviderStatus,
    SharedService,
)
from navarch.objects.text import name_some
from navarch.planner.services.addresses import PodRange, overlaps
from navarch.planner.services.routes import ServiceRoute
from navarch.planner.services.supply import MAX_ENDPOINTS, MAX_SLICES, Offer, Supply

_MAX_OVERLAPS = 3


class Receipt(NamedTuple):
    """How writing to one consumer has gone."""

    state: ConsumerState
    message: str = ""
    ready: int | None = None


def describe_route(
    route: ServiceRoute,
    supply: Supply,
    receipts: Mapping[str, Receipt],
    ranges: Mapping[str, Sequence[PodRange]],
) -> SharedService:
    providers = tuple(_provider(name, offer) for name, offer in sorted(supply.offers.items()))
    ready = {found.cluster for found in providers if found.ready}
    consumers = []
    for name, (state, message, count) in sorted(receipts.items()):
        local = sum(found.ready for found in supply.local.get(name, ()))
        has_none = not local and (count == 0 or state is ConsumerState.EXCLUDED)
        why = (message or _why_none(route, supply, name, ready)) if has_none else ""
        consumers.append(
            ConsumerStatus(cluster=name, state=state, message=message, ready=count, local=local, why_none=why)
        )
    overlapping = list(islice(overlaps(ranges, supply.offers.keys()), _MAX_OVERLAPS))
    return SharedService(
        origin=route.key.origin,
        namespace=route.key.namespace,
        name=route.key.name,
        cluster_set=route.key.cluster_set,
        providers=providers,
        consumers=tuple(consumers),
        warnings=(*route.notes, *_omissions(supply), *(overlapping or islice(_shared_addresses(supply), 1))),
    )


def _provider(name: str, offer: Offer) -> ProviderStatus:
    is_known = offer.slices is not None
    return ProviderStatus(
        cluster=name,
        state=offer.state,
        message=offer.message,
        ready=sum(found.ready for found in offer.published) if is_known else None,
        total=sum(len(found.endpoints) for found in offer.published) if is_known else None,
    )


def _why_none(route: ServiceRoute, supply: Supply, consumer: str, ready: set[str]) -> str:
    if not supply.offers:
        return "no cluster provides the Service"
    if ready:
        families = route.consumers[consumer].families
        offered = {found.address_type for name in ready for found in supply.offers[name].published}
        if not offered & families:
            return f"the providers have only {' and '.join(sorted(offered))} endpoints, which it cannot use"
        return "the endpoints are on their way"
    alike: dict[str, list[str]] = {}
    for name, offer in sorted(supply.offers.items()):
        alike.setdefault(_lack(offer), []).append(name)
    return "; ".join(f"{name_some(names)}: {lack}" for lack, names in alike.items())


def _lack(offer: Offer) -> str:
    if offer.state is not ProviderState.PUBLISHING:
        return offer.message
    if offer.published:
        return "no pod of the Service is ready"
    is_refused = any(found.refused for found in offer.slices or ())
    return "every address is refused" if is_refused else "no pod backs the Service"


def _omissions(supply: Supply) -> Iterator[str]:
    for name, offer in sorted(supply.offers.items()):
        if refused := sorted({kind for found in offer.slices or () for kind in found.refused}):
            yield f"{name} lists {' and '.join(refused)} addresses, which are refused"
        if offer.is_over_limit:
            yield f"{name} has over {MAX_ENDPOINTS:,} endpoints or {MAX_SLICES} slices; the rest is left out"


def _shared_addresses(supply: Supply) -> Iterator[str]:
    """Finds overlaps by the pods themselves, since many networks ignore a node's podCIDRs."""
    owners: dict[str, str] = {}
    for cluster, slices in sorted(supply.by_cluster(), key=lambda entry: entry[0]):
        pods = (endpoint for found in slices for endpoint in found.endpoints if endpoint.pod_uid)
        for address in (address for endpoint in pods for address in endpoint.addresses):
            other = owners.setdefault(address, cluster)
            if other != cluster and (other in supply.offers or cluster in supply.offers):
                yield f"the pod ranges of {other} and {cluster} overlap: pods of both have the same address"
