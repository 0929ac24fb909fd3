import pytest

from navarch.cli.inspect.status import status_lines
from navarch.views.clusters import cluster_row
from navarch.views.overview import object_row, overview
from tests.support.manifests import cluster


def row(name, type_="Scheduled", status="True"):
    spec = {"resource": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "store", "name": name}}
    conditions = [{"type": type_, "status": status, "message": "the cause"}]
    return object_row({"metadata": {"name": name}, "spec": spec, "status": {"conditions": conditions}})


@pytest.mark.parametrize(
    ("type_", "bad"),
    [
        *((type_, "False") for type_ in ("Scheduled", "FullyApplied", "Dispatching", "RolledOut")),
        *((type_, "True") for type_ in ("RemovalHeld", "Drifted", "ClaimsDisagree")),
    ],
)
def test_which_conditions_are_problems(type_, bad):
    assert row("a", type_, bad).problems == [f"{type_}={bad}: the cause"]
    assert row("a", type_, str(bad != "True")).problems == []


def test_a_large_fleet_fits_one_screen_with_its_problems_on_it():
    def member(name, ready):
        status = {"conditions": [{"type": "Ready", "status": ready}]}
        return cluster_row(cluster(name) | {"spec": {"syncMode": "Push"}, "status": status})

    members = [*(member(f"m{number}", "True") for number in range(200)), member("z-down", "False")]
    objects = [*(row(f"o{number}") for number in range(500)), row("z-stuck", status="False")]
    lines = [text.plain for text in status_lines(overview(members, objects), 24)]

    assert len(lines) <= 24
    assert lines[0] == "200 of 201 clusters ready; 501 objects, 1 with problems"
    assert lines[3].startswith("z-down")
    assert any(text.startswith("ConfigMap store/z-stuck") for text in lines)


def test_an_amount_that_is_no_quantity_is_a_problem_of_its_cluster_alone():
    summary = {"allocatable": {"cpu": "4", "memory": "plenty"}, "allocated": {"cpu": "1"}}
    status = {"conditions": [{"type": "Ready", "status": "True"}], "resourceSummary": summary}
    shown = cluster_row(cluster("a") | {"spec": {"syncMode": "Push"}, "status": status})
    assert (shown.cpu, shown.memory) == ("25%", "")
    assert shown.problems == ["its memory use is unknown: 'plenty' is not a quantity"]
