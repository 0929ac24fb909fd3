"""The kinds that keep pods running, and the two that watch over them.

Sums can look finished while a cluster lags: two ready pods are all that a duplicated template of two
replicas asks for. So each kind also tells the tools that wait on it, in the terms that they read.
"""

from dataclasses import replace

from navarch.interpreters.aggregation import CopySet, ReportedCopy, name_clusters
from navarch.interpreters.conditions import make_condition
from navarch.interpreters.custom.described import POD_SPEC, REPLICAS, Described, annotation, read_replicas
from navarch.interpreters.custom.rules import at_least, rolled_out
from navarch.interpreters.status import conditions_of, holds, status_of
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig, pick

_DEADLINE_EXCEEDED = "ProgressDeadlineExceeded"


def _could_mislead(fleet: CopySet) -> bool:
    """Whether `kubectl rollout status` would judge by the counts while a cluster has yet to finish."""
    unfinished = not all(report.was_done for report in fleet.reports)
    return unfinished and fleet.observed_generation >= fleet.generation


def _hold_below(status: Obj, goal: int, *fields: str) -> None:
    for field in fields:
        status[field] = max(0, min(status[field], goal - 1))


class Reconciling(Described):
    """Has the condition that Helm and Flux obey for any kind, for as long as a cluster is not done."""

    def is_settled(self, fleet: CopySet) -> bool:
        return fleet.done

    def complete(self, status: Obj, fleet: CopySet) -> Obj:
        if not self.is_settled(fleet):
            waiting = make_condition("Reconciling", "True", "Progressing", fleet.waiting())
            status["conditions"] = fleet.dated([waiting])
        return status


class Deployment(Described):
    def reflect_conditions(self, conditions: dict[str, Obj]) -> list[Obj]:
        kept = [pick(conditions["Available"], "type", "status")] if "Available" in conditions else []
        if dig(conditions, "Progressing", "reason") == _DEADLINE_EXCEEDED:
            kept.append(pick(conditions["Progressing"], "type", "status", "reason"))
        return kept

    def complete(self, status: Obj, fleet: CopySet) -> Obj:
        wanted = read_replicas(fleet.template, REPLICAS)
        looks_done = status["replicas"] <= status["updatedReplicas"] <= status["availableReplicas"]
        if looks_done and _could_mislead(fleet):
            _hold_below(status, wanted, "updatedReplicas")
        # Until a controller has spoken there is nothing to tell, and a write is saved.
        if fleet.old.get("conditions") or any("observedGeneration" in each.status for each in fleet.reports):
            status["conditions"] = [
                each | {"lastUpdateTime": each["lastTransitionTime"]}
                for each in fleet.dated([_available(fleet), _progressing(fleet)])
            ]
        return status


def _is_available(report: ReportedCopy) -> bool:
    return holds(report.status, "Available") if "Available" in conditions_of(report.status) else report.done


def _available(fleet: CopySet) -> Obj:
    lacking = [report for report in fleet.reports if not _is_available(report)]
    if lacking and all(report.stale for report in lacking):
        return make_condition("Available", "Unknown", "ClusterUnreachable", fleet.waiting())
    if lacking or not fleet.reports or not fleet.observed_generation:
        message = f"Not available on {name_clusters(lacking)}" if lacking else fleet.waiting()
        return make_condition("Available", "False", "MinimumReplicasUnavailable", message)
    return make_condition("Available", "True", "MinimumReplicasAvailable", "Available on every cluster")


def _progressing(fleet: CopySet) -> Obj:
    stuck = [
        each for each in fleet.reports if dig(each.condition("Progressing"), "reason") == _DEADLINE_EXCEEDED
    ]
    if stuck:
        message = f"Timed out on {name_clusters(stuck)}"
        return make_condition("Progressing", "False", _DEADLINE_EXCEEDED, message)
    if fleet.done:
        return make_condition("Progressing", "True", "NewReplicaSetAvailable", "Rolled out to every cluster")
    return make_condition("Progressing", "True", "ReplicaSetUpdated", fleet.waiting())


class StatefulSet(Reconciling):
    def complete(self, status: Obj, fleet: CopySet) -> Obj:
        wanted = read_replicas(fleet.template, REPLICAS)
        partition = dig(fleet.template, "spec", "updateStrategy", "rollingUpdate", "partition")
        if _could_mislead(fleet) and status["readyReplicas"] >= wanted:
            if partition is not None and partition < wanted:
                _hold_below(status, wanted - partition, "updatedReplicas")
            else:
                _hold_below(status, wanted, "readyReplicas", "availableReplicas")
        return super().complete(status, fleet)


class DaemonSet(Reconciling):
    def complete(self, status: Obj, fleet: CopySet) -> Obj:
        if _could_mislead(fleet) and status["numberAvailable"] >= status["desiredNumberScheduled"]:
            _hold_below(status, status["desiredNumberScheduled"], "updatedNumberScheduled")
        return super().complete(status, fleet)


class DisruptionBudget(Reconciling):
    def is_settled(self, fleet: CopySet) -> bool:
        return fleet.current

    def reflect(self, copy: Obj) -> Obj | None:
        return (super().reflect(copy) or {}) | pick(status_of(copy), "disruptedPods")

    def complete(self, status: Obj, fleet: CopySet) -> Obj:
        disrupted = {
            f"{report.cluster}/{pod}": time
            for report in fleet.reports
            for pod, time in report.status.get("disruptedPods", {}).items()
        }
        return super().complete(status | {"disruptedPods": disrupted} if disrupted else status, fleet)


ALL_AVAILABLE = at_least("status.availableReplicas", "spec.replicas")
UPDATED_AVAILABLE = at_least("status.availableReplicas", "status.updatedReplicas")
REPLICA_TOTALS = ("status.updatedReplicas", "spec.replicas", "status.replicas")
PARTITION = "spec.updateStrategy.rollingUpdate.partition"

DEPLOYMENT = Deployment(
    replica_field=REPLICAS,
    pod_spec=POD_SPEC,
    generated=(
        annotation("deployment.kubernetes.io/revision"),
        annotation("deployment.kubernetes.io/revision-history"),
    ),
    counts=("availableReplicas", "updatedReplicas", "readyReplicas", "replicas", "unavailableReplicas"),
    observes="always",
    healthy=(rolled_out(*REPLICA_TOTALS), UPDATED_AVAILABLE),
)
REPLICA_SET = Reconciling(
    replica_field=REPLICAS,
    pod_spec=POD_SPEC,
    counts=("availableReplicas", "readyReplicas", "fullyLabeledReplicas", "replicas"),
    observes="always",
    healthy=(ALL_AVAILABLE,),
)
REPLICATION_CONTROLLER = replace(REPLICA_SET, replica_field=None)
STATEFUL_SET = StatefulSet(
    replica_field=REPLICAS,
    pod_spec=POD_SPEC,
    counts=("availableReplicas", "updatedReplicas", "readyReplicas", "currentReplicas", "replicas"),
    carried=("currentRevision", "updateRevision"),
    observes="always",
    healthy=(rolled_out(*REPLICA_TOTALS, partition=PARTITION), ALL_AVAILABLE, UPDATED_AVAILABLE),
)
DAEMON_SET = DaemonSet(
    pod_spec=POD_SPEC,
    generated=(annotation("deprecated.daemonset.template.generation"),),
    counts=(
        "numberAvailable",
        "updatedNumberScheduled",
        "numberReady",
        "currentNumberScheduled",
        "desiredNumberScheduled",
        "numberUnavailable",
        "numberMisscheduled",
    ),
    observes="always",
    healthy=(
        rolled_out("status.updatedNumberScheduled", "status.desiredNumberScheduled", partition=PARTITION),
        at_least("status.numberAvailable", "status.desiredNumberScheduled"),
    ),
)
DISRUPTION_BUDGET = DisruptionBudget(
    counts=("currentHealthy", "desiredHealthy", "expectedPods", "disruptionsAllowed"),
    observes="always",
    healthy=(at_least("status.currentHealthy", "status.desiredHealthy"),),
)
AUTOSCALER = Described(
    generated=(
        annotation("autoscaling.alpha.kubernetes.io/conditions"),
        annotation("autoscaling.alpha.kubernetes.io/current-metrics"),
    ),
    counts=("currentReplicas", "desiredReplicas"),
)
