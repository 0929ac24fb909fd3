"""An interpreter that runs Lua scripts and asks webhooks."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, TypeVar

from navarch.api.kinds.bindings import Component, Dependency
from navarch.api.kinds.copies import CopyStatus, Health
from navarch.api.model import dump
from navarch.api.webhooks.calls import WebhookRef
from navarch.interpreters.causes.symptoms import Symptoms
from navarch.interpreters.components.kind import ComponentKind
from navarch.interpreters.custom import operations
from navarch.interpreters.custom.conventions import Custom, whole_status
from navarch.interpreters.custom.described import Described
from navarch.interpreters.custom.operations import Operation
from navarch.interpreters.custom.scripts import Script
from navarch.interpreters.interpreter import Interpreter, Share, Workload
from navarch.interpreters.webhooks.asking import Asker, Webhooks
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig, pick
from navarch.objects.quantities import Resources

T = TypeVar("T")


class Customized(Interpreter):
    """Uses for each operation a script, else a webhook, else the native interpreter."""

    blocking = True

    def __init__(
        self,
        native: Described,
        scripts: Sequence[Script[Any]],
        webhooks: Webhooks,
        refs: Sequence[WebhookRef],
    ) -> None:
        self._native, self._scripts, self._webhooks, self._refs = native, scripts, webhooks, refs
        self.member_fields = native.member_fields
        self.replica_field = native.replica_field

    def handlers(self, operation: Operation[T], obj: Obj) -> Sequence[Script[T] | Asker[T]]:
        """The operation's scripts for the object's version, else those for any other, else its webhook."""
        if not (found := [script for script in self._scripts if script.source.operation is operation]):
            asker = self._webhooks.handler(self._refs, operation, obj)
            return [asker] if asker else []
        version = obj.get("apiVersion")
        return [script for script in found if script.source.target.api_version == version] or found

    @property
    def reads_managed_fields(self) -> bool:
        return self._native.reads_managed_fields

    def prune(self, template: Obj) -> None:
        self._native.prune(template)

    def symptoms(self, copy: Obj, health: Health) -> Symptoms | None:
        if health == "Healthy" and self.handlers(operations.HEALTH, copy):
            return None
        return self._native.symptoms(copy, health) or (None if health == "Healthy" else Symptoms())

    def wanted(self, copy: Obj) -> int | None:
        return self._native.wanted(copy)

    def limits(self, manifest: Obj) -> Resources:
        return self._native.limits(manifest)

    def finished(self, obj: Obj) -> bool:
        return self._native.finished(obj)

    def workload(self, template: Obj) -> Workload | None:
        if components := self._listed(template):
            return Workload.of_components(components)
        if handlers := self.handlers(operations.REPLICAS, template):
            return handlers[0].run(template)
        return self._native.workload(template)

    def _listed(self, obj: Obj) -> list[Component]:
        handlers = self.handlers(operations.COMPONENTS, obj)
        return handlers[0].run(obj) if handlers else []

    def revise(self, manifest: Obj, share: Share) -> Obj:
        is_whole = isinstance(self._native, ComponentKind) and not self.handlers(
            operations.REPLICAS, manifest
        )
        if is_whole or self._listed(manifest):
            return manifest
        if handlers := self.handlers(operations.REVISE, manifest):
            return handlers[0].run(manifest, share.replicas)
        return self._native.revise(manifest, share)

    def dependencies(self, manifest: Obj) -> Sequence[Dependency]:
        if not (handlers := self.handlers(operations.DEPENDENCIES, manifest)):
            return self._native.dependencies(manifest)
        return list({repr(found): found for one in handlers for found in one.run(manifest)}.values())

    def retain(self, manifest: Obj, copy: Obj) -> Obj:
        # What a member cannot change is kept first, so that a script need not know of it.
        manifest = self._native.retain(manifest, copy)
        handlers = self.handlers(operations.RETAIN, manifest)
        return handlers[0].run(manifest, copy) if handlers else manifest

    def reflect(self, copy: Obj) -> Obj | None:
        if handlers := self.handlers(operations.REFLECT, copy):
            return handlers[0].run(copy)
        if not self.handlers(operations.AGGREGATE, copy):
            return self._native.reflect(copy)
        # There is no telling which fields that one reads.
        known = None if isinstance(self._native, Custom) else self._native.reflect(copy)
        return (known or {}) | (whole_status(copy) or {}) or None

    def health(self, copy: Obj) -> Health:
        if handlers := self.handlers(operations.HEALTH, copy):
            return "Healthy" if handlers[0].run(copy) else "Unhealthy"
        return self._native.health(copy)

    def aggregate(
        self, template: Obj, copies: Sequence[CopyStatus], *, per_cluster: bool, now: datetime
    ) -> Obj | None:
        if not (handlers := self.handlers(operations.AGGREGATE, template)):
            return self._native.aggregate(template, copies, per_cluster=per_cluster, now=now)
        if not self._native.definition.version_of(template).has_status:
            return None
        status: Obj | None = handlers[0].run(template, [_item(copy) for copy in copies] or None).get("status")
        are_current = all(copy.applied and not copy.stale for copy in copies)
        if isinstance(status, dict) and "observedGeneration" in status and not are_current:
            # A script compares generations, and cannot see a missing override or an unfinished rollout.
            return status | {"observedGeneration": dig(template, "status", "observedGeneration") or 0}
        return status


def _item(copy: CopyStatus) -> Obj:
    if copy.stale:
        return {"clusterName": copy.cluster_name, "health": "Unknown"}
    return pick(dump(copy), "clusterName", "applied", "appliedMessage", "status", "health")
