"""Measures how long the event loop keeps a task waiting."""

import asyncio
import time
from collections.abc import Callable

LAG_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.5, 1, 2.5, 10)
_INTERVAL_SECONDS = 0.05


async def measure_lag(observe: Callable[[float], None]) -> None:
    """Reports how late a timer is, again and again. Time in which the process got no CPU counts too."""
    while True:
        due = time.monotonic() + _INTERVAL_SECONDS
        await asyncio.sleep(_INTERVAL_SECONDS)
        observe(max(0, time.monotonic() - due))
