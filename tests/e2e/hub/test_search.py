"""The search URL with real kubectl, and `navarch get`."""

import json

import pytest
import yaml

from tests.support.gateway import SEARCH, Kubectl, granted, outcome, registry, temporarily, wait_for_line
from tests.support.manifests import (
    condition_of,
    config_map,
    custom_resource_definition,
    labelled,
    namespace_named,
    resource,
    service,
    unique,
)
from tests.support.server import Refused
from tests.support.waits import becomes, eventually

CACHED_FROM = "resource.karmada.io/cached-from-cluster"


@pytest.fixture(scope="module")
def local(members):
    """A namespace that the hub lacks, with a Service and two ConfigMaps on each member."""
    name = unique("searched")
    for member in members:
        settings = [
            labelled(config_map(name, each), {"app": "web"}) for each in ("same", f"only-{member.name}")
        ]
        member.create(namespace_named(name), service(name), *settings)
    yield name
    for member in members:
        member.delete(namespace_named(name))


@pytest.fixture(scope="module")
def cached(hub, local):
    kinds = ("v1", "ConfigMap", local), ("v1", "Service", local)
    with temporarily(hub, registry(local, *kinds, clusters=["member1", "member3"])) as created:
        becomes(lambda: ready(hub, created), ("True", "Cached"))
        yield created


@pytest.fixture
def kubectl(hub, local, cached, tmp_path):
    return Kubectl(hub.kubeconfig, tmp_path, "--server", hub.url + SEARCH, "-n", local)


def ready(hub, manifest):
    found = condition_of(hub.get(manifest), "Ready")
    return found["status"], found["reason"]


def columns(text, count):
    return [tuple(line.split()[:count]) for line in text.splitlines()]


def places(items):
    return [(each["metadata"]["annotations"][CACHED_FROM], each["metadata"]["name"]) for each in items]


def test_kubectl_discovers_lists_and_gets(kubectl):
    assert {"configmaps", "services"} <= set(kubectl("api-resources", "-o", "name").split())
    assert columns(kubectl("get", "svc"), 3) == [
        ("NAME", "CLUSTER", "TYPE"),
        ("shop", "member1", "ClusterIP"),
        ("shop", "member3", "ClusterIP"),
    ]
    listed = yaml.safe_load(kubectl("get", "cm", "-l", "app in (web)", "--chunk-size=1", "-o", "yaml"))
    assert places(listed["items"]) == [
        ("member1", "only-member1"),
        ("member1", "same"),
        ("member3", "only-member3"),
        ("member3", "same"),
    ]
    chosen = kubectl("get", "svc", "--no-headers", "--field-selector=spec.type=ClusterIP,cluster!=member1")
    assert columns(chosen, 2) == [("shop", "member3")]
    assert columns(kubectl("get", "cm", "only-member3", "--no-headers"), 2) == [("only-member3", "member3")]
    assert 'configmaps "absent" not found' in kubectl.run("get", "cm", "absent").stderr


REFUSALS = {
    "a name on two clusters": ("configmaps/same", {}, '409: configmaps "same" is on member1, member3'),
    "a kind that is not cached": ("endpoints", {}, "404: no ResourceRegistry caches endpoints"),
    "a subresource": ("services/shop/status", {}, "404: search serves no such path"),
    "a broken selector": ("configmaps", {"labelSelector": "a in b"}, "400: the label selector has 'a in b'"),
    "an unknown field": ("configmaps", {"fieldSelector": "spec.x=1"}, "400: field label not supported"),
    "a foreign token": ("configmaps", {"continue": "abc"}, "400: the continue token"),
    "a negative limit": ("configmaps", {"limit": "-1"}, "400: limit must be a whole number"),
    "a forgotten version": (
        "configmaps",
        {"resourceVersion": 1, "resourceVersionMatch": "Exact"},
        "410: too",
    ),
}


@pytest.mark.parametrize(("path", "query", "expected"), REFUSALS.values(), ids=REFUSALS)
def test_refusals(hub, local, cached, path, query, expected):
    assert outcome(hub, f"{SEARCH}/api/v1/namespaces/{local}/{path}", **query).startswith(expected)


def test_search_does_not_write(hub, local, cached):
    with pytest.raises(Refused, match="405: search only reads"):
        hub.request("DELETE", f"{SEARCH}/api/v1/namespaces/{local}/configmaps/same")


def test_a_watch_follows_objects_into_and_out_of_a_selector(hub, kubectl, members, local):
    first, second = (labelled(config_map(local, name), {"watch": "me"}) for name in ("first", "second"))
    path = f"{SEARCH}/api/v1/namespaces/{local}/configmaps"
    version = hub.request("GET", path)["metadata"]["resourceVersion"]
    members[0].create(first)
    with kubectl.following("get", "cm", "-l", "watch", "--watch", "--output-watch-events") as lines:
        wait_for_line(lines, "first")
        members[2].create(second)
        members[2].patch(second, {"data": {"more": "data"}})
        members[2].patch(second, {"metadata": {"labels": None}})
        wait_for_line(lines, "DELETED")
    members[0].delete(first)
    members[2].delete(second)
    expected = [("ADDED", "first", "member1")] + [
        (e, "second", "member3") for e in ("ADDED", "MODIFIED", "DELETED")
    ]
    assert columns("\n".join(lines[1:]), 3) == expected

    def replay(start):
        options = {"watch": "1", "labelSelector": "watch", "resourceVersion": start, "timeoutSeconds": 1}
        lines = hub.kubectl(
            "get", "--raw", f"{path}?{'&'.join(f'{k}={v}' for k, v in options.items())}"
        ).stdout
        return [json.loads(line) for line in lines.splitlines()]

    events = replay(version)
    assert [event["type"] for event in events] == ["ADDED", "ADDED", "MODIFIED", "DELETED", "DELETED"]
    assert replay(events[3]["object"]["metadata"]["resourceVersion"]) == events[4:]
    assert [(event["type"], event["object"]["code"]) for event in replay(1)] == [("ERROR", 410)]


def test_get_joins_the_cache_and_the_members(fleet, local, cached):
    table = fleet.navarch("get", "cm", "-A", "-l", "app=web", f"--field-selector=metadata.namespace={local}")
    assert table.stderr == ""
    assert columns(table.stdout, 4) == [("CLUSTER", "NAMESPACE", "NAME", "DATA")] + [
        (member.name, local, name, "1")
        for member in fleet.members
        for name in (f"only-{member.name}", "same")
    ]
    uncached = fleet.navarch("get", f"namespace/{local}", "--cluster", "member2,member3", "-o", "json")
    assert places(json.loads(uncached.stdout)["items"]) == [("member2", local), ("member3", local)]
    assert fleet.navarch("get", "unicorns").stderr == "error: no cluster serves a kind called 'unicorns'\n"


def test_searching_needs_a_permission_of_its_own(hub, cached):
    user = unique("user")
    path, headers = f"{SEARCH}/api/v1/configmaps", {"Impersonate-User": user}
    with granted(hub, user, apiGroups=["gateway.navarch.io"], resources=["clusters/proxy"], verbs=["get"]):
        assert 'cannot get resource "search/proxy"' in outcome(hub, path, headers=headers)
    with granted(hub, user, apiGroups=["gateway.navarch.io"], resources=["search/proxy"], verbs=["get"]):
        becomes(lambda: outcome(hub, path, headers=headers), "200")


def test_secrets_are_not_cached_by_default(hub):
    with temporarily(hub, registry(unique("secrets"), ("v1", "Secret"))) as created:
        becomes(lambda: ready(hub, created), ("False", "SecretsNotAllowed"))
        assert outcome(hub, f"{SEARCH}/api/v1/secrets").startswith("403: Secrets are cached only if")


def test_a_backend_store_is_refused(hub):
    with pytest.raises(Refused, match="backendStore is not supported"):
        hub.create(
            registry(unique("store"), ("v1", "Pod"), backendStore={"openSearch": {"addresses": ["a"]}})
        )


def test_a_kind_is_cached_once_a_member_defines_it_and_until_its_registry_goes(hub, members, local):
    group = f"{local}.example.com"
    path, widget = f"{SEARCH}/apis/{group}/v1/widgets", resource(f"{group}/v1", "Widget", "w", local, size=3)
    with temporarily(hub, registry(unique("widgets"), (f"{group}/v1", "Widget"))) as created:
        becomes(lambda: ready(hub, created), ("False", "KindNotServed"))
        with temporarily(members[1], custom_resource_definition(group, "Widget")):
            members[1].create(widget)
            becomes(lambda: ready(hub, created), ("True", "Cached"))
            becomes(
                lambda: places(hub.request("GET", path, fieldSelector="size=3")["items"]), [("member2", "w")]
            )
            with temporarily(members[0], custom_resource_definition(group, "Widget", scope="Cluster")):
                becomes(lambda: ready(hub, created), ("False", "Incomplete"))
                inside = hub.request("GET", f"{SEARCH}/apis/{group}/v1/namespaces/{local}/widgets")
                assert places(inside["items"]) == [("member2", "w")]
        becomes(lambda: hub.request("GET", path)["items"], [])
    eventually(lambda: outcome(hub, path).startswith("404"))


def test_a_member_that_is_down_is_named_and_catches_up(fleet, hub, kubectl, members, local):
    with fleet.without("member3-apiserver"):
        eventually(lambda: "Warning: results from member3" in kubectl.run("get", "svc").stderr)
        assert columns(kubectl.run("get", "svc", "--no-headers").stdout, 2)[-1] == ("shop", "member3")
        assert "503: cannot tell" in outcome(hub, f"{SEARCH}/api/v1/namespaces/{local}/services/absent")
        assert "Warning: results from member3" in fleet.navarch("get", "svc", "-n", local).stderr
        live = fleet.navarch("get", "namespaces", local, "--no-headers")
        assert columns(live.stdout, 1) == [("member1",), ("member2",)]
        assert live.stderr.startswith("Warning: nothing is shown from member3: ")
    with temporarily(members[2], service(local, "late")):
        eventually(lambda: "late" in (result := kubectl.run("get", "svc")).stdout and not result.stderr)
