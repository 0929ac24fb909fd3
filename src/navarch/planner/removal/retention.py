"""Decides which clusters keep a template's data when the template leaves them."""

from collections.abc import Mapping

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.delivery import Action, Handling
from navarch.api.helm import HELM_CHART
from navarch.api.kinds.bindings import BindingSpec
from navarch.api.removals import PendingRemoval, Retention
from navarch.interpreters import volumes
from navarch.objects.identity import NAMESPACE, Key, Obj, annotations_of
from navarch.objects.text import name_some
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.results import Target


def may_delete_data(before: BindingSpec, after: BindingSpec, cluster: str) -> bool:
    """Whether data may go. What put the copy there must have opted out, not just the remaining policies."""
    is_own = any(target.name == cluster for target in before.clusters)
    return after.delete_data and (before.delete_data or is_own)


def outlives_chart(inputs: Inputs, spec: BindingSpec, cluster: str) -> bool:
    """Whether a HelmChart's data stays even if it is deleted, which may be the first half of a rename."""
    return inputs.key.group_kind == HELM_CHART and inputs.is_member(cluster) and not spec.delete_data


def retention_of(inputs: Inputs, removal: PendingRemoval) -> Retention | None:
    """The retention that takes the place of a removal, if the cluster is known to hold data."""
    key, name = inputs.key, removal.name
    if removal.release or removal.delete_data or inputs.is_deleted or not inputs.is_member(name):
        return None
    report = inputs.reports.get(name)
    if volumes.may_own_claims(key):
        if not (report and report.departed and report.claims):
            return None
        goes = not volumes.is_stateful_set(key) or volumes.deletes_claims(
            inputs.template or {}, "whenDeleted"
        )
        # The claims of a chart's StatefulSets go only by order.
        goes = goes and key.group_kind != HELM_CHART
        return Retention(name=name, claims=report.claims, delete_with_template=goes)
    if key.group_kind == NAMESPACE:
        return Retention(name=name) if name in inputs.neighbours.data_clusters else None
    if not volumes.is_storage(key):
        return None
    if report and (report.bound or (report.has_copy and not volumes.is_unbound(report.status))):
        return Retention(name=name)
    stored = inputs.stored_copies().get(name)
    was_bound = stored is not None and (stored.bound or volumes.is_bound(stored.status))
    may_be_there = report is None or report.error or report.has_copy
    return Retention(name=name) if was_bound and may_be_there else None


def withheld_with_data(inputs: Inputs, targets: Mapping[str, Target]) -> set[str]:
    """The clusters where a rollback has removed the copy, though it is still placed, and left its claims."""
    if inputs.binding is None or not inputs.binding.spec.rollout or not volumes.may_own_claims(inputs.key):
        return set()
    spec = inputs.binding.spec
    holding = {kept.name for kept in spec.retained} | {removal.name for removal in spec.leaving}
    holding.update(name for name, report in inputs.reports.items() if report.departed and report.claims)
    staged = ((name, targets[name].staged) for name in holding & targets.keys())
    return {name for name, treatment in staged if treatment and treatment.withheld}


def still_retained(inputs: Inputs, retention: Retention) -> Retention | None:
    """The retention as it is now, or None if the data is gone from the cluster."""
    key, report = inputs.key, inputs.reports.get(retention.name)
    if key.group_kind == NAMESPACE:
        return retention if retention.name in inputs.neighbours.data_clusters else None
    if report is None or report.error:
        return retention
    if volumes.may_own_claims(key):
        if report.claims is None:
            return retention
        return replace(retention, claims=report.claims) if report.claims else None
    return retention if report.action is not Action.HOLD or report.has_copy else None


def describe_retention(key: Key, retention: Retention) -> str:
    if retention.claims:
        return f"its claims {name_some(retention.claims, 3)} are retained, with their data"
    if key.group_kind == NAMESPACE:
        return "it is retained, since it holds claims"
    return "it is retained with its data, since it has been bound"


def guarding_data(handling: Handling, spec: BindingSpec, template: Obj | None) -> Handling:
    """Drop a policy's `recreate` for a claim or volume. Only its own annotation may re-create it."""
    is_meant = spec.delete_data or marks.ON_IMMUTABLE_CHANGE in annotations_of(template or {})
    if handling.recreate and volumes.is_storage(spec.resource.key) and not is_meant:
        return replace(handling, recreate=False)
    return handling
