"""The reverse proxy between two plain HTTP peers, over socket pairs as in a tunnel."""

import asyncio
import socket
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from navarch.kube import ApiError, Connection, UnreachableError
from navarch.kube.forward import failure, forward
from navarch.kube.transport import Transport


async def serve(stack, handler, token=""):
    runner = web.ServerRunner(web.Server(handler), shutdown_timeout=0.01)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)

    async def dial():
        near, far = socket.socketpair()
        await asyncio.get_running_loop().connect_accepted_socket(runner.server, far)
        return near

    transport = Transport(Connection(server="peer", token=token, dial=dial))
    stack.push_async_callback(transport.close)
    return transport


def through_proxy(backend, caller):
    """Run `caller(transport to the proxy, the proxy's transport to the backend)`."""

    async def run():
        async with asyncio.timeout(30), AsyncExitStack() as stack:
            back = await serve(stack, backend, "the proxy's")
            front = await serve(
                stack, lambda got: forward(got, back, got.raw_path, got.headers), "the caller's"
            )
            await caller(front, back)

    asyncio.run(run())


async def endless(request):
    response = web.StreamResponse()
    await response.prepare(request)
    await response.write(b"first\n")
    await asyncio.Future()


def test_a_request_arrives_as_it_was_but_for_its_credentials_and_hop():
    async def backend(request):
        return web.json_response([request.raw_path, await request.text(), dict(request.headers)])

    async def caller(front, _):
        headers = {"Connection": "X-Hop", "X-Hop": "1", "X-Kept": "1"}
        async with front.open("PUT", "/a%2Fb?c=1&c=2", headers=headers, body=b"text") as response:
            target, body, seen = await response.json()
        assert (target, body, seen["Authorization"]) == ("/a%2Fb?c=1&c=2", "text", "Bearer the proxy's")
        assert set(seen) == {"Accept", "Authorization", "Content-Length", "Host", "User-Agent", "X-Kept"}

    through_proxy(backend, caller)


def test_a_quiet_stream_is_closed_when_the_caller_leaves():
    requests = []

    async def backend(request):
        requests.append(request)
        await endless(request)

    async def caller(front, _):
        async with front.open("GET", "/") as response:
            assert await response.content.readline() == b"first\n"
        while requests[0].transport is not None:  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    through_proxy(backend, caller)


def test_a_stream_breaks_when_its_transport_is_closed():
    async def caller(front, back):
        with pytest.raises(UnreachableError):
            async with front.open("GET", "/") as response:
                await response.content.readline()
                await back.close()
                await response.read()

    through_proxy(endless, caller)


def test_a_websocket_is_carried_and_a_refusal_keeps_its_words():
    async def backend(request):
        if request.path == "/closed":
            return failure(403, "not for you")
        websocket = web.WebSocketResponse()
        await websocket.prepare(request)
        await websocket.send_bytes(await websocket.receive_bytes())
        return websocket

    async def caller(front, _):
        async with front.websocket("/") as websocket:
            await websocket.send_bytes(bytes(2**21))
            assert await websocket.receive_bytes() == bytes(2**21)
        with pytest.raises(ApiError, match="not for you"):
            async with front.websocket("/closed"):
                pass

    through_proxy(backend, caller)
