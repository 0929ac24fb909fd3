"""Custom kinds with no set-up."""

from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from navarch.interpreters.interpreter import Share
from navarch.objects.identity import clone
from tests.support import interpreting
from tests.support.interpreting import at_generation, conditions, interpreter_of, silent, verdicts
from tests.support.manifests import custom_resource_definition, pod_template, resource

SCALE = {
    "specReplicasPath": ".spec.pool.size",
    "statusReplicasPath": ".status.pool.up",
    "labelSelectorPath": ".status.selector",
}
PODS = pod_template("w", imagePullSecrets=[{"name": "pull"}], overhead={"cpu": "1"})
WIDGET = resource("example.com/v1", "Widget", "w", "n", spec={"pool": {"size": 4}, "template": PODS})


def defined(status_schema=None, **subresources):
    crd = custom_resource_definition("example.com", "Widget")
    version = crd["spec"]["versions"][0]
    version["subresources"] = subresources
    if status_schema:
        version["schema"] = {"openAPIV3Schema": {"properties": {"status": status_schema}}}
    return crd


SCALABLE = defined(status={}, scale=SCALE)
aggregate = partial(interpreting.aggregate, definition=SCALABLE)


def report(cluster, *, stale=False, applied=True, **status):
    copy = at_generation(WIDGET, 7, **status)
    return interpreting.report(cluster, copy, definition=SCALABLE, stale=stale, applied=applied)


def test_the_scale_subresource_and_the_pod_template_are_used():
    interpreter = interpreter_of(WIDGET, SCALABLE)
    workload = interpreter.workload(WIDGET)
    assert (workload.replicas, workload.requirements.resource_request) == (4, {"cpu": "1"})
    assert interpreter.revise(clone(WIDGET), Share(1))["spec"]["pool"] == {"size": 1}
    assert [each.name for each in interpreter.dependencies(WIDGET)] == ["pull"]


def test_without_a_scale_subresource_it_goes_whole():
    assert interpreter_of(WIDGET, defined(status={})).workload(WIDGET) is None


HEALTH = {
    "no conventions": ({"colour": "red"}, "Healthy"),
    "ready": ({"conditions": conditions(Ready="True"), "observedGeneration": 7}, "Healthy"),
    "not ready": ({"conditions": conditions(Ready="Unknown")}, "Unhealthy"),
    "an unseen generation": ({"observedGeneration": 6}, "Unhealthy"),
    "ready some time ago": (
        {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 6}]},
        "Unhealthy",
    ),
}


@pytest.mark.parametrize(("status", "expected"), HEALTH.values(), ids=HEALTH)
def test_health(status, expected):
    assert report("a", **status).health == expected


def ready_at(generation):
    ready = {"type": "Ready", "status": "True", "observedGeneration": generation}
    return {"observedGeneration": generation, "url": "https://a.example", "conditions": [ready]}


def test_one_cluster_gives_its_status_in_the_templates_generations():
    assert aggregate(at_generation(WIDGET, 2), report("a", **ready_at(7))) == ready_at(2)


NOT_YET = {
    "lagging": report("a", **ready_at(6)),
    "outdated": report("a", applied=False, **ready_at(7)),
    "unreachable": report("a", stale=True, **ready_at(7)),
    "silent": silent("a"),
}


@pytest.mark.parametrize("copy", NOT_YET.values(), ids=NOT_YET)
def test_one_cluster_is_not_ready_early(copy):
    status = aggregate(at_generation(WIDGET, 3, **ready_at(2)), copy)
    assert (status["observedGeneration"], verdicts(status)) == (2, {"Ready": "Unknown"})


def test_several_clusters_give_what_can_be_merged():
    copies = [report(name, pool={"up": 2}, selector="app=w", **ready_at(7)) for name in "ab"]
    status = aggregate(at_generation(WIDGET, 2), *copies)
    assert verdicts(status) == {"Ready": "True"}
    del status["conditions"]
    assert status == {"pool": {"up": 4}, "selector": "app=w", "observedGeneration": 2}


def test_a_status_fits_its_schema():
    schema = {"properties": {"pool": {}, "leader": {}}, "required": ["leader"]}
    copies = [report(name, pool={"up": 2}, readyReplicas=2, leader="x") for name in "ab"]
    status = aggregate(WIDGET, *copies, definition=defined(schema, status={}, scale=SCALE))
    assert status == {"pool": {"up": 4}, "leader": "x"}


@pytest.mark.parametrize("definition", [None, defined()], ids=["no definition", "no status subresource"])
def test_no_status_is_written_where_there_is_no_place_for_it(definition):
    assert aggregate(WIDGET, report("a", up=1), definition=definition) is None


def test_a_report_has_no_heartbeat_and_no_huge_field():
    beating = [{"type": "Ready", "status": "True", "lastHeartbeatTime": "2024-01-01T00:00:00Z"}]
    status = report("a", conditions=beating, log="x" * 40_000, up=1).status
    assert status == {"conditions": conditions(Ready="True"), "up": 1}


KEYS = st.sampled_from(
    ["observedGeneration", "conditions", "type", "status", "pool", "up", "generation", "message"]
)
VALUES = st.recursive(
    st.sampled_from([None, True, 1, 7, 1.5, "7", "Ready", "True"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.dictionaries(KEYS, VALUES, max_size=4), max_size=3))
def test_any_status_settles(statuses):
    copies = [report(str(at), **status) for at, status in enumerate(statuses)]
    assert isinstance(aggregate(at_generation(WIDGET, 2), *copies), dict | None)
