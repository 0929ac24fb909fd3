"""A FederatedHPA in an offline plan."""

from pathlib import Path

import pytest

from navarch.errors import NavarchError
from navarch.objects.documents import parse_objects
from navarch.objects.identity import clone
from navarch.simulator.apiserver.validation import validated
from tests.support.envelopes import envelope
from tests.support.federated_hpas import (
    ACCEPTED,
    REFUSED,
    average,
    federated_hpa,
    of_container,
    of_resource,
    utilization,
)
from tests.support.manifests import deployment, job, propagation_policy
from tests.support.planning import actions, clusters, edits, plan_offline

SHOP, REPORT = deployment("store"), job("store")
BASE = [*clusters("east"), propagation_policy(SHOP, name="main")]
AT_LEAST_THREE = federated_hpa(SHOP, minReplicas=3)
EXAMPLES = sorted((Path(__file__).parents[3] / "examples" / "autoscaling").glob("*.yaml"))


@pytest.mark.parametrize("manifest", ACCEPTED.values(), ids=ACCEPTED)
def test_accepted(manifest):
    assert validated(clone(manifest), None)["spec"]["minReplicas"] >= 1


@pytest.mark.parametrize(("manifest", "words"), REFUSED.values(), ids=REFUSED)
def test_refused(manifest, words):
    with pytest.raises(NavarchError) as refusal:
        validated(clone(manifest), None)
    assert words in str(refusal.value)


@pytest.mark.parametrize("stored", [SHOP, envelope(SHOP, "shop")], ids=["live", "wrapped"])
def test_a_plan_shows_the_scale_that_the_bounds_cause(stored):
    plan = plan_offline(AT_LEAST_THREE, base=[*BASE, stored])
    assert [edits(change.diff) for change in plan.changes] == [["-replicas: 1", "+replicas: 3"]]
    assert "it scales Deployment store/shop to 3, since 1 is below minReplicas" in plan.warnings[0]


def test_the_same_files_change_nothing():
    assert actions(plan_offline(SHOP, AT_LEAST_THREE, base=[*BASE, SHOP, AT_LEAST_THREE]).changes) == set()


MISTAKES = {
    "no target": (
        [federated_hpa(deployment("store", "shpo"))],
        "Deployment store/shpo does not exist; did you mean shop?",
    ),
    "no such kind": ([federated_hpa(SHOP | {"kind": "deployment"})], "in apps; did you mean Deployment?"),
    "no scale": ([REPORT, federated_hpa(REPORT)], "Job.batch is no namespaced kind with a scale subresource"),
    "no policy": (
        [deployment("store", "cart"), federated_hpa(deployment("store", "cart"))],
        "no policy selects Deployment store/cart, so it has no metrics",
    ),
    "two": ([AT_LEAST_THREE, federated_hpa(SHOP, name="second")], "same target as FederatedHPA second"),
}


@pytest.mark.parametrize(("objects", "words"), MISTAKES.values(), ids=MISTAKES)
def test_a_plan_warns_of_an_autoscaler_that_will_not_work(objects, words):
    plan = plan_offline(*objects, base=[*BASE, SHOP])
    assert (words in "\n".join(plan.warnings), plan.changes) == (True, [])


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_is_placed(example):
    objects = parse_objects(example.read_bytes(), example.name)
    plan = plan_offline(*objects, base=clusters("member1", "member2", "member3"))
    assert plan.changes
    rules = [rule for obj in objects if obj["kind"] == "CronFederatedHPA" for rule in obj["spec"]["rules"]]
    said = [warning for warning in plan.warnings if "below minReplicas" not in warning]
    assert [", next at " in warning for warning in said] == [True] * len(rules)


@pytest.mark.parametrize("stored", [SHOP, envelope(SHOP, "shop")], ids=["live", "wrapped"])
def test_a_plan_warns_of_an_autoscaler_that_loses_its_target(stored):
    base = [*BASE, stored, AT_LEAST_THREE]
    assert plan_offline(stored, base=base, delete=True).warnings == [
        "FederatedHPA store/shop: it loses its target, Deployment store/shop"
    ]
    assert plan_offline(stored, AT_LEAST_THREE, base=base, delete=True).warnings == []


def with_resources(resources, **pod):
    changed = clone(SHOP)
    changed["spec"]["template"]["spec"] |= pod
    changed["spec"]["template"]["spec"]["containers"][0]["resources"] = resources
    return changed


CPU, HALF = {"requests": {"cpu": "100m"}}, of_resource("cpu", utilization(50))
SIDECAR = {"name": "proxy", "image": "proxy:1", "restartPolicy": "Always"}
REQUESTS = {
    "the request is removed": (SHOP, HALF, "main"),
    "a limit stands for it": (with_resources({"limits": {"cpu": "1"}}), HALF, None),
    "an average needs none": (SHOP, of_resource("cpu", average("50m")), None),
    "a sidecar has none": (with_resources(CPU, initContainers=[SIDECAR]), HALF, "proxy"),
    "nor needs one, if another container is measured": (
        with_resources(CPU, initContainers=[SIDECAR]),
        of_container("main", "cpu", utilization(50)),
        None,
    ),
}


@pytest.mark.parametrize(("edited", "metric", "container"), REQUESTS.values(), ids=REQUESTS)
def test_a_plan_warns_of_a_request_that_utilization_needs(edited, metric, container):
    plan = plan_offline(edited, base=[*BASE, with_resources(CPU), federated_hpa(SHOP, metric)])
    fault = f"FederatedHPA store/shop: Deployment store/shop requests no cpu for the container {container}"
    assert [warning.partition(",")[0] for warning in plan.warnings] == ([fault] if container else [])
