import asyncio
import subprocess

import psutil
import pytest

from navarch.errors import NavarchError
from navarch.sandbox import launch, processes
from navarch.sandbox.folder import create_fleet
from navarch.sandbox.launch import Launch
from navarch.sandbox.processes import Process, Program, running, stop_all
from tests.support.waits import becomes, eventually


def shell(name, script="exec sleep 600"):
    return Program(name, ["/bin/sh", "-c", script])


def start(fleet, program):
    process = Process(fleet, program.name)
    process.start(program)
    return process


async def never():
    return False


@pytest.fixture
def fleet(tmp_path):
    fleet = create_fleet(tmp_path, members=0, bare=True)
    fleet.prepare()
    yield fleet
    asyncio.run(stop_all(running(fleet)))


def test_another_process_with_a_recorded_id_is_left_alone(fleet):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        (fleet.folder / "run" / "hub.pid").write_text(str(other.pid))
        asyncio.run(Process(fleet, "hub").stop())
        assert running(fleet) == []
        assert other.poll() is None


def test_a_process_that_ignores_the_request_is_killed_with_its_children(fleet, monkeypatch):
    monkeypatch.setattr(processes, "GRACE_SECONDS", 1)
    process = start(fleet, shell("stubborn", "trap '' TERM; sleep 600 & wait"))
    [child] = eventually(psutil.Process(process.pid).children)
    asyncio.run(process.stop())
    assert process.pid is None
    becomes(lambda: child.is_running() and child.status() != psutil.STATUS_ZOMBIE, False)


def test_a_failed_launch_stops_what_it_started_and_nothing_else(fleet):
    earlier = start(fleet, shell("earlier"))
    pid = earlier.pid

    async def fail():
        async with Launch(fleet, print) as attempt:
            attempt.start(shell("earlier"), shell("healthy"), shell("broken", "echo out of cheese >&2"))
            await attempt.wait(shell("healthy"), "answer", never)

    with pytest.raises(NavarchError, match=r"(?s)broken exited.*broken\.log.*out of cheese"):
        asyncio.run(fail())
    assert [process.pid for process in running(fleet)] == [pid]


def test_a_launch_gives_up_on_a_process_that_never_gets_ready(fleet, monkeypatch):
    monkeypatch.setattr(launch, "TIMEOUT_SECONDS", 0)

    async def hang():
        async with Launch(fleet, print) as attempt:
            attempt.start(shell("slow"))
            await attempt.wait(shell("slow"), "answer", never)

    with pytest.raises(NavarchError, match=r"(?s)slow did not answer.*slow\.log"):
        asyncio.run(hang())
    assert running(fleet) == []
