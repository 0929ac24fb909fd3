"""A real API server behind a balancer that cuts watches, is slow, or throttles."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

import pytest
from aiohttp import web

from navarch.hub.search.reflector import MemberKind, Reflector
from navarch.hub.search.watch_cache import MemoryBudget, WatchCache
from navarch.kube import Client, Connection, Informer, load_kubeconfig
from navarch.kube.resources import CONFIG_MAPS
from navarch.kube.runtime.cursor import WatchCursor
from navarch.kube.runtime.lease import Lease
from navarch.member import prober
from navarch.member.capacity import watch
from navarch.member.status.pods import PodIndex
from tests.support.manifests import config_map, unique
from tests.support.peers import Balancer, serving, until


@pytest.fixture
def behind(api_server):
    """The scenario gets a client, the balancer that it goes through, and a way to start tasks."""

    def run(scenario):
        async def play():
            tasks = []
            async with Client(await load_kubeconfig(api_server.kubeconfig)) as direct, asyncio.timeout(90):
                balancer = Balancer(direct.transport)
                async with (
                    serving(balancer.handle) as port,
                    Client(Connection(server=f"http://127.0.0.1:{port}")) as client,
                ):
                    try:
                        await scenario(client, balancer, lambda work: tasks.append(asyncio.create_task(work)))
                    finally:
                        for task in tasks:
                            task.cancel()
                        await asyncio.gather(*tasks, return_exceptions=True)

        asyncio.run(play())

    return run


@pytest.fixture
def settings(api_server):
    """Writes ConfigMaps that only this test's `selector` matches."""
    own = unique("balanced")

    def write(name, greeting):
        manifest = config_map("default", f"{own}-{name}", {"greeting": greeting})
        manifest["metadata"]["labels"] = {"test": own}
        return api_server.apply(manifest)

    write.selector = f"test={own}"
    return write


def answering(code, only=lambda _: True, **headers):
    async def intercept(request):
        return (
            web.json_response({"message": "not now"}, status=code, headers=headers) if only(request) else None
        )

    return intercept


async def loaded(client, start, settings):
    cache = Informer(client, CONFIG_MAPS, lambda obj: obj["data"]["greeting"], labels=settings.selector)
    start(cache.run())
    await cache.current()
    return cache


@pytest.mark.parametrize("outage", [None, 503, 429])
def test_a_cut_watch_resumes_with_all_that_it_missed_and_no_list(behind, settings, api_server, outage):
    async def scenario(client, balancer, start):
        doomed = settings("a", "doomed")
        settings("b", "old")
        cache = await loaded(client, start, settings)
        await balancer.wait_for_watches()
        balancer.intercept = outage and answering(outage)
        balancer.cut_watches()
        if outage:
            await until(lambda: cache.error)
        settings("b", "new")
        api_server.delete(doomed)
        balancer.intercept = None
        await until(lambda: list(cache.values()) == ["new"])
        assert (cache.error, balancer.lists("configmaps")) == ("", 1)

    behind(scenario)


def test_the_search_cache_resumes_a_cut_watch(behind, settings):
    async def scenario(client, balancer, start):
        cache, kind = WatchCache(MemoryBudget(2**26)), MemberKind("v1", "ConfigMap")
        reflector = Reflector(cache, kind, "member", "default", lambda: None, lambda _: None)
        start(reflector.run(client))
        await balancer.wait_for_watches()
        balancer.cut_watches()
        name = settings("a", "new")["metadata"]["name"]
        await until(lambda: any(place.name == name for place in cache.entries))
        assert (reflector.problem, balancer.lists("configmaps")) == ("", 1)

    behind(scenario)


def test_a_watch_that_never_stays_open_falls_back_to_lists(behind, settings):
    async def refuse_watches(request):
        if "watch" in request.query:
            request.transport.abort()
            return web.Response()
        return None

    async def scenario(client, balancer, start):
        balancer.intercept = refuse_watches
        cache = await loaded(client, start, settings)
        settings("a", "new")
        await until(lambda: list(cache.values()) == ["new"])

    behind(scenario)


def test_a_version_from_another_history_is_not_resumed(behind, settings):
    async def scenario(client, *_):
        async def resumes(version, last, event="ADDED"):
            cursor = WatchCursor(client, CONFIG_MAPS)
            cursor.advance(event, str(version), {"metadata": old["metadata"] | last})
            cursor.is_broken = True
            return await cursor.can_resume()

        old = settings("a", "old")
        then = int(old["metadata"]["resourceVersion"])
        assert await resumes(then, {})
        assert not await resumes(then + 10**6, {}), "the server has gone back in time"
        assert not await resumes(then, {"name": "lost"}), "it lacks the last write"
        assert await resumes(then, {"name": "lost"}, "DELETED")
        assert not await resumes(then, {"resourceVersion": str(then - 1)}, "DELETED"), "it lacks the deletion"
        settings("a", "new")
        assert await resumes(then, {})
        assert not await resumes(then, {"resourceVersion": str(then - 1)}), "its object was another then"

    behind(scenario)


def test_a_large_list_is_compressed_unless_the_kubeconfig_says_not_to(behind, settings):
    async def scenario(client, balancer, _):
        settings("a", "x" * 2**18)
        async with Client(replace(client.transport.connection, compress=False)) as plain:
            for reader in client, plain:
                [found] = await reader.list(CONFIG_MAPS, labels=settings.selector)
                assert len(found["data"]["greeting"]) == 2**18
        await until(lambda: len(balancer.encodings) == 2)
        assert balancer.encodings == ["gzip", None]

    behind(scenario)


def test_a_member_stays_ready_through_a_slow_list_cuts_and_throttling(behind, monkeypatch):
    async def scenario(client, balancer, start):
        async def slow_pods(request):
            if request.path.endswith("/pods"):
                await listed.wait()

        async def shows(words):
            statuses.append(None)
            await until(lambda: statuses[-1] and statuses[-1].conditions[0].message.endswith(words))
            return statuses[-1]

        listed, statuses, balancer.intercept = asyncio.Event(), [], slow_pods
        diagnoser = SimpleNamespace(pods=PodIndex(client))
        syncer = SimpleNamespace(diagnoser=diagnoser, pause=pytest.fail, resume=lambda _: None)
        start(prober.ClusterProber(client, "", syncer, statuses.append).run())
        assert (await shows("its pods are still being listed")).resource_summary is None
        listed.set()
        capacity = (await shows("the cluster is ready")).resource_summary
        assert capacity is not None
        await balancer.wait_for_watches(3)
        balancer.intercept = answering(503, lambda request: request.path.endswith("/pods"))
        balancer.cut_watches()
        assert (await shows("cannot watch pods: not now")).resource_summary == capacity
        balancer.intercept = answering(429, lambda request: request.path == "/version")
        await shows("throttling requests")
        assert {status.conditions[0].status for status in statuses if status} == {"True"}
        crds = [
            request for request in balancer.requests if request.path.endswith("/customresourcedefinitions")
        ]
        assert crds and all("as=PartialObjectMetadata" in request.headers["Accept"] for request in crds)

        syncer.pause = lambda: None
        monkeypatch.setattr(prober, "_MAX_THROTTLED_SECONDS", 0)
        await until(lambda: statuses[-1] and statuses[-1].conditions[0].status == "False")

    monkeypatch.setattr(watch, "_FIRST_LIST_SECONDS", 0.1)
    for interval in "_PROBE_INTERVAL_SECONDS", "_MIN_INTERVAL_SECONDS":
        monkeypatch.setattr(prober, interval, 0.05)
    behind(scenario)


def test_a_throttled_lease_waits_and_keeps_its_connections(behind):
    async def scenario(client, balancer, _):
        lease = Lease(client, "default", unique("throttled"), seconds=3)
        balancer.intercept = answering(429, **{"Retry-After": "30"})
        assert [await lease._try(), await lease._try()] == [False, False]
        assert len(balancer.requests) == 1

    behind(scenario)
