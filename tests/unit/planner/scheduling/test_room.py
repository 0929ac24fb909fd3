"""How many pods a cluster has room for, from its member's summary."""

import itertools
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from navarch.api.kinds.bindings import ReplicaRequirements
from navarch.planner.scheduling import Needs
from navarch.planner.scheduling.room.wording import describe_room
from tests.support.manifests import resource
from tests.support.nodes import (
    GPU,
    TEAM,
    asking,
    candidate,
    container,
    limit_range,
    needs,
    node,
    quota,
    summary_of,
)

TAINT = {"key": "dedicated", "value": "ml", "effect": "NoSchedule"}
# Each node has twice the CPUs of the one before, so a count of 1-CPU pods tells which nodes were allowed.
MIXED = summary_of(
    node("a", 1, labels={"disk": "ssd", "age": "3"}),
    node("b", 2, labels={"disk": "hdd", "age": "10"}),
    node("c", 4, taints=[TAINT | {"effect": "PreferNoSchedule"}]),
    node("d", 8, labels={"disk": "ssd"}, taints=[TAINT]),
    node("e", 16, taints=[TAINT, {"key": "old", "effect": "NoExecute"}]),
    node("f", 32, ready=False),
    node("g", 64, unschedulable=True),
)


def affinity(*terms):
    required = {"nodeSelectorTerms": list(terms)}
    return {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}}


def term(*tests, on="matchExpressions"):
    return {on: [{"key": key, "operator": operator, "values": values} for key, operator, *values in tests]}


def tolerating(**toleration):
    return {"tolerations": [toleration]}


CLAIMS = {
    "tainted, dead and cordoned nodes are left out": ({}, 7),
    "a selector": ({"nodeSelector": {"disk": "ssd"}}, 1),
    "a label that no node has": ({"nodeSelector": {"zone": "x"}}, 0),
    "a hostname": ({"nodeSelector": {"kubernetes.io/hostname": "b"}}, 2),
    "a name": (affinity(term(("metadata.name", "NotIn", "b"), on="matchFields")), 5),
    "In": (affinity(term(("disk", "In", "ssd", "hdd"))), 3),
    "NotIn takes nodes without the label": (affinity(term(("disk", "NotIn", "ssd"))), 6),
    "Exists": (affinity(term(("disk", "Exists"))), 3),
    "DoesNotExist": (affinity(term(("disk", "DoesNotExist"))), 4),
    "Gt compares numbers": (affinity(term(("age", "Gt", "3"))), 2),
    "Lt": (affinity(term(("age", "Lt", "10"))), 1),
    "Gt on a word": (affinity(term(("disk", "Gt", "1"))), 0),
    "all of a term": (affinity(term(("disk", "Exists"), ("age", "Gt", "5"))), 2),
    "any of the terms": (affinity(term(("disk", "In", "ssd")), term(("disk", "DoesNotExist"))), 5),
    "an empty term": (affinity({}), 0),
    "selector and affinity": ({"nodeSelector": {"disk": "ssd"}} | affinity(term(("age", "Gt", "5"))), 0),
    "a toleration": (tolerating(key="dedicated", value="ml"), 15),
    "of another value": (tolerating(key="dedicated", value="db"), 7),
    "of another effect": (tolerating(key="dedicated", operator="Exists", effect="NoExecute"), 7),
    "of everything": (tolerating(operator="Exists"), 31),
    "with nulls": (tolerating(key="dedicated", operator="Exists", value=None), 15),
    "a claim that is not valid": ({"nodeSelector": {"disk": 1}}, 0),
}


@pytest.mark.parametrize(("spec", "expected"), CLAIMS.values(), ids=CLAIMS)
def test_allowed_nodes(spec, expected):
    assert candidate(MIXED).room(needs(asking(**spec))) == expected


BIG = node("big", 64, offers={"memory": "1Ti", GPU: "8"})
BARE = {"containers": [container(), container(name="second")]}
LIMITED = {"containers": [container({"cpu": "1"}, {"cpu": "4"})]}
SANDBOX = resource("node.k8s.io/v1", "RuntimeClass", "sandbox", overhead={"podFixed": {"cpu": "1"}})
HIGH = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]}
ROOMS = {
    "no pod spans nodes": ([node("a", 2), node("b", 2), node("c", 7)], asking(3), 2),
    "the scarcest resource of each node": (
        [node("a", 8, offers={"memory": "2Gi"}), node("b", 1)],
        asking(1, {"memory": "1Gi"}),
        3,
    ),
    "decimal and binary amounts": (
        [node("a", offers={"memory": "5859375Ki"})],
        asking(0, {"memory": "2G"}),
        3,
    ),
    "one byte short": ([node("a", offers={"memory": 2**42 - 1})], asking(0, {"memory": "1Ti"}), 3),
    "places for pods": ([node("a", offers={"pods": "3"})], BARE, 3),
    "devices": ([BIG, node("a")], {"containers": [container(limits={GPU: "3"})]}, 2),
    "a device that no node has": ([node("a")], asking(1, {GPU: "1"}), 0),
    "no node": ([], asking(), 0),
    "a quota": ([BIG, quota({"requests.cpu": "10"}, {"requests.cpu": "3"})], asking(2), 3),
    "by its short name": ([BIG, quota({"cpu": "10", "requests.cpu": "20"}, {"cpu": "3"})], asking(2), 3),
    "that is overdrawn": ([BIG, quota({"cpu": "1"}, {"cpu": "3"})], asking(), 0),
    "on what the pod does not use": ([BIG, quota({f"requests.{GPU}": "0"})], asking(8), 8),
    "on limits": ([BIG, quota({"limits.cpu": "10"})], LIMITED, 2),
    "on pods": ([BIG, quota({"pods": "5", "count/pods": "9"}, {"count/pods": "7"})], asking(), 2),
    "on devices": ([BIG, quota({f"requests.{GPU}": "3"})], asking(1, {GPU: "1"}), 3),
    "on other things": ([BIG, quota({"secrets": "0", "requests.storage": "0"})], asking(8), 8),
    "of another namespace": ([BIG, quota({"pods": "0"}, namespace="other")], asking(8), 8),
    "on a limit that the pod does not state": ([BIG, quota({"limits.cpu": "99"})], asking(), 0),
    "unless it has resources as a whole": (
        [BIG, quota({"limits.cpu": "9"})],
        BARE | {"resources": {"limits": {"cpu": "2"}}},
        4,
    ),
    "for another priority": ([BIG, quota({"pods": "1"}, scopeSelector=HIGH)], asking(8), 8),
    "for its priority": (
        [BIG, quota({"pods": "1"}, scopeSelector=HIGH)],
        asking(priorityClassName="high"),
        1,
    ),
    "for BestEffort pods": ([BIG, quota({"pods": "1"}, scopes=["BestEffort"])], BARE, 1),
    "which it is not": ([BIG, quota({"pods": "1"}, scopes=["BestEffort"])], asking(8), 8),
    "for pods with a deadline": (
        [BIG, quota({"pods": "1"}, scopes=["Terminating"])],
        asking(activeDeadlineSeconds=9),
        1,
    ),
    "default requests, for each container": ([BIG, limit_range(defaultRequest={"cpu": "4"})], BARE, 8),
    "give way to a limit": (
        [BIG, limit_range(defaultRequest={"cpu": "4"})],
        {"containers": [container(limits={"cpu": "16"})]},
        4,
    ),
    "default limits meet a quota": (
        [BIG, limit_range(default={"cpu": "3"}), quota({"limits.cpu": "10"})],
        asking(),
        3,
    ),
    "a default limit below the request": ([BIG, limit_range(default={"cpu": "1"})], asking(2), 0),
    "a limit over the maximum": ([BIG, limit_range(max={"cpu": "2"})], LIMITED, 0),
    "a request under the minimum": ([BIG, limit_range(min={"cpu": "2"})], asking(), 0),
    "a RuntimeClass's overhead": ([BIG, SANDBOX], asking(runtimeClassName="sandbox"), 32),
    "counts against quotas": (
        [BIG, SANDBOX, quota({"limits.cpu": "12"})],
        LIMITED | {"runtimeClassName": "sandbox"},
        2,
    ),
    "its nodes": (
        [
            BIG,
            node("a", labels={"vm": "yes"}, taints=[TAINT]),
            SANDBOX | {"scheduling": {"nodeSelector": {"vm": "yes"}, "tolerations": [TAINT]}},
        ],
        asking(runtimeClassName="sandbox"),
        2,
    ),
    "a RuntimeClass that is missing": ([BIG], asking(runtimeClassName="sandbox"), 0),
}


@pytest.mark.parametrize(("objects", "spec", "expected"), ROOMS.values(), ids=ROOMS)
def test_room(objects, spec, expected):
    assert candidate(summary_of(*objects)).room(needs(spec)) == expected


def test_a_scripts_bare_request_is_not_refused_for_limits_that_it_may_well_have():
    cluster = candidate(summary_of(BIG, quota({"limits.cpu": "10", "limits.memory": "1Gi"})))
    assert cluster.room(Needs.of(TEAM, ReplicaRequirements(resource_request={"cpu": 2}))) == 5


def test_a_pod_without_a_priority_is_in_the_scope_of_the_members_default():
    summary = summary_of(BIG, quota({"pods": "1"}, scopeSelector=HIGH), default_priority="high")
    assert [candidate(summary).room(needs(asking(8, priorityClassName=name))) for name in ("", "low")] == [
        1,
        8,
    ]


def test_running_and_waiting_pods_take_room_on_their_nodes():
    nodes = node("a"), node("b", labels={"disk": "ssd"})
    waiting = needs(asking(2, nodeSelector={"disk": "ssd"})).pods() | needs(asking(99)).pods()
    cluster = candidate(summary_of(*nodes, running=[asking(5, nodeName="a")], waiting=waiting))
    assert cluster.room(needs(asking())) == 2


TWO = summary_of(
    node("a"),
    node("b", labels={"disk": "ssd"}),
    quota({"pods": "7"}),
    quota({"pods": "2"}, namespace="small"),
)
ASSUMED = {
    "pods of the same size": (needs(asking()).pods(3), asking(), 4),
    "small pods spread, and leave no whole node": (needs(asking()).pods(2), asking(4), 0),
    "pods keep to their own nodes": (needs(asking(nodeSelector={"disk": "ssd"})).pods(4), asking(4), 1),
    "pods that fit nowhere take nothing": (needs(asking(5), "other").pods(9), asking(2), 4),
    "another namespace's take no quota": (needs(asking(0), "other").pods(9), asking(), 7),
    "pods that their own quota refuses take nothing": (needs(asking(), "small").pods(99), asking(), 6),
    "many sorts": ({needs(asking(f"{n}m"), "other").groups[0].pod: 1 for n in range(91, 111)}, asking(), 4),
}


@pytest.mark.parametrize(("assumed", "spec", "expected"), ASSUMED.values(), ids=ASSUMED)
def test_assumed_pods(assumed, spec, expected):
    assert candidate(TWO).room(needs(spec), assumed) == expected


def test_answers_are_not_remembered_past_a_change_of_the_assumed_pods():
    cluster, wanted, assumed = candidate(TWO), needs(asking(2)), {}
    for count, expected in (0, 4), (1, 3), (1, 3), (3, 1), (0, 4):
        assumed.clear()
        assumed.update(wanted.pods(count))
        assert cluster.room(wanted, assumed) == expected


CROWDED = summary_of(node("a"), node("b"), running=[asking(nodeName=name) for name in "ab" * 4])
RELEASED = {
    "at the same request": (needs(asking()).pods(3), asking(), 3),
    "at a larger one": (needs(asking()).pods(4), asking(2), 2),
    "which the pieces do not hold": (needs(asking()).pods(2), asking(2), 0),
    "no more than the nodes can be running": (needs(asking(3)).pods(5), asking(3), 2),
    "nor pods that no node allows": (needs(asking(nodeSelector={"disk": "ssd"})).pods(4), asking(), 0),
}


@pytest.mark.parametrize(("released", "spec", "expected"), RELEASED.values(), ids=RELEASED)
def test_released_pods(released, spec, expected):
    assert candidate(CROWDED).room(needs(spec), {}, released) == expected


def together(*groups):
    return Needs.together((needs(spec), count) for spec, count in groups)


SETS = {
    "the large pod goes first": ([node("a", 8), node("b", 4)], [(asking(2), 3), (asking(6), 1)], True),
    "each fits, but not both": ([node("a", 8)], [(asking(2), 2), (asking(6), 1)], False),
    "the totals fit, but no node": ([node("a"), node("b")], [(asking(1), 1), (asking(5), 1)], False),
    "a pod that may go anywhere leaves the devices' node": (
        [node("a", offers={GPU: "2"}), node("b", 8)],
        [(asking(4), 1), (asking(2, {GPU: "1"}), 2)],
        True,
    ),
    "a quota counts them all": ([BIG, quota({"pods": "3"})], [(asking(1), 2), (asking(2), 2)], False),
}


@pytest.mark.parametrize(("objects", "groups", "fits"), SETS.values(), ids=SETS)
def test_pods_of_several_sorts(objects, groups, fits):
    assert bool(candidate(summary_of(*objects)).room(together(*groups))) == fits


@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=3),
    st.lists(st.tuples(st.integers(1, 5), st.integers(1, 2)), min_size=2, max_size=3),
)
def test_pods_that_are_said_to_fit_together_can_be_placed(cpus, groups):
    cluster = candidate(summary_of(*(node(f"n{index}", cpu) for index, cpu in enumerate(cpus))))
    times = min(2, cluster.room(together(*((asking(size), count) for size, count in groups))))
    left = {tuple(cpus)}
    for size in itertools.chain(*([size] * count * times for size, count in groups)):
        left = {
            (*free[:n], free[n] - size, *free[n + 1 :])
            for free in left
            for n in range(len(cpus))
            if free[n] >= size
        }
    assert left


DAMAGE = {
    "not compressed": {"amounts": b"nonsense"},
    "not a table": {"labels": zlib.compress(b'{"pools": 1}')},
    "another number of nodes": {"nodes": 4},
    "a pool that is missing": {"labels": zlib.compress(b'{"poolOf": [0, 0, 0, 0, 0]}')},
    "too large": {"admission": zlib.compress(b" " * 2**22 + b"{}")},
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_an_unreadable_summary_offers_nothing_and_says_so(damage):
    cluster = candidate(replace(MIXED, **damage))
    assert cluster.room(needs(asking())) == 0
    assert "its summary of nodes" in describe_room(cluster.capacity, needs(asking()), {}, {})[-1]


@pytest.mark.parametrize("summary", [None, replace(MIXED, version=2)], ids=["released", "later"])
def test_a_member_whose_summary_is_of_another_version_counts_by_its_totals(summary):
    cluster, wanted = candidate(summary, room=10), needs(asking(3, nodeSelector={"disk": "ssd"}))
    assert cluster.room(wanted) == 3
    assert describe_room(cluster.capacity, wanted, {}, {}) == [
        "its totals have room for 3 pods (cpu 3); it reports no nodes"
    ]


def test_the_arithmetic_is_put_into_words():
    nodes = [node(name, cpu, labels={"disk": "ssd"}) for name, cpu in zip("abcd", (9, 7, 6, 2), strict=True)]
    others = node("e"), node("f", labels={"disk": "ssd"}, taints=[TAINT])
    cluster = candidate(summary_of(*nodes, *others, quota({"cpu": "20"}, {"cpu": "4"})))
    wanted = needs(asking(3, {"memory": "1Gi"}, nodeSelector={"disk": "ssd"}))
    assert describe_room(cluster.capacity, wanted, {}, {}) == [
        "its nodes have room for 7 pods (cpu 3, memory 1Gi): 1 node x 3 + 2 nodes x 2; of 6 Ready and "
        "schedulable, 1 outside the nodeSelector (disk=ssd), 1 tainted dedicated, 1 short of cpu",
        "ResourceQuota budget allows 5: 16 of requests.cpu left / 3",
    ]
    assert cluster.room(wanted) == 5
