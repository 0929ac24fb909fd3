"""Fetches each chart that a HelmChart needs, stores its archive, and pins it in the status."""

import asyncio
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from navarch.admin.archives import Archives
from navarch.api.conditions import clip
from navarch.api.helm import archive_digest
from navarch.api.helm_charts import ChartSource, Pin
from navarch.api.model import dump
from navarch.errors import NavarchError, PendingError
from navarch.hub.cache.templates import Templates
from navarch.hub.controllers.base import Controller
from navarch.hub.state.charts import Charts
from navarch.kube import ApiError, ConflictError, NotFoundError, WorkQueue
from navarch.kube.errors import is_transient
from navarch.objects.identity import Key, Obj
from navarch.objects.pointers import dig
from navarch.planner.overrides.chart_needs import Access, ChartNeeds, edition_of
from navarch.planner.status.charts import chart_status, exported_pins, pins_of, with_pins

_WORKERS = 4
_MIN_RETRY_SECONDS, _MAX_RETRY_SECONDS = 2.0, 300.0
_POLL_SECONDS = 2.0
_MAX_WRITES, _CONFLICT_SECONDS = 10, 0.05


class _Failure(NamedTuple):
    """The failed attempts to fetch one source."""

    occasion: object
    """What was tried: the HelmChart's edition and its pull Secret. A new one is tried at once."""
    first_at: float
    last_at: float

    @property
    def retry_at(self) -> float:
        """The wait grows with the outage, so a chart is found within a quarter of that after it ends."""
        return self.last_at + min(
            max((self.last_at - self.first_at) / 4, _MIN_RETRY_SECONDS), _MAX_RETRY_SECONDS
        )


@dataclass
class ChartFetcher(Controller):
    """The archive is stored before it is pinned, and pinned before any copy names it."""

    templates: Templates
    charts: Charts
    archives: Archives
    retries: bool
    """False in a simulation, which takes the hub's word for what cannot be fetched."""
    simulated = True
    metric_label = "charts"

    def __post_init__(self) -> None:
        self._queue = WorkQueue[Key]("charts", self._reconcile, workers=_WORKERS, longest_retry=_POLL_SECONDS)
        self.queues = (self._queue,)
        self._lost: set[str] = set()
        """The digests of pinned archives that somebody has deleted."""
        self._unpinned: dict[Key, str] = {}
        """By chart, the digest of an archive that is being stored."""
        self._failures: dict[Key, dict[ChartSource, _Failure]] = {}

    def subscribe(self) -> None:
        self.charts.needed.connect(self._queue.add)

    @property
    def unpinned_digests(self) -> Collection[str]:
        """The archives that are being stored, and that no status names yet."""
        return self._unpinned.values()

    def fetch_again(self, lost: Collection[tuple[Key, str]]) -> None:
        """Takes every chart whose pinned archive is gone, with that archive's digest."""
        self._lost = {digest for _, digest in lost}
        for key, _ in lost:
            self._queue.add(key)

    async def _reconcile(self, key: Key) -> None:
        failures = self._failures.pop(key, {})
        if (current := self._current(key)) is None:
            self._unpinned.pop(key, None)
            return
        needs, template = current
        pins, failing = exported_pins(template) | pins_of(template), self._failures.setdefault(key, {})
        if not needs.sources.keys() <= pins.keys():
            await self._record(key, needs, {})  # The phase of the last version no longer holds.
        for source, access in needs.sources.items():
            pin = pins.get(source)
            if pin is None or pin.error or pin.digest in self._lost:
                secret = self.charts.secret(key, access.secret_name)
                occasion, failure = (needs.edition, access, dig(secret, "metadata", "resourceVersion")), None
                if source in failures and failures[source].occasion == occasion:
                    failure = failing[source] = failures[source]
                if pin is None or self._is_due(template, failure):
                    pin = await self._fetch(key, pin or Pin(source=source), access, secret)
                    now = time.monotonic()
                    failing[source] = _Failure(occasion, failure.first_at if failure else now, now)
            if not pin.error:
                failing.pop(source, None)
            await self._record(key, needs, {source: pin})
            self._unpinned.pop(key, None)
        if not failing:
            del self._failures[key]
        elif self.retries:  # The queue has other workers for what has failed, so new charts do not wait.
            raise PendingError("a chart cannot be fetched")

    def _current(self, key: Key) -> tuple[ChartNeeds, Obj] | None:
        """None if the chart is gone, or was edited and has yet to be decided."""
        needs, template = self.charts.needs.get(key), self.templates.live(key)
        return (needs, template) if needs and template and needs.edition == edition_of(template) else None

    def _is_due(self, template: Obj, failure: _Failure | None) -> bool:
        if not self.retries:
            return failure is None and chart_status(template).observed_generation != edition_of(template)[1]
        return failure is None or failure.retry_at <= time.monotonic()

    async def _fetch(self, key: Key, pin: Pin, access: Access, secret: Obj | None) -> Pin:
        """A pin that has an archive already gets back exactly that one, or an error."""
        # A hub with no charts never loads these.
        from navarch.helm.repositories import pull_chart
        from navarch.hub.controllers.charts.credentials import repository_for

        source = pin.source
        try:
            if access.secret_name and secret is None:
                raise NavarchError(f"there is no pull Secret {key.namespace}/{access.secret_name}")
            repository = repository_for(source.repo, secret, plain_http=access.plain_http)
            archive, version = await pull_chart(repository, source.chart, pin.version or source.version)
            if pin.digest not in ("", digest := archive_digest(archive)):
                raise NavarchError(
                    f"the hub has lost the archive, and the repository now has another as {version}; "
                    "change spec.version to take it"
                )
        except NavarchError as error:
            return replace(pin, error=clip(f"cannot fetch {source}: {error}"))
        self._unpinned[key] = digest
        try:
            await self.archives.put(archive)
        except ApiError as error:
            if is_transient(error):
                raise
            return replace(pin, error=clip(f"cannot store {source} on the hub: {error}"))
        self._lost.discard(digest)
        return Pin(source=source, version=version, digest=digest)

    async def _record(self, key: Key, needs: ChartNeeds, pins: Mapping[ChartSource, Pin]) -> None:
        """Tries again after a conflict, which would otherwise cost a download."""
        for _ in range(_MAX_WRITES):
            template = self.templates.live(key)
            if template is None or edition_of(template)[0] != needs.edition[0]:
                return
            if (status := with_pins(template, self.charts.needs.get(key, needs), pins)) == chart_status(
                template
            ):
                return
            try:
                written = await self.templates.set_status(template, dump(status))
            except NotFoundError:
                return
            except ConflictError:
                await asyncio.sleep(_CONFLICT_SECONDS)
            else:
                self.templates.changed(
                    key, template, written
                )  # A pin bears on decisions, unlike other status.
                return
        raise PendingError("the HelmChart keeps changing")
