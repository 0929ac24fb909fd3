"""FederatedHPA manifests, their metrics, and ones that the hub must refuse."""

from tests.support.manifests import deployment, resource

AT_ONCE = {
    direction: {
        "stabilizationWindowSeconds": 0,
        "policies": [{"type": "Pods", "value": 1000, "periodSeconds": 1}],
    }
    for direction in ("scaleUp", "scaleDown")
}
"""A behavior that limits nothing."""
SERVICE = {"apiVersion": "v1", "kind": "Service", "name": "web"}


def federated_hpa(target, *metrics, name=None, **spec):
    metadata = target["metadata"]
    reference = {"apiVersion": target["apiVersion"], "kind": target["kind"], "name": metadata["name"]}
    spec = {"scaleTargetRef": reference, "maxReplicas": 100, **spec}
    spec |= {"metrics": list(metrics)} if metrics else {}
    name, namespace = name or metadata["name"], metadata["namespace"]
    return resource("autoscaling.karmada.io/v1alpha1", "FederatedHPA", name, namespace, spec=spec)


def utilization(percent):
    return {"type": "Utilization", "averageUtilization": percent}


def average(amount):
    return {"type": "AverageValue", "averageValue": amount}


def total(amount):
    return {"type": "Value", "value": amount}


def of_resource(name, target):
    return {"type": "Resource", "resource": {"name": name, "target": target}}


def of_container(container, name, target):
    source = {"container": container, "name": name, "target": target}
    return {"type": "ContainerResource", "containerResource": source}


def of_pods(name, target, **metric):
    return {"type": "Pods", "pods": {"metric": {"name": name, **metric}, "target": target}}


def of_object(name, target, described=SERVICE, **source):
    source = {"describedObject": described, "metric": {"name": name}, "target": target, **source}
    return {"type": "Object", "object": source}


def external(name, target, selector=None, **source):
    metric = {"name": name} | ({"selector": selector} if selector else {})
    return {"type": "External", "external": {"metric": metric, "target": target, **source}}


_WEB, _CPU = deployment("default", "web"), of_resource("cpu", utilization(50))
_REFERENCE = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}


def _with(*metrics, **spec):
    return federated_hpa(_WEB, *metrics, **spec)


def _down(**rules):
    return _with(behavior={"scaleDown": rules})


def _policy(**fields):
    return _down(policies=[{"type": "Pods", "value": 1, "periodSeconds": 60} | fields])


ACCEPTED = {
    "every type": _with(
        _CPU,
        of_container("main", "memory", average("1Gi")),
        of_pods("rps", average("0.5"), selector={"matchLabels": {"verb": "GET"}}),
        of_object("hits", total(10), aggregation="Max"),
        external("pubsub.example.com|backlog", average("1e3"), aggregation="Sum"),
    ),
    "a type that disagrees with its value": _with(of_pods("rps", {"type": "Value", "averageValue": "700m"})),
    "a tolerance as a number": _down(tolerance=0.05),
    "a tolerance as a quantity": _down(tolerance="50m"),
    "no tolerance at all": _down(tolerance=0),
    "equal bounds": _with(minReplicas=100),
}
REFUSED = {
    "no apiVersion": (_with(scaleTargetRef={"kind": "Deployment", "name": "web"}), "apiVersion"),
    "a kind with a slash": (_with(scaleTargetRef=_REFERENCE | {"kind": "a/b"}), "scaleTargetRef.kind"),
    "a name that is a path": (_with(scaleTargetRef=_REFERENCE | {"name": ".."}), "scaleTargetRef.name"),
    "a minimum of zero": (_with(minReplicas=0), "minReplicas"),
    "a maximum below the minimum": (_with(minReplicas=3, maxReplicas=2), "maxReplicas"),
    "an unknown type": (_with({"type": "Queue"}), "metrics[0].type"),
    "a type without its source": (_with({"type": "Pods"}), "pods must be set"),
    "a second source": (_with(of_pods("rps", average(1)) | _CPU), "pods must be set if type is Pods"),
    "a resource with no value": (_with(of_resource("cpu", {"type": "Utilization"})), "resource.target"),
    "a resource with two": (_with(of_resource("cpu", utilization(5) | average(1))), "resource.target"),
    "a resource with a total": (_with(of_resource("cpu", total(1))), "resource.target"),
    "a container's name": (_with(of_container("Main", "cpu", average(1))), "containerResource.container"),
    "pods with a total": (_with(of_pods("rps", total(1))), "needs averageValue"),
    "an object's utilization": (_with(of_object("hits", utilization(5))), "object.target"),
    "all objects": (_with(of_object("hits", total(1), SERVICE | {"name": "*"})), "describedObject.name"),
    "a metric that is a path": (_with(external("../secrets", total(1))), "external.metric.name"),
    "an external with two": (_with(external("queue", total(1) | average(1))), "external.target"),
    "an unknown target": (_with(of_resource("cpu", average(1) | {"type": "Sum"})), "target.type"),
    "a value of zero": (_with(external("queue", total(0))), "target.value"),
    "a quantity of zero": (_with(of_pods("rps", average("0.0Mi"))), "target.averageValue"),
    "no quantity": (_with(of_pods("rps", average("fast"))), "target.averageValue"),
    "no percent": (_with(of_resource("cpu", utilization(0))), "averageUtilization"),
    "a long window": (_down(stabilizationWindowSeconds=3601), "stabilizationWindowSeconds"),
    "an unknown choice": (_down(selectPolicy="Any"), "selectPolicy"),
    "no policies": (_down(policies=[]), "policies"),
    "a policy of an unknown type": (_policy(type="Nodes"), "policies[0].type"),
    "a policy of zero": (_policy(value=0), "policies[0].value"),
    "a long period": (_policy(periodSeconds=1801), "periodSeconds"),
    "a negative tolerance": (_down(tolerance=-0.1), "tolerance"),
    "a tolerance in percent": (_down(tolerance="5%"), "tolerance"),
    "a tolerance that is no amount": (_down(tolerance=True), "tolerance"),
}
"""Each with words that the refusal must have."""
