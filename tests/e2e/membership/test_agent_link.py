"""An agent at work, on a fleet of its own whose link runs over a wire that can be cut."""

import os
import re
import signal
import zlib
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest

from navarch.planner.model.order import DEPENDS_ON, ORDERED
from tests.support.agents import Wire, agent_credentials, stored
from tests.support.fleets import local_fleet
from tests.support.manifests import (
    annotated,
    binding_of,
    cluster,
    condition_of,
    config_map,
    custom_resource_definition,
    job,
    namespace_named,
    propagation_policy,
    resource,
    unique,
)
from tests.support.waits import becomes, eventually, stays

AGENT = "member1-agent"
CLUSTER = cluster("member1")
GATEWAY = "/apis/gateway.navarch.io/v1alpha1"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with local_fleet(tmp_path_factory.mktemp("edge"), "--members=1", "--pull=1", "--bare") as started:
        yield started


@pytest.fixture(scope="module")
def hub(fleet):
    return fleet.hub


@pytest.fixture(scope="module")
def member(fleet):
    return fleet.members[0]


@pytest.fixture
def namespace(hub):
    """It is never deleted, which would show in the writes that later tests count."""
    return hub.create(namespace_named(unique("test")))["metadata"]["name"]


@pytest.fixture(scope="module", autouse=True)
def wire(fleet):
    with Wire(fleet.hub.url) as wire:
        restart_agent(fleet, wire)
        yield wire


def restart_agent(fleet, wire, *arguments):
    fleet.restart(*(f"--agent-arg={each}" for each in (f"--hub={wire.url}", *arguments)))


def link_state(fleet):
    return re.findall(r"the link is (down|up).*?(?:mode=(\w+))?$", fleet.log(AGENT), re.MULTILINE)[-1]


def use_mode(fleet, mode):
    fleet.hub.patch(CLUSTER, {"spec": {"syncMode": mode}})
    becomes(lambda: link_state(fleet), ("up", mode))


def deliver(hub, member, *templates):
    hub.create(*templates, propagation_policy(*templates))
    return [member.wait_for(each) for each in templates]


def edit(server, template, greeting):
    server.patch(template, {"data": {"greeting": greeting}})


def greeting(server, template):
    return server.get(template)["data"]["greeting"]


def noise(size):
    return b64encode(os.urandom(size)).decode()


def fail(member, work):
    """No Job controller runs on this member."""
    conditions = [{"type": each, "status": "True"} for each in ("FailureTarget", "Failed")]
    member.patch(work, {"status": {"startTime": "2026-01-01T00:00:00Z", "conditions": conditions}}, "status")


def state_parts(member):
    """The names of the last known state's Secrets, without the hash that ends a tail's."""
    names = (each["metadata"]["name"] for each in stored(member, "state") + stored(member, "tail"))
    return {re.sub(r"-[0-9a-f]{16}$", "", name) for name in names}


def second_shard(member):
    return zlib.decompress(b64decode(stored(member, "state-1")[0]["data"]["data"]))


def test_every_mode_delivers_edits_repairs_and_removes_and_a_change_recreates_nothing(
    fleet, hub, member, namespace
):
    kept = config_map(namespace, "kept")
    [copy] = deliver(hub, member, kept)
    for mode in ("Push", "Dual", "Pull"):
        use_mode(fleet, mode)
        edit(hub, kept, mode)
        becomes(lambda: greeting(member, kept), mode)
        edit(member, kept, "drift")
        becomes(lambda: greeting(member, kept), mode)
        passing = config_map(namespace, mode.lower())
        deliver(hub, member, passing)
        becomes(lambda p=passing: condition_of(hub.get(binding_of(p)), "FullyApplied")["status"], "True")
        hub.delete(passing)
        member.wait_gone(passing)
        hub.wait_gone(binding_of(passing))
        assert member.get(kept)["metadata"]["uid"] == copy["metadata"]["uid"]
        assert bool(stored(member, "state")) == (mode != "Push")
    assert "secretRef" not in hub.get(CLUSTER)["spec"]


def test_order_and_promote_work_through_the_tunnel(fleet, hub, member, namespace):
    use_mode(fleet, "Push")
    first = config_map(namespace, "first")
    second = annotated(config_map(namespace, "second"), {DEPENDS_ON: "ConfigMap/first"})
    hub.create(second, propagation_policy(second))
    becomes(lambda: condition_of(hub.get(binding_of(second)), ORDERED)["reason"], "PrerequisiteMissing")
    member.wait_for(namespace_named(namespace))
    live = member.create(first)
    assert member.get(second) is None
    promoted = fleet.navarch("promote", "cm/first", "-n", namespace, "--cluster", "member1", "--yes")
    assert promoted.returncode == 0, promoted.stderr
    member.wait_for(second)
    hub.delete(first)
    eventually(lambda: "which depends on it" in condition_of(hub.get(binding_of(first)), "Moving")["message"])
    assert member.get(first)["metadata"]["uid"] == live["metadata"]["uid"]
    hub.delete(second)
    for template in (first, second):
        hub.wait_gone(binding_of(template))
        assert member.get(template) is None
    use_mode(fleet, "Pull")


@pytest.mark.parametrize("mode", ["Push", "Dual", "Pull"])
def test_a_link_cut_during_an_edit_and_a_deletion_converges(fleet, wire, hub, member, namespace, mode):
    use_mode(fleet, mode)
    edited, deleted = config_map(namespace, "edited"), config_map(namespace, "deleted")
    deliver(hub, member, edited, deleted)
    with wire.being("cut"):
        becomes(lambda: link_state(fleet)[0], "down")
        edit(hub, edited, "new")
        hub.delete(deleted)
        edit(member, edited, "drift")
        if mode == "Push":
            stays(lambda: greeting(member, edited), "drift")
        else:
            becomes(lambda: greeting(member, edited), "hello")
        assert member.get(deleted)
    becomes(lambda: greeting(member, edited), "new")
    member.wait_gone(deleted)
    hub.wait_gone(binding_of(deleted))


def test_an_agent_that_restarts_cut_off_repairs_even_what_spans_secrets(fleet, wire, hub, member, namespace):
    use_mode(fleet, "Pull")
    large = [config_map(namespace, f"large-{n}", {"greeting": noise(700_000)}) for n in range(3)]
    small, removed, overtaken = (config_map(namespace, name) for name in ("small", "removed", "overtaken"))
    deliver(hub, member, *large)
    deliver(hub, member, small, removed, overtaken, work := job(namespace))
    eventually(lambda: all(name in second_shard(member) for name in (b"small", b"removed", b"overtaken")))
    assert stored(member, "tail")
    hub.delete(removed)
    hub.wait_gone(binding_of(removed))

    with wire.being("cut"):
        becomes(lambda: link_state(fleet)[0], "down")
        fail(member, work)
        eventually(lambda: b"FailureTarget" in second_shard(member))
        fleet.kill(AGENT)
    # As if the agent had applied an edit, and died before it could save the intent.
    later = {"metadata": {"annotations": {"navarch.io/digest": "later"}}, "data": {"greeting": "later"}}
    member.patch(overtaken, later)
    member.delete(small, work, *large)
    with ThreadPoolExecutor() as background, wire.being("silent"):
        restarted = background.submit(fleet.restart)  # It returns when the link is back.
        for template in (small, *large):
            assert member.wait_for(template)["data"] == template["data"]
        stays(lambda: (member.get(removed), greeting(member, overtaken)), (None, "later"))
    restarted.result()
    becomes(lambda: greeting(member, overtaken), "hello")
    becomes(lambda: condition_of(hub.get(work), "Failed")["status"], "True")
    assert member.get(work) is None


def test_a_stale_state_brings_nothing_back_once_the_link_is_up(fleet, hub, member, namespace):
    edited, deleted = config_map(namespace, "edited"), config_map(namespace, "deleted")
    deliver(hub, member, edited, deleted)
    with fleet.without(AGENT, signal.SIGTERM):
        hub.delete(deleted)
        edit(hub, edited, "new")
        member.delete(deleted, edited)
        before = member.writes()
    assert member.wait_for(edited)["data"] == {"greeting": "new"}
    hub.wait_gone(binding_of(deleted))
    assert (member.writes() - before)["configmaps"] == 1


def test_only_what_changed_crosses_the_link_and_restarts_write_nothing(fleet, wire, hub, member, namespace):
    size = 100_000
    templates = [config_map(namespace, f"heavy-{n}", {"greeting": noise(size)}) for n in range(3)]
    start = wire.carried
    deliver(hub, member, *templates)
    hub.create(propagation_policy(*templates))
    edit(hub, templates[0], changed := noise(size))
    becomes(lambda: greeting(member, templates[0]), changed)
    assert 4 * size < wire.carried - start < 5 * size

    with fleet.without(AGENT, signal.SIGTERM):
        start, before = wire.carried, member.writes()
    with fleet.without("hub"):
        pass
    with wire.being("cut"):
        becomes(lambda: link_state(fleet)[0], "down")
    becomes(lambda: link_state(fleet)[0], "up")
    stays(lambda: member.writes() - before, {})
    assert wire.carried - start < size


def test_the_agent_runs_the_hubs_scripts(hub, member, namespace):
    group = f"{unique('link')}.example.com"
    definition = custom_resource_definition(group, "Probe")
    deliver(hub, member, definition)
    probe = resource(f"{group}/v1", "Probe", "one", namespace, spec={"well": True})
    deliver(hub, member, probe)
    for test, health in (("true", "Healthy"), ("false", "Unhealthy")):
        script = {"luaScript": f"function InterpretHealth(o) return o.spec.well == {test} end"}
        spec = {
            "target": {"apiVersion": f"{group}/v1", "kind": "Probe"},
            "customizations": {"healthInterpretation": script},
        }
        hub.apply(
            resource("config.karmada.io/v1alpha1", "ResourceInterpreterCustomization", group, spec=spec)
        )
        becomes(lambda: hub.get(binding_of(probe))["status"]["aggregatedStatus"][0]["health"], health)


def test_reported_secrets_follow_the_option(fleet, wire, hub, member):
    names = {"secretRef": "member1", "impersonatorSecretRef": "member1-impersonator"}
    secrets = {field: resource("v1", "Secret", name, "karmada-cluster") for field, name in names.items()}
    accounts = resource("v1", "Secret", "any", "navarch-system")

    def tokens():
        return member.list(accounts, fieldSelector="type=kubernetes.io/service-account-token")

    def reported():
        spec = hub.get(CLUSTER)["spec"]
        on_member = {each["data"].get("token") for each in tokens() if "data" in each}
        uploaded = {field: found["data"]["token"] for field, s in secrets.items() if (found := hub.get(s))}
        agree = set(uploaded.values()) == on_member and uploaded.keys() == spec.keys() & names.keys()
        return agree and set(uploaded)

    for value, fields in {
        "KubeImpersonator": {"impersonatorSecretRef"},
        "both": set(names),
        "KubeCredentials": {"secretRef"},
    }.items():
        restart_agent(fleet, wire, f"--report-secrets={value}")
        becomes(reported, fields)

    data = hub.get(secrets["secretRef"])["data"]
    assert b64decode(data["caBundle"]).startswith(b"-----BEGIN CERTIFICATE")
    assert hub.get(CLUSTER)["spec"]["apiEndpoint"] == member.url
    assert b64decode(data["token"]).decode() not in fleet.log(AGENT) + fleet.log("hub")
    hub.delete(secrets["secretRef"])
    hub.patch(CLUSTER, {"spec": {"secretRef": None}})
    becomes(reported, {"secretRef"})
    [token] = tokens()
    assert token["metadata"]["name"].endswith(".agent")
    member.delete({**accounts, "metadata": token["metadata"]})
    eventually(
        lambda: member.get({**accounts, "metadata": token["metadata"]})["data"]["token"], "a new token"
    )
    becomes(reported, {"secretRef"})

    restart_agent(fleet, wire, "--report-secrets=None", "--sync-mode=Dual")
    becomes(reported, set())
    spec = hub.get(CLUSTER)["spec"]
    assert (spec["syncMode"], spec.get("apiEndpoint")) == ("Dual", None)
    assert hub.request("GET", f"{GATEWAY}/clusters/member1/proxy/api/v1/namespaces/default")


def test_an_agent_brings_back_its_namespace(hub, member, namespace):
    identity, home = agent_credentials(member), namespace_named("navarch-system")
    uid, parts = member.get(home)["metadata"]["uid"], state_parts(member)
    assert parts
    member.delete(home)
    eventually(lambda: member.get(home)["metadata"]["uid"] != uid)
    deliver(hub, member, config_map(namespace))
    becomes(lambda: agent_credentials(member), identity)
    becomes(lambda: state_parts(member), parts)


def test_an_agent_whose_api_server_is_down_says_so_and_catches_up(fleet, hub, member, namespace):
    template = config_map(namespace)
    deliver(hub, member, template)
    with fleet.without("member1-apiserver"):
        edit(hub, template, "new")
        becomes(lambda: condition_of(hub.get(CLUSTER), "Ready")["reason"], "ClusterNotReachable")
    becomes(lambda: greeting(member, template), "new")


def test_a_silent_link_makes_the_cluster_unknown_while_the_agent_takes_over(wire, hub, member, namespace):
    template = config_map(namespace)
    deliver(hub, member, template)
    with wire.being("silent"):
        identity, parts = agent_credentials(member), state_parts(member)
        member.delete(template, *(resource("v1", "Secret", "") | each for each in stored(member, "agent")))
        becomes(lambda: condition_of(hub.get(CLUSTER), "Ready")["status"], "Unknown", seconds=90)
        assert "no heartbeat" in condition_of(hub.get(CLUSTER), "Ready")["message"]
        member.wait_for(template)
        becomes(lambda: state_parts(member), parts)
        assert agent_credentials(member) == identity
    becomes(lambda: condition_of(hub.get(CLUSTER), "Ready")["status"], "True")
