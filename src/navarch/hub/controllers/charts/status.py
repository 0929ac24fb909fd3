"""Writes how a HelmChart's releases fare. The fetcher writes the rest of its status."""

from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from navarch.api.conditions import Condition, set_transition_times
from navarch.api.helm import HELM_CHART
from navarch.api.helm_charts import ReleaseCounts
from navarch.api.kinds.bindings import Binding
from navarch.api.model import dump
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.templates import Templates
from navarch.hub.controllers.base import Controller
from navarch.hub.state.charts import Charts
from navarch.hub.state.expected import ExpectedStates
from navarch.hub.state.pacing import pause_for
from navarch.kube import Name, NotFoundError, WorkQueue
from navarch.objects.clock import utc_now
from navarch.objects.identity import Key, Obj
from navarch.planner.model.eligibility import ineligibility
from navarch.planner.overrides.chart_needs import edition_of
from navarch.planner.status.charts import chart_status, release_counts
from navarch.planner.status.envelope import not_ready, ready_condition

_DEBOUNCE_SECONDS, _RECHECK_SECONDS = 0.2, 0.5
_NO_POLICY = "no Subscription, ClusterPropagationPolicy or BindingPolicy places it"
_NO_RELEASES = ReleaseCounts(desired=0, updated=0, ready=0)


@dataclass
class ChartStatusController(Controller):
    """Keeps each HelmChart's counts and its condition Ready, under any dialect of policy."""

    templates: Templates
    bindings: Bindings
    charts: Charts
    expected: ExpectedStates
    undecided: WorkQueue[Key]

    def __post_init__(self) -> None:
        self._queue = WorkQueue[Key]("chart status", self._reconcile, workers=4)
        self.queues = (self._queue,)

    def subscribe(self) -> None:
        self.templates.changed.connect(lambda key, *_: self._refresh(key))
        self.charts.needed.connect(self._refresh)
        self.charts.held.connect(self._refresh)
        self.expected.progressed.connect(self._refresh)
        self.bindings.store.indexed.connect(self._binding_changed)

    def _binding_changed(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if (binding := new or old) and binding.spec.resource.kind == HELM_CHART.kind:
            self._refresh(binding.spec.resource.key)

    def _refresh(self, key: Key) -> None:
        if key.kind == HELM_CHART.kind and key.group == HELM_CHART.group:
            targets = self.expected[key].targets if key in self.expected else ()
            self._queue.add_after(key, _DEBOUNCE_SECONDS + pause_for(len(targets)))

    async def _reconcile(self, key: Key) -> None:
        if (template := self.templates.live(key)) is None or template["metadata"].get("deletionTimestamp"):
            return
        if (judged := self._judge(key, template)) is None:
            self._queue.add_after(key, _RECHECK_SECONDS)
            return
        old, generation = chart_status(template), edition_of(template)[1]
        ready = replace(judged[0], observed_generation=generation)
        conditions = set_transition_times([ready], old.conditions, utc_now())
        new = replace(old, observed_generation=generation, releases=judged[1], conditions=conditions)
        if new != old:
            with suppress(NotFoundError):
                await self.templates.set_status(template, dump(new))

    def _judge(self, key: Key, template: Obj) -> tuple[Condition, ReleaseCounts | None] | None:
        """None while the hub has yet to decide about the chart as it is now."""
        binding, expected, status = self.bindings.of(key), self.expected.get(key), chart_status(template)
        needs = self.charts.needs.get(key)
        if why := ineligibility(template, named=True):
            return not_ready("Ineligible", why), _NO_RELEASES
        if key in self.undecided:
            return None
        if needs is None or needs.edition != edition_of(template):
            hold = self.charts.holds.get(key)
            return (not_ready(*hold), None) if hold else None
        if binding is None:
            ready, counts = not_ready("NoPolicy", _NO_POLICY), _NO_RELEASES
        elif binding.spec.resource.uid != template["metadata"]["uid"]:
            leaving = "waiting for the releases of the deleted HelmChart to leave"
            return not_ready("Progressing", leaving), _NO_RELEASES
        elif expected is None:
            return None
        else:
            reported = self.expected.binding_status(binding)
            ready, counts = ready_condition(expected, reported), release_counts(expected, reported)
        if status.phase == "NotFound":
            return not_ready("ChartNotFound", status.reason), counts
        if not needs.sources.keys() <= {pin.source for pin in status.pins}:
            return not_ready("Progressing", "the chart is being fetched"), counts
        return ready, counts
