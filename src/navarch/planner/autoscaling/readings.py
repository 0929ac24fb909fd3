"""What the members say of a target's pods and metrics. Amounts are in thousandths."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from navarch.objects.identity import Obj
from navarch.objects.pointers import dig
from navarch.objects.quantities import Resources, parse_resources
from navarch.planner.autoscaling.copies import ScaledCopy


class Pod(NamedTuple):
    """The parts of a pod that autoscaling reads."""

    name: str
    labels: Mapping[str, str]
    requests: Mapping[str, Resources]
    """By container, native sidecars included."""
    pod_requests: Resources | None = None
    """Those of the pod as a whole, which stand for its containers'."""
    is_ending: bool = False
    """It is being deleted, or has ended."""
    is_pending: bool = False
    started_at: datetime | None = None
    ready: str = ""
    """The status of its condition Ready. Empty if it has none."""
    ready_changed_at: datetime | None = None

    @classmethod
    def of(cls, pod: Obj) -> "Pod":
        metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status") or {}
        sidecars = (it for it in spec.get("initContainers") or () if it.get("restartPolicy") == "Always")
        ready: Obj = next((it for it in status.get("conditions") or () if it["type"] == "Ready"), {})
        return cls(
            name=metadata["name"],
            labels=metadata.get("labels") or {},
            requests={it["name"]: _requests(it) for it in (*spec["containers"], *sidecars)},
            pod_requests=_requests(spec) or None,
            is_ending="deletionTimestamp" in metadata or status.get("phase") in ("Failed", "Succeeded"),
            is_pending=status.get("phase") != "Running",
            started_at=_time(status.get("startTime")),
            ready=ready.get("status", ""),
            ready_changed_at=_time(ready.get("lastTransitionTime")),
        )


def _requests(holder: Obj) -> Resources:
    return parse_resources(dig(holder, "resources", "requests"))


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


class Sample(NamedTuple):
    """One pod's value of a metric."""

    value: int
    since: datetime | None = None
    """When the window began over which it was measured."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Reading:
    """One cluster's answer for one metric."""

    samples: Mapping[str, Sample] = field(default_factory=dict)
    """By pod name, for a metric of pods."""
    value: int | None = None
    """For any other metric. None if the cluster does not hold the object that it describes."""
    error: str = ""
    is_absent: bool = False
    """The error is the cluster's own answer that it has no such API or metric."""


@dataclass(frozen=True, kw_only=True, slots=True)
class ClusterLoad:
    """One cluster's pods and metrics. They are matched within it, so namesakes never mix."""

    copy: ScaledCopy
    error: str = ""
    """Why none of the rest is known."""
    lacks_selector: bool = False
    """The error is that the copy's `scale` does not say which pods are its own."""
    replicas: int = 0
    """The copy's `status.replicas`."""
    pods: Sequence[Pod] = ()
    readings: Sequence[Reading] = ()
    """One for each metric."""

    @property
    def ready_pods(self) -> int:
        return sum(pod.ready == "True" and not (pod.is_ending or pod.is_pending) for pod in self.pods)
