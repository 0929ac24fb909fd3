"""One machine serves the tests of both charts, which run in order. Those of Services have three."""

from contextlib import contextmanager

import pytest

from tests.node.images import obstacle
from tests.node.network import routed_clusters
from tests.node.rig import started_rig

_running = []


@pytest.fixture(scope="session", autouse=True)
def _host():
    if reason := obstacle():
        pytest.exit(reason, returncode=1)


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    with started_rig(tmp_path_factory.mktemp("rig")) as started, _described(started.cluster):
        yield started


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with routed_clusters(tmp_path_factory.mktemp("net")) as started, _described(*started.clusters.values()):
        yield started


@contextmanager
def _described(*clusters):
    _running.extend(clusters)
    yield
    _running.clear()


def pytest_collection_modifyitems(items):
    """The three machines are gone before the one starts, which stays to the end."""
    items.sort(key=lambda item: "network" not in item.fixturenames)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A failure shows the clusters' pods and warnings, as the machines are gone when it is read."""
    report = yield
    if report.failed:
        report.sections += [("a cluster", cluster.describe()) for cluster in _running]
    return report
