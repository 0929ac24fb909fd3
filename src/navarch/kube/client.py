"""Kubernetes' verbs, on plain JSON objects."""

import copy
import random
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any, Self

import msgspec

from navarch.kube.config.connection import Connection
from navarch.kube.errors import ApiError, KubeError, NotFoundError
from navarch.kube.resources import Resource
from navarch.kube.transport import REQUEST_TIMEOUT_SECONDS, Transport
from navarch.objects.identity import Obj
from navarch.objects.nesting import decode_any_depth

JSON = "application/json"
METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
_METADATA_EVENTS = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
PAGE_SIZE = 500
MIN_WATCH_SECONDS = 300

# The server reads an apply body as YAML, which refuses or folds these characters unless they are escaped.
_UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class Client:
    """Reads and writes objects on one API server, as one field manager."""

    _reads_metadata = False

    def __init__(self, connection: Connection, *, manager: str = "navarch") -> None:
        self.transport = Transport(connection)
        self.manager = manager

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def server(self) -> str:
        return self.transport.connection.server

    def as_manager(self, manager: str) -> Self:
        """A client that writes as another field manager, over the same connections."""
        client = copy.copy(self)
        client.manager = manager
        return client

    def for_metadata(self) -> Self:
        """A client whose lists and watches leave out all but each object's metadata."""
        client = copy.copy(self)
        client._reads_metadata = True
        return client

    async def close(self) -> None:
        await self.transport.close()

    async def read(self, path: str, *, seconds: float = REQUEST_TIMEOUT_SECONDS) -> bytes:
        async with self.transport.open("GET", path, seconds=seconds) as response:
            return await response.read()

    async def call(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        query: Mapping[str, str] | None = None,
        media: str = JSON,
        accept: str = JSON,
    ) -> Obj:
        headers = {"Accept": accept, "Content-Type": media}
        # The server compresses only answers of over 128 KiB, which in practice are lists.
        request = self.transport.open(
            method, path, query=query, headers=headers, body=body, compress=method == "GET"
        )
        async with request as response:
            data = await response.read()
        try:
            return msgspec.convert(decode_any_depth(data), dict[str, Any])
        except ValueError:
            raise KubeError(f"{self.server} is not a Kubernetes API server") from None

    async def get(self, resource: Resource, name: str, namespace: str = "") -> Obj | None:
        try:
            return await self.call("GET", self._read_path(resource, namespace, name))
        except NotFoundError as error:
            if not error.details.get("name"):
                raise  # The kind is not served, which says nothing about the object.
            return None

    async def pages(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
    ) -> AsyncIterator[Obj]:
        """A consistent list, a page at a time. Its items carry their apiVersion and kind."""
        query = {"limit": str(PAGE_SIZE), **_selectors(labels, fields)}
        accept = METADATA_ONLY if metadata_only or self._reads_metadata else JSON
        path = self._read_path(resource, namespace, fields=fields)
        while True:
            page = checked_page(await self.call("GET", path, query=query, accept=accept), resource)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    async def list(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
    ) -> list[Obj]:
        pages = self.pages(resource, namespace, labels=labels, fields=fields, metadata_only=metadata_only)
        return [item async for page in pages for item in page["items"]]

    async def watch(
        self, resource: Resource, version: str, namespace: str = "", *, labels: str = "", fields: str = ""
    ) -> AsyncIterator[tuple[str, Obj]]:
        """Events after `version`, until the server ends the watch."""
        seconds = random.randint(MIN_WATCH_SECONDS, 2 * MIN_WATCH_SECONDS)
        query = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
            **_selectors(labels, fields),
        }
        # Our own deadline catches a connection that died silently.
        path = self._read_path(resource, namespace, fields=fields)
        headers = {"Accept": _METADATA_EVENTS if self._reads_metadata else JSON}
        async with self.transport.open(
            "GET", path, query=query, headers=headers, seconds=seconds + 5
        ) as response:
            pending = bytearray()
            async for chunk in response.content.iter_any():
                pending += chunk
                if b"\n" not in chunk:
                    continue
                pending, *lines = reversed(pending.split(b"\n"))
                while lines:  # No variable keeps an event, which may be large, until the next one comes.
                    if lines[-1]:
                        yield _watch_event(lines[-1])
                    lines.pop()

    async def create(self, resource: Resource, obj: Obj, *, dry_run: bool = False) -> Obj:
        path = resource.path(obj.get("metadata", {}).get("namespace", ""))
        return await self.call("POST", path, msgspec.json.encode(obj), query=self._write_query(dry_run))

    async def replace(
        self, resource: Resource, obj: Obj, subresource: str = "", *, dry_run: bool = False
    ) -> Obj:
        path = _path_of(resource, obj, subresource)
        return await self.call("PUT", path, msgspec.json.encode(obj), query=self._write_query(dry_run))

    async def apply(
        self, resource: Resource, obj: Obj, subresource: str = "", *, dry_run: bool = False
    ) -> Obj:
        """Server-side apply, taking fields from other managers by force."""
        query = self._write_query(dry_run) | {"force": "true"}
        path, body = _path_of(resource, obj, subresource), apply_body(obj)
        return await self.call("PATCH", path, body, query=query, media="application/apply-patch+yaml")

    async def patch(
        self,
        resource: Resource,
        name: str,
        namespace: str,
        change: Obj | tuple[Obj, ...],
        subresource: str = "",
    ) -> Obj:
        """Sends a JSON merge patch, or for a tuple of operations, a JSON patch."""
        media = f"application/{'merge' if isinstance(change, dict) else 'json'}-patch+json"
        path = resource.path(namespace, name, subresource)
        body = msgspec.json.encode(change)
        return await self.call("PATCH", path, body, query=self._write_query(dry_run=False), media=media)

    async def delete(
        self,
        resource: Resource,
        name: str,
        namespace: str = "",
        *,
        uid: str = "",
        version: str = "",
        propagation: str = "Background",
    ) -> None:
        """Ask for deletion, children included. Finalizers may hold the object for a while yet."""
        preconditions = {"uid": uid or None, "resourceVersion": version or None}
        options = {"propagationPolicy": propagation, "preconditions": preconditions}
        with suppress(NotFoundError):
            await self.call("DELETE", resource.path(namespace, name), msgspec.json.encode(options))

    def _read_path(self, resource: Resource, namespace: str, name: str = "", fields: str = "") -> str:
        """Where a get, list or watch goes. A subclass may read some objects elsewhere."""
        return resource.path(namespace, name)

    def _write_query(self, dry_run: bool) -> dict[str, str]:
        # By default the server parses each body twice, for warnings that nothing here reads.
        query = {"fieldManager": self.manager, "fieldValidation": "Ignore"}
        return query | {"dryRun": "All"} if dry_run else query


def checked_page(page: Obj, resource: Resource) -> Obj:
    """The page, with apiVersion and kind on its items. Raises KubeError if it is not part of a list."""
    if isinstance(page.get("metadata"), dict):
        identity = resource.type_meta
        with suppress(TypeError):
            return page | {"items": [item | identity for item in page.get("items") or ()]}
    raise KubeError(f"the server's answer is not a list of {resource.plural}")


def apply_body(obj: Obj) -> bytes:
    body = msgspec.json.encode(obj)
    if body.isascii() and b"\x7f" not in body:
        return body
    return _UNSAFE_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", body.decode()).encode()


def _watch_event(line: bytearray) -> tuple[str, Obj]:
    event = decode_any_depth(line)
    if event["type"] == "ERROR":
        raise ApiError(event["object"].get("code", 500), event["object"])
    return event["type"], event["object"]


def _path_of(resource: Resource, obj: Obj, subresource: str) -> str:
    return resource.path(obj["metadata"].get("namespace", ""), obj["metadata"]["name"], subresource)


def _selectors(labels: str, fields: str) -> dict[str, str]:
    return {name: value for name, value in (("labelSelector", labels), ("fieldSelector", fields)) if value}
