import asyncio

import pytest
from structlog.testing import capture_logs

from navarch.errors import NavarchError
from navarch.kube import ConflictError
from navarch.kube.runtime.queue import gather_bounded
from navarch.kube.runtime.retry import ErrorLog, retry_on_conflict


def conflicting(times):
    conflicts = [ConflictError(409, {})] * times

    async def attempt():
        if conflicts:
            raise conflicts.pop()
        return "written"

    return attempt


def test_a_conflict_is_retried_up_to_the_limit():
    assert asyncio.run(retry_on_conflict(conflicting(50))) == "written"
    assert asyncio.run(retry_on_conflict(conflicting(2), limit=3)) == "written"
    with pytest.raises(NavarchError, match="the binding keeps changing"):
        asyncio.run(retry_on_conflict(conflicting(3), limit=3, subject="the binding"))


def test_an_error_is_logged_when_it_changes_or_returns():
    errors = ErrorLog("cannot watch", kind="Pod")
    with capture_logs() as logs:
        for error in ("down", "down", "refused"):
            errors.warn(error)
        errors.clear()
        errors.warn("refused")
    assert [entry["error"] for entry in logs] == ["down", "refused", "refused"]


def test_bounded_work_keeps_its_order_and_its_limit():
    running, counts = set(), []

    async def double(number):
        running.add(number)
        await asyncio.sleep(0)
        counts.append(len(running))
        running.remove(number)
        return number * 2

    assert asyncio.run(gather_bounded(double, range(5), 2)) == [0, 2, 4, 6, 8]
    assert max(counts) == 2
