"""The copy that takes over in a failover is told what the evicted one last reported."""

from dataclasses import replace as amend

import pytest

from navarch.api.conditions import find_condition
from navarch.api.kinds.propagation import PropagationPolicy
from navarch.api.model import load
from navarch.dialects.rights import AdminRights
from navarch.objects.identity import GroupKind, Key
from navarch.planner.status.problems.policy import path_faults
from tests.support.manifests import deployment, propagation_policy, resource
from tests.support.model_hub import ModelHub
from tests.support.placing import on, spread, taint, terms

SHOP, ALIAS = deployment("team"), "example.com/job"
STATUS = {"job": {"id": "j-1", "url": "s3://a/b", "count": 7, "blank": "", "long": "x" * 5000, "no": None}}
IN_TURN = terms(first="a", second="b", third="c")


def policy(path="{.job.id}", mode="Gracefully", placement=IN_TURN, under="cluster", template=SHOP):
    setting = {
        "purgeMode": mode,
        "statePreservation": {"rules": [{"aliasLabelName": ALIAS, "jsonPath": path}]},
    }
    setting |= {"decisionConditions": {"tolerationSeconds": 5}} if under == "application" else {}
    return propagation_policy(template, name="p", placement=placement, failover={under: setting})


def started(*arguments, hub=ModelHub, **options):
    started = hub(SHOP, policy(*arguments, **options))
    started.statuses["a", "shop"] = STATUS
    return started.settle()


def evicted(hub, cluster="a"):
    return hub.join(cluster, taints=[taint()])


def carried(hub, field="labels"):
    return {name: hub.copies[name, Key.of(SHOP)]["metadata"][field].get(ALIAS) for name in hub.holders(SHOP)}


def preserved(hub):
    return find_condition(hub.binding(SHOP).status.conditions, "StatePreserved")


@pytest.mark.parametrize("mode", ["Gracefully", "Directly"])
@pytest.mark.parametrize("under", ["cluster", "application"])
def test_the_label_outlasts_the_eviction_an_edit_and_a_restart(mode, under):
    hub = started(mode=mode, under=under)
    hub.broken.add(("a", "shop"))
    evicted(hub) if under == "cluster" else hub.settle()
    assert hub.binding(SHOP).spec.graceful_eviction_tasks == ()
    assert carried(hub.apply(deployment("team", image="shop:2")).restart()) == {"b": "j-1"}
    assert preserved(hub).status == "True"


def test_the_task_shows_the_values_and_the_old_copy_is_not_touched():
    hub = started()
    hub.broken.add(("b", "shop"))
    (task,) = evicted(hub).binding(SHOP).spec.graceful_eviction_tasks
    assert (task.preserved_label_state, task.clusters_before_failover) == ({ALIAS: "j-1"}, ("a",))
    assert carried(hub) == {"a": None, "b": "j-1"}


@pytest.mark.parametrize(
    ("path", "label", "annotation", "fault"),
    [
        pytest.param("{.job.count}", "7", None, "", id="a number"),
        pytest.param("{.job.id}.{.job.count}", "j-1.7", None, "", id="two parts"),
        pytest.param("{.job.url}", None, "s3://a/b", "", id="no label value"),
        pytest.param("{.job.lost}", None, None, "nothing is at .job.lost", id="missing"),
        pytest.param("{.job.no}", None, None, "nothing is at .job.no", id="null"),
        pytest.param("{.job.id}-{.lost}", None, None, "nothing is at .lost", id="half missing"),
        pytest.param("{.job.blank}", None, None, "is empty", id="empty"),
        pytest.param("{.job.long}", None, None, "longer than 4096 bytes", id="too long"),
        pytest.param("{.job[}", None, None, "cannot read the JSONPath", id="a bad path"),
    ],
)
def test_no_value_delays_the_eviction(path, label, annotation, fault):
    hub = evicted(started(path))
    assert (carried(hub), carried(hub, "annotations")) == ({"b": label}, {"b": annotation})
    assert (preserved(hub).status, fault in preserved(hub).message) == ("False" if fault else "True", True)


def test_a_costly_path_is_cut_short():
    hub = ModelHub(SHOP, policy("{.a" + "[0,0,0,0]" * 20 + "}"))
    nested = "x"
    for _ in range(20):
        nested = [nested]
    hub.statuses["a", "shop"] = {"a": nested}
    assert "takes too much work" in preserved(evicted(hub.settle())).message
    assert hub.holders(SHOP) == "b"


def test_a_copy_that_never_reported_the_value_passes_on_what_it_was_given():
    assert carried(evicted(evicted(started()), "b")) == {"c": "j-1"}


def test_only_the_new_cluster_gets_the_label():
    hub = started(placement=spread(cluster=(2, 2)))
    assert carried(evicted(hub)) == {"b": None, "c": "j-1"}


@pytest.mark.parametrize(("mode", "expected"), [("Gracefully", "j-2"), ("Directly", "j-1")])
def test_the_value_waits_for_a_cluster_and_is_the_latest(mode, expected):
    hub = evicted(started(mode=mode, placement=terms(first="a", second="d")))
    hub.statuses["a", "shop"] = {"job": {"id": "j-2"}}
    assert carried(hub.settle().restart().join("d")) == {"d": expected}


def test_values_that_no_copy_got_do_not_count_as_preserved():
    assert preserved(evicted(started(placement=on("a")))).reason == "NotTakenOver"


def test_an_eviction_that_is_called_off_leaves_nothing():
    hub = evicted(started(placement=on("a"))).join("a")
    assert (carried(hub), hub.binding(SHOP).spec.preserved_state) == ({"a": None}, ())


def test_the_label_goes_with_the_rule():
    hub = evicted(started()).apply(propagation_policy(SHOP, name="p", placement=IN_TURN))
    assert (carried(hub), preserved(hub)) == ({"b": None}, None)


def test_a_policy_that_may_not_change_the_kind_labels_nothing():
    class Objecting(ModelHub):
        def _inputs(self, key):
            return amend(super()._inputs(key), state_objection="it may not")

    hub = evicted(started(hub=Objecting))
    assert (carried(hub), preserved(hub).status) == ({"b": None}, "False")
    quota = load(PropagationPolicy, policy(template=resource("v1", "ResourceQuota", "q", "team")))
    assert AdminRights().objection(quota, GroupKind("", "ResourceQuota"))


@pytest.mark.parametrize(
    ("path", "fault"),
    [
        ("{.job.id}", ""),
        ("{$.status.id}", ""),
        ("{.status.id}", "starts inside the status"),
        ("{.a[}", "cannot read"),
    ],
)
def test_a_bad_path_is_a_problem_of_the_policy(path, fault):
    faults = [message for _, message in path_faults(load(PropagationPolicy, policy(path)))]
    assert [fault in message for message in faults] == ([True] if fault else [])
