"""Finds the interpreter of each kind."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from navarch.api.kinds.customizations import Customization, CustomizationTarget
from navarch.api.webhooks.calls import WebhookRef
from navarch.interpreters.builtin import BUILT_IN
from navarch.interpreters.custom.conventions import Custom
from navarch.interpreters.custom.customized import Customized
from navarch.interpreters.custom.definitions import Definition, defined_kind
from navarch.interpreters.custom.described import Described
from navarch.interpreters.custom.operations import DEPENDENCIES
from navarch.interpreters.custom.scripts import Script, ScriptSource, sources_of
from navarch.interpreters.custom.shipped import SHIPPED
from navarch.interpreters.interpreter import Interpreter
from navarch.interpreters.lua.runner import Runner
from navarch.interpreters.webhooks.asking import Webhooks
from navarch.objects.identity import GroupKind, Key, Obj


class Interpreters:
    """The interpreter of every kind: for each operation a script, a webhook, a known kind's or conventions.

    Call this from one thread, except for `check`. The interpreters that it returns work from any.
    """

    def __init__(self) -> None:
        self.webhooks = Webhooks()
        self._definitions: dict[GroupKind, Definition] = {}
        self._interpreters: dict[GroupKind, Interpreter] = {}
        self._in_use: set[GroupKind] = set()
        self._runner = Runner()
        self._scripts: dict[ScriptSource, Script[Any]] = {}
        self._by_kind: dict[GroupKind, list[Script[Any]]] = {}
        self._conflicts: dict[str, str] = {}

    def get(self, group_kind: GroupKind) -> Interpreter:
        if (interpreter := self._interpreters.get(group_kind)) is None:
            self._in_use.add(group_kind)
            refs = self.webhooks.of_kind(group_kind)
            interpreter = self._interpreters[group_kind] = self._build(group_kind, refs)
        return interpreter

    def without_webhooks(self, group_kind: GroupKind) -> Interpreter:
        """For the objects of a chart's release, any of which may hold its secret values."""
        return self._build(group_kind, ()) if self.webhooks.of_kind(group_kind) else self.get(group_kind)

    def _build(self, group_kind: GroupKind, refs: Sequence[WebhookRef]) -> Interpreter:
        native, scripts = self._native(group_kind), self._by_kind.get(group_kind, [])
        return Customized(native, scripts, self.webhooks, refs) if scripts or refs else native

    def _native(self, group_kind: GroupKind) -> Described:
        definition = self._definitions.get(group_kind, Definition())
        if (known := SHIPPED.get(group_kind) or BUILT_IN.get(group_kind)) is None:
            return Custom.of(definition)
        return replace(known, definition=definition) if group_kind in self._definitions else known

    def set_definition(self, crd: Obj) -> bool:
        """Load a CustomResourceDefinition, and return whether its kind's behaviour changed."""
        group_kind, definition = defined_kind(crd), Definition.of(crd)
        if self._definitions.get(group_kind) == definition:
            return False
        self._definitions[group_kind] = definition
        self._interpreters.pop(group_kind, None)
        return True

    def drop_definition(self, group_kind: GroupKind) -> None:
        self._definitions.pop(group_kind, None)
        self._interpreters.pop(group_kind, None)

    def set_customizations(self, customizations: Iterable[Customization]) -> set[GroupKind]:
        """Replace all scripts, and return the kinds whose scripts changed. In a conflict, the older wins."""
        scripts: dict[ScriptSource, Script[Any]] = {}
        by_kind: dict[GroupKind, list[Script[Any]]] = {}
        holders: dict[tuple[CustomizationTarget, str], str] = {}
        self._conflicts = {}
        for source in chain.from_iterable(map(sources_of, sorted(customizations, key=_creation_order))):
            holder = holders.setdefault((source.target, source.operation.name), source.customization)
            if holder != source.customization and source.operation is not DEPENDENCIES:
                self._conflicts[source.customization] = (
                    f"{source.operation.function}: not used, because customization {holder} "
                    f"already defines it for {source.target.api_version} {source.target.kind}"
                )
                continue
            scripts[source] = self._scripts.get(source) or Script(source, self._runner)
            by_kind.setdefault(source.target.group_kind, []).append(scripts[source])
        changed = {kind for kind in by_kind | self._by_kind if by_kind.get(kind) != self._by_kind.get(kind)}
        self._scripts, self._by_kind = scripts, by_kind
        for group_kind in changed:
            self._interpreters.pop(group_kind, None)
        return changed

    def set_webhooks(self, refs: Iterable[WebhookRef]) -> set[GroupKind]:
        """Replace all webhooks, and return those of the kinds in use whose webhooks changed."""
        before = {kind: self.webhooks.of_kind(kind) for kind in self._in_use}
        self.webhooks.configure(refs)
        changed = {kind for kind, old in before.items() if old != self.webhooks.of_kind(kind)}
        for group_kind in changed:
            self._interpreters.pop(group_kind, None)
        return changed

    def check(self) -> None:
        """Load each new script, so that `problems` lists its errors before any object meets them. Blocks."""
        for script in self._scripts.values():
            script.check()

    def problems(self) -> Mapping[str, str]:
        """The error of each customization that has one, by name."""
        problems = dict(self._conflicts)
        for source, script in self._scripts.items():
            if problem := script.problem():
                problems.setdefault(source.customization, problem)
        return problems

    def forget(self, key: Key) -> None:
        """Drop the errors that scripts had with a template that is gone."""
        for script in self._by_kind.get(key.group_kind, ()):
            script.forget(key.namespace, key.name)

    def close(self) -> None:
        self._runner.close()


def _creation_order(customization: Customization) -> tuple[float, str]:
    created = customization.metadata.creation_timestamp
    return created.timestamp() if created else float("inf"), customization.metadata.name
