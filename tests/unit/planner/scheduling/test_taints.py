import pytest
from msgspec.structs import replace

from navarch.api.kinds.clusters import NOT_READY_TAINT, UNREACHABLE_TAINT, ClusterTaintPolicy
from navarch.api.model import load
from navarch.planner.scheduling.taints import describe, wanted_taints
from tests.support.placing import NOW, at, cluster, taint


def member(ready, *taints):
    return cluster("a", conditions=[{"type": "Ready", "status": ready}] if ready else [], taints=taints)


def when(operator, status, condition="Ready"):
    return [{"conditionType": condition, "operator": operator, "statusValues": [status]}]


def policy(age=0, key="down", **spec):
    metadata = {"name": f"p{age}", "creationTimestamp": at(-age)}
    spec["taints"] = [{"key": key, "effect": "NoExecute"}]
    return load(ClusterTaintPolicy, {"metadata": metadata, "spec": spec})


UP = when("In", "True")
NOT_READY, DOWN = f"{NOT_READY_TAINT}:NoSchedule", "down:NoExecute"
CASES = {
    "ready": (member("True", taint("NoSchedule", NOT_READY_TAINT)), [], []),
    "not ready": (member("False"), [], [NOT_READY]),
    "never reported": (member(None), [], [NOT_READY]),
    "unknown": (
        member("Unknown", taint("NoSchedule", NOT_READY_TAINT)),
        [],
        [f"{UNREACHABLE_TAINT}:NoSchedule"],
    ),
    "others' taints stay in order": (
        member("False", taint(key="z"), taint()),
        [],
        ["z:NoExecute", DOWN, NOT_READY],
    ),
    "a policy adds": (member("False"), [policy(addOnConditions=when("NotIn", "True"))], [NOT_READY, DOWN]),
    "a policy removes": (member("True", taint()), [policy(removeOnConditions=UP)], []),
    "a policy may share the hub's key": (
        member("True"),
        [policy(key=NOT_READY_TAINT, addOnConditions=UP)],
        [f"{NOT_READY_TAINT}:NoExecute"],
    ),
    "an empty list never matches": (member("True", taint()), [policy()], [DOWN]),
    "nor does an absent condition": (
        member("True"),
        [policy(addOnConditions=when("NotIn", "True", "X"))],
        [],
    ),
    "other clusters are left alone": (
        member("True"),
        [policy(addOnConditions=UP, targetClusters={"exclude": ["a"]})],
        [],
    ),
    "removing comes after adding": (member("True"), [policy(addOnConditions=UP, removeOnConditions=UP)], []),
    "the newest policy has the last word": (
        member("True"),
        [policy(1, addOnConditions=UP), policy(2, removeOnConditions=UP)],
        [DOWN],
    ),
}


@pytest.mark.parametrize(("before", "policies", "expected"), CASES.values(), ids=CASES)
def test_wanted_taints(before, policies, expected):
    taints = wanted_taints(before, policies, NOW)
    assert [describe(each) for each in taints] == expected
    assert all(each.time_added == NOW for each in taints if each.effect == "NoExecute")
    after = replace(before, spec=replace(before.spec, taints=taints))
    assert wanted_taints(after, policies, at(60)) == taints
