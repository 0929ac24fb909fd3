"""A delivered autoscaler is not undone. The tests scale the copies themselves, as an autoscaler would."""

import json

from tests.support.copies import existing, image, set_image, shares, wait_applied
from tests.support.dialects import subscription
from tests.support.manifests import (
    autoscaler,
    custom_resource_definition,
    deployment,
    propagation_policy,
    resource,
)
from tests.support.waits import becomes, stays


def scale(members, workload, count):
    for member in members:
        member.patch(workload, {"spec": {"replicas": count}}, "scale")


def test_replicas_are_the_members_for_as_long_as_its_autoscaler_is_there(fleet, hub, members, namespace):
    shop = deployment(namespace)
    scaler = autoscaler(shop)
    hub.create(shop, propagation_policy(shop))
    wait_applied(hub, shop)
    hub.create(scaler, subscription(scaler, weights={"member1": 1, "member3": 1}))
    wait_applied(hub, scaler)
    scale(members, shop, 4)
    scaled = {"member1": 4, "member2": 1, "member3": 4}
    becomes(lambda: shares(members, shop), scaled)

    with fleet.without("hub"):
        set_image(hub, shop, "shop:2")
    becomes(lambda: [image(member, shop) for member in members], ["shop:2"] * 3)
    stays(lambda: shares(members, shop), scaled, seconds=0.5)
    assert hub.kubectl("-n", namespace, "rollout", "status", "deploy/shop", "--timeout=60s").returncode == 0
    becomes(lambda: hub.get(shop)["status"]["readyReplicas"], 9)
    explained = json.loads(fleet.navarch("explain", "deploy/shop", "-n", namespace, "-o", "json").stdout)
    assert ["scales it there" in str(each["reasons"]) for each in explained["clusters"]] == [
        True,
        False,
        True,
    ]

    hub.delete(scaler)
    becomes(lambda: shares(members, shop), dict.fromkeys(scaled, 1))


def test_a_scaled_object_may_come_first_and_scale_to_zero(hub, members, namespace):
    definition, member = (
        custom_resource_definition("keda.sh", "ScaledObject", versions=["v1alpha1"]),
        members[0],
    )
    shop, spec = deployment(namespace), {"scaleTargetRef": {"name": "shop"}}
    scaler = resource("keda.sh/v1alpha1", "ScaledObject", "shop", namespace, spec=spec)
    with existing(member, definition), existing(hub, definition):
        hub.create(scaler, propagation_policy(scaler, shop, clusters=[member.name]))
        member.wait_for(scaler)
        hub.create(shop)
        member.wait_for(shop)
        scale([member], shop, 0)
        set_image(hub, shop, "shop:2")
        becomes(lambda: image(member, shop), "shop:2")
        assert member.get(shop)["spec"]["replicas"] == 0
        hub.delete(scaler)
        becomes(lambda: member.get(shop)["spec"]["replicas"], 1)
