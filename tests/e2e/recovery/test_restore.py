"""A hub that is restored from a snapshot or built anew, with members in Push, Dual and Pull."""

import asyncio
import os
import signal

import pytest

from navarch.admin.restore import begin_restore
from navarch.api.kinds.clusters import Cluster
from navarch.api.model import load
from navarch.kube import Client, load_kubeconfig
from navarch.sandbox.folder import read_fleet
from navarch.views.clusters import card_of
from tests.support import karmada, sites
from tests.support.copies import existing, holders, image, move, set_image, shares, tainted, uid, wait_applied
from tests.support.fleets import control_planes
from tests.support.manifests import (
    binding_of,
    cluster,
    config_map,
    deployment,
    namespace_named,
    propagation_policy,
    resource,
    secret,
    unique,
)
from tests.support.restores import on_each, orphans, planned, release, restore_status, wait_for_hold, writes
from tests.support.sites import MODES, command, succeed
from tests.support.staged_fleet import rollout_policy, wave
from tests.support.stored_keys import StoredKeys
from tests.support.waits import becomes, eventually, stays

EVERYWHERE = list(MODES)
RBAC = "rbac.authorization.k8s.io/v1"


@pytest.fixture(scope="module")
def planes(tmp_path_factory):
    """The members. Their own hub's API server is spare."""
    with control_planes(tmp_path_factory.mktemp("members"), members=3) as started:
        yield started


@pytest.fixture(scope="module")
def site(tmp_path_factory, planes):
    with sites.site(tmp_path_factory.mktemp("site"), planes) as built:
        yield built


@pytest.fixture
def home(site):
    name = unique("test")
    site.hub.create(namespace_named(name))
    wait_applied(site.hub, namespace_named(name))
    return name


def place(hub, *templates, **placement):
    policy = hub.create(*templates, propagation_policy(*templates, **placement))
    wait_applied(hub, *templates)
    return policy


def grant(home):
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"}
    return resource(RBAC, "RoleBinding", "contractor", home, roleRef=role)


def epochs(site):
    """Every Lease that holds epochs, as it is stored."""
    on_members = resource(
        "coordination.k8s.io/v1", "Lease", f"navarch-{sites.HUB_ID}-epoch", "navarch-system"
    )
    on_hub = resource("coordination.k8s.io/v1", "Lease", "navarch-epochs", "navarch-system")
    return [site.hub.get(on_hub), *on_each(site, lambda member: member.get(on_members))]


@pytest.mark.parametrize("name", EVERYWHERE)
def test_a_hub_holds_unasked_if_one_member_alone_has_a_later_secret_or_lost_a_grant(site, home, name):
    """Neither has a generation. In Dual the store is restored under a hub that runs on."""
    hub, member, login = site.hub, site.members[EVERYWHERE.index(name)], secret(home)
    place(hub, login, grant(home), clusters=[name])
    old, snapshot = member.get(login)["data"], site.keys.snapshot()
    if MODES[name] == "Push":
        hub.patch(login, {"stringData": {"password": "rotated"}})
        eventually(lambda: member.get(login)["data"] != old)
    else:
        hub.delete(grant(home))
        member.wait_gone(grant(home))
    before = member.get(login), member.get(grant(home))

    if MODES[name] == "Dual":
        with site.hub_paused():
            site.keys.restore(snapshot)
    else:
        site.kill_hub()
        site.keys.restore(snapshot)
        site.start_hub()
    assert "restored from a backup" in (cause := wait_for_hold(hub))
    site.wait_for_members()
    assert cause in " ".join(command(hub, "restore", "plan", "-o", "json").json["warnings"])
    shown = command(hub, "status", "-o", "json")
    assert (shown.code, shown.json["hub"]["state"]) == (1, "Held")
    assert cause in shown.json["restore"]
    assert (member.get(login), member.get(grant(home))) == before

    release(site)
    becomes(lambda: (member.get(login)["data"], bool(member.get(grant(home)))), (old, True))


def test_a_copy_of_a_later_generation_holds_the_hub_before_its_epoch_is_recorded(site, planes, home):
    hub, member, shop = site.hub, site.members[0], deployment(home)
    place(hub, shop, clusters=[member.name])
    snapshot, recorded = site.keys.snapshot(), epochs(site)[1]
    generation = set_image(hub, shop, "shop:2")["metadata"]["generation"]
    becomes(lambda: image(member, shop), "shop:2")
    site.kill_hub()
    member.patch(recorded, {"metadata": {"annotations": recorded["metadata"]["annotations"]}})
    site.keys.restore(snapshot)
    site.start_hub()
    assert f"member1 has generation {generation} of Deployment {home}/shop" in wait_for_hold(hub)
    assert image(member, shop) == "shop:2"
    release(site)
    becomes(lambda: image(member, shop), "shop:1")


def test_a_newer_member_that_is_away_holds_up_no_other_and_is_not_rolled_back(site, planes, home):
    hub, away, settings = site.hub, site.members[0], config_map(home)
    place(hub, settings, clusters=[away.name])
    snapshot = site.keys.snapshot()
    hub.patch(settings, {"data": {"greeting": "newer"}})
    becomes(lambda: away.get(settings)["data"], {"greeting": "newer"})
    site.kill_hub()
    site.keys.restore(snapshot)
    os.kill(server := planes.pids()["member1-apiserver"], signal.SIGSTOP)
    try:
        site.start_hub()
        for number in range(2):  # So that the hub counts past the member's epoch.
            place(hub, config_map(home, f"later-{number}"), clusters=EVERYWHERE[1:])
    finally:
        os.kill(server, signal.SIGCONT)
    assert "member1 has changes" in wait_for_hold(hub)
    assert away.get(settings)["data"] == {"greeting": "newer"}
    release(site)
    becomes(lambda: away.get(settings)["data"], settings["data"])

    wait_applied(hub, settings)
    before = epochs(site)
    site.kill_hub()
    site.start_hub()
    site.wait_for_members()
    stays(lambda: (restore_status(hub)["holds"], epochs(site)), (False, before))


def test_members_that_went_back_in_time_show_what_they_brought_back_until_it_is_removed(site, planes, home):
    hub, shop, settings = site.hub, deployment(home), config_map(home)
    place(hub, shop, grant(home), settings)
    stores = [StoredKeys(read_fleet(planes.folder), name) for name in EVERYWHERE]
    snapshots = [store.snapshot() for store in stores]
    hub.delete(shop, grant(home))
    hub.patch(settings, {"data": {"greeting": "newer"}})
    for template in shop, grant(home):
        hub.wait_gone(binding_of(template))
    for store, snapshot in zip(stores, snapshots, strict=True):
        store.restore(snapshot)

    def verdicts():
        clusters = [load(Cluster, hub.get(cluster(name))) for name in EVERYWHERE]
        return [f"RoleBinding {home}/contractor" in card_of(found).message for found in clusters]

    becomes(verdicts, [True] * 3)
    becomes(lambda: on_each(site, lambda member: member.get(settings)["data"]), [{"greeting": "newer"}] * 3)
    diagnosis = command(hub, "doctor")
    assert (diagnosis.code, "went back in time" in diagnosis.out) == (2, True)
    succeed(hub, "orphans", "remove", "--all", "--yes", "-n", home)
    assert holders(site.members, shop) == holders(site.members, grant(home)) == []
    becomes(verdicts, [False] * 3)
    assert not restore_status(hub)["holds"]


def test_an_old_snapshot_changes_nothing_until_it_is_released_and_then_just_what_was_planned(site, home):
    hub, members, shop = site.hub, site.members, deployment(home)
    steady, deleted, is_parent_terminating, moved, newer = (
        config_map(home, name) for name in ("steady", "deleted", "doomed", "moved", "newer")
    )
    place(hub, shop, steady, deleted, is_parent_terminating)
    policy = place(hub, moved, clusters=["member1"])
    snapshot = site.snapshot()
    set_image(hub, shop, "shop:2")
    hub.delete(deleted)
    move(hub, policy, "member2", "member3")
    place(hub, newer)
    becomes(lambda: on_each(site, lambda member: image(member, shop)), ["shop:2"] * 3)
    becomes(lambda: (holders(members, deleted), holders(members, moved)), ([], ["member2", "member3"]))
    before, uids = writes(site), on_each(site, lambda member: (uid(member, shop), uid(member, newer)))

    site.restore(snapshot, "--restore", "monday")
    hub.delete(is_parent_terminating)
    plan = command(hub, "restore", "plan", "-o", "json")
    changes = planned(plan, home)
    assert plan.code == 1
    assert changes.keys() == {("member1", "create", "moved")} | {
        (name, *change)
        for name in EVERYWHERE
        for change in (("update", "shop"), ("create", "deleted"), ("delete", "doomed"))
    }
    rollback = changes["member3", "update", "shop"]
    assert "the member's copy is newer" in rollback["note"]
    assert "-      - image: shop:2\n+      - image: shop:1" in rollback["diff"]
    assert orphans(hub, home) == {("member2", "moved"), ("member3", "moved")} | {
        (name, "newer") for name in EVERYWHERE
    }
    assert "release that first" in command(hub, "orphans", "remove", "--all", "--yes").err
    assert "pass --yes" in command(hub, "restore", "release").err
    shown = command(hub, "status")
    assert (shown.code, "restore monday has held" in shown.out) == (1, True)
    assert writes(site) == before

    succeed(hub, "restore", "release", "--yes")
    becomes(lambda: on_each(site, lambda member: image(member, shop)), ["shop:1"] * 3)
    becomes(
        lambda: [holders(members, each) for each in (deleted, is_parent_terminating, moved)],
        [EVERYWHERE, [], EVERYWHERE],
    )
    assert on_each(site, lambda member: (uid(member, shop), uid(member, newer))) == uids
    assert planned(command(hub, "restore", "plan", "-o", "json"), home) == {}


def test_a_staged_copy_that_is_the_latest_is_held_and_the_plan_shows_the_others_going_back(site, home):
    hub, settings, other = site.hub, config_map(home), config_map(home, "other")
    waves = wave("member1"), wave("member2", "member3", requireApproval=True)
    hub.create(policy := rollout_policy(home, settings, other, waves=waves))
    place(hub, settings, other)
    snapshot, newer = site.keys.snapshot(), {"data": {"greeting": "newer"}}

    def approve(name):
        eventually(lambda: command(hub, "rollout", "approve", f"configmap/{name}", "-n", home).code == 0)

    for template in settings, other:
        hub.patch(template, newer)
        approve(template["metadata"]["name"])
        becomes(lambda it=template: [m.get(it)["data"] for m in site.members], [newer["data"]] * 3)
    before = on_each(site, lambda member: member.get(settings))
    site.kill_hub()
    site.keys.restore(snapshot)
    site.start_hub("--restore", "staged")
    site.wait_for_members()
    hub.patch(settings, newer)
    hub.patch(other, {"data": {"greeting": "newest"}})
    changes = [
        c for c in command(hub, "restore", "plan", "-o", "json").json["changes"] if c["namespace"] == home
    ]
    assert {change["name"] for change in changes} == {"other"}
    assert [c["cluster"] for c in changes if "earlier revision" in c["note"]] == EVERYWHERE[1:]

    release(site)
    becomes(lambda: [m.get(other)["data"] for m in site.members[1:]], [other["data"]] * 2)
    approve(settings["metadata"]["name"])
    wait_applied(hub, settings)
    assert on_each(site, lambda member: member.get(settings)) == before
    hub.delete(policy)  # Later tests expect no rollout under way.
    wait_applied(hub, other)


def test_a_hold_outlasts_the_hub_and_its_links_and_nobody_repairs(site, home):
    hub, settings, edited = site.hub, config_map(home), {"greeting": "edited"}
    place(hub, settings)
    assert "Restore mode" in succeed(hub, "restore", "hold").out
    site.wait_for_members()
    on_each(site, lambda member: member.patch(settings, {"data": edited}))
    site.kill_hub()
    site.start_hub()
    site.wait_for_members()
    assert len(planned(command(hub, "restore", "plan", "-o", "json"), home)) == 3
    assert on_each(site, lambda member: member.get(settings)["data"]) == [edited] * 3

    site.members[0].delete(resource(RBAC, "ClusterRoleBinding", f"navarch-{sites.HUB_ID}-impersonator"))
    becomes(lambda: command(hub, "restore", "plan").code, 2)
    assert "leaves out 1 cluster" in command(hub, "restore", "release", "--yes").err
    succeed(hub, "restore", "release", "--yes", "--force")
    succeed(hub, "join", "member1", "--cluster-kubeconfig", site.members[0].kubeconfig)
    becomes(lambda: on_each(site, lambda member: member.get(settings)["data"]), [settings["data"]] * 3)


def test_a_name_holds_once_so_that_the_flag_can_stay(site):
    async def start_with(name):
        async with Client(await load_kubeconfig(site.hub.kubeconfig)) as client:
            return (await begin_restore(client, name)).holds

    record = config_map(
        "navarch-system", "navarch-restore", {"format": "1", "phase": "Released", "names": "a b"}
    )
    site.hub.apply(record)
    assert not asyncio.run(start_with("a"))


def test_after_a_restore_what_the_hub_forgot_stays_until_someone_decides(site):
    hub, members, snapshot, home = site.hub, site.members, site.snapshot(), unique("forgotten")
    shop, kept, junk = deployment(home, replicas=6), secret(home, "kept"), config_map(home, "junk")
    hub.create(namespace_named(home))
    place(hub, shop, weights={"member1": 1, "member2": 2, "member3": 3})
    place(hub, kept, junk)
    uids = on_each(site, lambda member: [uid(member, each) for each in (shop, kept)])
    user, settings = deployment(home, "user"), config_map(home, "settings")
    user["spec"]["template"]["spec"]["volumes"] = [{"name": "settings", "configMap": {"name": "settings"}}]
    hub.create(settings)
    following = propagation_policy(user, clusters=["member1"], propagateDeps=True)
    hub.create(user, following)
    wait_applied(hub, user)

    site.restore(snapshot)
    wait_for_hold(hub)
    succeed(hub, "restore", "release", "--yes")
    place(hub, config_map("default", unique("later")))
    assert orphans(hub, home) == {
        (name, each) for name in EVERYWHERE for each in ("shop", "kept", "junk")
    } | {("member1", "user"), ("member1", "settings")}

    def decide(action, name, *options):
        return command(hub, "orphans", action, name, "-n", home, "--yes", *options)

    assert (
        "other objects would go with it" in decide("remove", f"namespace/{home}", "--cluster", "member1").err
    )
    members[1].patch(junk, {"data": {"greeting": "unlike the others"}})
    assert "the copy on member2 would change" in decide("adopt", "configmap/junk").err
    assert (hub.get(junk), hub.get(namespace_named(home))) == (None, None)

    assert decide("adopt", "deployment/shop").code == 0
    hub.create(settings | {"data": {"greeting": "older"}}, following)
    assert "settings along: the copy on member1 would change" in decide("adopt", "deployment/user").err
    assert "+  greeting: older" in decide("adopt", "deployment/user", "--overwrite").out
    becomes(lambda: members[0].get(settings)["data"], {"greeting": "older"})
    hub.create(propagation_policy(junk))  # It would send the adopted template past --cluster.
    assert "the copy on member2 would change" in decide("adopt", "configmap/junk", "--cluster", "member1").err
    assert hub.get(junk) is None
    assert decide("remove", "configmap/junk", "--cluster", "member2,member3").code == 0
    assert decide("release", "secret/kept").code == 0
    wait_applied(hub, shop)
    assert orphans(hub, home) == {("member1", "junk")}
    assert holders(members, junk) == ["member1"]
    assert on_each(site, lambda member: [uid(member, each) for each in (shop, kept)]) == uids
    assert on_each(site, lambda member: member.get(kept)["metadata"].get("labels")) == [None] * 3
    assert hub.get(shop)["spec"]["replicas"] == 6
    assert shares(members, shop) == {"member1": 1, "member2": 2, "member3": 3}


def test_a_new_hub_takes_up_the_copies_of_its_id_and_karmadas_where_they_are(site, planes, home):
    members, ours, theirs = site.members, deployment(home, "ours", replicas=6), deployment(home, "theirs")
    dynamic = {"replicaScheduling": {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}}
    with tainted(site.hub, "member1", "NoSchedule"):  # So that a fresh schedule would come out otherwise.
        place(site.hub, ours, placement=dynamic)
    backup = succeed(site.hub, "export").out
    place(site.hub, newer := config_map(home, "newer"))

    source, theirs_before = planes.hub, {"member1": 5, "member3": 1}
    karmada.install_apis(source)
    source.create(namespace_named(home), resource("remedy.karmada.io/v1alpha1", "Remedy", "x"))
    karmada.store(
        source, deployment(home, "theirs", replicas=6), propagation_policy(theirs, placement=dynamic)
    )
    for member in members[0], members[2]:
        karmada.deliver(member, deployment(home, "theirs", replicas=theirs_before[member.name]))
    moving = succeed(source, "export")
    assert "does not serve Remedy" in moving.err
    before = on_each(site, lambda member: {c["metadata"]["uid"]: c["spec"] for c in member.list(ours)})

    succeed(site.hub, "restore", "hold")
    assert "cannot be unjoined" in command(site.hub, "unjoin", "member1", "--purge", "--wait", 0.5).err
    site.lose()
    site.build("--restore", "anew")
    hub = site.hub
    for files in (backup, moving.out):
        applied = hub.kubectl("apply", "--server-side", "-f", "-", stdin=files)
        assert applied.returncode == 0, applied.stderr
    with existing(members[0], karmada.rights_of("karmada-member1")):
        plan = command(hub, "restore", "plan", "-o", "json")
    assert planned(plan, home) == {}
    assert home not in {each["name"] for each in succeed(hub, "orphans", "-o", "json").json["orphans"]}
    assert any("Karmada can still write to member1" in each for each in plan.json["warnings"])

    succeed(hub, "restore", "release", "--yes")
    assert orphans(hub, home) == {(name, "newer") for name in EVERYWHERE}  # Bound yet or not.
    wait_applied(hub, ours, theirs)
    assert (shares(members, ours), shares(members, theirs)) == ({"member2": 3, "member3": 3}, theirs_before)
    assert on_each(site, lambda m: {c["metadata"]["uid"]: c["spec"] for c in m.list(ours)}) == before
    hub.delete(ours, theirs)
    becomes(lambda: on_each(site, lambda member: member.list(ours)), [[]] * 3)
    assert holders(members, newer) == EVERYWHERE
    succeed(hub, "orphans", "remove", "--all", "--yes")
    assert holders(members, newer) == []
    assert "0 failures, 0 warnings" in succeed(hub, "doctor").out
