"""Stands between Helm and the writes that need a check: deletions, CRDs and a new revision."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec
from aiohttp import web

from navarch.api.helm import HELM_MANAGER
from navarch.errors import NavarchError, PendingError
from navarch.kube import ConflictError, NotFoundError, Resource
from navarch.kube.resources import CRDS, NAMESPACES
from navarch.member.helm.crds import write_crd
from navarch.member.helm.disposal import Disposal
from navarch.member.helm.history import STORAGE_TYPE
from navarch.member.helm.proxy import HelmProxy
from navarch.objects.identity import GroupKind, Obj

_DELETE_TIMEOUT_SECONDS, _POLL_SECONDS = 60.0, 0.1
_CONTAINERS = re.compile(f"({CRDS.path()}|{NAMESPACES.path()})(/[^/]+)?")
_DELETED = {"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success"}


@dataclass(kw_only=True)
class WritingProxy(HelmProxy):
    """Serves a run that may change a release. Its deletions are carried out by `Disposal`."""

    disposal: Disposal
    before_revision: bool = False
    """Helm has yet to store its revision. Until then it writes only `crds/` and its namespace."""
    admit: Callable[[Sequence[Obj]], Awaitable[None]] | None = None
    """Is given the objects of the first revision that Helm stores, which comes before any other write."""
    refusal: NavarchError | None = None
    """Why Helm did not get to store that revision, in words that no template has had a part in."""

    async def _intercept(self, request: web.Request, path: str) -> Obj | None:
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
        deadline = asyncio.get_running_loop().time() + _DELETE_TIMEOUT_SECONDS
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


def _resource_at(path: str, live: Obj) -> Resource:
    group, version = GroupKind.of(live["apiVersion"], "").group, live["apiVersion"].rpartition("/")[2]
    return Resource(group, version, live["kind"], path.split("/")[-2], "namespace" in live["metadata"])
