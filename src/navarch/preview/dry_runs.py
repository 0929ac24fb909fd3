"""Asks the hub's API server what it would store if kubectl applied the files. Every write is a dry run."""

import asyncio
import re
from http import HTTPStatus

import msgspec

from navarch.api import marks
from navarch.errors import NavarchError
from navarch.kube import ApiError, NotFoundError, Resource
from navarch.kube.client import JSON, apply_body
from navarch.kube.errors import is_forbidden
from navarch.objects.built_in import is_built_in
from navarch.objects.identity import NAMESPACE, SECRET, Key, Obj, annotations_of, clone, managed_fields
from navarch.objects.patches import merge_patch
from navarch.objects.pointers import dig
from navarch.preview.files import Proposal
from navarch.simulator.apiserver.client_side_apply import client_side_apply
from navarch.simulator.apiserver.reader import Reader
from navarch.simulator.apiserver.validation import validated

_MAX_AT_ONCE = 16
_CLIENT_SIDE, _SERVER_SIDE = "kubectl-client-side-apply", "kubectl"
_STAND_IN_NAMESPACE = "default"
_NO_RIGHT = re.compile(r'cannot (create|patch|delete) resource "')
_QUOTED_BODY = re.compile(r'Invalid value: "(\{|map\[)(\\.|[^"\\])*": ')


class DryRuns:
    """The dry runs of one proposal. With no `server_side`, each object is applied as it was before."""

    def __init__(self, reader: Reader, proposal: Proposal, *, server_side: bool | None = None) -> None:
        self._reader, self._proposal, self._server_side = reader, proposal, server_side
        self._slots = asyncio.Semaphore(_MAX_AT_ONCE)
        self._unchecked: set[str] = set()

    async def results(self, *, delete: bool) -> dict[Key, Obj]:
        """The objects as they would be stored, or for a deletion, those that exist."""
        objects = self._proposal.objects
        attempts = (self._try(obj, delete) for obj in objects.values())
        found = await asyncio.gather(*attempts, return_exceptions=True)  # So the files' first error is shown.
        results = {}
        for key, result in zip(objects, found, strict=True):
            if isinstance(result, BaseException):
                raise result
            if result is None:
                self._proposal.warnings.append(f"the hub has no {key} to delete")
            else:
                results[key] = result
        if self._unchecked:
            self._proposal.warnings.append(
                f"the hub allowed no dry run of {', '.join(sorted(self._unchecked))}, so its admission is "
                "untried, and a field that it would default may show as changed"
            )
        return results

    async def _try(self, obj: Obj, delete: bool) -> Obj | None:
        key, resource = Key.of(obj), self._proposal.resource(obj)
        if self._reader.catalog.find(resource.api_version, resource.kind) is None:
            return None if delete else self._locally(obj, None)
        async with self._slots:
            if live := await self._reader.get(resource, key):
                self._reader.seen[key] = live
            try:
                if delete:
                    if live:
                        path = resource.path(key.namespace, key.name)
                        await self._reader.client.call("DELETE", path, query={"dryRun": "All"})
                    return live
                return await (self._update(resource, obj, live) if live else self._create(resource, obj))
            except ApiError as error:
                if not (is_forbidden(error) and _NO_RIGHT.search(str(error))):
                    raise NavarchError(f"the hub would refuse {key}: {_safe_message(key, error)}") from None
        self._unchecked.add(resource.plural)
        return live if delete else self._locally(obj, live)

    def _locally(self, obj: Obj, live: Obj | None) -> Obj:
        definition = self._proposal.definitions.get(Key.of(obj).group_kind)
        return validated(_applied(obj, live) if live else obj, definition)

    async def _create(self, resource: Resource, obj: Obj) -> Obj:
        namespace = Key.of(obj).namespace
        try:
            created = await self._post(resource, obj)
        except ApiError as error:
            lacks_namespace = isinstance(error, NotFoundError) and error.details.get("kind") == "namespaces"
            if not lacks_namespace or Key(*NAMESPACE, "", namespace) not in self._proposal.objects:
                raise
            try:
                created = _moved(await self._post(resource, _moved(obj, _STAND_IN_NAMESPACE)), namespace)
            except ApiError as second:
                if second.code != HTTPStatus.CONFLICT:
                    raise
                created = self._locally(obj, None)  # The name is taken there, but validation passed.
        created["metadata"].pop("uid", None)
        return created

    async def _post(self, resource: Resource, obj: Obj) -> Obj:
        return await self._send("POST", resource.path(Key.of(obj).namespace), msgspec.json.encode(obj), JSON)

    async def _update(self, resource: Resource, obj: Obj, live: Obj) -> Obj:
        key, manager = Key.of(obj), _applier(live)
        path = resource.path(key.namespace, key.name)
        if self._server_side or (manager and self._server_side is None):
            options = {"fieldManager": manager or _SERVER_SIDE, "force": "true"}
            return await self._send("PATCH", path, apply_body(obj), "application/apply-patch+yaml", **options)
        if not (change := merge_patch(live, _applied(obj, live))):
            return live
        return await self._send("PATCH", path, msgspec.json.encode(change), "application/merge-patch+json")

    async def _send(self, method: str, path: str, body: bytes, media: str, **options: str) -> Obj:
        query = {"fieldManager": _CLIENT_SIDE, "fieldValidation": "Strict", **options, "dryRun": "All"}
        return await self._reader.client.call(method, path, body, query=query, media=media)


def _applied(obj: Obj, live: Obj) -> Obj:
    key = Key.of(live)
    try:
        last = msgspec.json.decode(annotations_of(live).get(marks.LAST_APPLIED, "{}"), type=Obj)
    except ValueError:
        raise NavarchError(f"{key} has an annotation {marks.LAST_APPLIED} that is not JSON") from None
    # kubectl always sends annotations, so a file that has none does not remove those of others.
    wanted = obj | {"metadata": obj["metadata"] | {"annotations": annotations_of(obj)}}
    result = client_side_apply(last, wanted, live, built_in=is_built_in(key.group))
    kept = {name: live["metadata"][name] for name in ("uid", "resourceVersion", "creationTimestamp")}
    return result | {"metadata": result["metadata"] | kept}


def _applier(live: Obj) -> str:
    """The field manager that maintains the object by server-side apply, if one does."""
    sizes = {
        entry["manager"]: len(msgspec.json.encode(entry.get("fieldsV1")))
        for entry in managed_fields(live)
        if entry["operation"] == "Apply"
        and not entry.get("subresource")
        and not entry["manager"].startswith("navarch")
    }
    if _SERVER_SIDE in sizes:
        return _SERVER_SIDE
    return "" if marks.LAST_APPLIED in annotations_of(live) else max(sizes, key=sizes.__getitem__, default="")


def _moved(obj: Obj, namespace: str) -> Obj:
    """The object in another namespace, since a dry run needs one that exists. Its selectors follow it."""
    moved, origin = clone(obj), obj["metadata"]["namespace"]
    selectors = dig(moved, "spec", "resourceSelectors")
    for part in (moved["metadata"], *(selectors if isinstance(selectors, list) else ())):
        if dig(part, "namespace") == origin:
            part["namespace"] = namespace
    return moved


def _safe_message(key: Key, error: ApiError) -> str:
    """The server's error without the object that it may quote, and for a Secret, with no value at all."""
    if key.group_kind != SECRET or error.code in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
        return _QUOTED_BODY.sub("", str(error))
    fields = {cause.get("field") for cause in error.causes}
    faults = [] if None in fields else sorted(f"{field} is not valid" for field in fields - {"patch"})
    unspecific = "it has an unknown field, or a value that is not a string, or in data not base64"
    return "; ".join(faults) or unspecific
