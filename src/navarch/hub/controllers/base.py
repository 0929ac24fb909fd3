"""The contract between a controller and the manager."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from navarch.hub.cache.store import Cache
from navarch.kube import WorkQueue
from navarch.planner.model.inputs import DESCHEDULE_AFTER_SECONDS


@dataclass(frozen=True, kw_only=True)
class ControllerOptions:
    """The flags of `navarch hub` that controllers read."""

    cluster_failure_threshold: float = 15.0
    deschedule_after: int = DESCHEDULE_AFTER_SECONDS
    deletion_brake: int = 100
    endpoint_timeout: float = 60.0
    search_secrets: bool = False
    search_cache_mib: int = 256


class Controller:
    """One control loop. Making one has no effect, so the manager can leave any of them out.

    The manager calls `subscribe`, starts the `caches`, and calls `run` once all caches have synced and
    this replica leads.
    """

    simulated: ClassVar[bool] = False
    """Whether it takes part in a simulation, as for `navarch plan`."""
    runs_in_restore_mode: ClassVar[bool] = False
    """Whether it starts before the hub may decide anything."""
    metric_label: ClassVar[str] = ""
    """The value of the label `queue` under which metrics show its first queue, if they do."""
    caches: Sequence[Cache] = ()
    """Those that it does not share with others. A standby runs them too."""
    queues: Sequence[WorkQueue[Any]] = ()

    @property
    def idle(self) -> bool:
        return all(queue.idle for queue in self.queues)

    def subscribe(self) -> None:
        """Connects to every signal that it reacts to."""

    async def run(self) -> None:
        await asyncio.gather(*(queue.run() for queue in self.queues))
