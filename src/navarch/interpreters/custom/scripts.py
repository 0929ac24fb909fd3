"""The scripts of all customizations: which are in force, and what is wrong with them."""

import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

from navarch.api.kinds.customizations import Customization, CustomizationTarget
from navarch.errors import NavarchError
from navarch.interpreters.custom.operations import DEPENDENCIES, OPERATIONS, Operation
from navarch.interpreters.interpreter import InterpreterError
from navarch.interpreters.lua.protocol import Call
from navarch.interpreters.lua.runner import CircuitBreaker, Runner
from navarch.objects.identity import GroupKind, Obj
from navarch.objects.pointers import dig

T = TypeVar("T")

_MAX_ERRORS = 1000


class ScriptSource(NamedTuple):
    """A script's text and origin, which together identify it."""

    customization: str
    target: CustomizationTarget
    operation: Operation[Any]
    text: str


def sources_of(customization: Customization) -> Iterator[ScriptSource]:
    spec = customization.spec
    for operation in OPERATIONS:
        if (script := getattr(spec.customizations, operation.field)) and script.lua_script:
            yield ScriptSource(customization.metadata.name, spec.target, operation, script.lua_script)


def script_error(customization: str, cause: str) -> str:
    """The message for a failed script. It crosses the link in agents' reports, so its form must stay."""
    return f"customization {customization}, {cause}"


def failed_customization(error: str) -> str | None:
    """The name in a message from `script_error`, or None for any other error."""
    return found[1] if (found := re.match(r"customization ([^ ,]+),", error)) else None


class Script(Generic[T]):
    """One script, with the errors that it has met. Safe to use from many threads."""

    def __init__(self, source: ScriptSource, runner: Runner) -> None:
        self.source = source
        self._calls, self._checks = CircuitBreaker(runner), CircuitBreaker(runner)
        self._lock = threading.Lock()
        self._load_error: str | None = None
        self._errors: dict[tuple[str, str], str] = {}
        """The last error for each object that it failed on, by namespace and name, the latest last."""

    def run(self, obj: Obj, *arguments: Any) -> T:
        operation = self.source.operation
        results, values = len(operation.results), (obj, *arguments)
        call = Call(self.source.text, operation.function, values, results, operation.returns_object)
        reply = self._calls.call(call)
        subject = str(dig(obj, "metadata", "namespace") or ""), str(dig(obj, "metadata", "name") or "")
        try:
            if reply.error:
                raise NavarchError(reply.error)
            result: T = operation.read(*reply.values)
        except NavarchError as error:
            self._note(subject, str(error))
            message = script_error(self.source.customization, f"{operation.function}: {error}")
            raise InterpreterError(message) from None
        self.forget(*subject)
        return result

    def check(self) -> str:
        """Load the script, and return why that fails or its function is missing. Empty if it is valid."""
        if self._load_error is not None:
            return self._load_error
        reply = self._checks.call(Call(self.source.text, self.source.operation.function, None))
        if reply.repeatable:
            self._load_error = reply.error
        return reply.error

    def problem(self) -> str:
        function = self.source.operation.function
        if self._load_error:
            return f"{function}: {self._load_error}"
        with self._lock:
            if not self._errors:
                return ""
            subject, error = next(reversed(self._errors.items()))
        return f"{function}: {error} (for {'/'.join(filter(None, subject))})"

    def forget(self, namespace: str, name: str) -> None:
        with self._lock:
            self._errors.pop((namespace, name), None)

    def _note(self, subject: tuple[str, str], error: str) -> None:
        # A retry that fails as before keeps its place, so that the problem shown does not flicker.
        with self._lock:
            self._errors[subject] = error
            if len(self._errors) > _MAX_ERRORS:
                self._errors.popitem()


class ScriptLibrary:
    """The scripts that are in force, by kind."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._scripts: dict[ScriptSource, Script[Any]] = {}
        self._by_kind: dict[GroupKind, list[Script[Any]]] = {}
        self._conflicts: dict[str, str] = {}

    def scripts_for(self, group_kind: GroupKind) -> Sequence[Script[Any]]:
        return self._by_kind.get(group_kind, ())

    def replace(self, customizations: Iterable[Customization]) -> set[GroupKind]:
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
        return changed

    def check(self) -> None:
        for script in self._scripts.values():
            script.check()

    def problems(self) -> dict[str, str]:
        problems = dict(self._conflicts)
        for source, script in self._scripts.items():
            if problem := script.problem():
                problems.setdefault(source.customization, problem)
        return problems


def _creation_order(customization: Customization) -> tuple[float, str]:
    created = customization.metadata.creation_timestamp
    return created.timestamp() if created else float("inf"), customization.metadata.name
