"""The protocol between the pool and a worker: one line of JSON each way for each call."""

from typing import Any

import msgspec

MAX_SECONDS = 1
"""The limit of processor time, not wall time, so that a busy machine fails no script."""
MAX_MEMORY_BYTES = 64 * 2**20
MAX_RESULT_BYTES = 8 * 2**20
MAX_RESULT_DEPTH = 200

OUT_OF_TIME = f"the script ran for more than {MAX_SECONDS} s, the time limit"
OUT_OF_MEMORY = f"the script needed more than {MAX_MEMORY_BYTES // 2**20} MiB, the memory limit"


class Call(msgspec.Struct, frozen=True):
    """A request to run one function of a script."""

    source: str
    function: str
    arguments: tuple[Any, ...] | None
    """None loads the script and only looks for the function."""
    results: int = 1
    returns_object: bool = False
    """The result is an edit of the first argument, whose empty maps and lists it is to keep."""


class ScriptReply(msgspec.Struct, frozen=True):
    """The results of a call, or its error."""

    values: list[Any] = []
    error: str = ""
    repeatable: bool = True
    """Whether the same call would give the same reply."""
