"""BindingPolicies and their companions, alone and beside Karmada's policies."""

import pytest

from tests.support.copies import existing, holders, uid, wait_applied, wait_for_condition
from tests.support.dialects import (
    KUBESTELLAR,
    binding_policy,
    collector,
    example,
    named,
    placed_by,
    subscription,
)
from tests.support.manifests import (
    annotated,
    binding_of,
    condition_of,
    config_map,
    custom_resource_definition,
    deployment,
    job,
    labelled,
    namespace_named,
    propagation_policy,
    resource,
    unique,
)
from tests.support.server import Refused
from tests.support.waits import becomes, eventually, stays

COUNT = "kubestellar.io/executing-count"
CLUSTER = [{"name": "cluster", "def": "inventory.name"}]


def errors(hub, policy):
    return " ".join(hub.get(policy)["status"].get("errors", ()))


def test_overlapping_policies_share_one_copy(hub, members, namespace):
    regions = config_map(namespace, "regions")
    with example(hub, "kubestellar/overlap.yaml", "-n", namespace):
        west, east = (hub.get(binding_policy(regions, name=f"example-{side}")) for side in ("west", "east"))
        one, two = uid(hub, west), uid(hub, east)
        becomes(
            lambda: [placed_by(each.wait_for(regions))[0] for each in members], [{one}, {one, two}, {two}]
        )
        assert members[2].get(regions)["data"] == {"endpoint": "https://member3.example.com"}
        becomes(
            lambda: hub.kubectl("get", "bp", "example-east", "--no-headers").stdout.split()[1:3],
            ["True", "True"],
        )
        shared = uid(members[1], regions)

        hub.delete(west)
        members[0].wait_gone(regions)
        becomes(lambda: placed_by(members[1].get(regions)), ({two}, "BindingPolicy/example-east"))
        assert uid(members[1], regions) == shared

        hub.delete(east)
        hub.wait_gone(binding_of(regions))
        assert holders(members, regions) == []


def test_a_dependency_names_its_dependents_policy_until_it_is_released(hub, members, namespace):
    settings, shop = config_map(namespace), deployment(namespace, replicas=0)
    shop["spec"]["template"]["spec"]["volumes"] = [{"name": "v", "configMap": {"name": "config"}}]
    terms = {"propagateDeps": True, "preserveResourcesOnDeletion": True}
    own = hub.create(settings, shop, propagation_policy(shop, name="own", clusters=["member1"], **terms))
    with existing(hub, binding_policy(shop, "member2")):
        wait_applied(hub, shop, settings)
        members[1].wait_for(shop)
        assert holders(members, settings) == ["member1"]
        assert placed_by(members[0].get(settings)) == ({uid(hub, own)}, f"PropagationPolicy/{namespace}/own")
        hub.delete(shop)
        becomes(lambda: [placed_by(members[0].get(each)) for each in (shop, settings)], [(set(), None)] * 2)
        members[1].wait_gone(shop)


def test_create_only_changes_nothing_but_the_marks(hub, members, namespace):
    settings, member = config_map(namespace), members[0]
    hub.create(settings)
    with existing(hub, once := binding_policy(settings, "member1", createOnly=True)):
        member.wait_for(settings)
        member.patch(settings, {"data": {"greeting": "local"}})
        hub.patch(settings, {"data": {"greeting": "edited"}})
        with existing(hub, binding_policy(settings, "member1")) as always:
            wait_for_condition(hub, settings, "ClaimsDisagree", "True", "createOnly")
            becomes(lambda: len(placed_by(member.get(settings))[0]), 2)
            assert member.get(settings)["data"] == {"greeting": "local"}
            hub.delete(once)
            becomes(lambda: placed_by(member.get(settings))[0], {uid(hub, always)})
            assert member.get(settings)["data"] == {"greeting": "edited"}


def test_a_singleton_has_status_only_while_it_is_one(hub, members, namespace):
    shop = deployment(namespace)
    hub.create(shop)
    hub.patch(shop, {"spec": {"minReadySeconds": 0, "revisionHistoryLimit": 3}})
    with existing(hub, binding_policy(shop, "member1", wantSingletonReportedState=True)) as policy:
        becomes(lambda: hub.get(shop)["status"]["readyReplicas"], 1)
        becomes(
            lambda: hub.get(shop)["status"] == members[0].get(shop)["status"] | {"observedGeneration": 2},
            True,
        )
        assert hub.get(shop)["metadata"]["labels"][COUNT] == "1"
        assert COUNT not in members[0].get(shop)["metadata"]["labels"]

        hub.patch(policy, {"spec": {"clusterSelectors": [named("member1", "member2")]}})
        becomes(lambda: (hub.get(shop)["status"], hub.get(shop)["metadata"]["labels"]), ({}, {COUNT: "2"}))
        eventually(lambda: "exactly one cluster, and it has 2" in errors(hub, policy))

        hub.patch(policy, {"spec": {"clusterSelectors": [named("member1")]}})
        becomes(lambda: hub.get(shop)["status"]["readyReplicas"], 1)
    hub.wait_gone(binding_of(shop))
    assert (hub.get(shop)["status"], hub.get(shop)["metadata"].get("labels")) == ({}, None)


def test_a_policy_with_no_resources_takes_up_a_new_kind_and_returns_its_status(hub, members, namespace):
    group, member = f"{unique('farms')}.example.com", members[0]
    definition, farm = (
        custom_resource_definition(group, "Farm"),
        resource(f"{group}/v1", "Farm", "home", namespace),
    )
    del definition["spec"]["versions"][0]["subresources"]
    clause = {"apiGroup": group, "resources": [], "wantSingletonReportedState": True}
    with existing(hub, binding_policy(farm, "member1", **clause), definition), existing(member, definition):
        hub.create(farm)
        member.wait_for(farm)
        member.patch(farm, {"status": {"hens": 0, "observedGeneration": 2}})
        becomes(lambda: hub.get(farm)["status"], {"hens": 0, "observedGeneration": 2})
        stays(lambda: hub.get(farm)["metadata"]["generation"], 2)


def test_merged_and_combined_status(hub, members, namespace):
    shop, combined = (
        deployment(namespace, "collected"),
        resource(KUBESTELLAR, "CombinedStatus", None, namespace),
    )
    policy = binding_policy(shop, name="example-collected")
    with example(hub, "kubestellar/status.yaml", "-n", namespace):
        three = {"type": "Number", "float": "3"}
        becomes(lambda: hub.list(combined)[0]["results"][0]["rows"], [{"columns": [three, three]}])
        metadata = hub.list(combined)[0]["metadata"]
        assert metadata["name"] == f"{uid(hub, shop)}.{uid(hub, policy)}"
        assert metadata["labels"]["status.kubestellar.io/resource"] == "deployments"
        becomes(lambda: hub.get(shop)["status"]["availableReplicas"], 1)
        becomes(lambda: condition_of(hub.get(policy), "Ready")["status"], "True")

        hub.patch(broken := collector("example-available"), {"spec": {"filter": "1 +"}})
        eventually(lambda: "filter: syntax error" in errors(hub, broken))
        becomes(lambda: condition_of(hub.get(policy), "StatusCollectorsAvailable")["status"], "False")
        hub.delete(policy)
        becomes(lambda: hub.list(combined), [])


def test_a_cluster_scoped_object_is_reported_in_a_namespace_that_stays_on_the_hub(hub, members):
    role, query = (
        resource("rbac.authorization.k8s.io/v1", "ClusterRole", unique("odd:name")),
        collector(select=CLUSTER),
    )
    combined = resource(KUBESTELLAR, "CombinedStatus", None, "kubestellar-report")
    policy = binding_policy(role, "member1", statusCollectors=[query["metadata"]["name"]])
    with existing(hub, role, query, policy):
        becomes(lambda: hub.list(combined)[0]["results"][0]["rows"][0]["columns"][0]["string"], "member1")
        assert holders(members, namespace_named("kubestellar-report")) == []
    becomes(lambda: hub.list(combined), [])


def test_a_job_on_several_clusters_gets_a_status_that_the_server_accepts(hub, namespace):
    report = hub.create(job(namespace))
    with existing(hub, binding_policy(report, "member1", "member2", wantMultiWECReportedState=True)):
        becomes(lambda: condition_of(hub.get(report), "Complete")["status"], "True")
        assert hub.get(report)["status"]["succeeded"] == 2
    hub.wait_gone(binding_of(report))


def test_collecting_leaves_a_propagation_policys_status_whole(hub, members, namespace):
    shop, query = deployment(namespace), collector(select=CLUSTER)
    hub.create(shop, propagation_policy(shop, clusters=["member1"]))
    policy = binding_policy(shop, "member2", statusCollectors=[query["metadata"]["name"]])
    with existing(hub, query, policy):
        becomes(lambda: hub.get(shop)["status"]["readyReplicas"], 2)
        becomes(
            lambda: hub.get(shop)["status"]["observedGeneration"], hub.get(shop)["metadata"]["generation"]
        )


def test_namespace_labels_transforms_and_properties(hub, members, namespace):
    data = {"where": "{{ .site }}", namespace: "removed"}
    settings = annotated(
        config_map(namespace, data=data), {"control.kubestellar.io/expand-templates": "true"}
    )
    spec = {"apiGroup": "", "resource": "configmaps", "remove": [f'$.data["{namespace}"]', "$"]}
    transform = resource(KUBESTELLAR, "CustomTransform", namespace, spec=spec)
    properties = config_map("customization-properties", "member1", {"site": "harbour"})
    policy = binding_policy(
        settings, "member1", "member2", namespaceSelectors=[{"matchLabels": {"send": "yes"}}]
    )
    hub.apply(namespace_named("customization-properties"))
    with existing(hub, settings, transform, properties, policy):
        eventually(lambda: "whole object" in errors(hub, transform))
        assert holders(members, settings) == []
        hub.apply(labelled(namespace_named(namespace), {"send": "yes"}))
        becomes(lambda: members[0].get(settings)["data"], {"where": "harbour"})
        eventually(lambda: "member2: cannot expand the template at /data/where" in errors(hub, policy))
        assert holders(members, settings) == ["member1"]

        hub.patch(properties, {"data": {"site": "hill"}})
        becomes(lambda: members[0].get(settings)["data"], {"where": "hill"})
        hub.delete(properties)
        eventually(lambda: "member1, member2: cannot expand" in errors(hub, policy))
        assert members[0].get(settings)["data"] == {"where": "hill"}


@pytest.mark.parametrize("clause", [{}, {"resources": ["*"], "objectSelectors": [{}], "createOnly": True}])
def test_a_clause_must_restrict_something(hub, clause):
    with pytest.raises(Refused, match="must restrict something"):
        hub.create(resource(KUBESTELLAR, "BindingPolicy", "all", spec={"downsync": [clause]}), dryRun="All")


def test_a_bad_annotation_shows_in_its_own_policys_status(hub, members, namespace):
    settings = config_map(namespace)
    hub.create(settings)
    typo = {"navarch.io/member-owned-fields": "/kind"}  # Well formed, so the API server lets it in.
    feeds = hub.create(annotated(subscription(settings, weights={"member3": 1}), typo))
    bad, good = annotated(binding_policy(settings, "member2"), typo), binding_policy(settings, "member1")
    with existing(hub, bad), existing(hub, good):
        becomes(lambda: holders(members, settings), ["member1"])
        eventually(lambda: "navarch.io/member-owned-fields" in errors(hub, bad))
        for policy in (bad, feeds):
            eventually(
                lambda policy=policy: "/kind cannot" in condition_of(hub.get(policy), "Synced")["message"]
            )
        becomes(lambda: condition_of(hub.get(good), "Synced")["status"], "True")
