"""The record of a divided Job that a binding keeps."""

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
    """The clusters' parts."""
    succeeded: int = 0
    """Completions that were done by copies which have since been removed."""
