import pytest

from navarch.member.karmada_takeover import admits_karmada, is_karmadas
from navarch.member.ownership import is_copy
from tests.support import karmada
from tests.support.manifests import annotated, config_map, labelled

PLAIN = config_map("shop")
MANAGED = labelled(PLAIN, {"karmada.io/managed": "true"})
OBJECTS = {
    "Karmada's copy": (karmada.as_karmada_sends(PLAIN, "a"), True),
    "a namespace, which has a Work but no binding": (annotated(MANAGED, {"work.karmada.io/name": "w"}), True),
    "Navarch's copy": (MANAGED, False),
    "one that Karmada has released": (annotated(PLAIN, {"work.karmada.io/name": "w"}), False),
    "a local object": (PLAIN, False),
}
BINDINGS = {
    "the control plane's account": (karmada.rights_of("karmada-a"), True),
    "the agent's": (karmada.rights_of("karmada-agent-sa", "karmada-system"), True),
    "the impersonator's": (karmada.rights_of("karmada-impersonator"), False),
    "another namespace's": (karmada.rights_of("karmada-a", "shop"), False),
    "a group of that name": ({"subjects": [{"kind": "Group", "name": "karmada-agent"}]}, False),
    "nobody's": ({"subjects": None}, False),
}
TEMPLATE = {"annotations": {"resourcetemplate.karmada.io/uid": "u"}}
METADATA = {
    "written by a hub": ({"managedFields": [{"manager": "navarch:a"}]}, True),
    "restored from a member's backup, without its managers": (TEMPLATE, True),
    "Endpoints, with their Service's labels": ({"managedFields": [{"manager": "kube-controller"}]}, False),
    "a ReplicaSet, with its Deployment's annotations": (TEMPLATE | {"ownerReferences": [{}]}, False),
}


@pytest.mark.parametrize(("obj", "expected"), OBJECTS.values(), ids=OBJECTS)
def test_what_is_karmadas(obj, expected):
    assert is_karmadas(obj) is expected


@pytest.mark.parametrize(("binding", "expected"), BINDINGS.values(), ids=BINDINGS)
def test_which_rights_let_karmada_write(binding, expected):
    assert admits_karmada(binding) is expected


@pytest.mark.parametrize(("metadata", "expected"), METADATA.values(), ids=METADATA)
def test_what_only_inherited_the_marks_is_no_copy(metadata, expected):
    assert is_copy({"metadata": metadata}) is expected
