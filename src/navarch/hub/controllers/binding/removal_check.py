"""Makes a decision that takes a template off a cluster wait until it can be made again from verified caches.

If one policy takes a cluster over from another, and the hub hears only of the second half, a copy goes that
was wanted all along.
"""

import asyncio
import time
from collections.abc import Callable

from navarch.api.kinds.bindings import BindingSpec
from navarch.hub.controllers.base import Controller
from navarch.kube import Client, WorkQueue
from navarch.kube.runtime.informer import catch_up
from navarch.objects.identity import Key
from navarch.planner.model.inputs import Inputs

_MIN_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.05, 5.0
_DEPENDENCY_TIMEOUT_SECONDS = 10.0


class RemovalCheck(Controller):
    """Catches the caches up, and queues the template again. It holds nothing back in a simulation."""

    def __init__(self, client: Client, queue: WorkQueue[Key], is_fetching: Callable[[], bool]) -> None:
        self._client, self._queue, self._is_fetching = client, queue, is_fetching
        self._templates: set[Key] = set()
        self._dependencies: dict[Key, float] = {}
        self._verified: set[Key] = set()
        self._asked = asyncio.Event()
        self._is_running = False

    @property
    def idle(self) -> bool:
        return not (self._templates or self._dependencies)

    def is_verified(self, key: Key) -> bool:
        """Whether the caches were just caught up for this key. Ask once per decision, before reading them."""
        is_verified = key in self._verified
        self._verified.discard(key)
        return is_verified or not self._is_running

    def postpones(self, inputs: Inputs, after: BindingSpec) -> bool:
        """Whether the decision must wait for a re-check. That a template is gone is proven already."""
        if inputs.template is None or inputs.binding is None:
            return False
        before = inputs.binding.spec
        dropped = before.wanted_clusters() - after.wanted_clusters()
        # A binding is deleted after its template, so the cache that still has the template may be stuck.
        is_doubtful = inputs.binding.metadata.deletion_timestamp and not inputs.is_stand_in
        if not dropped and not (is_doubtful and before.wanted_clusters()):
            return False
        if any(target.name in dropped for user in before.required_by for target in user.clusters):
            self._dependencies.setdefault(inputs.key, time.monotonic())
        else:
            self._templates.add(inputs.key)
        self._asked.set()
        return True

    async def run(self) -> None:
        self._is_running = True
        while await self._asked.wait():
            began = time.monotonic()
            await self._verify()
            if self.idle:
                self._asked.clear()
            # A large hub spends a third of its time on this at most.
            pause = 2 * (time.monotonic() - began)
            await asyncio.sleep(min(max(pause, _MIN_PAUSE_SECONDS), _MAX_PAUSE_SECONDS))

    async def _verify(self) -> None:
        """Verifies the waiting keys. A dependency also waits for other decisions, which may need it."""
        templates, dependencies = set(self._templates), dict(self._dependencies)
        if dependencies:
            self._queue.retry_failed()
        await catch_up(self._client)
        is_settled = self._queue.idle and not self._templates and not self._is_fetching()
        overdue = time.monotonic() - _DEPENDENCY_TIMEOUT_SECONDS
        for key in templates.union(k for k, since in dependencies.items() if is_settled or since < overdue):
            self._templates.discard(key)
            self._dependencies.pop(key, None)
            self._verified.add(key)
            self._queue.add(key)
