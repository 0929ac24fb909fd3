"""The cache of what defines a kind: CRDs, customizations and webhook configurations."""

import asyncio
from typing import NamedTuple

import msgspec

from navarch.admin.webhooks.endpoints import WebhookEndpoints
from navarch.admin.wrapped_kinds import is_readable_crd
from navarch.api import served
from navarch.api.admission.policies import PROTECTED_OBJECT
from navarch.api.kinds.customizations import Customization
from navarch.api.webhooks.calls import refs_of
from navarch.hub.cache.store import Store
from navarch.interpreters.custom.definitions import defined_kind
from navarch.interpreters.registry import Interpreters
from navarch.kube import Client, Informer, Name, Resource
from navarch.kube.resources import CRDS
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import GroupKind, Obj, annotations_of
from navarch.objects.pointers import dig


class CachedCrd(NamedTuple):
    """What the hub keeps of a CRD."""

    name: str
    group_kind: GroupKind
    is_terminating: bool
    outline: bytes
    """The CRD as JSON for agents, without the schema of anything but the status."""
    resource: Resource | None
    """None while the API server does not serve the kind."""
    protected_object: str
    """The value of its annotation."""


class Definitions:
    """Keeps the interpreters current with the CRDs, customizations and webhook configurations."""

    def __init__(self, client: Client, interpreters: Interpreters) -> None:
        self.crd_changed = Signal[[Name, CachedCrd | None, CachedCrd | None]]()
        self.reinterpreted = Signal[[GroupKind]]()
        """The kind's interpreter behaves differently now."""
        self.crds = Informer(client, CRDS, self._load_crd, self._index_crd)
        self.customizations = Store(client, served.CUSTOMIZATION)
        self.webhook_configurations = Store(client, served.WEBHOOK_CONFIGURATION)
        self.webhook_endpoints = WebhookEndpoints(client)
        self._interpreters = interpreters
        self._by_kind: dict[GroupKind, CachedCrd] = {}
        self._wrapped: dict[str, tuple[Obj, CachedCrd]] = {}
        self.customizations.indexed.connect(self._load_scripts)
        self.webhook_configurations.indexed.connect(self._load_webhooks)

    async def run(self) -> None:
        try:
            await asyncio.gather(
                self.crds.run(), self.customizations.run(), self.webhook_configurations.run()
            )
        finally:
            self._interpreters.close()
            await self.webhook_endpoints.close()

    async def synced(self) -> None:
        await self.crds.synced.wait()
        await self.customizations.synced()
        await self.webhook_configurations.synced()

    def live_crd_of(self, group_kind: GroupKind) -> CachedCrd | None:
        return self._by_kind.get(group_kind)

    def crd_of(self, group_kind: GroupKind) -> CachedCrd | None:
        """The CRD that the kind is interpreted by: the hub's, or else one in an Envelope."""
        wrapped = (cached for _, cached in self._wrapped.values() if cached.group_kind == group_kind)
        return self.live_crd_of(group_kind) or next(wrapped, None)

    def set_wrapped(self, name: str, crd: Obj | None) -> None:
        """Takes in a wrapped CRD. One that cannot be read defines nothing, and members say what is wrong."""
        _, old = self._wrapped.pop(name, (None, None))
        new = None
        if crd is not None and is_readable_crd(crd):
            self._wrapped[name] = crd, (new := _cached(crd))
        for group_kind in {cached.group_kind for cached in (old, new) if cached} - self._by_kind.keys():
            self._define_from_envelope(group_kind)
        if old != new:
            self.crd_changed(("", name), old, new)

    def _define_from_envelope(self, group_kind: GroupKind) -> None:
        wrapped = (crd for crd, cached in self._wrapped.values() if cached.group_kind == group_kind)
        if (crd := next(wrapped, None)) is None:
            self._interpreters.drop_definition(group_kind)
        elif self._interpreters.set_definition(crd):
            self.reinterpreted(group_kind)

    def _load_crd(self, crd: Obj) -> CachedCrd:
        cached = self._by_kind[defined_kind(crd)] = _cached(crd)
        if self._interpreters.set_definition(crd):
            self.reinterpreted(cached.group_kind)
        return cached

    def _index_crd(self, name: Name, old: CachedCrd | None, new: CachedCrd | None) -> None:
        lost = (
            self.live_crd_of(old.group_kind)
            if old and not (new and new.group_kind == old.group_kind)
            else None
        )
        if lost and lost.name == name[1]:
            del self._by_kind[lost.group_kind]
            self._define_from_envelope(lost.group_kind)
        self.crd_changed(name, old, new)

    def _load_scripts(self, _: Name, old: Customization | None, new: Customization | None) -> None:
        if not (old and new and old.spec == new.spec):
            for group_kind in self._interpreters.set_customizations(self.customizations.values()):
                self.reinterpreted(group_kind)

    def _load_webhooks(self, *_: object) -> None:
        configurations = list(self.webhook_configurations.values())
        self.webhook_endpoints.configure(configurations)
        for group_kind in self._interpreters.set_webhooks(refs_of(configurations)):
            self.reinterpreted(group_kind)


def _cached(crd: Obj) -> CachedCrd:
    return CachedCrd(
        name=crd["metadata"]["name"],
        group_kind=defined_kind(crd),
        is_terminating=bool(crd["metadata"].get("deletionTimestamp")),
        outline=_outline(crd["spec"]),
        resource=_served_resource(crd),
        protected_object=annotations_of(crd).get(PROTECTED_OBJECT, ""),
    )


def _outline(spec: Obj) -> bytes:
    versions = []
    for version in spec["versions"]:
        status = dig(version, "schema", "openAPIV3Schema", "properties", "status")
        versions.append(version | {"schema": {"openAPIV3Schema": {"properties": {"status": status}}}})
    outline = {"group": spec["group"], "names": spec["names"], "versions": versions}
    return msgspec.json.encode({"spec": outline}, order="sorted")


def _served_resource(crd: Obj) -> Resource | None:
    spec, names = crd["spec"], crd["spec"]["names"]
    conditions = {(found["type"], found["status"]) for found in dig(crd, "status", "conditions") or ()}
    if ("Established", "True") not in conditions or crd["metadata"].get("deletionTimestamp"):
        return None
    if not (versions := [version for version in spec["versions"] if version["served"]]):
        return None
    # The stored version needs no conversion, so it can be read even while a webhook is down.
    best = max(versions, key=lambda version: version["storage"])
    namespaced = spec["scope"] == "Namespaced"
    return Resource(spec["group"], best["name"], names["kind"], names["plural"], namespaced)
