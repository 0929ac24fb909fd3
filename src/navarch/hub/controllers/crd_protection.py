"""Extends deletion protection from custom objects to their CRD.

Kubernetes deletes a CRD's objects without admission, and an admission policy cannot list them. So the hub
watches for protected objects and annotates their CRD, and a policy refuses to delete a CRD so annotated.
"""

import asyncio
from typing import NamedTuple

from navarch.api import marks, served
from navarch.api.admission import PROTECTED_OBJECT
from navarch.kube import Client, Informer, Name, NotFoundError, Resource, WorkQueue
from navarch.kube.resources import CRDS
from navarch.objects.identity import Obj, annotations_of
from navarch.objects.pointers import dig

_PROTECTED = f"{marks.DELETION_PROTECTED}=Always"
_HUB_WRITTEN = {kind.crd_name for kind in served.SERVED if kind.hub_written}


class _Definition(NamedTuple):
    resource: Resource | None
    """None while the API server does not serve the kind."""
    protected_object: str
    """The value of its annotation."""


class CrdProtectionController:
    """Keeps one watch for each CRD, which the API server filters down to the protected objects."""

    def __init__(self, client: Client) -> None:
        self._writer = client
        self._queue = WorkQueue[str]("crd protection", self._annotate)
        self._watches: dict[str, tuple[Informer[None], asyncio.Task[None]]] = {}
        self._tasks = asyncio.TaskGroup()
        # No decision reads these caches. With a client of their own, none waits for them to catch up.
        self._reader = Client(client.transport.connection)
        self._definitions = Informer(self._reader, CRDS, _definition, self._definition_changed)

    async def run(self) -> None:
        async with self._reader, self._tasks:
            self._tasks.create_task(self._definitions.run())
            await self._queue.run()

    def _definition_changed(self, name: Name, _: _Definition | None, new: _Definition | None) -> None:
        crd, running = name[1], self._watches.get(name[1])
        resource = new.resource if new and crd not in _HUB_WRITTEN else None
        if resource != (running[0].resource if running else None):
            if running:
                self._watches.pop(crd)[1].cancel()
            if resource:
                objects = Informer(
                    self._reader, resource, lambda _: None, lambda *_: self._queue.add(crd), labels=_PROTECTED
                )
                self._watches[crd] = objects, self._tasks.create_task(self._watch(crd, objects))
        self._queue.add(crd)

    async def _watch(self, crd: str, objects: Informer[None]) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(objects.run())
            await objects.synced.wait()
            self._queue.add(crd)

    async def _annotate(self, crd: str) -> None:
        definition, watch = self._definitions.get(("", crd)), self._watches.get(crd)
        if definition is None or watch is None or not watch[0].synced.is_set():
            return
        names = {"/".join(filter(None, name)) for name in watch[0]}
        if definition.protected_object in (names or {""}):
            return
        change = {"metadata": {"annotations": {PROTECTED_OBJECT: min(names, default=None)}}}
        try:
            await self._writer.patch(CRDS, crd, "", change)
        except NotFoundError:
            return


def _definition(crd: Obj) -> _Definition:
    spec, resource = crd["spec"], None
    conditions = dig(crd, "status", "conditions") or ()
    is_established = any((each["type"], each["status"]) == ("Established", "True") for each in conditions)
    # The stored version needs no conversion, so it can be read even while a webhook is down.
    versions = sorted((each for each in spec["versions"] if each["served"]), key=lambda v: not v["storage"])
    if is_established and versions and not crd["metadata"].get("deletionTimestamp"):
        names = spec["names"]
        resource = Resource(
            spec["group"], versions[0]["name"], names["kind"], names["plural"], spec["scope"] == "Namespaced"
        )
    return _Definition(resource, annotations_of(crd).get(PROTECTED_OBJECT, ""))
