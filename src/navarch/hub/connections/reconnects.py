"""Spreads out the return of many agents, and gives the hub time to take them all back."""

import time
from collections.abc import Sized

_SPREAD_SECONDS_PER_AGENT, _MAX_SPREAD_SECONDS = 0.005, 10.0
_GRACE_SECONDS_PER_LINK = 0.03


class Reconnects:
    """Keeps a break that hits every link from looking like the failure of every cluster.

    Each Cluster that is marked as failed costs writes and decisions, which slow down the return of the rest.
    """

    def __init__(self, agents: Sized) -> None:
        self._agents = agents
        self._lost: set[str] = set()
        self._grace_ends = 0.0

    @property
    def spread_seconds(self) -> float:
        """The longest that an agent should wait before it dials again. That counts as no failure."""
        return min(_MAX_SPREAD_SECONDS, len(self._agents) * _SPREAD_SECONDS_PER_AGENT)

    def note_lost(self, cluster: str) -> None:
        """Extends the grace. A cluster counts once in a break, so one that flaps hides no other's failure."""
        if self.grace_seconds <= 0:
            self._lost.clear()
            self._grace_ends = time.monotonic()
        if cluster not in self._lost:
            self._lost.add(cluster)
            self._grace_ends += _GRACE_SECONDS_PER_LINK

    @property
    def grace_seconds(self) -> float:
        """How much longer a cluster whose link is down stays Ready, whatever the failure threshold."""
        return self._grace_ends - time.monotonic()
