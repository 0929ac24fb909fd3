"""Two ends of a link, over a WebSocket on loopback."""

import asyncio
import os
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import test_utils, web

from navarch.link.channel import Channel
from navarch.link.messages import Forget, StreamMessage
from navarch.link.tunnel import WINDOW, Tunnel
from navarch.objects.identity import Key


@asynccontextmanager
async def link(serve):
    """Yields a way to open a stream, the far channel, and the other messages that arrive from it."""
    arrived, far, served = asyncio.Queue(), asyncio.Future(), []

    async def listen(channel, tunnel):
        try:
            async for message in channel:
                await (tunnel.receive if isinstance(message, StreamMessage) else arrived.put)(message)
        finally:
            tunnel.close()

    async def accept(stream):
        served.append(asyncio.create_task(serve(*await asyncio.open_connection(sock=stream))))

    async def far_end(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        far.set_result(channel := Channel(socket))
        await asyncio.gather(channel.carry(listen(channel, Tunnel(channel, accept))), return_exceptions=True)
        return socket

    async def dial():
        return await asyncio.open_connection(sock=await tunnel.dial())

    async with (
        asyncio.timeout(60),
        test_utils.RawTestServer(far_end) as server,
        aiohttp.ClientSession() as session,
        session.ws_connect(server.make_url("/")) as socket,
    ):
        tunnel = Tunnel(near := Channel(socket))
        carrying = asyncio.create_task(near.carry(listen(near, tunnel)))
        yield dial, await far, arrived
        for task in (carrying, *served):
            task.cancel()


def test_a_stream_of_many_windows_arrives_whole_before_its_end():
    content = os.urandom(5 * WINDOW + 1)

    async def echo(reader, writer):
        writer.write(await reader.readexactly(len(content)))
        writer.close()

    async def run():
        async with link(echo) as (dial, _, _):
            reader, writer = await dial()
            writer.write(content)
            assert await reader.read() == content
            writer.close()

    asyncio.run(run())


def test_an_endless_stream_that_nobody_reads_holds_up_nothing_and_is_not_buffered():
    chunk = os.urandom(2**16)

    async def flood(_, writer):
        while True:
            writer.write(chunk)
            await writer.drain()

    async def run():
        async with link(flood) as (dial, far, arrived):
            (_, stalled), (reader, busy) = await dial(), await dial()
            for number in range(20):
                await reader.readexactly(WINDOW)
                far.send(message := Forget(Key("", "ConfigMap", "shop", str(number))))
                assert await arrived.get() == message
            assert far.sent < (20 + 10) * WINDOW
            stalled.close()
            busy.close()

    asyncio.run(run())
