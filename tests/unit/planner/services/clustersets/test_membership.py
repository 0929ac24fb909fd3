"""Which set a cluster is in, and what a set's status says."""

import pytest

from navarch.api.model import load
from navarch.api.services.cluster_sets import ClusterSet, SetMember
from navarch.planner.services.clustersets.membership import assign, set_status
from tests.support.placing import NOW, at, cluster, fleet

FLEET = fleet(
    cluster("a"), cluster("b", labels={"tier": "gold"}), cluster("c"), cluster("going", deleting=True)
)


def a_set(name, age=0, *, listed=None, deleting=False, **clusters):
    metadata = {"name": name, "creationTimestamp": at(-age), "deletionTimestamp": NOW if deleting else None}
    members = [{"name": member, "state": state} for member, state in (listed or {}).items()]
    return load(
        ClusterSet, {"metadata": metadata, "spec": {"clusters": clusters}, "status": {"members": members}}
    )


ASSIGNMENTS = {
    "no set": ([], {}),
    "an empty affinity selects all that are not unjoining": ([a_set("x")], dict.fromkeys("abc", "x")),
    "by label": ([a_set("x", labelSelector={"matchLabels": {"tier": "gold"}})], {"b": "x"}),
    "the older set gets a new cluster": (
        [a_set("x", 1, clusterNames=["a", "b"]), a_set("y", 9, clusterNames=["b"])],
        {"a": "x", "b": "y"},
    ),
    "of one age, the first by name": (
        [a_set("y", clusterNames=["a"]), a_set("x", clusterNames=["a"])],
        {"a": "x"},
    ),
    "an edit of the older set takes no member away": (
        [a_set("x", 1, listed={"a": "Active"}, clusterNames=["a"]), a_set("y", 9, clusterNames=["a"])],
        {"a": "x"},
    ),
    "one that was leaving has no such right": (
        [a_set("x", 1, listed={"a": "Leaving"}, clusterNames=["a"]), a_set("y", 9, clusterNames=["a"])],
        {"a": "y"},
    ),
    "a deleted set hands over": (
        [a_set("x", 9, listed={"a": "Active"}, deleting=True), a_set("y", clusterNames=["a"])],
        {"a": "y"},
    ),
}


@pytest.mark.parametrize(("sets", "expected"), ASSIGNMENTS.values(), ids=ASSIGNMENTS)
def test_a_cluster_is_in_one_set_at_most(sets, expected):
    assert assign(sets, FLEET) == expected


def status_of(own, *others, found=(), leaving=None):
    found = {name: SetMember(name=name, state=state, message="why") for name, state in dict(found).items()}
    return set_status(own, assign([own, *others], FLEET), FLEET, found, leaving or {}, NOW)


READINESS = {
    "all active": (status_of(a_set("x", clusterNames=["a"]), found={"a": "Active"}), "Sharing", ""),
    "a new member": (status_of(a_set("x", clusterNames=["a"])), "MembersNotReady", "a: it has not been read"),
    "a restart changes nothing": (
        status_of(a_set("x", listed={"a": "Active"}, clusterNames=["a"])),
        "Sharing",
        "",
    ),
    "a failure": (
        status_of(a_set("x", clusterNames=["a"]), found={"a": "Failed"}),
        "MembersNotReady",
        "a: why",
    ),
    "a member that is leaving": (
        status_of(a_set("x", listed={"a": "Active"}, clusterNames=["a"]), leaving={"b": "soon"}),
        "MembersNotReady",
        "b: soon",
    ),
    "a second set": (
        status_of(
            a_set("x", clusterNames=["a", "b"]), a_set("old", 9, clusterNames=["b"]), found={"a": "Active"}
        ),
        "InAnotherSet",
        "the ClusterSet old has b",
    ),
    "a misspelt name": (
        status_of(a_set("x", clusterNames=["a", "z"]), found={"a": "Active"}),
        "UnknownCluster",
        "no cluster is named z",
    ),
    "no match": (
        status_of(a_set("x", labelSelector={"matchLabels": {"x": "y"}})),
        "NoClusters",
        "no cluster",
    ),
}


@pytest.mark.parametrize(("status", "reason", "said"), READINESS.values(), ids=READINESS)
def test_a_set_says_what_is_wrong(status, reason, said):
    (ready,) = status.conditions
    assert (ready.status, ready.reason) == (str(reason == "Sharing"), reason)
    assert said in ready.message
