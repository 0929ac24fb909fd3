import asyncio

import pytest

from navarch.kube.runtime.tasks import BackgroundTasks


def test_a_task_that_is_added_while_the_group_is_cancelled_never_runs():
    async def scenario():
        tasks, started, ran, late = BackgroundTasks(), asyncio.Event(), [], []

        async def work(name):
            ran.append(name)

        async def listen():
            try:
                started.set()
                await asyncio.Future()
            finally:
                late.append(tasks.create_task(work("late")))

        async def run():
            async with tasks:
                tasks.create_task(work("early"))
                tasks.create_task(listen())
                await asyncio.Future()

        running = asyncio.create_task(run())
        await started.wait()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        assert (ran, late[0].cancelled()) == (["early"], True)

    asyncio.run(scenario())
