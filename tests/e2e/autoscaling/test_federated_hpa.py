"""A FederatedHPA on members that serve the metrics APIs. The third has an agent."""

import json
import time

import pytest

from navarch.api.autoscaling.federated_hpa import FederatedHPA
from navarch.api.model import load
from tests.support.copies import existing, shares
from tests.support.envelopes import envelope
from tests.support.federated_hpas import (
    ACCEPTED,
    AT_ONCE,
    REFUSED,
    average,
    external,
    federated_hpa,
    of_container,
    of_object,
    of_pods,
    of_resource,
    total,
    utilization,
)
from tests.support.manifests import (
    annotated,
    condition_of,
    deployment,
    labelled,
    namespace_named,
    pod,
    pod_template,
    propagation_policy,
    resource,
    unique,
)
from tests.support.namespaces import new_namespace
from tests.support.planning import plan
from tests.support.server import Refused
from tests.support.waits import becomes, eventually

SIMULATED, RBAC = "simulated.navarch.io", "rbac.authorization.k8s.io"
EVEN = {"member1": 1, "member3": 1}


def hurried(hub, scalers, probe):
    """The probe. Any change to an autoscaler makes it pass at once, and not within 15 seconds."""
    due = 0.0

    def hurry():
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + 1
            for scaler in scalers:
                hub.patch(scaler, {"metadata": {"annotations": {"hurried": unique("at")}}})
        return probe()

    return hurry


def reason(hub, scaler, type_):
    return condition_of(hub.get(scaler), type_)["reason"]


def loaded_pod(namespace, app, number, load):
    """It has a native sidecar. With no load, it is never scheduled."""
    sized = {"image": "shop:1", "resources": {"requests": {"cpu": "10m", "memory": "10Mi"}}}
    made = pod(
        namespace,
        f"{app}-{number}",
        containers=[{"name": "main", **sized}],
        initContainers=[{"name": "proxy", "restartPolicy": "Always", **sized}],
        **({"nodeName": "simulated"} if load else {"nodeSelector": {"no": "node"}}),
    )
    uses = {f"{SIMULATED}/{name}": amount for name, amount in (load or {}).items()}
    return annotated(labelled(made, {"app": app}), uses)


def without_pods(namespace, name, app):
    """Its own pods are refused, so the load stays as it is whatever the replicas."""
    pods = {
        "selector": {"matchLabels": {"app": app}},
        "template": pod_template(app, serviceAccountName="none"),
    }
    return deployment(namespace, name, replicas=4, **pods)


def memory(*amounts):
    return [{"memory": amount} if amount else None for amount in amounts]


LOADS = {
    "cpu": (of_resource("cpu", utilization(60)), [{"cpu": f"{n}m"} for n in (14, 18, 22, 30)], 7),
    "tolerated": (of_resource("memory", utilization(50)), memory("9Mi", "10Mi", "12Mi", "12Mi"), 4),
    "pending": (of_resource("memory", average("10Mi")), memory("30Mi", "20Mi", "35Mi", None), 9),
    "unsampled": (of_resource("memory", utilization(80)), memory("2Mi", "2Mi", "2Mi", "none"), 2),
    "container": (of_container("main", "memory", average("4Mi")), memory("8Mi", "8Mi", "12Mi", "16Mi"), 6),
    "pods": (of_pods("rps", average(10)), [{"metrics": f"rps={n}"} for n in (10, 20, 30, 45)], 11),
    "object": (of_object("hits", total(80)), memory(*["1Mi"] * 4), 10),
    "external": (external("queue", average(7), {"matchLabels": {"of": "a"}}), memory(*["1Mi"] * 4), 5),
}
EXPECTED = {app: replicas for app, (*_, replicas) in LOADS.items()}


@pytest.fixture(scope="module")
def same_load(hub, members):
    with new_namespace(hub, members, "load") as namespace:
        yield spread_load(hub, members, namespace)


def spread_load(hub, members, namespace):
    """member2 has four pods and an HPA. The other two have half of each load, under the same pod names."""
    for member, hits in zip(members, (120, 200, 80), strict=True):
        metrics = {
            "metrics": f"services/web/hits={hits}",
            "external-metrics": "queue{of=a}=30 queue{of=b}=99",
        }
        annotations = {f"{SIMULATED}/{name}": values for name, values in metrics.items()}
        member.patch(namespace_named(namespace), {"metadata": {"annotations": annotations}})
        member.wait_for(resource("v1", "ServiceAccount", "default", namespace))
    targets, scalers = {}, []
    for app, (metric, loads, _) in LOADS.items():
        for member, part in zip(members, (loads[:2], loads, loads[2:]), strict=True):
            member.create(*(loaded_pod(namespace, app, number, load) for number, load in enumerate(part)))
        target = targets[app] = without_pods(namespace, app, app)
        scalers.append(scaler := federated_hpa(target, metric, behavior=AT_ONCE))
        members[1].create(
            target, scaler | {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
        )
        hub.create(target, propagation_policy(target, weights=EVEN), scaler)
    return targets, scalers


def counts(server, targets):
    return {app: server.get(target)["spec"]["replicas"] for app, target in targets.items()}


def test_every_type_of_metric_is_read_from_all_members(hub, same_load):
    targets, scalers = same_load
    becomes(hurried(hub, scalers, lambda: counts(hub, targets)), EXPECTED)


def test_a_wrapped_workload_is_scaled_and_never_down_on_partial_metrics(fleet, hub, members, namespace):
    template = pod_template("shop")
    template["metadata"]["annotations"] = {f"{SIMULATED}/memory": "200Mi"}
    shop = deployment(namespace, replicas=2, template=template)
    scaler = federated_hpa(shop, of_resource("memory", average("100Mi")), maxReplicas=4, behavior=AT_ONCE)

    def set_use(member, amount):
        for running in member.list(pod(namespace)):
            change = {"metadata": {"annotations": {f"{SIMULATED}/memory": amount}}}
            member.patch(pod(namespace, running["metadata"]["name"]), change)

    def ready_pods():
        return [member.get(shop)["status"]["readyReplicas"] for member in (members[0], members[2])]

    with existing(hub, wrapped := envelope(shop)):
        hub.create(propagation_policy(shop, weights=EVEN), scaler)
        becomes(hurried(hub, [scaler], ready_pods), [2, 2])
        becomes(lambda: reason(hub, scaler, "ScalingLimited"), "TooManyReplicas")
        owned = {
            entry["manager"]: entry["fieldsV1"] for entry in hub.get(wrapped)["metadata"]["managedFields"]
        }
        assert list(owned["navarch-autoscaler"]) == ["f:metadata"]

        set_use(members[2], "none")
        set_use(members[0], "1Mi")
        becomes(hurried(hub, [scaler], lambda: reason(hub, scaler, "ScalingLimited")), "PartialMetrics")
        assert shares(members, shop) == {"member1": 2, "member3": 2}
        explained = fleet.navarch("explain", "fhpa/shop", "-n", namespace).stdout
        assert "does not scale down without metrics from member3: it has no sample of any pod" in explained
        assert "some metrics are missing, so the count is 4" in explained
        row = json.loads(fleet.navarch("status", "-n", namespace, "-o", "json").stdout)["autoscalers"][0]
        assert [problem["reason"] for problem in row["problems"]] == ["ClustersNotAnswering"]

        hub.patch(scaler, {"spec": {"minReplicas": 2}})
        set_use(members[2], "1Mi")
        becomes(hurried(hub, [scaler], lambda: shares(members, shop)), {"member1": 1, "member3": 1})

        hub.delete(scaler)
        hub.patch(wrapped, {"spec": {"object": {"spec": {"replicas": 6}}}})
        becomes(lambda: shares(members, shop), {"member1": 3, "member3": 3})
        becomes(lambda: "navarch.io/scaled" in hub.get(wrapped)["metadata"]["annotations"], False)


def test_a_plan_warns_of_a_file_that_undoes_a_scale_and_two_autoscalers_stop(hub, namespace):
    shop = deployment(namespace)
    first, second = (federated_hpa(shop, name=name, minReplicas=3) for name in ("first", "second"))
    hub.apply(shop)
    hub.create(propagation_policy(shop, clusters=["member1"]), first)
    becomes(lambda: hub.get(shop)["spec"]["replicas"], 3)
    assert "this sets its replicas from 3 to 1, until FederatedHPA" in str(plan(hub, shop).warnings)
    del shop["spec"]["replicas"]
    assert hub.apply(shop)["spec"]["replicas"] == 3
    hub.create(second)
    becomes(lambda: [reason(hub, it, "ScalingActive") for it in (first, second)], ["AmbiguousSelector"] * 2)


@pytest.mark.parametrize("manifest", ACCEPTED.values(), ids=ACCEPTED)
def test_accepted(hub, manifest):
    assert load(FederatedHPA, hub.create(manifest, dryRun="All", fieldValidation="Strict")).spec.metrics


@pytest.mark.parametrize(("manifest", "words"), REFUSED.values(), ids=REFUSED)
def test_refused(hub, manifest, words):
    with pytest.raises(Refused) as refusal:
        hub.create(manifest, dryRun="All")
    assert words in str(refusal.value)
    assert "evaluating rule" not in str(refusal.value)


def test_it_lends_its_author_no_rights(hub, namespace):
    rules = [
        {"apiGroups": ["autoscaling.karmada.io"], "resources": ["federatedhpas"], "verbs": ["create"]},
        {
            "apiGroups": ["apps"],
            "resources": ["deployments/scale"],
            "verbs": ["update"],
            "resourceNames": ["shop"],
        },
    ]
    grant = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": "scaler"},
        "subjects": [{"kind": "User", "name": "ann"}],
    }
    hub.create(
        resource(f"{RBAC}/v1", "Role", "scaler", namespace, rules=rules),
        resource(f"{RBAC}/v1", "RoleBinding", "scaler", namespace, **grant),
    )

    def refusal(manifest):
        try:
            path = hub.collection_path(manifest)
            hub.request("POST", path, manifest, headers={"Impersonate-User": "ann"}, dryRun="All")
        except Refused as refused:
            return str(refused)
        return ""

    shop, other = deployment(namespace), {"apiVersion": "v1", "kind": "Namespace", "name": "kube-system"}
    becomes(lambda: refusal(federated_hpa(shop)), "")
    assert "you may not update deployments/scale" in refusal(federated_hpa(deployment(namespace, "cart")))
    assert "custom and external metrics" in refusal(federated_hpa(shop, external("queue", total(1))))
    with pytest.raises(Refused, match="must be the autoscaler's own"):
        hub.create(federated_hpa(shop, of_object("hits", total(1), other)), dryRun="All")

    hub.create(scaler := federated_hpa(shop, minReplicas=2))
    with existing(hub, wrapped := envelope(shop)):
        refused = hurried(hub, [scaler], lambda: reason(hub, scaler, "AbleToScale"))
        becomes(refused, "FailedUpdateScale")
        hub.patch(wrapped, {"metadata": {"annotations": {"navarch.io/scalable": "true"}}})
        eventually(
            hurried(hub, [scaler], lambda: hub.get(wrapped)["metadata"]["annotations"]["navarch.io/scaled"])
        )


def test_a_members_own_hpa_agrees_on_the_same_load(hub, members, same_load):
    """It comes last, since kube-controller-manager first looks at an HPA after 15 seconds."""
    targets, _ = same_load
    becomes(lambda: [counts(server, targets) for server in (members[1], hub)], [EXPECTED, EXPECTED])
