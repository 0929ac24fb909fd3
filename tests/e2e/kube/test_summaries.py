"""The cache that holds whole objects only where they are wanted, and the requests that it spends."""

import asyncio
import secrets

import pytest

from navarch.hub.cache.summaries import informer
from navarch.hub.cache.summaries.informer import SummarizingInformer
from navarch.hub.cache.summaries.summary import Summary
from navarch.kube import Client, KubeError, Resource, UnreachableError, load_kubeconfig
from navarch.kube.lists import list_in_pieces
from navarch.kube.resources import CONFIG_MAPS
from tests.support.manifests import config_map, custom_resource_definition, namespace_named, resource, unique

COUNT = 40


class Follower:
    """A cache of ConfigMaps that wants some in one namespace, with a record of its changes and GETs."""

    def __init__(self, client, namespace, wanted):
        self.namespace, self.wanted, self.gets, self.gone = namespace, set(wanted), [], []
        self.client, self.before_get, self._get = client, lambda: None, client.get
        client.get = self._counted_get
        self.cache = SummarizingInformer(client, CONFIG_MAPS, lambda obj: obj, self._changed, self._wants)

    async def _counted_get(self, kind, name, namespace):
        self.gets.append(name)
        self.before_get()
        return await self._get(kind, name, namespace)

    def _wants(self, key, _):
        return key.namespace == self.namespace and key.name in self.wanted

    def _changed(self, name, _, new):
        if new is None and name[0] == self.namespace:
            self.gone.append(name[1])

    def whole(self):
        found = {name: obj for (namespace, name), obj in self.cache.items() if namespace == self.namespace}
        return {name: obj["data"]["greeting"] for name, obj in found.items() if not isinstance(obj, Summary)}

    def want(self, *names):
        """As the hub does: all are queued, and then the first is looked at."""
        self.wanted.update(names)
        for name in names:
            self.cache.expect((self.namespace, name))
        assert self.cache.fetch_if_wanted((self.namespace, names[0]))


def names(count):
    return [f"c{number}" for number in range(count)]


async def until(holds):
    while not holds():  # noqa: ASYNC110
        await asyncio.sleep(0.01)


@pytest.fixture(scope="module")
def crowded(api_server):
    name = unique("crowded")
    api_server.create(namespace_named(name), *(config_map(name, each) for each in names(COUNT)))
    return name


@pytest.fixture
def follow(api_server, crowded):
    def run(scenario, wanted=()):
        async def play():
            async with Client(await load_kubeconfig(api_server.kubeconfig)) as client, asyncio.timeout(60):
                follower = Follower(client, crowded, wanted)
                running = asyncio.create_task(follower.cache.run())
                await follower.cache.current()
                await scenario(follower)
                running.cancel()
                await asyncio.wait([running])

        asyncio.run(play())

    return run


@pytest.mark.parametrize(("count", "gets"), [(0, 0), (2, 2), (30, 0)])
def test_the_first_list_gets_a_few_and_lists_many(follow, crowded, count, gets):
    async def scenario(follower):
        assert follower.whole() == dict.fromkeys(names(count), "hello")
        assert all((crowded, name) in follower.cache for name in names(COUNT))
        assert len(follower.gets) == gets

    follow(scenario, names(count))


@pytest.mark.parametrize(("count", "gets"), [(2, 2), (30, 0)])
def test_what_becomes_wanted_is_fetched(follow, crowded, count, gets):
    async def scenario(follower):
        follower.want(*names(count))
        await until(lambda: follower.whole() == dict.fromkeys(names(count), "hello"))
        assert not follower.cache.fetch_if_wanted((crowded, names(COUNT)[-1]))
        assert (len(follower.gets), follower.cache.awaited) == (gets, set())

    follow(scenario)


def test_an_edit_or_deletion_during_a_fetch_comes_by_the_watch(follow, api_server, crowded):
    edited, deleted = config_map(crowded, "edited"), config_map(crowded, "deleted")

    def interfere():
        api_server.apply(edited | {"data": {"greeting": "new"}})
        api_server.delete(deleted)

    async def scenario(follower):
        follower.before_get = interfere
        follower.want("edited", "deleted")
        await until(lambda: follower.whole() == {"edited": "new"} and follower.gone == ["deleted"])
        assert not follower.cache.awaited

    api_server.create(edited, deleted)
    follow(scenario)


def test_a_fetch_that_fails_is_tried_again_and_loses_nothing(follow, monkeypatch):
    async def scenario(follower):
        def fail_twice():
            if len(follower.gets) <= 2:
                raise UnreachableError("the connection broke")

        follower.before_get = fail_twice
        follower.want("c0")
        await until(lambda: follower.whole() == {"c0": "hello"})
        assert (follower.gets, follower.gone) == (["c0"] * 3, [])

    monkeypatch.setattr(informer, "_RETRY_SECONDS", 0.01)
    follow(scenario)


def test_a_fetch_that_keeps_failing_fails_its_reader_and_holds_up_nobody(follow, crowded):
    async def scenario(follower):
        def fail():
            raise UnreachableError("the connection broke")

        follower.before_get = fail
        follower.want("c0")
        assert follower.cache.is_fetching(crowded)
        await until(lambda: not follower.cache.is_fetching())
        with pytest.raises(KubeError, match="the connection broke"):
            follower.cache.fetch_if_wanted((crowded, "c0"))
        follower.wanted.clear()
        await until(lambda: not follower.cache.awaited)

    follow(scenario)


def test_a_fetch_that_hangs_delays_no_other(follow):
    async def scenario(follower):
        async def hang_on_first(kind, name, namespace):
            if name == "c0":
                hanging.set()
                await asyncio.Future()
            return await get(kind, name, namespace)

        hanging, get, follower.client.get = asyncio.Event(), follower.client.get, hang_on_first
        follower.want("c0")
        await hanging.wait()
        follower.want("c1")
        await until(lambda: follower.whole() == {"c1": "hello"})

    follow(scenario)


def test_what_is_no_longer_wanted_is_let_go_but_outlasts_a_new_list(follow, crowded, monkeypatch):
    async def scenario(follower):
        follower.wanted.remove("c0")
        await until(lambda: follower.whole() == {"c1": "hello"})
        follower.cache.relist()
        await follower.cache.current()
        assert (follower.whole(), len(follower.gets), follower.gone) == ({"c1": "hello"}, 2, [])
        assert (crowded, "c0") in follower.cache

    monkeypatch.setattr(informer, "_SWEEP_SECONDS", 0.01)
    follow(scenario, names(2))


@pytest.mark.parametrize("metadata_only", [False, True])
@pytest.mark.parametrize("is_custom", [False, True])
def test_a_page_of_large_objects_comes_in_pieces(api_server, is_custom, metadata_only):
    namespace, kind = unique("large"), CONFIG_MAPS
    if is_custom:
        kind = Resource(f"{namespace}.example.com", "v1", "Widget", "widgets")
        api_server.create(custom_resource_definition(kind.group, kind.kind))
    api_server.create(namespace_named(namespace))
    for name in names(8):
        notes = {"note": secrets.token_hex(100_000)}
        api_server.create(resource(kind.api_version, kind.kind, name, namespace, annotations=notes))

    async def read():
        async with Client(await load_kubeconfig(api_server.kubeconfig)) as client:
            pieces = [it async for it in list_in_pieces(client, kind, namespace, metadata_only=metadata_only)]
            return pieces, await client.list(kind, namespace, metadata_only=metadata_only)

    pieces, listed = asyncio.run(read())
    api_server.delete(namespace_named(namespace))
    assert [item for piece in pieces for item in piece["items"]] == listed
    assert max(len(piece["items"]) for piece in pieces) < len(listed) == 8
    assert pieces[-1]["metadata"]["resourceVersion"]
