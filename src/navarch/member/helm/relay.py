"""The address on loopback by which one Helm process reaches its member.

Helm thus holds no credential, takes the syncer's own route, and can write nothing once its parent has
ended or lost its lease. Its deletions are carried out by `Disposal`.
"""

import asyncio
import base64
import contextlib
import hmac
import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec
from aiohttp import web

from navarch.errors import NavarchError, PendingError
from navarch.interpreters.chart_secrets import shifted
from navarch.interpreters.custom.definitions import defined_kind
from navarch.kube import ApiError, Client, ConflictError, NotFoundError, Resource, UnreachableError, discover
from navarch.kube.forward import failure, forward
from navarch.kube.resources import CRDS, NAMESPACES
from navarch.kube.transport import WriteFence, write_fence
from navarch.member.helm.disposal import Disposal
from navarch.member.helm.history import STORAGE_PREFIX, STORAGE_TYPE
from navarch.objects.identity import GroupKind, Obj
from navarch.objects.pointers import dig

HELM_MANAGER = "helm"
_MAX_BODY_BYTES = 8 * 2**20
_PATIENCE_SECONDS, _POLL_SECONDS = 60.0, 0.1
_SECRETS = re.compile(rf"/api/v1(/namespaces/[^/]+)?/secrets(/(?!{re.escape(STORAGE_PREFIX)})[^/]+)?")
_CONTAINERS = re.compile(f"({CRDS.path()}|{NAMESPACES.path()})(/[^/]+)?")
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
    """Helm has yet to store its revision. Until then it writes only `crds/` and its namespace."""
    changes_secrets: bool = False
    """`lookup` finds other data in Secrets, which shows what a template makes of theirs."""
    looked_up: set[str] = field(default_factory=set, repr=False)
    """The data of the Secrets that Helm has read until then."""
    was_unanswered: bool = False
    """Some request did not reach the member."""
    admit: Callable[[Sequence[Obj]], Awaitable[None]] | None = None
    """Is given the objects of the first revision that Helm stores, which comes before any other write."""
    refusal: NavarchError | None = None
    """Why Helm did not get to store that revision, in words that no template has had a part in."""
    _secret: str = field(default_factory=secrets.token_hex, repr=False)

    @contextlib.asynccontextmanager
    async def serve(self) -> AsyncIterator[str]:
        """Yields the URL. It has a secret path, since client-go sends no token without TLS."""
        fence = write_fence.get()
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

    async def _handle(self, request: web.Request, fence: WriteFence | None) -> web.StreamResponse:
        secret, _, rest = request.rel_url.raw_path_qs[1:].partition("/")
        if not hmac.compare_digest(secret.encode(), self._secret.encode()):
            return failure(401, "Unauthorized")
        write_fence.set(fence)
        if self.permit:
            await self.permit.wait()
        try:
            answer = await self._intercept(request, f"/{rest.partition('?')[0]}")
        except ApiError as error:
            return failure(error.code, str(error))
        except NavarchError as error:
            self.was_unanswered |= isinstance(error, UnreachableError)
            return failure(500, str(error))
        if answer is not None:
            return web.Response(body=msgspec.json.encode(answer), content_type="application/json")
        response = await forward(request, self.client.transport, f"{self.prefix}/{rest}", request.headers)
        self.was_unanswered |= isinstance(response, web.Response)  # A member's own answer is streamed.
        return response

    async def _intercept(self, request: web.Request, path: str) -> Obj | None:
        """The answer to a request that is not to be passed on."""
        if request.method == "DELETE":
            return await self._delete(path)
        if request.method == "POST" and path.endswith("/secrets"):
            self.before_revision, self.refusal = False, None
            if self.admit:
                return await self._store_if_admitted(request, path, self.admit)
        elif self.before_revision and request.method == "GET":
            return await self._look_up(request, path)
        elif self.before_revision and _CONTAINERS.fullmatch(path) and "dryRun" not in request.query:
            try:
                return await self._write_container(request, path)
            except NavarchError as error:
                self.refusal = None if isinstance(error, ConflictError) else error  # Helm accepts that.
                raise
        return None

    async def _look_up(self, request: web.Request, path: str) -> Obj | None:
        """Answers a read of Secrets, unless it is of Helm's own, which it selects by label."""
        if not _SECRETS.fullmatch(path) or request.query.keys() & {"labelSelector", "watch"}:
            return None
        answer = await self.client.call("GET", path, query=request.query)
        for secret in answer.get("items", [answer]) or ():
            data = secret.get("data") or {}
            for key, encoded in data.items():
                self.looked_up.add(text := base64.b64decode(encoded).decode("latin-1"))
                if self.changes_secrets:
                    data[key] = base64.b64encode(shifted(text).encode("latin-1")).decode()
        return answer

    async def _write_container(self, request: web.Request, path: str) -> Obj:
        body = await request.read()
        if request.method == "PATCH" and path.startswith(CRDS.path()):
            # Helm 4 would overwrite a CRD that exists, and use a new one before it is served.
            crd = msgspec.json.decode(body)
            return await self.client.get(CRDS, crd["metadata"]["name"]) or await write_crd(self.client, crd)
        return await self.client.call(
            request.method, path, body, query=request.query, media=request.content_type
        )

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


def served_versions(crd: Obj | None) -> list[str]:
    return [dig(version, "name") for version in dig(crd, "spec", "versions") or () if dig(version, "served")]


async def write_crd(client: Client, crd: Obj) -> Obj:
    """Applies a CRD of a chart's `crds/`, and waits until the member serves its kind."""
    stored = await client.as_manager(HELM_MANAGER).apply(CRDS, crd)
    served, kind = served_versions(stored), defined_kind(stored)
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while served and not (await discover(client)).find(kind.api_version(served[-1]), kind.kind):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
    except TimeoutError:
        raise NavarchError(f"the member has not begun to serve {kind}") from None
    return stored
