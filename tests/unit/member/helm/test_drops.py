"""What an edit counts as taking out of a release."""

import pytest

from navarch.member.helm.drops import removed_objects, size_of
from navarch.member.helm.history import objects_in
from tests.support.manifests import annotated, config_map, deployment, resource
from tests.support.stateful import volume_claim

SHOP, SETTINGS, CLAIM = deployment("team"), config_map("team"), volume_claim("team")
CASES = {
    "an object that changes": ([SHOP], [deployment("team", replicas=0)], True, (0, 0)),
    "a workload and its settings": ([SHOP, SETTINGS], [], True, (2, 1)),
    "a workload under a new name": ([SHOP], [deployment("team", "store")], True, (1, 1)),
    "a bare pod": ([resource("v1", "Pod", "one", spec={"containers": [{"name": "app"}]})], [], True, (1, 1)),
    "what Helm is told to keep": ([annotated(SHOP, {"helm.sh/resource-policy": "keep"})], [], True, (0, 0)),
    "a claim that is retained": ([CLAIM], [], True, (0, 0)),
    "one that is not": ([CLAIM], [], False, (1, 0)),
}


@pytest.mark.parametrize(("before", "after", "keep_data", "size"), CASES.values(), ids=CASES)
def test_objects_and_workloads(before, after, keep_data, size):
    drop = size_of(removed_objects(before, after, keep_data=keep_data), "digest")
    assert (drop.objects, drop.workloads) == size


def test_a_stored_manifest_has_the_items_of_nested_and_typed_lists():
    typed = "{apiVersion: v1, kind: SecretList, items: [{metadata: {name: pin}}, {}]}"
    found = objects_in(f"{{apiVersion: v1, kind: List, items: [{typed}, 7]}}".encode())
    assert list(found) == [{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pin"}}]
