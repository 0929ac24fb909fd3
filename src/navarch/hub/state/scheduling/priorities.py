"""The PriorityClasses that policies name. The hub watches them only while a policy does."""

from dataclasses import replace

from navarch.api.kinds.propagation import PRIORITY_CLASS, PropagationPolicy
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.karmada import Policies
from navarch.hub.cache.sources import PolicySource
from navarch.hub.cache.templates import Templates
from navarch.interpreters.status import count
from navarch.kube import Name
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import GroupKind, Key, Obj
from navarch.planner.model.inputs import Inputs


class Priorities(PolicySource):
    """Gives a decision the value of its class, which may be live or wrapped, and ranks any template."""

    caches = ()

    def __init__(self, templates: Templates, bindings: Bindings, policies: Policies) -> None:
        super().__init__(templates, bindings)
        self.reranked = Signal[[]]()
        """A policy or a class has changed, so any template may have another priority."""
        self._policies = policies
        self._users: set[Name] = set()
        self._early: set[Key] = set()
        policies.propagation.indexed.connect(self._policy_changed)
        templates.changed.connect(self._template_changed)
        templates.kind_changed.connect(self._kind_changed)

    @property
    def are_used(self) -> bool:
        return bool(self._users)

    def kinds(self) -> set[GroupKind]:
        return {PRIORITY_CLASS} if self._users else set()

    def is_loading(self, key: Key) -> bool:
        if not (self._users and self._templates.is_loading(PRIORITY_CLASS) and self._class_of(key)):
            return False
        self._early.add(key)
        return True

    def add_inputs(self, inputs: Inputs) -> Inputs:
        if not self._users:
            return inputs
        policy, stored = inputs.policy_match.policy, inputs.binding
        named = policy and policy.spec.schedule_priority, stored and stored.spec.schedule_priority
        classes = {
            name: value for it in named if it for name, value in self._look_up(it.priority_class_name).items()
        }
        return replace(inputs, priority_classes=classes) if classes else inputs

    def of(self, key: Key) -> int:
        """The priority that the template has under its present policy, whether or not it is decided."""
        name, binding = self._class_of(key), self._bindings.of(key)
        if name is not None and (value := self._look_up(name).get(name)) is not None:
            return value
        stored = binding.spec.schedule_priority if binding else None
        return stored.priority if stored and (name or self._templates.get(key) is None) else 0

    def _class_of(self, key: Key) -> str | None:
        policy = self._policies.winner(key)
        wanted = policy.spec.schedule_priority if policy else None
        return wanted.priority_class_name if wanted else None

    def _look_up(self, name: str) -> dict[str, int | None]:
        """The class's value, or None if it is missing. Empty if the classes cannot be read."""
        if found := self._templates.get(Key(*PRIORITY_CLASS, "", name)):
            return {name: count(found, "value")}
        cache = self._templates.cache(PRIORITY_CLASS)
        return {name: None} if cache is not None and cache.synced.is_set() else {}

    def _policy_changed(
        self, name: Name, old: PropagationPolicy | None, new: PropagationPolicy | None
    ) -> None:
        was_user = name in self._users
        if new and new.spec.schedule_priority:
            self._users.add(name)
            self._templates.watch(PRIORITY_CLASS)
        else:
            self._users.discard(name)
        if (was_user or name in self._users) and not (old and new and old.spec == new.spec):
            self.reranked()

    def _template_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if key.group_kind == PRIORITY_CLASS and not (old and new and old.get("value") == new.get("value")):
            self._requeue_users(key.name)

    def _kind_changed(self, group_kind: GroupKind) -> None:
        if group_kind == PRIORITY_CLASS:
            early, self._early = self._early, set()
            self._requeue(early)
            self._requeue_users()

    def _requeue_users(self, name: str = "") -> None:
        specs = [binding.spec for binding in self._bindings.store.values()] if self._users else []
        for spec in specs:
            if spec.schedule_priority and name in ("", spec.schedule_priority.priority_class_name):
                self.changed(spec.resource.key, False)
        self.reranked()
