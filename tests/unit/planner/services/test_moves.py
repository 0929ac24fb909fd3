"""Which intents wait for a shift of endpoints, and whose pods they stop."""

import pytest

from navarch.api.delivery import Action, Intent
from navarch.api.helm import HELM_CHART
from navarch.api.kinds.bindings import BindingSpec
from navarch.api.kinds.copies import CopyStatus
from navarch.api.model import load
from navarch.objects.identity import Key
from navarch.planner.model.results import Target
from navarch.planner.services.moves import moving_off, pod_namespace, pod_selector
from tests.support.manifests import config_map, deployment, job, pod

CHART = {"apiVersion": HELM_CHART.api_version("v1alpha1"), "kind": HELM_CHART.kind, "name": "shop"}
MOVED = {"replicas": 2, "clusters": [{"name": "new"}], "leaving": [{"name": "old"}]}
EMPTIED = {"replicas": 2, "clusters": [{"name": "new"}, {"name": "old"}]}
CASES = {
    "a workload is removed": (MOVED, Action.REMOVE, None, 2, True),
    "a chart is": (MOVED | {"resource": CHART, "replicas": None}, Action.REMOVE, None, 0, True),
    "something without pods is": (MOVED | {"replicas": None}, Action.REMOVE, None, 0, False),
    "the removal still waits": (MOVED, Action.HOLD, None, 2, False),
    "the workload goes nowhere": (MOVED | {"clusters": []}, Action.REMOVE, None, 2, False),
    "it is purged first": (
        MOVED | {"leaving": [{"name": "old", "direct": True}]},
        Action.REMOVE,
        None,
        2,
        False,
    ),
    "a share falls to zero": (EMPTIED, Action.APPLY, 0, 2, True),
    "it has been zero": (EMPTIED, Action.APPLY, 0, 0, False),
    "it only shrinks": (EMPTIED, Action.APPLY, 1, 2, False),
    "all shares fall to zero": (EMPTIED | {"replicas": 0}, Action.APPLY, 0, 2, False),
}


@pytest.mark.parametrize(("fields", "action", "share", "running", "waits"), CASES.values(), ids=CASES)
def test_whether_a_cluster_waits_if(fields, action, share, running, waits):
    spec = load(
        BindingSpec, {"resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "shop"}} | fields
    )
    intents = {"old": Intent(key=spec.resource.key, action=action)}
    copies = {"old": CopyStatus(cluster_name="old", health="Healthy", status={"replicas": running})}
    assert moving_off(spec, intents, [Target(cluster="old", replicas=share)], copies) == ["old"] * waits


def test_pods_are_found_by_a_selector_or_else_by_their_labels():
    assert pod_selector(deployment("team")).match_labels == {"app": "shop"}
    assert pod_selector(job("team")).match_labels == {"app": "report"}
    assert pod_selector(pod("team")) is pod_selector(config_map("team")) is None
    assert pod_namespace(Key(*HELM_CHART, "charts", "shop"), {"spec": {"targetNamespace": "team"}}) == "team"
