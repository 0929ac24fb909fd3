"""StatusCollectors, on the real CEL worker."""

import asyncio

import pytest

from navarch.api.kinds.kubestellar import StatusCollector
from navarch.api.model import dump, load
from navarch.dialects.kubestellar.cel import Evaluation
from navarch.dialects.kubestellar.queries import expressions, form_errors, run_query
from navarch.hub.controllers.collectors.controller import Evaluator
from tests.support.dialects import collector

STATUSES = {"a": {"n": 1, "zone": "x"}, "b": {"n": "2.5", "zone": "x"}, "c": {"zone": "y"}}
ROWS = {name: {"status": status, "updated": "2030-01-01T00:00:00Z"} for name, status in STATUSES.items()}
OBJ = {"spec": {"many": list(range(300)), "hidden": "hush"}}
N = "returned.status.n"


@pytest.fixture(scope="module")
def evaluate():
    with asyncio.Runner() as runner:
        evaluator = Evaluator()
        yield lambda *texts: runner.run(evaluator.evaluate(Evaluation(expressions=texts, obj=OBJ, rows=ROWS)))
        runner.run(evaluator.close())


def columns(*texts):
    return [{"name": f"column{at}", "def": text} for at, text in enumerate(texts)]


def totals(*types):
    return [{"name": each, "type": each, "subject": "" if each == "COUNT" else N} for each in types]


def query(evaluate, **spec):
    loaded = load(StatusCollector, collector(**spec))
    return dump(run_query(loaded, evaluate(*expressions(loaded.spec).values()).values))


ALL = totals("COUNT", "SUM", "AVG", "MIN", "MAX")
QUERIES = {
    "select, up to a limit": ({"select": columns("inventory.name"), "limit": 2}, [["a"], ["b"]], []),
    "a filter": ({"select": columns("inventory.name"), "filter": "returned.status.zone == 'y'"}, [["c"]], []),
    "a null filter": ({"select": columns("1"), "filter": "null"}, [], []),
    "a failed row stays out": ({"combinedFields": ALL}, [["2", "3.5", "1.75", "1", "2.5"]], ["c"]),
    "no values": ({"combinedFields": ALL, "filter": "false"}, [["0", "0", "NaN", "+Inf", "-Inf"]], []),
    "groups": (
        {"groupBy": columns("returned.status.zone"), "combinedFields": totals("COUNT")},
        [["x", "2"], ["y", "1"]],
        [],
    ),
}


@pytest.mark.parametrize(("spec", "rows", "failed"), QUERIES.values(), ids=QUERIES)
def test_queries(evaluate, spec, rows, failed):
    result = query(evaluate, **spec)
    assert [[c.get("string") or c["float"] for c in row["columns"]] for row in result.get("rows", ())] == rows
    assert [error["wec"]["clusterId"] for error in result.get("rowErrors", ())] == failed
    assert "hush" not in str(result)


def test_every_type_of_cell(evaluate):
    texts = "false", "null", "{'k': 1}", "[1].map(x, x > 0)", "propagation.lastReturnedUpdateTimestamp"
    assert query(evaluate, select=columns(*texts))["rows"][0]["columns"] == [
        {"type": "Bool", "bool": False},
        {"type": "Null"},
        {"type": "Object", "object": {"k": 1}},
        {"type": "Array", "array": [True]},
        {"type": "String", "string": "2030-01-01T00:00:00Z"},
    ]


def test_bad_expressions_are_named(evaluate):
    invalid = evaluate("1 +", "retruned.status", "true").invalid
    assert [text.split()[0] for text in invalid.values()] == ["syntax", "retruned"]


COSTLY = {
    "time": "obj.spec.many.map(a, obj.spec.many.map(b, obj.spec.many.map(c, 1)))",
    "size": "['" + "x" * 1000 + "'].map(text, obj.spec.many.map(a, text))",
}


@pytest.mark.parametrize("text", COSTLY.values(), ids=COSTLY)
def test_a_costly_expression_is_stopped_and_the_next_one_runs(evaluate, text):
    assert "cost limit" in evaluate(text).error
    assert evaluate("1 + 1").values["a"]["1 + 1"].json == 2


FORMS = {
    "both forms": ({"select": columns("1"), "combinedFields": totals("COUNT")}, "cannot be used together"),
    "neither": ({}, "is needed"),
    "an unknown type": ({"combinedFields": totals("MEDIAN")}, "must be one of"),
    "no subject": ({"combinedFields": [{"name": "n", "type": "SUM"}]}, "needs a subject"),
}


@pytest.mark.parametrize(("spec", "words"), FORMS.values(), ids=FORMS)
def test_bad_forms(spec, words):
    [error] = form_errors(load(StatusCollector, collector(**spec)).spec)
    assert words in error
