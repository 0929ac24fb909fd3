"""What a binding records of the copies that leave a cluster, and of the data that stays."""

from datetime import datetime
from typing import Literal

from navarch.api.model import Model

Awaited = Literal["Report", "Replacement", "Workloads", "Users", "Agent"]

Unplaced = Literal["NowhereNew", "NoCluster"]


class PendingRemoval(Model, frozen=True, kw_only=True):
    """PendingRemoval is a cluster that has not yet confirmed the removal or release of its copy."""

    name: str
    """Name of the cluster."""
    release: bool = False
    """Whether the copy is released: left on the cluster, unmanaged."""
    brake: Literal["Pending", "Held"] | None = None
    """State in the deletion brake: Pending until it decides, Held while it blocks the removal."""
    wholesale: bool = False
    """Whether the template was deleted together with its Namespace or CRD."""
    unplaced: Unplaced | None = None
    """Cause for the brake. NowhereNew: no cluster takes over. NoCluster: the policy matches none."""
    waiting_for: Awaited | None = None
    """What the removal waits for, with the copy left as it is.

    Report: the cluster's report of whether the copy serves. Replacement: a healthy replacement. Workloads:
    the removal of the workloads beside it. Users: that nothing uses it or depends on it. Agent: an upgraded
    agent that can keep its PersistentVolumeClaims.
    """
    since: datetime | None = None
    """Time at which the wait began."""
    delete_data: bool = False
    """Whether the copy is deleted even if it holds data."""
    direct: bool = False
    """Whether new copies wait until this one is gone, as with purgeMode Directly."""
    objects: int = 0
    """Number of objects in a HelmChart's release. The brake counts each as a copy."""
    workloads: int = 0
    """Number of those that run pods."""

    @property
    def is_due(self) -> bool:
        """Whether the cluster is told to give up the copy now."""
        return not (self.brake or self.waiting_for)


class PendingDrop(Model, frozen=True, kw_only=True):
    """PendingDrop is an edit of a HelmChart that takes objects out of one cluster's release."""

    name: str
    """Name of the cluster."""
    digest: str
    """Hash of the edited copy."""
    objects: int
    """Number of objects that go. Until the cluster has said, it is that of another cluster."""
    workloads: int = 0
    """Number of those that run pods."""
    brake: Literal["Pending", "Held"] | None = None
    """State in the deletion brake: Pending until it decides, Held while it blocks the edit."""
    release: bool = False
    """Whether the objects are released: left on the cluster, unmanaged."""


class Retention(Model, frozen=True, kw_only=True):
    """Retention is a cluster that keeps the template's data after the template has left it."""

    name: str
    """Name of the cluster."""
    claims: tuple[str, ...] = ()
    """Names of the first 100 PersistentVolumeClaims that a removed StatefulSet left behind."""
    delete_with_template: bool = False
    """Whether those claims are deleted with the template, as its retention policy asks."""
