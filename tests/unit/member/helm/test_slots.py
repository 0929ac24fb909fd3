import asyncio
from collections import Counter

from navarch.member.helm.slots import MAX_FOR_CHART, MAX_FOR_MEMBER, MAX_RUNNING, MAX_STARTING, Slots


def running(wanted, *, starting_seconds=0, cancel=0):
    """Those of these runs that get a slot, if none ever ends but the first `cancel`."""

    async def play():
        slots, granted = Slots(starting_seconds), []

        async def run(chart, member):
            async with slots.take(chart, member):
                granted.append((chart, member))
                await asyncio.Future()

        tasks = [asyncio.create_task(run(*pair)) for pair in wanted]
        for turn in range(40):
            await asyncio.sleep(0)
            for task in tasks[:cancel] if turn == 20 else ():
                task.cancel()
        return list(granted)

    return asyncio.run(play())


def test_only_so_many_start_at_once_and_only_so_many_run():
    wanted = [(number, number) for number in range(100)]
    assert running(wanted, starting_seconds=60) == wanted[:MAX_STARTING]
    assert running(wanted) == wanted[:MAX_RUNNING]
    assert running(wanted, cancel=2) == wanted[: MAX_RUNNING + 2]


def test_a_slow_chart_and_a_dead_member_leave_room_for_the_rest():
    wanted = [*(("slow", n) for n in range(50)), *((n, "dead") for n in range(50)), ("quick", 0)]
    granted = running(wanted)
    assert Counter(chart for chart, _ in granted)["slow"] == MAX_FOR_CHART
    assert Counter(member for _, member in granted)["dead"] == MAX_FOR_MEMBER
    assert ("quick", 0) in granted


def test_a_chart_is_starting_only_while_helm_is_young():
    async def starting(seconds):
        slots = Slots(seconds)
        async with slots.take("shop", "member"):
            await asyncio.sleep(0.001)
            during = slots.is_starting("shop"), slots.is_starting("other")
        return *during, slots.is_starting("shop")

    assert asyncio.run(starting(60)) == (True, False, False)
    assert asyncio.run(starting(0)) == (False, False, False)
