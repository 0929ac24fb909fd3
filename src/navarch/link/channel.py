"""Messages over one WebSocket: batched, in order of importance, and no faster than the socket drains."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from typing import Any

import aiohttp
from aiohttp import web

from navarch.link import codec
from navarch.link.codec import LinkError
from navarch.link.messages import Message

_HEARTBEAT_SECONDS, _SILENCE_TIMEOUT_SECONDS = 5.0, 20.0
_BATCH_BYTES, _TUNNEL_BYTES = 256 * 2**10, 64 * 2**10
_LINGER_SECONDS = 0.02


class Channel:
    """One end of a link. It sends control messages first, then the outbox, then tunnel data."""

    def __init__(
        self,
        socket: web.WebSocketResponse | aiohttp.ClientWebSocketResponse,
        throttle: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`throttle` is awaited before each batch of messages, in either direction."""
        self.outbox: Callable[[], Iterator[bytes]] = lambda: iter(())
        """Asked for encoded messages whenever there is room. What waits in it can still be superseded."""
        self.sent = self.received = 0
        self._socket, self._throttle = socket, throttle
        self._loop = asyncio.get_running_loop()
        self._control: deque[bytes] = deque()
        self._bulk: deque[tuple[bytes, asyncio.Future[None]]] = deque()
        self._inbox: deque[Message] = deque()
        self._due = asyncio.Event()
        self._lingering = False
        self._sent_at = self._loop.time()

    def send(self, message: Message) -> None:
        self._control.append(codec.encode(message))
        self._due.set()

    async def send_bulk(self, message: Message) -> None:
        """Sends tunnel data, which has a share of each frame: it neither starves the rest nor is starved."""
        taken = self._loop.create_future()
        self._bulk.append((codec.encode(message), taken))
        self._due.set()
        await taken

    def wake(self, *, urgent: bool = False) -> None:
        """Notes that the outbox has messages. They go at once on a quiet link, and batched on a busy one."""
        if urgent or self._loop.time() - self._sent_at > _LINGER_SECONDS:
            self._due.set()
        elif not self._lingering:
            self._lingering = True
            self._loop.call_later(_LINGER_SECONDS, self._due.set)

    async def receive(self) -> Message:
        while not self._inbox:
            try:
                frame = await self._socket.receive(_SILENCE_TIMEOUT_SECONDS)
            except TimeoutError:
                raise LinkError(f"no heartbeat for {_SILENCE_TIMEOUT_SECONDS:g} s") from None
            if frame.type is not aiohttp.WSMsgType.BINARY:
                broken = frame.type in (aiohttp.WSMsgType.ERROR, aiohttp.WSMsgType.TEXT)
                raise LinkError("the connection broke" if broken else "the connection was closed")
            self.received += len(frame.data)
            self._inbox.extend(codec.decode(frame.data))
            if self._throttle and self._inbox:
                await self._throttle()
        return self._inbox.popleft()

    async def __aiter__(self) -> AsyncIterator[Message]:
        while True:
            yield await self.receive()

    async def carry(self, handler: Coroutine[Any, Any, None]) -> None:
        """Transmit for as long as the handler runs. Raises the LinkError that ends either."""
        try:
            async with asyncio.TaskGroup() as tasks:
                transmitting = tasks.create_task(self._transmit())
                await handler
                transmitting.cancel()
        except ExceptionGroup as errors:
            cause: Exception = errors
            while isinstance(cause, ExceptionGroup):
                cause = cause.exceptions[0]
            raise cause from None

    async def _transmit(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):  # An empty frame is the heartbeat.
                async with asyncio.timeout(_HEARTBEAT_SECONDS):
                    await self._due.wait()
            if self._throttle and self._due.is_set():
                await self._throttle()
            self._due.clear()
            self._lingering = False
            batch = self._batch()
            if not batch and self._loop.time() - self._sent_at < _HEARTBEAT_SECONDS / 2:
                continue
            data, self._sent_at = codec.frame(batch), self._loop.time()
            try:
                await self._socket.send_bytes(data)
            except (aiohttp.ClientError, OSError):
                raise LinkError("the connection broke") from None
            self.sent += len(data)
            await asyncio.sleep(0)

    def _batch(self) -> list[bytes]:
        batch = []
        for messages, room in (
            (self._priority_messages(), _BATCH_BYTES),
            (self._bulk_messages(), _TUNNEL_BYTES),
        ):
            for message in messages:
                batch.append(message)
                if (room := room - len(message)) <= 0:
                    self._due.set()
                    break
        return batch

    def _priority_messages(self) -> Iterator[bytes]:
        while self._control:
            yield self._control.popleft()
        yield from self.outbox()

    def _bulk_messages(self) -> Iterator[bytes]:
        while self._bulk and not self._control:  # A stream's data never overtakes its opening.
            message, taken = self._bulk.popleft()
            if not taken.done():
                taken.set_result(None)
                yield message
