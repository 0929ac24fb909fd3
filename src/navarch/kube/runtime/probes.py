"""Serves /healthz, /readyz and /metrics over plain HTTP."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest

from navarch.errors import NavarchError


class ProbeState:
    """The readiness and the metrics of one replica."""

    def __init__(self) -> None:
        self.ready = False
        """Whether it leads or could."""
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

    def page(self) -> web.Response:
        return web.Response(
            body=generate_latest(self.registry), headers={"Content-Type": CONTENT_TYPE_LATEST}
        )


@asynccontextmanager
async def serve_probes(address: tuple[str, int] | None, probe_state: ProbeState) -> AsyncIterator[None]:
    if address is None:
        yield
        return

    async def answer(request: web.Request) -> web.Response:
        if request.path == "/metrics":
            return probe_state.page()
        if request.path == "/readyz" and not probe_state.ready:
            return web.Response(status=503, text="still loading from the API server\n")
        return web.Response(text="ok\n")

    application = web.Application()
    application.router.add_get("/{probe:healthz|readyz|metrics}", answer)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *address).start()
        except OSError as error:
            raise NavarchError(f"cannot listen on {address}: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()
