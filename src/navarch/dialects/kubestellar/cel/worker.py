"""Evaluates CEL in a process of its own, so that no expression can stall the hub or take its memory."""

import base64
import logging
import re
import resource
import signal
import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any, NoReturn

import celpy
import msgspec
from celpy import celtypes
from celpy.adapter import json_to_cel
from celpy.celparser import CELParseError

from navarch.dialects.kubestellar.cel import MAX_REPLY_BYTES, Evaluation, EvaluationResult, Value
from navarch.errors import NavarchError

_MAX_SECONDS, _MAX_SECONDS_PER_ROW = 1.0, 0.02
_MAX_MEMORY_BYTES = 2**29
_MAX_MESSAGE_LENGTH = 200
_VARIABLES = {"inventory", "obj", "returned", "propagation"}
_TYPE_NAMES = {"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"}
_BOUND = re.compile(r"\.\s*(?:all|exists|exists_one|filter|map)\s*\(\s*(\w+)")
_ENVIRONMENT = celpy.Environment()


class _OutOfTime(BaseException):
    """The time limit was exceeded. The library might take an Exception for an error in the expression."""


def _give_up(*_: object) -> NoReturn:
    raise _OutOfTime


@lru_cache(maxsize=256)
def _compile(text: str) -> celpy.Runner:
    try:
        tree = _ENVIRONMENT.compile(text)
    except CELParseError as error:
        raise NavarchError(f"syntax error at line {error.line}, column {error.column}") from None
    names = {str(node.children[0]) for node in tree.find_data("ident")}
    if unknown := names - _VARIABLES - _TYPE_NAMES - set(_BOUND.findall(text)):
        raise NavarchError(f"{min(unknown)} is not one of the variables {', '.join(sorted(_VARIABLES))}")
    return _ENVIRONMENT.program(tree)


def _handle(evaluation: Evaluation) -> EvaluationResult:
    invalid = {}
    for text in evaluation.expressions:
        try:
            _compile(text)
        except NavarchError as error:
            invalid[text] = str(error)
    if invalid:
        return EvaluationResult(invalid=invalid)
    obj, values = json_to_cel(evaluation.obj), {}
    for cluster, row in evaluation.rows.items():
        updated = {celtypes.StringType("lastReturnedUpdateTimestamp"): celtypes.TimestampType(row["updated"])}
        variables = {
            "inventory": json_to_cel({"name": cluster}),
            "obj": obj,
            "returned": json_to_cel({"status": row["status"]}),
            "propagation": celtypes.MapType(updated),
        }
        values[cluster] = {text: _evaluate(text, variables) for text in evaluation.expressions}
    return EvaluationResult(values=values)


def _evaluate(text: str, variables: dict[str, Any]) -> Value:
    try:
        return Value(_plain(_compile(text).evaluate(variables)))
    except MemoryError:
        raise
    except Exception as error:
        # The library may go on to quote every variable.
        cause = str(error.args[0] if error.args else type(error).__name__).partition(" (in activation")[0]
        return Value(error=cause[:_MAX_MESSAGE_LENGTH])


def _plain(value: Any) -> Any:
    match value:
        case None:
            return None
        case Exception():
            raise value
        case celtypes.BoolType() | bool():
            return bool(value)
        case int():
            return int(value)
        case float():
            return float(value)
        case bytes():
            return base64.b64encode(value).decode()
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list():
            return [_plain(item) for item in value]
    return "".join(str(value))  # An exact str, also for a time or a duration.


def _reply(evaluation: Evaluation) -> bytes:
    try:
        # It fires again, in case the first one is swallowed.
        signal.setitimer(signal.ITIMER_PROF, _MAX_SECONDS + _MAX_SECONDS_PER_ROW * len(evaluation.rows), 0.5)
        try:
            reply = msgspec.json.encode(_handle(evaluation))
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        if len(reply) <= MAX_REPLY_BYTES:
            return reply
        excess = f"gives more than {MAX_REPLY_BYTES // 2**10} KiB of values"
    except _OutOfTime:
        excess = "takes too much processor time"
    except (MemoryError, RecursionError):
        excess = "takes too much memory"
    return msgspec.json.encode(EvaluationResult(error=f"the query passes its cost limit: it {excess}"))


def main() -> None:
    logging.disable()  # The library logs the variables along with its errors.
    with suppress(ValueError, OSError):  # Not every system has this limit.
        resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
    signal.signal(signal.SIGPROF, _give_up)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    for line in sys.stdin.buffer:
        sys.stdout.buffer.write(_reply(msgspec.json.decode(line, type=Evaluation)) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
