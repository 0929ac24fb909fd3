from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from navarch.api.kinds.rollouts import Orders, RevisionUse, Rollout, RolloutSpec, Wave
from navarch.api.model import load
from navarch.planner.rollout import waves

START = datetime(2030, 1, 1, tzinfo=UTC)
CLUSTERS = ("a", "b", "c", "d")


class Run:
    """Revision 1 is everywhere, and revision 2 sets out: to a, then to b and c, then to d."""

    def __init__(self, first=None, second=None, **spec):
        selectors = [{"apiVersion": "v1", "kind": "ConfigMap"}]
        self.policy = load(
            RolloutSpec, {"resourceSelectors": selectors, "progressDeadlineSeconds": 60, **spec}
        )
        groups = (first or Wave(), ("a",)), (second or Wave(), ("b", "c")), (Wave(), ("d",))
        self.stages = [waves.Stage(*group) for group in groups]
        everywhere = (RevisionUse(name="1", clusters=CLUSTERS),)
        self.state = waves.begin(
            Rollout(serial=1, phase="Complete", target="1", stable="1", revisions=everywhere), "2"
        )

    def step(self, *, sick="", silent="", at=0, **orders):
        """Returns each cluster's revision, and the phase."""
        now, orders = START + timedelta(seconds=at), Orders(**{"serial": self.state.serial, **orders})
        context = waves.RolloutContext(policy=self.policy, stages=self.stages, orders=orders, now=now)
        healthy = {name: name not in sick for name in CLUSTERS if name not in silent}
        self.state, self.wake_at = waves.advance(
            waves.assign_new_clusters(self.state, context, CLUSTERS), context, healthy
        )
        return "".join(waves.revision_by_cluster(self.state)[name] for name in CLUSTERS), self.state.phase


CASES = {
    "each wave waits for the one before": (
        {},
        [({}, "2111"), ({"sick": "a"}, "2111"), ({}, "2221"), ({"sick": "c"}, "2221"), ({}, "2222")],
        "Progressing",
    ),
    "maxParallel counts the unhealthy": (
        {"second": Wave(max_parallel=1)},
        [({}, "2111"), ({}, "2211"), ({"sick": "b"}, "2211"), ({}, "2221")],
        "Progressing",
    ),
    "an earlier wave that turns ill stops the next": (
        {"second": Wave(max_parallel=1)},
        [({}, "2111"), ({}, "2211"), ({"sick": "a"}, "2211")],
        "Progressing",
    ),
    "a relapse restarts the soak": (
        {"first": Wave(soak_seconds=10)},
        [
            ({}, "2111"),
            ({}, "2111"),
            ({"sick": "a", "at": 9}, "2111"),
            ({"at": 10}, "2111"),
            ({"at": 15}, "2111"),
        ],
        "Soaking",
    ),
    "a soak ends": (
        {"first": Wave(soak_seconds=10)},
        [({}, "2111"), ({}, "2111"), ({"at": 11}, "2221")],
        "Progressing",
    ),
    "an approval is for one rollout": (
        {"second": Wave(require_approval=True)},
        [({}, "2111"), ({"serial": 1, "approved_waves": 2, "at": 999}, "2111")],
        "AwaitingApproval",
    ),
    "an approval opens its wave": (
        {"second": Wave(require_approval=True)},
        [({}, "2111"), ({"approved_waves": 2}, "2221")],
        "Progressing",
    ),
    "a halt outlasts recovery": (
        {},
        [({}, "2111"), ({"sick": "a", "at": 61}, "2111"), ({"at": 62}, "2111")],
        "Halted",
    ),
    "a halt can be resumed": (
        {},
        [({}, "2111"), ({"sick": "a", "at": 61}, "2111"), ({"retries": 1}, "2221")],
        "Progressing",
    ),
    "a rollback returns every touched cluster": (
        {"onFailure": "Rollback"},
        [({}, "2111"), ({}, "2221"), ({"sick": "b", "at": 61}, "1111")],
        "RolledBack",
    ),
    "silence is no failure": (
        {"onFailure": "Rollback"},
        [({}, "2111"), ({"silent": "a", "at": 999}, "2111")],
        "Progressing",
    ),
    "a pause stops the clock": (
        {},
        [({}, "2111"), ({"paused": True, "sick": "a", "at": 99}, "2111"), ({"sick": "a", "at": 100}, "2111")],
        "Progressing",
    ),
    "a finished rollout can be undone": (
        {},
        [
            ({}, "2111"),
            ({}, "2221"),
            ({}, "2222"),
            ({}, "2222"),
            ({"undo": True}, "1111"),
            ({"undo": True}, "1111"),
        ],
        "RolledBack",
    ),
}


@pytest.mark.parametrize(("options", "steps", "phase"), CASES.values(), ids=CASES)
def test_rollout(options, steps, phase):
    run = Run(**options)
    assert [run.step(**given)[0] for given, _ in steps] == [expected for _, expected in steps]
    assert run.state.phase == phase


def test_a_wave_does_not_pass_by_losing_its_clusters():
    run = Run()
    run.step()
    stages = [waves.Stage(Wave(), ()), *run.stages[1:]]
    context = waves.RolloutContext(
        policy=run.policy, stages=stages, orders=Orders(), now=START, unscheduled=["a"]
    )
    state, _ = waves.advance(
        waves.assign_new_clusters(run.state, context, "bcd"), context, dict.fromkeys("bcd", True)
    )
    assert (state.phase, set(waves.revision_by_cluster(state).values())) == ("Halted", {"1"})


def test_a_deadline_that_passed_unseen_starts_again():
    run = Run(onFailure="Rollback")
    run.step(), run.step(silent="a", at=999)
    assert run.step(sick="a", at=1000) == ("2111", "Progressing")


def test_a_newer_edit_starts_again_from_the_first_wave():
    run = Run()
    run.step(), run.step()
    run.state = waves.begin(run.state, "3")
    assert run.step() == ("3221", "Progressing")


@given(st.lists(st.one_of(st.just("edit"), st.text("abcd", max_size=2)), max_size=30))
def test_no_cluster_is_ahead_of_an_earlier_wave_and_health_ends_every_rollout(events):
    run = Run(second=Wave(max_parallel=1))
    for event in events:
        if event == "edit":
            run.state = waves.begin(run.state, chr(ord(run.state.target) + 1))
        revisions, _ = run.step(sick="abcd" if event == "edit" else event)
        reached = [each == run.state.target for each in revisions]
        assert reached == sorted(reached, reverse=True)
        assert len(run.state.revisions) <= waves.MAX_REVISIONS
    assert [run.step() for _ in range(5)][-1] == (run.state.target * 4, "Complete")
