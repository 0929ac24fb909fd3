"""The values that the steps of a decision return."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from navarch.api.conditions import Condition
from navarch.api.kinds.bindings import CopyStatus, Dependency, PlacedClaim
from navarch.api.kinds.jobs import JobDivision
from navarch.api.kinds.rollouts import RolloutStatus
from navarch.dialects.claims import Claim
from navarch.objects.identity import Obj
from navarch.planner.model.inputs import Hold


@dataclass(frozen=True, kw_only=True)
class ClaimSchedule:
    claim: Claim
    record: PlacedClaim
    shares: Mapping[str, int | None]
    """The clusters that get a copy. With no count, it is a whole one."""
    verdicts: Mapping[str, tuple[str, ...]]
    """For every cluster, why it is or is not there."""
    wake_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Rendered:
    manifest: bytes
    api_version: str
    digest: str
    overrides: Sequence[str] = ()
    uses: Sequence[Dependency] = ()
    """What it pulls along."""
    references: Sequence[Dependency] = ()
    """What it refers to, whether or not it pulls that along. Empty unless something depends on knowing."""


class Role(Enum):
    PLACED = auto()
    EVICTING = auto()
    LEAVING = auto()
    RETAINED = auto()


@dataclass(frozen=True, kw_only=True, slots=True)
class Target:
    cluster: str
    role: Role = Role.PLACED
    digest: str = ""
    """Of the copy that the cluster should have. Empty if none could be rendered."""
    replicas: int | None = None
    hold: Hold | None = None
    waiting: Hold | None = None
    """A hold that ends by itself, and is worth a word only while the copy is behind."""
    move: str = ""
    """What the copy waits for before it leaves the cluster or shrinks."""
    retention: str = ""
    """What the cluster retains, and why."""
    lag: str = ""
    """Why it is to have an older revision than the template's."""
    disagreement: str = ""
    heir: str = ""
    """The hub that the copy is handed over to."""
    autoscaled: bool = False
    """The copy starts with `replicas`, and an autoscaler on the member decides from then on."""
    notes: tuple[str, ...] = ()
    """Rules that shape this copy, for `plan` and `explain` to show."""


@dataclass(frozen=True, kw_only=True, slots=True)
class ExpectedState:
    """What a decision expects, for reports to be measured against."""

    targets: tuple[Target, ...] = ()
    scheduled: Condition | None = None
    template: Obj | None = None
    """The template that was rendered."""
    per_cluster: bool = False
    reports_drift: bool = False
    rollout: RolloutStatus | None = None
    claim_schedules: tuple[ClaimSchedule, ...] = ()
    job: JobDivision | None = None
    aggregates: bool = True
    """Whether anything but BindingPolicies placed the template. Those return status only on request."""


class Targets(NamedTuple):
    """All three are by cluster. One that is held may have nothing rendered."""

    targets: dict[str, Target]
    rendered: dict[str, Rendered]
    copies: dict[str, CopyStatus]

    def only(self, clusters: Container[str]) -> "Targets":
        targets = {name: each for name, each in self.targets.items() if name in clusters}
        return Targets(
            targets, {name: each for name, each in self.rendered.items() if name in targets}, self.copies
        )
