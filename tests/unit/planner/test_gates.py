"""Which clusters wait for another template."""

import pytest

from navarch.api.delivery import Action, Handling, Intent, Report
from navarch.api.kinds.bindings import Dependency
from navarch.api.model import load
from navarch.hub.state.dispatcher import Dispatcher
from navarch.interpreters.registry import Interpreters
from navarch.objects.identity import Key
from navarch.planner.decide import Decision
from navarch.planner.gates import missing_dependencies, unready_scale_targets
from navarch.planner.model.results import Rendered
from tests.support.decisions import binding_for, reference
from tests.support.manifests import autoscaler, config_map, deployment

SHOP, SETTINGS = deployment("team"), config_map("team")
SCALER, KEY = autoscaler(SHOP), Key.of(SETTINGS)
TERMINATING = SETTINGS | {"metadata": SETTINGS["metadata"] | {"deletionTimestamp": "2030-01-01T00:00:00Z"}}


def sent(key, intent, report=None):
    dispatcher = Dispatcher()
    if intent:
        dispatcher.send(key, {"a": Intent(key=key, **intent)})
    if report is not None:
        dispatcher.receive("a", Report(key=key, action=intent["action"], **report))
    return dispatcher


APPLY = {"action": Action.APPLY}
DEPENDENCIES = {
    "its kind is loading": (None, sent(KEY, None), [KEY.group_kind]),
    "it does not exist": ([], sent(KEY, None), []),
    "it is being deleted": ([TERMINATING], sent(KEY, None), []),
    "it is not decided yet": ([SETTINGS], sent(KEY, None), [KEY]),
    "it is on its way": ([SETTINGS], sent(KEY, APPLY), [KEY]),
    "it has arrived": ([SETTINGS], sent(KEY, APPLY, {}), []),
    "the member refused it": ([SETTINGS], sent(KEY, APPLY, {"error": "no"}), []),
    "its namespace is not there yet": ([SETTINGS], sent(KEY, APPLY, {"lacks_namespace": True}), [KEY]),
    "it was removed": ([SETTINGS], sent(KEY, {"action": Action.REMOVE}, {}), [KEY]),
    "another hub has it now": (
        [SETTINGS],
        sent(KEY, {"action": Action.RELEASE, "new_hub_id": "other"}, {}),
        [],
    ),
}


@pytest.mark.parametrize(("templates", "deliveries", "awaited"), DEPENDENCIES.values(), ids=DEPENDENCIES)
def test_a_workload_waits_for_its_dependency(templates, deliveries, awaited):
    uses = [load(Dependency, reference(SETTINGS))]
    decision = Decision(rendered={"a": Rendered(manifest=b"", api_version="v1", digest="", uses=uses)})
    blockers = missing_dependencies(Key.of(SHOP), decision, lambda _: templates, deliveries)
    assert [blocker.awaited for blocker in blockers] == awaited


SCALE_TARGETS = {
    "the hub still sets its replicas": (APPLY, [Key.of(SHOP)]),
    "they are the member's": (APPLY | {"handling": Handling(member_fields=(("spec", "replicas"),))}, []),
    "it is held, and so not repaired": ({"action": Action.HOLD}, []),
    "it is not sent there": (None, []),
}


@pytest.mark.parametrize(("intent", "awaited"), SCALE_TARGETS.values(), ids=SCALE_TARGETS)
def test_an_autoscaler_waits_for_its_target(intent, awaited):
    key, binding = Key.of(SCALER), binding_for(SCALER, "a", scales=[reference(SHOP) | {"clusters": ["a"]}])
    decision = Decision(binding=binding, intents={"a": Intent(key=key, **APPLY)})
    blockers = unready_scale_targets(key, decision, Interpreters().get, sent(Key.of(SHOP), intent))
    assert [blocker.awaited for blocker in blockers] == awaited
