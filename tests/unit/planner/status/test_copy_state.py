from datetime import UTC, datetime

import pytest

from navarch.api.conditions import condition
from navarch.api.delivery import KARMADAS, OTHER_HUB, Action, Report
from navarch.objects.identity import Key
from navarch.planner.model.inputs import Hold
from navarch.planner.model.results import Role, Target
from navarch.planner.status.binding import copy_status
from navarch.planner.status.copy_state import CopyState, copy_state

KEY = Key("apps", "Deployment", "team", "shop")
PAUSED = Hold("SuspendDispatching", "dispatching is suspended")
CASES = {
    "as rendered": ({}, {"digest": "new"}, CopyState.APPLIED),
    "an unreadable status is no failure": ({}, {"digest": "new", "status_error": "x"}, CopyState.APPLIED),
    "behind": ({}, {"digest": "old"}, CopyState.PENDING),
    "a wait on the member": ({}, {"error": "waiting for the copies inside it"}, CopyState.PENDING),
    "a wait before a move": ({"role": Role.LEAVING, "move": "waiting until x"}, {}, CopyState.PENDING),
    "behind a hold": ({"hold": PAUSED}, {"digest": "old"}, CopyState.HELD),
    "being handed over": ({"new_hub_id": "next"}, {}, CopyState.HANDED_OVER),
    "handed over": ({"new_hub_id": "next"}, {"action": Action.RELEASE}, CopyState.HANDED_OVER),
    "a local object": ({}, {"error": "conflict: the member already has one"}, CopyState.LOCAL_CONFLICT),
    "another hub's": ({}, {"error": f"{OTHER_HUB}b"}, CopyState.OWNER_CONFLICT),
    "Karmada's": ({}, {"error": KARMADAS}, CopyState.OWNER_CONFLICT),
    "refused": ({}, {"error": "denied"}, CopyState.FAILED),
}


@pytest.mark.parametrize(("target", "report", "expected"), CASES.values(), ids=CASES)
def test_copy_state(target, report, expected):
    copy = copy_status(
        Target(cluster="a", digest="new", **target),
        Report(**{"key": KEY, "action": Action.APPLY} | report),
        None,
        ready=True,
        now=datetime.now(UTC),
    )
    conditions = [condition("Dispatching", False, PAUSED.reason, f"a: {PAUSED.message}")]
    assert copy_state(copy, conditions) is expected
