"""Messages over one WebSocket: batched, in order of importance, and no faster than the socket drains."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from typing import Any, Protocol

import aiohttp
from aiohttp import web

from navarch.link import codec
from navarch.link.codec import LinkError
from navarch.link.messages import Message

_HEARTBEAT_SECONDS, _SILENCE_TIMEOUT_SECONDS = 8.0, 20.0
_TICK_SECONDS = 0.5
"""Heartbeats go out on these ticks, and are answered at once. So a hub handles many links in one wake-up."""
_BATCH_BYTES, _TUNNEL_BYTES = 256 * 2**10, 64 * 2**10
_LINGER_SECONDS = 0.02


class LinkThrottle(Protocol):
    """Shares one process among many links."""

    @property
    def linger_seconds(self) -> float:
        """How much longer than usual a busy link collects messages for a frame."""

    async def admit(self, *, first: bool = False) -> None:
        """Returns when the link may handle a frame, in either direction. `first` skips the queue."""


class Channel:
    """One end of a link. It sends control messages first, then the outbox, then tunnel data."""

    def __init__(
        self,
        socket: web.WebSocketResponse | aiohttp.ClientWebSocketResponse,
        throttle: LinkThrottle | None = None,
    ) -> None:
        self.outbox: Callable[[], Iterable[bytes]] = tuple
        """Asked for encoded messages whenever there is room. What waits in it can still be superseded."""
        self.sent = self.received = 0
        self._socket, self._throttle = socket, throttle
        self._loop = asyncio.get_running_loop()
        self._control: deque[bytes] = deque()
        self._bulk: deque[tuple[bytes, asyncio.Future[None]]] = deque()
        self._inbox: deque[Message] = deque()
        self._due, self._heartbeat_due = asyncio.Event(), asyncio.Event()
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
        if urgent:
            self._due.set()
        elif not self._lingering:
            linger = _LINGER_SECONDS + (self._throttle.linger_seconds if self._throttle else 0)
            self._lingering = True
            self._loop.call_later(max(0, self._sent_at + linger - self._loop.time()), self._due.set)

    async def take_turn(self, *, first: bool = False) -> None:
        if self._throttle:
            await self._throttle.admit(first=first)

    async def receive(self) -> Message:
        while not self._inbox:
            try:
                frame = await self._socket.receive(_SILENCE_TIMEOUT_SECONDS)
            except TimeoutError:
                raise LinkError(f"no heartbeat for {_SILENCE_TIMEOUT_SECONDS:g} s") from None
            await self.take_turn()  # To end a link is work too, and all may end at once.
            if frame.type is not aiohttp.WSMsgType.BINARY:
                broken = frame.type in (aiohttp.WSMsgType.ERROR, aiohttp.WSMsgType.TEXT)
                raise LinkError("the connection broke" if broken else "the connection was closed")
            self.received += len(frame.data)
            self._inbox.extend(codec.decode(frame.data))
            if not self._inbox and self._is_quiet:
                self._heartbeat_due.set()
        return self._inbox.popleft()

    async def __aiter__(self) -> AsyncIterator[Message]:
        while True:
            yield await self.receive()

    async def carry(self, handler: Coroutine[Any, Any, None]) -> None:
        """Transmit for as long as the handler runs. Raises the LinkError that ends either."""
        self._schedule_heartbeat()
        try:
            async with asyncio.TaskGroup() as tasks:
                sending = [tasks.create_task(self._transmit()), tasks.create_task(self._send_heartbeats())]
                await handler
                for task in sending:
                    task.cancel()
        except ExceptionGroup as errors:
            raise _first_of(errors) from None
        finally:
            self._heartbeat.cancel()
            self._break_cycles()

    def _break_cycles(self) -> None:
        """Lets a link's memory go when it ends. A full collection is rare, and holds the event loop."""
        self.outbox = tuple
        if error := self._socket.exception():
            error.__traceback__ = None

    @property
    def _is_quiet(self) -> bool:
        return self._loop.time() - self._sent_at > _HEARTBEAT_SECONDS / 2

    def _schedule_heartbeat(self) -> None:
        now, due = self._loop.time(), self._sent_at + _HEARTBEAT_SECONDS
        if due < now + _TICK_SECONDS:
            self._heartbeat_due.set()
            due = now + _HEARTBEAT_SECONDS
        tick = max(due - due % _TICK_SECONDS, now + _TICK_SECONDS / 10)
        self._heartbeat = self._loop.call_at(tick, self._schedule_heartbeat)

    async def _transmit(self) -> None:
        while True:
            await self._due.wait()
            await self.take_turn()
            self._due.clear()
            self._lingering = False
            if batch := self._batch():
                await self._send_frame(batch)
                await asyncio.sleep(0)

    async def _send_heartbeats(self) -> None:
        """Sends empty frames, ahead of other links' work. A hub that is merely busy must not look dead."""
        while True:
            await self._heartbeat_due.wait()
            await self.take_turn(first=True)
            self._heartbeat_due.clear()
            if self._is_quiet:
                await self._send_frame([])

    async def _send_frame(self, batch: list[bytes]) -> None:
        data, self._sent_at = codec.frame(batch), self._loop.time()
        try:
            await self._socket.send_bytes(data)
        except (aiohttp.ClientError, OSError):
            raise LinkError("the connection broke") from None
        self.sent += len(data)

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


def _first_of(error: Exception) -> Exception:
    """The first error in nested groups. Their tracebacks go, since each makes a cycle with its TaskGroup."""
    while isinstance(error, ExceptionGroup):
        error = error.with_traceback(None).exceptions[0]
    return error
