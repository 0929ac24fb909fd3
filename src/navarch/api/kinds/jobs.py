"""The record of a divided Job that a binding keeps."""

from bisect import bisect_left
from datetime import datetime
from typing import Literal

from navarch.api.model import Model


class JobPart(Model, frozen=True, kw_only=True):
    """One cluster's part of a Job."""

    name: str
    """The cluster."""
    completions: int
    """The completions of its copy."""
    phase: Literal["Leaving", "Stopping"] | None = None
    """Leaving: it has to move, and runs until a cluster is free. Stopping: its parallelism is zero."""
    stopped_at: datetime | None = None
    """When its cluster reported that no pod was left."""


class JobDivision(Model, frozen=True, kw_only=True):
    """Which cluster does which of a Job's completions."""

    completions: int
    """The template's completions."""
    indexed: bool = False
    """The Job is Indexed, and so has one part."""
    parts: tuple[JobPart, ...] = ()
    """The clusters' parts, sorted by name."""
    succeeded: int = 0
    """Completions that were done by copies which have since been removed."""

    def part_of(self, cluster: str) -> JobPart | None:
        index = bisect_left(self.parts, cluster, key=lambda part: part.name)
        return self.parts[index] if index < len(self.parts) and self.parts[index].name == cluster else None
