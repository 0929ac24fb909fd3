"""Gives each member address ranges of its own, and each of its pods an address."""

from ipaddress import IPv4Network

from navarch.errors import NavarchError

_FIRST_SERVICE_OCTET, _PAST_SERVICE_OCTETS = 96, 200


def service_range(number: int) -> IPv4Network:
    return IPv4Network(f"10.{_FIRST_SERVICE_OCTET + number}.0.0/16")


def pod_range(number: int) -> IPv4Network:
    """10.N.0.0/16 for member N. In the largest fleets, the last ranges skip those of Services."""
    octet = number if number < _FIRST_SERVICE_OCTET else number - _FIRST_SERVICE_OCTET + _PAST_SERVICE_OCTETS
    return IPv4Network(f"10.{octet}.0.0/16")


class PodAddresses:
    """Hands out a range's addresses in turn, so that no two pods share one and none is reused soon."""

    def __init__(self, network: IPv4Network) -> None:
        self._network, self._last = network, 0
        self._by_uid: dict[str, str] = {}
        self._taken: set[str] = set()

    def reserve(self, uid: str, address: str) -> None:
        """Notes an address that a pod has already, perhaps from before a restart."""
        self.release(uid)
        self._by_uid[uid] = address
        self._taken.add(address)

    def release(self, uid: str) -> None:
        self._taken.discard(self._by_uid.pop(uid, ""))

    def assign(self, uid: str) -> str:
        if uid not in self._by_uid:
            self.reserve(uid, self._next_free())
        return self._by_uid[uid]

    def _next_free(self) -> str:
        hosts = self._network.num_addresses - 2
        for _ in range(hosts):
            self._last = self._last % hosts + 1
            if (address := str(self._network[self._last])) not in self._taken:
                return address
        raise NavarchError(f"every pod address in {self._network} is taken")
