"""Claims: the placement that a BindingPolicy or a Subscription asks for, in a form that both share."""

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
    """The policy that a claim comes from, as copies name it."""

    source: str
    """Kind/name or Kind/namespace/name."""
    uid: str

    @classmethod
    def of(cls, kind: str, metadata: Metadata) -> "Author":
        return cls("/".join(filter(None, (kind, metadata.namespace, metadata.name))), metadata.uid)

    @property
    def namespace(self) -> str:
        """Empty for a cluster-scoped policy."""
        return self.source.partition("/")[2].rpartition("/")[0]


class Group(NamedTuple):
    """A selector for some of a claim's clusters, with their weight."""

    selector: LabelSelector
    weight: int = 0
    size: int | None = None
    """How many of the matching clusters to use, if not all."""


class Division(Enum):
    """How a claim divides replicas among its clusters."""

    WHOLE = auto()
    WEIGHTED = auto()
    SPREAD = auto()
    PACKED = auto()


@dataclass(frozen=True, kw_only=True)
class Claim:
    """One policy's request to place one template."""

    author: Author
    groups: tuple[Group, ...]
    """The clusters. The template goes to the union of these groups."""
    unselected: str = ""
    """Why any other cluster is left out, if the policy's author wrote no selector."""
    generation: int = 0
    annotations: Mapping[str, str] = field(default_factory=dict)
    tolerations: tuple[Toleration, ...] | None = None
    """Tolerations for cluster taints, or None for a dialect that ignores taints."""
    division: Division = Division.WHOLE
    create_only: bool = False
    yields: bool = False
    """It only wants a copy to be there, so where something else wants one too, that says how."""
    single_status: bool = False
    merged_status: bool = False
    collectors: tuple[str, ...] = ()
    aggregated_status: bool = False
    """The template gets the status that a propagation policy would give it."""
    waiting: str = ""
    """Why the claim cannot be acted on. Until it can, it keeps the clusters that it has."""
    bound: frozenset[str] = field(default=frozenset(), compare=False)
    """The clusters that any feed of its Subscription is on. Claims are compared without them."""

    @property
    def returns_status(self) -> bool:
        return self.single_status or self.merged_status

    @property
    def whole_status(self) -> bool:
        return self.returns_status or bool(self.collectors)


def selector_labels(cluster: Cluster) -> dict[str, str]:
    """A cluster's labels, with the name and id labels that these dialects select by."""
    identity = {"name": cluster.name, CLUSTER_NAME: cluster.name, CLUSTER_ID: cluster.spec.id}
    return cluster.metadata.labels | {key: value for key, value in identity.items() if value}
