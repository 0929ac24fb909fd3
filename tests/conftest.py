import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

# Loaded here because the process that prints a parallel run's summary reads no deeper conftest.
pytest_plugins = ["tests.support.browser"]

collect_ignore = ["node"]  # It needs a virtual machine, and runs only when named: `make test-node`.

# The same examples on every run, and no verdict that depends on the machine's load.
settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=100, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("quick")

# Dozens of Go servers share a few cores. These keep them from spending those on idle threads and garbage.
os.environ.setdefault("GOMAXPROCS", "1")
os.environ.setdefault("GOGC", "300")

_TESTS = Path(__file__).parent
_SECOND_FLEET = {"planner", "preview", "tenants", "web"}
"""These folders' tests share a fleet of their own. On one worker, all together would take too long."""
_SHARED_GROUPS = ("fleet", "second-fleet", "api_server")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share servers run on one worker, in order, so that each server is started once."""
    for item in items:
        shared = [
            fixture
            for fixture in ("fleet", "api_server")
            if fixture in item.fixturenames and not hasattr(item.module, fixture)
        ]
        group = shared[0] if shared else item.module.__name__
        is_second = group == "fleet" and not _SECOND_FLEET.isdisjoint(item.path.relative_to(_TESTS).parts)
        item.add_marker(pytest.mark.xdist_group("second-fleet" if is_second else group))


def pytest_runtest_teardown(item, nextitem):
    """A worker stops the shared servers after their last test. Idle, a fleet takes a tenth of a core."""
    is_worker = hasattr(item.config, "workerinput")
    if is_worker and nextitem and _group(item) != _group(nextitem) and _group(item) in _SHARED_GROUPS:
        item.session._setupstate.teardown_exact(None)  # As after the last test. pytest has no public way.


def _group(item):
    return item.get_closest_marker("xdist_group").args[0]
