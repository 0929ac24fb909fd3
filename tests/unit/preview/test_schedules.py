"""What a plan says of CronFederatedHPAs."""

import pytest

from tests.support.cron_cases import bounded, cron, rule
from tests.support.manifests import deployment, propagation_policy
from tests.support.planning import clusters, plan_offline

SHOP = deployment("store", replicas=2)
BASE = [*clusters("east"), propagation_policy(SHOP), SHOP]
DAILY = cron(SHOP, rule(replicas=2, timeZone="Asia/Tokyo"))
TICK = {"scheduleTime": "2020-01-01T08:00:00Z", "executionTime": "2020-01-01T08:00:00Z", "appliedReplicas": 2}
HAS_RUN = DAILY | {
    "status": {"executionHistories": [{"ruleName": "morning", "successfulExecutions": [TICK]}]}
}
UNDONE = "the FederatedHPA shop scales the same target, and will undo each tick"

WARNINGS = {
    "a new schedule": ([], [DAILY], "(0 8 * * * in Asia/Tokyo) sets replicas to 2, next at "),
    "a suspended rule": ([], [cron(SHOP, rule(replicas=0, suspend=True))], "to 0, but is suspended"),
    "a missing target": ([], [cron(deployment("store", "other"), rule(replicas=1))], "other does not exist"),
    "a maximum that a rule would pass": (
        [bounded(SHOP, 1, 10), cron(bounded(SHOP), rule(low=8))],
        [bounded(SHOP, 1, 5)],
        "minReplicas, 8, would be above maxReplicas, 5",
    ),
    "a new schedule that an autoscaler would undo": ([bounded(SHOP)], [DAILY], UNDONE),
    "a new autoscaler that would undo a schedule": ([DAILY], [bounded(SHOP)], UNDONE),
    "a tick that is yet to fail": (
        [bounded(SHOP)],
        [cron(bounded(SHOP), rule(low=11))],
        "morning will fail at",
    ),
    "a file that undoes a tick": ([HAS_RUN], [deployment("store")], "sets its replicas from 2 to 1, until"),
}


@pytest.mark.parametrize(("stored", "files", "words"), WARNINGS.values(), ids=WARNINGS)
def test_a_plan_tells_of(stored, files, words):
    assert words in "\n".join(plan_offline(*files, base=[*BASE, *stored]).warnings)


def test_an_unchanged_schedule_is_not_mentioned():
    found = plan_offline(SHOP, DAILY, base=[*BASE, DAILY])
    assert (found.changes, found.warnings) == ([], [])


def test_rules_may_stop_and_start_an_autoscaled_workload():
    nightly = cron(SHOP, rule(replicas=2), rule("evening", "0 20 * * *", replicas=0))
    assert UNDONE not in "\n".join(plan_offline(nightly, base=[*BASE, bounded(SHOP)]).warnings)


@pytest.mark.parametrize(
    ("target", "stored"),
    [(SHOP, [DAILY]), (bounded(SHOP), [bounded(SHOP), cron(bounded(SHOP), rule(low=3))])],
    ids=["a workload", "an autoscaler"],
)
def test_a_plan_tells_of_a_deleted_target(target, stored):
    [warning] = plan_offline(target, base=[*BASE, *stored], delete=True).warnings
    assert warning == f"CronFederatedHPA store/daily: {target['kind']} store/shop does not exist"
