"""The renewal job on a real host, with its own account, and how it gets on with Helm.

No hub runs here, so the job makes no report. test_charts_running.py has the rest.
"""

import re
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import yaml
from cryptography import x509

from navarch.objects.clock import utc_now
from tests.support.charts import (
    CAS,
    CHECKOUT,
    HUB_CHART,
    IMAGE,
    LEAF_FILES,
    LEAVES,
    helm,
    released_hub_chart,
    replaced,
    restricted_site,
)
from tests.support.manifests import annotated
from tests.support.pods import Pods

SOON = timedelta(days=20)
OWN_SECRETS = {"existingSecrets": {"roots": "hub-roots", "certificates": "hub-certificates"}}


@pytest.fixture
def site(api_server, tmp_path):
    with restricted_site(api_server, tmp_path) as made:
        yield made


def renew(site):
    with Pods(site) as pods:
        pod = pods.run_job("hub-renewal", "--hub=")
    assert pod.process.returncode == 0, pod.log


def state(site):
    return site.secret("hub-certificates"), site.secret("hub-admin"), site.templates()


def days_left(certificates, name):
    expiry = x509.load_pem_x509_certificate(certificates[f"{name}.crt"]).not_valid_after_utc
    return round((expiry - utc_now()) / timedelta(days=1))


def cron_jobs(site):
    listed = site.host.list(site.named("CronJob", "any", "batch/v1"))
    return {cron_job["metadata"]["name"]: cron_job["spec"] for cron_job in listed}


def test_a_released_chart_is_upgraded_and_renewed_and_helm_keeps_the_renewal(site):
    site.deploy("hub", released_hub_chart(site.folder))
    site.age_certificates("hub", "etcd", left=SOON)
    roots, issued = site.secret("hub-roots"), site.secret("hub-certificates")
    site.helm("upgrade", "hub", HUB_CHART, "--reuse-values")
    reused, (certificates, _, pods) = cron_jobs(site), state(site)
    assert replaced(issued, certificates) == {f"{name}.crt" for name in CAS}

    renew(site)
    renewed = new_certificates, admin, new_pods = state(site)
    assert replaced(certificates, new_certificates) == LEAF_FILES
    assert {days_left(new_certificates, name) for name in LEAVES} == {365}
    assert replaced(pods, new_pods) == pods.keys()
    user = yaml.safe_load(admin["kubeconfig"])["users"][0]["user"]
    assert b64decode(user["client-key-data"]) == new_certificates["admin.key"]

    objects = site.workloads(), site.host.list(site.named("Secret", "any"))
    renew(site)
    assert (site.workloads(), site.host.list(site.named("Secret", "any"))) == objects
    site.deploy("hub", HUB_CHART)
    assert state(site) == renewed
    assert cron_jobs(site) == reused, "the defaults in _jobs.tpl are those of values.yaml"
    site.deploy("hub", HUB_CHART, pki={"generation": 2})
    assert replaced(new_certificates, site.secret("hub-certificates")) == LEAF_FILES
    assert site.secret("hub-roots") == roots


def test_renewed_cas_outlast_helm_and_a_run_that_was_killed_is_finished(site):
    site.deploy("hub", HUB_CHART)
    site.age_certificates("hub", *CAS, left=SOON, lifetime=timedelta(days=3650))
    _, old_admin, old_pods = state(site)
    renew(site)
    renewed = certificates, admin, _ = state(site)
    assert {days_left(certificates, name) for name in CAS} == {3650}
    cluster = yaml.safe_load(admin["kubeconfig"])["clusters"][0]["cluster"]
    assert b64decode(cluster["certificate-authority-data"]) == certificates["ca.crt"]

    # As if it had been killed after its first write.
    unmarked = {"spec": {"template": {"metadata": {"annotations": {"navarch.io/renewed": None}}}}}
    site.host.patch(site.named("Deployment", "hub-hub", "apps/v1"), unmarked)
    assert site.templates()["hub-hub"] == old_pods["hub-hub"]
    stored = site.host.get(site.named("Secret", "hub-admin"))
    del stored["metadata"]["managedFields"]
    site.host.apply(stored | {"data": {"kubeconfig": b64encode(old_admin["kubeconfig"]).decode()}}, "helm")
    renew(site)
    assert state(site) == renewed

    site.deploy("hub", HUB_CHART, pki={"generation": 2})
    assert replaced(certificates, site.secret("hub-certificates")) == LEAF_FILES


def test_a_rollback_to_old_certificates_renews_them_at_once(site):
    site.deploy("hub", HUB_CHART)
    site.age_certificates("hub", "etcd", left=timedelta(days=-1))
    site.deploy("hub", HUB_CHART)  # Revision 2 now holds an expired certificate.
    renew(site)
    site.deploy("hub", HUB_CHART)
    with ThreadPoolExecutor() as threads, Pods(site) as pods:
        rollback = threads.submit(site.helm, "rollback", "hub", "2")
        site.host.wait_for(hook := site.named("Job", "hub-rollback", "batch/v1"))
        assert days_left(site.secret("hub-certificates"), "etcd") == -1
        pods.finish_job(hook)
        rollback.result()
    assert days_left(site.secret("hub-certificates"), "etcd") == 365


def test_secrets_made_once_are_renewed_under_a_gitops_tool_but_not_ones_that_it_holds(site):
    def make_secrets(**pki):
        only = "--dry-run=server", "--take-ownership", "--show-only=templates/secrets.yaml"
        apply(site.helm("template", "hub", HUB_CHART, IMAGE, *only, values={"pki": pki}))

    def apply(manifests):
        assert site.host.kubectl("apply", "--server-side", "--filename=-", stdin=manifests).stderr == ""

    make_secrets()
    where = f"--namespace={site.namespace}"
    rendered = helm(site.folder, "template", "hub", HUB_CHART, IMAGE, where, values={"pki": OWN_SECRETS})
    apply(rendered)
    site.age_certificates("hub", *LEAVES, left=SOON, manager="kubectl")
    renew(site)
    renewed = state(site)
    assert days_left(renewed[0], "apiserver") == 365
    apply(rendered)
    assert state(site) == renewed
    make_secrets(generation=2)

    site.age_certificates("hub", *LEAVES, left=SOON, manager="kubectl")
    secret = site.named("Secret", "hub-certificates")
    site.host.patch(secret, annotated(secret, {"argocd.argoproj.io/tracking-id": "hub"}))
    held = state(site)
    renew(site)
    assert state(site) == held


def test_the_renewal_account_reaches_only_the_releases_own_objects(site):
    def rights():
        account = f"--as=system:serviceaccount:{site.namespace}:hub-renewal"
        listed = site.host.kubectl("auth", "can-i", "--list", account, "-n", site.namespace).stdout
        rows = re.findall(r"^(\S+) +\[\] +\[(.*?)\] +\[(.*?)\]", listed, re.MULTILINE)
        return {row for row in rows if not row[0].startswith("selfsubject")}

    site.deploy("hub", HUB_CHART)
    assert rights() == {
        *(("secrets", f"hub-{name}", "get patch") for name in ("certificates", "admin")),
        *(
            ("deployments.apps", f"hub-{name}", "get patch")
            for name in ("apiserver", "controller-manager", "hub")
        ),
        ("statefulsets.apps", "hub-etcd", "get patch"),
        *((f"{name}.batch", "", "list") for name in ("cronjobs", "jobs")),
    }

    site.deploy("hub", HUB_CHART, pki={"renewal": {"enabled": False}}, etcd={"snapshots": {"enabled": False}})
    assert rights() == {("secrets", "hub-certificates", "get")}
    assert ".key" not in str(cron_jobs(site)) and cron_jobs(site).keys() == {"hub-renewal"}
    site.age_certificates("hub", *LEAVES, left=SOON)
    before = state(site)
    renew(site)
    assert state(site) == before


def test_the_snapshots_claim_is_used_at_once_and_outlives_the_release(site):
    site.deploy("hub", HUB_CHART, etcd={"storage": {"className": "fast"}}, hub={"nodeSelector": {"a": "b"}})
    selector = "app.kubernetes.io/component=snapshot"
    [first] = site.host.list(site.named("Job", "any", "batch/v1"), labelSelector=selector)
    pod = first["spec"]["template"]
    assert pod["spec"]["volumes"][0]["persistentVolumeClaim"] == {"claimName": "hub-snapshots"}
    assert pod["spec"]["nodeSelector"] == {"a": "b"}
    rules = site.host.get(site.named("NetworkPolicy", "hub-etcd", "networking.k8s.io/v1"))["spec"]["ingress"]
    assert [
        port["port"]
        for rule in rules
        for peer in rule.get("from", ())
        if peer["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
        for port in rule["ports"]
    ] == ["client"]

    site.helm("uninstall", "hub")
    claim = site.host.get(site.named("PersistentVolumeClaim", "hub-snapshots"))
    assert (claim["spec"]["storageClassName"], claim["metadata"].get("deletionTimestamp")) == ("fast", None)
    site.deploy("hub", HUB_CHART, etcd={"storage": {"className": "fast"}})

    manual = (CHECKOUT / "docs/guides/snapshots.md").read_text()
    [text] = re.findall(r"<<EOF\n(.*?)^EOF", manual, re.DOTALL | re.MULTILINE)
    shell = yaml.safe_load(text.replace("$1", "hub-snapshots"))
    site.host.create(shell | {"metadata": shell["metadata"] | {"namespace": site.namespace}}, dryRun="All")
