"""The address on loopback by which one Helm process reaches its member.

Helm thus holds no credential, takes the syncer's own route, and can write nothing once its parent has
ended or lost its lease. Its deletions are carried out by `Disposal`.
"""

import asyncio
import contextlib
import hmac
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec
from aiohttp import web

from navarch.errors import NavarchError, PendingError
from navarch.interpreters.custom.definitions import defined_kind
from navarch.kube import ApiError, Client, ConflictError, NotFoundError, Resource, discover
from navarch.kube.forward import failure, forward
from navarch.kube.resources import CRDS
from navarch.kube.transport import may_write
from navarch.member.helm.disposal import Disposal
from navarch.member.helm.history import STORAGE_TYPE
from navarch.objects.identity import GroupKind, Obj
from navarch.objects.pointers import dig

HELM_MANAGER = "helm"
_MAX_BODY_BYTES = 8 * 2**20
_PATIENCE_SECONDS, _POLL_SECONDS = 60.0, 0.1
_DELETED = {"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success"}


@dataclass(kw_only=True)
class Relay:
    """Serves one run of Helm."""

    client: Client
    disposal: Disposal
    prefix: str = ""
    """What comes before each path, if the member is reached through the hub's proxy."""
    permit: asyncio.Event | None = None
    """Requests wait while it is not set."""
    before_revision: bool = False
    """Helm is to install, and has yet to store its revision. Until then it writes only `crds/`."""
    admit: Callable[[Sequence[Obj]], Awaitable[None]] | None = None
    """Is given the objects of the first revision that Helm stores, which comes before any other write."""
    refusal: NavarchError | None = None
    """Why that revision was not stored."""
    _secret: str = field(default_factory=secrets.token_hex, repr=False)

    @contextlib.asynccontextmanager
    async def serve(self) -> AsyncIterator[str]:
        """Yields the URL. It has a secret path, since client-go sends no token without TLS."""
        fence = may_write.get()
        app = web.Application(client_max_size=_MAX_BODY_BYTES)

        async def handle(request: web.Request) -> web.StreamResponse:
            return await self._handle(request, fence)

        app.router.add_route("*", "/{path:.*}", handle)
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1, auto_decompress=False
        )
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}/{self._secret}"
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.Request, fence: Callable[[], bool]) -> web.StreamResponse:
        secret, _, rest = request.rel_url.raw_path_qs[1:].partition("/")
        if not hmac.compare_digest(secret.encode(), self._secret.encode()):
            return failure(401, "Unauthorized")
        may_write.set(fence)
        if self.permit:
            await self.permit.wait()
        try:
            answer = await self._intercept(request, f"/{rest.partition('?')[0]}")
        except ApiError as error:
            return failure(error.code, str(error))
        except NavarchError as error:
            return failure(500, str(error))
        if answer is not None:
            return web.Response(body=msgspec.json.encode(answer), content_type="application/json")
        return await forward(request, self.client.transport, f"{self.prefix}/{rest}", request.headers)

    async def _intercept(self, request: web.Request, path: str) -> Obj | None:
        """The answer to a request that is not to be passed on."""
        if request.method == "DELETE":
            return await self._delete(path)
        if request.method == "POST" and path.endswith("/secrets"):
            self.before_revision = False
            if self.admit:
                return await self._store_if_admitted(request, path, self.admit)
        elif self.before_revision and request.method == "PATCH" and path.startswith(f"{CRDS.path()}/"):
            # Helm 4 would overwrite a CRD that exists, and use a new one before it is served.
            crd = msgspec.json.decode(await request.read())
            return await self.client.get(CRDS, crd["metadata"]["name"]) or await write_crd(self.client, crd)
        return None

    async def _store_if_admitted(
        self, request: web.Request, path: str, admit: Callable[[Sequence[Obj]], Awaitable[None]]
    ) -> Obj:
        """Helm sends Protobuf, which a dry run turns into JSON."""
        post = partial(self.client.call, "POST", path, await request.read(), media=request.content_type)
        try:
            secret = await post(query={"dryRun": "All"})
            await admit((await self.disposal.release.content_in(secret)).objects)
        except NavarchError as error:
            self.refusal = error
            raise
        self.admit = None
        return await post(query={"fieldManager": HELM_MANAGER})

    async def _delete(self, path: str) -> Obj | None:
        deadline = asyncio.get_running_loop().time() + _PATIENCE_SECONDS
        while True:
            try:
                live = await self.client.call("GET", path)
            except NotFoundError:
                return None
            if (live["kind"], live.get("type")) == ("Secret", STORAGE_TYPE):
                return None
            try:
                await self.disposal.for_helm(_resource_at(path, live), live)
            except (PendingError, ConflictError):
                if asyncio.get_running_loop().time() > deadline:
                    raise
                await asyncio.sleep(_POLL_SECONDS)
            else:
                return _DELETED


def kubeconfig_for(url: str) -> bytes:
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "member", "cluster": {"server": url}}],
        "contexts": [{"name": "member", "context": {"cluster": "member"}}],
        "current-context": "member",
    }
    return msgspec.json.encode(config)


def _resource_at(path: str, live: Obj) -> Resource:
    group, version = GroupKind.of(live["apiVersion"], "").group, live["apiVersion"].rpartition("/")[2]
    return Resource(group, version, live["kind"], path.split("/")[-2], "namespace" in live["metadata"])


async def write_crd(client: Client, crd: Obj) -> Obj:
    """Applies a CRD of a chart's `crds/`, and waits until the member serves its kind."""
    stored = await client.as_manager(HELM_MANAGER).apply(CRDS, crd)
    served = [version["name"] for version in dig(stored, "spec", "versions") if version["served"]]
    kind = defined_kind(stored)
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while served and not (await discover(client)).find(kind.api_version(served[-1]), kind.kind):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
    except TimeoutError:
        raise NavarchError(f"the member has not begun to serve {kind}") from None
    return stored
