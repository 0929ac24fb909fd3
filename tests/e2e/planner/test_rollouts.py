"""Changes go through the fleet in waves."""

import json

from tests.support.copies import image, set_image, shares, uid, wait_for_condition
from tests.support.manifests import (
    config_map,
    deployment,
    override_policy,
    propagation_policy,
    resource,
    secret,
)
from tests.support.planning import plan
from tests.support.waits import becomes, stays


def wave(*clusters, **options):
    return {"clusters": {"clusterNames": list(clusters)}, **options}


def stage(hub, template, *waves, **spec):
    """Deliver the template everywhere, under a RolloutPolicy."""
    selectors = [{"apiVersion": template["apiVersion"], "kind": template["kind"]}]
    spec = {"resourceSelectors": selectors, "waves": list(waves), **spec}
    policy = resource(
        "navarch.io/v1alpha1", "RolloutPolicy", "waves", template["metadata"]["namespace"], spec=spec
    )
    stored = hub.create(policy, propagation_policy(template), template)
    wait_for_condition(hub, template, "FullyApplied", "True")
    wait_for_condition(hub, template, "RolledOut", "True")
    return stored


def revisions(hub, like, template):
    return hub.list(
        like("navarch-system"), labelSelector=f"navarch.io/revision-of={template['metadata']['uid']}"
    )


def test_clusters_not_yet_reached_are_scaled_and_repaired_on_their_revision(fleet, hub, members, namespace):
    def rollout(verb, *flags):
        return fleet.navarch("rollout", verb, "deploy/shop", "-n", namespace, *flags)

    def images():
        return [image(member, shop) for member in members]

    shop = stage(hub, deployment(namespace), wave("member1"), wave("member2", requireApproval=True))
    untouched = members[1].get(shop)["metadata"]["annotations"]["navarch.io/digest"]
    generation = set_image(hub, shop, "shop:2")["metadata"]["generation"]
    wait_for_condition(hub, shop, "RolledOut", "False", "AwaitingApproval")
    assert members[1].get(shop)["metadata"]["annotations"]["navarch.io/digest"] == untouched
    with fleet.without("hub"):
        hub.patch(shop, {"spec": {"replicas": 2}})
        members[2].delete(shop)
    becomes(lambda: list(shares(members, shop).values()), [2, 2, 2])
    assert images() == ["shop:2", "shop:1", "shop:1"]
    assert hub.get(shop)["status"].get("observedGeneration", 0) < generation

    wait_for_condition(hub, shop, "RolledOut", "False", "AwaitingApproval")
    assert [each["updated"] for each in json.loads(rollout("status", "-o", "json").stdout)["waves"][:1]] == [
        ["member1"]
    ]
    assert rollout("approve").returncode == 0
    assert rollout("status", "--watch").returncode == 0
    assert images() == ["shop:2"] * 3
    assert hub.kubectl("-n", namespace, "rollout", "status", "deploy/shop", "--timeout=60s").returncode == 0

    assert rollout("undo").returncode == 0
    becomes(images, ["shop:1"] * 3)
    assert (image(hub, shop), shares(members, shop)["member3"]) == ("shop:2", 2)


def test_a_bad_release_is_rolled_back_and_a_newer_edit_goes_out(hub, members, namespace):
    shop = stage(hub, deployment(namespace), wave("member3"), progressDeadlineSeconds=5, onFailure="Rollback")
    before = [uid(member, shop) for member in members]
    set_image(hub, shop, "unpullable:2")
    becomes(lambda: image(members[2], shop), "unpullable:2")
    wait_for_condition(hub, shop, "RolledOut", "False", "member3 not healthy within 5 s")
    becomes(lambda: [image(server, shop) for server in (hub, *members)], ["unpullable:2", *["shop:1"] * 3])
    hub.patch(
        resource("navarch.io/v1alpha1", "RolloutPolicy", "waves", namespace),
        {"spec": {"progressDeadlineSeconds": 60}},
    )
    set_image(hub, shop, "shop:3")
    becomes(lambda: [image(member, shop) for member in members], ["shop:3"] * 3)
    assert [uid(member, shop) for member in members] == before
    becomes(lambda: len(revisions(hub, config_map, shop)), 2)
    hub.delete(shop)
    becomes(lambda: revisions(hub, config_map, shop), [])


def test_an_override_is_staged_and_a_secrets_revisions_are_secrets(fleet, hub, members, namespace):
    def marked():
        return ["tier" in member.get(template)["metadata"]["labels"] for member in members]

    template = stage(hub, secret(namespace), wave("member2", soakSeconds=2))
    assert fleet.navarch("rollout", "pause", "secret/credentials", "-n", namespace).returncode == 0
    hub.create(override_policy(template, labelsOverrider=[{"operator": "add", "value": {"tier": "gold"}}]))
    wait_for_condition(hub, template, "RolledOut", "False", "Paused")
    stays(marked, [False] * 3, seconds=0.3)
    assert (len(revisions(hub, secret, template)), revisions(hub, config_map, template)) == (2, [])
    assert fleet.navarch("rollout", "resume", "secret/credentials", "-n", namespace).returncode == 0
    becomes(marked, [True] * 3)
    first, last = (int(members[n].get(template)["metadata"]["resourceVersion"]) for n in (1, 0))
    assert first < last  # The local fleet has one etcd.


def test_deleting_the_policy_releases_nothing_that_was_rolled_back(fleet, hub, members, namespace):
    def navarch(*words):
        return fleet.navarch(*words, "deploy/shop", "-n", namespace)

    def images():
        return {image(member, shop) for member in members}

    shop = stage(hub, deployment(namespace), wave("member1"), wave("member2", requireApproval=True))
    set_image(hub, shop, "shop:2")
    wait_for_condition(hub, shop, "RolledOut", "False", "AwaitingApproval")
    assert navarch("rollout", "undo").returncode == 0
    becomes(images, {"shop:1"})
    policy = resource("navarch.io/v1alpha1", "RolloutPolicy", "waves", namespace)
    forecast = plan(hub, policy, delete=True)
    assert forecast.changes == []
    assert "each cluster keeps its revision" in str(forecast.warnings)

    hub.delete(policy)
    way_out = f"navarch rollout resume deployment.apps/shop -n {namespace}"
    wait_for_condition(hub, shop, "RolledOut", "False", way_out)
    status = navarch("rollout", "status")
    assert (status.returncode, way_out in status.stdout) == (1, True)
    assert way_out in " ".join(navarch("explain").stdout.split())
    assert images() == {"shop:1"}
    assert fleet.navarch(*way_out.split()[1:]).returncode == 0
    becomes(images, {"shop:2"})
    becomes(lambda: revisions(hub, config_map, shop), [])
