"""Small valid manifests. Further keyword arguments are fields of the spec, spelled as in YAML."""

import secrets

POLICY_API = "policy.karmada.io/v1alpha1"


def unique(prefix):
    return f"{prefix}-{secrets.token_hex(4)}"


def resource(api_version, kind, name, namespace=None, *, labels=None, annotations=None, **fields):
    metadata = _present(name=name, namespace=namespace, labels=labels, annotations=annotations)
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def labelled(manifest, labels):
    return _with_metadata(manifest, "labels", labels)


def annotated(manifest, annotations):
    return _with_metadata(manifest, "annotations", annotations)


def namespace_named(name):
    return resource("v1", "Namespace", name)


def config_map(namespace, name="config", data=None):
    return resource("v1", "ConfigMap", name, namespace, data=data or {"greeting": "hello"})


def secret(namespace, name="credentials", data=None):
    return resource("v1", "Secret", name, namespace, stringData=data or {"password": "open sesame"})


def service(namespace, name="shop", **spec):
    spec = {"selector": {"app": name}, "ports": [{"port": 80}], **spec}
    return resource("v1", "Service", name, namespace, spec=spec)


def pod_template(app, image="shop:1", **spec):
    spec = {"containers": [{"name": "main", "image": image}], **spec}
    return {"metadata": {"labels": {"app": app}}, "spec": spec}


def pod(namespace, name="shop", *, image="shop:1", **spec):
    return resource("v1", "Pod", name, namespace, spec=pod_template(name, image, **spec)["spec"])


def deployment(namespace, name="shop", *, replicas=1, image="shop:1", **spec):
    pods = {"selector": {"matchLabels": {"app": name}}, "template": pod_template(name, image)}
    return resource("apps/v1", "Deployment", name, namespace, spec={"replicas": replicas, **pods, **spec})


def job(namespace, name="report", *, image="report:1", **spec):
    spec = {"template": pod_template(name, image, restartPolicy="Never"), **spec}
    return resource("batch/v1", "Job", name, namespace, spec=spec)


def autoscaler(target):
    metadata = target["metadata"]
    reference = {"apiVersion": target["apiVersion"], "kind": target["kind"], "name": metadata["name"]}
    spec = {"scaleTargetRef": reference, "maxReplicas": 8}
    return resource(
        "autoscaling/v2", "HorizontalPodAutoscaler", metadata["name"], metadata["namespace"], spec=spec
    )


def custom_resource_definition(group, kind, *, scope="Namespaced", versions=("v1",)):
    """A kind that takes any fields. The first version is stored."""
    plural = f"{kind.lower()}s"
    each_version = {
        "served": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    }
    spec = {
        "group": group,
        "names": {"kind": kind, "plural": plural},
        "scope": scope,
        "versions": [
            {"name": name, "storage": not index, **each_version} for index, name in enumerate(versions)
        ],
    }
    return resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)


def cluster(name):
    return resource("cluster.karmada.io/v1alpha1", "Cluster", name)


def binding_of(template):
    metadata = template["metadata"]
    kind = "ResourceBinding" if "namespace" in metadata else "ClusterResourceBinding"
    name = f"{metadata['name'].replace(':', '.')}-{template['kind']}".lower()
    return resource("work.karmada.io/v1alpha2", kind, name, metadata.get("namespace"))


def placement(clusters=None, weights=None):
    """A copy on each of the named clusters (or on all), or replicas divided by `{cluster: weight}`."""
    names = clusters or weights
    return _present(
        clusterAffinity=names and {"clusterNames": list(names)},
        replicaScheduling=weights and _divided(weights),
    )


def propagation_policy(*templates, name=None, clusters=None, weights=None, **spec):
    """Selects the templates by name. It is cluster-scoped if the first of them is."""
    return _policy("PropagationPolicy", templates, name, {"placement": placement(clusters, weights), **spec})


def override_policy(*templates, name=None, clusters=None, **overriders):
    rule = _present(targetCluster=clusters and {"clusterNames": list(clusters)}, overriders=overriders)
    return _policy("OverridePolicy", templates, name, {"overrideRules": [rule]})


def condition_of(obj, type_):
    """Raises KeyError while there is none, which a wait takes for "not yet"."""
    return {each["type"]: each for each in obj["status"]["conditions"]}[type_]


def _policy(kind, templates, name, spec):
    first = templates[0]["metadata"]
    selectors = [
        {"apiVersion": each["apiVersion"], "kind": each["kind"], "name": each["metadata"]["name"]}
        for each in templates
    ]
    scoped_kind = kind if "namespace" in first else f"Cluster{kind}"
    spec = {"resourceSelectors": selectors, **spec}
    return resource(POLICY_API, scoped_kind, name or unique("policy"), first.get("namespace"), spec=spec)


def _divided(weights):
    shares = [{"targetCluster": {"clusterNames": [name]}, "weight": each} for name, each in weights.items()]
    return {
        "replicaSchedulingType": "Divided",
        "replicaDivisionPreference": "Weighted",
        "weightPreference": {"staticWeightList": shares},
    }


def _with_metadata(manifest, field, entries):
    metadata = manifest["metadata"]
    return {**manifest, "metadata": {**metadata, field: {**metadata.get(field, {}), **entries}}}


def _present(**fields):
    return {name: value for name, value in fields.items() if value is not None}
