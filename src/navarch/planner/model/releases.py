"""What the decision about one template reads of other rollouts, and what it tells them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from navarch.api.kinds.bindings import Binding, Dependency
from navarch.api.kinds.copies import Cause
from navarch.api.kinds.rollouts import PinnedTemplate, Rollout, RolloutPolicy
from navarch.objects.identity import Key


class CopyProgress(NamedTuple):
    """How far one cluster is with the revision that it was given."""

    revision: str
    asked: frozenset[str]
    """The revisions that its leaders want there. It has only one of them."""
    is_answered: bool
    """The cluster has the revision, or has refused it, or is held."""
    is_healthy: bool | None
    """None if the cluster has not been heard from, or is held."""
    is_held: bool = False
    cause: Cause | None = None
    """Why it is not healthy, if that is known."""


@dataclass(frozen=True, kw_only=True)
class Progress:
    """What the latest decision about a following template tells its leaders."""

    target: str
    copies: Mapping[str, CopyProgress]
    is_pinned: bool = False
    """Some leader already pins its revisions."""
    is_hook: bool = False
    runs_first: bool = False
    """It is a hook of a release that has to finish on a cluster before the workloads change there."""
    cause: str = ""


@dataclass(frozen=True, kw_only=True)
class Follower:
    """A template that has no waves of its own, and moves with a release or with the workloads that use it."""

    binding: Binding
    rollout: Rollout
    progress: Progress | None = None
    """None if it is held as a whole, or is yet to be decided."""
    is_decided: bool = True
    via: Sequence[Dependency] = ()
    """For a workload's follower, the workload's own dependencies that lead to it."""

    @property
    def key(self) -> Key:
        return self.binding.spec.resource.key


@dataclass(frozen=True, kw_only=True)
class Leader:
    """A rollout that a template follows: a release's, or that of a workload which uses the template."""

    workload: Key | None = None
    """None for a release."""
    policy: RolloutPolicy | None
    """None for a workload's rollout that has stopped and lost its policy."""
    rollout: Rollout | None
    """None until a release has its first revision."""
    pinned: PinnedTemplate | None
    """None until the leader has seen the template."""
    is_active: bool = True
    """False for a workload that uses the template only in a revision that no cluster runs."""


@dataclass(frozen=True, kw_only=True)
class Related:
    """The rollouts that bear on one template, apart from those of the policies that select it."""

    leaders: Sequence[Leader] = ()
    """The rollouts of the templates that use it."""
    dependencies: Sequence[Follower] = ()
    hooks: Sequence[Follower] = ()
    """For a workload in a release, the hooks that run first."""
    stored_as: str = ""
    """What a release has its revisions stored under, which outlasts the template's binding."""
    has_lost_its_policy: bool = False
