"""WorkloadRebalancer: a request to reschedule templates."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from navarch.api.fields import Count, Name
from navarch.api.model import Metadata, Model
from navarch.objects.identity import GroupKind, Key

MAX_WORKLOADS = 5000


class WorkloadReference(Model, frozen=True, kw_only=True):
    """WorkloadReference identifies a template on the hub."""

    api_version: Name
    """API group and version of the template."""
    kind: Name
    """Kind of the template."""
    name: Name
    """Name of the template."""
    namespace: str = ""
    """Namespace of the template. Empty if it is cluster-scoped."""

    @property
    def key(self) -> Key:
        return Key(*GroupKind.of(self.api_version, self.kind), self.namespace, self.name)


class RebalancerSpec(Model, frozen=True, kw_only=True):
    """RebalancerSpec lists the templates to reschedule."""

    workloads: Annotated[tuple[WorkloadReference, ...], Meta(min_length=1, max_length=MAX_WORKLOADS)]
    """Templates to reschedule from scratch."""
    ttl_seconds_after_finished: Count | None = None
    """Seconds after finishing at which this object is deleted. Unset means that it is kept."""


class ObservedWorkload(Model, frozen=True, kw_only=True):
    """ObservedWorkload is the result for one template."""

    workload: WorkloadReference
    """Template that the result is for."""
    result: Literal["Successful", "Failed"]
    """Result of the request. Successful means that rescheduling was triggered."""
    reason: str = ""
    """Machine-readable reason for a Failed result."""


class RebalancerStatus(Model, frozen=True, kw_only=True):
    """RebalancerStatus holds the results of a WorkloadRebalancer."""

    observed_workloads: tuple[ObservedWorkload, ...] = ()
    """Result for each template."""
    observed_generation: int | None = None
    """Generation of the object that the results describe."""
    finish_time: datetime | None = None
    """Time at which the last template was processed."""


class WorkloadRebalancer(Model, frozen=True, kw_only=True):
    """WorkloadRebalancer reschedules templates from scratch, starting at their first cluster affinity."""

    metadata: Metadata
    spec: RebalancerSpec
    """Templates to reschedule."""
    status: RebalancerStatus = RebalancerStatus()
    """Result for each template."""
