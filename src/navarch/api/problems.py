"""The part of a status in which every kind of policy says what is wrong with it."""

from enum import StrEnum

from navarch.api.conditions import Condition
from navarch.api.model import Model

MISCONFIGURED = "Misconfigured"
"""Condition on a policy. True while the policy does not do all that it says, and otherwise absent.

`status.problems` has up to ten problems, and the reason is that of the first.

- `ActsOnHub`: it selects an object that would act on the hub, which is not delivered.
- `NotPropagated`: it selects an object that cannot be a template, such as one in `kube-system`.
- `NotAllowed`: it is namespaced, and selects a kind that the role `admin` may not write.
- `UnknownCluster`: a name in it is no cluster's.
- `UnknownPriorityClass`: the hub has no PriorityClass of the name in `schedulePriority`.
- `InvalidJsonPath`: a rule of `statePreservation` cannot be read, or starts at `.status`.
- `UnknownKind`: it selects a kind that the hub does not serve, or that is out of its reach.
- `NoMatch`: a selector matches nothing.
- `ShutOut`: a weaker policy claimed a template first, and keeps it.
- `Unchecked`: its selectors take too many tests, so it may have problems that are not listed.
"""


class ProblemReason(StrEnum):
    """The reasons of the condition Misconfigured, gravest first."""

    ACTS_ON_HUB = "ActsOnHub"
    NOT_PROPAGATED = "NotPropagated"
    NOT_ALLOWED = "NotAllowed"
    UNKNOWN_CLUSTER = "UnknownCluster"
    UNKNOWN_PRIORITY_CLASS = "UnknownPriorityClass"
    INVALID_JSON_PATH = "InvalidJsonPath"
    UNKNOWN_KIND = "UnknownKind"
    NO_MATCH = "NoMatch"
    SHUT_OUT = "ShutOut"
    UNCHECKED = "Unchecked"


class PolicyProblem(Model, frozen=True, kw_only=True):
    """PolicyProblem is one way in which a policy does not do what it says."""

    reason: str
    """Machine-readable kind of problem: one of the reasons of the condition Misconfigured."""
    field: str = ""
    """Path of the policy's field that has the problem, such as spec.resourceSelectors[0]."""
    message: str
    """Human-readable account of the problem, with the near miss if there is one."""


class PolicyStatus(Model, frozen=True, kw_only=True):
    """PolicyStatus says what is wrong with a policy. It is empty while nothing is."""

    conditions: tuple[Condition, ...] = ()
    """Conditions of the policy: Misconfigured, while it has problems."""
    problems: tuple[PolicyProblem, ...] = ()
    """First ten problems of the policy, gravest first."""
