"""Listen and advertise addresses, as given in flags."""

import re
import socket
from typing import NamedTuple, Self

from navarch.errors import NavarchError

# Brackets may hold IPv4 too, so that `[$(POD_IP)]:PORT` suits a pod of either family.
_ADDRESS = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?))(?::([0-9]{1,5}))?")
_THIS_MACHINE = ("127.0.0.1", "0.0.0.0", "::1", "::")


class Address(NamedTuple):
    """A host and a port."""

    host: str
    port: int = 0
    """Zero leaves the choice open."""

    @classmethod
    def parse(cls, text: str, flag: str) -> Self:
        if not (found := _ADDRESS.fullmatch(text.lower())) or int(found[3] or 0) >= 2**16:
            raise NavarchError(f"{flag} must be HOST or HOST:PORT, not {text!r}")
        return cls(found[1] or found[2], int(found[3] or 0))

    @classmethod
    def parse_with_port(cls, text: str | None, flag: str) -> Self | None:
        """None for a flag that was not given."""
        if not text:
            return None
        if not (address := cls.parse(text, flag)).port:
            raise NavarchError(f"{flag} must be HOST:PORT, not {text!r}")
        return address

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


LOOPBACK = Address("127.0.0.1")
BACKLOG = 4096
"""How many connections may wait to be accepted. Every agent can dial at once."""


def listen(address: Address, last_port: int) -> socket.socket:
    """Opens a listening socket. With no port given, the last one is used again unless it is taken."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server((address.host, address.port or last_port), family=family)
    except OSError as error:
        if last_port and not address.port:
            return listen(address, 0)
        raise NavarchError(f"the gateway cannot listen on {address.host}: {error.strerror}") from None


def advertised(bound: Address, wanted: Address | None) -> Address:
    if wanted:
        return Address(wanted.host, wanted.port or bound.port)
    return Address("localhost", bound.port) if bound.host in _THIS_MACHINE else bound
