"""Keys that an override or a patch adds by `stringData` are sent as `data`."""

import pytest

from tests.support.dialects import OneTemplateHub, binding_policy, globalization, override
from tests.support.manifests import resource

LOGIN = resource("v1", "Secret", "login", "team", data={"user": "c2hvcA=="})


def patched(string_data):
    patch = globalization(LOGIN, override({"stringData": string_data}))
    return OneTemplateHub(LOGIN).settle(binding_policy(LOGIN, "a"), patch)


def test_string_data_is_merged_into_data_and_wins():
    copy = patched({"user": "é", "spare": ""}).copies["a"]
    assert (copy["data"], "stringData" in copy) == ({"user": "w6k=", "spare": ""}, False)


@pytest.mark.parametrize(("value", "words"), [({"pin": 4711}, "'pin' in stringData"), ("4711", "be maps")])
def test_a_value_that_is_no_string_holds_the_copy_and_is_not_quoted(value, words):
    (target,) = patched(value).decision.expected.targets
    assert words in target.hold.message
    assert "4711" not in target.hold.message
