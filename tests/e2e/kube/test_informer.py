"""Caches whose connections fail in ways that the server never hears of."""

import asyncio
from contextlib import closing
from dataclasses import replace

import pytest

from navarch.kube import Client, Informer, KubeError, Resource, UnreachableError, load_kubeconfig
from navarch.kube.lists import list_in_pieces
from navarch.kube.resources import CONFIG_MAPS
from navarch.kube.runtime import informer
from navarch.kube.runtime.informer import catch_up, relist
from tests.support.links import Network
from tests.support.manifests import config_map, custom_resource_definition, resource, unique


@pytest.fixture
def follow(api_server):
    """The scenario gets a client behind a link, that link, a loaded cache, and a way to edit its object."""

    def run(scenario):
        name = unique("watched")

        def edit(greeting):
            api_server.apply(config_map("default", name, {"greeting": greeting}))

        async def play(network):
            direct = await load_kubeconfig(api_server.kubeconfig)
            linked = replace(direct, server=network.lay("link", direct.server), renew=None)
            async with Client(linked) as client, asyncio.timeout(60):
                cache = Informer(client, CONFIG_MAPS, lambda got: got["data"], fields=f"metadata.name={name}")
                running = asyncio.create_task(cache.run())
                await cache.current()
                edit("old")
                await until(lambda: greetings(cache) == ["old"])
                await scenario(client, network.links["link"], cache, edit)
                running.cancel()

        with closing(Network()) as network:
            asyncio.run(play(network))

    return run


def greetings(cache):
    return [each["greeting"] for each in cache.values()]


async def until(holds):
    while not holds():  # noqa: ASYNC110
        await asyncio.sleep(0.02)


def test_a_watch_that_goes_silent_is_opened_again(follow, monkeypatch):
    async def scenario(_, link, cache, edit):
        link.strand()
        edit("new")
        await until(lambda: greetings(cache) == ["new"])

    monkeypatch.setattr(informer, "_SILENCE_TIMEOUT_SECONDS", 0.5)
    follow(scenario)


def test_one_dead_connection_ends_all_the_others(follow):
    async def scenario(client, link, cache, edit):
        await asyncio.gather(*(client.read("/version") for _ in range(5)))
        link.strand()
        edit("new")
        with pytest.raises(UnreachableError, match="did not answer in time"):
            await client.read("/version", seconds=0.2)
        assert await client.read("/version")
        await until(lambda: greetings(cache) == ["new"])

    follow(scenario)


def test_a_server_that_is_only_slow_keeps_its_connections(follow):
    async def scenario(client, link, cache, edit):
        watching = set(link.ends)
        with link.stalled(), pytest.raises(UnreachableError):
            await client.read("/version", seconds=0.2)
        assert cache.error == ""
        assert watching & link.ends

    follow(scenario)


def test_catching_up_shows_what_a_watch_has_missed_and_keeps_the_rest(follow):
    async def scenario(client, link, cache, edit):
        [before] = cache.values()
        await catch_up(client)
        assert next(iter(cache.values())) is before
        with link.cut():
            await until(lambda: cache.error)
            edit("new")
            waiting = asyncio.create_task(catch_up(client))
            assert not (await asyncio.wait([waiting], timeout=0.3))[0]
        await waiting
        assert greetings(cache) == ["new"]

    follow(scenario)


def test_catching_up_does_not_wait_for_a_kind_that_is_gone(follow, api_server):
    definition = custom_resource_definition(group := f"{unique('gone')}.example.com", "Thing")

    async def scenario(client, *_):
        things = Informer(client, Resource(group, "v1", "Thing", "things"), bool)
        running = asyncio.create_task(things.run())
        await things.synced.wait()
        api_server.delete(definition)
        await until(lambda: things.error)
        await catch_up(client)
        running.cancel()

    api_server.create(definition)
    api_server.list(resource(f"{group}/v1", "Thing", "any"))
    follow(scenario)


def test_a_relist_reaches_the_caches_of_a_clients_copies(follow):
    async def scenario(client, *_):
        copied = Informer(client.as_manager("other").for_metadata(), CONFIG_MAPS, bool)
        running = asyncio.create_task(copied.run())
        await copied.current()
        attempt = copied._attempt
        relist(client)
        await copied.current()
        assert copied._attempt is not attempt
        running.cancel()

    follow(scenario)


def test_an_answer_that_is_no_list_is_an_error_of_the_server(follow):
    async def scenario(client, *_):
        discovery = Resource("apps", "v1", "Nothing", "")  # Its path gives JSON with no metadata.
        with pytest.raises(KubeError, match="not a list"):
            await client.list(discovery)
        with pytest.raises(KubeError, match="not a list"):
            await anext(list_in_pieces(client, discovery))

    follow(scenario)
