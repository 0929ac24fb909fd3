"""A tenant's commands answer as an admin's do, and show nothing of another namespace."""

import json
from contextlib import aclosing

import pytest
import urllib3

from navarch.admin.discovery import resource_of
from navarch.admin.tenants import PREVIEW_READS, for_caller
from navarch.api import served
from navarch.errors import NavarchError
from navarch.objects.identity import Key
from navarch.preview.explain import explain
from navarch.preview.files import Namespaces
from navarch.preview.plan import make_plan
from tests.support.copies import set_image, wait_applied, wait_for_condition
from tests.support.dashboards import dashboard
from tests.support.dialects import globalization, override, subscription
from tests.support.gateway import outcome, temporarily
from tests.support.manifests import (
    config_map,
    deployment,
    override_policy,
    propagation_policy,
    resource,
    secret,
)
from tests.support.narrow_reads import ask_both_ways
from tests.support.planning import ask, binding_policy
from tests.support.waits import becomes

PASSWORD = "c3dvcmRmaXNo"
NO_SECRETS = "you may not list Secret objects, so they are left out"


def cluster_wide(policy, name):
    for selector, namespace in zip(policy["spec"]["resourceSelectors"], name[1:], strict=True):
        selector["namespace"] = namespace
    return policy | {"kind": f"Cluster{policy['kind']}", "metadata": {"name": name[0]}}


@pytest.fixture(scope="module", autouse=True)
def platform(hub, shop, bank):
    """Policies of every dialect that reach into both namespaces, and a rollout that is under way."""
    web, ledger, login = deployment(shop, "web", replicas=3), deployment(bank, bank), secret(shop)
    settings, fed, rates = config_map(shop), config_map(shop, "fed"), config_map(bank, bank)
    tier = [{"operator": "add", "value": {"tier": "gold"}}]
    password = [{"path": "/data/password", "operator": "replace", "value": PASSWORD}]
    waves = [
        {"clusters": {"clusterNames": [name]}, "requireApproval": True} for name in ("member1", "member2")
    ]
    waves[0].pop("requireApproval")
    rollout = {"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}], "waves": waves}
    shared = [
        cluster_wide(
            propagation_policy(web, ledger, weights={"member1": 2, "member2": 1}), (shop, shop, bank)
        ),
        cluster_wide(propagation_policy(rates), (bank, bank)),
        cluster_wide(override_policy(web, ledger, labelsOverrider=tier), (shop, shop, bank)),
        cluster_wide(override_policy(login, plaintext=password), (f"{shop}-login", shop)),
        binding_policy(
            shop, shop, "member3", namespaces=[shop, bank], resources=["configmaps"], objectNames=["config"]
        ),
        subscription(fed, rates, weights={"member2": 1}),
        globalization(fed, override({"data": {"patched": "yes"}})),
        globalization(rates, override({"data": {"patched": bank}})),
        resource("navarch.io/v1alpha1", "RolloutPolicy", "waves", shop, spec=rollout),
    ]
    for home, name in ((shop, "wrapped"), (bank, bank)):
        manifest = config_map(home, name + "-rules")
        shared += [resource("navarch.io/v1alpha1", "Envelope", home, spec={"object": manifest})]
        shared += [propagation_policy(manifest)]
    templates = web, ledger, login, settings, fed, rates
    with temporarily(hub, *shared):
        hub.create(propagation_policy(login), *templates)
        wait_applied(hub, *templates, config_map(shop, "wrapped-rules"))
        wait_for_condition(hub, web, "RolledOut", "True")
        set_image(hub, web, "shop:2")
        wait_for_condition(hub, web, "RolledOut", "False", "AwaitingApproval")
        yield
        hub.delete(*templates)


def test_explain_says_what_it_says_to_an_admin(hub, shop, owner, viewer):
    settings = (config_map(shop, name) for name in ("config", "fed", "wrapped-rules"))
    readers = [(viewer, template) for template in (deployment(shop, "web"), *settings)]
    for tenant, template in (*readers, (owner, secret(shop))):
        own, full = (ask(who.kubeconfig, explain, Key.of(template)) for who in (tenant, hub))
        assert (own.summary, own.policies, own.clusters) == (full.summary, full.policies, full.clusters)
        assert own.warnings in ([], [NO_SECRETS])


def test_plan_foretells_what_it_does_for_an_admin(hub, shop, owner):
    files = [deployment(shop, "web", replicas=6, image="shop:2"), config_map(shop, "fed", {"greeting": "hi"})]
    own, full = (ask(who.kubeconfig, make_plan, files, Namespaces()) for who in (owner, hub))
    assert own == full
    assert {change.name for change in own.changes} == {"web", "fed"}


def test_a_tenant_reads_narrowly_with_the_same_answer(shop, viewer):
    _, listed = ask_both_ways(viewer.kubeconfig, explain, Key.of(deployment(shop, "web")))
    assert not listed


def test_a_plan_spans_the_namespaces_that_the_tenant_may_view(hub, shop, namespace, owner):
    note = config_map(namespace, "note")
    files, grant = (
        [config_map(shop, "fed", {"a": "b"}), note, propagation_policy(note)],
        owner.binding("view"),
    )
    grant["metadata"]["namespace"] = namespace
    with temporarily(hub, grant):
        becomes(lambda: outcome(owner.hub, hub.collection_path(note)), "200")
        own, full = (ask(who.kubeconfig, make_plan, files, Namespaces()) for who in (owner, hub))
    assert own.changes == full.changes
    assert {change.name for change in own.changes} == {"fed", "note"}


def test_commands_take_the_contexts_namespace(shop, bank, viewer):
    def output(*arguments):
        result = viewer.navarch(*arguments)
        assert result.returncode == 0, result.stderr
        assert bank not in result.stdout + result.stderr
        return json.loads(result.stdout)

    status = output("status", "-o", "json")
    assert {row["namespace"] for row in status["objects"]} == {shop}
    assert len(status["clusters"]) == 3
    assert output("moves", "-o", "json") == {"moves": []}
    copy = output("render", "deploy/web", "--cluster", "member2", "-o", "json")
    assert copy["metadata"]["labels"]["tier"] == "gold"
    assert [found["spec"]["replicas"] for found in output("get", "deploy", "-o", "json")["items"]] == [2, 1]


def test_the_dashboard_shows_the_fleet_and_one_namespace(shop, viewer):
    with dashboard(viewer.kubeconfig) as link:
        stream = urllib3.request("GET", link.replace("/?", "/api/board?"), preload_content=False, timeout=60)
        cards, rows, lines = {}, {}, stream.read_chunked()
        while "/member1" not in cards or f"{shop}/web-deployment" not in rows:
            update = json.loads(next(lines))
            cards, rows = cards | update.get("cards", {}), rows | update.get("rows", {})
        assert all(shop in name for name in rows)
        panel = urllib3.request("GET", link.replace("/?", f"/api/explanation?row={shop}/web-deployment&"))
        assert [text for text in panel.json()["warnings"] if "you may not" in text] == []
        placed = [name for found in panel.json()["verdicts"] if found["placed"] for name in found["clusters"]]
        assert sorted(placed) == ["member1", "member2"]


def test_a_policy_comes_into_the_view_and_leaves_it_as_it_is_edited(hub, shop, bank, viewer):
    policy = cluster_wide(propagation_policy(config_map(shop, "absent")), (f"{shop}-moving", bank))
    policies = resource_of(served.CLUSTER_PROPAGATION_POLICY)

    async def follow(client):
        tenant, seen = await for_caller(client, PREVIEW_READS), []
        version = (await anext(tenant.pages(policies)))["metadata"]["resourceVersion"]
        events = tenant.watch(policies, version, fields=f"metadata.name={shop}-moving")
        async with aclosing(events):
            for namespace in (shop, bank):
                path = "/spec/resourceSelectors/0/namespace"
                hub.patch(policy, [{"op": "replace", "path": path, "value": namespace}])
                while (event := await anext(events))[0] not in ("ADDED", "DELETED"):
                    pass
                seen.append((event[0], event[1]["spec"]["resourceSelectors"][0]["namespace"]))
        return seen

    with temporarily(hub, policy):
        assert ask(viewer.kubeconfig, follow) == [("ADDED", shop), ("DELETED", shop)]


def test_a_refusal_lists_every_missing_right(bank, viewer):
    with pytest.raises(NavarchError) as refusal:
        ask(viewer.kubeconfig, explain, Key.of(deployment(bank)))
    for right in (
        "get views.gateway.navarch.io/proxy",
        "deployments.apps",
        "resourcebindings.work",
        "clusters.",
    ):
        assert right in str(refusal.value)


def test_the_view_holds_nothing_of_others_and_no_secret_for_a_viewer(hub, bank, owner, viewer):
    shared = [resource_of(kind) for kind in served.SERVED if kind.restricted or not kind.namespaced]
    shared.remove(resource_of(served.HELM_CHART))
    assert outcome(owner.hub, owner.view + resource_of(served.HELM_CHART).path()).startswith(("403", "404"))
    paths = [*(kind.path() for kind in shared), "/api/v1/namespaces"]
    for_owner, for_viewer = (
        json.dumps([tenant.hub.request("GET", tenant.view + path) for path in paths])
        for tenant in (owner, viewer)
    )
    assert (PASSWORD in for_owner, PASSWORD in for_viewer) == (True, False)
    for hidden in (bank, "127.0.0.1", "secretRef"):
        assert hidden not in for_owner
    assert outcome(owner.hub, f"{owner.view}/api/v1/namespaces/{bank}").startswith("404")
