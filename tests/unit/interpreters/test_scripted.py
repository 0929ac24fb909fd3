"""Customizations: which script answers, what it is given, and how its faults are shown."""

import pytest

from navarch.api.kinds.copies import CopyStatus
from navarch.interpreters.custom.scripts import failed_customization, script_error
from navarch.interpreters.interpreter import InterpreterError, Share
from navarch.interpreters.registry import Interpreters
from navarch.objects.identity import GroupKind, Key, clone
from tests.support.interpreting import NOW, customization, silent
from tests.support.manifests import deployment, resource

GADGET = resource("example.com/v1", "Gadget", "g", "n", spec={"size": 6})
KIND = GroupKind("example.com", "Gadget")
SIZE = "function GetReplicas(o)\n return o.spec.size\n end"


@pytest.fixture(scope="module")
def interpreters():
    interpreters = Interpreters()
    yield interpreters
    interpreters.close()


@pytest.fixture
def customized(interpreters):
    def teach(target=GADGET, **scripts):
        interpreters.set_customizations([customization("c", target, **scripts)])
        return interpreters.get(Key.of(target).group_kind)

    interpreters.set_customizations([])
    return teach


def test_only_the_scripted_operations_are_taken_over(customized):
    web = deployment("n", replicas=3)
    interpreter = customized(web, healthInterpretation="function InterpretHealth() return true end")
    assert interpreter.blocking
    assert (interpreter.health(web), interpreter.workload(web).replicas) == ("Healthy", 3)


def test_an_edit_takes_effect_and_says_which_kind_changed(interpreters, customized):
    assert customized(replicaResource=SIZE).workload(GADGET).replicas == 6
    edited = [customization("c", GADGET, replicaResource="function GetReplicas() return 2 end")]
    assert interpreters.set_customizations(edited) == {KIND}
    assert interpreters.set_customizations(edited) == set()
    assert interpreters.get(KIND).workload(GADGET).replicas == 2
    assert interpreters.set_customizations([]) == {KIND}
    assert interpreters.get(KIND).workload(GADGET) is None


def test_an_error_stands_until_its_object_succeeds_or_goes(interpreters, customized):
    interpreter, broken = customized(replicaResource=SIZE), resource("example.com/v1", "Gadget", "bad", "n")
    for mend in (
        lambda: interpreter.workload(broken | {"spec": {"size": 1}}),
        lambda: interpreters.forget(Key.of(broken)),
    ):
        with pytest.raises(InterpreterError, match="customization c, GetReplicas: line 2: attempt to index"):
            interpreter.workload(broken)
        interpreter.workload(GADGET)
        assert interpreters.problems()["c"].endswith("(for n/bad)")
        mend()
        assert interpreters.problems() == {}


@pytest.mark.parametrize(
    ("script", "problem"),
    [("\nfunction (", "GetReplicas: line 2: "), ("x = 1", "GetReplicas: the script defines no function")],
)
def test_a_script_that_cannot_load_is_found_without_an_object(interpreters, customized, script, problem):
    customized(replicaResource=script)
    interpreters.check()
    assert interpreters.problems()["c"].startswith(problem)


def test_the_older_of_two_scripts_wins_but_dependencies_unite(interpreters):
    def scripts(number):
        uses = ", ".join(f"{{apiVersion='v1', kind='Secret', name='{n}'}}" for n in (f"s{number}", "both"))
        return {
            "replicaResource": f"function GetReplicas() return {number} end",
            "dependencyInterpretation": f"function GetDependencies() return {{{uses}}} end",
        }

    newer = customization("a", GADGET, created="2025-01-01T00:00:00Z", **scripts(2))
    interpreters.set_customizations([newer, customization("b", GADGET, **scripts(1))])
    assert interpreters.get(KIND).workload(GADGET).replicas == 1
    assert [each.name for each in interpreters.get(KIND).dependencies(GADGET)] == ["s1", "both", "s2"]
    assert interpreters.problems().keys() == {"a"}
    assert "customization b already defines it" in interpreters.problems()["a"]


def test_a_script_for_the_objects_own_version_is_preferred(interpreters):
    versions = [GADGET | {"apiVersion": f"example.com/v{number}"} for number in (1, 2, 3)]
    interpreters.set_customizations(
        customization(f"c{n}", versions[n], replicaResource=f"function GetReplicas() return {n} end")
        for n in (0, 1)
    )
    assert [interpreters.get(KIND).workload(each).replicas for each in versions] == [0, 1, 0]
    assert interpreters.problems() == {}


def test_aggregation_is_given_plain_items_and_nil_for_none(customized):
    script = "function AggregateStatus(o, items) o.status = {items = items, none = items == nil} return o end"
    interpreter = customized(statusAggregation=script)
    fresh = {"applied": True, "health": "Healthy", "status": {"up": 1}}
    copies = [
        CopyStatus(cluster_name="a", digest="abc", **fresh),
        CopyStatus(cluster_name="b", stale=True, **fresh),
        silent("c"),
    ]
    assert interpreter.aggregate(GADGET, copies, per_cluster=False, now=NOW)["items"] == [
        {"clusterName": "a", **fresh},
        {"clusterName": "b", "health": "Unknown"},
        {"clusterName": "c", "health": "Unknown"},
    ]
    assert interpreter.aggregate(GADGET, [], per_cluster=False, now=NOW) == {"none": True}


def test_a_kind_with_components_is_never_counted_or_revised(customized):
    interpreter = customized(
        componentResource="""function GetComponents(o) return {
            {name = 'head', replicas = 1, replicaRequirements = {resourceRequest = {cpu = 1}}},
            {replicas = o.spec.size, replicaRequirements = {resourceRequest = {cpu = 0.5}}},
        } end""",
        replicaResource=SIZE,
        replicaRevision="function ReviseReplica(o, share) o.spec.size = share return o end",
    )
    workload = interpreter.workload(GADGET)
    assert [(part.name, part.replicas) for part in workload.components] == [("head", 1), ("component-2", 6)]
    assert (workload.replicas, workload.requests) == (1, {"cpu": 4000})
    assert interpreter.revise(clone(GADGET), Share(0)) == GADGET


def test_a_script_that_counts_beats_shipped_components(customized):
    job = resource("batch.volcano.sh/v1alpha1", "Job", "j", "n", spec={"size": 6, "tasks": [{}]})
    workload = customized(job, replicaResource=SIZE).workload(job)
    assert (workload.replicas, workload.components) == (6, ())


WRONG = {
    "no count": ("replicaResource", "GetReplicas", "nil", "workload"),
    "a negative count": ("replicaResource", "GetReplicas", "-1", "workload"),
    "a bad quantity": ("replicaResource", "GetReplicas", "1, {resourceRequest = {cpu = 'lots'}}", "workload"),
    "no verdict": ("healthInterpretation", "InterpretHealth", "'yes'", "health"),
    "no status": ("statusReflection", "ReflectStatus", "nil", "reflect"),
    "no list": ("dependencyInterpretation", "GetDependencies", "nil", "dependencies"),
    "no name": (
        "dependencyInterpretation",
        "GetDependencies",
        "{{apiVersion = 'v1', kind = 'Secret'}}",
        "dependencies",
    ),
}


@pytest.mark.parametrize(("key", "function", "result", "method"), WRONG.values(), ids=WRONG)
def test_a_wrong_result_is_an_error(customized, key, function, result, method):
    interpreter = customized(**{key: f"function {function}() return {result} end"})
    with pytest.raises(InterpreterError, match=f"customization c, {function}: "):
        getattr(interpreter, method)(GADGET)


ERRORS = {
    "as written": (script_error("my.widgets", "Retain: line 1: a, b"), "my.widgets"),
    "from an agent of the last release": ("customization widgets, InterpretHealth: line 2: no", "widgets"),
    "quoted in another error": ("denied: customization widgets, Retain", None),
    "no error": ("", None),
}


@pytest.mark.parametrize(("error", "name"), ERRORS.values(), ids=ERRORS)
def test_a_reported_error_names_its_customization(error, name):
    assert failed_customization(error) == name
