"""RolloutPolicy, and the record of a rollout that a binding keeps."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from navarch.api.fields import FEW, MAX_SELECTORS, Count, Positive
from navarch.api.kinds.selectors import ClusterAffinity, ResourceSelector
from navarch.api.model import Metadata, Model

Phase = Literal["Progressing", "Soaking", "AwaitingApproval", "Paused", "Halted", "RolledBack", "Complete"]
WaveState = Literal["Waiting", "Progressing", "Soaking", "Done", "Failed"]


class Wave(Model, frozen=True, kw_only=True):
    """Clusters that get a change together."""

    clusters: ClusterAffinity = ClusterAffinity()
    """The clusters. One that several waves match belongs to the first."""
    max_parallel: Positive | None = None
    """How many of them may be updated and not yet healthy at one time. Unset means all."""
    soak_seconds: Count = 0
    """How long they must all stay healthy before the next wave begins."""
    require_approval: bool = False
    """Wait for `navarch rollout approve` before this wave begins."""


class RolloutSpec(Model, frozen=True, kw_only=True):
    """Which templates change in stages, and how."""

    resource_selectors: Annotated[tuple[ResourceSelector, ...], Meta(min_length=1, max_length=MAX_SELECTORS)]
    """The templates. If several policies select one, the most exact selector wins, then the smallest name."""
    waves: Annotated[tuple[Wave, ...], FEW] = ()
    """The waves, in order. Clusters in no wave go last."""
    progress_deadline_seconds: Positive = 600
    """How long an updated cluster may take to become healthy."""
    on_failure: Literal["Halt", "Rollback"] = "Halt"
    """Past the deadline, stop there, or return every cluster to the last good revision."""


class RolloutPolicy(Model, frozen=True, kw_only=True):
    """Takes changes to templates and their overrides through the fleet in waves."""

    metadata: Metadata
    spec: RolloutSpec
    """Which templates change in stages, and how."""


class RevisionUse(Model, frozen=True, kw_only=True):
    """A stored revision."""

    name: str
    """The hash of the template and its overrides. Empty for copies that are older than any revision."""
    generation: int | None = None
    """The template's generation when this revision was last its own."""
    clusters: tuple[str, ...] = ()
    """The clusters that are to run it."""
    cluster_mask: bytes = b""
    """In place of a long list: a deflated bitmap over the clusters that the binding names elsewhere."""


class Rollout(Model, frozen=True, kw_only=True):
    """Which cluster runs which revision, and how far the latest one has come."""

    serial: int
    """Counts the rollouts, so that an approval holds for one only."""
    phase: Phase
    """Where the rollout stands."""
    target: str
    """The revision that the template has now."""
    stable: str = ""
    """The last revision that reached every cluster in good health."""
    previous: str = ""
    """The stable revision before that one, for undo."""
    revisions: tuple[RevisionUse, ...] = ()
    """The revisions that are kept, oldest first."""
    wave: int | None = None
    """The wave in progress, from zero."""
    waiting_since: datetime | None = None
    """When the wait for health began."""
    healthy_since: datetime | None = None
    """When the soak began."""
    rescaled: bool = False
    """The template was scaled during the soak, which goes on while the copies catch up."""
    retries: int | None = None
    """How often the rollout was resumed after it failed."""
    failure: str = ""
    """Why it halted or was rolled back."""


class WaveTotals(Model, frozen=True, kw_only=True):
    """The lengths of a wave's lists."""

    clusters: int
    """Its clusters."""
    updated: int
    """Those that were given the new revision."""
    healthy: int
    """Those that are healthy on it."""


class WaveStatus(Model, frozen=True, kw_only=True):
    """One wave."""

    state: WaveState
    """Where it stands."""
    clusters: tuple[str, ...] = ()
    """Its clusters, among those that the template is on."""
    updated: tuple[str, ...] = ()
    """Those that were given the new revision."""
    healthy: tuple[str, ...] = ()
    """Those that are healthy on it."""
    totals: WaveTotals | None = None
    """In place of the lists, for a large wave of a binding whose status has a summary."""

    @property
    def counts(self) -> WaveTotals:
        return self.totals or WaveTotals(
            clusters=len(self.clusters), updated=len(self.updated), healthy=len(self.healthy)
        )


class RolloutStatus(Model, frozen=True, kw_only=True):
    """How the latest change fares."""

    policy: str
    """The RolloutPolicy. Empty if the rollout has stopped, and no policy selects the template any more."""
    phase: Phase
    """Where the rollout stands."""
    revision: str
    """The revision being rolled out."""
    message: str = ""
    """What it waits for, or why it stopped."""
    waves: tuple[WaveStatus, ...] = ()
    """The policy's waves, and then the clusters in none, if there are any."""


class Orders(Model, frozen=True, kw_only=True):
    """What people have told one template's rollout.

    It is JSON in an annotation on the RolloutPolicy, so that giving one takes the right to edit the policy.
    A stopped rollout that has lost its policy reads the same annotation on the template.
    """

    paused: bool = False
    serial: int = 0
    """The rollout that the fields below are meant for."""
    approved_waves: int = 0
    retries: int = 0
    undo: bool = False

    def applying_to(self, serial: int) -> "Orders":
        return self if self.serial == serial else Orders(paused=self.paused, serial=serial)
