"""The summary of a member's nodes and quotas in its Cluster's status."""

from enum import StrEnum

from navarch.api.model import Model

VERSION = 1


class Coarsening(StrEnum):
    """A way in which a summary is cut down to its size limit. Each errs on the side of less room."""

    AMOUNTS = "Amounts"
    LABELS = "Labels"
    NODES = "Nodes"
    RESOURCES = "Resources"
    QUOTAS = "Quotas"
    RUNTIME_CLASSES = "RuntimeClasses"


class RoomSummary(Model, frozen=True, kw_only=True):
    """RoomSummary describes what a member's nodes and quotas have left. `navarch explain` reads it out."""

    version: int
    """Version of the format."""
    nodes: int
    """Number of nodes that are described: those that are Ready and schedulable."""
    labels: bytes = b""
    """Name, labels and taints of each node, as JSON compressed with zlib."""
    amounts: bytes = b""
    """Allocatable and free resources of each node, in the same form."""
    admission: bytes = b""
    """ResourceQuotas, LimitRanges and RuntimeClasses, in the same form."""
    lag_seconds: int = 0
    """Longest time, in seconds, that a new pod takes to show in the summary."""
    coarsened: tuple[str, ...] = ()
    """What was rounded down or left out to keep the summary small, so that there may be more room.

    Each is one of Amounts, Labels, Nodes, Resources, Quotas and RuntimeClasses.
    """
