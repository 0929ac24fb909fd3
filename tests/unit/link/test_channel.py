import asyncio

import aiohttp
from aiohttp import test_utils, web

from navarch.link import channel, codec
from navarch.link.channel import Channel
from navarch.link.messages import Listening


class EndlessQueue:
    """The throttle of a hub whose other links never run out of work."""

    linger_seconds = 0

    async def admit(self, *, first=False):
        if not first:
            await asyncio.Future()


def test_heartbeats_go_out_while_a_message_waits_for_its_turn(monkeypatch):
    monkeypatch.setattr(channel, "_HEARTBEAT_SECONDS", 0.04)
    monkeypatch.setattr(channel, "_TICK_SECONDS", 0.01)

    async def hub_end(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        busy = Channel(socket, EndlessQueue())
        busy.send(Listening())
        await busy.carry(socket.receive())
        return socket

    async def frames():
        async with (
            asyncio.timeout(30),
            test_utils.RawTestServer(hub_end) as server,
            aiohttp.ClientSession() as session,
            session.ws_connect(server.make_url("/")) as socket,
        ):
            return [codec.decode(await socket.receive_bytes()) for _ in range(3)]

    assert asyncio.run(frames()) == [[], [], []]
