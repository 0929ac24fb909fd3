import asyncio
from pathlib import Path

import pytest

from navarch.errors import NavarchError
from navarch.sandbox.folder import Record, create_fleet, locked, read_fleet
from navarch.sandbox.lifecycle import FleetOptions, conflict, take_down


def test_a_fleet_is_read_back_with_a_port_for_each_server(tmp_path):
    fleet = create_fleet(tmp_path, members=10, bare=True)
    assert read_fleet(tmp_path) == fleet
    assert len({fleet.url(server) for server in (*fleet.clusters, "etcd", "etcd-peer")}) == 13


UNREADABLE = {
    "a later format": ('{"version": 2, "members": {}}', "has format 2"),
    "another program's file": ('{"ships": 4}', "does not describe a fleet"),
    "not JSON": ("{", "does not describe a fleet"),
}


@pytest.mark.parametrize(("content", "message"), UNREADABLE.values(), ids=UNREADABLE)
def test_a_record_that_cannot_be_read_is_refused_and_kept(tmp_path, content, message):
    (tmp_path / "fleet.json").write_text(content)
    with pytest.raises(NavarchError, match=message):
        asyncio.run(take_down(tmp_path, purge=True))
    assert (tmp_path / "fleet.json").read_text() == content


@pytest.mark.parametrize("name", ["logs", "hub.kubeconfig", "member2.kubeconfig"])
def test_a_new_fleet_takes_over_nothing_that_is_there(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(NavarchError, match=f"holds {name}"):
        create_fleet(tmp_path, members=2, bare=False)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_purge_removes_a_folder_that_holds_only_the_fleet(tmp_path):
    create_fleet(tmp_path, members=1, bare=False).prepare()
    assert asyncio.run(take_down(tmp_path, purge=True))
    assert not tmp_path.exists()
    assert not asyncio.run(take_down(tmp_path, purge=True))


def test_purge_keeps_what_is_not_the_fleets(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes").touch()
    (tmp_path / "member2.kubeconfig").touch()
    create_fleet(tmp_path, members=1, bare=False)
    (tmp_path / "logs").symlink_to(tmp_path / "mine")
    asyncio.run(take_down(tmp_path, purge=True))
    assert {path.name for path in tmp_path.rglob("*")} == {"mine", "notes", "member2.kubeconfig"}


def test_purge_refuses_a_folder_that_is_not_a_fleets(tmp_path):
    (tmp_path / "logs").mkdir()
    with pytest.raises(NavarchError, match="not a fleet's folder"):
        asyncio.run(take_down(tmp_path, purge=True))
    assert (tmp_path / "logs").exists()


def test_one_command_at_a_time(tmp_path):
    create_fleet(tmp_path, members=0, bare=False)
    with locked(tmp_path), pytest.raises(NavarchError, match="another navarch command"):
        asyncio.run(take_down(tmp_path, purge=False))
    assert asyncio.run(take_down(tmp_path, purge=False))


def record(**fields):
    return Record(**{"version": 1, "members": 2, "bare": False, "ports": {}, **fields})


AGREEING = {
    "nothing asked": (record(bare=True, binaries="/a"), FleetOptions(), True),
    "the same again": (record(binaries="/a"), FleetOptions(members=2, binaries=Path("/a")), True),
    "other binaries for a stopped fleet": (record(), FleetOptions(binaries=Path("/b")), False),
}
CONFLICTING = {
    "more members": (FleetOptions(members=3), "--members 2"),
    "no members": (FleetOptions(members=0), "--members 2"),
    "agents": (FleetOptions(pull=1), "--pull 0"),
    "bare": (FleetOptions(bare=True), "without --bare"),
    "other binaries": (FleetOptions(binaries=Path("/b")), "running other binaries"),
}


@pytest.mark.parametrize(("remembered", "options", "is_running"), AGREEING.values(), ids=AGREEING)
def test_options_that_a_fleet_accepts(remembered, options, is_running):
    assert conflict(remembered, options, is_running=is_running) is None


@pytest.mark.parametrize(("options", "reason"), CONFLICTING.values(), ids=CONFLICTING)
def test_options_that_a_running_fleet_refuses(options, reason):
    assert reason in conflict(record(), options, is_running=True)
