"""What Karmada v1.18 is documented to leave on a member. No Karmada runs in these tests."""

from tests.support.manifests import annotated, labelled, resource

MANAGER = "karmada-controller-manager"


def as_karmada_sends(template, cluster):
    metadata = template["metadata"]
    labels = {
        "karmada.io/managed": "true",
        "work.karmada.io/permanent-id": "7a1f3c52-0000-4000-8000-000000000001",
        "resourcebinding.karmada.io/permanent-id": "7a1f3c52-0000-4000-8000-000000000002",
        "propagationpolicy.karmada.io/permanent-id": "7a1f3c52-0000-4000-8000-000000000003",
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
