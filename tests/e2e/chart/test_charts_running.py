"""A hub and an agent, started as processes from what the charts install. The host is also the member."""

import json
import os
import re
import shlex
import shutil
import ssl
import subprocess
from base64 import b64encode
from datetime import timedelta
from types import SimpleNamespace

import pytest
import yaml
from cryptography import x509

from navarch.objects.clock import format_time
from tests.support.charts import (
    AGENT_CHART,
    CAS,
    CHECKOUT,
    HUB_CHART,
    IMAGE,
    LEAVES,
    helm_program,
    replaced,
    restricted_site,
)
from tests.support.copies import wait_applied
from tests.support.fleets import binaries, navarch
from tests.support.gateway import GATEWAY, RBAC, Kubectl, outcome
from tests.support.issuer import Issuer
from tests.support.manifests import (
    cluster,
    condition_of,
    config_map,
    namespace_named,
    propagation_policy,
    resource,
    secret,
    unique,
)
from tests.support.pods import Pods
from tests.support.server import Server
from tests.support.waits import becomes, eventually

ETCD = "navarch-etcd-0", "navarch-etcd-1", "navarch-etcd-2"
API_SERVER, CONTROLLER_MANAGER = "navarch-apiserver-1", "navarch-controller-manager-0"
# The gateway's Service leads to the second, which starts as the standby.
FIRST_HUB, SECOND_HUB = "navarch-hub-0", "navarch-hub-1"
AGENT = "navarch-agent-0"
TEAM = 'ops: "$(POD_IP)" #1'
PROXY = f"{GATEWAY}/clusters/shop/proxy"


def admin_of(pods, release):
    """Through the kubeconfig that the chart issued, as if by `kubectl port-forward`."""
    text = pods.site.secret(f"{release}-admin")["kubeconfig"].decode()
    path = pods.site.folder / f"{unique(release)}.kubeconfig"
    path.write_text(text.replace("127.0.0.1:6443", f"127.0.0.1:{pods.behind(f'{release}-apiserver', 6443)}"))
    return Server(path, binaries())


def etcdctl(pods, *arguments):
    pki = pods[API_SERVER].root / "etc/navarch/pki"
    tls = f"--cacert={pki}/etcd-ca.crt", f"--cert={pki}/etcd-client.crt", f"--key={pki}/etcd-client.key"
    command = binaries() / "etcdctl", f"--endpoints=https://127.0.0.1:{pods.port(ETCD[0], 2379)}", *tls
    return subprocess.run([*command, *arguments], capture_output=True, check=True, timeout=60).stdout


@pytest.fixture(scope="module")
def installed(api_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("charts")
    with restricted_site(api_server, folder) as site, Issuer(folder / "issuer") as issuer, Pods(site) as pods:
        oidc = {
            "issuerUrl": issuer.url,
            "clientId": "navarch",
            "ca": issuer.ca,
            "requiredClaims": {"team": TEAM},
        }
        # Three members that sync one disk are slow, and no test cuts the power.
        etcd = {"extraArgs": ["--unsafe-no-fsync"]}
        values = {"oidc": oidc, "audit": {"enabled": True}, "hub": {"id": "charted"}, "etcd": etcd}
        site.deploy("navarch", HUB_CHART, **values)
        pods.start(*ETCD)
        pods.start(API_SERVER)
        pods.start(CONTROLLER_MANAGER, FIRST_HUB)
        eventually(lambda: "the gateway is listening" in pods[FIRST_HUB].log)
        hub = admin_of(pods, "navarch")

        def on_hub(*arguments):
            return navarch(*arguments, "--kubeconfig", hub.kubeconfig)

        # The last --namespace wins, and that is the site's.
        _, *printed = shlex.split(on_hub("token", "create", "-o", "helm").stdout)
        site.helm(*printed, IMAGE, "--set=name=shop,labels.tier=gold,zones={a,b}")
        pods.start(SECOND_HUB, AGENT)
        eventually(lambda: hub.list(resource("certificates.k8s.io/v1", "CertificateSigningRequest", "any")))
        assert on_hub("approve", "shop").returncode == 0
        becomes(lambda: condition_of(hub.get(cluster("shop")), "Ready")["status"], "True")
        space = namespace_named(unique("shop"))
        hub.create(space)
        try:
            yield SimpleNamespace(
                site=site,
                pods=pods,
                hub=hub,
                on_hub=on_hub,
                issuer=issuer,
                values=values,
                namespace=space["metadata"]["name"],
            )
        finally:
            pods.close()
            api_server.delete(space)


def deliver(installed, template):
    installed.hub.create(template, propagation_policy(template))
    wait_applied(installed.hub, template)
    return installed.site.host.get(template)


def test_a_secret_reaches_the_agents_cluster_and_is_unreadable_in_etcd_and_the_audit_log(installed):
    pods, password = installed.pods, b"open sesame"
    copy = deliver(installed, secret(installed.namespace, "password", {"password": password.decode()}))
    assert copy["data"] == {"password": b64encode(password).decode()}
    assert "charted" in str(copy["metadata"])
    joined = installed.hub.get(cluster("shop"))
    assert (joined["metadata"]["labels"]["tier"], joined["spec"]["zones"]) == ("gold", ["a", "b"])

    stored = etcdctl(pods, "get", f"/registry/secrets/{installed.namespace}/password")
    assert b"k8s:enc:secretbox:v1:" in stored
    everything = etcdctl(pods, "get", "--prefix", "/") + pods[API_SERVER].log.encode()
    assert password not in everything and b64encode(password) not in everything
    events = (
        json.loads(line)
        for line in pods[API_SERVER].log.splitlines()[:-1]
        if line.startswith('{"kind":"Event"')
    )
    creators = [
        each["user"]["username"]
        for each in events
        if each["verb"] == "create" and each.get("objectRef", {}).get("name") == "password"
    ]
    assert creators == ["navarch-admin"]


def test_a_token_can_be_printed_as_the_charts_values(installed):
    printed = yaml.safe_load(installed.on_hub("token", "create", "-o", "values").stdout)
    given = json.loads(installed.site.helm("get", "values", "navarch-agent", "-o=json"))
    assert printed.keys() == {"hub", "caHash", "token"}
    assert (printed["hub"], printed["caHash"]) == (given["hub"], given["caHash"])
    assert "kind: Deployment" in installed.site.helm("template", AGENT_CHART, IMAGE, values=printed)


def test_the_agent_tells_of_its_link_in_metrics_and_json(installed):
    agent = installed.pods[AGENT]
    metrics = agent.fetch("metrics", "/metrics")
    assert "navarch_agent_leader 1.0" in metrics and "navarch_agent_link_up 1.0" in metrics
    assert "\nnavarch_agent_certificate_expiry_timestamp_seconds " in metrics
    assert "the link is up" in [json.loads(line)["event"] for line in agent.log.splitlines()]


def test_neither_the_hub_nor_a_link_takes_a_seat_in_the_api_servers_queues(installed):
    metrics = installed.hub.kubectl("get", "--raw=/metrics").stdout
    served = re.findall(r'_requests_total{flow_schema="(navarch.*)",priority_level="(.*)"}', metrics)
    assert dict(served) == {"navarch-hub": "exempt", "navarch-links": "exempt"}
    seated = installed.hub.kubectl("get", "--raw=/debug/api_priority_and_fairness/dump_requests").stdout
    assert "navarch-admin" in seated and "navarch:" not in seated


def test_the_certificates_name_every_host_that_the_pods_dial(installed):
    certificates, named = installed.site.secret("navarch-certificates"), set()
    for name in ("apiserver.crt", "etcd.crt"):
        extensions = x509.load_pem_x509_certificate(certificates[name]).extensions
        named |= {
            each.value for each in extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        }
    # The API server verifies the gateway under the APIService's name, wherever that leads.
    assert installed.pods.dialled - named == {f"navarch-gateway.{installed.site.namespace}.svc"}


def test_the_admin_uses_the_proxy_once_a_role_is_delivered(installed):
    hub, secrets = installed.hub, f"{PROXY}/api/v1/namespaces/{installed.namespace}/secrets"
    assert 'User "navarch-admin" cannot list' in outcome(hub, secrets)
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
    subjects = [{"kind": "User", "name": "navarch-admin"}]
    deliver(
        installed,
        resource(f"{RBAC}/v1", "RoleBinding", "admin", installed.namespace, roleRef=role, subjects=subjects),
    )
    becomes(lambda: outcome(hub, secrets), "200")


def test_the_provider_signs_people_in_but_cannot_name_an_admin(installed):
    config = yaml.safe_load(installed.hub.kubeconfig.read_text())

    def kubectl(*arguments, team=TEAM):
        token = installed.issuer.token(
            aud="navarch", sub="navarch-admin", groups=["system:masters"], team=team
        )
        config["users"][0]["user"] = {"token": token}
        (path := installed.site.folder / "person.kubeconfig").write_text(json.dumps(config))
        return Kubectl(path, installed.site.folder / "cache").run(*arguments)

    person = json.loads(eventually(lambda: kubectl("auth", "whoami", "-o=json").stdout))["status"]["userInfo"]
    assert (person["username"], person["groups"][0]) == ("oidc:navarch-admin", "oidc:system:masters")
    assert "Forbidden" in kubectl("get", "secrets").stderr
    assert "Unauthorized" in kubectl("auth", "whoami", team="sales").stderr


def test_the_standby_takes_over_and_one_etcd_member_can_be_lost(installed):
    pods = installed.pods
    assert "navarch_leader 0.0" in pods[SECOND_HUB].fetch("metrics", "/metrics")
    pods[FIRST_HUB].process.terminate()
    assert pods[FIRST_HUB].process.wait(60) == 0
    pods[ETCD[2]].process.terminate()
    assert deliver(installed, config_map(installed.namespace, "after-losses"))
    assert "navarch_leader 1.0" in pods[SECOND_HUB].fetch("metrics", "/metrics")
    pods.start(ETCD[2])


def test_after_a_renewal_secrets_are_read_and_the_agent_returns_but_not_a_replaced_admin(installed):
    pods, site, kept = installed.pods, installed.site, secret(installed.namespace, "kept")
    data = installed.hub.create(kept)["data"]
    site.deploy("navarch", HUB_CHART, **installed.values, pki={"generation": 2, "adminUser": "successor"})
    # With no token, it can return only as who it was.
    site.helm("upgrade", "navarch-agent", AGENT_CHART, "--reuse-values", "--set=token=")
    for member in ETCD:
        pods.start(member)
    pods.start(API_SERVER)
    pods.start(SECOND_HUB, AGENT)

    assert outcome(installed.hub, "/api/v1/secrets").startswith("403")
    installed.hub = admin_of(pods, "navarch")
    assert installed.hub.get(kept)["data"] == data
    assert deliver(installed, config_map(installed.namespace, "after-renewal"))


def doctor(installed, check, *options):
    """The findings of one check on the hub, as their severity by their message."""
    arguments = "doctor", "-o", "json", "--kubeconfig", installed.hub.kubeconfig, *options
    findings = json.loads(navarch(*arguments).stdout)["findings"]
    return {found["message"]: found["severity"] for found in findings if found["check"] == check}


def run_job(installed, name):
    pod = installed.pods.run_job(f"navarch-{name}")
    assert pod.process.returncode == 0, pod.log


def test_doctor_misses_the_jobs_until_they_run_and_then_sees_every_certificate(installed):
    assert doctor(installed, "certificates")["the renewal job has never reported"] == "warning"
    run_job(installed, "snapshot")
    run_job(installed, "renewal")
    assert list(doctor(installed, "snapshots").values()) == ["ok"]
    certificates = doctor(installed, "certificates")
    assert set(certificates.values()) == {"ok"}
    assert set(re.findall(r"\((\S+)\.crt\)", str(certificates))) == {*CAS, *LEAVES, "oidc-ca"}
    assert "hub process's kubeconfig lasts until" in str(certificates)


def test_snapshots_are_bounded_and_a_failure_prunes_nothing_and_shows(installed):
    pods, folder = installed.pods, installed.pods.claim("navarch-snapshots")
    old = [f"hub-202001{day:02}T000000Z-r{day}.db" for day in range(1, 21)]
    for name in (*old, "before-the-move.db"):
        (folder / name).write_text("old")
    before = {path.name for path in folder.iterdir()}

    nowhere = f"--endpoints=https://127.0.0.1:{pods.port('navarch-etcd-9', 2379)}"
    failed = pods.run_job("navarch-snapshot", nowhere, "--wait=0")
    assert (failed.process.returncode, "no member of etcd gave a snapshot" in failed.log) == (1, True)
    assert {path.name for path in folder.iterdir()} >= before
    run_job(installed, "renewal")
    [(message, severity)] = doctor(installed, "snapshots").items()
    assert (severity, "failed, and the last was taken at" in message) == ("warning", True)

    pods[ETCD[0]].kill()
    run_job(installed, "snapshot")
    pods.start(ETCD[0])
    kept = sorted(path.name for path in folder.glob("hub-*.db"))
    assert (len(kept), kept[:14]) == (16, old[-14:])
    assert (folder / "before-the-move.db").exists()


def served(pods, pod, port):
    """The certificate that a pod shows. TLS 1.3 shows it before it refuses a client that has none."""
    return ssl.get_server_certificate(("localhost", pods.port(pod, port)), timeout=10).encode()


def test_the_job_renews_certificates_and_cas_and_running_servers_take_them(installed):
    pods, site = installed.pods, installed.site
    site.age_certificates("navarch", *LEAVES, left=timedelta(days=20))
    site.age_certificates("navarch", *CAS, left=timedelta(days=400), lifetime=timedelta(days=3650))
    before = site.templates()
    run_job(installed, "renewal")
    assert replaced(before, site.templates()) == before.keys() - {"navarch-agent"}

    # A kubelet also changes the files of pods that have yet to restart, so old and new certificates meet.
    renewed = site.secret("navarch-certificates")
    for pod in (*ETCD, API_SERVER):
        pods[pod].mount_volumes()
    pods.start(ETCD[0])
    assert {served(pods, member, 2379) for member in ETCD} == {renewed["etcd.crt"]}
    becomes(lambda: served(pods, API_SERVER, 6443), renewed["apiserver.crt"], seconds=90)
    assert outcome(installed.hub, "/api/v1/secrets") == "200", "the old kubeconfig still works"
    installed.hub = admin_of(pods, "navarch")
    assert deliver(installed, config_map(installed.namespace, "after-the-job"))
    assert "its agent's copy of the hub's CA lasts until" in str(doctor(installed, "certificates"))


def follow_the_manual(site, *steps):
    """Run these steps of the restore in one shell, and return the lines that `etcdutl` was given."""
    manual = (CHECKOUT / "docs/guides/snapshots.md").read_text().replace("navarch-system", site.namespace)
    blocks = re.findall(r"```sh\n(.*?)```", manual.partition("## Restoring")[2], re.DOTALL)
    [shorthand] = re.findall(r"^k\(\).*", manual, re.MULTILINE)
    script = ['etcdutl() { echo "etcdutl $*"; }', shorthand, *(blocks[step - 1] for step in steps)]
    path = os.pathsep.join(map(str, (binaries(), helm_program().parent, os.defpath)))
    environment = {"HOME": str(site.folder), "KUBECONFIG": str(site.host.kubeconfig), "PATH": path}
    command = "sh", "-ec", "\n".join(script)
    result = subprocess.run(command, cwd=CHECKOUT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return re.findall(r"^etcdutl (.*)", result.stdout, re.MULTILINE)


def test_the_hub_is_restored_from_a_scheduled_snapshot_and_starts_on_the_jobs_certificates(installed):
    pods, site = installed.pods, installed.site
    saved, lost = secret(installed.namespace, "saved"), secret(installed.namespace, "lost")
    data = installed.hub.create(saved)["data"]
    run_job(installed, "snapshot")
    installed.hub.delete(saved)
    installed.hub.create(lost)

    restores = follow_the_manual(site, 1, 3)
    for pod in (SECOND_HUB, CONTROLLER_MANAGER, API_SERVER, *ETCD):
        assert site.workloads()[pod.rpartition("-")[0]]["spec"]["replicas"] == 0
        pods[pod].kill()
    (work := site.folder / "restore").mkdir()
    shutil.copy(max(pods.claim("navarch-snapshots").glob("hub-*.db")), work / "hub.db")
    for member, arguments in zip(ETCD, restores, strict=True):
        subprocess.run([binaries() / "etcdctl", *pods.resolve(arguments).split()], cwd=work, check=True)
        shutil.rmtree(volume := pods[member].root / "var/lib/etcd/data")
        shutil.move(work / member, volume)
    follow_the_manual(site, 5)
    pods.start(*ETCD)
    pods.start(API_SERVER)
    pods.start(CONTROLLER_MANAGER, SECOND_HUB)
    assert (installed.hub.get(saved)["data"], installed.hub.get(lost)) == (data, None)
    assert "2030-01-01" in navarch("restore", "status", "--kubeconfig", installed.hub.kubeconfig).stdout
    issued = x509.load_pem_x509_certificate(site.secret("navarch-certificates")["hub.crt"])
    expiry = format_time(issued.not_valid_after_utc)
    in_use = f"the certificate in the hub process's kubeconfig lasts until {expiry}"
    eventually(lambda: in_use in doctor(installed, "certificates"))


def test_a_hub_can_keep_its_data_in_an_external_etcd(installed):
    site, pods = installed.site, installed.pods
    issued = site.secret("navarch-certificates") | site.secret("navarch-roots")
    keys = {"ca.crt": "etcd-ca.crt", "tls.crt": "etcd-client.crt", "tls.key": "etcd-client.key"}
    site.host.create(
        secret(site.namespace, "etcd", {key: issued[name].decode() for key, name in keys.items()})
    )
    endpoints = [f"https://127.0.0.1:{pods.port(member, 2379)}" for member in ETCD]
    site.deploy("guest", HUB_CHART, etcd={"external": {"endpoints": endpoints, "secretName": "etcd"}})
    assert "guest-etcd" not in site.workloads()
    pods.start("guest-apiserver-1")
    admin_of(pods, "guest").create(secret("kube-system"))
    assert b"k8s:enc:secretbox:v1:" in etcdctl(pods, "get", "/navarch/secrets/kube-system/credentials")
