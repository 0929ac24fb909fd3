"""What a route's providers have to offer at one moment. It is worked out once for all consumers."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from navarch.api.services.sharing import ProviderState
from navarch.planner.services.slices import ProvidedSlice

MAX_ENDPOINTS, MAX_SLICES = 10_000, 500
"""Of one Service on one provider. Consumers get the first so many."""


@dataclass(frozen=True, kw_only=True)
class Offer:
    """What is known of one provider's endpoints."""

    state: ProviderState = ProviderState.PUBLISHING
    message: str = ""
    slices: Sequence[ProvidedSlice] | None = None
    """The last that were read. None if there are none, so that consumers keep what they have."""
    leaving: frozenset[str] = frozenset()
    """The UIDs of pods that are about to be removed."""

    @cached_property
    def published(self) -> list[ProvidedSlice]:
        """The slices that have endpoints, within the limits."""
        room, published = MAX_ENDPOINTS, []
        for found in self._filled[:MAX_SLICES]:
            if (room := room - len(found.endpoints)) >= 0:
                published.append(found)
        return published

    @property
    def is_over_limit(self) -> bool:
        return len(self.published) < len(self._filled)

    @cached_property
    def _filled(self) -> list[ProvidedSlice]:
        return sorted((found for found in self.slices or () if found.endpoints), key=lambda found: found.name)


@dataclass(frozen=True, kw_only=True)
class Supply:
    """All providers' offers, by cluster."""

    offers: Mapping[str, Offer] = field(default_factory=dict)
    local: Mapping[str, Sequence[ProvidedSlice]] = field(default_factory=dict)
    """Each consumer's own slices, where the route's join them."""

    @cached_property
    def publishers(self) -> dict[str, Offer]:
        """The providers with endpoints. Often all clusters are providers, and few have pods."""
        return {name: offer for name, offer in self.offers.items() if offer.published}

    @cached_property
    def is_loading(self) -> bool:
        return any(offer.state is ProviderState.LOADING for offer in self.offers.values())

    @cached_property
    def ambiguous_hostnames(self) -> frozenset[str]:
        """Those that more than one cluster has, as the pods of a StatefulSet do."""
        owned = ({name for found in slices for name in found.hostnames} for _, slices in self.by_cluster())
        counts = Counter(name for names in owned for name in names)
        return frozenset(name for name, count in counts.items() if count > 1)

    def local_ready(self, consumer: str) -> int:
        """How many of the consumer's own endpoints are ready, and stay."""
        leaving = self.offers[consumer].leaving if consumer in self.offers else ()
        endpoints = (endpoint for found in self.local.get(consumer, ()) for endpoint in found.endpoints)
        return sum(endpoint.is_ready and endpoint.pod_uid not in leaving for endpoint in endpoints)

    def by_cluster(self) -> Iterator[tuple[str, Sequence[ProvidedSlice]]]:
        yield from ((name, offer.published) for name, offer in self.publishers.items())
        yield from ((name, slices) for name, slices in self.local.items() if name not in self.publishers)
