"""The search URL: a read-only Kubernetes API over the cache."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

import msgspec
from aiohttp import web

from navarch.errors import NavarchError
from navarch.hub.search.cache import KindCache, SearchCache
from navarch.hub.search.discovery import discovery
from navarch.hub.search.queries import SearchQuery
from navarch.hub.search.reflector import MemberKind
from navarch.hub.search.responses import ResponseWriter, select
from navarch.hub.search.views import view_for
from navarch.hub.search.watch_cache import Entry, ExpiredError
from navarch.kube import Client, Resource
from navarch.kube.client import JSON
from navarch.kube.errors import RefusalError

_OBJECTS = re.compile(r"/(?:api/(v1)|apis/([^/]+/[^/]+))(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?/?")
_DETAILED_WARNINGS, _NAMES_IN_A_WARNING = 20, 100


class Search:
    def __init__(self, hub: Client, cache: SearchCache) -> None:
        self._hub, self._cache = hub, cache

    async def serve(self, request: web.Request, path: str) -> web.StreamResponse:
        if request.method != "GET":
            raise RefusalError(405, "search only reads; write through a cluster's proxy")
        if not (found := _OBJECTS.fullmatch(path)):
            return web.Response(body=await self._document(path), content_type=JSON)
        core, grouped, namespace, plural, name = map(unquote, found.groups(""))
        stock, resource = await self._stock(core or grouped, plural, name)
        if namespace and not resource.namespaced:
            raise RefusalError(404, f"{plural} are not in namespaces")
        try:
            query = SearchQuery.parse(request.query, resource.group_kind, namespace, name)
        except NavarchError as error:
            raise RefusalError(400, str(error)) from None
        await self._cache.loaded([stock])
        problems = {at: why for at, why in stock.problems(namespace).items() if query.concerns(at)}
        headers = [("Content-Type", JSON), *(("Warning", text) for text in warnings(problems))]
        view = view_for(request.headers.get("Accept", ""), request.query, resource, stock.watch_cache.columns)
        if name and not query.watch:
            entry = await _the_one(stock, query, f'{plural} "{name}"', problems)
            return web.Response(body=msgspec.json.encode(view.single(entry)), headers=headers)
        response = web.StreamResponse(headers=headers)
        answer = ResponseWriter(request, response, stock.watch_cache, query, view)
        try:
            await (answer.watch() if query.watch else answer.list())
        except ExpiredError as error:
            raise RefusalError(410, f"{error}; list again from the start") from None
        return response

    async def _document(self, path: str) -> bytes:
        if path == "/version":
            return await self._hub.read(path)
        if path == "/coverage":
            kinds = [
                {"apiVersion": kind.api_version, "kind": kind.kind, "namespaces": stock.coverage()}
                for kind, stock in self._cache.stocks.items()
            ]
            return msgspec.json.encode({"clusters": self._cache.clusters(), "kinds": kinds})
        resources = [stock.resource for stock in await self._stocks() if stock.resource]
        if document := discovery(path.strip("/").split("/"), resources):
            return msgspec.json.encode(document)
        raise RefusalError(404, "search serves no such path; a subresource needs the cluster's proxy")

    async def _stocks(self) -> list[KindCache]:
        await self._cache.loaded(stock for stock in self._cache.stocks.values() if not stock.resource)
        return list(self._cache.stocks.values())

    async def _stock(self, api_version: str, plural: str, name: str) -> tuple[KindCache, Resource]:
        stocks = [stock for stock in self._cache.stocks.values() if stock.kind.api_version == api_version]
        if not any(stock.resource and stock.resource.plural == plural for stock in stocks):
            await self._cache.loaded(stock for stock in stocks if not stock.resource)
        for stock in stocks:
            if stock.resource and stock.resource.plural == plural:
                return stock, stock.resource
        if silent := {
            at: why for stock in stocks if not stock.resource for at, why in stock.problems().items()
        }:
            raise RefusalError(503, f"cannot tell whether there are {plural}: {_listed(silent)}")
        if plural == "secrets" and self._cache.refuses(MemberKind(api_version, "Secret")):
            raise RefusalError(403, "Secrets are cached only if the hub runs with --search-secrets")
        # After a miss kubectl looks up the namespace, and would report a 404 for that as the cause.
        code = 400 if (api_version, plural) == ("v1", "namespaces") and name else 404
        raise RefusalError(code, f"no ResourceRegistry caches {plural} in {api_version}")


def warnings(problems: Mapping[str, str]) -> list[str]:
    """Values of the Warning header, few and short enough for any client, that name every cluster."""
    names = list(problems)
    texts = [
        f"results from {name} may be missing or out of date: {problems[name][:300]}"
        for name in names[:_DETAILED_WARNINGS]
    ] + [
        f"results from {', '.join(names[start : start + _NAMES_IN_A_WARNING])} may be missing or out of date"
        for start in range(_DETAILED_WARNINGS, len(names), _NAMES_IN_A_WARNING)
    ]
    return ['299 - "{}"'.format(re.sub(r"[^ -~]|\\", " ", text.replace('"', "'"))) for text in texts]


async def _the_one(stock: KindCache, query: SearchQuery, wanted: str, problems: Mapping[str, str]) -> Entry:
    entries = [entry async for entry in select(list(stock.watch_cache.entries.values()), query)]
    if len(entries) == 1:
        return entries[0]
    if entries:
        clusters = ", ".join(sorted({entry.place.cluster for entry in entries}))
        raise RefusalError(
            409, f"{wanted} is on {clusters}; list them with a field selector on metadata.name"
        )
    if problems:
        raise RefusalError(503, f"cannot tell whether {wanted} exists: {_listed(problems)}")
    raise RefusalError(404, f"{wanted} not found")


def _listed(problems: Mapping[str, str]) -> str:
    return "; ".join(f"{cluster}: {problem}" for cluster, problem in problems.items())
