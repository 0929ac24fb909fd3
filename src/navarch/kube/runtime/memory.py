"""Keeps the memory of a long-lived program low."""

import asyncio
import ctypes
from contextlib import suppress

from msgspec.json import encode

from navarch.objects.identity import Obj

_TRIM_SECONDS = 10.0


def share_unchanged(old: Obj, new: Obj) -> None:
    """Makes a new version of an object use the old one's parts where they are the same."""
    before, after = old["metadata"], new["metadata"]
    for name, value in after.items():
        if name in before and before[name] == value:
            after[name] = before[name]
    for name, value in new.items():
        with suppress(RecursionError):
            # To Python, 1 equals 1.0 and True.
            if name != "metadata" and name in old and encode(old[name]) == encode(value):
                new[name] = old[name]


async def release_free_memory() -> None:
    """Gives freed memory back to the system, which glibc does not do for holes in the middle of its heap.

    Runs until it is cancelled, or returns at once where the C library is another.
    """
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while trim:
        await asyncio.sleep(_TRIM_SECONDS)
        trim(0)
