"""Does for Envelopes what the API server and its controllers do for live templates, and reports on them."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from navarch.api import marks
from navarch.api.conditions import Condition, set_transition_times
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.envelopes import CLASH, SCALED, EnvelopeStatus, envelope_of
from navarch.dialects.karmada import declared
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.templates import Templates
from navarch.hub.controllers.base import Controller
from navarch.hub.state.expected import ExpectedStates
from navarch.hub.state.pacing import pause_for
from navarch.kube import Name, NotFoundError, WorkQueue
from navarch.objects.clock import utc_now
from navarch.objects.identity import NAMESPACE, GroupKind, Key, Obj
from navarch.planner.lookup import clashing, is_made_for_envelopes
from navarch.planner.model.eligibility import ineligibility
from navarch.planner.status.envelope import clash_condition, expiry_of, not_ready, ready_condition

_DEBOUNCE_SECONDS, _RECHECK_SECONDS, _FAILURE_RECHECK_SECONDS = 0.2, 0.5, 5.0
_NO_POLICY = "no policy selects the manifest; `navarch explain` shows which come close"


@dataclass
class EnvelopeStatusController(Controller):
    """Keeps each Envelope's conditions, which Helm and Flux wait on."""

    templates: Templates
    bindings: Bindings
    expected: ExpectedStates
    undecided: WorkQueue[Key]

    def __post_init__(self) -> None:
        self._envelopes = self.templates.envelopes
        self._failures: dict[Key, str] = {}
        self._queue = WorkQueue[Key]("envelope status", self._reconcile, workers=4)
        self.queues = (self._queue,)

    def subscribe(self) -> None:
        for signal in (self._envelopes.changed, self.templates.changed):
            signal.connect(lambda key, *_: self._refresh(key))
        self.templates.kind_changed.connect(self._kind_changed)
        self.expected.progressed.connect(self._refresh)
        self.bindings.store.indexed.connect(self._binding_changed)

    def _kind_changed(self, group_kind: GroupKind) -> None:
        for key in self._envelopes.keys(group_kind):
            self._refresh(key)

    def _binding_changed(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if binding := new or old:
            self._refresh(binding.spec.resource.key)

    def _refresh(self, key: Key) -> None:
        if self._envelopes.holding(key):
            targets = self.expected[key].targets if key in self.expected else ()
            self._queue.add_after(key, _DEBOUNCE_SECONDS + pause_for(len(targets)))

    async def _reconcile(self, key: Key) -> None:
        if self.templates.is_loading(key.group_kind):
            return
        for name in list(map(envelope_of, self._envelopes.holding(key))):
            if (cached := self._envelopes.get(name)) is None:
                continue
            if cached.has_outdated_scale:  # It would count again if the edit were undone.
                version = cached.template["metadata"]["resourceVersion"]
                change = {"metadata": {"resourceVersion": version, "annotations": {SCALED: None}}}
                await self._envelopes.patch(cached.template, change)
            if cached.has_outdated_scale or (fresh := self._conditions(key, cached.template)) is None:
                self._queue.add_after(key, _RECHECK_SECONDS)
                continue
            status = EnvelopeStatus(
                observed_generation=cached.template["metadata"]["generation"],
                conditions=set_transition_times(fresh, cached.status.conditions, utc_now()),
            )
            if status != cached.status:
                with suppress(NotFoundError):
                    await self._envelopes.set_conditions(cached.template, status)

    def _conditions(self, key: Key, template: Obj) -> list[Condition] | None:
        """None while the hub has yet to decide about the template as it is now."""
        chosen = self.templates.get(key) or template
        rivals = clashing(template, self.templates.candidates(key), self.bindings.of(key))
        clash = [clash_condition(template, chosen, rivals)] if rivals else []
        if why := ineligibility(template, named=True):
            return [not_ready("Ineligible", why)]
        if envelope_of(chosen) != envelope_of(template):
            return [not_ready(CLASH, clash[0].message), *clash] if clash else None
        ready = self._ready(key, chosen)
        return [ready, *clash] if ready else None

    def _ready(self, key: Key, template: Obj) -> Condition | None:
        if fault := self.templates.fault(template):
            return not_ready(*fault)
        before = self._failures.pop(key, "")
        if failure := self.undecided.failures.get(key):
            self._failures[key] = failure
            self._queue.add_after(key, _FAILURE_RECHECK_SECONDS)
            return not_ready("Failing", failure) if failure == before else None  # Most pass at once.
        binding, expected = self.bindings.of(key), self.expected.get(key)
        if key in self.undecided:
            return None
        if binding is None:
            return not_ready("NoPolicy", _NO_POLICY)
        if binding.spec.resource.uid != template["metadata"]["uid"]:
            return not_ready("Progressing", "waiting for the copies of the deleted template to leave")
        if expected is None or (expected.template and declared(expected.template) != declared(template)):
            return None
        return ready_condition(expected, self.expected.binding_status(binding))


@dataclass
class EnvelopeLifetimeController(Controller):
    """Deletes an Envelope when a live object would go: with its namespace, or as a Job whose time is up."""

    templates: Templates
    bindings: Bindings
    undecided: WorkQueue[Key]
    simulated = True

    def __post_init__(self) -> None:
        self._envelopes = self.templates.envelopes
        self._queue = WorkQueue[Key]("envelopes", self._reconcile, workers=4)
        self.queues = (self._queue,)

    def subscribe(self) -> None:
        self._envelopes.changed.connect(lambda key, *_: self._queue.add(key))
        self.templates.changed.connect(self._template_changed)
        self.bindings.store.indexed.connect(self._binding_changed)

    def _template_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if key.group_kind != NAMESPACE:
            if old is None or new is None:
                self._note_contents(key.namespace)
        elif new is None or envelope_of(new) or self.templates.is_namespace_terminating(key.name):
            for inside in self._wrapped_in(key.name):
                self._queue.add(inside)
                self.undecided.add(inside)

    def _binding_changed(self, name: Name, old: Binding | None, new: Binding | None) -> None:
        if old is None or new is None:
            self._note_contents(name[0])
        if new and self._envelopes.holding(key := new.spec.resource.key):
            self._queue.add(key)

    def _note_contents(self, namespace: str) -> None:
        key = Key(*NAMESPACE, "", namespace)
        if namespace and (live := self.templates.live(key)) and is_made_for_envelopes(live):
            self.undecided.add(key)

    def _wrapped_in(self, namespace: str) -> list[Key]:
        keys = (key for kind in self._envelopes.kinds() for key in self._envelopes.keys(kind))
        return [key for key in keys if key.namespace == namespace]

    def _outlasts_namespace(self, binding: Binding) -> bool:
        """Whether the Namespace is wrapped, and no policy that goes with the hub's is what places this."""
        key = binding.spec.resource.key
        is_local = any(
            marks.POLICY_ID in found.metadata.labels for found in (binding, *self.bindings.dependents(key))
        )
        return bool(self._envelopes.holding(Key(*NAMESPACE, "", key.namespace))) and not is_local

    async def _reconcile(self, key: Key) -> None:
        binding = self.bindings.of(key)
        is_terminating = self.templates.is_namespace_terminating(key.namespace)
        if binding and is_terminating and self._outlasts_namespace(binding):
            if self._envelopes.holding(key):
                # The copies stay, and get a new binding when the namespace has been made again.
                await self.bindings.remove(binding)
            return
        for template in list(self._envelopes.holding(key)):
            if binding and is_terminating:
                await self._envelopes.delete(template)
            elif expiry := expiry_of(template):
                if (left := expiry - utc_now()) > timedelta():
                    self._queue.add_after(key, left.total_seconds())
                else:
                    await self._envelopes.delete(template)
