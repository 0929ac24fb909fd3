"""What a BindingPolicy or a Subscription wishes for one template, in terms that belong to neither."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from navarch.api.kinds.clusters import Cluster
from navarch.api.kinds.placement import Toleration
from navarch.api.kinds.selectors import LabelSelector
from navarch.api.model import Metadata

CLUSTER_NAME = "clusters.clusternet.io/cluster-name"
"""Label on Clusters.

The Cluster's name, as KubeStellar's and Clusternet's selectors see it. On a Namespace, it names the cluster
that its Localizations apply on.
"""
CLUSTER_ID = "clusters.clusternet.io/cluster-id"
"""Label on Clusters. The Cluster's `spec.id`, as KubeStellar's and Clusternet's selectors see it."""


class Author(NamedTuple):
    """A policy, as copies name it."""

    source: str
    """Kind/name or Kind/namespace/name."""
    uid: str

    @classmethod
    def of(cls, kind: str, metadata: Metadata) -> "Author":
        return cls("/".join(filter(None, (kind, metadata.namespace, metadata.name))), metadata.uid)


class Group(NamedTuple):
    selector: LabelSelector
    weight: int = 0
    size: int | None = None
    """How many of the matching clusters to use, if not all."""


class Division(Enum):
    WHOLE = auto()
    WEIGHTED = auto()
    SPREAD = auto()
    PACKED = auto()


@dataclass(frozen=True, kw_only=True)
class Claim:
    author: Author
    groups: tuple[Group, ...]
    """The template goes to their union."""
    generation: int = 0
    annotations: Mapping[str, str] = field(default_factory=dict)
    tolerations: tuple[Toleration, ...] | None = None
    """None for a dialect that knows no taints."""
    division: Division = Division.WHOLE
    create_only: bool = False
    single_status: bool = False
    merged_status: bool = False
    collectors: tuple[str, ...] = ()
    aggregated_status: bool = False
    """The template gets the status that a propagation policy would give it."""
    waiting: str = ""
    """Why the claim cannot be acted on. Until it can, it keeps the clusters that it has."""
    bound: frozenset[str] = field(default=frozenset(), compare=False)
    """The clusters that any feed of its Subscription is on. They are no part of the wish itself."""

    @property
    def returns_status(self) -> bool:
        return self.single_status or self.merged_status

    @property
    def whole_status(self) -> bool:
        return self.returns_status or bool(self.collectors)


def selector_labels(cluster: Cluster) -> dict[str, str]:
    """A cluster's labels, as these dialects see them."""
    identity = {"name": cluster.name, CLUSTER_NAME: cluster.name, CLUSTER_ID: cluster.spec.id}
    return cluster.metadata.labels | {key: value for key, value in identity.items() if value}
