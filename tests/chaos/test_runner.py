"""A short seed, and then each invariant broken on purpose, behind the runner's back."""

import os
import signal
from contextlib import closing
from dataclasses import replace

import pytest

from tests.chaos import manifests, services
from tests.chaos.administrator import awaiting_replacement, bindings
from tests.chaos.manifests import vandalism
from tests.chaos.model import CLAIM, EDITION, MEMBERS, PULL, PUSH, Place
from tests.chaos.rig import rigged
from tests.chaos.runner import Runner, ViolationError
from tests.chaos.script import Script
from tests.support.manifests import annotated, labelled, resource
from tests.support.shared_services import endpoint_slice, relayed_slices
from tests.support.waits import eventually

SEED, FAULTS = 237, 12
_SETTLE_TIMEOUT_SECONDS = 60


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    script = Script(SEED, FAULTS, brief=True)
    with rigged(tmp_path_factory.mktemp("chaos")) as rig, closing(Runner(rig, script)) as runner:
        runner.prepare()
        yield runner


@pytest.fixture(scope="module")
def broken_by():
    """The name of the test that left the fleet broken, if one has."""
    return []


@pytest.fixture
def runner(prepared, broken_by, request):
    """A settled fleet. Once a test has left it broken, the remaining ones fail without waiting for it."""
    if broken_by:
        pytest.fail(f"{broken_by[0]} left the fleet broken", pytrace=False)
    failures = request.session.testsfailed
    yield prepared
    broken_by.append(request.node.name)
    prepared.settle(0 if request.session.testsfailed > failures else _SETTLE_TIMEOUT_SECONDS)
    prepared.forget_the_past()
    broken_by.clear()


def a_copy(runner):
    """The place of a copy on the Push member that the hub keeps as declared, and its manifest."""
    world = runner.world
    return next(
        (place, manifests.copy(world, place))
        for place in sorted(world.wanted)
        if place[:2] == (PUSH, "Deployment") and world.apps[place.name].governed
    )


def retarget(runner, name, member):
    apps = runner.world.apps
    runner.edit(replace(runner.world, apps=apps | {name: replace(apps[name], targets={member: 1})}))


def is_caught(runner, words):
    __tracebackhide__ = True
    eventually(lambda: runner.watcher.violations)
    with pytest.raises(ViolationError, match=words) as caught:
        runner.settle()
    return str(caught.value)


def test_a_short_seed_breaks_nothing(runner):
    runner.play(quiet_seconds=1)
    runner.check_logs()
    assert runner.faults.total() == FAULTS
    assert {"drain", "evict", "starve"} <= {name for name, _ in runner.faults}
    assert runner.changes["restore"] == 1
    assert runner.changes["stalled move"]
    with runner.watcher.judge() as judge:
        assert judge.judged["removals of a serving workload"]


def test_a_hub_that_breaks_before_it_makes_is_caught_and_so_is_one_that_deletes_data(runner):
    """The hub does both on orders of which the judge is not told."""
    rig, world = runner.rig, runner.world
    [old] = world.apps["database"].targets
    new, node = next(member for member in MEMBERS if member != old), resource("v1", "Node", "simulated")
    rig.servers[new].patch(node, {"spec": {"unschedulable": True}})
    retarget(runner, "database", new)
    eventually(lambda: awaiting_replacement(bindings(rig.hub, world)["Deployment", "database"]) == {old})

    rig.servers[old].delete(manifests.named(world, "NetworkPolicy", "database"))
    is_caught(runner, f"the running pods of database lost .*: NetworkPolicy database on {old}")

    assert rig.navarch("moves", "finish", "deploy/database", "-n", world.namespace).returncode == 0
    is_caught(runner, f"left before its replacement was healthy: Deployment database on {old}")

    rig.servers[new].patch(node, {"spec": {"unschedulable": None}})
    runner.settle()
    order = "retained", "remove", "pvc/database", "--cluster", old, "-n", world.namespace, "--yes"
    assert rig.navarch(*order).returncode == 0
    is_caught(runner, f"bound storage was deleted while its template exists: {CLAIM} database on {old}")


def test_the_deletion_of_a_wanted_copy_is_caught_though_it_is_repaired(runner):
    place, copy = a_copy(runner)
    runner.rig.servers[PUSH].delete(copy)
    report = is_caught(runner, f"a wanted copy was deleted: {place}")
    assert f"steps of seed {SEED}" in report
    assert f"FAILED: a wanted copy was deleted: {place}" in (runner.rig.folder / "logs/steps.log").read_text()


def test_a_consumer_that_loses_its_last_endpoints_is_caught_though_they_come_back(runner):
    servers = (runner.rig.servers[name] for name in (PUSH, PULL))
    consumer, found = next((it, found) for it in servers for found in relayed_slices(it, services.NAMESPACE))
    consumer.delete(endpoint_slice(services.NAMESPACE, name=found["metadata"]["name"]))
    is_caught(runner, "a consumer lost its last endpoints while they were ready")


def test_a_copy_that_goes_back_to_an_older_form_is_caught(runner):
    place, copy = a_copy(runner)
    runner.rig.servers[PUSH].patch(copy, {"metadata": {"annotations": {EDITION: "0"}}})
    is_caught(runner, f"a copy went back from edition [0-9]+ to 0: {place}")


def test_a_foreign_object_that_is_changed_or_deleted_is_caught(runner):
    place, world = Place(PUSH, "ConfigMap", "local"), runner.world
    member, foreign = runner.rig.servers[PUSH], manifests.declared(world)[place]
    member.apply(labelled(foreign, {"touched": "true"}))
    is_caught(runner, f"a foreign object was changed: {place}")
    member.delete(foreign)
    is_caught(runner, f"a foreign object was deleted: {place}")
    with pytest.raises(ViolationError, match=f"{place} is missing"):
        runner.settle(timeout=0)
    runner.edit(replace(world, foreign={k: v for k, v in world.foreign.items() if k != place}))


def test_a_copy_that_is_left_behind_is_caught(runner):
    member, stray = runner.rig.servers[PUSH], manifests.named(runner.world, "ConfigMap", "stray")
    member.create(stray)
    with pytest.raises(ViolationError, match=f"ConfigMap stray on {PUSH} should not be there"):
        runner.settle(timeout=0)
    member.delete(stray)


def test_a_fleet_that_ends_otherwise_than_declared_is_caught_by_model_and_plan(runner):
    (place, copy), hub = a_copy(runner), runner.rig.hub
    edited = hub.patch(copy, vandalism(place.kind))["spec"]["template"]
    eventually(lambda: runner.rig.servers[PUSH].get(copy)["spec"]["template"] == edited)
    with pytest.raises(ViolationError, match=f"{place}: /spec/template/spec/containers/0/image is"):
        runner.settle(timeout=0)
    with pytest.raises(ViolationError, match="navarch plan exits with 1"):
        runner.check_plan(timeout=0)
    hub.apply(manifests.template(runner.world, place.kind, place.name), manager="kubectl")


def test_a_fleet_that_keeps_writing_is_caught(runner, monkeypatch):
    member, (_, copy) = runner.rig.servers[PUSH], a_copy(runner)
    count = member.writes

    def count_and_write():
        counted = count()
        member.apply(
            annotated(manifests.named(runner.world, "Deployment", copy["metadata"]["name"]), {"noise": "on"})
        )
        return counted

    monkeypatch.setattr(member, "writes", count_and_write)
    with pytest.raises(ViolationError, match=f"(?s)not quiet.*{PUSH} was written to: .*deployments"):
        runner.check_quiet(0, timeout=0)


def test_a_traceback_is_caught(runner):
    with runner.rig.fleet.log("hub-a").with_suffix(".earlier.log").open("a") as log:
        log.write("Traceback (most recent call last):\n")
    with pytest.raises(ViolationError, match="hub-a logged: Traceback"):
        runner.check_logs()


def test_a_process_that_exits_by_itself_is_caught(runner):
    standby = runner.rig.replica("standby")
    os.kill(runner.rig.pid(standby), signal.SIGKILL)
    eventually(lambda: not runner.rig.pid(standby))
    with pytest.raises(ViolationError, match=f"{standby} exited"):
        runner.settle()
    runner.rig.start(standby)
