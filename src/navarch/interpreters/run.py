"""Calls an interpreter without blocking the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from navarch.interpreters.interpreter import Interpreter

T = TypeVar("T")

# These threads only wait for scripts. There are many, so that one stuck kind leaves some for the rest.
_THREADS = ThreadPoolExecutor(max_workers=128, thread_name_prefix="script")


async def run_interpreter(interpreter: Interpreter, call: Callable[[], T]) -> T:
    if interpreter.blocking:
        return await asyncio.get_running_loop().run_in_executor(_THREADS, call)
    return call()
