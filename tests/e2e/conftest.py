"""Servers that all tests share. Leave them running, and keep to a namespace or names of your own."""

import os
from pathlib import Path

import pytest

from tests.support.fleets import LocalFleet, control_planes, local_fleet
from tests.support.namespaces import new_namespace


@pytest.fixture(scope="session")
def api_server(tmp_path_factory):
    """An API server that is set up as a hub's is, with no Navarch process."""
    with control_planes(tmp_path_factory.mktemp("api-server")) as planes:
        yield planes.hub


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """A hub and three members, the last with an agent. NAVARCH_TEST_FLEET names a running one instead."""
    if folder := os.environ.get("NAVARCH_TEST_FLEET"):
        yield LocalFleet(Path(folder).resolve())
    else:
        with local_fleet(
            tmp_path_factory.mktemp("fleet"), "--pull", 1, "--hub-arg=--deschedule-after=2"
        ) as started:
            yield started


@pytest.fixture(scope="session")
def hub(fleet):
    return fleet.hub


@pytest.fixture(scope="session")
def members(fleet):
    return fleet.members


@pytest.fixture
def namespace(hub, members):
    """The name of a new namespace that has reached every member."""
    with new_namespace(hub, members, "test") as name:
        yield name
