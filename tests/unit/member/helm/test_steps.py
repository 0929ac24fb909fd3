import pytest
from msgspec.structs import replace

from navarch.api.delivery import DriftMode, Handling
from navarch.api.helm import HelmReleaseSpec
from navarch.member.helm import steps
from navarch.member.helm.history import Phase, StoredRevision
from navarch.member.helm.records import Attempt, ReleaseState
from navarch.member.helm.steps import Step

SPEC = HelmReleaseSpec(
    chart="paint", version="1.0.0", digest="sha256:1", target_namespace="shop", timeout_seconds=300
)
NOW = 100
RUNNING, FAILED = Attempt(goal="a", count=1, at=NOW), Attempt(goal="a", count=1, at=NOW, error="no")
REPORT = {"handling": Handling(drift=DriftMode.REPORT)}


def history(text):
    """`deployed:new.1` is a revision whose label says that Navarch made revision 1 from the inputs `new`."""
    entries = (entry.partition(":") for entry in text.split())
    return [StoredRevision(n, Phase(phase), label) for n, (phase, _, label) in enumerate(entries, 1)]


CASES = {
    "no release": ("", {}, Step.INSTALL),
    "uninstalled on the member": ("uninstalled:new.1", {"inputs": "new"} | REPORT, Step.INSTALL),
    "a failed install gets its install hooks again": ("failed:new.1 failed:new.2", {}, Step.INSTALL),
    "as wanted": ("deployed:new.1", {}, Step.NOTHING),
    "other values": ("deployed:old.1", {"inputs": "old"} | REPORT, Step.UPGRADE),
    "a failed upgrade": ("deployed:old.1 failed:new.2", {"inputs": "old"}, Step.UPGRADE),
    "so many that they are all the history": ("failed:new.1 failed:new.2", {"inputs": "old"}, Step.UPGRADE),
    "back to the values before a failure": (
        "deployed:new.1 failed:bad.2",
        {"inputs": "new", "attempt": FAILED} | REPORT,
        Step.UPGRADE,
    ),
    "upgraded by hand": ("superseded:new.1 deployed:new.1", {"inputs": "new"}, Step.UPGRADE),
    "that, with drift only reported": (
        "superseded:new.1 deployed:new.1",
        {"inputs": "new"} | REPORT,
        Step.TOLERATE,
    ),
    "create-only": (
        "deployed:old.1",
        {"inputs": "old", "handling": Handling(create_only=True)},
        Step.TOLERATE,
    ),
    "our Helm was killed": ("deployed:old.1 pending-upgrade:new.2", {}, Step.RECOVER),
    "that, as it rolled back": ("failed:new.1 pending-rollback:old.1", {"attempt": RUNNING}, Step.RECOVER),
    "a person's Helm runs": ("deployed:new.1 pending-upgrade:new.1", {}, Step.WAIT),
    "that, for too long": ("deployed:new.1 pending-upgrade:new.1", {"timeout_seconds": 99}, Step.RECOVER),
    "a person uninstalls": ("uninstalling:new.1", {}, Step.WAIT),
    "our uninstall was killed": ("uninstalling:new.1", {"attempt": RUNNING}, Step.RECOVER),
    "its hook failed": (
        "uninstalling:new.1",
        {"attempt": replace(FAILED, goal=steps.UNINSTALL)},
        Step.RECOVER,
    ),
    "Helm's Secret was edited": ("deployed:new.1", {"inputs": "new", "checksum": "other"}, Step.UPGRADE),
}


@pytest.mark.parametrize(("revisions", "given", "step"), CASES.values(), ids=CASES)
def test_the_next_step(revisions, given, step):
    state = ReleaseState(namespace="shop", **{name: given[name] for name in given.keys() - {"handling"}})
    handling = given.get("handling", Handling())
    assert steps.next_step(state, history(revisions), "new", handling, NOW, checksum="") is step


def test_a_release_that_was_installed_in_place_of_ours_is_not_ours():
    state = ReleaseState(namespace="shop", inputs="new")
    assert [steps.is_ours(state, history(text)) for text in ("deployed:new.1", "deployed")] == [True, False]


@pytest.mark.parametrize(
    ("revisions", "replaces", "is_conflict"),
    [
        ("uninstalled", False, True),
        ("uninstalled", True, False),
        ("failed", True, False),
        ("deployed failed", True, True),
    ],
)
def test_replace_takes_only_the_name_of_a_release_that_does_not_work(revisions, replaces, is_conflict):
    spec = replace(SPEC, replace=replaces)
    assert bool(steps.conflict(history(revisions), "shop/paint", spec, Handling())) is is_conflict


def test_retries_slow_down_and_a_new_goal_or_one_interruption_does_not_wait():
    waits = [steps.seconds_to_wait(replace(FAILED, count=count), "a", NOW) for count in (1, 2, 3, 8, 9999)]
    assert waits == [5, 10, 20, 600, 600]
    assert steps.seconds_to_wait(FAILED, "b", NOW) == steps.seconds_to_wait(RUNNING, "a", NOW) == 0
    assert steps.seconds_to_wait(replace(RUNNING, count=2), "a", NOW) == 10
    assert steps.seconds_to_wait(replace(FAILED, at=NOW + 3600), "a", NOW) == 5  # Another clock wrote it.


def test_a_switch_is_a_new_goal_but_no_reason_to_upgrade():
    waiting = replace(SPEC, wait=True)
    assert (
        steps.inputs_of(waiting) == steps.inputs_of(SPEC) != steps.inputs_of(replace(SPEC, values={"a": 1}))
    )
    assert steps.goal_of(waiting, Handling()) != steps.goal_of(SPEC, Handling())


SWITCHES = {
    "wait": ({"--wait=watcher"}, {"--wait=watcher"}),
    "atomic": ({"--wait=watcher"}, set()),
    "upgrade_atomic": (set(), {"--wait=watcher", "--rollback-on-failure"}),
    "wait_for_job": ({"--wait-for-jobs"}, {"--wait-for-jobs"}),
    "disable_hooks": ({"--no-hooks"}, {"--no-hooks"}),
    "skip_crds": ({"--skip-crds"}, {"--skip-crds"}),
    "force": (set(), {"--force-replace", "--server-side=false"}),
}


@pytest.mark.parametrize(("switch", "added"), SWITCHES.items())
def test_what_a_switch_adds_to_an_install_and_to_an_upgrade(switch, added):
    def flags(step, spec):
        return set(steps.flags_for(step, spec, adopt=False))

    spec = replace(SPEC, **{switch: True})
    assert tuple(flags(step, spec) - flags(step, SPEC) for step in (Step.INSTALL, Step.UPGRADE)) == added
