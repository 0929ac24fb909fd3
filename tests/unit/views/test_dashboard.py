"""Cells, findings, cards and diffs. test_planner_output.py has the cases that depend on a message."""

import pytest

from navarch.api.kinds.clusters import Cluster
from navarch.api.model import load
from navarch.views.clusters import Meter, card_of
from navarch.views.copies import Cell, CellState, cells_of
from navarch.views.findings import Level, row_of
from navarch.web.views import variants_of
from tests.support.dashboards import binding
from tests.support.manifests import annotated, config_map, resource


def unapplied(message):
    return {"applied": False, "appliedMessage": message, "health": "Unknown"}


def having(type_, status, message="why", reason=""):
    return {"conditions": [{"type": type_, "status": status, "message": message, "reason": reason}]}


def rolling(phase):
    return {"rollout": {"policy": "waves", "phase": phase, "revision": "1", "message": "why"}}


EVICTED = {"fromCluster": "a", "reason": "TaintUntolerated", "producer": "taints"}
CLAIMED = {"replicas": 9, "claims": [{"source": "other", "clusters": [{"name": "a", "replicas": 5}]}]}
NO_SHARE = {"spec": {"clusters": [{"name": "a"}], "replicas": None}}
CELLS = {
    "healthy": ({}, {}, Cell(CellState.HEALTHY, "", 2, 2)),
    "a ready count that is left out is zero": (
        {"health": "Unhealthy", "status": {"replicas": 2}},
        {},
        Cell(CellState.UNHEALTHY, "", 0, 2),
    ),
    "a status of another shape has no count": (
        {"health": "Unknown", "status": {"readyReplicas": "all"}},
        {},
        Cell(CellState.APPLIED, "", None, 2),
    ),
    "a DaemonSet says itself how many it wants": (
        {"status": {"desiredNumberScheduled": 7, "numberReady": 7}},
        NO_SHARE,
        Cell(CellState.HEALTHY, "", 7, 7),
    ),
    "a kind without replicas": ({"drift": ["/data"]}, NO_SHARE, Cell(CellState.HEALTHY, drift=("/data",))),
    "a stale count is not shown": ({"stale": True}, {}, Cell(CellState.STALE, "", None, 2)),
    "refused": (unapplied("denied"), {}, Cell(CellState.FAILED, "denied", 2, 2)),
    "the largest claim counts": ({}, {"spec": CLAIMED}, Cell(CellState.HEALTHY, "", 2, 5)),
    "evicted": (
        {},
        {"spec": {"clusters": [], "gracefulEvictionTasks": [EVICTED]}},
        Cell(CellState.LEAVING, "TaintUntolerated"),
    ),
    "evicted and still claimed, it keeps its whole copy": (
        {},
        {"spec": {"clusters": [], "gracefulEvictionTasks": [EVICTED], **CLAIMED}},
        Cell(CellState.HEALTHY, "", 2, 9),
    ),
    "not yet reported": ({}, {"aggregatedStatus": []}, Cell(CellState.PENDING, "", None, 2)),
}


@pytest.mark.parametrize(("copy", "rest", "expected"), CELLS.values(), ids=CELLS)
def test_cell(copy, rest, expected):
    assert cells_of(binding("web", {"a": copy}, **rest)) == {"a": expected}


FINDINGS = {
    "nothing amiss": ({}, having("Scheduled", "True"), None),
    "the worst comes first": (
        {"a": {"drift": ["/x"]}, "b": unapplied("denied"), "c": unapplied("full")},
        having("Dispatching", "False"),
        (Level.ERROR, "Not applied", "on b and 1 more: denied"),
    ),
    "drift": ({"a": {"drift": ["/x", "/y"]}}, {}, (Level.WARNING, "Drifted", "on a: /x, /y")),
    "unscheduled": ({}, having("Scheduled", "False"), (Level.ERROR, "Not scheduled", "why")),
    "a finished rollout": ({}, rolling("Complete"), None),
    "a halted rollout outranks its symptom": (
        {"a": {"health": "Unhealthy"}},
        rolling("Halted"),
        (Level.ERROR, "Rollout halted", "why"),
    ),
    "the brake": ({}, having("RemovalHeld", "True"), (Level.WARNING, "Removal held", "why")),
    "a hold that is an error": (
        {},
        having("Dispatching", "False", reason="RenderFailed"),
        (Level.ERROR, "Cannot render", "why"),
    ),
}


@pytest.mark.parametrize(("copies", "rest", "expected"), FINDINGS.values(), ids=FINDINGS)
def test_finding(copies, rest, expected):
    assert row_of(binding("web", copies, **rest), ord).finding == expected


def test_a_card_adds_waiting_pods_and_passes_over_amounts_that_it_cannot_use():
    summary = {
        "allocatable": {"cpu": "4", "memory": "plenty", "pods": 0},
        "allocated": {"cpu": "500m"},
        "allocating": {"cpu": 1},
    }
    stored = {"metadata": {"name": "a"}, "spec": {"syncMode": "Push"}, "status": {"resourceSummary": summary}}
    card = card_of(load(Cluster, stored))
    assert card.meters == (Meter("cpu", 1.5, 4),)
    assert (card.ready, card.message) == (False, "it has not reported yet")


def test_copies_that_differ_only_in_marks_are_grouped_and_the_commonest_is_the_base():
    usual, odd = config_map("shop"), config_map("shop", data={"greeting": "hi"})
    base, other = variants_of({"a": odd, "b": usual, "c": annotated(usual, {"navarch.io/digest": "1"})})
    assert (base["clusters"], other["clusters"]) == (["b", "c"], ["a"])
    assert [line for line in other["lines"] if line[0] in "+-"] == ["-  greeting: hello", "+  greeting: hi"]


def test_secrets_that_differ_are_told_apart_and_never_shown():
    copies = {name: resource("v1", "Secret", "keys", data={"key": f"c2VjcmV0{name}"}) for name in "ab"}
    variants = variants_of(copies)
    assert len(variants) == 2
    assert "c2VjcmV0" not in str(variants)


def test_a_huge_copy_is_cut_short_and_says_so():
    data = {"long": "x" * 2000} | {f"key{number}": "x" for number in range(1100)}
    (base,) = variants_of({"a": config_map("shop", data=data)})
    assert len(base["lines"]) == 1001
    assert max(map(len, base["lines"])) == 1001
    assert "more lines" in base["lines"][-1]
