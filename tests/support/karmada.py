"""What Karmada v1.18 is documented to store, and to leave on a member. No Karmada runs in these tests."""

from tests.support.manifests import annotated, binding_of, custom_resource_definition, labelled, resource
from tests.support.waits import eventually

MANAGER = "karmada-controller-manager"
_CLAIM = {"propagationpolicy.karmada.io/permanent-id": "7a1f3c52-0000-4000-8000-000000000003"}


def as_karmada_sends(template, cluster):
    metadata = template["metadata"]
    labels = {
        "karmada.io/managed": "true",
        "work.karmada.io/permanent-id": "7a1f3c52-0000-4000-8000-000000000001",
        "resourcebinding.karmada.io/permanent-id": "7a1f3c52-0000-4000-8000-000000000002",
        **_CLAIM,
    }
    annotations = {
        "work.karmada.io/name": f"{metadata['name']}-687f7fb96f",
        "work.karmada.io/namespace": f"karmada-es-{cluster}",
        "work.karmada.io/conflict-resolution": "abort",
        "resourcetemplate.karmada.io/uid": "7a1f3c52-0000-4000-8000-000000000004",
        "resourcetemplate.karmada.io/generation": "7",
    }
    copy = annotated(labelled(template, labels), annotations)
    listings = {f"resourcetemplate.karmada.io/managed-{part}": part for part in ("labels", "annotations")}
    copy = annotated(copy, dict.fromkeys(listings, ""))
    return annotated(copy, {key: ",".join(sorted(copy["metadata"][part])) for key, part in listings.items()})


def deliver(member, *templates):
    """Karmada creates and replaces whole objects, and does not use server-side apply."""
    return member.create(*(as_karmada_sends(each, member.name) for each in templates), fieldManager=MANAGER)


def rights_of(account, namespace="karmada-cluster"):
    """The binding that `karmadactl join` makes, or with another account, that of the agent."""
    return resource(
        "rbac.authorization.k8s.io/v1",
        "ClusterRoleBinding",
        f"karmada-controller-manager:{account}",
        roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        subjects=[{"kind": "ServiceAccount", "namespace": namespace, "name": account}],
    )


def marks_left(copy):
    """Of those that Navarch does not write too."""
    keys = {*copy["metadata"].get("labels", ()), *copy["metadata"].get("annotations", ())}
    theirs = ("work.karmada.io/", "resourcetemplate.karmada.io/managed-")
    return {key for key in keys if key.startswith(theirs)} - {"work.karmada.io/conflict-resolution"}


def install_apis(server):
    """Enough of Karmada's kinds for an API server to stand in for its own."""
    for group, kind, plural, scope, version in (
        ("policy", "PropagationPolicy", "propagationpolicies", "Namespaced", "v1alpha1"),
        ("work", "ResourceBinding", "resourcebindings", "Namespaced", "v1alpha2"),
        ("work", "ClusterResourceBinding", "clusterresourcebindings", "Cluster", "v1alpha2"),
        ("remedy", "Remedy", "remedies", "Cluster", "v1alpha1"),
    ):
        crd = custom_resource_definition(f"{group}.karmada.io", kind, scope=scope, versions=(version,))
        crd["metadata"]["name"], crd["spec"]["names"]["plural"] = f"{plural}.{group}.karmada.io", plural
        server.create(crd)
        eventually(lambda: server.serves(f"{group}.karmada.io/{version}", kind))  # noqa: B023


def store(server, template, policy):
    """As Karmada keeps a placed template: claimed and bound, with the defaults of its webhook."""
    names = {
        f"propagationpolicy.karmada.io/{part}": policy["metadata"][part] for part in ("name", "namespace")
    }
    stored = labelled(policy, _CLAIM)
    stored["metadata"]["finalizers"] = ["karmada.io/propagation-policy-controller"]
    defaults = {"conflictResolution": "Abort", "preemption": "Never", "schedulerName": "default-scheduler"}
    reference = {"apiVersion": template["apiVersion"], "kind": template["kind"], **template["metadata"]}
    server.create(
        stored | {"spec": defaults | policy["spec"]},
        annotated(labelled(template, _CLAIM), names),
        binding_of(template) | {"spec": {"resource": reference}},
    )
