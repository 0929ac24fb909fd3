import pytest

from navarch.simulator.apiserver.client_side_apply import client_side_apply


def named(*names, **fields):
    return [{"name": name, **fields} for name in names]


CASES = {
    "a field that the file drops goes": ({"a": 1, "b": 2}, {"a": 1}, {"a": 1, "b": 2}, {"a": 1}),
    "a field that another set stays": ({"a": 1}, {"a": 2}, {"a": 1, "b": 2}, {"a": 2, "b": 2}),
    "null removes": ({}, {"a": None}, {"a": 1}, {}),
    "a plain list is replaced": ({}, {"args": ["x"]}, {"args": ["y", "z"]}, {"args": ["x"]}),
    "items merge by key, and keep their defaults": (
        {"env": named("a", "b")},
        {"env": named("a", value="2")},
        {"env": named("a", "b", value="1", default=True)},
        {"env": named("a", value="2", default=True)},
    ),
    "an item that another added keeps its place": (
        {"containers": named("main")},
        {"containers": named("main", "new")},
        {"containers": named("injected", "main")},
        {"containers": named("injected", "main", "new")},
    ),
    "one alternative displaces another": (
        {},
        {"strategy": {"type": "Recreate"}},
        {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}}},
        {"strategy": {"type": "Recreate"}},
    ),
}


@pytest.mark.parametrize(("last", "wanted", "live", "expected"), CASES.values(), ids=CASES)
def test_built_in_kinds(last, wanted, live, expected):
    kind = {"kind": "Deployment"}
    assert client_side_apply(last, wanted | kind, live, built_in=True) == expected | kind


def test_a_custom_kinds_lists_are_replaced_whole():
    wanted = {"kind": "Widget", "env": named("a")}
    assert client_side_apply({}, wanted, {"env": named("b")}, built_in=False) == wanted
