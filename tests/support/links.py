"""TCP proxies on loopback, which a fault can cut, stall, delay or strand."""

import asyncio
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import uvloop

_LOOPBACK = "127.0.0.1"
_SOUND = {"is_cut": False, "is_stalled": False, "latency": 0.0}


class Network:
    """Carries every link in one thread."""

    def __init__(self):
        self.links = {}
        self._loop = uvloop.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def lay(self, name, url):
        """The URL that leads to the same server over a new link."""
        link = self.links[name] = Link(self._loop, urlsplit(url).port)
        port = asyncio.run_coroutine_threadsafe(link.listen(), self._loop).result()
        return f"{urlsplit(url).scheme}://{_LOOPBACK}:{port}"

    def close(self):
        for link in self.links.values():
            self._loop.call_soon_threadsafe(link.close)
        self._loop.call_soon_threadsafe(self._loop.stop)


class Link:
    def __init__(self, loop, port):
        self.loop, self.port = loop, port
        self.is_cut = self.is_stalled = False
        self.latency = 0.0
        self.ends = set()
        self._server = None

    async def listen(self):
        self._server = await self.loop.create_server(lambda: _End(self), _LOOPBACK, 0)
        return self._server.sockets[0].getsockname()[1]

    def close(self):
        self._server.close()
        self._set(is_cut=True)

    def cut(self):
        """Connections are reset, and so are new ones."""
        return self._being(is_cut=True)

    def stalled(self):
        """Nothing arrives until afterwards, and then all of it does, even if its sender has given up."""
        return self._being(is_stalled=True)

    def delayed(self, seconds):
        return self._being(latency=seconds)

    def strand(self, asking=b"", unless=None):
        """Open connections go silent for good, as when a NAT forgets them. New ones work.

        Without TLS, `asking` picks those whose last request has these bytes, and not those of `unless`.
        Returns how many there were.
        """

        async def silence():
            chosen = [end for end in self.ends if end.is_callers and end.peer and asking in end.last_read]
            chosen = [end for end in chosen if not (unless and unless in end.last_read)]
            for end in chosen:
                end.is_stranded = end.peer.is_stranded = True
            return len(chosen)

        return asyncio.run_coroutine_threadsafe(silence(), self.loop).result()

    @contextmanager
    def _being(self, **state):
        usual = {name: _SOUND[name] for name in state}
        self.loop.call_soon_threadsafe(lambda: self._set(**state))
        try:
            yield
        finally:
            self.loop.call_soon_threadsafe(lambda: self._set(**usual))

    def _set(self, **state):
        vars(self).update(state)
        for end in list(self.ends):
            if self.is_cut:
                end.transport.abort()
            else:
                end.pass_on()


class _End(asyncio.Protocol):
    """One of a connection's two sockets. What it reads waits here until the link lets it through."""

    def __init__(self, link, peer=None):
        self.is_callers, self.is_stranded, self.last_read = peer is None, False, b""
        self.transport = None
        self._link, self.peer = link, peer
        self._waiting = deque()
        self._dialling = None

    def connection_made(self, transport):
        self.transport = transport
        self._link.ends.add(self)
        if self._link.is_cut:
            transport.abort()
        elif self.peer is None:
            self._dialling = asyncio.create_task(self._dial())

    async def _dial(self):
        link = self._link
        try:
            _, self.peer = await link.loop.create_connection(lambda: _End(link, self), _LOOPBACK, link.port)
        except OSError:
            self.transport.abort()
            link.ends.discard(self)
        self.pass_on()

    def data_received(self, data):
        self.last_read = data
        if not self.is_stranded:
            self._waiting.append((time.monotonic() + self._link.latency, data))
            self.pass_on()

    def connection_lost(self, _):
        if self.is_stranded or self._link.is_cut:
            self._link.ends.discard(self)
        self.data_received(b"")

    def pass_on(self):
        """No bytes stand for the end of the stream."""
        while self._waiting and self.peer and not self._link.is_stalled:
            if (early := self._waiting[0][0] - time.monotonic()) > 0:
                self._link.loop.call_later(early + 0.001, self.pass_on)
                return
            if data := self._waiting.popleft()[1]:
                with suppress(RuntimeError):  # The other socket has closed.
                    self.peer.transport.write(data)
            else:
                self.peer.transport.close()
                self._link.ends.discard(self)
