"""Describes a route for conditions and screens: each cluster's state, and why a consumer has no endpoints."""

from collections.abc import Collection, Iterator, Mapping, Sequence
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
from navarch.planner.services.slices import HeldSlice
from navarch.planner.services.supply import MAX_ENDPOINTS, MAX_SLICES, Offer, Supply, count_pods

_MAX_OVERLAPS = 3


class Receipt(NamedTuple):
    """How writing to one consumer has gone."""

    state: ConsumerState
    message: str = ""
    held: Collection[HeldSlice] | None = None


def describe_route(
    route: ServiceRoute,
    supply: Supply,
    receipts: Mapping[str, Receipt],
    ranges: Mapping[str, Sequence[PodRange]],
    collision: str = "",
) -> SharedService:
    """`collision` is what `find_collision` has said of late."""
    providers = tuple(_provider(name, offer) for name, offer in sorted(supply.offers.items()))
    ready = {found.cluster for found in providers if found.ready}
    consumers = []
    for name, (state, message, held) in sorted(receipts.items()):
        own = supply.local.get(name, ())
        # Kubernetes keeps a slice, if only an empty one, for each family of a Service that has a selector.
        families = {found.address_type for found in own} or set(route.consumers[name].families)
        sizes = ((found.source.address_type, found.ready) for found in held or ())
        count = None if held is None else count_pods(size for size in sizes if size[0] in families)
        local = count_pods((found.address_type, found.ready) for found in own)
        has_none = not local and (count == 0 or state is ConsumerState.EXCLUDED)
        why = (message or _why_none(supply, families, ready)) if has_none else ""
        consumers.append(
            ConsumerStatus(cluster=name, state=state, message=message, ready=count, local=local, why_none=why)
        )
    consumers += (
        ConsumerStatus(cluster=name, state=ConsumerState.EXCLUDED, ready=0, why_none=why)
        for name, why in sorted(route.bystanders.items())
    )
    overlapping = list(islice(overlaps(ranges, supply.offers.keys()), _MAX_OVERLAPS))
    return SharedService(
        origin=route.key.origin,
        namespace=route.key.namespace,
        name=route.key.name,
        cluster_set=route.key.cluster_set,
        providers=providers,
        consumers=tuple(consumers),
        warnings=(*route.notes, *_omissions(supply), *(overlapping or filter(None, [collision]))),
    )


def _provider(name: str, offer: Offer) -> ProviderStatus:
    is_known = offer.slices is not None
    return ProviderStatus(
        cluster=name,
        state=offer.state,
        message=offer.message,
        ready=count_pods((it.address_type, it.ready) for it in offer.published) if is_known else None,
        total=count_pods((it.address_type, len(it.endpoints)) for it in offer.published)
        if is_known
        else None,
    )


def _why_none(supply: Supply, families: set[str], ready: set[str]) -> str:
    if not supply.offers:
        return "no cluster provides the Service"
    if ready:
        offered = {found.address_type for name in ready for found in supply.offers[name].published}
        if not offered & families:
            return f"the providers have only {' and '.join(sorted(offered))} endpoints, which it cannot use"
        return "the endpoints are on their way"
    alike: dict[str, list[str]] = {}
    for name, offer in sorted(supply.offers.items()):
        alike.setdefault(_lack(offer), []).append(name)
    if len(alike) == 1 and offer.state is ProviderState.PUBLISHING:
        return min(alike)
    return "; ".join(f"{name_some(names)}: {lack}" for lack, names in alike.items())


def _lack(offer: Offer) -> str:
    if offer.state is not ProviderState.PUBLISHING:
        return offer.message
    if offer.published:
        return "no pod of the Service is ready"
    if any(found.endpoints for found in offer.slices or ()):
        return "the pods have none of the ports that are shared"
    is_refused = any(found.refused for found in offer.slices or ())
    return "every address is refused" if is_refused else "no pod backs the Service"


def _omissions(supply: Supply) -> Iterator[str]:
    for name, offer in sorted(supply.offers.items()):
        if refused := sorted({kind for found in offer.slices or () for kind in found.refused}):
            yield f"{name} lists {' and '.join(refused)} addresses, which are refused"
        if any(found.is_over_limit for found in offer.slices or ()):
            yield f"{name} has over {MAX_ENDPOINTS:,} endpoints or {MAX_SLICES} slices; the rest is left out"


def find_collision(supply: Supply) -> str:
    """Finds an overlap by the pods themselves, since many networks ignore a node's podCIDRs."""
    owners: dict[str, str] = {}
    clusters = {**supply.local, **{name: offer.published for name, offer in supply.publishers.items()}}
    for cluster in sorted(clusters):
        pods = (endpoint for found in clusters[cluster] for endpoint in found.endpoints if endpoint.pod_uid)
        for address in (address for endpoint in pods for address in endpoint.addresses):
            other = owners.setdefault(address, cluster)
            if other != cluster and (other in supply.offers or cluster in supply.offers):
                return (
                    f"the pod ranges of {other} and {cluster} overlap: their pods have had the same address"
                )
    return ""
