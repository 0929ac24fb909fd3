"""A standby passes the gateway's connections to the leader.

It copies bytes and nothing else, so TLS runs from the API server to the leader, which sees the API server's
own certificate. A standby needs no trust of its own.
"""

import asyncio
import contextlib
import socket

from navarch.errors import NavarchError
from navarch.kube.runtime.address import BACKLOG, Address, listen
from navarch.kube.runtime.lease import Lease

_CONNECT_TIMEOUT_SECONDS = 3.0
_CHUNK_BYTES = 2**16
_POLL_SECONDS = 0.25


async def relay_to_leader(address: Address, lease: Lease) -> None:
    """Relays while another replica leads. With no fixed port, the API server would not find a standby."""
    if not address.port:
        return
    while True:
        if _is_led_from_elsewhere(lease):
            with contextlib.suppress(NavarchError):  # Another standby on this machine has the port.
                await _serve(listen(address, 0), lease)
        await asyncio.sleep(_POLL_SECONDS)


def _is_led_from_elsewhere(lease: Lease) -> bool:
    """Whether there is a leader at another address. One with this process's address needs the port."""
    return lease.leader_address not in ("", lease.address)


async def _serve(listener: socket.socket, lease: Lease) -> None:
    connections: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(task := asyncio.create_task(_relay(reader, writer, lease)))
        task.add_done_callback(connections.discard)

    server = await asyncio.start_server(accept, sock=listener, backlog=BACKLOG)
    try:
        while _is_led_from_elsewhere(lease):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
    finally:
        server.close()
        for task in list(connections):
            task.cancel()


async def _relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, lease: Lease) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError, NavarchError):
        if not _is_led_from_elsewhere(lease):
            return
        leader = Address.parse(lease.leader_address, "the leader's address")
        connecting = asyncio.open_connection(*leader)
        async with asyncio.timeout(_CONNECT_TIMEOUT_SECONDS):
            from_leader, to_leader = await connecting
        with contextlib.closing(to_leader):
            await asyncio.gather(_copy(reader, to_leader), _copy(from_leader, writer))


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.closing(sink), contextlib.suppress(OSError):
        while chunk := await source.read(_CHUNK_BYTES):
            sink.write(chunk)
            await sink.drain()
