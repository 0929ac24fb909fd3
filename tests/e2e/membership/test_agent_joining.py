"""Joining by token, the limits of an agent's certificate, and leaving."""

import os
import re
import ssl
from base64 import b64encode
from functools import partial

import pytest
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from navarch.sandbox.folder import read_fleet
from tests.support.agents import agent, agent_credentials, join_command, stored
from tests.support.copies import uid, wait_applied, wait_for_condition
from tests.support.fleets import local_fleet, start_planes
from tests.support.manifests import (
    cluster,
    condition_of,
    config_map,
    labelled,
    namespace_named,
    propagation_policy,
    resource,
    unique,
)
from tests.support.stored_keys import StoredKeys
from tests.support.waits import becomes, eventually

CSRS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
CLUSTERS = "/apis/gateway.navarch.io/v1alpha1/clusters"
OTHER = resource("cluster.karmada.io/v1alpha1", "Cluster", "other", spec={"syncMode": "Pull", "id": "abc"})


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """Its one member starts out joined, with no agent."""
    with local_fleet(tmp_path_factory.mktemp("joining"), "--members=1", "--bare") as fleet:
        fleet.hub.create(OTHER)
        yield fleet


@pytest.fixture
def run(own, tmp_path):
    return lambda *arguments, **options: agent(
        tmp_path / unique("log"), own.members[0], *arguments, **options
    )


@pytest.fixture
def unjoined(own):
    for each in own.hub.list(OTHER):
        if each["metadata"]["name"] != "other":
            assert own.navarch("unjoin", each["metadata"]["name"], "--force", "--wait=3").returncode == 0
    own.members[0].delete(*(resource("v1", "Secret", "") | each for each in stored(own.members[0], "agent")))


def caller(own, tmp_path, identity=None, token=None):
    """Calls the hub with an agent's certificate, or with a token."""
    context = ssl.create_default_context(cafile=own.folder / "pki" / "hub" / "ca.crt")
    if identity:
        (pem := tmp_path / unique("pem")).write_text(identity["certificate"] + identity["key"])
        context.load_cert_chain(pem)
    pool = urllib3.PoolManager(
        ssl_context=context, headers={"Authorization": f"Bearer {token}"} if token else {}
    )
    return lambda path, method="GET", body=None: pool.request(method, own.hub.url + path, json=body)


def signing_request(subject):
    builder = x509.CertificateSigningRequestBuilder(x509.Name.from_rfc4514_string(subject))
    pem = builder.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256()).public_bytes(
        serialization.Encoding.PEM
    )
    spec = {"signerName": "kubernetes.io/kube-apiserver-client", "usages": ["client auth"]}
    spec["request"] = b64encode(pem).decode()
    return resource("certificates.k8s.io/v1", "CertificateSigningRequest", unique("csr"), spec=spec)


def outcome(own, call, subject):
    request = signing_request(subject)
    assert call(CSRS, "POST", request).status == 201
    return eventually(lambda: own.hub.get(request)["status"]["conditions"][0]["type"])


def failure(run, *arguments):
    with run(*arguments) as running:
        return running.error()


def test_a_cluster_that_has_joined_is_told_so(own, run):
    command = join_command(own, "--auto-approve")
    assert "already joined, as member1" in failure(run, *command, "--name=again")


def test_each_mistake_has_its_own_message(own, run, unjoined):
    expiring, command = join_command(own, "--ttl=1s"), join_command(own, "--auto-approve")
    fails = partial(failure, run)
    assert "does not match --ca-hash" in fails(*command, f"--ca-hash=sha256:{'0' * 64}")
    assert "the name other is taken" in fails(*command, "--name=other")
    assert "wrong or has expired" in fails(*command, "--token=abcdef.0123456789abcdef")
    assert "wrong or has expired" in fails(*expiring)
    assert "cannot read" in fails(*command, f"--token-file={own.folder / 'spent'}")


def test_a_denied_agent_is_told_why(own, run, unjoined):
    with run(*join_command(own), "--name=unwanted") as running:
        running.says("waiting for approval")
        eventually(lambda: own.navarch("deny", "unwanted", "--reason=not ours").returncode == 0)
        assert running.error() == "error: the hub denied the request: not ours"
    assert own.hub.get(cluster("unwanted")) is None
    assert "the last one is Denied" in own.navarch("approve", "unwanted").stderr


def test_what_was_shown_at_approval_is_fixed_and_the_credentials_last(own, run, unjoined):
    hub, [member] = own.hub, own.members
    command = join_command(own)
    token = command.pop(command.index("--token") + 1)
    command.remove("--token")
    claims = (
        "--name-prefix=shop",
        "--cluster-type=edge",
        "--labels=tier=gold",
        "--region=north",
        "--zones=a,b",
    )
    with run(*command, *claims, env=os.environ | {"NAVARCH_TOKEN": token}) as first:
        first.says("waiting for approval")
        row = eventually(lambda: re.search("shop-.*", own.navarch("requests").stdout))[0]
        name, _, *shown = row.split()
        assert shown == ["Pending", "edge", "Pull", "<none>", "north", "a,b", "tier=gold"]
        assert hub.get(cluster(name)) is None
        assert "tier=gold" in own.navarch("approve", name).stdout
        becomes(lambda: condition_of(hub.get(cluster(name)), "Ready")["status"], "True")
        before = agent_credentials(member)

        with run(*command, "--labels=tier=root", "--renew-before=3650d") as second:
            second.says("standing by")
            assert "the link is up" not in second.log
            first.process.terminate()
            second.says("the link is up")
            second.says("renewed the certificate")
            assert "already joined" in failure(run, *command, "--name=another")
    assert token.partition(".")[2] not in first.log + own.log("hub")
    after = agent_credentials(member)
    assert after["registration"] == before["registration"]
    assert after["key"] != before["key"]
    joined = hub.get(cluster(name))
    assert joined["metadata"]["labels"] == {"tier": "gold", "navarch.io/cluster-type": "edge"}
    assert (joined["spec"]["region"], joined["spec"]["zones"]) == ("north", ["a", "b"])
    with run(*command, f"--token-file={own.folder / 'spent'}") as third:
        third.says("the link is up")


def test_an_agent_and_a_token_can_do_nothing_else(own, run, unjoined, tmp_path):
    command = join_command(own, "--auto-approve")
    with run(*command, "--name=edge") as running:
        running.says("the link is up")
    identity = agent_credentials(own.members[0])
    as_agent = caller(own, tmp_path, identity)
    as_applicant = caller(own, tmp_path, token=command[command.index("--token") + 1])
    status = "/apis/cluster.karmada.io/v1alpha1/clusters/other/status"
    for call in (as_agent, as_applicant):
        for path in (
            CSRS,
            status,
            "/api/v1/secrets",
            "/apis/apps/v1/deployments",
            "/apis/work.karmada.io/v1alpha2/resourcebindings",
            f"{CLUSTERS}/other/link?version=1",
            f"{CLUSTERS}/edge/proxy/version",
        ):
            assert call(path).status == 403, path
        assert call(status, "PUT", OTHER).status == 403
        assert call("/api/v1/namespaces/default/configmaps", "POST", config_map("default")).status == 403
        assert outcome(own, call, "CN=navarch-admin") == "Denied"
        assert outcome(own, call, f"CN=navarch:agent:{'0' * 32},O=navarch:agents") == "Denied"
    subject = f"CN=navarch:agent:{identity['registration']},O=navarch:agents"
    assert outcome(own, as_applicant, subject) == "Denied"
    assert outcome(own, as_agent, f"{subject},O=admins") == "Denied"
    assert outcome(own, as_agent, subject) == "Approved"
    assert as_agent(f"{CLUSTERS}/edge/link?version=1").status == 426
    assert "link version 1" in as_agent(f"{CLUSTERS}/edge/link?version=2").json()["message"]


def test_unjoining_cuts_access_and_a_new_cluster_of_the_name_does_not_revive_it(own, run, unjoined, tmp_path):
    hub, [member] = own.hub, own.members
    old = None
    for option, survives in (("--wait=60", True), ("--purge", False)):
        template = labelled(config_map("default", unique("config")), {"app": "shop"})
        hub.create(template, policy := propagation_policy(template, clusters=["edge"]))
        command = *join_command(own, "--auto-approve"), "--name=edge"
        with run(*command) as running:
            member.wait_for(template)
            old = old or agent_credentials(member)
            status = caller(own, tmp_path, old)(f"{CLUSTERS}/edge/link?version=1").status
            assert status == (426 if survives else 403)
            assert own.navarch("unjoin", "edge", option).returncode == 0
            assert "has been unjoined" in running.error()
        copy = member.get(template)
        assert (copy and copy["metadata"]["labels"]) == ({"app": "shop"} if survives else None)
        assert stored(member, "state") == []
        hub.delete(template, policy)
    assert "has been unjoined" in failure(run, *command)
    assert hub.get(cluster("edge")) is None
    renewal = f"CN=navarch:agent:{old['registration']},O=navarch:agents"
    assert outcome(own, caller(own, tmp_path, old), renewal) == "Denied"


def test_an_agents_cluster_gets_its_copies_again_after_an_unjoin_and_after_a_rebuild(own, run, unjoined):
    hub, [member] = own.hub, own.members
    template = config_map("default", unique("config"))
    hub.create(template, propagation_policy(template, clusters=["edge"]))

    def joining():
        return run(*join_command(own, "--auto-approve"), "--name=edge")

    with joining() as running:
        kept = uid(member, template)
        assert own.navarch("unjoin", "edge").returncode == 0
        running.error()
    with joining() as running:
        wait_applied(hub, template)
        assert uid(member, template) == kept
        for process in "member1-controller-manager", "member1-apiserver":
            own.kill(process)
        StoredKeys(fleet := read_fleet(own.folder), "member1").erase()
        start_planes(fleet)
        wait_for_condition(hub, template, "FullyApplied", "False", "rebuilt or replaced")
        running.says("the endpoint leads to cluster")
        assert (member.get(namespace_named("navarch-system")), member.get(template)) == (None, None)
    assert "unjoin edge --force" in failure(run, *join_command(own, "--auto-approve"), "--name=edge")
    assert own.navarch("unjoin", "edge", "--force").returncode == 0
    with joining():
        member.wait_for(template)
        hub.delete(template)
        member.wait_gone(template)


def test_a_forced_unjoin_names_what_is_left_and_the_agent_leaves_it_alone(own, run, unjoined):
    hub, [member] = own.hub, own.members
    template = config_map("default", "left")
    hub.create(template, propagation_policy(template, clusters=["edge"]))
    command = *join_command(own, "--auto-approve"), "--name=edge"
    with run(*command):
        member.wait_for(template)
    assert "ConfigMap default/left" in own.navarch("unjoin", "edge", "--force", "--purge", "--wait=1").stdout
    assert "has been unjoined" in failure(run, *command)
    assert member.get(template)
    assert stored(member, "state") == []
