"""A divided Job does exactly its completions."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from navarch.api.delivery import Report
from navarch.planner.decide import decide
from navarch.planner.status.binding import binding_status, copies_to_aggregate
from tests.support.dialects import OneTemplateHub
from tests.support.manifests import job, propagation_policy
from tests.support.placing import at, cluster, fleet, taint
from tests.support.planning import actions, clusters, plan_offline

JOBS = {"groupVersion": "batch/v1", "resources": [{"name": "jobs", "kind": "Job"}]}
COMPLETE = [{"type": "Complete", "status": "True"}]


class Batch(OneTemplateHub):
    """Members that run a Job when told to, and keep a copy's completions as Kubernetes does."""

    def __init__(self, weights, **spec):
        super().__init__(job("team", **spec))
        self.weights, self.seconds, self.done = weights, 0, 0
        self.reports, self.succeeded = {}, {}
        self.mark()

    def mark(self, evicted="", lost="", cordoned=""):
        def member(name):
            taints = [taint()] * (name in evicted) + [taint("NoSchedule")] * (name in cordoned)
            ready = [{"type": "Ready", "status": "Unknown" if name in lost else "True"}]
            return cluster(name, apis=[JOBS], conditions=ready, taints=taints)

        self.lost, self.candidates = lost, fleet(*map(member, "abc"))
        return self.run()

    def move(self, **weights):
        self.weights = weights
        return self.run()

    def scale(self, parallelism):
        self.template = self.template | {"spec": self.template["spec"] | {"parallelism": parallelism}}
        return self.run()

    def work(self, name, amount=1):
        if name in self.copies and name not in self.lost and self.parts[name][0]:
            amount = min(amount, self.parts[name][1] - self.succeeded[name])
            self.succeeded[name] += amount
            self.done += amount
            self._report(name, self.decision.intents[name])
        return self

    def finish(self):
        for _ in range(8):
            for name in "abc":
                self.work(name, 99)
            self.run()
        return self.done, self.status["succeeded"], self.status["conditions"][-1]["type"]

    def run(self, steps=14):
        for _ in range(steps):
            self.seconds += 1
            policy = propagation_policy(self.template, name="p", clusters=self.weights, weights=self.weights)
            policy["metadata"]["uid"] = "uid-p"
            inputs = self._inputs([policy], dict(self.reports), {})
            inputs = type(inputs)(**vars(inputs) | {"now": at(self.seconds)})
            self.decision = decide(inputs)
            intents = self.decision.intents
            self.reports = {
                name: report
                for name, report in self.reports.items()
                if name in intents and intents[name].action is report.action
            }
            for name in intents.keys() - set(self.lost):
                self._carry_out(name, intents[name])
            self._write_status(inputs)
            if (self.binding, self.reports, self.decision.wake_at) == (
                inputs.binding,
                inputs.reports,
                None,
            ):
                break
        return self

    def _write_status(self, inputs):
        binding, expected = self.decision.binding, self.decision.expected
        status = binding_status(binding, expected, self.reports, lambda n: n not in self.lost, inputs.now)
        self.binding = replace(binding, status=status)
        copies = copies_to_aggregate(expected, status.aggregated_status)
        self.status = inputs.interpreter.aggregate(self.template, copies, per_cluster=False, now=inputs.now)

    def _carry_out(self, name, intent):
        if intent.action == "remove":
            self.copies.pop(name, None)
        elif intent.action == "apply" and (name in self.copies or intent.handling.create):
            manifest = json.loads(intent.manifest)
            if name in self.copies:
                manifest["spec"]["completions"] = self.copies[name]["spec"]["completions"]
            else:
                self.succeeded[name] = 0
            self.copies[name] = manifest
        self._report(name, intent)

    def _report(self, name, intent):
        report = Report(key=intent.key, action=intent.action)
        if name in self.copies:
            parallelism, completions = self.parts[name]
            left = completions - self.succeeded[name]
            status = {"succeeded": self.succeeded[name], "active": min(parallelism, left)}
            status |= {} if left else {"conditions": COMPLETE}
            digest = self.copies[name]["metadata"]["annotations"]["navarch.io/digest"]
            report = replace(report, digest=digest, health="Healthy", status=status, finished=not left)
        self.reports[name] = report

    @property
    def parts(self):
        """Each copy's parallelism and completions."""
        return {
            n: (copy["spec"]["parallelism"], copy["spec"]["completions"]) for n, copy in self.copies.items()
        }


def halves(**spec):
    return Batch({"a": 1, "b": 1}, **{"parallelism": 2, "completions": 6} | spec)


EXACT = (6, 6, "Complete")


def test_more_parallelism_adds_no_completions():
    assert list(halves(parallelism=1).scale(2).parts.values()) == [(2, 6)]


def test_less_parallelism_loses_none():
    hub = halves().scale(1)
    assert hub.parts == {"a": (1, 3), "b": (0, 3)}
    assert hub.work("a", 3).run().parts == {"a": (0, 3), "b": (1, 3)}
    assert hub.finish() == EXACT


def test_a_move_takes_along_only_what_is_left():
    hub = halves().work("b").move(a=1, c=1)
    assert hub.parts == {"a": (1, 3), "c": (1, 2)}
    assert hub.finish() == EXACT


def test_a_share_that_finished_does_not_run_again():
    hub = halves().work("a", 3).move(c=1)
    assert hub.parts == {"c": (2, 3)}
    assert hub.finish() == EXACT


def test_a_finished_share_counts_while_its_cluster_is_out_of_reach():
    assert halves().work("a", 3).run().mark(lost="a").finish() == EXACT


@pytest.mark.parametrize("lost", ["", "b"], ids=["a drain", "a lost cluster"])
def test_with_no_free_cluster_the_rest_waits_for_a_copy_to_complete(lost):
    hub = halves().work("b").run().mark(evicted="b", lost=lost)
    assert hub.parts == {"a": (1, 3), "b": (1, 3)}
    assert "2 completions move once the copy on a is complete" in hub.decision.expected.scheduled.message
    assert hub.work("a", 3).run().parts["a"] == (2, 2)
    assert hub.finish() == EXACT


def test_a_move_that_is_called_off_goes_on_where_it_was():
    hub = halves()
    hub.weights = {"a": 1, "c": 1}
    assert hub.run(1).parts["b"] == (0, 3)
    assert hub.move(a=1, b=1).parts == {"a": (1, 3), "b": (1, 3)}


def test_a_cordoned_cluster_gets_no_more_parallelism():
    assert halves().mark(cordoned="b").scale(4).parts == {"a": (3, 3), "b": (1, 3)}


def test_an_indexed_job_goes_whole_to_one_cluster_and_repeats_no_index():
    hub = Batch({"a": 1, "b": 2}, parallelism=3, completions=6, completionMode="Indexed")
    assert hub.parts == {"b": (3, 6)}
    assert "an Indexed Job is never divided" in hub.decision.expected.targets[0].notes[0]
    assert hub.move(a=1).parts == {"a": (3, 6)}
    assert hub.work("a").move(c=1).parts == {"a": (3, 6)}
    assert hub.mark(lost="a").parts["c"] == (3, 6)


@pytest.mark.parametrize("mode", ["NonIndexed", "Indexed"])
@pytest.mark.parametrize("weights", [{"a": 1}, {"a": 1, "b": 2}], ids=["alone", "divided"])
@pytest.mark.parametrize("parallelism", [0, 3, 20])
def test_copies_made_before_parts_were_recorded_stay_as_they_are(monkeypatch, mode, weights, parallelism):
    with monkeypatch.context() as earlier:
        earlier.setattr("navarch.planner.placement.policy.place_job", lambda *_: None)
        hub = Batch(weights, parallelism=parallelism, completions=10, completionMode=mode)
        hub.work("a", 3).run()
    before = json.dumps(hub.copies, sort_keys=True)
    assert json.dumps(hub.run().copies, sort_keys=True) == before


WEIGHTS = st.dictionaries(st.sampled_from("abc"), st.integers(1, 3), min_size=1)
NAMES = st.sampled_from("abc")
STEPS = st.one_of(
    st.tuples(st.just("weights"), WEIGHTS),
    st.tuples(st.just("scale"), st.integers(0, 5)),
    st.tuples(st.just("mark"), NAMES | st.just("")),
    st.tuples(st.just("work"), NAMES),
    st.tuples(st.just("run"), st.integers(1, 4)),
)


@settings(max_examples=40)
@given(WEIGHTS, st.integers(0, 4), st.integers(1, 7), st.lists(STEPS, max_size=8))
def test_whatever_happens_the_work_is_done_once(weights, parallelism, completions, steps):
    hub = Batch(weights, parallelism=parallelism, completions=completions)
    for step, argument in steps:
        if step == "weights":
            hub.weights = argument
        else:
            getattr(hub, step)(argument)
    assert hub.mark().scale(2).finish() == (completions, completions, "Complete")


def test_a_plan_shows_a_move():
    report = job("team", parallelism=2, completions=6)
    base = [*clusters(*"abc"), report, propagation_policy(report, name="p", weights={"a": 1, "b": 1})]
    forecast = plan_offline(propagation_policy(report, name="p", weights={"a": 1, "c": 1}), base=base)
    assert actions(forecast.changes) == {("b", "delete", "report"), ("c", "create", "report")}
