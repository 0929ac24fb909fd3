"""The status of a binding's copies: one by one, or as a summary."""

from datetime import datetime
from typing import Any, Literal

from navarch.api.model import Model

Health = Literal["Healthy", "Unhealthy", "Unknown"]


class Cause(Model, frozen=True, kw_only=True):
    """Cause is one reason, in the member's own words, why a copy does not work."""

    reason: str
    """Machine-readable reason, such as ImagePullBackOff or FailedCreate."""
    message: str = ""
    """Human-readable details. Never a container's output."""
    pods: int = 0
    """Number of pods that have this reason. Omitted if it is the reason of the object itself."""


class Blockage(Model, frozen=True, kw_only=True):
    """Blockage counts the replicas of a copy some of whose pods fit no node, or are refused by a quota."""

    running: int = 0
    """Number of replicas that have a node, whether they are ready or not."""
    unschedulable: int = 0
    """Number of pods that fit no node, and of those that a StatefulSet creates only after them."""
    over_quota: bool = False
    """Whether a ResourceQuota refuses further pods."""
    pinned: int = 0
    """Fewest replicas that the copy can be scaled to without stopping a pod or leaving a bound claim."""
    immovable: bool = False
    """Whether no smaller count is known to be safe, as when all replicas share a bound claim."""


class CopyStatus(Model, frozen=True, kw_only=True, gc=False):
    """CopyStatus is the observed state of the copy on one cluster."""

    cluster_name: str
    """Name of the cluster."""
    applied: bool = False
    """Whether the cluster has the copy as it is currently rendered."""
    applied_message: str = ""
    """Human-readable reason why the copy is not applied."""
    health: Health
    """Health of the copy, as the interpreter of its kind judges it."""
    progressing: bool = False
    """Whether the copy is Unhealthy only because it is starting or rolling out, with no sign of failure."""
    causes: tuple[Cause, ...] = ()
    """Why the copy is failing, or if it is progressing, what it waits for. Even a Healthy Job can fail."""
    blockage: Blockage | None = None
    """Counts of its replicas, while some fit no node or are refused by a quota."""
    wanted: int | None = None
    """Number of replicas or completions that the copy asks for. Omitted if that is the cluster's share."""
    status: dict[str, Any] | None = None
    """Status of the copy, as reported by the cluster."""
    digest: str = ""
    """Hash of the manifest that the copy was made from. Omitted for Secrets."""
    drift: tuple[str, ...] = ()
    """Paths of the fields that were changed or added on the member."""
    dropped: tuple[str, ...] = ()
    """Paths of the fields that were sent, and that the member did not store."""
    stale: bool = False
    """Whether the cluster is unreachable, so that this entry is its last report."""
    finished: bool = False
    """Whether the copy ran to completion. A finished copy is never created again."""
    unhealthy_since: datetime | None = None
    """Time at which the copy became Unhealthy. Set only with application failover."""
    bound: bool = False
    """Whether the copy is a PersistentVolumeClaim or PersistentVolume that has been bound."""
    waiting_for: str = ""
    """What the copy waits for before it is removed from the cluster or scaled down."""


class Ledger(Model, frozen=True, kw_only=True):
    """Ledger is the compressed state of every copy, for the hub and its tools to read."""

    version: int
    """Version of the format."""
    copies: bytes
    """JSON list in the form of aggregatedStatus, compressed with zlib."""
    omits: tuple[str, ...] = ()
    """Parts that were dropped to keep the ledger small: status, then details, then digest."""


class Summary(Model, frozen=True, kw_only=True):
    """Summary holds totals over all copies of a template."""

    clusters: int
    """Number of copies."""
    applied: int
    """Number of copies that are applied as currently rendered."""
    healthy: int
    """Number of copies that are known to be healthy."""
    unhealthy: int
    """Number of copies that are known to be unhealthy."""
    stale: int
    """Number of copies whose cluster is unreachable."""
    drifted: int
    """Number of copies that were changed on their member."""
    in_trouble: int
    """Number of copies that are not applied, failing, stale or drifted, lack a field or have an error."""
    progressing: int = 0
    """Number of unhealthy copies that are only starting or rolling out."""
    ledger: Ledger
    """Compressed state of every copy."""
