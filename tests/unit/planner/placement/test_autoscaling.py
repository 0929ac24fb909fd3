"""A delivered autoscaler makes its target's replicas the member's."""

import pytest

from navarch.interpreters.references import scale_target
from navarch.objects.identity import Key
from tests.support.dialects import OneTemplateHub, binding_policy, globalization, override, subscription
from tests.support.manifests import autoscaler, deployment, propagation_policy, resource
from tests.support.placing import cluster, fleet
from tests.support.planning import clusters, edits, plan_offline

SHOP = deployment("team", replicas=2)
SCALER = autoscaler(SHOP) | {"apiVersion": "autoscaling/v1"}
SCALERS = {
    "groupVersion": "autoscaling/v1",
    "resources": [{"name": "horizontalpodautoscalers", "kind": "HorizontalPodAutoscaler"}],
}
ROLLOUT = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "shop"}
TARGETS = {
    "KEDA's default is a Deployment": ({"name": "shop"}, Key.of(SHOP)),
    "any kind can be named": (ROLLOUT, Key("argoproj.io", "Rollout", "team", "shop")),
    "no name is no target": ({"kind": "StatefulSet"}, None),
    "nor is nonsense": ({"name": ["shop"]}, None),
}


@pytest.mark.parametrize(("reference", "expected"), TARGETS.values(), ids=TARGETS)
def test_the_target_of_a_scaled_object(reference, expected):
    scaled = resource("keda.sh/v1alpha1", "ScaledObject", "x", "team", spec={"scaleTargetRef": reference})
    target = scale_target(scaled)
    assert (target and target.scope) == expected


def scaler_hub():
    return OneTemplateHub(SCALER, fleet(*(cluster(name, apis=[SCALERS]) for name in "ab"), c=9))


def scaled(hub):
    return {target.name: "".join(target.clusters) for target in hub.binding.spec.scales}


def test_the_record_follows_each_clusters_copy():
    elsewhere = globalization(
        SCALER,
        override({"spec": {"scaleTargetRef": {"name": "other"}}}),
        clusterAffinity={"matchLabels": {"name": "b"}},
    )
    hub, everywhere = scaler_hub(), binding_policy(SCALER, *"abc", name="p")
    assert scaled(hub.settle(everywhere)) == {"shop": "ab"}, "c does not serve the kind"
    assert scaled(hub.settle(everywhere, elsewhere)) == {"shop": "a", "other": "b"}
    assert scaled(hub.settle(binding_policy(SCALER, "a", name="p"))) == {"shop": "a"}


def test_only_the_autoscalers_clusters_keep_their_count_and_no_digest_changes():
    policy = propagation_policy(SHOP, clusters="ab")
    before = OneTemplateHub(SHOP).settle(policy).decision.intents
    after = OneTemplateHub(SHOP).settle(policy, autoscalers={"a": Key.of(SCALER)}).decision.intents
    assert [after[name].handling.member_fields for name in "ab"] == [(("spec", "replicas"),), ()]
    assert [after[name].digest for name in "ab"] == [before[name].digest for name in "ab"]


DELIVERIES = {
    "Karmada": propagation_policy(SCALER, clusters="a"),
    "KubeStellar": binding_policy(SCALER, "a"),
    "Clusternet": subscription(SCALER, weights={"a": 1}),
}


@pytest.mark.parametrize("delivery", DELIVERIES.values(), ids=DELIVERIES)
def test_a_plan_knows_whose_the_replicas_are(delivery):
    base = [*clusters("a", "b"), SHOP, propagation_policy(SHOP), SCALER, delivery]
    forecast = plan_offline(deployment("team", replicas=3, image="shop:2"), base=base)
    on_a, on_b = forecast.changes
    assert (on_a.replicas, on_b.replicas.after) == (None, 3)
    assert ["+replicas: 3" in edits(each.diff) for each in (on_a, on_b)] == [False, True]
    assert any("on a: HorizontalPodAutoscaler team/shop scales it" in each for each in forecast.warnings)
    warnings = plan_offline(SCALER, base=base, delete=True).warnings
    assert any("on a: no autoscaler scales it there any more" in each for each in warnings)
