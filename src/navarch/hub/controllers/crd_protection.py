"""Extends deletion protection from custom objects to their CRD.

Kubernetes deletes a CRD's objects without admission, and an admission policy cannot list them. So the hub
watches for protected objects and annotates their CRD, and a policy refuses to delete a CRD so annotated.
"""

import asyncio
from contextlib import suppress

from navarch.api import marks, served
from navarch.api.admission.policies import PROTECTED_OBJECT
from navarch.hub.cache.definitions import Definitions
from navarch.hub.controllers.base import Controller
from navarch.kube import Client, Informer, NotFoundError, Resource, WorkQueue
from navarch.kube.resources import CRDS
from navarch.kube.runtime.tasks import BackgroundTasks

_PROTECTED = f"{marks.DELETION_PROTECTED}=Always"
_HUB_WRITTEN = {kind.crd_name for kind in served.SERVED if kind.hub_written}


class CrdProtectionController(Controller):
    """Keeps one watch for each CRD, which the API server filters down to the protected objects."""

    def __init__(self, client: Client, definitions: Definitions) -> None:
        self._client, self._definitions = client, definitions
        self._queue = WorkQueue[str]("crd protection", self._reconcile)
        self.queues = (self._queue,)
        self._watches: dict[str, tuple[Informer[None], asyncio.Task[None]]] = {}

    def subscribe(self) -> None:
        self._definitions.crd_changed.connect(lambda name, *_: self._queue.add(name[1]))

    async def run(self) -> None:
        # No decision reads these caches. With a client of their own, none waits for them to catch up.
        async with (
            Client(self._client.transport.connection) as self._reader,
            BackgroundTasks() as self._tasks,
        ):
            await super().run()

    async def _reconcile(self, name: str) -> None:
        crd = self._definitions.crds.get(("", name))
        objects = self._keep_watch(name, crd.resource if crd and name not in _HUB_WRITTEN else None)
        if crd is None or objects is None or not objects.synced.is_set():
            return
        protected = {"/".join(filter(None, found)) for found in objects}
        if crd.protected_object not in (protected or {""}):
            change = {"metadata": {"annotations": {PROTECTED_OBJECT: min(protected, default=None)}}}
            with suppress(NotFoundError):
                await self._client.patch(CRDS, name, "", change)

    def _keep_watch(self, crd: str, resource: Resource | None) -> Informer[None] | None:
        if crd in self._watches and self._watches[crd][0].resource != resource:
            self._watches.pop(crd)[1].cancel()
        if resource and crd not in self._watches:
            objects = Informer(
                self._reader, resource, lambda _: None, lambda *_: self._queue.add(crd), labels=_PROTECTED
            )
            self._watches[crd] = objects, self._tasks.create_task(self._watch(crd, objects))
        return self._watches[crd][0] if resource else None

    async def _watch(self, crd: str, objects: Informer[None]) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(objects.run())
            await objects.synced.wait()
            self._queue.add(crd)
