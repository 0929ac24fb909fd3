"""The scripts of a customization, and the errors that each has met."""

import re
import threading
from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from navarch.api.kinds.customizations import Customization, CustomizationTarget
from navarch.errors import NavarchError
from navarch.interpreters.custom.operations import OPERATIONS, Operation
from navarch.interpreters.interpreter import InterpreterError
from navarch.interpreters.lua.protocol import Call
from navarch.interpreters.lua.runner import CircuitBreaker, Runner
from navarch.objects.identity import Obj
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
            # A retry that fails as before keeps its place, so that the problem shown does not flicker.
            with self._lock:
                self._errors[subject] = str(error)
                if len(self._errors) > _MAX_ERRORS:
                    self._errors.popitem()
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
