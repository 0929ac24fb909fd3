"""Plain HTTP for a kubelet and for Prometheus."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from navarch.errors import NavarchError
from navarch.hub.gateway.address import Address
from navarch.hub.metrics import Metrics


@asynccontextmanager
async def serve_probes(address: Address | None, metrics: Metrics) -> AsyncIterator[None]:
    if address is None:
        yield
        return

    async def answer(request: web.Request) -> web.Response:
        if request.path == "/metrics":
            return metrics.page()
        if request.path == "/readyz" and not metrics.ready:
            return web.Response(status=503, text="the caches are loading\n")
        return web.Response(text="ok\n")

    application = web.Application()
    application.router.add_get("/{probe:healthz|readyz|metrics}", answer)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host, address.port).start()
        except OSError as error:
            raise NavarchError(f"cannot listen on {address}: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()
