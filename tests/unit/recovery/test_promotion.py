"""What `navarch promote` takes of a member's objects, and what it makes of them."""

import pytest

from navarch.api import marks
from navarch.errors import NavarchError
from navarch.interpreters.registry import Interpreters
from navarch.objects.identity import Key
from navarch.preview.changes import Change, Replicas, Unscheduled
from navarch.preview.plan import Plan
from navarch.recovery.promotion.manifests import (
    needs_cluster_policy,
    needs_envelope,
    policy_for,
    selecting,
    template_of,
)
from navarch.recovery.promotion.plan import Promotion, objections
from navarch.recovery.promotion.selection import by_products, exclusion
from tests.support.hub_effect_cases import RBAC
from tests.support.manifests import (
    annotated,
    config_map,
    deployment,
    job,
    labelled,
    namespace_named,
    pod,
    resource,
    secret,
    service,
)
from tests.support.wildcards import wildcard_policy

SHOP, SETTINGS = deployment("store"), config_map("store")
RELEASE = {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "store"}


def with_metadata(obj, **metadata):
    return obj | {"metadata": obj["metadata"] | metadata}


EXCLUDED = {
    "an owned object": (
        with_metadata(pod("store"), ownerReferences=[{"kind": "ReplicaSet", "name": "shop-1"}]),
        "belongs to the ReplicaSet shop-1",
    ),
    "one that is being deleted": (with_metadata(SHOP, deletionTimestamp="2030-01-01T00:00:00Z"), "deleted"),
    "the default account": (resource("v1", "ServiceAccount", "default", "store"), "generates its own"),
    "the CA bundle": (config_map("store", "kube-root-ca.crt"), "generates its own"),
    "a token": (annotated(secret("store"), {"kubernetes.io/service-account.name": "x"}), "issues it"),
    "a certificate": (annotated(secret("store"), {"cert-manager.io/certificate-name": "x"}), "renew"),
    "Helm's record": (secret("store", "sh.helm.release.v1.shop.v1"), "Helm's record"),
    "a part of a release": (annotated(SHOP, RELEASE), "the Helm release store/shop"),
    "one of Flux's": (labelled(SHOP, {"kustomize.toolkit.fluxcd.io/name": "apps"}), "Flux or Argo CD"),
    "another hub's copy": (
        annotated(labelled(SHOP, {marks.HUB: "other"}), {marks.TEMPLATE_UID: "1"}),
        "a copy of the hub other",
    ),
    "the agent's credentials": (secret("navarch-system"), "reserved"),
}


@pytest.mark.parametrize(("obj", "words"), EXCLUDED.values(), ids=EXCLUDED)
def test_an_object_stays_the_members(obj, words):
    assert words in exclusion(obj, include_managed=False).message


def test_a_release_can_be_asked_for_and_helms_label_alone_is_no_release():
    assert exclusion(annotated(SHOP, RELEASE), include_managed=True) is None
    assert exclusion(labelled(SHOP, {"app.kubernetes.io/managed-by": "Helm"}), include_managed=False) is None


def test_a_part_of_a_helm_chart_is_never_promoted():
    chart = Key("apps.clusternet.io", "HelmChart", "add-ons", "shop")
    why = exclusion(annotated(SHOP, RELEASE), include_managed=True, chart=chart)
    assert why.message.startswith("it is part of HelmChart add-ons/shop")


def test_a_namespace_has_by_products():
    store = deployment("store", "db", volumeClaimTemplates=[{"metadata": {"name": "data"}}]) | {
        "kind": "StatefulSet"
    }
    claims = [resource("v1", "PersistentVolumeClaim", name, "store") for name in ("data-db-0", "data-db-old")]
    services = [service("store", "web"), service("store", "manual", selector=None)]
    endpoints = [resource("v1", "Endpoints", name, "store") for name in ("web", "manual")]
    done = job("store", "done") | {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}
    found = by_products([store, *claims, *services, *endpoints, done, job("store")])
    assert {key.name for key in found} == {"data-db-0", "web", "done"}


def promoted(live, **options):
    return template_of(live, Interpreters().get(Key.of(live).group_kind), **options)


def test_a_template_has_nothing_that_its_member_chose():
    port = {'k:{"port":80,"protocol":"TCP"}': {"f:port": {}}}
    allocated = service(
        "store", type="NodePort", clusterIP="10.0.0.9", ports=[{"port": 80, "nodePort": 31000}]
    )
    managed = [{"manager": "kubectl", "fieldsV1": {"f:spec": {"f:ports": port}}}]
    spec = promoted(with_metadata(allocated, managedFields=managed, uid="1"))["spec"]
    assert spec == {"selector": {"app": "shop"}, "ports": [{"port": 80}], "type": "NodePort"}

    claim = resource("v1", "PersistentVolumeClaim", "data", "store", spec={"volumeName": "pvc-1"})
    bound = promoted(annotated(claim, {"pv.kubernetes.io/bound-by-controller": "yes"}))
    assert (bound["spec"], bound["metadata"]) == ({}, {"name": "data", "namespace": "store"})
    assert "nodeName" not in promoted(pod("store", nodeName="node-1"))["spec"]
    assert promoted(annotated(SHOP, RELEASE)) == SHOP
    assert promoted(SHOP, is_autoscaled=True) == labelled(SHOP, {marks.RETAIN_REPLICAS: "true"})


def binding_to(role, kind, **subject):
    reference = dict(zip(("kind", "name"), role.split("/"), strict=True))
    subjects = [{"kind": kind, "name": "app", **subject}]
    return resource(RBAC, "RoleBinding", "grant", "store", roleRef=reference, subjects=subjects)


WRAPPED = {
    "a workload": (SHOP, False),
    "one in kube-system": (deployment("kube-system"), True),
    "an account's own Role": (binding_to("Role/reader", "ServiceAccount", namespace="store"), False),
    "an account's view": (binding_to("ClusterRole/view", "ServiceAccount"), False),
    "a role that only the member has": (binding_to("ClusterRole/scc", "ServiceAccount"), True),
    "a grant to people": (binding_to("ClusterRole/admin", "Group"), True),
    "a grant to another namespace": (binding_to("Role/reader", "ServiceAccount", namespace="bank"), True),
    "a webhook": (
        resource("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "x", webhooks=[]),
        True,
    ),
}


@pytest.mark.parametrize(("template", "is_wrapped"), WRAPPED.values(), ids=WRAPPED)
def test_what_would_act_on_the_hub_gets_an_envelope(template, is_wrapped):
    assert needs_envelope(template, {Key(RBAC.partition("/")[0], "Role", "store", "reader")}) is is_wrapped


def test_a_teams_policy_holds_no_limit():
    assert needs_cluster_policy(resource("v1", "LimitRange", "limits", "store"))
    assert not needs_cluster_policy(SHOP)


def test_the_policy_comes_before_those_that_also_select():
    def spec_beside(*others):
        return policy_for(Key("", "", "store", "mine"), [SHOP], "east", others, with_dependencies=False)[
            "spec"
        ]

    assert "priority" not in spec_beside(wildcard_policy("store", labels={"no": "match"}, priority=9))
    spec = spec_beside(wildcard_policy("store", priority=9))
    assert (spec["priority"], spec["preemption"]) == (10, "Always")


def test_a_policy_gains_only_the_selectors_that_it_lacks_up_to_its_limit():
    policy = policy_for(Key("", "", "store", "mine"), [SHOP], "east", (), with_dependencies=False)
    assert selecting(policy, [SHOP]) == policy
    assert len(selecting(policy, [SHOP, SETTINGS])["spec"]["resourceSelectors"]) == 2
    with pytest.raises(NavarchError, match="at most 2000"):
        selecting(policy, [config_map("store", f"c{number}") for number in range(2000)])


def change(obj, action="update", cluster="east", **details):
    return Change.of(cluster, action, obj["apiVersion"], Key.of(obj), **details)


UNSCHEDULED = Unscheduled(
    kind="Deployment", namespace="store", name="shop", reason="NoClusterFit", message=""
)
EFFECTS = {
    "an adoption": ({"changes": [change(SHOP, diff="+ a label")]}, False, False),
    "the namespace going everywhere": (
        {"changes": [change(namespace_named("store"), "create", "west")]},
        False,
        False,
    ),
    "a copy elsewhere": ({"changes": [change(SHOP, "create", "west")]}, True, False),
    "a restart": ({"changes": [change(SHOP, restarts=True)]}, True, False),
    "other replicas": ({"changes": [change(SHOP, replicas=Replicas(3, 1))]}, True, False),
    "the hub's own form of an object": ({"changes": [change(SETTINGS, diff="+ other")]}, True, False),
    "a conflict": ({"held": [change(SHOP, waits="conflict")]}, True, True),
    "a cluster that is not open": ({"unscheduled": [UNSCHEDULED]}, True, True),
}


@pytest.mark.parametrize(("effects", "stops", "stops_overwrite"), EFFECTS.values(), ids=EFFECTS)
def test_what_stops_a_promotion(effects, stops, stops_overwrite):
    promotion = Promotion(
        stored=[SHOP], effects=Plan(**{"changes": [], "held": [], "warnings": []} | effects)
    )
    found = [any(objections(promotion, "east", overwrite=overwrite)) for overwrite in (False, True)]
    assert found == [stops, stops_overwrite]
