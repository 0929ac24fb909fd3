"""Tells workloads from other templates, and whether a copy is serving."""

from navarch.api.delivery import Report
from navarch.api.helm import HELM_CHART
from navarch.api.kinds.bindings import BindingSpec
from navarch.interpreters.status import count
from navarch.objects.identity import GroupKind, Key
from navarch.planner.model.inputs import Inputs

JOB, CRON_JOB = GroupKind("batch", "Job"), GroupKind("batch", "CronJob")
_DAEMON_SETS = {GroupKind("apps", "DaemonSet"), GroupKind("apps.kruise.io", "DaemonSet")}
_WITHOUT_REPLICAS = {CRON_JOB, GroupKind("", "ReplicationController"), *_DAEMON_SETS}
_READY_COUNTS = ("readyReplicas", "availableReplicas", "numberReady", "ready")


def is_counted(spec: BindingSpec) -> bool:
    """Whether the binding says how many pods the template runs, by its replicas or its components."""
    return spec.replicas is not None or bool(spec.components)


def is_workload(spec: BindingSpec) -> bool:
    """Whether the template runs pods."""
    return is_counted(spec) or spec.resource.key.group_kind in _WITHOUT_REPLICAS


def may_serve(inputs: Inputs, spec: BindingSpec) -> bool:
    """Whether the template is a workload, or a chart or custom resource, which may stand for one."""
    return is_workload(spec) or bool(inputs.defined_by) or inputs.key.group_kind == HELM_CHART


def is_drained(key: Key, *, runs_pods: bool) -> bool:
    """Whether a drain moves the template. As with kubectl, a DaemonSet stays: it is part of its cluster."""
    return runs_pods or key.group_kind in _WITHOUT_REPLICAS - _DAEMON_SETS


def finished_clusters(inputs: Inputs) -> set[str]:
    """The clusters whose copy has done its work. To move it would be to run it again."""
    stored = {name for name, copy in inputs.stored_copies().items() if copy.finished}
    return stored | {name for name, report in inputs.reports.items() if report.finished}


def is_serving(report: Report | None) -> bool | None:
    """Whether the copy is healthy or has a ready pod. None if its cluster has not said."""
    if report is None or report.status_error or (report.error and not report.digest):
        return None
    if report.finished or not report.digest:
        return False
    return report.health != "Unhealthy" or any(count(report.status, field) for field in _READY_COUNTS)
