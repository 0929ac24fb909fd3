"""The values that the steps of a decision return."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from navarch.api.conditions import Condition
from navarch.api.delivery import Action
from navarch.api.kinds.bindings import Dependency, JobDivision, PlacedClaim
from navarch.api.kinds.copies import CopyStatus
from navarch.api.kinds.rollouts import RolloutStatus
from navarch.dialects.claims import Claim
from navarch.objects.identity import Obj
from navarch.planner.model.inputs import Hold
from navarch.planner.model.order import OrderFault
from navarch.planner.model.releases import Progress


@dataclass(frozen=True, kw_only=True)
class ClaimSchedule:
    """The clusters that one BindingPolicy or Subscription gives a template."""

    claim: Claim
    record: PlacedClaim
    shares: Mapping[str, int | None]
    """The clusters that get a copy. With no count, it is a whole one."""
    verdicts: Mapping[str, tuple[str, ...]]
    """For every cluster, why it is or is not there."""
    wake_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Rendered:
    """One cluster's copy, ready to be sent."""

    manifest: bytes
    api_version: str
    digest: str
    overrides: Sequence[str] = ()
    uses: Sequence[Dependency] = ()
    """The dependencies that are propagated with it."""
    references: Sequence[Dependency] = ()
    """All that it refers to, propagated or not. Empty where nothing needs to know."""


class Role(Enum):
    """Why a binding names a cluster."""

    PLACED = auto()
    EVICTING = auto()
    LEAVING = auto()
    RETAINED = auto()


class Staged(NamedTuple):
    """What a rollout asks of one copy, apart from its revision."""

    withheld: Action | None = None
    """Set if the cluster's revision has no copy to apply: what is there is held, or else removed."""
    is_new_run: bool = False
    """The copy is work that this rollout brings, so what has finished before is not this."""
    may_recreate: bool = False
    """The template was deleted and created again, so the copy may be too."""


class Target(Struct, frozen=True, kw_only=True, gc=False):
    """What one cluster is expected to have. The hub keeps one for each copy."""

    cluster: str
    role: Role = Role.PLACED
    digest: str = ""
    """The digest of the copy that the cluster should have. Empty if none could be rendered."""
    replicas: int | None = None
    hold: Hold | None = None
    waiting: Hold | None = None
    """A hold that ends by itself, and is shown only while the copy is behind."""
    order_fault: OrderFault | None = None
    move: str = ""
    """What the copy waits for before it leaves the cluster or shrinks."""
    retention: str = ""
    """What the cluster retains, and why."""
    lag: str = ""
    """Why it is to have an older revision than the template's."""
    staged: Staged | None = None
    disagreement: str = ""
    new_hub_id: str = ""
    """The hub that the copy is handed over to."""
    autoscaled: bool = False
    """The copy starts with `replicas`, and an autoscaler on the member decides from then on."""
    notes: tuple[str, ...] = ()
    """Rules that shape this copy, for `plan` and `explain` to show."""


@dataclass(frozen=True, kw_only=True, slots=True)
class ExpectedState:
    """What a decision expects of the clusters. Status compares their reports with it."""

    targets: tuple[Target, ...] = ()
    scheduled: Condition | None = None
    template: Obj | None = None
    """The template that was rendered."""
    per_cluster: bool = False
    reports_drift: bool = False
    rollout: RolloutStatus | None = None
    progress: Progress | None = None
    """Set if the template follows other rollouts."""
    claim_schedules: tuple[ClaimSchedule, ...] = ()
    job: JobDivision | None = None
    aggregates: bool = True
    """Whether anything but BindingPolicies placed the template. Those return status only on request."""


class Targets(NamedTuple):
    """Each cluster's target, rendered copy and status. A held cluster may have no rendered copy."""

    targets: dict[str, Target]
    rendered: dict[str, Rendered]
    copies: dict[str, CopyStatus]

    def only(self, clusters: Container[str]) -> "Targets":
        targets = {name: target for name, target in self.targets.items() if name in clusters}
        rendered = {name: copy for name, copy in self.rendered.items() if name in targets}
        return Targets(targets, rendered, self.copies)
