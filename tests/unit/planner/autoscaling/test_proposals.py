"""What each type of metric asks for, over all clusters."""

from dataclasses import replace

import pytest

from navarch.planner.autoscaling.copies import FixedCopy
from navarch.planner.autoscaling.readings import Pod, Reading
from tests.support.federated_hpas import (
    AT_ONCE,
    average,
    external,
    of_container,
    of_object,
    of_pods,
    of_resource,
    total,
    utilization,
)
from tests.support.manifests import pod
from tests.support.scaling import HALF_CPU, ago, autoscaler, cluster, decided, reasons, silent, using

PENDING = using(None, is_pending=True, ready="")
WITH_SIDECAR = {"main": {"cpu": 100}, "proxy": {"cpu": 100}}


def halves(first, second, **options):
    return cluster("a", *first, weight="1/2", **options), cluster("b", *second, weight="1/2", **options)


CPU = {
    "divided": (4, halves([100, 100], [100, 100]), 8),
    "duplicated counts are each cluster's": (2, [cluster(name, 100, 100) for name in "abc"], 4),
    "namesakes are different pods": (2, halves([140], [10]), 3),
    "at the edge of the tolerance": (4, halves([55, 55], [55, 55]), 4),
    "just past it": (4, halves([56, 56], [56, 56]), 5),
    "down": (4, halves([20, 20], [20, 20]), 2),
    "an ending pod is ignored": (2, [cluster("a", 50, 50, using(900, is_ending=True))], 2),
    "a pending pod is idle on the way up": (4, [cluster("a", 100, 100, 100, PENDING)], 6),
    "pending pods keep it from rising": (4, [cluster("a", 100, 100, PENDING, PENDING)], 4),
    "a pending pod is ignored on the way down": (4, [cluster("a", 20, 20, 20, PENDING)], 2),
    "a cluster of pending pods costs the other none that it needs": (8, halves([40] * 4, [PENDING] * 4), 7),
    "nor does an overloaded cluster shrink beside one with no pods": (8, halves([75] * 4, []), 8),
    "nor when duplicated": (4, [cluster("a", *[40] * 4), cluster("b", *[PENDING] * 4)], 4),
    "but an idle one does": (8, halves([10] * 4, [PENDING] * 4), 2),
    "an unsampled pod is idle on the way up": (4, [cluster("a", 100, 100, 100, None)], 6),
    "an unsampled pod is busy on the way down": (4, [cluster("a", 10, 10, 10, None)], 3),
    "unsampled pods could tip the balance": (4, [cluster("a", 40, None, None, None)], 4),
    "a surge does not raise it at a low load": (4, [cluster("a", *[30] * 7, None)], 4),
    "a starting pod's burst": (
        2,
        [cluster("a", 50, using(900, started_at=ago(9), ready_changed_at=ago(5)))],
        2,
    ),
    "a young pod, once it is warm": (
        2,
        [cluster("a", 50, using(150, started_at=ago(60), ready_changed_at=ago(50)))],
        4,
    ),
    "a pod that was never ready": (2, [cluster("a", 50, using(900, ready="False"))], 2),
    "a pod that load made unready": (
        2,
        [cluster("a", 50, using(150, ready="False", ready_changed_at=ago(60)))],
        4,
    ),
    "a sidecar's request counts": (1, [cluster("a", using(200, requests=WITH_SIDECAR))], 2),
    "the pod's own request wins": (1, [cluster("a", using(600, pod_requests={"cpu": 400}))], 3),
    "a silent cluster is taken to be alike": (
        4,
        [cluster("a", 100, 100, weight="1/2"), silent("b", "1/2")],
        8,
    ),
    "never down with a silent cluster": (4, [cluster("a", 1, 1, weight="1/2"), silent("b", "1/2")], 4),
    "nor with one that has no samples": (8, halves([1] * 7, [None]), 8),
    "down without one that is not needed": (
        4,
        [cluster("a", 1, 1, 1, 1), silent("b", 0, is_needed=False)],
        1,
    ),
    "an evicted copy's load counts": (2, [cluster("new", 25, 25), cluster("old", 25, 25, weight=0)], 2),
    "it stands for its silent replacement": (2, [silent("new"), cluster("old", 100, 100, weight=0)], 4),
}


@pytest.mark.parametrize(("current", "loads", "desired"), CPU.values(), ids=CPU)
def test_cpu_at_a_target_of_half(current, loads, desired):
    assert decided(current, *loads).desired == desired


def seeing(first, second, **options):
    return [cluster(name, 0, 0, value=value, **options) for name, value in (("a", first), ("b", second))]


DIVIDED = {"weight": "1/2"}
OTHERS = {
    "an average of a resource": (of_resource("cpu", average("40m")), 4, halves([60, 60], [60, 60]), 6),
    "one container's request": (
        of_container("main", "cpu", utilization(50)),
        1,
        [cluster("a", using(200, requests=WITH_SIDECAR))],
        4,
    ),
    "a metric of pods": (of_pods("rps", average("100m")), 4, halves([100, 200], [300, 400]), 10),
    "an object's values are added": (of_object("hits", total(100)), 4, seeing(120, 80, **DIVIDED), 8),
    "unless they are latencies": (
        of_object("delay", total(100), aggregation="Max"),
        4,
        seeing(120, 80, **DIVIDED),
        5,
    ),
    "an object that only one has": (of_object("hits", total(100)), 4, seeing(50, None, **DIVIDED), 2),
    "a duplicated average is divided once": (of_object("hits", average(10)), 2, seeing(60, 60), 6),
    "a queue that all see is one queue": (external("queue", average(10)), 4, seeing(59, 60, **DIVIDED), 6),
    "unless each has its own": (
        external("queue", average(10), aggregation="Sum"),
        4,
        seeing(59, 60, **DIVIDED),
        12,
    ),
    "an average within the tolerance": (external("queue", average(10)), 4, seeing(43, 43, **DIVIDED), 4),
    "a silent cluster's pods share the queue": (
        external("queue", average(10)),
        4,
        [cluster("a", 0, 0, value=60, **DIVIDED), silent("b", **DIVIDED)],
        6,
    ),
    "an empty queue": (external("queue", total(10)), 4, seeing(0, 0, **DIVIDED), 1),
}


@pytest.mark.parametrize(("metric", "current", "loads", "desired"), OTHERS.values(), ids=OTHERS)
def test_the_other_types(metric, current, loads, desired):
    assert decided(current, *loads, by=autoscaler(metric)).desired == desired


UNSERVED = Reading(error="external.metrics.k8s.io is not served", is_absent=True)
QUEUE = external("queue", average(10))
LACKING = {
    "one cluster gives the whole of a shared queue": (QUEUE, 20, UNSERVED, 2, "AllClustersAnswered"),
    "the pods of both work on it": (external("queue", total(10)), 5, UNSERVED, 2, "AllClustersAnswered"),
    "an adapter that fails": (QUEUE, 20, Reading(error="it says: 503"), 4, "ClustersNotAnswering"),
    "a part of a sum": (
        external("queue", average(10), aggregation="Sum"),
        1,
        UNSERVED,
        4,
        "ClustersNotAnswering",
    ),
    "an object's latency": (
        of_object("delay", total(10), aggregation="Max"),
        1,
        UNSERVED,
        4,
        "ClustersNotAnswering",
    ),
    "no cluster serves it": (QUEUE, None, UNSERVED, 4, "ClustersNotAnswering"),
}


@pytest.mark.parametrize(("metric", "value", "other", "desired", "reason"), LACKING.values(), ids=LACKING)
def test_a_cluster_that_lacks_the_metric(metric, value, other, desired, reason):
    first, second = seeing(value, None, **DIVIDED)
    first = replace(first, readings=[other]) if value is None else first
    decision = decided(4, first, replace(second, readings=[other]), by=autoscaler(metric))
    assert (decision.desired, reasons(decision)["MetricsComplete"]) == (desired, reason)
    assert any(f"b: {other.error}" in step for step in decision.steps)


def test_a_fixed_copys_pods_work_on_a_shared_queue_too():
    fixed, by = (
        [FixedCopy("b", 4, "an override sets its replicas")],
        autoscaler(external("queue", average(10))),
    )
    assert decided(2, cluster("a", 0, 0, value=100), by=by, fixed=fixed).desired == 6


@pytest.mark.parametrize(
    ("direction", "tolerance", "use", "desired"),
    [
        ("scaleUp", 0.02, 52, 21),
        ("scaleUp", "500m", 75, 20),
        ("scaleDown", 0, 47, 19),
        ("scaleUp", 0, 47, 20),
    ],
)
def test_each_direction_has_its_own_tolerance(direction, tolerance, use, desired):
    by = autoscaler(behavior=AT_ONCE | {direction: AT_ONCE[direction] | {"tolerance": tolerance}})
    assert decided(20, cluster("a", *[use] * 20), by=by).desired == desired


FAILURES = {
    "no request": (
        cluster("a", using(5, requests={"main": {}})),
        "on a, a pod's container main requests no cpu",
    ),
    "a request of zero": (
        cluster("a", using(5, requests={"main": {"cpu": 0}})),
        "the pods' requests are zero",
    ),
    "no pods": (cluster("a"), "it has no pods"),
    "no samples": (cluster("a", None), "no ready pod has a sample"),
    "no answer": (silent("a"), "a: it is not ready"),
}


@pytest.mark.parametrize(("load", "words"), FAILURES.values(), ids=FAILURES)
def test_a_metric_that_cannot_be_used_changes_nothing_and_says_why(load, words):
    decision = decided(3, load)
    assert (decision.desired, reasons(decision)["ScalingActive"]) == (3, "FailedGetResourceMetric")
    assert f"cpu cannot be used: {words}" in [found.message for found in decision.conditions]


@pytest.mark.parametrize(
    ("use", "desired", "active"), [(100, 4, "ValidMetricFound"), (1, 2, "FailedGetPodsMetric")]
)
def test_beside_a_failed_metric_the_rest_only_scale_up(use, desired, active):
    load = cluster("a", use, use)
    load = replace(load, readings=[*load.readings, Reading(error="it is not served")])
    decision = decided(2, load, by=autoscaler(HALF_CPU, of_pods("rps", average(1))))
    assert (decision.desired, reasons(decision)["ScalingActive"]) == (desired, active)


def test_the_steps_show_the_arithmetic_and_name_the_silent_cluster():
    decision = decided(
        2, cluster("a", 90, 70), cluster("b", 80, 60), silent("c"), by=autoscaler(maxReplicas=2)
    )
    assert decision.steps == (
        "cpu: no answer from c: it is not ready",
        "cpu: pods use 160m by 2 on a, 140m by 2 on b",
        "cpu: 300m / 400m requested = 75%, which is 1.5 times the target of 50%",
        "cpu: 1.5 * 4 pods / 2 pods a replica = 3, so it asks for 3",
        "maxReplicas is 2, so the count is 2",
    )
    assert decision.conditions[-1].message == "it does not scale down without metrics from c: it is not ready"


def test_a_native_sidecar_has_requests_and_an_init_container_has_none():
    sized = {"resources": {"requests": {"cpu": "1"}}}
    starters = [{"name": "setup", **sized}, {"name": "proxy", "restartPolicy": "Always", **sized}]
    assert Pod.of(pod("store", initContainers=starters)).requests == {"main": {}, "proxy": {"cpu": 1000}}


def test_an_average_of_messages_is_written_as_a_decimal():
    queue = autoscaler(external("queue", average(30)))
    assert "200 / 7 pods = 28.6," in str(decided(7, cluster("a", *[1] * 7, value=200), by=queue))
