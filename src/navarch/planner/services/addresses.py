"""Finds the addresses that may not pass between clusters, and pod ranges that overlap."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Address, IPv6Network, collapse_addresses, ip_address, ip_network
from typing import TypeAlias

PodRange: TypeAlias = IPv4Network | IPv6Network


def why_refused(address: str) -> str:
    """What kind of address it is, if on a consumer it would lead to something else than a remote pod."""
    try:
        parsed = ip_address(address)
    except ValueError:
        return "non-IP"
    if isinstance(parsed, IPv6Address):
        parsed = parsed.ipv4_mapped or parsed
    if parsed.is_loopback:
        return "loopback"
    if parsed.is_link_local:
        return "link-local"
    if parsed.is_unspecified:
        return "unspecified"
    return "multicast" if parsed.is_multicast else ""


def pod_ranges(cidrs: Iterable[str]) -> tuple[PodRange, ...]:
    """The fewest ranges that cover these nodes' podCIDRs."""
    found: list[PodRange] = []
    for cidr in cidrs:
        with suppress(ValueError):
            found.append(ip_network(cidr, strict=False))
    return (
        *collapse_addresses(network for network in found if isinstance(network, IPv4Network)),
        *collapse_addresses(network for network in found if isinstance(network, IPv6Network)),
    )


def overlaps(ranges: Mapping[str, Iterable[PodRange]], providers: Collection[str]) -> Iterator[str]:
    """Describes overlaps between a provider's pod ranges and another cluster's, once for a pair.

    Two ranges are nested or apart, so in order of address each need only be compared with the widest before.
    """
    ordered = sorted(
        (network.version, int(network.network_address), network.prefixlen, cluster, network)
        for cluster, networks in ranges.items()
        for network in networks
    )
    widest: dict[bool, tuple[str, PodRange]] = {}  # Of all clusters under False, and of providers under True.
    seen: set[frozenset[str]] = set()
    for *_, cluster, network in ordered:
        widest = {among: found for among, found in widest.items() if found[1].overlaps(network)}
        other = widest.get(cluster not in providers)
        if other and (pair := frozenset({cluster, other[0]})) not in seen:
            seen.add(pair)
            yield f"the pod ranges of {' and '.join(sorted(pair))} overlap in {network}"
        widest.setdefault(False, (cluster, network))
        if cluster in providers:
            widest.setdefault(True, (cluster, network))
