"""A TCP relay on loopback that behaves as a long and narrow link."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field

_CHUNK_BYTES = 2**14
_BUFFER_SECONDS = 0.25
"""A sender is held back once this much waits for the link."""


@dataclass
class _Direction:
    free_at: float = 0
    carried: int = 0


@dataclass
class Link:
    """All its connections share its bandwidth, which is the same in each direction. It loses nothing."""

    round_trip_seconds: float
    bytes_per_second: float
    up: _Direction = field(default_factory=_Direction)
    down: _Direction = field(default_factory=_Direction)

    async def connect(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, port: int) -> None:
        with closing(writer), suppress(OSError):
            await asyncio.sleep(self.round_trip_seconds)  # TCP's handshake.
            from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
            with closing(to_server):
                await asyncio.gather(
                    self._carry(reader, to_server, self.up), self._carry(from_server, writer, self.down)
                )

    async def _carry(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, way: _Direction) -> None:
        on_the_way = asyncio.Queue[tuple[float, bytes]]()
        await asyncio.gather(self._send(source, on_the_way, way), _arrive(on_the_way, sink))

    async def _send(
        self, source: asyncio.StreamReader, on_the_way: asyncio.Queue[tuple[float, bytes]], way: _Direction
    ) -> None:
        clock = asyncio.get_running_loop().time
        with suppress(OSError):
            while chunk := await source.read(_CHUNK_BYTES):
                way.free_at = max(way.free_at, clock()) + len(chunk) / self.bytes_per_second
                way.carried += len(chunk)
                on_the_way.put_nowait((way.free_at + self.round_trip_seconds / 2, chunk))
                if (excess := way.free_at - clock() - _BUFFER_SECONDS) > 0:
                    await asyncio.sleep(excess)
        on_the_way.put_nowait((clock() + self.round_trip_seconds / 2, b""))


async def _arrive(on_the_way: asyncio.Queue[tuple[float, bytes]], sink: asyncio.StreamWriter) -> None:
    with closing(sink):
        while True:
            due, chunk = await on_the_way.get()
            await asyncio.sleep(due - asyncio.get_running_loop().time())
            if not chunk or sink.is_closing():
                return
            sink.write(chunk)


@asynccontextmanager
async def relay(port: Callable[[], int], link: Callable[[], Link]) -> AsyncIterator[str]:
    """Yields a URL that leads to the port. Both arguments are asked for each new connection."""
    connections: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(task := asyncio.create_task(link().connect(reader, writer, port())))
        task.add_done_callback(connections.discard)

    with closing(await asyncio.start_server(accept, "127.0.0.1", 0)) as server:
        try:
            yield f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            for task in connections:
                task.cancel()
