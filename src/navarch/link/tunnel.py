"""Byte streams over a link. Each ends in a local socket, so both sides use an ordinary HTTP library."""

import asyncio
import contextlib
import itertools
import socket
from collections.abc import Awaitable, Callable

from navarch.link.channel import Channel
from navarch.link.codec import LinkError
from navarch.link.messages import Close, Credit, Data, Open, StreamMessage

WINDOW = 256 * 2**10
"""How much of one stream may be on its way. A reader that stalls holds up no other."""
_MAX_STREAMS = 2048
_CHUNK_BYTES = 32 * 2**10


class _Stream:
    def __init__(self, number: int, channel: Channel) -> None:
        self._number, self._channel = number, channel
        self._arrived: asyncio.Queue[bytes] = asyncio.Queue()
        self._credit = self._window = WINDOW
        self._credited = asyncio.Event()

    def receive(self, message: Data | Credit | Close) -> None:
        if isinstance(message, Credit):
            self._credit += message.size
            self._credited.set()
        elif isinstance(message, Close):
            self._arrived.put_nowait(b"")
        elif len(message.data) > self._window:
            raise LinkError("the other end sent more than a stream's window")
        elif message.data:
            self._window -= len(message.data)
            self._arrived.put_nowait(message.data)

    async def run(self, end: socket.socket) -> None:
        """Copies both ways until either side closes, and what it had sent has been passed on."""
        reader, writer = await asyncio.open_connection(sock=end)
        pumps = asyncio.create_task(self._send(reader)), asyncio.create_task(self._deliver(writer))
        try:
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for pump in pumps:
                pump.cancel()
            writer.close()
            self._channel.send(Close(self._number))

    async def _send(self, reader: asyncio.StreamReader) -> None:
        with contextlib.suppress(OSError):
            while True:
                while self._credit <= 0:
                    self._credited.clear()
                    await self._credited.wait()
                if not (data := await reader.read(min(_CHUNK_BYTES, self._credit))):
                    return
                self._credit -= len(data)
                await self._channel.send_bulk(Data(self._number, data))

    async def _deliver(self, writer: asyncio.StreamWriter) -> None:
        passed_on = 0
        with contextlib.suppress(OSError):
            while (data := await self._arrived.get()) and not writer.is_closing():
                writer.write(data)
                await writer.drain()
                if (passed_on := passed_on + len(data)) >= WINDOW // 4:
                    self._channel.send(Credit(self._number, passed_on))
                    self._window, passed_on = self._window + passed_on, 0


class Tunnel:
    """Multiplexes connections over a channel. The hub dials, and the agent's `serve` takes each socket."""

    def __init__(
        self, channel: Channel, serve: Callable[[socket.socket], Awaitable[object]] | None = None
    ) -> None:
        self._channel, self._serve = channel, serve
        self._streams: dict[int, tuple[_Stream, asyncio.Task[None]]] = {}
        self._numbers = itertools.count()
        self._closed = False

    async def dial(self) -> socket.socket:
        if self._closed or len(self._streams) >= _MAX_STREAMS:
            why = "is down" if self._closed else f"already carries {_MAX_STREAMS} connections"
            raise ConnectionAbortedError(0, f"the agent's link {why}")
        number = next(self._numbers)
        near = self._start(number)
        self._channel.send(Open(number))
        return near

    async def receive(self, message: StreamMessage) -> None:
        if not isinstance(message, Open):
            if message.stream in self._streams:
                self._streams[message.stream][0].receive(message)
        elif self._serve is None or message.stream in self._streams:
            raise LinkError("the other end may not open that stream")
        else:
            try:
                await self._serve(self._start(message.stream))
            except OSError:  # Out of file descriptors, which is no reason to drop the link.
                self._channel.send(Close(message.stream))

    def close(self) -> None:
        self._closed = True
        for _, task in self._streams.values():
            task.cancel()

    def _start(self, number: int) -> socket.socket:
        near, far = socket.socketpair()
        near.setblocking(False)
        stream = _Stream(number, self._channel)
        task = asyncio.create_task(stream.run(far))
        task.add_done_callback(lambda _: self._streams.pop(number))
        self._streams[number] = stream, task
        return near
