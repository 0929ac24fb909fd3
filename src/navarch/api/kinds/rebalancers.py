"""WorkloadRebalancer."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from navarch.api.fields import Count, Name
from navarch.api.model import Metadata, Model
from navarch.objects.identity import GroupKind, Key

MAX_WORKLOADS = 5000


class WorkloadReference(Model, frozen=True, kw_only=True):
    """A template."""

    api_version: Name
    """Its group and version."""
    kind: Name
    """Its kind."""
    name: Name
    """Its name."""
    namespace: str = ""
    """Its namespace, if it has one."""

    @property
    def key(self) -> Key:
        return Key(*GroupKind.of(self.api_version, self.kind), self.namespace, self.name)


class RebalancerSpec(Model, frozen=True, kw_only=True):
    """What to schedule afresh."""

    workloads: Annotated[tuple[WorkloadReference, ...], Meta(min_length=1, max_length=MAX_WORKLOADS)]
    """The templates."""
    ttl_seconds_after_finished: Count | None = None
    """Delete this object so long after it has finished."""


class ObservedWorkload(Model, frozen=True, kw_only=True):
    """What happened to one template."""

    workload: WorkloadReference
    """The template."""
    result: Literal["Successful", "Failed"]
    """Successful means that a fresh schedule was asked for."""
    reason: str = ""
    """Why it failed."""


class RebalancerStatus(Model, frozen=True, kw_only=True):
    """What happened."""

    observed_workloads: tuple[ObservedWorkload, ...] = ()
    """One result for each template."""
    observed_generation: int | None = None
    """The generation that the results are for."""
    finish_time: datetime | None = None
    """When the last template was dealt with."""


class WorkloadRebalancer(Model, frozen=True, kw_only=True):
    """Schedules templates afresh, from their first affinity."""

    metadata: Metadata
    spec: RebalancerSpec
    """What to schedule afresh."""
    status: RebalancerStatus = RebalancerStatus()
    """What happened."""
