"""Watches the pods of autoscaled workloads on one member, and no others but their namesakes by label."""

import asyncio
from collections.abc import Collection

from navarch.hub.controllers.autoscaling.metrics import READ_TIMEOUT_SECONDS, UNREACHABLE, ReadError
from navarch.hub.controllers.autoscaling.selections import (
    SHARING_THRESHOLD,
    PodQuery,
    PodSelection,
    plan_queries,
)
from navarch.kube import Client, Informer, KubeError, Name
from navarch.kube.resources import PODS
from navarch.planner.autoscaling.readings import Pod

_BATCH_SECONDS, _BULK_BATCH_SECONDS = 0.1, 1.0
"""How long new selections gather. Each watch is a connection, so many must not get one each."""


class PodWatch:
    """The pods of one query, indexed so that a selection looks only at its own."""

    def __init__(self, client: Client, query: PodQuery) -> None:
        self.query = query
        self._index: dict[tuple[str, str | None], dict[str, Pod]] = {}
        self._informer = Informer(
            client, PODS, Pod.of, self._changed, namespace=query.namespace, labels=query.selector
        )
        self.task = asyncio.create_task(self._informer.run())

    async def pods(self, selection: PodSelection, deadline: float) -> list[Pod]:
        informer = self._informer
        try:
            if informer.error or not informer.synced.is_set():
                async with asyncio.timeout_at(deadline):
                    await informer.current()
        except (KubeError, TimeoutError) as error:
            raise ReadError(str(error) if informer.is_refused else UNREACHABLE) from None
        candidates = self._index.get((selection.namespace, selection.required.get(self.query.label)), {})
        return [
            pod for pod in candidates.values() if all(test.passes(pod.labels) for test in selection.tests)
        ]

    def _changed(self, name: Name, old: Pod | None, new: Pod | None) -> None:
        if old:
            del self._index[place := (name[0], old.labels.get(self.query.label))][name[1]]
            if not self._index[place]:
                del self._index[place]
        if new:
            self._index.setdefault((name[0], new.labels.get(self.query.label)), {})[name[1]] = new


class PodWatches:
    """All of one member's watches. New selections get their own at once, and `regroup` merges them."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._by_query: dict[PodQuery, PodWatch] = {}
        self._by_selection: dict[PodSelection, PodWatch] = {}
        self._new: set[PodSelection] = set()
        self._is_closed = False

    async def covering(self, selection: PodSelection) -> PodWatch:
        while selection not in self._by_selection:
            if self._is_closed:
                raise ReadError(UNREACHABLE)
            self._new.add(selection)
            is_bulk = len(self._by_selection) >= SHARING_THRESHOLD
            await asyncio.sleep(_BULK_BATCH_SECONDS if is_bulk else _BATCH_SECONDS)
            if selection in self._new and not self._is_closed:
                self._cover(self._new)
                self._new.clear()
        return self._by_selection[selection]

    def regroup(self, selections: Collection[PodSelection]) -> None:
        """Keeps the fewest watches that cover these. The others end when no pass can be reading them."""
        self._by_selection.clear()
        self._cover(selections)
        for query in self._by_query.keys() - {watch.query for watch in self._by_selection.values()}:
            asyncio.get_running_loop().call_later(READ_TIMEOUT_SECONDS, self._by_query.pop(query).task.cancel)

    def close(self) -> None:
        self._is_closed = True
        for watch in self._by_query.values():
            watch.task.cancel()

    def _cover(self, selections: Collection[PodSelection]) -> None:
        for selection, query in plan_queries(selections, len(self._by_selection)).items():
            if query not in self._by_query:
                self._by_query[query] = PodWatch(self._client, query)
            self._by_selection[selection] = self._by_query[query]
