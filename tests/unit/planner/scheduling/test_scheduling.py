import pytest

from navarch.api.kinds.placement import Placement
from navarch.api.model import load
from navarch.planner.scheduling import placement_differs
from tests.support.nodes import GPU, asking, needs
from tests.support.placing import (
    AGGREGATED,
    DEPLOYMENTS,
    DYNAMIC,
    EQUAL,
    ONE_CPU,
    cluster,
    fleet,
    on,
    place,
    shares_of,
    spread,
    taint,
    terms,
    tolerate,
    weighted,
)


def case(candidates, placement, replicas, expected, reason="Success", **options):
    return candidates, placement, replicas, options, expected, reason


ABC = fleet(a=10, b=8, c=5)
CORDONED = fleet(cluster("a", taints=[taint("NoSchedule")]), b=8)
DRAINING = fleet(cluster("a", taints=[taint(age=30)]), b=8)
BETA = fleet(cluster("a", apis=[DEPLOYMENTS | {"groupVersion": "apps/v1beta1"}]), b=8)
LEAVING = fleet(cluster("a", deleting=True), b=8)
WORLD = fleet(
    cluster("a", room=9, region="eu", provider="x", zones=["e1"], labels={"rack": "1"}),
    cluster("b", room=8, region="eu", provider="y", zones=["e1"], labels={"rack": "1"}),
    cluster("c", room=20, region="us", provider="x", zones=["u1"], labels={"rack": "2"}),
    cluster("d", room=1, region="za", provider="x", zones=["z1", "z2"]),
)
TWO_TERMS = terms(first="a", second="b")
SPILL = {"affinityName": "spill", "clusterNames": ["a", "b"]}
OVERFLOW = DYNAMIC | {
    "clusterAffinities": [{"affinityName": "own", "clusterNames": ["c"], "overflowAffinities": [SPILL]}]
}
CHANGED = {"placement_changed": True}

FILTERS = {
    "no affinity means everywhere": case(ABC, {}, 20, {"a": 20, "b": 20, "c": 20}),
    "what has no replicas goes whole": case(ABC, weighted(a=1) | on("a", "b"), None, {"a": None, "b": None}),
    "a taint bars a newcomer": case(CORDONED, {}, 1, {"b": 1}),
    "a taint does not bar a resident": case(CORDONED, {}, 1, {"a": 1, "b": 1}, current={"a": 1}),
    "a toleration lets it in": case(CORDONED, tolerate(), 1, {"a": 1, "b": 1}),
    "a toleration with time left lets it in": case(DRAINING, tolerate(31), 1, {"a": 1, "b": 1}),
    "a toleration that ran out does not": case(DRAINING, tolerate(29), 1, {"b": 1}),
    "without the time, it has run out": case(DRAINING, tolerate(31), 1, {"b": 1}, now=None),
    "the cluster must serve the kind": case(BETA, {}, 1, {"b": 1}),
    "any version of the hub's will do": case(BETA, {}, 1, {"a": 1, "b": 1}, versions=("v1", "v1beta1")),
    "an evicted cluster is barred": case(ABC, {}, 1, {"c": 1}, evicted=frozenset("ab")),
    "a deleted cluster's replicas move": case(LEAVING, EQUAL, 4, {"b": 4}, current={"a": 2, "b": 2}),
}
DIVISION = {
    "static weights": case(ABC, weighted(a=2, b=1, c=1), 7, {"a": 3, "b": 2, "c": 2}),
    "static weights ignore capacity": case(ABC, weighted(c=1), 70, {"c": 70}),
    "weights that match nothing are equal": case(ABC, weighted(z=1), 3, {"a": 1, "b": 1, "c": 1}),
    "a settled workload ignores a new cluster": case(ABC, EQUAL, 6, {"a": 6}, current={"a": 6}),
    "a settled workload ignores its affinity": case(ABC, EQUAL | on("b"), 6, {"a": 6}, current={"a": 6}),
    "what a failure kept is not settled": case(
        ABC, EQUAL | on("b"), 6, {"b": 6}, current={"a": 6}, failed=True
    ),
    "scaling up shrinks no cluster": case(ABC, EQUAL, 9, {"a": 6, "b": 2, "c": 1}, current={"a": 6}),
    "new weights apply in full": case(
        ABC, weighted(a=1, b=2), 6, {"a": 2, "b": 4}, current={"a": 6}, **CHANGED
    ),
    "a rebalance starts again": case(ABC, EQUAL, 6, {"a": 2, "b": 2, "c": 2}, current={"a": 6}, fresh=True),
    "dynamic weights follow room": case(ABC, DYNAMIC, 23, {"a": 10, "b": 8, "c": 5}),
    "promised capacity is taken": case(ABC, DYNAMIC, 13, {"b": 8, "c": 5}, assumed={"a": ONE_CPU.pods(10)}),
    "a missing resource means no room": case(
        ABC, DYNAMIC, 1, {}, "Unschedulable", needs=needs(asking(1, {GPU: "1"}))
    ),
    "dynamic growth goes on top": case(ABC, DYNAMIC, 11, {"a": 1, "b": 1, "c": 9}, current={"c": 9}),
    "dynamic shrinking keeps proportions": case(ABC, DYNAMIC, 4, {"a": 1, "c": 3}, current={"a": 2, "c": 6}),
    "Aggregated takes the fewest": case(ABC, AGGREGATED, 12, {"a": 7, "b": 5}),
    "Aggregated grows where it is": case(ABC, AGGREGATED, 6, {"c": 6}, current={"c": 2}),
    "Aggregated shrinks into fewer": case(ABC, AGGREGATED, 5, {"a": 5}, current={"a": 7, "b": 5}),
    "zero keeps the clusters": case(ABC, EQUAL, 0, {"a": 0, "c": 0}, current={"a": 1, "c": 1}),
    "first seen at zero": case(ABC, weighted(a=1, b=1), 0, {"a": 0, "b": 0}),
    "first seen at zero, Aggregated": case(ABC, AGGREGATED, 0, {"a": 0}),
    "up from zero, empty clusters leave": case(ABC, EQUAL, 1, {"a": 1}, current={"a": 0, "b": 0}),
    "a billion replicas": case(ABC, weighted(a=3, b=1), 10**9, {"a": 750_000_000, "b": 250_000_000}),
}
TERMS = {
    "the first term that works": case(CORDONED, TWO_TERMS, 1, {"b": 1}),
    "no failing back unasked": case(ABC, TWO_TERMS, 1, {"b": 1}, current={"b": 1}, affinity_name="second"),
    "a rebalance fails back": case(
        ABC, TWO_TERMS, 1, {"a": 1}, current={"b": 1}, affinity_name="second", fresh=True
    ),
    "terms wrap round": case(ABC, TWO_TERMS, 1, {"a": 1}, affinity_name="second", evicted=frozenset("b")),
    "a full term gives way": case(ABC, DYNAMIC | terms(first="c", second="a"), 6, {"a": 6}),
    "overflow waits until needed": case(ABC, OVERFLOW, 5, {"c": 5}),
    "overflow takes the rest": case(ABC, OVERFLOW, 7, {"a": 1, "b": 1, "c": 5}),
    "overflow empties first": case(ABC, OVERFLOW, 5, {"c": 5}, current={"a": 2, "c": 5}),
    "whole copies do not overflow": case(ABC, OVERFLOW, None, {"c": None}),
}
SPREAD = {
    "the roomiest clusters": case(WORLD, spread(cluster=(1, 2)), 1, {"a": 1, "c": 1}),
    "no maximum is no limit": case(
        WORLD, spread(cluster=(1, None), region=(2, None)), 1, dict.fromkeys("abcd", 1)
    ),
    "residents stay": case(WORLD, spread(cluster=(1, 1)), 1, {"d": 1}, current={"d": 1}),
    "one in each of two regions": case(WORLD, spread(cluster=(2, 2), region=(2, 2)), 1, {"a": 1, "c": 1}),
    "each needed region gets one": case(WORLD, spread(cluster=(1, 1), region=(2, 2)), 1, {"a": 1, "c": 1}),
    "the fewest regions": case(WORLD, spread(cluster=(1, 4), region=(1, 3)), 1, {"a": 1, "b": 1}),
    "another region for capacity": case(
        WORLD, DYNAMIC | spread(cluster=(1, 4), region=(1, 2)), 37, {"a": 9, "b": 8, "c": 20}
    ),
    "by provider": case(WORLD, spread(cluster=(2, 2), provider=(2, 2)), 1, {"b": 1, "c": 1}),
    "a cluster counts for all its zones": case(WORLD, spread(cluster=(1, 1), zone=(2, 2)), 1, {"d": 1}),
    "by label alone": case(WORLD, spread(rack=(2, None)), 1, {"a": 1, "b": 1, "c": 1}),
    "combined": case(WORLD, spread(cluster=(2, 2), region=(2, 2), provider=(2, 2)), 1, {"b": 1, "c": 1}),
    "under static weights": case(
        WORLD, weighted(a=1, b=3, c=2) | spread(cluster=(1, 2)), 5, {"b": 3, "c": 2}
    ),
    "each needed group runs a replica": case(WORLD, AGGREGATED | spread(rack=(2, 2)), 3, {"a": 1, "c": 2}),
    "a small resident is traded for room": case(
        WORLD, DYNAMIC | spread(cluster=(1, 2)), 31, {"a": 11, "c": 20}, current={"a": 2, "d": 1}
    ),
}
NOWHERE = on("z")
FAILURES = {
    "copies are kept, and follow the count": case(
        ABC, NOWHERE, 5, {"a": 5}, "NoClusterFit", current={"a": 2}
    ),
    "a split still scales up": case(
        ABC, weighted(a=2, b=1) | NOWHERE, 9, {"a": 6, "b": 3}, "NoClusterFit", current={"a": 1, "b": 1}
    ),
    "a split still scales down": case(
        ABC, DYNAMIC | NOWHERE, 2, {"a": 1, "b": 1}, "NoClusterFit", current={"a": 3, "b": 3}
    ),
    "nothing is placed in part": case(ABC, DYNAMIC, 99, {"a": 2}, "Unschedulable", current={"a": 2}),
    "deleted clusters leave all the same": case(
        LEAVING, NOWHERE, 1, {"b": 1}, "NoClusterFit", current={"a": 1, "b": 1, "gone": 1}
    ),
    "an evicted share is not made up": case(
        ABC, EQUAL | spread(cluster=(3, 3)), 3, {"a": 1}, "SchedulerError", current={"a": 1}, evicted={"b"}
    ),
    "too few groups": case(WORLD, spread(region=(4, None)), 1, {}, "SchedulerError"),
    "constraints at odds": case(WORLD, spread(cluster=(1, 1), provider=(2, 2)), 1, {}, "SchedulerError"),
    "the first term's error counts": case(
        ABC, DYNAMIC | terms(first="a", second="z"), 99, {}, "Unschedulable"
    ),
}
CASES = FILTERS | DIVISION | TERMS | SPREAD | FAILURES


@pytest.mark.parametrize(
    ("candidates", "placement", "replicas", "options", "expected", "reason"), CASES.values(), ids=CASES
)
def test_schedule(candidates, placement, replicas, options, expected, reason):
    result = place(candidates, placement, replicas, **options)
    assert (shares_of(result), result.reason) == (expected, reason)
    assert list(result.verdicts) == sorted(candidates)
    assert all(result.verdicts.values())


VERDICTS = {
    "exclusion": (place(ABC, {"clusterAffinity": {"exclude": ["a"]}}, 1), "listed under exclude"),
    "a taint": (place(CORDONED, {}, 1), "down:NoSchedule is not tolerated"),
    "a version": (place(BETA, {}, 1), "in version v1, only v1beta1"),
    "the arithmetic": (place(ABC, weighted(a=2, b=1), 6), "4: 6 split by weight, of which it has 2 in 3"),
    "a settled share": (place(ABC, weighted(a=2, b=1), 6, {"a": 4, "b": 2}), "4 of 6, by a weight of 2 in 3"),
    "no weight": (place(ABC, weighted(b=1), 6), "no entry of staticWeightList"),
    "a newcomer": (place(ABC, EQUAL, 6, {"b": 6}), "the replicas are all placed"),
    "the spread": (place(WORLD, spread(rack=(1, 1)), 1), "rank higher (it has label rack 1)"),
    "a failed term": (place(CORDONED, TWO_TERMS, 1), "affinity first, which failed"),
    "a kept copy": (place(ABC, NOWHERE, 1, {"a": 1}), "scheduling failed: no cluster matches"),
}


@pytest.mark.parametrize(("result", "words"), VERDICTS.values(), ids=VERDICTS)
def test_a_verdict_gives_the_cause(result, words):
    assert words in " ".join(result.verdicts["a"])


def test_the_message_names_a_wanted_cluster_that_lacks_the_kind():
    assert "passed over a: it does not serve Deployment.apps" in place(BETA, {}, 1).message
    assert "a: it does not serve Deployment.apps" in place(BETA, on("a"), 1).message
    assert place(BETA, on("b"), 1).message == ""


def test_the_message_does_not_follow_free_capacity():
    assert place(fleet(a=1), DYNAMIC, 9).message == place(fleet(a=2), DYNAMIC, 9).message != ""


def test_two_thousand_clusters_under_every_constraint():
    crowd = fleet(
        *(
            cluster(f"c{n}", region=f"r{n % 40}", provider=f"p{n % 31}", labels={"id": str(n)})
            for n in range(2000)
        )
    )
    tight = place(crowd, spread(cluster=(30, 30), region=(30, 30), provider=(30, 30), id=(1, None)), 1)
    assert len({crowd[name].cluster.spec.provider for name in shares_of(tight)}) == len(tight.clusters) == 30
    impossible = place(crowd, spread(region=(5, 5), provider=(5, 5), id=(1000, None)), 1)
    assert impossible.reason == "SchedulerError"
    each_its_own = place(crowd, weighted(**{name: n + 1 for n, name in enumerate(crowd)}), 2**31 - 1)
    assert sum(shares_of(each_its_own).values()) == 2**31 - 1


EDITS = {
    "none": (on("a"), on("a"), False),
    "the affinity": (on("a"), on("b"), True),
    "the weights": (weighted(a=1), weighted(a=2), True),
    "a toleration": ({}, tolerate(), True),
    "a default spelled out": (EQUAL, {"replicaScheduling": {"replicaDivisionPreference": "Weighted"}}, False),
    "another term": (TWO_TERMS, terms(first="c", second="b"), False),
    "the term in use": (TWO_TERMS, terms(first="a", second="c"), True),
    "the term in use is gone": (TWO_TERMS, terms(first="a"), True),
}


@pytest.mark.parametrize(("old", "new", "expected"), EDITS.values(), ids=EDITS)
def test_which_edits_count(old, new, expected):
    assert placement_differs(load(Placement, old), load(Placement, new), "second") == expected
