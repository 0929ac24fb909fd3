"""When a decision asks to be made again."""

import pytest
from msgspec.structs import replace

from navarch.api.delivery import Action, Report
from navarch.api.removals import Retention
from navarch.objects.identity import Key
from navarch.planner.decide import Requeue, requeue_for
from navarch.planner.model.inputs import Hold
from tests.support.decisions import inputs_for
from tests.support.manifests import deployment, propagation_policy, resource
from tests.support.model_hub import ModelHub

SHOP = deployment("team")
FAILOVER = {"application": {"decisionConditions": {"tolerationSeconds": 30}}}
SELECTOR = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "shop"}
ROLLOUT = resource(
    "navarch.io/v1alpha1",
    "RolloutPolicy",
    "waves",
    "team",
    spec={"resourceSelectors": [SELECTOR], "waves": [{"name": "all"}]},
)


def policy(template=SHOP, clusters="a", **spec):
    return propagation_policy(template, name="own", clusters=clusters, **spec)


def silent_move():
    hub = ModelHub(SHOP, policy())
    hub.silent.add("a")
    return hub.apply(policy(clusters="b"))


AT_REST = {
    "a placed workload": (lambda: ModelHub(SHOP, policy()), False),
    "application failover": (lambda: ModelHub(SHOP, policy(failover=FAILOVER)), True),
    "a rollout": (lambda: ModelHub(SHOP, policy(), ROLLOUT), True),
    "an unconfirmed removal": (silent_move, True),
}


@pytest.mark.parametrize(("make", "awaits_reports"), AT_REST.values(), ids=AT_REST)
def test_a_decision_at_rest_waits_at_most_for_reports(make, awaits_reports):
    assert make().decisions[Key.of(SHOP)].requeue == Requeue(on_any_report=awaits_reports)


PLACED, STAGED = (ModelHub(SHOP, policy(), *more).decisions[Key.of(SHOP)] for more in ([], [ROLLOUT]))
RETAINING = replace(PLACED.binding, spec=replace(PLACED.binding.spec, retained=(Retention(name="b"),)))
WRITES = {
    "a first binding": (None, PLACED.binding, PLACED.intents, False),
    "a binding that names no cluster": (None, PLACED.binding, {}, True),
    "the same, once it is stored": (PLACED.binding, PLACED.binding, {}, False),
    "a step of a rollout": (PLACED.binding, STAGED.binding, STAGED.intents, True),
    "retained data is given up": (RETAINING, PLACED.binding, PLACED.intents, True),
}


@pytest.mark.parametrize(("stored", "binding", "intents", "at_once"), WRITES.values(), ids=WRITES)
def test_which_binding_writes_lead_to_a_next_step(stored, binding, intents, at_once):
    assert requeue_for(inputs_for(SHOP, binding=stored), binding, intents).at_once is at_once


def test_a_recreated_template_polls_unless_it_is_held():
    def polls(**fields):
        return requeue_for(inputs_for(SHOP, template=None, **fields), PLACED.binding, {}).poll

    assert polls(name_in_use=True)
    assert not polls()
    assert not polls(name_in_use=True, hold=Hold("Orphaned", ""))


REPORTS = {
    "an ordinary report": (Requeue(), False, False),
    "a finished Job's": (Requeue(), True, True),
    "one that is awaited": (Requeue(on_any_report=True), False, True),
}


@pytest.mark.parametrize(("requeue", "finished", "matters"), REPORTS.values(), ids=REPORTS)
def test_which_reports_can_change_a_decision(requeue, finished, matters):
    assert requeue.on_reports([Report(key=Key.of(SHOP), action=Action.APPLY, finished=finished)]) is matters
