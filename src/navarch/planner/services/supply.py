"""What a route's providers have to offer at one moment. It is worked out once for all consumers."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from navarch.api.services.sharing import ProviderState
from navarch.planner.services.slices import ProvidedSlice

MAX_ENDPOINTS, MAX_SLICES = 10_000, 500
"""Of one Service on one provider."""


class SliceBudget:
    """Keeps one Service's slices on one provider within the limits, as they are read."""

    def __init__(self) -> None:
        self._sizes: dict[str, int] = {}

    def admit(self, found: ProvidedSlice) -> ProvidedSlice:
        """The slice, without its endpoints if there is no room for them."""
        self.release(found.name)
        if not (size := len(found.endpoints)):
            return found
        if len(self._sizes) >= MAX_SLICES or sum(self._sizes.values()) + size > MAX_ENDPOINTS:
            return replace(found, endpoints=(), is_over_limit=True)
        self._sizes[found.name] = size
        return found

    def release(self, name: str) -> None:
        self._sizes.pop(name, None)


@dataclass(frozen=True, kw_only=True)
class Offer:
    """What is known of one provider's endpoints."""

    state: ProviderState = ProviderState.PUBLISHING
    message: str = ""
    slices: Sequence[ProvidedSlice] | None = None
    """The last that were read. None if they never were, so that consumers keep what they have."""
    ports: Collection[str] | None = None
    """The names of the ports to publish. None is all."""
    leaving: frozenset[str] = frozenset()
    """The UIDs of pods that are about to be removed."""

    @cached_property
    def published(self) -> list[ProvidedSlice]:
        """The slices that are of use to a consumer. Without a port, only DNS has a use for one."""
        return [
            found
            for found in self.slices or ()
            if found.endpoints
            and (self.ports is None or found.is_headless or any(it.name in self.ports for it in found.ports))
        ]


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

    def has_local(self, consumer: str, family: str) -> bool:
        """Whether one of the consumer's own endpoints is ready, and stays."""
        leaving = self.offers[consumer].leaving if consumer in self.offers else ()
        slices = (found for found in self.local.get(consumer, ()) if found.address_type == family)
        return any(it.is_ready and it.pod_uid not in leaving for found in slices for it in found.endpoints)


def count_pods(counts: Iterable[tuple[str, int]]) -> int:
    """Adds up slices' counts, given with their IP family. A pod that has both families counts once."""
    by_family = Counter[str]()
    for family, count in counts:
        by_family[family] += count
    return max(by_family.values(), default=0)
