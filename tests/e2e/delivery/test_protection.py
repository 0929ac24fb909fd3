"""Deleting a CRD does not get round the deletion protection of its objects."""

from tests.support.copies import existing, wait_applied
from tests.support.manifests import custom_resource_definition, propagation_policy, resource, unique
from tests.support.waits import becomes, eventually

PROTECTION, ANNOTATION = "resourcetemplate.karmada.io/deletion-protected", "navarch.io/protected-object"


def test_a_crd_cannot_be_deleted_while_one_of_its_objects_is_protected(hub, members, namespace):
    group = f"{unique('vault')}.example"
    definition, member = custom_resource_definition(group, "Safe"), members[0]
    safe = resource(f"{group}/v1", "Safe", "gold", namespace, labels={PROTECTION: "Always"})

    def annotation(server):
        return server.get(definition)["metadata"].get("annotations", {}).get(ANNOTATION)

    with existing(hub, definition, propagation_policy(definition, clusters=[member.name])):
        wait_applied(hub, definition)
        hub.create(safe)
        try:
            becomes(lambda: annotation(hub), f"{namespace}/gold")
            refused = hub.kubectl("delete", "crd", definition["metadata"]["name"])
            assert f"its object {namespace}/gold is protected from deletion" in refused.stderr
            hub.patch(definition, {"metadata": {"annotations": {ANNOTATION: None, "edited": "yes"}}})
            becomes(lambda: annotation(hub), f"{namespace}/gold")
            eventually(lambda: member.get(definition)["metadata"]["annotations"]["edited"])
            assert annotation(member) is None
        finally:
            hub.patch(safe, {"metadata": {"labels": {PROTECTION: None}}})
            becomes(lambda: annotation(hub), None)
    hub.wait_gone(definition)
