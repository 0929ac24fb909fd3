"""Finds the interpreter of each kind."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from navarch.api.kinds.customizations import Customization
from navarch.interpreters.builtin import BUILT_IN
from navarch.interpreters.custom.conventions import Custom
from navarch.interpreters.custom.definitions import Definition, defined_kind
from navarch.interpreters.custom.described import Described
from navarch.interpreters.custom.scripted import Scripted
from navarch.interpreters.custom.scripts import ScriptLibrary
from navarch.interpreters.custom.shipped import SHIPPED
from navarch.interpreters.interpreter import Interpreter
from navarch.interpreters.lua.runner import Runner
from navarch.objects.identity import GroupKind, Key, Obj


class Interpreters:
    """The interpreter of every kind: for each operation a script, else a known kind's, else conventions.

    Call this from one thread, except for `check`. The interpreters that it returns work from any.
    """

    def __init__(self) -> None:
        self._definitions: dict[GroupKind, Definition] = {}
        self._interpreters: dict[GroupKind, Interpreter] = {}
        self._runner = Runner()
        self._library = ScriptLibrary(self._runner)

    def get(self, group_kind: GroupKind) -> Interpreter:
        if (interpreter := self._interpreters.get(group_kind)) is None:
            native, scripts = self._native(group_kind), self._library.scripts_for(group_kind)
            interpreter = self._interpreters[group_kind] = Scripted(native, scripts) if scripts else native
        return interpreter

    def _native(self, group_kind: GroupKind) -> Described:
        definition = self._definitions.get(group_kind, Definition())
        if shipped := SHIPPED.get(group_kind):
            return replace(shipped, definition=definition)
        return BUILT_IN.get(group_kind) or Custom.of(definition)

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
        """Replace all customizations, and return the kinds whose behaviour changed."""
        changed = self._library.replace(customizations)
        for group_kind in changed:
            self._interpreters.pop(group_kind, None)
        return changed

    def check(self) -> None:
        """Load each new script, so that `problems` lists its errors before any object meets them. Blocks."""
        self._library.check()

    def problems(self) -> Mapping[str, str]:
        """The error of each customization that has one, by name."""
        return self._library.problems()

    def forget(self, key: Key) -> None:
        """Drop the errors that scripts had with a template that is gone."""
        for script in self._library.scripts_for(key.group_kind):
            script.forget(key.namespace, key.name)

    def close(self) -> None:
        self._runner.close()
