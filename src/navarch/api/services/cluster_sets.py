"""ClusterSet: the members that share exported Services."""

from enum import StrEnum

from navarch.api.conditions import Condition
from navarch.api.kinds.selectors import ClusterAffinity
from navarch.api.model import Metadata, Model
from navarch.api.problems import PolicyProblem

SET_READY = "Ready"
"""Condition on a ClusterSet. Whether every cluster that it selects shares its Services.

- `Sharing`: every one does.
- `MembersNotReady`: the message names each member that is not `Active`, and why.
- `InAnotherSet`: it selects a cluster that is in another set, and stays there.
- `UnknownCluster`: a name in it is no cluster's.
- `NoClusters`: it selects no cluster.
"""
SET_FINALIZER = "navarch.io/imports"
"""Finalizer on ClusterSets. Keeps the set until its imports are removed from its members."""


class SetMemberState(StrEnum):
    """How far a member takes part in its set."""

    ACTIVE = "Active"
    PENDING = "Pending"
    UNREACHABLE = "Unreachable"
    FAILED = "Failed"
    LEAVING = "Leaving"


class ClusterSetSpec(Model, frozen=True, kw_only=True):
    """ClusterSetSpec describes which clusters are in the set."""

    clusters: ClusterAffinity
    """Clusters that share exported Services. An empty affinity selects all."""


class SetMember(Model, frozen=True, kw_only=True):
    """SetMember is the state of one cluster in a set."""

    name: str
    """Name of the cluster."""
    state: str
    """Active, Pending, Unreachable, Failed, or Leaving while its imports are being removed."""
    message: str = ""
    """Cause of any state but Active."""


class ClusterSetStatus(Model, frozen=True, kw_only=True):
    """ClusterSetStatus is the observed state of a set."""

    members: tuple[SetMember, ...] = ()
    """Clusters of the set, sorted by name. A cluster is listed before anything is written to it."""
    problems: tuple[PolicyProblem, ...] = ()
    """First ten problems of spec.clusters, such as a cluster that is in another set."""
    conditions: tuple[Condition, ...] = ()
    """Conditions of the set: Ready."""


class ClusterSet(Model, frozen=True, kw_only=True):
    """ClusterSet names the members that share Services through ServiceExports and ServiceImports.

    A cluster is in one set at most: the first that selected it.
    """

    metadata: Metadata
    spec: ClusterSetSpec
    """Clusters of the set."""
    status: ClusterSetStatus = ClusterSetStatus()
    """Observed state of the set."""
