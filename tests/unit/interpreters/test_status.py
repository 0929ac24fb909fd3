"""Health and status of the built-in kinds. What an API server and kubectl make of it is tested end to end."""

import pytest

from tests.support.interpreting import (
    aggregate,
    at_generation,
    conditions,
    interpreter_of,
    report,
    silent,
    verdicts,
)
from tests.support.manifests import deployment, job, pod, resource, service

WEB = deployment("n", replicas=2)
STATEFUL = WEB | {"kind": "StatefulSet"}
CLAIM = resource("v1", "PersistentVolumeClaim", "c", "n")
BALANCED = service("n", type="LoadBalancer")


def running(kind=WEB, *, replicas=2, updated=2, available=2, observed=7, **status):
    counts = {"updatedReplicas": updated, "readyReplicas": available, "availableReplicas": available}
    return at_generation(kind, 7, observedGeneration=observed, replicas=replicas, **counts, **status)


def with_strategy(**strategy):
    return STATEFUL | {"spec": STATEFUL["spec"] | {"updateStrategy": strategy}}


HEALTH = {
    "a finished rollout": (running(), True),
    "an unseen generation": (running(observed=6), False),
    "old pods that are available": (running(replicas=4), False),
    "missing pods": (running(available=1), False),
    "no replicas": (at_generation(deployment("n", replicas=0), 1, observedGeneration=1), True),
    "no status": (at_generation(deployment("n", replicas=0), 1), False),
    "a StatefulSet half updated": (running(STATEFUL, updated=1), False),
    "as its partition asks": (running(with_strategy(rollingUpdate={"partition": 1}), updated=1), True),
    "or left to the user": (running(with_strategy(type="OnDelete"), updated=0), True),
    "a running Job": (job("n"), True),
    "a failed Job": (job("n") | {"status": {"conditions": conditions(Failed="True")}}, False),
    "a Service": (service("n"), True),
    "a load balancer without an address": (BALANCED, False),
    "a Pod that is not ready": (pod("n") | {"status": {"phase": "Running"}}, False),
    "a Pod that has succeeded": (pod("n") | {"status": {"phase": "Succeeded"}}, True),
    "a pending claim": (CLAIM | {"status": {"phase": "Pending"}}, False),
    "a kind with no rule": (resource("v1", "ConfigMap", "c", "n"), True),
}


@pytest.mark.parametrize(("copy", "healthy"), HEALTH.values(), ids=HEALTH)
def test_health(copy, healthy):
    assert interpreter_of(copy).health(copy) == ("Healthy" if healthy else "Unhealthy")


DONE = report("a", running())
OBSERVED = {
    "every cluster has seen it": ([DONE, report("b", running(available=0))], 3),
    "one has not reported": ([DONE, silent("b")], 2),
    "one holds an older copy": ([DONE, report("b", running(), applied=False)], 2),
    "one's controller lags": ([DONE, report("b", running(observed=6))], 2),
    "one is unreachable": ([DONE, report("b", running(), stale=True)], 2),
    "there is no cluster": ([], 2),
}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "ReplicaSet", "DaemonSet"])
@pytest.mark.parametrize(("copies", "expected"), OBSERVED.values(), ids=OBSERVED)
def test_observed_generation(kind, copies, expected):
    template = at_generation(WEB | {"kind": kind}, 3, observedGeneration=2)
    assert aggregate(template, *copies)["observedGeneration"] == expected


TIMED_OUT = [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]
SECOND_CLUSTER = {
    "done": (report("b", running()), "True", "NewReplicaSetAvailable"),
    "silent": (silent("b"), "False", "ReplicaSetUpdated"),
    "updating": (
        report("b", running(updated=1, conditions=conditions(Available="True"))),
        "True",
        "ReplicaSetUpdated",
    ),
    "timed out": (
        report("b", running(available=0, conditions=TIMED_OUT)),
        "False",
        "ProgressDeadlineExceeded",
    ),
    "timed out before an edit": (
        report("b", running(available=0, conditions=TIMED_OUT), applied=False),
        "False",
        "ReplicaSetUpdated",
    ),
    "unreachable": (report("b", running(), stale=True), "Unknown", "ReplicaSetUpdated"),
}


@pytest.mark.parametrize(("second", "available", "reason"), SECOND_CLUSTER.values(), ids=SECOND_CLUSTER)
def test_deployment_conditions(second, available, reason):
    status = aggregate(at_generation(WEB, 3, observedGeneration=2), DONE, second)
    assert (verdicts(status)["Available"], status["conditions"][1]["reason"]) == (available, reason)


def test_there_is_nothing_to_write_until_a_controller_speaks():
    assert not any(aggregate(at_generation(WEB, 1), report("a", at_generation(WEB, 1))).values())


def test_counts_add_up_without_the_unreachable():
    status = aggregate(
        at_generation(WEB, 1), DONE, report("b", running()), report("c", running(), stale=True)
    )
    assert (status["replicas"], status["updatedReplicas"], status["readyReplicas"]) == (4, 4, 4)


@pytest.mark.parametrize(
    ("second", "ready"), [(DONE, 2), (report("b", running(available=1)), 1), (silent("b"), 0)]
)
def test_per_cluster_counts_are_those_of_the_least_advanced(second, ready):
    assert aggregate(at_generation(WEB, 1), DONE, second, per_cluster=True)["readyReplicas"] == ready


@pytest.mark.parametrize("kind", ["StatefulSet", "ReplicaSet", "DaemonSet"])
def test_helm_and_flux_are_told_to_wait_for_a_silent_cluster(kind):
    status = aggregate(at_generation(WEB | {"kind": kind}, 1), DONE, silent("b"))
    assert verdicts(status) == {"Reconciling": "True"}


def ran(cluster, succeeded=1, **ending):
    status = {"succeeded": succeeded, "startTime": "2024-01-01T00:00:00Z", "conditions": conditions(**ending)}
    return report(cluster, job("n") | {"status": status})


COMPLETE = ran("a", Complete="True")
JOBS = {
    "all complete": ([COMPLETE, ran("b", Complete="True")], {"SuccessCriteriaMet", "Complete"}),
    "one still runs": ([COMPLETE, ran("b")], set()),
    "one is silent": ([ran("a", 2, Complete="True"), silent("b")], set()),
    "one failed": ([ran("a"), ran("b", Failed="True")], {"FailureTarget", "Failed"}),
    "completions left with a cluster": ([COMPLETE], {"Reconciling"}),
    "there is no cluster": ([], set()),
}


@pytest.mark.parametrize(("copies", "expected"), JOBS.values(), ids=JOBS)
def test_how_a_job_ends(copies, expected):
    assert verdicts(aggregate(job("n", completions=2), *copies)).keys() == expected


def test_a_finished_job_is_frozen():
    template = job("n") | {"status": {"conditions": conditions(Complete="True")}}
    assert interpreter_of(template).finished(template)
    assert aggregate(template, ran("a", Failed="True")) is None


def addresses(*hosts):
    return {"loadBalancer": {"ingress": [{"hostname": host} for host in hosts]}}


def test_addresses_are_merged_and_sorted():
    copies = [report(name, BALANCED | {"status": addresses("z", name)}) for name in "ba"]
    assert aggregate(BALANCED, *copies) == addresses("a", "b", "z")


@pytest.mark.parametrize(
    ("kind", "phases", "expected"),
    [
        (CLAIM, ["Bound", "Bound"], "Bound"),
        (CLAIM, ["Bound", None], "Pending"),
        (CLAIM, ["Pending", "Lost"], "Lost"),
        (CLAIM, [], "Pending"),
        (pod("n"), ["Succeeded", "Running"], "Running"),
        (pod("n"), ["Failed", None], "Failed"),
    ],
)
def test_phases(kind, phases, expected):
    copies = [report(str(at), kind | {"status": {"phase": phase}}) for at, phase in enumerate(phases)]
    assert aggregate(kind, *copies)["phase"] == expected
