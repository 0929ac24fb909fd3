"""In a bulk delivery the copies go out before their templates are marked."""

import pytest

from navarch.api import marks
from navarch.dialects.late_marks import as_marked
from navarch.hub.state.pacing import BULK_THRESHOLD
from tests.support.copies import wait_applied
from tests.support.manifests import config_map, deployment, job, propagation_policy, resource, unique
from tests.support.server import Refused
from tests.support.waits import becomes, eventually

ADMISSION = "admissionregistration.k8s.io/v1"


@pytest.mark.parametrize("make", [deployment, job, config_map])
def test_a_template_is_rendered_as_the_api_server_will_store_it(hub, namespace, make):
    hub.create(template := make(namespace))
    patch = {"metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}}}
    expected, stored = as_marked(hub.get(template), patch), hub.patch(template, patch)
    for field in ("generation", "labels", "annotations"):
        assert expected["metadata"].get(field) == stored["metadata"].get(field)


def deliver_in_bulk(hub, member, namespace):
    templates = [deployment(namespace, f"shop-{n}", replicas=0) for n in range(BULK_THRESHOLD + 8)]
    hub.create(*templates)
    # Released copies are no business of the brake's when the namespace goes.
    hub.create(propagation_policy(*templates, clusters=[member.name], preserveResourcesOnDeletion=True))
    for template in templates:
        wait_applied(hub, template)
    return templates


def generations(hub, member, like):
    """For each template: its generation, the one that its status observes, and the one on its copy."""
    carried = {copy["metadata"]["name"]: copy["metadata"]["annotations"] for copy in member.list(like)}
    return {
        (
            template["metadata"]["generation"],
            template["status"]["observedGeneration"],
            int(carried[template["metadata"]["name"]][marks.TEMPLATE_GENERATION]),
        )
        for template in hub.list(like)
    }


def test_every_template_gets_its_marks_and_no_copy_is_written_twice(hub, members, namespace):
    member = members[0]
    like, *_ = deliver_in_bulk(hub, member, namespace)
    becomes(lambda: generations(hub, member, like), {(2, 2, 2)})
    assert all(marks.POLICY_ID in template["metadata"]["labels"] for template in hub.list(like))
    assert {copy["metadata"]["generation"] for copy in member.list(like)} == {1}


def test_copies_that_are_ahead_of_marks_which_never_come_are_no_sign_of_a_restore(hub, members, namespace):
    name, member = unique("no-edits"), members[0]
    rule = {
        "apiGroups": ["apps"],
        "apiVersions": ["*"],
        "operations": ["UPDATE"],
        "resources": ["deployments"],
    }
    expression = f"request.namespace != '{namespace}'"
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]}
    guard = (
        resource(ADMISSION, "ValidatingAdmissionPolicy", name, spec=spec),
        resource(
            ADMISSION,
            "ValidatingAdmissionPolicyBinding",
            name,
            spec={"policyName": name, "validationActions": ["Deny"]},
        ),
    )
    hub.create(*guard, probe := deployment(namespace, "probe", replicas=0))

    def is_enforced():
        try:
            hub.patch(probe, {"metadata": {"labels": {"try": unique("try")}}})
        except Refused:
            return True
        return False

    try:
        eventually(is_enforced)
        hub.delete(probe)
        like, *_ = deliver_in_bulk(hub, member, namespace)
        becomes(lambda: generations(hub, member, like), {(1, 1, 1)})
    finally:
        hub.delete(*guard)
