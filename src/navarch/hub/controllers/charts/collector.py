"""Deletes the archives that nothing needs any more, and notices those that are needed and gone."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

import msgspec

from navarch.admin.archives import Archives, StoredArchive, archive_id
from navarch.api.helm import HELM_CHART, HelmRelease
from navarch.api.helm_charts import Pin
from navarch.api.kinds.bindings import Binding
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.index import Scope
from navarch.hub.cache.templates import Templates
from navarch.hub.controllers.base import Controller
from navarch.hub.controllers.charts.fetcher import ChartFetcher
from navarch.hub.state.charts import Charts, pins_differ
from navarch.hub.state.dispatcher import Dispatcher
from navarch.hub.state.revisions import Revisions
from navarch.kube import Name, WorkQueue
from navarch.objects.clock import format_time, utc_now
from navarch.objects.identity import GroupKind, Key, Obj
from navarch.planner.status.charts import exported_pins, pins_of

_CHARTS = Scope.of_kind(HELM_CHART)
_DEBOUNCE_SECONDS, _CHECK_SECONDS = 1.0, 60.0
_MIN_AGE = timedelta(seconds=30)
"""An export's archives are created before the HelmCharts that pin them."""


@dataclass
class ArchiveCollector(Controller):
    """An archive is needed while a HelmChart, a stored revision or an intent names it."""

    templates: Templates
    bindings: Bindings
    revisions: Revisions
    dispatch: Dispatcher
    archives: Archives
    charts: Charts
    fetcher: ChartFetcher

    def __post_init__(self) -> None:
        self._queue = WorkQueue[GroupKind]("archives", self._reconcile, workers=1)
        self.queues = (self._queue,)

    def subscribe(self) -> None:
        self.templates.watch(HELM_CHART)  # A chart is looked up even if no policy selects it.
        self.templates.kind_changed.connect(self._schedule)
        self.templates.changed.connect(self._template_changed)
        self.bindings.store.indexed.connect(self._binding_changed)

    def _schedule(self, kind: GroupKind) -> None:
        if kind == HELM_CHART:
            self._queue.add_after(kind, _DEBOUNCE_SECONDS)

    def _template_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if key.group_kind == HELM_CHART and pins_differ(old, new):
            self._schedule(HELM_CHART)

    def _binding_changed(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if old and old.spec.resource.kind == HELM_CHART.kind and (new is None or new.spec != old.spec):
            self._schedule(HELM_CHART)

    async def _reconcile(self, _: GroupKind) -> None:
        if (cache := self.templates.cache(HELM_CHART)) is None or not cache.synced.is_set():
            return  # Unknown is never absent. This runs again once the kind has loaded.
        pinned = self._pinned()  # These were stored before the list is made.
        stored = await self.archives.stored()
        whole = {name for name, archive in stored.items() if archive.is_whole}
        self.fetcher.fetch_again([(key, digest) for key, digest in pinned if archive_id(digest) not in whole])
        staged = await self._in_revisions()
        unused = stored.keys() - set(map(archive_id, staged | self._in_use()))
        for name, archive in stored.items():
            # A chart may have been pinned while the last archive was being deleted.
            if name in unused and _is_old(archive) and name not in map(archive_id, self._in_use()):
                await self.archives.delete(archive)
        if stored or pinned:
            self._queue.add_after(HELM_CHART, _CHECK_SECONDS)

    def _pinned(self) -> list[tuple[Key, str]]:
        charts = ((key, self.templates.live(key)) for key in self.templates.within(_CHARTS))
        return [
            (key, pin.digest)
            for key, chart in charts
            if chart
            for pin in self._pins(key, chart)
            if pin.digest
        ]

    def _pins(self, key: Key, chart: Obj) -> Iterable[Pin]:
        """An export's pins count until the status has them, or the chart is known not to need them."""
        needs, exported = self.charts.needs.get(key), exported_pins(chart)
        awaited = {
            source: pin for source, pin in exported.items() if needs is None or source in needs.sources
        }
        return (awaited | pins_of(chart)).values()

    def _in_use(self) -> set[str]:
        intents = (it for key in self.bindings.within(_CHARTS) for it in self.dispatch.intents(key).values())
        manifests = {intent.manifest for intent in intents if intent.manifest}
        sent = (msgspec.json.decode(manifest, type=HelmRelease).spec.digest for manifest in manifests)
        return {*sent, *(digest for _, digest in self._pinned()), *self.fetcher.unpinned_digests}

    async def _in_revisions(self) -> set[str]:
        digests: set[str] = set()
        for key in {*self.bindings.within(_CHARTS), *self.revisions.kept_by_releases(HELM_CHART)}:
            for revision in (await self.revisions.of_template(key, self.bindings.of(key))).values():
                digests.update(pin.digest for pin in (revision.chart.pins if revision.chart else ()))
        return digests


def _is_old(archive: StoredArchive) -> bool:
    limit = format_time(utc_now() - _MIN_AGE)
    return all(part["metadata"]["creationTimestamp"] <= limit for part in archive.parts)
