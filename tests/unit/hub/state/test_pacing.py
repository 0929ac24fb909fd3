import asyncio
from types import SimpleNamespace

import pytest

from navarch.hub.state import pacing
from navarch.hub.state.pacing import Bursts, Debouncer, Throttle


def test_news_from_many_clusters_is_acted_on_once_and_from_a_few_at_once():
    async def scenario():
        acted = asyncio.Queue()
        gather = Debouncer(acted.put_nowait, {"narrow": 20, "wide": 25}.get)
        for key in ["wide"] * 25 + ["narrow"] * 2:
            gather(key)
        assert [await acted.get() for _ in range(3)] == ["narrow", "narrow", "wide"]
        assert acted.empty()
        gather("wide")
        assert await acted.get() == "wide"

    asyncio.run(asyncio.wait_for(scenario(), 30))


@pytest.mark.parametrize(("seconds", "longest_run"), [(0.03, 1), (0.007, 3), (0, 8)])
def test_other_work_runs_whenever_the_links_have_had_their_share(monkeypatch, seconds, longest_run):
    throttle, log = Throttle(links=()), []
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: seconds * log.count("c")))

    async def compute():
        await throttle.admit()
        log.append("c")

    async def serve():
        while log.count("c") < 8:
            log.append(".")
            await asyncio.sleep(0)

    async def scenario():
        await asyncio.gather(serve(), *(compute() for _ in range(8)))

    asyncio.run(asyncio.wait_for(scenario(), 30))
    assert max(map(len, "".join(log).split("."))) == longest_run


def test_links_are_served_in_order_whatever_slow_work_runs_beside_them(monkeypatch):
    throttle, clock, served = Throttle(links=()), [0.0], []
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: clock[0]))

    async def handle(number):
        await throttle.admit()
        clock[0] += 0.007
        served.append(number)

    async def scenario():
        links = [asyncio.create_task(handle(number)) for number in range(30)]
        for _ in range(30):
            links.append(asyncio.create_task(handle("late")))
            asyncio.get_running_loop().call_soon(lambda: clock.append(clock.pop() + 0.05))
            await asyncio.sleep(0)
        return served[:30]

    assert asyncio.run(scenario()) == list(range(30))


def test_a_heartbeat_goes_ahead_of_the_links_that_wait(monkeypatch):
    throttle, log = Throttle(links=()), []
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: len(log)))

    async def handle(name, first=False):
        await throttle.admit(first=first)
        log.append(name)

    async def scenario():
        await asyncio.gather(*map(handle, "abcd"), handle("heartbeat", first=True))

    asyncio.run(asyncio.wait_for(scenario(), 30))
    assert log[:2] == ["a", "heartbeat"]


def test_a_flood_of_changes_loses_its_priority_in_its_own_namespace_only():
    async def scenario():
        bursts = Bursts()
        assert [bursts.is_isolated("bulk") for _ in range(100)] == [True] * 10 + [False] * 90
        assert bursts.is_isolated("shop")

    asyncio.run(scenario())
