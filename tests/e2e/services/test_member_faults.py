"""The hub's sessions with a member that answers oddly, or refuses for a moment."""

import asyncio
from types import SimpleNamespace

import pytest

from navarch.api.services.sharing import Origin
from navarch.hub.services import drains
from navarch.hub.services.clustersets.caches import ExportCaches
from navarch.hub.services.members import RelayHooks, RelayMember
from navarch.kube import Client, load_kubeconfig
from navarch.kube.runtime import retry
from navarch.objects.identity import Key
from navarch.planner.services.routes import RouteKey
from tests.support.manifests import resource, unique


@pytest.fixture(autouse=True)
def _prompt_retries(monkeypatch):
    monkeypatch.setattr(retry, "_RESTART_SECONDS", 0)
    monkeypatch.setattr(retry, "_RETRY_SECONDS", 0.02)


@pytest.fixture
def without_rights(api_server):
    """A connection that the server knows, and forbids everything."""
    api_server.create(account := resource("v1", "ServiceAccount", unique("nobody"), "default"))
    request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
    token = api_server.request("POST", f"{api_server.path(account)}/token", request)
    return asyncio.run(load_kubeconfig(api_server.kubeconfig)).with_token(token["status"]["token"])


def ignore(*_):
    pass


async def until(holds):
    async with asyncio.timeout(30):
        while not holds():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


def test_a_relay_session_that_fails_starts_again(api_server):
    faults = [KeyError("metadata")]

    async def verify(*_):
        if faults:
            raise faults.pop()

    async def scenario():
        member = RelayMember("odd", "hub", RelayHooks(ignore, ignore, ignore, verify))
        key = RouteKey(Origin.CLUSTER_SET, "", "default", "web")
        member.consumed[key] = key
        async with Client(await load_kubeconfig(api_server.kubeconfig)) as client:
            session = asyncio.create_task(member.run(client))
            await until(lambda: member.held or session.done())
            assert (session.done(), faults, member.write_trouble) == (False, [], "")
            session.cancel()

    asyncio.run(scenario())


def test_a_drain_that_fails_starts_again():
    async def scenario():
        woken, key = [], Key("apps", "Deployment", "default", "web")

        def fail_once(_):
            fleet.is_ready = lambda _: False
            raise KeyError("uid")

        fleet = SimpleNamespace(is_ready=fail_once)
        draining = drains.EndpointDrains(None, None, fleet, None, woken.append)
        shift = asyncio.create_task(draining._shift(key, "odd", drains._Drain({}, "default")))
        await until(lambda: woken or shift.done())
        assert woken == [key]
        shift.cancel()

    asyncio.run(scenario())


def test_a_member_may_hold_slices_until_a_refusal_has_lasted(without_rights, monkeypatch):
    monkeypatch.setattr(retry, "_READY_REFUSAL_GRACE_SECONDS", 60)

    async def scenario():
        member = RelayMember("starting", "hub", RelayHooks(ignore, ignore, ignore, ignore))
        async with Client(without_rights) as client:
            await client.read("/version")
            session = asyncio.create_task(member.run(client))
            await asyncio.sleep(0.3)
            assert member.may_hold_slices
            monkeypatch.setattr(retry, "_READY_REFUSAL_GRACE_SECONDS", 0)
            await until(lambda: not member.may_hold_slices)
            session.cancel()

    asyncio.run(scenario())


def test_a_member_may_hold_imports_until_a_refusal_has_lasted(without_rights, monkeypatch):
    async def scenario():
        listeners = dict.fromkeys(("changed", "service_changed", "namespace_changed", "reloaded"), ignore)
        async with Client(without_rights) as client:
            caches = ExportCaches(client, "hub", **listeners)
            running = asyncio.create_task(caches.run())
            await until(lambda: caches.refusal)
            assert not caches.lacks_rights
            monkeypatch.setattr(retry, "_REFUSAL_GRACE_SECONDS", 0)
            await until(lambda: caches.lacks_rights)
            running.cancel()

    asyncio.run(scenario())
