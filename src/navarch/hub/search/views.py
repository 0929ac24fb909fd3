"""Cached objects as the caller wants to see them: whole, or as rows of a table."""

from datetime import datetime

import msgspec
from aiohttp import web

from navarch.hub.search.watch_cache import Entry
from navarch.kube import Resource
from navarch.kube.tables import CLUSTER_COLUMN, Columns, age, align
from navarch.objects.clock import utc_now
from navarch.objects.identity import Obj

_META = "meta.k8s.io/v1"


class _Head(msgspec.Struct):
    metadata: Obj


class Objects:
    """Shows entries as whole objects."""

    items = "items"

    def __init__(self, resource: Resource) -> None:
        self._resource = resource

    def envelope(self, metadata: Obj) -> Obj:
        """A list, but for its items."""
        resource = self._resource
        return {"apiVersion": resource.api_version, "kind": f"{resource.kind}List", "metadata": metadata}

    def item(self, entry: Entry) -> object:
        return msgspec.Raw(entry.json)

    def single(self, entry: Entry) -> object:
        return self.item(entry)

    def bookmark(self, metadata: Obj) -> Obj:
        return {"apiVersion": self._resource.api_version, "kind": self._resource.kind, "metadata": metadata}


class Table(Objects):
    """Shows entries as rows of a Table, with a column for the cluster."""

    items = "rows"

    def __init__(self, columns: Columns, include: str) -> None:
        self._columns, self._include = columns, include

    def envelope(self, metadata: Obj) -> Obj:
        columns = [self._columns[0], CLUSTER_COLUMN, *self._columns[1:]]
        return {"apiVersion": _META, "kind": "Table", "metadata": metadata, "columnDefinitions": columns}

    def item(self, entry: Entry) -> object:
        metadata = _metadata(entry)
        cells = align(entry.cells, entry.columns, self._columns)
        if now := _age(metadata):  # The member's own figure is as old as the entry.
            columns = zip(self._columns, cells, strict=False)
            cells = [now if column.name == "Age" else cell for column, cell in columns]
        partial = {"apiVersion": _META, "kind": "PartialObjectMetadata", "metadata": metadata}
        included = {"Object": msgspec.Raw(entry.json), "None": None}.get(self._include, partial)
        return {"cells": [*cells[:1], entry.place.cluster, *cells[1:]], "object": included}

    def single(self, entry: Entry) -> object:
        version = _metadata(entry)["resourceVersion"]
        return self.envelope({"resourceVersion": version}) | {"rows": [self.item(entry)]}

    def bookmark(self, metadata: Obj) -> Obj:
        return self.envelope({"resourceVersion": metadata["resourceVersion"]}) | {"rows": []}


def view_for(request: web.Request, resource: Resource, columns: Columns) -> Objects:
    preferred = {part.strip() for part in request.headers.get("Accept", "").partition(",")[0].split(";")}
    include = request.query.get("includeObject", "")
    return Table(columns, include) if "as=Table" in preferred else Objects(resource)


def with_version(entry: Entry, version: int) -> Entry:
    """The entry with another version. A deletion has its own, so that a watch can resume after it."""
    obj = msgspec.json.decode(entry.json)
    obj["metadata"]["resourceVersion"] = str(version)
    return entry._replace(json=msgspec.json.encode(obj))


def _age(metadata: Obj) -> str:
    try:
        return age(utc_now() - datetime.fromisoformat(metadata.get("creationTimestamp", "")))
    except (TypeError, ValueError):
        return ""


def _metadata(entry: Entry) -> Obj:
    return msgspec.json.decode(entry.json, type=_Head).metadata
