"""How namespaces share a queue's workers and the event loop."""

import asyncio
import threading
import time

import pytest

from navarch.hub.controllers.clustersets.imports import _ImportKey
from navarch.kube import WorkQueue
from navarch.kube.runtime.fair import namespace_of
from navarch.kube.runtime.slices import BRIEF_UNITS, SlicedRun, run_without_blocking
from navarch.kube.runtime.turns import in_turn
from navarch.objects.work import spend


def run(scenario):
    return asyncio.run(asyncio.wait_for(scenario(), 30))


def test_namespaces_take_turns_however_many_keys_each_has():
    async def scenario():
        seen = asyncio.Queue()
        queue = WorkQueue("test", seen.put, workers=1)
        for key in [("busy", str(n)) for n in range(50)] + [("quiet", "a"), ("quiet", "b")]:
            queue.add(key)
        task = asyncio.create_task(queue.run())
        order = [(await seen.get())[0] for _ in range(5)]
        task.cancel()
        return order

    assert run(scenario) == ["busy", "quiet", "busy", "quiet", "busy"]


def test_an_import_waits_in_the_line_of_its_namespace():
    assert namespace_of(_ImportKey(cluster="east", namespace="team", name="web")) == "team"


def test_a_namespace_that_has_every_worker_holds_up_no_other_and_gets_no_more():
    async def scenario():
        started = asyncio.Queue()

        async def work(key):
            started.put_nowait(key[0])
            if key[0] == "stuck":
                await asyncio.Future()

        queue = WorkQueue("test", work, workers=4)
        task = asyncio.create_task(queue.run())
        order = []
        for namespace, count in (("stuck", 4), ("quiet", 20)):
            for number in range(20):
                queue.add((namespace, str(number)))
            order += [await started.get() for _ in range(count)]
        task.cancel()
        return order

    assert run(scenario) == ["stuck"] * 4 + ["quiet"] * 20


def test_many_costly_steps_of_one_namespace_do_not_add_up_for_another():
    async def scenario():
        done = []

        async def costly():
            time.sleep(0.011)  # noqa: ASYNC251
            done.append("costly")

        async def cheap():
            for _ in range(3):
                await asyncio.sleep(0)
            done.append("cheap")

        async def start(namespace, work):
            await in_turn(namespace, work())

        await asyncio.gather(*(start("busy", costly) for _ in range(30)), start("quiet", cheap))
        return done

    done = run(scenario)
    assert len(done) == 31
    assert done.index("cheap") < 15


def test_a_long_computation_lets_the_loop_run_and_ends_when_it_is_cancelled():
    ended = threading.Event()

    def endless():
        try:
            while True:
                spend(1, "nothing")
        finally:
            ended.set()

    async def scenario():
        sliced = SlicedRun(endless)
        task = asyncio.create_task(sliced.result())
        while sliced.spent < 1000:  # noqa: ASYNC110
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    run(scenario)
    assert ended.wait(30)


@pytest.mark.parametrize(("units", "is_on_loop"), [(BRIEF_UNITS, True), (BRIEF_UNITS + 1, False)])
def test_only_a_long_computation_leaves_the_loop(units, is_on_loop):
    def compute():
        spend(units, "nothing")
        return threading.current_thread() is threading.main_thread()

    assert run(lambda: run_without_blocking(compute)) == is_on_loop
