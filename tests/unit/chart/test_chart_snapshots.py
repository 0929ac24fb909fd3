import asyncio
import hashlib
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from navarch.chart import snapshots
from navarch.chart.report import snapshot_status
from navarch.chart.snapshots import prunable, snapshot_name, take_snapshot, verify
from navarch.errors import NavarchError
from navarch.kube import Connection

DATABASE = bytes(range(256)) * 16
WHOLE = DATABASE + hashlib.sha256(DATABASE).digest()


def at(day):
    return datetime(2030, 1, day, tzinfo=UTC)


def named(day, revision=None):
    return snapshot_name(at(day), day if revision is None else revision)


PRUNING = {
    "within the bound": ([named(1), named(2)], named(2), []),
    "the oldest goes": ([named(1), named(2), named(3)], named(3), [named(1)]),
    "other files stay": (["hub.db", ".partial", named(2), named(3)], named(3), []),
    "etcd is empty, so the last real one stays": (
        [named(1, 900), named(2, 1000), named(3, 1), named(4, 2), named(5, 3)],
        named(5, 3),
        [named(3, 1), named(1, 900)],
    ),
    "a revision that stands still keeps no more": (
        [named(day, 7) for day in (1, 2, 3)],
        named(3, 7),
        [named(1, 7)],
    ),
    "the clock was ahead": ([named(1, 9), named(8, 2), named(9, 3)], named(1, 9), [named(8, 2)]),
}


@pytest.mark.parametrize(("names", "latest", "expected"), PRUNING.values(), ids=PRUNING)
def test_pruning_to_two(names, latest, expected):
    assert prunable(names, latest, 2) == expected


@given(st.lists(st.tuples(st.integers(1, 31), st.integers(1, 20)), min_size=1), st.integers(1, 5))
def test_the_latest_stays_and_the_number_is_bounded(taken, keep):
    names, latest = {named(*snapshot) for snapshot in taken}, named(*taken[0])
    left = names - set(prunable(names, latest, keep))
    assert latest in left
    assert min(keep, len(names)) <= len(left) <= keep + 1


DAMAGED = {
    "empty": b"",
    "only a checksum": hashlib.sha256().digest(),
    "no checksum": DATABASE,
    "cut short": WHOLE[:-1],
    "one bit": b"\x01" + WHOLE[1:],
}


@pytest.mark.parametrize("content", DAMAGED.values(), ids=DAMAGED)
def test_a_damaged_snapshot_is_dropped_and_prunes_nothing(tmp_path, monkeypatch, content):
    async def current_revision(_):
        return 5

    async def stream_snapshot(_):
        yield content

    monkeypatch.setattr(snapshots, "current_revision", current_revision)
    monkeypatch.setattr(snapshots, "stream_snapshot", stream_snapshot)
    for day in (1, 2):
        (tmp_path / named(day)).write_bytes(WHOLE)
    with pytest.raises(NavarchError, match="does not match its checksum"):
        asyncio.run(take_snapshot([Connection(server="https://127.0.0.1:1")], tmp_path, 1, 0))
    assert {path.name for path in tmp_path.iterdir()} - {".lock"} == {named(1), named(2)}


def test_a_whole_snapshot_is_verified(tmp_path):
    (path := tmp_path / "hub.db").write_bytes(WHOLE)
    verify(path)
    path.write_bytes(WHOLE + b"\0")
    with pytest.raises(snapshots.SnapshotError):
        verify(path)


def job(day, outcome=None):
    conditions = [{"type": outcome, "status": "True", "lastTransitionTime": at(day).isoformat()}]
    return {"metadata": {"name": f"job-{day}"}, "status": {"conditions": conditions} if outcome else {}}


RECORDED = {"status": {"lastSuccessfulTime": at(2).isoformat()}}
STATUSES = {
    "still running": ([job(1)], {}, None, ""),
    "a failure since": ([job(2, "Failed"), job(1, "Complete"), job(3)], {}, at(1), "job-2"),
    "a success since": ([job(2, "Complete"), job(1, "Failed")], {}, at(2), ""),
    "never a success": ([job(1, "Failed")], {}, None, "job-1"),
    "the successful Job was deleted": ([job(1, "Failed")], RECORDED, at(2), ""),
}


@pytest.mark.parametrize(("jobs", "cron_job", "success", "failed"), STATUSES.values(), ids=STATUSES)
def test_the_status_of_the_jobs(jobs, cron_job, success, failed):
    status = snapshot_status(jobs, [cron_job], 13)
    assert (status.last_success, status.failed_job) == (success, failed)
