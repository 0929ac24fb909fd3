import asyncio
import time
from contextlib import closing, suppress
from dataclasses import replace

import pytest

from navarch.kube import Client, UnreachableError, load_kubeconfig
from navarch.kube.resources import CONFIG_MAPS, LEASES
from navarch.kube.runtime.lease import Lease
from tests.support.links import Network
from tests.support.manifests import config_map, unique


def elect(api_server, scenario):
    """The scenario gets a client, the Lease's name, a way to start a candidate, and what candidates do."""

    async def run():
        name, events, tasks = unique("lease"), asyncio.Queue(), []

        async def work(identity):
            events.put_nowait(f"{identity} leads")
            try:
                await asyncio.Future()
            finally:
                events.put_nowait(f"{identity} stops")

        def start(client, identity, seconds, **options):
            lease = Lease(client, "default", name, seconds=seconds, identity=identity)
            tasks.append(asyncio.create_task(lease.lead(lambda: work(identity), **options)))
            return lease, tasks[-1]

        async with Client(await load_kubeconfig(api_server.kubeconfig)) as client, asyncio.timeout(60):
            await scenario(client, name, start, events)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    asyncio.run(run())


def lease_named(name):
    return LEASES.manifest({"name": name, "namespace": "default"})


async def until(holds):
    while not holds():  # noqa: ASYNC110
        await asyncio.sleep(0.02)


def test_a_leader_that_stops_hands_over_without_the_wait(api_server):
    async def scenario(client, _, start, events):
        _, first = start(client, "a", 3600)
        assert await events.get() == "a leads"
        second, _ = start(client, "b", 3600)
        await until(lambda: second.holder == "a")
        first.cancel()
        assert [await events.get(), await events.get()] == ["a stops", "b leads"]

    elect(api_server, scenario)


def test_a_leader_that_cannot_renew_stops_before_another_leads(api_server):
    async def scenario(client, name, start, events):
        failing = Client(client.transport.connection)
        start(failing, "a", 3)
        assert await events.get() == "a leads"
        start(client, "b", 3)
        await failing.close()
        assert [await events.get(), await events.get()] == ["a stops", "b leads"]
        assert (await client.get(LEASES, name, "default"))["spec"]["leaseTransitions"] == 1

    elect(api_server, scenario)


def test_a_leader_whose_event_loop_was_held_goes_on_if_no_other_has_led(api_server):
    async def scenario(client, name, start, events):
        lease, _ = start(client, "a", 3)
        assert await events.get() == "a leads"
        time.sleep(3.5)  # noqa: ASYNC251
        await asyncio.sleep(0.001)  # Its overdue timers run.
        await lease.held.wait()
        assert events.empty()
        assert (await client.get(LEASES, name, "default"))["spec"]["leaseTransitions"] == 0

    elect(api_server, scenario)


@pytest.mark.parametrize("another_led", [False, True])
def test_a_write_after_a_pause_waits_for_the_renewal_and_is_dropped_if_another_led(api_server, another_led):
    async def scenario(client, name, *_):
        settings, terms = config_map("default", name), []

        async def work():
            terms.append("began")
            if len(terms) == 1:
                if another_led:
                    api_server.patch(lease_named(name), {"spec": {"holderIdentity": None}})
                time.sleep(3.5)  # noqa: ASYNC251
                with suppress(UnreachableError):
                    await client.create(CONFIG_MAPS, settings)

        await Lease(client, "default", name, seconds=3).lead(work)
        assert (api_server.get(settings) is None) == another_led

    elect(api_server, scenario)


def test_a_leader_whose_event_loop_was_held_starts_over_if_another_came_and_went(api_server):
    async def scenario(client, name, start, events):
        start(client, "a", 3)
        assert await events.get() == "a leads"
        api_server.patch(lease_named(name), {"spec": {"holderIdentity": None, "leaseTransitions": 1}})
        time.sleep(3.5)  # noqa: ASYNC251
        assert [await events.get(), await events.get()] == ["a stops", "a leads"]

    elect(api_server, scenario)


def test_work_that_keeps_running_outlasts_a_failed_renewal_but_not_another_leader(api_server):
    async def scenario(client, name, start, events):
        failing = Client(client.transport.connection)
        lease, _ = start(failing, "a", 3, keep_running=True)
        assert await events.get() == "a leads"
        await failing.close()
        await until(lambda: not lease.held.is_set())
        assert events.empty()
        await client.patch(LEASES, name, "default", {"spec": {"holderIdentity": "b"}})
        failing.transport = client.transport
        assert await events.get() == "a stops"

    elect(api_server, scenario)


def test_work_that_keeps_running_outlasts_a_lease_that_is_gone_and_cannot_be_made(api_server):
    async def scenario(client, name, start, events):
        lease, _ = start(client, "a", 3, keep_running=True)
        assert await events.get() == "a leads"
        lease._namespace = unique("absent")  # As on a cluster that was rebuilt.
        await until(lambda: not lease.held.is_set())
        lease._namespace = "default"
        await lease.held.wait()
        assert events.empty()

    elect(api_server, scenario)


def test_a_leader_outlasts_the_silent_loss_of_its_connections(api_server):
    async def scenario(client, name, start, events):
        async def renewed_at():
            return (await client.get(LEASES, name, "default"))["spec"]["renewTime"]

        direct = client.transport.connection
        async with Client(replace(direct, server=network.lay("link", direct.server), renew=None)) as linked:
            await asyncio.gather(*(linked.read("/version") for _ in range(5)))
            start(linked, "a", 9)
            assert await events.get() == "a leads"
            network.links["link"].strand()
            before = await renewed_at()
            while await renewed_at() == before and events.empty():  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            assert events.empty()

    with closing(Network()) as network:
        elect(api_server, scenario)
