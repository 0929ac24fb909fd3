"""Lists a kind across the fleet: from the search cache where it covers a cluster, else through the proxy."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import partial

from navarch.admin.membership import CLUSTERS
from navarch.api.gateway import CACHED_FROM, CLUSTER_FIELD, SEARCH_PATH, proxy_path
from navarch.errors import NavarchError
from navarch.kube import ApiError, Catalog, Client, Connection, KubeError, Resource, discover
from navarch.kube.discovery import discover_if_ready
from navarch.kube.names import resource_named
from navarch.kube.runtime.queue import gather_bounded
from navarch.kube.tables import CLUSTER_COLUMN, TableReader, TableRow
from navarch.objects.identity import annotations_of

_MAX_CONCURRENT = 32


@dataclass(frozen=True, kw_only=True)
class FleetQuery:
    """What `navarch get` asks for."""

    kind: str
    """As for kubectl: `pods`, `deploy`, `deployments.apps` or `deployments.v1.apps`."""
    namespace: str = ""
    labels: str = ""
    fields: str = ""
    clusters: tuple[str, ...] = ()
    seconds: float = 10.0
    """How long a member may take over its first answer."""


@dataclass
class FleetListing:
    """The rows from all clusters, and a warning for each cause of a missing answer."""

    resource: Resource
    rows: list[TableRow] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def cluster_of(row: TableRow) -> str:
    return annotations_of(row.obj)[CACHED_FROM]


async def look_up(hub: Client, query: FleetQuery) -> FleetListing:
    async with AsyncExitStack() as clients:
        return await _Lookup(hub, query, clients).run()


class _Lookup:
    def __init__(self, hub: Client, query: FleetQuery, clients: AsyncExitStack) -> None:
        self._hub, self._query, self._clients = hub, query, clients
        self._catalogs: dict[str, tuple[Client, Catalog]] = {}
        self._failures: dict[str, str] = {}

    async def run(self) -> FleetListing:
        query, search = self._query, self._client(SEARCH_PATH)
        known, resource, cached = await self._coverage(search)
        if unknown := [name for name in query.clusters if name not in known]:
            raise NavarchError(f"there is no cluster named {unknown[0]}")
        if not (wanted := sorted(set(query.clusters or known))):
            raise NavarchError("the hub has no clusters")
        from_cache = [name for name in wanted if name in cached]
        await self._for_clusters((name for name in wanted if name not in cached), self._discover)
        served = (resource_named(query.kind, catalog) for _, (_, catalog) in sorted(self._catalogs.items()))
        if resource := resource or next(filter(None, served), None):
            listing = FleetListing(resource)
            if from_cache:
                await self._read_cache(search, listing, [name for name in known if name not in from_cache])
            await self._for_clusters(self._catalogs, partial(self._read_member, listing))
        failures = _by_cause(self._failures)
        if len(self._failures) == len(wanted):
            raise NavarchError("; ".join(["no cluster gave an answer", *failures]))
        if not resource:
            raise NavarchError("; ".join([f"no cluster serves a kind called {query.kind!r}", *failures]))
        listing.warnings += [f"nothing is shown from {failure}" for failure in failures]
        listing.rows.sort(key=cluster_of)
        return listing

    def _client(self, path: str) -> Client:
        client = Client(_under(self._hub.transport.connection, path))
        self._clients.push_async_callback(client.close)
        return client

    async def _coverage(self, search: Client) -> tuple[list[str], Resource | None, set[str]]:
        """All clusters, the kind if it is cached, and the clusters for which the cache can answer."""
        try:
            coverage = await search.call("GET", "/coverage")
        except ApiError as error:
            if error.code != 403:
                raise NavarchError(
                    f"the hub's gateway does not answer; is the hub running? ({error})"
                ) from None
            clusters = await self._hub.list(CLUSTERS, metadata_only=True)
            return [cluster["metadata"]["name"] for cluster in clusters], None, set()
        resource = resource_named(self._query.kind, await discover(search))
        cached = {
            cluster
            for kind in coverage["kinds"]
            if resource and (kind["apiVersion"], kind["kind"]) == (resource.api_version, resource.kind)
            for cluster, namespaces in kind["namespaces"].items()
            if not resource.namespaced or {"", self._query.namespace} & set(namespaces)
        }
        return coverage["clusters"], resource, cached

    async def _for_clusters(self, clusters: Iterable[str], ask: Callable[[str], Awaitable[None]]) -> None:
        async def attempt(cluster: str) -> None:
            try:
                await ask(cluster)
            except TimeoutError:
                self._failures[cluster] = "it did not answer in time"
            except KubeError as error:
                self._failures[cluster] = str(error)

        await gather_bounded(attempt, clusters, _MAX_CONCURRENT)

    async def _discover(self, cluster: str) -> None:
        member = self._client(proxy_path(cluster))
        async with asyncio.timeout(self._query.seconds):
            catalog = await discover(member)
            if resource_named(self._query.kind, catalog) is None:
                catalog = await discover_if_ready(member)
        self._catalogs[cluster] = member, catalog

    async def _read_cache(self, search: Client, listing: FleetListing, left_out: list[str]) -> None:
        query = self._query
        fields = ",".join(filter(None, (query.fields, *(f"{CLUSTER_FIELD}!={name}" for name in left_out))))
        reader = TableReader(search, listing.resource, query.namespace)
        async for page in reader.pages({"labelSelector": query.labels, "fieldSelector": fields}):
            listing.warnings += [text for text in page.warnings if text not in listing.warnings]
            for columns, cells, obj in page.rows:
                at = columns.index(CLUSTER_COLUMN)
                other_columns = columns[:at] + columns[at + 1 :]
                listing.rows.append(TableRow(other_columns, [*cells[:at], *cells[at + 1 :]], obj))

    async def _read_member(self, listing: FleetListing, cluster: str) -> None:
        (member, catalog), query, wanted = self._catalogs[cluster], self._query, listing.resource
        # A server that is starting may show only another kind of this name.
        if catalog.lacks(wanted.group_kind) and resource_named(query.kind, catalog):
            async with asyncio.timeout(query.seconds):
                catalog = await discover_if_ready(member)
        if catalog.lacks(wanted.group_kind):
            return
        resource = catalog.find(wanted.api_version, wanted.kind) or catalog.preferred(wanted.group_kind)
        if resource is None:
            raise KubeError(f"its server for {wanted.api_version} does not answer")
        selectors = {"labelSelector": query.labels, "fieldSelector": query.fields}
        pages = TableReader(member, resource, query.namespace).pages(selectors)
        rows = [row async for page in pages for row in page.rows]
        for row in rows:
            row.obj["metadata"].pop("managedFields", None)
            row.obj["metadata"]["annotations"] = annotations_of(row.obj) | {CACHED_FROM: cluster}
        listing.rows += rows


def _by_cause(failures: dict[str, str]) -> list[str]:
    clusters: dict[str, list[str]] = {}
    for cluster, cause in sorted(failures.items()):
        clusters.setdefault(cause, []).append(cluster)
    return [f"{', '.join(names)}: {cause}" for cause, names in clusters.items()]


def _under(connection: Connection, path: str) -> Connection:
    async def renew() -> Connection:
        return _under(await connection.renew() if connection.renew else connection, path)

    return replace(connection, server=connection.server + path, renew=renew)
