import contextlib
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from navarch.errors import NavarchError
from navarch.hub.search.api import warnings
from navarch.kube.tables import TableColumn, age, align
from navarch.objects.identity import GroupKind
from navarch.objects.selectors import MAX_TESTS, FieldTest, field_tests, label_tests

POD = GroupKind("", "Pod")
LABELS = {"app": "web", "example.com/tier": "2", "blank": ""}
MATCHES = {
    "": True,
    "app": True,
    "!app": False,
    "! other": True,
    "app=web": True,
    "app == db": False,
    "app!=web": False,
    "other!=web": True,
    "blank=": True,
    "other=": False,
    "app in (db, web),example.com/tier>1": True,
    "app notin (db,web)": False,
    "other notin (db)": True,
    "example.com/tier<2": False,
    "app>1": False,
    "app=web, other": False,
}


@pytest.mark.parametrize(("selector", "expected"), MATCHES.items())
def test_label_selectors(selector, expected):
    assert all(test.passes(LABELS) for test in label_tests(selector)) == expected


@pytest.mark.parametrize(
    "selector", ["a b", "a=b,", ",a", "a,,b", "a in (b", "a in (b c)", "a=b)", "=b", "a>b", "!a=b"]
)
def test_broken_label_selectors_are_refused(selector):
    with pytest.raises(NavarchError, match="label selector"):
        label_tests(selector)


def test_a_selector_has_a_limit():
    with pytest.raises(NavarchError, match="at most"):
        label_tests(",".join("a" * (MAX_TESTS + 1)))


def test_field_selectors_take_escapes():
    assert list(field_tests(r"metadata.name==a\,b\=\\,status.phase!=", POD)) == [
        FieldTest("metadata.name", True, "a,b=\\"),
        FieldTest("status.phase", False, ""),
    ]


def test_a_field_that_is_left_out_has_its_zero_value():
    (test,) = field_tests("spec.hostNetwork=false", POD)
    assert (test.passes(None), test.passes(False), test.passes(True)) == (True, True, False)


@settings(derandomize=True, deadline=None)
@given(st.text("ab1 ,()!=<\\/in", max_size=20))
def test_a_selector_is_understood_or_refused(selector):
    with contextlib.suppress(NavarchError):
        assert all(isinstance(test.passes({"a": "1"}), bool) for test in label_tests(selector))
    with contextlib.suppress(NavarchError):
        assert all(test.path for test in field_tests(selector, GroupKind("example.com", "Widget")))


AGES = {
    -5: "0s",
    119: "119s",
    120: "2m",
    125: "2m5s",
    600: "10m",
    11100: "3h5m",
    180000: "2d2h",
    10**9: "31y",
}


@pytest.mark.parametrize(("seconds", "expected"), AGES.items())
def test_ages(seconds, expected):
    assert age(timedelta(seconds=seconds)) == expected


def test_cells_are_matched_to_columns_by_name():
    name, old, new = map(TableColumn, ("Name", "Old", "New"))
    assert align(["web", 1], (name, old), (name, new, old)) == ["web", None, 1]


def test_warnings_name_every_cluster_and_fit_in_headers():
    texts = warnings({f"<{index}>": 'a "long"\r\n\\ cause é' * 100 for index in range(1000)})
    assert all(f"<{index}>" in "".join(texts) for index in range(1000))
    assert len(texts) < 50
    assert all(
        text.isascii() and text.isprintable() and text.count('"') == 2 and len(text) < 8000 for text in texts
    )


def test_a_custom_kind_under_k8s_io_offers_any_field():
    route = GroupKind("gateway.networking.k8s.io", "HTTPRoute")
    assert list(field_tests("spec.weight=1", route)) == [FieldTest("spec.weight", True, "1")]
    with pytest.raises(NavarchError, match="field label not supported"):
        list(field_tests("spec.weight=1", GroupKind("networking.k8s.io", "Ingress")))
