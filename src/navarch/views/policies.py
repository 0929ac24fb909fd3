"""Reads what is wrong with a policy, or with any other object that configures the hub."""

from msgspec import Struct

from navarch.api import conditions, served
from navarch.api.conditions import Condition
from navarch.api.model import Model, load
from navarch.api.problems import PolicyProblem
from navarch.objects.identity import Key, Obj
from navarch.planner.autoscaling.decision import failures

_SHOWN_ELSEWHERE = (
    served.CLUSTER,
    served.ENVELOPE,
    served.FEDERATED_RESOURCE_QUOTA,
    served.HELM_CHART,
    served.WORKLOAD_REBALANCER,
)
POLICY_KINDS = tuple(
    kind
    for kind in served.SERVED
    if kind.has_status and not kind.hub_written and kind not in _SHOWN_ELSEWHERE
)

_SUMMARISING = served.BINDING_POLICY.group_kind, served.SUBSCRIPTION.group_kind
_SUMMARIES = conditions.SYNCED, conditions.POLICY_READY


class _ReportedProblems(Model, frozen=True, kw_only=True):
    """The parts of a status that tell of problems, whatever the kind."""

    problems: tuple[PolicyProblem, ...] = ()
    conditions: tuple[Condition, ...] = ()
    errors: tuple[str, ...] = ()


class PolicyRow(Struct, frozen=True, kw_only=True, rename="camel"):
    """A policy with problems in `navarch status`. The fields are its `-o json` output."""

    api_version: str
    kind: str
    namespace: str
    name: str
    problems: list[PolicyProblem]


def problems_of(obj: Obj) -> list[PolicyProblem]:
    """An object's own problems. Conditions that only sum up its templates' are left to their rows."""
    status = load(_ReportedProblems, obj.get("status") or {})
    repeated = _SUMMARIES if Key.of(obj).group_kind in _SUMMARISING else ()
    unmet = [found for found in status.conditions if found.status == "False" and found.type not in repeated]
    if Key.of(obj).group_kind == served.FEDERATED_HPA.group_kind:
        unmet = failures(unmet)
    listed = {(problem.reason, problem.message) for problem in status.problems}
    unmet = [found for found in unmet if (found.reason, found.message) not in listed]
    return [
        *status.problems,
        *(PolicyProblem(reason=found.reason or found.type, message=found.message) for found in unmet),
        *(PolicyProblem(reason="Error", message=error) for error in status.errors),
    ]


def policy_row(obj: Obj) -> PolicyRow | None:
    """The policy's row. None unless it has problems."""
    if not (problems := problems_of(obj)):
        return None
    key = Key.of(obj)
    return PolicyRow(
        api_version=obj["apiVersion"],
        kind=key.kind,
        namespace=key.namespace,
        name=key.name,
        problems=problems,
    )
