"""A running fleet of the last release gets this version's hub, in the middle of a rollout.

member1 is pushed to, member2's agent is upgraded too, and member3's agent stays on the release.
The tests run in order, on one fleet.
"""

from collections import Counter
from typing import NamedTuple

import psutil
import pytest

from tests.support.copies import (
    holders,
    image,
    move,
    set_image,
    shares,
    uid,
    wait_applied,
    wait_for_condition,
)
from tests.support.dialects import binding_policy, globalization, override, subscription
from tests.support.disks import claim, mount, stateful_set, volume
from tests.support.fleets import LocalFleet, navarch
from tests.support.manifests import (
    binding_of,
    condition_of,
    config_map,
    deployment,
    job,
    labelled,
    namespace_named,
    override_policy,
    pod,
    propagation_policy,
    resource,
    secret,
    service,
)
from tests.support.released import released_environment
from tests.support.sites import succeed
from tests.support.waits import becomes, eventually, stays

HOME = "shop"
ALL = ["member1", "member2", "member3"]
OLD_AGENT = "member3-agent"


def mounting(workload, *volumes):
    workload["spec"]["template"]["spec"]["volumes"] = list(volumes)
    return workload


def autoscaler(workload, least):
    name = workload["metadata"]["name"]
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": 5}
    return resource("autoscaling/v2", "HorizontalPodAutoscaler", name, HOME, spec=spec)


SETTINGS, LOGIN, CANARY = config_map(HOME, "settings"), secret(HOME, "login"), config_map(HOME, "canary")
WEB = mounting(
    deployment(HOME, "web", replicas=7),
    {"name": "settings", "configMap": {"name": "settings"}},
    {"name": "login", "secret": {"secretName": "login"}},
)
FRONT = service(HOME, "web")
TIED = deployment(HOME, "tied", replicas=4)
STAGED = deployment(HOME, "staged")
DATA = claim(HOME)
DATABASE = mounting(deployment(HOME, "database"), mount("data"))
STORE = stateful_set(HOME, replicas=2)
STORE_CLAIMS = [claim(HOME, f"data-store-{number}") for number in range(2)]
DONE = job(HOME, "done", completions=3, parallelism=3)
# A pod that cannot pull its image keeps its Job active.
ACTIVE = job(HOME, "active", image="unpullable", completions=7, parallelism=3)
INDEXED = job(HOME, "indexed", image="unpullable", completions=4, parallelism=2, completionMode="Indexed")
SCALED = deployment(HOME, "scaled", replicas=2)
SCALED_UP = labelled(deployment(HOME, "scaled-up"), {"resourcetemplate.karmada.io/retain-replicas": "true"})
SCALERS = autoscaler(SCALED, 1), autoscaler(SCALED_UP, 3)
BOUND, SUBSCRIBED = deployment(HOME, "bound"), deployment(HOME, "subscribed", replicas=5)
PASSWORD = secret(HOME, "password")

UNTOUCHED = WEB, FRONT, SETTINGS, LOGIN, TIED, DONE, ACTIVE, INDEXED, SCALED, SCALED_UP, *SCALERS
"""No test edits these, or BOUND and SUBSCRIBED before the last."""
TEMPLATES = *UNTOUCHED, STAGED, DATA, DATABASE, STORE, BOUND, SUBSCRIBED, PASSWORD
READY_PODS = 7 + 4 + 3 + 1 + 2 + 2 * 2 + 2 * 3 + 2 + 5
PENDING_PODS = 3 + 2

STORAGE = propagation_policy(DATABASE, STORE, name="storage", clusters=["member3"], propagateDeps=True)
WAVES = [
    {"clusters": {"clusterNames": ["member1"]}},
    {"clusters": {"clusterNames": ["member2", "member3"]}, "requireApproval": True},
]
POLICIES = (
    propagation_policy(WEB, FRONT, weights={"member1": 4, "member2": 2, "member3": 1}, propagateDeps=True),
    override_policy(WEB, clusters=ALL[1:], labelsOverrider=[{"operator": "add", "value": {"tier": "gold"}}]),
    propagation_policy(TIED, DONE, ACTIVE, weights=dict.fromkeys(ALL, 1)),
    propagation_policy(INDEXED, weights={"member1": 1, "member3": 1}),
    propagation_policy(STAGED, PASSWORD, CANARY),
    propagation_policy(SCALED, SCALED_UP, *SCALERS, clusters=["member1", "member3"]),
    STORAGE,
    resource(
        "navarch.io/v1alpha1",
        "RolloutPolicy",
        "waves",
        HOME,
        spec={
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "staged"}],
            "waves": WAVES,
        },
    ),
    binding_policy(BOUND, "member2", "member3", name="bound"),
    subscription(
        SUBSCRIBED,
        weights={"member1": 1, "member3": 2},
        schedulingStrategy="Dividing",
        dividingScheduling={"type": "Static"},
    ),
    globalization(SUBSCRIBED, override({"metadata": {"labels": {"patched": "yes"}}})),
)


class Upgrade(NamedTuple):
    fleet: LocalFleet
    released: dict[str, str]
    """The environment in which `navarch` is the release."""
    copies: dict
    pods: dict
    writes: Counter


def copies_of(members, *templates):
    """Each copy, less what the member's controllers go on writing."""
    found = {}
    for member in members:
        for template in templates:
            if copy := member.get(template):
                metadata = copy["metadata"]
                del metadata["resourceVersion"]
                metadata["managedFields"] = [e for e in metadata["managedFields"] if "subresource" not in e]
                found[member.name, template["kind"], metadata["name"]] = copy | {"status": None}
    return found


def pods_of(members, *templates):
    names = {template["metadata"]["name"] for template in templates}
    return {
        (member.name, each["metadata"]["uid"]): each["status"]["phase"]
        for member in members
        for each in member.list(pod(HOME))
        if each["metadata"]["labels"]["app"] in names
    }


def writes_to_copies(members):
    """Secrets are left out, since an agent keeps its own state in some."""
    resources = {f"{template['kind'].lower()}s" for template in TEMPLATES} - {"secrets", "configmaps"}
    return Counter(
        {(m.name, name): count for m in members for name, count in m.writes().items() if name in resources}
    )


def images(members):
    return [image(member, STAGED) for member in members]


def greet_everywhere(fleet, greeting):
    fleet.hub.patch(CANARY, {"data": {"greeting": greeting}})
    becomes(lambda: [member.get(CANARY)["data"]["greeting"] for member in fleet.members], [greeting] * 3)


def runs_the_release(upgrade, process):
    environment = psutil.Process(upgrade.fleet.pids()[process]).environ()
    return environment.get("PYTHONPATH") == upgrade.released["PYTHONPATH"]


def fill(fleet):
    hub, members = fleet.hub, fleet.members
    for member in members[0], members[2]:
        member.create(*(volume(f"disk-{number}") for number in range(3)))
    hub.create(namespace_named(HOME), *POLICIES, *TEMPLATES, CANARY)
    wait_applied(hub, *TEMPLATES)
    phases = {"Running": READY_PODS, "Pending": PENDING_PODS, "Succeeded": 3}
    becomes(lambda: Counter(pods_of(members, *TEMPLATES).values()), phases, seconds=120)
    wait_for_condition(hub, STAGED, "RolledOut", "True")
    set_image(hub, STAGED, "shop:2")
    wait_for_condition(hub, STAGED, "RolledOut", "False", "AwaitingApproval")
    becomes(lambda: Counter(pods_of(members, *TEMPLATES).values()), phases)
    assert images(members) == ["shop:2", "shop:1", "shop:1"]


@pytest.fixture(scope="module")
def upgrade(tmp_path_factory):
    released, folder = (
        released_environment(tmp_path_factory.mktemp("released")),
        tmp_path_factory.mktemp("up"),
    )
    try:
        started = navarch("up", "--dir", folder, "--pull", 2, env=released)
        assert started.returncode == 0, started.stderr
        fleet = LocalFleet(folder)
        fill(fleet)
        assert fleet.navarch("cordon", "member2", env=released).returncode == 0
        members = fleet.members
        copies = copies_of(members, *TEMPLATES, *STORE_CLAIMS, namespace_named(HOME))
        upgrade = Upgrade(fleet, released, copies, pods_of(members, *TEMPLATES), writes_to_copies(members))
        assert runs_the_release(upgrade, "hub")
        fleet.stop("hub")
        fleet.stop("member2-agent")
        fleet.restart()
        yield upgrade
    finally:
        navarch("down", "--dir", folder)


def test_a_clone_without_the_release_is_told_so(tmp_path):
    with pytest.raises(AssertionError, match="needs commit ab05760 in the git history"):
        released_environment(tmp_path, repository=tmp_path)


def test_no_copy_is_rewritten_no_pod_restarts_and_no_replica_moves(upgrade):
    fleet, members = upgrade.fleet, upgrade.fleet.members
    versions = [runs_the_release(upgrade, each) for each in ("hub", "member2-agent", OLD_AGENT)]
    assert versions == [False, False, True]
    greet_everywhere(fleet, "upgraded")
    wait_applied(fleet.hub, *(each for each in TEMPLATES if each is not STAGED))
    stays(lambda: copies_of(members, *TEMPLATES, *STORE_CLAIMS, namespace_named(HOME)), upgrade.copies)
    assert pods_of(members, *TEMPLATES) == upgrade.pods
    assert writes_to_copies(members) == upgrade.writes
    succeed(fleet.hub, "uncordon", "member2")


def test_the_rollout_goes_on_and_can_be_undone(upgrade):
    hub, members = upgrade.fleet.hub, upgrade.fleet.members
    assert images(members) == ["shop:2", "shop:1", "shop:1"]
    succeed(hub, "rollout", "approve", "deploy/staged", "-n", HOME)
    wait_for_condition(hub, STAGED, "RolledOut", "True")
    assert images(members) == ["shop:2"] * 3
    succeed(hub, "rollout", "undo", "deploy/staged", "-n", HOME)
    becomes(lambda: images(members), ["shop:1"] * 3)


def test_the_old_agent_restarts_and_takes_edits_repairs_and_removals(upgrade):
    fleet, member = upgrade.fleet, upgrade.fleet.members[2]
    fleet.kill(OLD_AGENT)
    restarted = navarch("up", "--dir", fleet.folder, env=upgrade.released)
    assert restarted.returncode == 0, restarted.stderr
    assert runs_the_release(upgrade, OLD_AGENT)
    greet_everywhere(fleet, "restarted")

    member.patch(CANARY, {"data": {"greeting": "drifted"}})
    becomes(lambda: member.get(CANARY)["data"], {"greeting": "restarted"})
    before = member.get(PASSWORD)
    member.delete(PASSWORD)
    assert uid(member, PASSWORD) != before["metadata"]["uid"]
    assert member.get(PASSWORD)["data"] == before["data"]

    fleet.hub.delete(PASSWORD)
    fleet.hub.wait_gone(binding_of(PASSWORD))
    assert holders(fleet.members, PASSWORD) == []


def test_claims_that_were_bound_behind_the_old_agent_survive_a_move_and_serve_again(upgrade):
    hub, members = upgrade.fleet.hub, upgrade.fleet.members
    claims, old = (DATA, *STORE_CLAIMS), members[2]

    def living():
        found = [old.get(each) for each in claims]
        return [
            (c["metadata"]["uid"], c["status"]["phase"], c["metadata"].get("deletionTimestamp"))
            for c in found
        ]

    before = [
        (upgrade.copies["member3", c["kind"], c["metadata"]["name"]]["metadata"]["uid"], "Bound", None)
        for c in claims
    ]
    move(hub, STORAGE, "member1")
    becomes(
        lambda: [holders(members, each) for each in (DATABASE, STORE)], [["member1"], ["member1", "member3"]]
    )
    becomes(lambda: pods_of([old], DATABASE), {})
    eventually(
        lambda: "agent to be upgraded" in condition_of(hub.get(binding_of(STORE)), "Moving")["message"]
    )
    becomes(lambda: [each["name"] for each in hub.get(binding_of(DATA))["spec"]["retained"]], ["member3"])
    stays(living, before)

    move(hub, STORAGE, "member3")
    becomes(lambda: [holders(members, each) for each in (DATABASE, STORE)], [["member3"]] * 2)
    assert [old.get(each)["status"]["readyReplicas"] for each in (DATABASE, STORE)] == [1, 2]
    assert living() == before

    hub.delete(DATABASE, DATA)
    becomes(lambda: holders(members, DATA), [])


def test_the_other_dialects_still_scale_and_remove(upgrade):
    hub, members = upgrade.fleet.hub, upgrade.fleet.members
    assert copies_of(members, BOUND, SUBSCRIBED).items() <= upgrade.copies.items()
    hub.patch(SUBSCRIBED, {"spec": {"replicas": 6}})
    becomes(lambda: shares(members, SUBSCRIBED), {"member1": 2, "member3": 4})
    hub.delete(binding_policy(BOUND, name="bound"))
    becomes(lambda: holders(members, BOUND), [])


def test_what_nobody_edited_is_still_as_the_release_left_it(upgrade):
    """A removal or a rewrite may come late, and the other tests have given it time."""
    fleet, names = upgrade.fleet, {(each["kind"], each["metadata"]["name"]) for each in UNTOUCHED}
    expected = {key: copy for key, copy in upgrade.copies.items() if key[1:] in names}
    assert copies_of(fleet.members, *UNTOUCHED) == expected
    assert pods_of(fleet.members, *UNTOUCHED).items() <= upgrade.pods.items()
    for process in "hub", "member2-agent", OLD_AGENT:
        assert "Traceback" not in fleet.log(process)
