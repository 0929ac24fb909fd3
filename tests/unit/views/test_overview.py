from datetime import UTC, datetime

import pytest

from navarch.api.model import dump
from navarch.cli.inspect.status import status_lines
from navarch.planner.model.eligibility import is_template_kind
from navarch.views.clusters import cluster_row
from navarch.views.envelopes import envelope_row
from navarch.views.findings import Level, policy_matrix_row
from navarch.views.liveness import HubStatus, Liveness
from navarch.views.objects import object_row
from navarch.views.overview import overview
from navarch.views.policies import POLICY_KINDS, policy_row
from navarch.views.quotas import quota_row
from navarch.views.watches import Freshness
from tests.support.dashboards import binding
from tests.support.manifests import cluster, config_map, resource

CURRENT = Freshness(loading=False, hub=HubStatus(Liveness.RUNNING))


def screen(*rows, height=None):
    """The lines of `navarch status`, with single spaces between columns."""
    return [" ".join(text.plain.split()) for text in status_lines(overview(rows, CURRENT), height)]


def row(name, type_="Scheduled", status="True"):
    spec = {"resource": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "store", "name": name}}
    conditions = [{"type": type_, "status": status, "message": "the cause"}]
    return object_row({"metadata": {"name": name}, "spec": spec, "status": {"conditions": conditions}})


@pytest.mark.parametrize(
    ("type_", "bad"),
    [
        *((type_, "False") for type_ in ("Scheduled", "FullyApplied", "Dispatching", "RolledOut")),
        *((type_, "True") for type_ in ("RemovalHeld", "Drifted", "ClaimsDisagree")),
    ],
)
def test_which_conditions_are_problems(type_, bad):
    assert row("a", type_, bad).problems == [f"{type_}={bad}: the cause"]
    assert row("a", type_, str(bad != "True")).problems == []


def test_a_large_fleet_fits_one_screen_with_its_problems_on_it():
    def member(name, ready):
        status = {"conditions": [{"type": "Ready", "status": ready}]}
        return cluster_row(cluster(name) | {"spec": {"syncMode": "Push"}, "status": status})

    members = [*(member(f"m{number}", "True") for number in range(200)), member("z-down", "False")]
    objects = [*(row(f"o{number}") for number in range(500)), row("z-stuck", status="False")]
    lines = screen(*members, *objects, height=24)

    assert len(lines) <= 24
    assert lines[0] == "200 of 201 clusters ready; 501 objects, 1 with problems"
    assert lines[3].startswith("z-down")
    assert any(text.startswith("ConfigMap store/z-stuck") for text in lines)


def test_an_amount_that_is_no_quantity_is_a_problem_of_its_cluster_alone():
    summary = {"allocatable": {"cpu": "4", "memory": "plenty"}, "allocated": {"cpu": "1"}}
    status = {"conditions": [{"type": "Ready", "status": "True"}], "resourceSummary": summary}
    shown = cluster_row(cluster("a") | {"spec": {"syncMode": "Push"}, "status": status})
    assert (shown.cpu, shown.memory) == ("25%", "")
    assert shown.problems == ["its memory use is unknown: 'plenty' is not a quantity"]


def condition(type_, status, reason="", message=""):
    return {"type": type_, "status": status, "reason": reason, "message": message}


def failing(reason, pods):
    return {"health": "Unhealthy", "causes": [{"reason": reason, "message": "why", "pods": pods}]}


def behind(message):
    return {"applied": False, "appliedMessage": message, "health": "Unknown"}


COPIES = {
    "starting": ({"a": {"health": "Unhealthy", "progressing": True}}, [], ["progressing on a"]),
    "waiting for an address": (
        {"a": failing("NoAddress", 0) | {"progressing": True}},
        [],
        ["progressing on a: NoAddress: why"],
    ),
    "on its way": ({"a": behind("the copy is on its way")}, [], ["the gist"]),
    "refused": ({"a": behind("denied"), "b": behind("")}, ["FullyApplied=False: the gist"], []),
    "no cause is known": ({"a": {"health": "Unhealthy"}}, ["unhealthy on a"], []),
    "clusters with one reason are named together": (
        {"a": failing("OOMKilled", 2), "b": failing("Unschedulable", 1), "c": failing("OOMKilled", 1)},
        ["unhealthy on a, c: OOMKilled (2 pods): why", "unhealthy on b: Unschedulable (1 pod): why"],
        [],
    ),
    "a Job that cannot start": (
        {"a": failing("FailedCreate", 0) | {"health": "Healthy"}},
        ["unhealthy on a: FailedCreate: why"],
        [],
    ),
}


@pytest.mark.parametrize(("copies", "problems", "progress"), COPIES.values(), ids=COPIES)
def test_what_is_a_problem_and_what_is_progress(copies, problems, progress):
    is_applied = all(copy.get("applied", True) for copy in copies.values())
    conditions = [condition("FullyApplied", str(is_applied), message="the gist")]
    shown = object_row(dump(binding("web", copies, conditions=conditions)))
    assert (shown.problems, shown.progress, shown.healthy) == (problems, progress, 0)


def test_a_template_with_no_cluster_has_one_problem():
    conditions = [condition("Scheduled", "False", message="reserved"), condition("FullyApplied", "False")]
    assert object_row(dump(binding("web", {}, conditions=conditions))).problems == [
        "Scheduled=False: reserved"
    ]


SETTLING = "waiting to see whether the workloads beside it stay"
REMOVALS = {
    "under way": ({}, behind("waiting for the cluster to give up its copy"), False),
    "after its neighbours": ({"waitingFor": "Workloads"}, behind(SETTLING) | {"waitingFor": SETTLING}, False),
    "refused": ({}, behind("denied"), True),
    "out of reach": ({}, behind("") | {"stale": True}, True),
    "braked": ({"brake": "Held"}, behind(""), True),
    "with no replacement": ({"waitingFor": "Replacement"}, behind(""), True),
}


@pytest.mark.parametrize(("removal", "copy", "is_problem"), REMOVALS.values(), ids=REMOVALS)
def test_a_deletion_is_progress_unless_it_is_stuck(removal, copy, is_problem):
    conditions = [condition("FullyApplied", "False", message="no cluster is targeted")]
    conditions += [condition("Moving", "True", message="it waits")] if "waitingFor" in removal else []
    spec = {"clusters": [], "leaving": [{"name": "a", **removal}]}
    shown = object_row(dump(binding("web", {"a": copy}, spec=spec, conditions=conditions)))
    assert (bool(shown.problems), "leaving a" in shown.progress) == (is_problem, not is_problem)


def test_a_hold_is_said_once_and_hides_no_other_failure():
    conditions = [
        condition("Scheduled", "False", "QuotaExceeded", "too much"),
        condition("FullyApplied", "False", message="the gist"),
        condition("Dispatching", "False", "QuotaExceeded", "a: too much"),
    ]

    def problems(**copies):
        return object_row(dump(binding("web", copies, conditions=conditions))).problems

    assert problems(a=behind("too much")) == ["Scheduled=False: too much"]
    assert problems(a=behind("too much"), b=behind("denied"))[1:] == ["FullyApplied=False: the gist"]


def test_replicas_are_shown_as_overridden():
    assert object_row(dump(binding("web", {"a": {"wanted": 5}, "b": {}}))).clusters == {"a": 5, "b": 2}


def test_a_dead_hub_comes_first_and_nothing_below_it_is_green():
    hub = HubStatus(Liveness.DOWN, "no hub is running", datetime(2030, 1, 1, tzinfo=UTC), 300)
    ready = {"spec": {"syncMode": "Push"}, "status": {"conditions": [condition("Ready", "True")]}}
    shown = overview([cluster_row(cluster("a") | ready), row("web")], Freshness(hub=hub))
    first, second, *rest = status_lines(shown, None)
    assert first.plain.startswith("Out of date: no hub is running; status is 5 min old, as of 2030-01-01")
    assert second.plain.startswith("Last known: 1 of 1 cluster ready")
    assert not any(text.spans for text in (second, *rest))


TYPO = {"reason": "UnknownCluster", "message": "membr2 is not a cluster"}


def policy(kind="PropagationPolicy", group="policy.karmada.io", **status):
    return resource(f"{group}/v1alpha1", kind, "web", "store", status=status)


def test_only_a_policy_with_problems_has_a_row():
    mistaken = policy(problems=[TYPO], conditions=[condition("Misconfigured", "True")])
    assert screen(policy_row(policy()), policy_row(mistaken)) == [
        "0 of 0 clusters ready; 0 objects, none with problems; 1 policy with problems",
        "",
        "POLICY PROBLEMS",
        "PropagationPolicy store/web UnknownCluster: membr2 is not a cluster",
    ]
    assert policy_matrix_row(policy()) is None
    assert policy_matrix_row(mistaken).finding == (Level.WARNING, "Unknown cluster", TYPO["message"])


def test_a_false_condition_is_a_problem_unless_it_only_sums_up_templates():
    unready = [condition("Ready", "False", "ScriptFailed", "line 3")]
    assert policy_row(policy("Subscription", "apps.clusternet.io", conditions=unready)) is None
    script = policy("ResourceInterpreterCustomization", "config.karmada.io", conditions=unready)
    assert [problem.reason for problem in policy_row(script).problems] == ["ScriptFailed"]


def test_a_quota_shows_its_use_and_what_is_used_up():
    quota = policy(
        "FederatedResourceQuota",
        overallUsed={"cpu": "2000m", "memory": "1Gi", "services": 0},
        aggregatedStatus=[{"clusterName": "a", "used": {"pods": "5"}}],
    )
    quota["spec"] = {
        "overall": {"cpu": 2, "memory": "4Gi", "pods": 9, "services": 0},
        "staticAssignments": [{"clusterName": "a", "hard": {"pods": 4}}],
    }
    assert screen(quota_row(quota))[-1] == (
        "store/web cpu 2000m/2, memory 1Gi/4Gi, pods ?/9, services 0/0 "
        "used up (overall: cpu; a: pods over its limit)"
    )
    assert policy_matrix_row(quota).finding == (
        Level.WARNING,
        "Used up",
        "overall: cpu; a: pods over its limit",
    )


def envelope(name, *conditions):
    status = {"conditions": list(conditions)}
    spec = {"object": config_map("store", name)}
    return resource("navarch.io/v1alpha1", "Envelope", f"wrapped-{name}", spec=spec, status=status)


def test_an_envelopes_problems_show_under_its_manifests_identity():
    clash = condition("Clash", "True", "LiveTemplate", "the live one is delivered")
    loser = envelope("live", condition("Ready", "False", "Clash", "a clash"), clash)
    unselected = envelope("alone", condition("Ready", "False", "NoPolicy", "nothing selects it"))
    failing_on_members = envelope("bound", condition("Ready", "False", "Failing"))
    rows = [row("live"), *map(envelope_row, (loser, unselected, failing_on_members))]
    assert screen(*rows)[3:] == [
        "ConfigMap store/alone 0/0 0/0 - NoPolicy: Envelope wrapped-alone: nothing selects it",
        "ConfigMap store/live 0/0 0/0 - Clash: Envelope wrapped-live: the live one is delivered",
    ]
    assert overview(rows, CURRENT, "another").objects == []
    assert policy_matrix_row(loser).key == ("", "ConfigMap", "store", "live")


def test_no_template_is_listed_as_a_policy_too():
    assert [kind.kind for kind in POLICY_KINDS if is_template_kind(kind.group_kind)] == []
