"""Forward proxies on loopback: HTTP CONNECT (RFC 9110) and SOCKS5 (RFCs 1928 and 1929).

Whatever name they are asked for, they connect to a port on loopback.
"""

import asyncio
from base64 import b64encode
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

_HTTP = b"HTTP/1.1 200 OK\r\n\r\n", b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n"
_SOCKS = b"\5\0\0\1" + bytes(6), b"\5\2\0\1" + bytes(6)


@dataclass
class Proxy:
    login: tuple[str, str] | None
    port: int = 0
    asked: list[str] = field(default_factory=list)

    async def connect(self, reader, writer):
        request, *headers = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
        method, target, _ = request.split()
        assert method == "CONNECT"
        basic = b64encode(":".join(self.login or ()).encode()).decode()
        if self.login and f"Proxy-Authorization: Basic {basic}" not in headers:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            return None
        return target

    async def socks(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        assert await reader.readexactly(1) == b"\5"
        method = 2 if self.login else 0
        writer.write(bytes([5, method if (is_offered := method in await counted()) else 255]))
        if not is_offered:
            return None
        if self.login:
            await reader.readexactly(1)
            is_wrong = ((await counted()).decode(), (await counted()).decode()) != self.login
            writer.write(bytes([1, is_wrong]))
            if is_wrong:
                return None
        assert await reader.readexactly(4) == b"\5\1\0\3", "a name is for the proxy to resolve"
        return f"{(await counted()).decode()}:{int.from_bytes(await reader.readexactly(2))}"


@asynccontextmanager
async def forward_proxy(scheme, login=None, tls=None, route=lambda target: target.rpartition(":")[2]):
    """`route` gives the port for a target, or None to refuse it. It may block."""
    proxy, serving = Proxy(login), set()
    greet, (granted, refused) = (proxy.socks, _SOCKS) if scheme == "socks5" else (proxy.connect, _HTTP)

    async def serve(reader, writer):
        serving.add(asyncio.current_task())
        with suppress(OSError, asyncio.CancelledError):
            if target := await greet(reader, writer):
                proxy.asked.append(target)
                port = await asyncio.to_thread(route, target)
                writer.write(granted if port else refused)
                if port:
                    answers, requests = await asyncio.open_connection("127.0.0.1", port)
                    await asyncio.gather(_copy(reader, requests), _copy(answers, writer))
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls if scheme == "https" else None)
    proxy.port = server.sockets[0].getsockname()[1]
    try:
        yield proxy
    finally:
        server.close()
        for task in serving:
            task.cancel()
        await asyncio.gather(*serving, return_exceptions=True)


async def _copy(reader, writer):
    try:
        while data := await reader.read(2**16):
            writer.write(data)
    finally:
        writer.close()
