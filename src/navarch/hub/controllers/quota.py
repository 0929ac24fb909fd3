"""Keeps each FederatedResourceQuota's status, and the ResourceQuota of its static assignments."""

from dataclasses import dataclass

from navarch.api.compaction.ledger import copies_of
from navarch.api.kinds.bindings import Binding
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.clusters import Clusters
from navarch.hub.cache.templates import Templates
from navarch.hub.cache.tenancy.quotas import RESOURCE_QUOTA, Quotas
from navarch.hub.controllers.base import Controller
from navarch.kube import Client, Name, WorkQueue
from navarch.kube.resources import RESOURCE_QUOTAS
from navarch.objects.clock import utc_now
from navarch.objects.identity import Key, Obj
from navarch.planner.quota.assignments import is_assignment, quota_status, template_of

_STATUS_DELAY_SECONDS = 0.5


@dataclass
class QuotaController(Controller):
    """Makes the ResourceQuota that `Quotas` then places. The quota owns it, so it also goes with no hub."""

    client: Client
    quotas: Quotas
    templates: Templates
    bindings: Bindings
    fleet: Clusters
    simulated = True

    def __post_init__(self) -> None:
        self._queue = WorkQueue[Name]("quota", self._reconcile)
        self.queues = (self._queue,)

    def subscribe(self) -> None:
        self.quotas.store.changed.connect(lambda name, *_: self._queue.add(name))
        self.quotas.used_changed.connect(self._add_soon)
        self.templates.changed.connect(lambda key, *_: self._template_changed(key))
        self.templates.kind_changed.connect(lambda kind: self._add_all() if kind == RESOURCE_QUOTA else None)
        self.bindings.store.indexed.connect(self._binding_changed)
        self.fleet.changed.connect(self._add_all)

    def _add_soon(self, name: Name) -> None:
        self._queue.add_after(name, _STATUS_DELAY_SECONDS)

    def _add_all(self) -> None:
        for name in self.quotas.store:
            self._queue.add(name)

    def _template_changed(self, key: Key) -> None:
        if key.group_kind == RESOURCE_QUOTA:
            self._queue.add((key.namespace, key.name))

    def _binding_changed(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if (binding := new or old) and binding.spec.resource.kind == RESOURCE_QUOTA.kind:
            self._add_soon((binding.metadata.namespace, binding.spec.resource.name))

    async def _reconcile(self, name: Name) -> None:
        key, quota = Key(*RESOURCE_QUOTA, *name), self.quotas.store.get(name)
        is_assigned = bool(quota and quota.spec.static_assignments)
        if is_assigned and self.templates.is_loading(RESOURCE_QUOTA):
            return
        template = self.templates.get(key)
        is_taken = template is not None and not is_assignment(template)
        if not is_taken:
            await self._keep_template(template, template_of(quota) if quota and is_assigned else None)
        if quota := self.quotas.store.get(name):
            binding = self.bindings.of(key)
            copies = None if is_taken else copies_of(binding.status) if binding else {}
            status = quota_status(quota, self.quotas.used(name[0]), copies, self.fleet.candidates, utc_now())
            await self.quotas.store.update_status(quota, status)

    async def _keep_template(self, present: Obj | None, wanted: Obj | None) -> None:
        metadata = present["metadata"] if present else {}
        if wanted and metadata.get("ownerReferences") != wanted["metadata"]["ownerReferences"]:
            await self.client.apply(RESOURCE_QUOTAS, wanted)
        elif present and not wanted:
            await self.client.delete(
                RESOURCE_QUOTAS, metadata["name"], metadata["namespace"], uid=metadata["uid"]
            )
