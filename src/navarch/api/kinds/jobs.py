"""The record of a divided Job that a binding keeps."""

from bisect import bisect_left
from datetime import datetime
from typing import Literal

from navarch.api.model import Model


class JobPart(Model, frozen=True, kw_only=True):
    """JobPart is one cluster's part of a divided Job."""

    name: str
    """Name of the cluster."""
    completions: int
    """Number of completions assigned to the cluster's copy."""
    phase: Literal["Leaving", "Stopping"] | None = None
    """Phase of a part that must move. Leaving: runs until a cluster is free. Stopping: parallelism 0."""
    stopped_at: datetime | None = None
    """Time at which the cluster reported that no pod was left."""


class JobDivision(Model, frozen=True, kw_only=True):
    """JobDivision records how a Job's completions are divided among clusters."""

    completions: int
    """Number of completions that the template asks for."""
    indexed: bool = False
    """Whether the Job is Indexed, and so has only one part."""
    parts: tuple[JobPart, ...] = ()
    """Part of each cluster, sorted by cluster name."""
    succeeded: int = 0
    """Number of completions done by copies that have since been removed."""

    def part_of(self, cluster: str) -> JobPart | None:
        index = bisect_left(self.parts, cluster, key=lambda part: part.name)
        return self.parts[index] if index < len(self.parts) and self.parts[index].name == cluster else None
