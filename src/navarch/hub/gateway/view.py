"""The view URL: a read-only Kubernetes API over what all tenants share, cut down for one of them.

It reads the API server and not the hub's caches, so that a preview sees every write made before it.
"""

import asyncio
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from weakref import WeakValueDictionary

import msgspec
from aiohttp import web
from msgspec import structs

from navarch.admin.discovery import resource_of
from navarch.api import marks, served
from navarch.api.installation import HUB_RECORD
from navarch.api.kinds.envelopes import wrapped_key
from navarch.api.kinds.overrides import OverridePolicy
from navarch.api.model import Model, dump, load
from navarch.api.served_kind import ServedKind
from navarch.dialects.kubestellar.expansion import wants_expansion
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.templates import Templates
from navarch.hub.gateway.access import Access
from navarch.hub.gateway.callers import Caller
from navarch.hub.gateway.cuts import CUTS, Cut, Tenant, cut_data_secret, cut_properties, cut_record
from navarch.hub.gateway.paths import ResourcePath
from navarch.hub.state.revisions import rewritten
from navarch.interpreters.interpreter import run_interpreter
from navarch.interpreters.registry import Interpreters
from navarch.kube import ApiError, Client, Resource
from navarch.kube.client import JSON
from navarch.kube.errors import RefusalError
from navarch.kube.forward import failure, while_connected
from navarch.kube.resources import CONFIG_MAPS, SECRETS
from navarch.kube.rights import Right
from navarch.objects.identity import CONFIG_MAP, NAMESPACE, SECRET, Key, Obj, labels_of
from navarch.objects.pointers import dig
from navarch.planner.model.revisions import Revision, for_storage

_MAX_LISTS, _MAX_WATCHES = 2, 64
"""At once, for each namespace."""
_RECORDS, _REVISION = (HUB_RECORD, marks.BRAKE_RECORD), "revision-"
_PROPERTY = re.compile(r"\{\{[^.}]*\.(\w+)")
_OVERRIDES = resource_of(served.CLUSTER_OVERRIDE_POLICY)


@dataclass
class TenantView:
    """Answers get, list and watch requests."""

    client: Client
    access: Access
    templates: Templates
    bindings: Bindings
    interpreters: Interpreters
    _lists: WeakValueDictionary[str, asyncio.Semaphore] = field(default_factory=WeakValueDictionary)
    _watches: Counter[str] = field(default_factory=Counter)

    async def serve(
        self, request: web.Request, caller: Caller, namespaces: list[str], path: str
    ) -> web.StreamResponse:
        if request.method != "GET":
            raise RefusalError(405, "a view only reads")
        target = ResourcePath.parse(path)
        if target is None or target.subresource or (resource := self._resource(target)) is None:
            raise RefusalError(403, "a view shows only the cluster-wide objects that placement depends on")
        namespace = target.namespace if resource.namespaced else ""
        home, query = namespaces[0], request.query
        slots = self._lists.setdefault(home, asyncio.Semaphore(_MAX_LISTS))
        async with slots:
            tenant = await self._tenant(caller, namespaces, resource)
            is_record = resource == CONFIG_MAPS or (resource == SECRETS and target.name.startswith(_REVISION))
            if is_record and namespace == marks.SYSTEM_NAMESPACE:
                return _single(target, await self._record(caller, tenant, resource, target.name))
            reading = _Reading(self, caller, tenant, resource, namespace, _cut_for(resource, namespace))
            if target.name:
                found = await self.client.get(resource, target.name, namespace)
                shown = found and await reading.shown(found)
                if found and not shown and reading.cut(found, tenant):  # A 404 would pass for a deletion.
                    raise RefusalError(403, f"{caller.user} may not read the kind that {target.name} holds")
                return _single(target, shown)
            selectors = {"labels": query.get("labelSelector", ""), "fields": query.get("fieldSelector", "")}
            listing = await reading.list(selectors)
        if query.get("watch", "false").lower() in ("0", "false"):
            return web.Response(body=msgspec.json.encode(listing), content_type=JSON)
        if self._watches[home] >= _MAX_WATCHES:
            raise RefusalError(429, f"the view of {home} has {_MAX_WATCHES} watches already")
        self._watches[home] += 1
        try:
            response = web.StreamResponse(headers={"Content-Type": JSON})
            await while_connected(request, reading.watch(request, response, listing, selectors))
            return response
        finally:
            self._watches -= Counter([home])

    async def may_read(self, caller: Caller, key: Key) -> bool:
        """Whether the caller could read the template on the hub. An unserved kind counts as a Secret."""
        if key.group_kind == NAMESPACE:
            return True
        resource = self.templates.served.preferred(key.group_kind) or SECRETS
        return await self.access.allows(caller, Right.to_list(resource, key.namespace))

    def _resource(self, target: ResourcePath) -> Resource | None:
        kinds = self.templates.served.kinds
        candidates = (found for kind in (*CUTS, CONFIG_MAP, SECRET) for found in kinds.get(kind, ()))
        wanted = target.group, target.version, target.plural
        return next(
            (found for found in candidates if (found.group, found.version, found.plural) == wanted), None
        )

    async def _tenant(self, caller: Caller, namespaces: list[str], resource: Resource) -> Tenant:
        """The tenant, with those facts that the cut of this kind reads."""
        templates, kind = self.templates, resource.group_kind
        secrets = (self.may_read(caller, Key(*SECRET, namespace, "")) for namespace in namespaces)
        tenant = Tenant(
            namespaces=self._labels(namespaces),
            catalog=templates.catalog,
            reads_secrets=all(await asyncio.gather(*secrets)),
            exists=lambda key: templates.get(key) is not None,
        )
        if kind == served.CLUSTER_PROPAGATION_POLICY.group_kind:
            overrides = await self.client.list(_OVERRIDES, metadata_only=True)
            return replace(tenant, cluster_overrides={Key.of(found).name for found in overrides})
        if kind == SECRET:
            envelopes = await self._shown(tenant, served.ENVELOPE)
            return replace(tenant, data_secrets={dig(obj, "spec", "secretRef", "name") for obj in envelopes})
        if kind in (NAMESPACE, served.CLUSTER_ACCESS_POLICY.group_kind):
            policies = await self._shown(tenant, served.SUBSCRIPTION, served.LOCALIZATION)
            return replace(tenant, related=self._labels(Key.of(obj).namespace for obj in policies))
        return replace(tenant, properties=await self._expanded(tenant)) if kind == CONFIG_MAP else tenant

    async def _shown(self, tenant: Tenant, *kinds: ServedKind[Model]) -> list[Obj]:
        stored = [obj for kind in kinds for obj in await self.client.list(resource_of(kind))]
        return [obj for obj in stored if CUTS[Key.of(obj).group_kind](obj, tenant)]

    def _labels(self, namespaces: Iterable[str]) -> dict[str, dict[str, str]]:
        return {name: labels_of(self.templates.namespace(name) or {}) for name in namespaces}

    async def _expanded(self, tenant: Tenant) -> set[str]:
        """The properties that the tenant's templates get from ConfigMaps, which takes a claim."""
        names: set[str] = set()
        for key in [key for key in self.bindings.templates() if key.namespace in tenant.namespaces]:
            binding, template = self.bindings.of(key), self.templates.get(key) or {}
            if binding and binding.spec.claims and wants_expansion(template) and tenant.may_see_changes(key):
                whole = await self.templates.whole(key)
                names.update(_PROPERTY.findall(msgspec.json.encode(whole).decode()))
        return names

    async def _record(self, caller: Caller, tenant: Tenant, resource: Resource, name: str) -> Obj | None:
        """One of the hub's own records, or a stored revision of one of the tenant's templates."""
        is_record = resource == CONFIG_MAPS and name in _RECORDS
        if not is_record and not name.startswith(_REVISION):
            raise RefusalError(403, f"a view shows no other {resource.plural} of {marks.SYSTEM_NAMESPACE}")
        if (found := await self.client.get(resource, name, marks.SYSTEM_NAMESPACE)) is None or is_record:
            return found and cut_record(found, tenant)

        async def cut(revision: Revision) -> Revision | None:
            key = Key.of(next(iter(revision.manifests.values())))
            if not tenant.owns(key) or not await self.may_read(caller, key):
                return None
            overrides = tuple(filter(None, (_cut_override(found, tenant) for found in revision.overrides)))
            # The fingerprint covers the overrides, and must equal the one that a preview works out.
            changed = structs.replace(revision, overrides=overrides)
            interpreter = self.interpreters.get(key.group_kind)
            return await run_interpreter(interpreter, lambda: for_storage(changed, interpreter))

        return await rewritten(self.client, found, cut)


@dataclass
class _Reading:
    """One request's reading of one kind."""

    view: TenantView
    caller: Caller
    tenant: Tenant
    resource: Resource
    namespace: str
    cut: Cut
    _readable: dict[Key, bool] = field(default_factory=dict)

    async def shown(self, obj: Obj) -> Obj | None:
        shown = self.cut(obj, self.tenant)
        if shown is None or self.resource.group_kind != served.ENVELOPE.group_kind:
            return shown
        if (scope := wrapped_key(obj)._replace(name="")) not in self._readable:
            self._readable[scope] = await self.view.may_read(self.caller, scope)
        return shown if self._readable[scope] else None

    async def list(self, selectors: Obj) -> Obj:
        """The whole list at once, since a continue token would name a hidden object."""
        items = []
        async for page in self.view.client.pages(self.resource, self.namespace, **selectors):
            metadata = {"resourceVersion": page["metadata"]["resourceVersion"]}
            items += [shown for obj in page["items"] if (shown := await self.shown(obj))]
        kind = f"{self.resource.kind}List"
        return {"apiVersion": self.resource.api_version, "kind": kind, "metadata": metadata, "items": items}

    async def watch(
        self, request: web.Request, response: web.StreamResponse, listing: Obj, selectors: Obj
    ) -> None:
        """Sends the changes after the caller's version. An object that stops showing counts as deleted."""

        async def send(event: str, content: object) -> None:
            await response.write(msgspec.json.encode({"type": event, "object": content}) + b"\n")

        await response.prepare(request)
        known = {Key.of(obj): obj for obj in listing["items"]}
        version = request.query.get("resourceVersion", "")
        if version in ("", "0"):
            version = str(_order(listing))
            for obj in known.values():
                await send("ADDED", obj)
        try:
            async for event, obj in self.view.client.watch(
                self.resource, version, self.namespace, **selectors
            ):
                if event == "BOOKMARK":
                    await send(event, obj)
                    continue
                shown, old = await self.shown(obj), known.pop(Key.of(obj), None)
                if shown and event != "DELETED":
                    known[Key.of(obj)] = shown
                    await send(event if old and _order(old) < _order(obj) else "ADDED", shown)
                elif last := shown or old:
                    at = {"resourceVersion": obj["metadata"]["resourceVersion"]}
                    await send("DELETED", last | {"metadata": last["metadata"] | at})
                elif event != "ADDED" and _order(obj) <= _order(listing):
                    raise RefusalError(410, "the view may have changed since that version; list again")
        except ApiError as error:
            await send("ERROR", msgspec.Raw(failure(error.code, str(error)).text or ""))


def _order(obj: Obj) -> int:
    return int(obj["metadata"]["resourceVersion"])


def _cut_for(resource: Resource, namespace: str) -> Cut:
    if resource == CONFIG_MAPS and namespace == marks.PROPERTY_NAMESPACE:
        return cut_properties
    if resource == SECRETS and namespace == marks.SYSTEM_NAMESPACE:
        return cut_data_secret
    if resource.group_kind not in CUTS:
        raise RefusalError(403, f"a view shows no {resource.plural} there")
    return CUTS[resource.group_kind]


def _cut_override(policy: OverridePolicy, tenant: Tenant) -> OverridePolicy | None:
    if policy.metadata.namespace:
        return policy
    shown = CUTS[_OVERRIDES.group_kind](dump(policy) | _OVERRIDES.type_meta, tenant)
    return load(OverridePolicy, shown) if shown else None


def _single(target: ResourcePath, obj: Obj | None) -> web.Response:
    """What is hidden answers as what does not exist."""
    if obj is None:
        return failure(404, f'{target.plural} "{target.name}" not found', details={"name": target.name})
    return web.Response(body=msgspec.json.encode(obj), content_type=JSON)
