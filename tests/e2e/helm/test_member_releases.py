"""What a syncer does with the real Helm on one member."""

import asyncio
import gzip
import json
from base64 import b64decode, b64encode

import aiohttp
import pytest

from navarch.api.delivery import Action, DriftMode, Handling
from navarch.kube import Client, load_kubeconfig
from navarch.kube.transport import write_fence
from navarch.member.helm.disposal import Disposal
from navarch.member.helm.history import StoredRelease
from navarch.member.helm.writes import WritingProxy
from tests.support.charts import helm
from tests.support.copies import existing, image, set_image, uid
from tests.support.disks import volume
from tests.support.helm_charts import chart_archive, migration, palette, palette_crd, revisions, workload
from tests.support.manifests import (
    annotated,
    config_map,
    custom_resource_definition,
    namespace_named,
    resource,
    secret,
    unique,
)
from tests.support.repositories import put_helm_on_path
from tests.support.stateful import stateful_set, volume_claim
from tests.support.syncers import chart_syncer
from tests.support.waits import becomes, eventually

ADOPT = Handling(adopt=True)


@pytest.fixture(scope="module")
def member(members):
    return members[0]


@pytest.fixture
def namespace():
    """Helm creates it."""
    return unique("helm")


@pytest.fixture
def syncer(member, monkeypatch):
    put_helm_on_path(monkeypatch)
    with chart_syncer(member, unique("helm")) as started:
        yield started


@pytest.fixture
def by_hand(member, namespace, tmp_path):
    (archive := tmp_path / "paint.tgz").write_bytes(chart_archive())

    def run(verb, *flags):
        chart = [archive] if verb != "uninstall" else []
        helm(tmp_path, verb, "paint", *chart, "-n", namespace, "--kubeconfig", member.kubeconfig, *flags)

    return run


def settings(member, namespace):
    return member.get(config_map(namespace, "paint"))["data"]


def password(member, namespace):
    return b64decode(member.get(secret(namespace, "paint"))["data"]["password"]).decode()


def two_volumes(storage_class):
    disks = (volume(f"{storage_class}-{n}") for n in range(2))
    return [disk | {"spec": disk["spec"] | {"storageClassName": storage_class}} for disk in disks]


def records(member, namespace):
    found = member.list(secret("navarch-system"), labelSelector="navarch.io/helm-chart")
    return [record for record in found if namespace in record["metadata"]["name"]]


def test_drift_is_dealt_with_as_the_mode_says_without_running_helm(syncer, member, namespace, by_hand):
    values, paint = {"image": "shop:1"}, config_map(namespace, "paint")
    key = syncer.apply(namespace, values=values)
    report = syncer.report(key, lambda report: report.health == "Healthy")
    assert (report.status["workloads"], report.drift) == (1, ())
    random = password(member, namespace)

    member.delete(secret(namespace, "paint"))
    member.patch(paint, {"data": {"colour": "green"}, "metadata": {"labels": None}})
    set_image(member, workload(namespace), "other:1")
    becomes(lambda: (settings(member, namespace)["colour"], password(member, namespace)), ("red", random))
    becomes(lambda: image(member, workload(namespace)), "shop:1")

    syncer.apply(namespace, values=values, handling=Handling(drift=DriftMode.REPORT), wait=True)
    syncer.applied(key)
    member.patch(paint, {"data": {"colour": "green"}})
    syncer.report(key, lambda report: report.drift == (f"ConfigMap {namespace}/paint: /data/colour",))
    syncer.send(key, Action.HOLD)
    syncer.report(key, lambda report: report.action is Action.HOLD)
    member.delete(paint)
    assert (
        syncer.report(key, lambda report: report.causes and not report.progressing).causes[0].reason
        == "Missing"
    )
    assert (syncer.fetches, revisions(member, namespace)) == (1, {1: "deployed"})

    by_hand("upgrade", "--set", "colour=black")
    syncer.applied(syncer.apply(namespace, values=values))
    assert (settings(member, namespace)["colour"], revisions(member, namespace)[3]) == ("red", "deployed")
    syncer.withdraw(key)
    assert (member.get(paint), revisions(member, namespace), records(member, namespace)) == (None, {}, [])


def test_a_failure_names_its_cause_hides_secrets_and_uninstalls_nothing(syncer, member, namespace):
    key = syncer.apply(namespace, values={"migration": {"image": "failing:1"}})
    error = syncer.failed(key, "Helm cannot install the release: failed pre-install").error
    assert f"Job {namespace}/paint-migration: container migrate exited with code 1" in error
    syncer.applied(syncer.apply(namespace, atomic=True))
    assert member.get(config_map(namespace, "paint-hook"))["data"]["install"] == "true"
    first, digest = uid(member, config_map(namespace, "paint")), syncer.intents[key].digest

    syncer.apply(namespace, values={"broken": "hunter2"}, secretValues=["/broken"], atomic=True)
    report = syncer.failed(key, "*** is no colour")
    assert (report.digest, report.health) == (digest, "Healthy")
    assert "hunter2" not in str(report).lower()

    # The first is created, and Helm forgets it when the second is refused.
    stray = config_map(namespace, "stray")
    invalid = resource("v1", "Service", "bad", spec={"type": "{{ upper .Values.pin }}"})
    syncer.apply(
        namespace, values={"extra": [stray, invalid], "pin": "hunter2"}, secretValues=["/pin"], atomic=True
    )
    assert "HUNTER2" not in syncer.failed(key, 'spec.type: Unsupported value: "***"').error
    assert member.get(stray)
    syncer.applied(syncer.apply(namespace, values={"colour": "blue"}))
    assert (member.get(stray), uid(member, config_map(namespace, "paint"))) == (None, first)
    syncer.withdraw(key)


def test_atomic_undoes_a_failed_install_and_upgrade_atomic_a_failed_upgrade(syncer, member, namespace):
    invalid = {"colour": "blue", "extra": [resource("v1", "Service", "bad", spec={"type": "Wrong"})]}
    key = syncer.apply(namespace, values=invalid, atomic=True)
    syncer.failed(key, "Wrong")
    syncer.send(key, Action.HOLD)
    becomes(lambda: (revisions(member, namespace), member.get(config_map(namespace, "paint"))), ({}, None))
    syncer.applied(syncer.apply(namespace))
    syncer.apply(namespace, values=invalid, upgradeAtomic=True)
    syncer.failed(key, "has been rolled back")
    syncer.send(key, Action.HOLD)
    becomes(lambda: settings(member, namespace)["colour"], "red")
    syncer.withdraw(key)


def test_a_stuck_hook_shows_delays_no_other_chart_and_gives_way_to_a_fix(syncer, member, namespace):
    slow = syncer.apply(namespace, values={"migration": {"image": "unpullable:1"}})
    member.wait_for(migration(namespace))
    other = syncer.apply(namespace, "other", values={"image": "crashing:1"})
    cause = syncer.report(other, lambda report: report.causes and not report.progressing).causes[0]
    assert (cause.reason, cause.message.partition(":")[0]) == (
        "CrashLoopBackOff",
        f"Deployment {namespace}/other",
    )
    syncer.failed(slow, "waiting for Helm to install the release: ImagePullBackOff")
    syncer.applied(syncer.apply(namespace))
    assert revisions(member, namespace) == {1: "failed", 2: "deployed"}
    for key in (slow, other):
        syncer.withdraw(key)
    member.delete(migration(namespace))


def test_a_release_has_one_owner(syncer, member, namespace, by_hand):
    by_hand("install", "--create-namespace", "--server-side=false")
    key = syncer.apply(namespace)
    syncer.failed(key, f"conflict: the member already has a release {namespace}/paint")
    syncer.withdraw(key)
    assert (revisions(member, namespace), records(member, namespace)) == ({1: "deployed"}, [])

    syncer.applied(syncer.apply(namespace, handling=ADOPT))
    rival = syncer.apply("elsewhere", targetNamespace=namespace, handling=ADOPT)
    syncer.failed(rival, f"belongs to HelmChart {namespace}/paint")
    syncer.withdraw(rival)
    syncer.withdraw(key, Action.RELEASE, unjoining=True)
    syncer.applied(syncer.apply(namespace))

    with chart_syncer(member, unique("heir")) as heir:
        heir.failed(heir.apply(namespace, handling=ADOPT), f"belongs to hub {syncer.hub_id}")
        syncer.withdraw(key, Action.RELEASE, new_hub_id=heir.hub_id)
        heir.applied(heir.apply(namespace))
        heir.withdraw(key, Action.RELEASE)
    assert (revisions(member, namespace), records(member, namespace)) == (
        {1: "superseded", 2: "deployed"},
        [],
    )


def test_a_new_target_namespace_leaves_no_old_release(syncer, member, namespace):
    role, new = resource("rbac.authorization.k8s.io/v1", "ClusterRole", namespace), f"{namespace}-new"
    kept = annotated(role, {"helm.sh/resource-policy": "keep"})
    key = syncer.apply(namespace, values={"extra": [kept]})
    syncer.applied(key)
    syncer.apply(namespace, targetNamespace=new, createNamespace=False)
    syncer.failed(key, f"the member has no namespace {new}")
    syncer.apply(namespace, targetNamespace=new, values={"broken": "mud"})
    syncer.failed(key, "Mud is no colour")
    syncer.apply(namespace, targetNamespace=new, values={"extra": [namespace_named(namespace)]})
    syncer.failed(key, f"Namespace {namespace} exists, and is no part of the release")
    moved = {"targetNamespace": new, "values": {"extra": [role]}}
    syncer.apply(namespace, **moved, drop={"objects": 2})
    assert syncer.failed(key, "waiting for the deletion brake").drop.objects == 3
    assert revisions(member, namespace) == {1: "deployed"}
    syncer.applied(syncer.apply(namespace, **moved))
    assert (revisions(member, namespace), revisions(member, new)) == ({}, {1: "deployed"})
    assert member.get(role)
    assert (member.get(config_map(namespace, "paint")), len(records(member, namespace))) == (None, 1)
    syncer.withdraw(key)


def test_data_and_foreign_content_outlive_an_upgrade_and_an_uninstall(syncer, member, namespace):
    group, disks = f"{namespace}.example.com", two_volumes(namespace)
    claim = volume_claim(namespace, storageClassName=namespace)
    own_claim = volume_claim(namespace, "data-store-0")
    store = stateful_set(namespace, storage_class=namespace, whenDeleted="Delete")
    shared, empty, crd = (
        namespace_named(f"{namespace}-shared"),
        namespace_named(f"{namespace}-empty"),
        palette_crd(group),
    )

    def is_there(manifest):
        return bool((found := member.get(manifest)) and "deletionTimestamp" not in found["metadata"])

    with existing(member, *disks):
        key = syncer.apply(namespace, values={"extra": [claim, store, shared, empty, crd]})
        syncer.report(key, lambda report: report.health == "Healthy")
        member.create(config_map(shared["metadata"]["name"]), palette(group, namespace))
        syncer.apply(namespace, values={"extra": [store]}, drop={"objects": 2})
        assert syncer.failed(key, "waiting for the deletion brake").drop.objects == 3
        assert (revisions(member, namespace), is_there(empty)) == ({1: "deployed"}, True)
        report = syncer.applied(syncer.apply(namespace, values={"extra": [store]}, drop={"objects": 3}))
        assert report.status["retained"] == ["data"]
        assert list(map(is_there, (claim, shared, crd, empty))) == [True, True, True, False]

        assert syncer.withdraw(key, keep_data=True).claims == ("data", "data-store-0")
        assert list(map(is_there, (claim, own_claim, shared, crd, store))) == [True] * 4 + [False]
        assert revisions(member, namespace) == {}
        syncer.withdraw(key, delete_claims=True)
        assert list(map(is_there, (claim, own_claim, shared, crd))) == [False, False, True, True]
        assert records(member, namespace) == []
    member.delete(crd)


def test_what_is_retained_is_named_once_and_only_while_it_exists(syncer, member, namespace, monkeypatch):
    monkeypatch.setattr("navarch.member.helm.reconciler._RECHECK_SECONDS", 0.2)
    other, disks = f"{namespace}-other", two_volumes(namespace)
    store = stateful_set(other, storage_class=namespace)
    near, far = volume_claim(namespace, storageClassName=namespace), volume_claim(other, "data-store-0")
    member.create(namespace_named(other))
    with existing(member, disks[1]):
        key = syncer.apply(namespace, values={"extra": [disks[0], near, store]})
        becomes(lambda: [member.get(it)["status"]["phase"] for it in (near, far, disks[0])], ["Bound"] * 3)
        report = syncer.applied(syncer.apply(namespace, targetNamespace=f"{namespace}-new"))
        assert report.status["retained"] == [f"{namespace}-0", f"{namespace}/data", f"{other}/data-store-0"]
        member.delete(near, far, disks[0])
        syncer.report(key, lambda report: "retained" not in report.status)


def test_crds_that_exist_are_replaced_only_on_request(syncer, member, namespace):
    crd = palette_crd(group := f"{namespace}.example.com")
    with existing(member, crd):
        eventually(lambda: member.serves(f"{group}/v1", "Palette"))
        key = syncer.apply(namespace, archive=chart_archive(group=group))
        syncer.applied(key)
        assert "annotations" not in member.get(crd)["metadata"]
        syncer.applied(
            syncer.apply(namespace, archive=chart_archive("2.0.0", group=group), replaceCRDs=True, force=True)
        )
        assert member.get(crd)["metadata"]["annotations"] == {"chart": "2.0.0"}
        newest = {"archive": chart_archive("3.0.0", group=group, files={"templates/password.yaml": ""})}
        syncer.apply(namespace, **newest, replaceCRDs=True, drop={"objects": 0})
        syncer.failed(key, "waiting for the deletion brake")
        assert member.get(crd)["metadata"]["annotations"] == {"chart": "2.0.0"}
    becomes(lambda: member.serves(f"{group}/v1", "Palette"), False)
    syncer.withdraw(key)  # Helm alone cannot, now that the Palette's kind is gone.
    assert (revisions(member, namespace), member.get(config_map(namespace, "paint"))) == ({}, None)


def test_a_field_that_a_crd_pruned_is_stored_once_the_crd_takes_it(syncer, member, namespace, monkeypatch):
    """Version v2 takes a field for which the stored version has no place."""
    for module in ("copies", "helm.reconciler"):
        monkeypatch.setattr(f"navarch.member.{module}.DROPPED_RECHECK_SECONDS", 0.2)
    group = f"{namespace}.example.com"
    crd, narrow = (custom_resource_definition(group, "Palette", versions=("v1", "v2")) for _ in range(2))
    schema = {"type": "object", "properties": {"spec": {"type": "object"}}}
    narrow["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": schema}
    pruned = palette(group, namespace) | {"apiVersion": f"{group}/v2"}
    with existing(member, narrow):
        key = syncer.apply(namespace, values={"extra": [pruned]})
        syncer.report(key, lambda report: report.dropped and report.digest)
        member.patch(crd, {"spec": crd["spec"]})
        syncer.report(key, lambda report: not report.dropped)
        assert member.get(pruned)["spec"] == pruned["spec"]


def test_the_proxy_wants_its_secret_and_passes_no_write_without_the_lease(member):
    async def statuses():
        write_fence.set(lambda: asyncio.sleep(0, False))
        async with (
            Client(await load_kubeconfig(member.kubeconfig)) as client,
            aiohttp.ClientSession() as caller,
        ):
            disposal = Disposal(StoredRelease(client, "default", "paint"), "hub")
            async with WritingProxy(client=client, disposal=disposal).serve() as url:
                path = "/api/v1/namespaces/default/configmaps"
                calls = (
                    caller.get(url + path),
                    caller.get(f"{url.rpartition('/')[0]}/guess{path}"),
                    caller.post(url + path, json=config_map("default", unique("fenced"))),
                )
                return [(await call).status for call in calls]

    assert asyncio.run(statuses()) == [200, 401, 503]


def test_an_archive_that_does_not_have_its_digest_is_not_installed(syncer, member, namespace):
    syncer.archives["sha256:other"] = chart_archive()
    key = syncer.apply(namespace, digest="sha256:other")
    syncer.failed(key, "does not have its digest")
    syncer.withdraw(key)
    assert (member.get(namespace_named(namespace)), records(member, namespace)) == (None, [])


def test_a_pre_delete_hook_that_fails_keeps_the_release(syncer, member, namespace):
    refused = resource("v1", "Service", "backup", spec={"type": "Wrong"})
    values = {"extra": [annotated(refused, {"helm.sh/hook": "pre-delete"})]}
    syncer.applied(key := syncer.apply(namespace, values=values))
    first = uid(member, config_map(namespace, "paint"))
    syncer.send(key, Action.REMOVE)
    syncer.failed(key, "Helm cannot uninstall the release")
    syncer.applied(syncer.apply(namespace))
    assert member.get(config_map(namespace, "paint"))["metadata"]["uid"] == first
    syncer.withdraw(key)


def test_what_is_slipped_into_helms_secret_is_neither_created_nor_run(syncer, member, namespace):
    syncer.applied(key := syncer.apply(namespace, handling=Handling(drift=DriftMode.REPORT)))
    stored, added = secret(namespace, "sh.helm.release.v1.paint.v1"), config_map(namespace, "added")
    release = json.loads(gzip.decompress(b64decode(b64decode(member.get(stored)["data"]["release"]))))
    release["manifest"] += f"\n---\n{json.dumps(added)}"
    release["hooks"].append({"name": "added", "manifest": json.dumps(added), "events": ["pre-delete"]})
    packed = b64encode(b64encode(gzip.compress(json.dumps(release).encode())))
    member.patch(stored, {"data": {"release": packed.decode()}})
    syncer.report(key, lambda report: report.drift == ("revision 1 of the release",))
    syncer.withdraw(key)
    assert member.get(added) is None


def test_the_brake_holds_for_a_release_that_was_never_deployed(syncer, member, namespace):
    stray, invalid = config_map(namespace, "stray"), resource("v1", "Service", "bad", spec={"type": "Wrong"})
    syncer.failed(key := syncer.apply(namespace, values={"extra": [stray, invalid]}), "Wrong")
    syncer.apply(namespace, targetNamespace=f"{namespace}-new", drop={"objects": 0})
    assert syncer.failed(key, "waiting for the deletion brake").drop.objects == 4
    syncer.apply(namespace, drop={"objects": 0}, atomic=True)
    assert syncer.report(key, lambda report: report.drop and report.drop.objects == 1)
    assert member.get(stray)
    assert not any(b"brake" in b64decode(record["data"]["state"]) for record in records(member, namespace))
    syncer.applied(syncer.apply(namespace, drop={"objects": 1}))
    assert member.get(stray) is None
    syncer.withdraw(key)


def test_a_release_that_the_brake_keeps_gives_up_what_the_new_one_needs(syncer, member, namespace):
    kind, new = ("rbac.authorization.k8s.io/v1", "ClusterRole"), f"{namespace}-new"
    shared, own = resource(*kind, namespace), resource(*kind, f"{namespace}-own")
    syncer.applied(key := syncer.apply(namespace, values={"extra": [shared, own]}))
    keep = {"objects": 0, "keep": True}
    syncer.applied(syncer.apply(namespace, targetNamespace=new, values={"extra": [shared]}, drop=keep))
    homes = [
        member.get(it)["metadata"]["annotations"]["meta.helm.sh/release-namespace"] for it in (shared, own)
    ]
    assert (homes, revisions(member, namespace)) == ([new, namespace], {1: "deployed"})
    syncer.withdraw(key)
    member.delete(own)


def test_an_error_hides_what_was_looked_up_and_shows_a_refused_crd(syncer, member, namespace):
    member.create(namespace_named(namespace), secret(namespace, "vault", {"pin": "hunter2"}))
    pin = '(lookup "v1" "Secret" .Release.Namespace "vault").data.pin | b64dec | upper'
    files = {"templates/pin.yaml": f'{{{{ fail (printf "%s is short" ({pin})) }}}}'}
    key = syncer.apply(namespace, archive=chart_archive(files=files))
    assert syncer.failed(key, "is short").error.endswith("): *** is short")
    crd = palette_crd(f"{namespace}.example.com")
    crd["spec"]["scope"] = "Wrong"
    archive = chart_archive(files={"crds/palette.yaml": json.dumps(crd)})
    syncer.apply(namespace, archive=archive, values={"pin": "hunter2"}, secretValues=["/pin"])
    syncer.failed(key, 'spec.scope: Unsupported value: "Wrong"')
    syncer.withdraw(key)
