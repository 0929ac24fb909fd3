"""The process in which scripts run, each call in a new Lua state.

The kernel ends it at the time limit, wherever it is stuck. It also ends when its input closes, so it
cannot outlive its parent by more than one call.
"""

import gc
import re
import signal
import sys
from importlib.resources import files
from typing import Any, NoReturn

import msgspec
from lupa.lua51 import LuaRuntime

from navarch.errors import NavarchError
from navarch.interpreters.lua import protocol
from navarch.interpreters.lua.kube import FUNCTIONS
from navarch.interpreters.lua.protocol import OUT_OF_MEMORY, Call, ScriptReply
from navarch.interpreters.lua.values import Converter

_SANDBOX = files("navarch.interpreters.lua").joinpath("sandbox.lua").read_bytes()
_MAX_MESSAGE_LENGTH = 500


def _no_attributes(*_: Any) -> NoReturn:
    raise AttributeError


class _Run:
    def __init__(self, *, follow_lines: bool) -> None:
        self._follow_lines = follow_lines
        self._runtime = LuaRuntime(
            encoding=None,
            register_eval=False,
            register_builtins=False,
            unpack_returned_tuples=True,
            attribute_filter=_no_attributes,
            max_memory=protocol.MAX_MEMORY_BYTES,
        )
        self._converter = Converter(self._runtime)
        self._repeatable = True

    def reply(self, call: Call) -> ScriptReply:
        try:
            return ScriptReply(self._values(call), repeatable=self._repeatable)
        except MemoryError:
            return ScriptReply(error=OUT_OF_MEMORY)
        except NavarchError as error:
            return ScriptReply(error=str(error), repeatable=self._repeatable)

    def _values(self, call: Call) -> list[Any]:
        if call.source.startswith("\x1b"):
            raise NavarchError("line 1: a script must be text, not compiled code")
        run = self._runtime.execute(_SANDBOX, self._call_kube, self._mark_unrepeatable, name="=sandbox")
        arguments = call.arguments or ()
        ok, *values = run(
            call.source.encode(),
            call.function.encode(),
            call.arguments is not None,
            self._follow_lines,
            *map(self._converter.to_lua, arguments),
        )
        if not ok:
            raise NavarchError(_explain(values[0]))
        models = arguments if call.returns_object else ()
        return [self._converter.to_json(value, models) for value in values[: call.results]]

    def _call_kube(self, name: bytes, *arguments: Any) -> tuple[bool, Any]:
        try:
            result = FUNCTIONS[name](*map(self._converter.to_json, arguments))
            return True, self._converter.to_lua(result)
        except NavarchError as error:
            return False, str(error).encode()
        except Exception:  # An exception is a Python object, and a script must never hold one.
            return False, b"the arguments cannot be used"

    def _mark_unrepeatable(self) -> None:
        self._repeatable = False


def _explain(problem: bytes) -> str:
    if problem == b"not enough memory":
        return OUT_OF_MEMORY
    text = problem.decode(errors="backslashreplace")[:_MAX_MESSAGE_LENGTH]
    return re.sub(r"^script:(\d+|\?):", r"line \1:", text)


def _handle(call: Call) -> ScriptReply:
    reply = _Run(follow_lines=False).reply(call)
    # A tail call, such as `return kube.resourceAdd(1)`, leaves no trace of its line but in a slower run.
    return _Run(follow_lines=True).reply(call) if reply.error.startswith("line ?:") else reply


def main() -> None:
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    sys.setrecursionlimit(10 * protocol.MAX_RESULT_DEPTH)
    gc.freeze()
    for line in sys.stdin.buffer:
        call = msgspec.json.decode(line, type=Call)
        signal.setitimer(signal.ITIMER_PROF, protocol.MAX_SECONDS)
        reply = _handle(call)
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.stdout.buffer.write(msgspec.json.encode(reply) + b"\n")
        sys.stdout.buffer.flush()
        gc.collect()  # The run and its Lua state refer to each other, and may hold much memory.


if __name__ == "__main__":
    main()
