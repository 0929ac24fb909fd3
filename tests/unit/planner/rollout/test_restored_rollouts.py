"""A hub that is restored from before a staged change takes no member back that has it already."""

import json

import pytest

from navarch.api import marks
from navarch.api.delivery import Action
from navarch.api.served import RESOURCE_BINDING
from navarch.objects.identity import Key
from navarch.preview.changes import Change
from navarch.recovery.comparison import Effects
from navarch.recovery.rollbacks import EarlierRevisions
from navarch.simulator.outcomes import play_out
from navarch.simulator.simulation import Simulation
from tests.support.manifests import annotated, config_map, deployment, pod_template, propagation_policy
from tests.support.staged_fleet import rollout_policy, version_of, wave

CONNECT = Simulation._connect
GATED = wave("a"), wave("b", requireApproval=True), wave("c", requireApproval=True)


def settings(version, name="settings"):
    return config_map("team", name, {"version": str(version)})


def app(version):
    volumes = [{"name": "settings", "configMap": {"name": "settings"}}]
    return deployment("team", template=pod_template("shop", f"shop:{version}", volumes=volumes))


SHOP, SETTINGS, EXTRA = app(1), settings(1), settings(1, "extra")
WAVES = rollout_policy("team", SHOP, waves=GATED)
RELEASE = rollout_policy("team", waves=GATED, together=True)
CHANGES = {
    "a workload": (WAVES, [app]),
    "a dependency": (WAVES, [settings]),
    "a release": (RELEASE, [settings, app]),
}
each_change = pytest.mark.parametrize(("policy", "makers"), CHANGES.values(), ids=CHANGES)
each_leader = pytest.mark.parametrize("policy", [WAVES, RELEASE], ids=["a workload", "a release"])


class Story:
    def __init__(self, fleet, policy, makers=(), *others):
        self.fleet, self.policy, self.makers = fleet, policy, makers
        self.subject = policy if policy["spec"].get("together") else SHOP
        placement = propagation_policy(SHOP, EXTRA, propagateDeps=True)
        fleet.apply(policy, SHOP, SETTINGS, placement, *others).wait(10)
        self.back_up()

    def back_up(self):
        self.backup = self.fleet.overlay.fork()

    def manifests(self, version):
        return [make(version) for make in self.makers]

    def edit(self, version, approvals=0):
        self.fleet.apply(*self.manifests(version)).wait(10)
        return self.approve(approvals)

    def approve(self, times=1):
        for _ in range(times):
            self.fleet.approve(self.subject, self.policy).wait(10)
        return self

    def versions(self):
        (versions,) = set(self.fleet.versions(*self.manifests(1)).split())
        return versions

    def marked(self):
        bindings = self.fleet.hub.state.bindings.store.values()
        return [found for found in bindings if marks.AHEAD in found.metadata.annotations]

    def restore(self, *manifests, delete=()):
        """Restores, applies the manifests and releases. Returns the rollbacks that the plan showed."""
        fleet = self.fleet
        running, fleet.overlay = fleet.overlay, self.backup
        fleet.remove(*delete)
        fleet.put(*manifests)
        fleet.overlay = running
        rollbacks, bindings = fleet._runner.run(self._plan())
        for key, clusters in rollbacks.ahead.items():
            stored = self.backup.peek(Key(*RESOURCE_BINDING.group_kind, "team", bindings[key].metadata.name))
            self.backup.put(annotated(stored, {marks.AHEAD: ",".join(clusters)}))
        fleet.writes()
        fleet.restart(lambda: setattr(fleet, "overlay", self.backup)).wait(10)
        return {(change.cluster, change.name) for change in rollbacks.changes}

    async def _plan(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Simulation, "_connect", CONNECT)
            async with Simulation.of(self.backup.fork(), "hub") as simulation:
                earlier = EarlierRevisions(simulation)
                outcomes = await play_out(simulation, simulation.every_template())
        final = await self._compare(outcomes)
        return await earlier.rollbacks(outcomes, final, self._compare), earlier.bindings

    async def _compare(self, outcomes):
        effects = Effects()
        for key, outcome in outcomes.items():
            for name, copy in outcome.copies.items():
                intent, live = copy.withheld or copy.intent, self.fleet.members[name].copies.get(key)
                wanted = json.loads(intent.manifest) if intent.action is Action.APPLY else None
                if intent.action is not Action.HOLD and version_of(wanted) != version_of(live):
                    effects.changes.append(Change.of(name, "update", (wanted or live)["apiVersion"], key))
        return effects

    def written(self, *clusters):
        """The versions that the changed templates were written with."""
        names = {found["metadata"]["name"] for found in self.manifests(1)}
        writes = (write.split("=") for write in self.fleet.writes(*clusters))
        return {version for name, version in writes if name in names}


@each_change
@pytest.mark.parametrize(("approvals", "versions"), [(1, "221"), (2, "222")])
def test_those_with_the_latest_keep_it_and_the_others_wait(staged, policy, makers, approvals, versions):
    story = Story(staged, policy, makers).edit(2, approvals)
    assert story.restore(*story.manifests(2)) == set()
    staged.restart().wait(700)
    assert (story.versions(), staged.phase(story.subject)) == (versions, "AwaitingApproval")
    assert story.approve().versions() == "22" + versions[2]
    assert (story.approve().versions(), staged.phase(story.subject)) == ("222", "Complete")
    assert story.written(*"abc") <= {"2"}
    assert story.marked() == []
    staged.order(story.subject, policy, undo=True)
    assert story.versions() == "111"


@each_leader
def test_a_backup_from_the_middle_of_a_rollout(staged, policy):
    story = Story(staged, policy, [settings, app]).edit(2)
    story.back_up()
    assert story.approve(2).restore() == set()
    assert (story.approve(2).versions(), story.marked()) == ("222", [])
    assert story.written(*"abc") <= {"2"}


@each_leader
def test_a_later_edit_neither_skips_a_wave_nor_takes_a_held_cluster_back(staged, policy):
    story = Story(staged, policy, [settings, app]).edit(2, approvals=2)
    story.restore(*story.manifests(2))
    assert story.edit(3).versions() == "322"
    assert story.approve().versions() == "332"
    assert staged.writes("b")[0] == f"{story.manifests(3)[0]['metadata']['name']}=3"


@each_leader
def test_the_plan_shows_the_rollback_of_a_copy_that_is_not_the_latest(staged, policy):
    story = Story(staged, policy, [settings, app]).edit(2, approvals=1)
    shown = story.restore(*story.manifests(3))
    writes = {(cluster, name) for cluster, name, version in staged.log if version == "1"}
    changed = {found["metadata"]["name"] for found in story.manifests(1)}
    assert {("b", name) for name in changed} <= {write for write in writes if write[1] in changed} <= shown
    assert (story.versions(), {cluster for cluster, _ in shown} - {"a"}) == ("311", {"b"})


@each_leader
@pytest.mark.parametrize("how", ["undo", "edit"])
def test_going_back_on_purpose_ends_the_hold(staged, policy, how):
    story = Story(staged, policy, [settings, app]).edit(2, approvals=2)
    story.restore(*story.manifests(2))
    if how == "undo":
        staged.order(story.subject, policy, undo=True)
    else:
        story.edit(1)
    assert (story.versions(), story.marked()) == ("111", [])


@each_leader
def test_a_backup_of_a_rollback_that_a_later_edit_has_superseded(staged, policy):
    story = Story(staged, policy, [settings, app]).edit(2)
    staged.order(story.subject, policy, undo=True)
    story.back_up()
    assert story.edit(3, approvals=2).restore(*story.manifests(3)) == set()
    assert story.versions() == "333"
    assert story.written(*"abc") <= {"3"}


def test_what_a_release_has_deleted_does_not_come_back(staged):
    story = Story(staged, RELEASE, [], EXTRA)
    staged.delete(EXTRA).wait(10)
    assert story.approve().restore(delete=[EXTRA]) == set()
    assert staged.versions(EXTRA) == "--1"
    assert "extra=1" not in staged.writes(*"abc")
    story.approve(2)
    assert (staged.versions(EXTRA), staged.phase(RELEASE)) == ("---", "Complete")


def test_a_deleted_workload_does_not_come_back_while_it_is_expected(staged):
    story = Story(staged, WAVES)
    staged.delete(SHOP).wait(10).wait(10)
    assert story.restore(delete=[SHOP]) == set()
    assert "shop=1" not in staged.wait(10).writes(*"abc")
    assert staged.binding(SHOP) is None
