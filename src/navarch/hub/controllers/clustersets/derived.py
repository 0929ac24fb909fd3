"""Makes the `derived-` Service of each ServiceImport that is written on the hub and placed by a policy."""

from navarch.admin.discovery import ENVELOPES
from navarch.api import marks
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.envelopes import envelope_of
from navarch.api.services.exports import (
    DERIVED_FROM,
    DERIVED_PREFIX,
    SERVICE_IMPORT,
    ServiceImportSpec,
    derived_name,
)
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.templates import Templates
from navarch.hub.controllers.base import Controller
from navarch.kube import Client, Name, WorkQueue
from navarch.kube.resources import SERVICES
from navarch.objects.identity import GroupKind, Key, Obj, labels_of
from navarch.objects.pointers import pick
from navarch.planner.services.clustersets.derived import derived_service, must_replace, service_patch
from navarch.planner.services.clustersets.observed import SeenService, import_spec


class DerivedServiceController(Controller):
    """The Service is a template and a dependency of the import, which owns it, so it also goes with no hub.

    One that came from Karmada is taken over. Any other of that name is delivered as it is.
    """

    simulated = True

    def __init__(self, client: Client, templates: Templates, bindings: Bindings) -> None:
        self._client, self._templates, self._bindings = client, templates, bindings
        self._queue = WorkQueue[Name]("derived services", self._reconcile)
        self.queues = (self._queue,)
        self._by_derived: dict[Name, Name] = {}

    def subscribe(self) -> None:
        self._templates.changed.connect(self._template_changed)
        self._templates.kind_changed.connect(self._kind_changed)
        self._bindings.store.indexed.connect(self._binding_changed)

    def _template_changed(self, key: Key, *_: Obj | None) -> None:
        name = key.namespace, key.name
        if key.kind == SERVICE_IMPORT.kind:
            self._queue.add(name)
        elif key.kind == SERVICES.kind and key.name.startswith(DERIVED_PREFIX) and name in self._by_derived:
            self._queue.add(self._by_derived[name])

    def _kind_changed(self, kind: GroupKind) -> None:
        for name in self._by_derived.values() if kind in (SERVICE_IMPORT, SERVICES.group_kind) else ():
            self._queue.add(name)

    def _binding_changed(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if (binding := new or old) and binding.spec.resource.kind == SERVICE_IMPORT.kind:
            self._queue.add((binding.metadata.namespace, binding.spec.resource.name))

    async def _reconcile(self, name: Name) -> None:
        key, derived = Key(*SERVICE_IMPORT, *name), (name[0], derived_name(name[1]))
        if self._bindings.of(key) is None:
            self._by_derived.pop(derived, None)
            return
        self._by_derived[derived] = name
        self._templates.watch(SERVICES.group_kind)
        services, template = self._templates.cache(SERVICES.group_kind), self._templates.get(key)
        if services is None or not services.synced.is_set():
            return
        if (
            not template
            or template["metadata"].get("deletionTimestamp")
            or not (spec := import_spec(template))
        ):
            return
        owners = [_owner(template)]
        # A headless Service cannot be changed into another, nor one IP family into the other.
        marked = {DERIVED_FROM: name[1], marks.ON_IMMUTABLE_CHANGE: "recreate"}
        if (live := self._templates.get(Key(*SERVICES.group_kind, *derived))) is None:
            if self._templates.is_namespace_terminating(name[0]):
                return
            metadata: Obj = {"ownerReferences": owners, "annotations": marked}
            await self._client.create(SERVICES, derived_service(*name, spec, metadata))
            return
        seen = SeenService.of(live, "")
        if envelope_of(live) or not (seen.derived_from == name[1] or _is_left_by_karmada(live, seen, spec)):
            return
        if must_replace(seen, spec):
            await self._client.delete(SERVICES, derived[1], derived[0], uid=seen.uid)
        elif (change := service_patch(seen, spec)) or live["metadata"].get("ownerReferences") != owners:
            metadata = {"resourceVersion": seen.version, "ownerReferences": owners, "annotations": marked}
            await self._client.patch(
                SERVICES, derived[1], derived[0], (change or {}) | {"metadata": metadata}
            )


def _is_left_by_karmada(service: Obj, seen: SeenService, spec: ServiceImportSpec) -> bool:
    """Whether it is what Karmada derives: a plain Service with no selector, that no policy has claimed."""
    is_plain = seen.type == "ClusterIP" and not (seen.has_selector or seen.derived_from)
    return is_plain and marks.CLAIM_LABELS.isdisjoint(labels_of(service)) and not must_replace(seen, spec)


def _owner(template: Obj) -> Obj:
    owner = pick(template["metadata"], "name", "uid")
    if envelope := envelope_of(template):
        return ENVELOPES.type_meta | owner | {"name": envelope, "controller": True}
    return pick(template, "apiVersion", "kind") | owner | {"controller": True}
