"""The cache of Envelopes, which offers their manifests as templates."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Collection, Iterator
from functools import partial
from typing import NamedTuple

from navarch.admin.discovery import ENVELOPES
from navarch.admin.wrapped_kinds import is_readable_crd
from navarch.api import marks
from navarch.api.kinds.envelopes import (
    DATA_SECRET_TYPE,
    SECRET_FIELDS,
    EnvelopeStatus,
    envelope_of,
    has_outdated_scale,
    status_record,
    unwrap,
)
from navarch.api.model import dump, load
from navarch.kube import Client, Informer, Name
from navarch.kube.resources import SECRETS
from navarch.kube.runtime.own_writes import OwnWrites
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import CRD, GroupKind, Key, Obj
from navarch.objects.pointers import dig, pick
from navarch.planner.lookup import is_malformed


class CachedEnvelope(NamedTuple):
    """What the hub keeps of an Envelope."""

    template: Obj
    """Without a Secret's data."""
    secret_name: str
    is_malformed: bool
    has_outdated_scale: bool
    status: EnvelopeStatus
    """Without `object`, which the template has."""


class Envelopes:
    """Caches the Envelopes by their manifests' identity. Their Secrets are watched once one refers to any."""

    def __init__(self, client: Client) -> None:
        self.changed = Signal[[Key, Obj | None, Obj | None]]()
        """Someone else changed a wrapped template. An edit of its identity deletes one, and adds one."""
        self.kinds_changed = Signal[[]]()
        """The API versions or scopes of the manifests differ now. It is sent before `changed`."""
        self.secrets_loaded = Signal[[]]()
        self._client, self._own_writes = client, OwnWrites[str]()
        self._informer = Informer(client, ENVELOPES, _cached, self._watched)
        self._secrets = Informer(
            client,
            SECRETS,
            lambda secret: pick(secret, *SECRET_FIELDS),
            self._secret_changed,
            namespace=marks.SYSTEM_NAMESPACE,
            fields=f"type={DATA_SECRET_TYPE}",
        )
        self._secrets_wanted = asyncio.Event()
        self._templates: dict[GroupKind, dict[Key, dict[str, Obj]]] = {}
        self._types = Counter[tuple[str, str, str]]()
        self._by_secret = defaultdict[str, set[str]](set)
        self._catching_up, self._asked, self._answered = asyncio.Lock(), 0, 0

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._informer.run())
            await self._secrets_wanted.wait()
            tasks.create_task(self._secrets.run())
            await self._secrets.synced.wait()
            self.secrets_loaded()

    async def synced(self) -> None:
        await self._informer.synced.wait()

    @property
    def is_loading_secrets(self) -> bool:
        return self._secrets_wanted.is_set() and not self._secrets.synced.is_set() and not self._secrets.error

    def get(self, name: str) -> CachedEnvelope | None:
        return self._informer.get(("", name))

    def kinds(self) -> Collection[GroupKind]:
        return self._templates.keys()

    def keys(self, group_kind: GroupKind) -> Collection[Key]:
        return self._templates.get(group_kind, {}).keys()

    def holding(self, key: Key) -> Collection[Obj]:
        """The wrapped templates of this identity. More than one is a clash."""
        return self._templates.get(key.group_kind, {}).get(key, {}).values() if self._templates else ()

    def samples(self) -> Iterator[Obj]:
        """An empty object of each API version, kind and scope, and every CRD."""
        for api_version, kind, namespace in self._types:
            yield {"apiVersion": api_version, "kind": kind, "metadata": {"name": "", "namespace": namespace}}
        yield from (template for key in self.keys(CRD) for template in self.holding(key))

    def lacks_secret(self, cached: CachedEnvelope) -> bool:
        return bool(cached.secret_name) and (marks.SYSTEM_NAMESPACE, cached.secret_name) not in self._secrets

    async def read(self, name: str) -> Obj | None:
        """Reads an Envelope's template from the API server, bypassing the cache. A Secret has no data."""
        found = await self._client.get(ENVELOPES, name)
        return unwrap(found) if found else None

    async def catch_up(self) -> bool:
        """Gets all that the server has at this call, and returns whether it could. Callers share one list."""
        asked = self._asked = self._asked + 1
        async with self._catching_up:
            if self._answered < asked:
                latest = self._asked
                if await self._informer.catch_up() or self._informer.is_refused:
                    self._answered = latest
        return self._answered >= asked

    async def patch(self, old: Obj, change: Obj) -> Obj:
        """Writes the hub's marks on the Envelope, and leaves the manifest as its author wrote it."""
        name = envelope_of(old)
        return await self._write(name, self._client.patch(ENVELOPES, name, "", change))

    async def set_object_status(self, old: Obj, status: Obj) -> Obj:
        return await self._patch_status(old, {"object": status_record(Key.of(old), status)})

    async def set_conditions(self, old: Obj, status: EnvelopeStatus) -> None:
        await self._patch_status(old, dump(status))

    async def delete(self, template: Obj) -> None:
        metadata = template["metadata"]
        name, version = envelope_of(template), metadata["resourceVersion"]
        await self._client.delete(ENVELOPES, name, uid=metadata["uid"], version=version)

    async def _patch_status(self, old: Obj, fields: Obj) -> Obj:
        name, version = envelope_of(old), old["metadata"]["resourceVersion"]
        change = (
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            *({"op": "add", "path": f"/status/{field}", "value": value} for field, value in fields.items()),
        )
        return await self._write(name, self._client.patch(ENVELOPES, name, "", change, "status"))

    async def _write(self, name: str, request: Awaitable[Obj]) -> Obj:
        written = await self._own_writes.write(name, request)
        old = self.get(name)
        self._informer.absorb(written)
        self._index(name, old, self.get(name))
        return self._with_data(_cached(written))

    def _watched(self, name: Name, old: CachedEnvelope | None, new: CachedEnvelope | None) -> None:
        before, after = self._index(name[1], old, new)
        self._count_types(before, after)
        if before and after and Key.of(before) != Key.of(after):
            self.changed(Key.of(before), before, None)
            before = None
        if known := after or before:
            version = after["metadata"]["resourceVersion"] if after else ""
            notify = partial(self.changed, Key.of(known), before, after)
            self._own_writes.notify_unless_own(name[1], version, notify)

    def _count_types(self, before: Obj | None, after: Obj | None) -> None:
        known = set(self._types)
        self._types += Counter(map(_type_of, filter(None, [after])))
        self._types -= Counter(map(_type_of, filter(None, [before])))
        if known != self._types.keys():
            self.kinds_changed()

    def _secret_changed(self, name: Name, *_: Obj | None) -> None:
        for envelope in list(self._by_secret.get(name[1], ())):
            cached = self.get(envelope)
            before, after = self._index(envelope, cached, cached)
            if after:  # A Secret that comes or goes with no data is a change too.
                self.changed(Key.of(after), before if before != after else None, after)

    def _index(
        self, name: str, old: CachedEnvelope | None, new: CachedEnvelope | None
    ) -> tuple[Obj | None, Obj | None]:
        """Returns the Envelope's template as it was, and as it is."""
        before = after = None
        if old:
            key = Key.of(old.template)
            of_kind = self._templates[key.group_kind]
            before = of_kind[key].pop(name)
            if not of_kind[key]:
                del of_kind[key]
            if not of_kind:
                del self._templates[key.group_kind]
            self._by_secret[old.secret_name].discard(name)
            if not self._by_secret[old.secret_name]:
                del self._by_secret[old.secret_name]
        if new:
            key, after = Key.of(new.template), self._with_data(new)
            self._templates.setdefault(key.group_kind, {}).setdefault(key, {})[name] = after
            if new.secret_name:
                self._by_secret[new.secret_name].add(name)
                self._secrets_wanted.set()
        return before, after

    def _with_data(self, cached: CachedEnvelope) -> Obj:
        data = self._secrets.get((marks.SYSTEM_NAMESPACE, cached.secret_name))
        return cached.template | data if data else cached.template


def _cached(envelope: Obj) -> CachedEnvelope:
    template = unwrap(envelope)
    is_crd = Key.of(template).group_kind == CRD
    return CachedEnvelope(
        template=template,
        secret_name=dig(envelope, "spec", "secretRef", "name") or "",
        is_malformed=is_malformed(template) or (is_crd and not is_readable_crd(template)),
        has_outdated_scale=has_outdated_scale(envelope),
        status=load(EnvelopeStatus, pick(envelope.get("status") or {}, "observedGeneration", "conditions")),
    )


def _type_of(template: Obj) -> tuple[str, str, str]:
    return template["apiVersion"], template["kind"], "default" if "namespace" in template["metadata"] else ""
