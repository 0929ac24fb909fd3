import asyncio

from navarch.errors import NavarchError
from navarch.kube import WorkQueue
from navarch.kube.transport import write_fence


def run(scenario, **options):
    """`scenario(queue, key, seen)` is the work, and ends the run by returning True."""

    async def main():
        seen, done = [], asyncio.Event()

        async def work(key):
            seen.append(key)
            if await scenario(queue, key, seen):
                done.set()

        queue = WorkQueue("test", work, **options)
        queue.add("start")
        task = asyncio.create_task(queue.run())
        await asyncio.wait_for(done.wait(), 30)
        task.cancel()
        return seen

    return asyncio.run(main())


def test_a_key_waits_once_and_an_urgent_one_goes_first():
    async def scenario(queue, key, _):
        if key == "start":
            for each in ("a", "b", "a", "c", "end"):
                queue.add(each)
            queue.add("c", urgent=True)
        return key == "end"

    assert run(scenario, workers=1) == ["start", "c", "a", "b", "end"]


def test_a_key_added_while_it_runs_runs_again_but_never_beside_itself():
    async def scenario(queue, key, seen):
        if len(seen) == 1:
            queue.add(key)
            queue.add(key)
            await asyncio.sleep(0)
            seen.append("finished")
            return False
        return True

    assert run(scenario, workers=4) == ["start", "finished", "start"]


def test_a_stuck_lane_holds_up_no_other():
    async def scenario(queue, key, _):
        if key == "start":
            queue.add("stuck too")
            queue.add("other")
            await asyncio.Future()
        return True

    assert run(scenario, workers=1, lane=lambda key: key[0]) == ["start", "other"]


def test_failed_work_is_tried_again():
    async def scenario(_, __, seen):
        if len(seen) < 3:
            raise NavarchError("not yet")
        return True

    assert run(scenario) == ["start"] * 3


def test_workers_write_by_the_right_of_whoever_runs_the_queue_not_of_whoever_adds():
    async def main():
        rights = asyncio.Queue()

        async def work(_):
            rights.put_nowait(await write_fence.get()())

        async def deposed():
            write_fence.set(lambda: asyncio.sleep(0, False))
            await queue.run()

        queue = WorkQueue("test", work, lane=lambda key: key)
        queue.add("before the start")
        task = asyncio.create_task(deposed())
        first = await rights.get()
        queue.add("from a watch")
        second = await rights.get()
        task.cancel()
        return first, second

    assert asyncio.run(main()) == (False, False)
