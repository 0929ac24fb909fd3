"""CronFederatedHPAs on a running hub. To skip the wait for a tick, a test moves a rule's next time back."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from navarch.api.kinds.envelopes import SCALABLE
from tests.support import cron_cases as cases
from tests.support.cron_cases import bounded, cron, rule
from tests.support.gateway import RBAC, temporarily
from tests.support.manifests import condition_of, config_map, deployment, propagation_policy, resource
from tests.support.planning import plan
from tests.support.server import Refused
from tests.support.sites import command
from tests.support.waits import becomes, eventually

EXAMPLE = Path(__file__).parents[3] / "examples" / "autoscaling" / "scheduled.yaml"
LEAP_DAY = "0 9 29 2 *"


def reason(hub, manifest, type_="Ready"):
    return condition_of(hub.get(manifest), type_)["reason"]


def miss_ticks(hub, manifest):
    """As if no hub had run since 2020."""
    histories = eventually(lambda: hub.get(manifest)["status"]["executionHistories"])
    overdue = [history | {"nextExecutionTime": "2020-02-29T00:00:00Z"} for history in histories]
    hub.patch(manifest, {"status": {"executionHistories": overdue}}, "status")


def team(namespace):
    """Makes the user of the namespace's name its admin."""
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "admin"}
    subjects = [{"kind": "User", "name": namespace}]
    return resource(f"{RBAC}/v1", "RoleBinding", "team", namespace, roleRef=role, subjects=subjects)


def test_admission(hub):
    for manifest in cases.ACCEPTED.values():
        hub.create(manifest, dryRun="All", fieldValidation="Strict")
    for name, (manifest, field, words) in cases.REFUSED.items():
        with pytest.raises(Refused) as refusal:
            hub.create(manifest, dryRun="All")
        assert field in str(refusal.value) and words in str(refusal.value), name
    assert hub.kubectl("apply", "--dry-run=server", "-f", EXAMPLE).stderr == ""


def test_missed_ticks_scale_the_copies_once_by_the_latest(hub, members, namespace):
    shop = deployment(namespace)
    late, early = rule("late", LEAP_DAY, 3, timeZone="UTC"), rule("early", LEAP_DAY, 0, timeZone="Asia/Tokyo")
    schedule = cron(shop, late, early)
    hub.create(shop, propagation_policy(shop, clusters=["member3"]))
    assert any(
        "the rule late (0 9 29 2 * in UTC) sets" in warning for warning in plan(hub, schedule).warnings
    )
    hub.create(schedule)
    miss_ticks(hub, schedule)
    becomes(lambda: members[2].get(shop)["spec"]["replicas"], 3)
    becomes(lambda: reason(hub, schedule, "LastTickSucceeded"), "Succeeded")
    histories = hub.get(schedule)["status"]["executionHistories"]
    [won], [lost] = (history["successfulExecutions"] for history in histories)
    assert (won["appliedReplicas"], lost["supersededBy"]) == (3, "late")
    assert (won["scheduleTime"][4:], lost["scheduleTime"][4:]) == ("-02-29T09:00:00Z", "-02-29T00:00:00Z")
    assert datetime.fromisoformat(histories[0]["nextExecutionTime"]) > datetime.now(UTC)
    assert "sets replicas to 3, next at" in command(hub, "explain", "deploy/shop", "-n", namespace).out


def test_bounds_are_set_and_a_conflict_shows_before_its_tick(hub, namespace):
    autoscaler = bounded(deployment(namespace), 2, 10)
    schedule = cron(autoscaler, rule("peak", LEAP_DAY, low=12))
    hub.create(schedule)
    becomes(lambda: reason(hub, schedule), "TargetNotFound")
    hub.create(autoscaler)
    becomes(lambda: reason(hub, schedule), "BoundsConflict")
    assert "minReplicas, 12, would be above maxReplicas, 10" in command(hub, "status", "-n", namespace).out
    hub.patch(autoscaler, {"spec": {"maxReplicas": 20}})
    becomes(lambda: reason(hub, schedule), "Scheduled")
    miss_ticks(hub, schedule)
    becomes(
        lambda: [hub.get(autoscaler)["spec"][bound] for bound in ("minReplicas", "maxReplicas")], [12, 20]
    )


def test_a_wrapped_template_in_a_teams_namespace_is_scaled_once_its_envelope_agrees(hub, members, namespace):
    shop = deployment(namespace)
    schedule = cron(shop, rule(schedule=LEAP_DAY, replicas=2))
    envelope = resource("navarch.io/v1alpha1", "Envelope", namespace, spec={"object": shop})
    policy = propagation_policy(shop, name=namespace, clusters=["member1"]) | {
        "kind": "ClusterPropagationPolicy"
    }
    policy["spec"]["resourceSelectors"][0]["namespace"] = policy["metadata"].pop("namespace")
    with temporarily(hub, team(namespace), envelope, policy):
        members[0].wait_for(shop)
        hub.create(schedule)
        becomes(lambda: reason(hub, schedule), "NotAllowed")
        hub.patch(envelope, {"metadata": {"annotations": {SCALABLE: "true"}}})
        becomes(lambda: reason(hub, schedule), "Scheduled")
        miss_ticks(hub, schedule)
        becomes(lambda: members[0].get(shop)["spec"]["replicas"], 2)


def test_a_target_with_no_scale_fails_on_the_object(hub, namespace):
    schedule = cron(config_map(namespace), rule(schedule=LEAP_DAY, replicas=1, failedHistoryLimit=0))
    hub.create(schedule)
    miss_ticks(hub, schedule)
    becomes(lambda: reason(hub, schedule, "LastTickSucceeded"), "ScaleFailed")
    assert reason(hub, schedule) == "TargetNotScalable"


def test_a_team_scales_only_what_it_may_write(hub, namespace):
    farm = resource("example.com/v1", "Farm", "farm", namespace)
    hub.create(team(namespace), bounded(farm))

    def create(manifest):
        try:
            hub.request(
                "POST", hub.collection_path(manifest), manifest, headers={"Impersonate-User": namespace}
            )
        except Refused as refusal:
            return str(refusal)
        return ""

    becomes(lambda: create(cron(deployment(namespace), rule(replicas=1), name="own")), "")
    assert "you may not update farms/scale" in create(cron(farm, rule(replicas=1)))
    indirect = cron(bounded(farm), rule(schedule=LEAP_DAY, low=9))
    assert create(indirect) == ""
    miss_ticks(hub, indirect)
    becomes(lambda: reason(hub, indirect, "LastTickSucceeded"), "ScaleFailed")
    assert (reason(hub, indirect), hub.get(bounded(farm))["spec"]["minReplicas"]) == ("NotAllowed", 2)
