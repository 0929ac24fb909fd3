from types import SimpleNamespace

import pytest

from navarch.hub.connections import reconnects
from navarch.hub.connections.reconnects import Reconnects


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(reconnects, "time", clock)
    return clock


@pytest.mark.parametrize(("agents", "spread"), [(3, 0.015), (1000, 5), (9000, 10)])
def test_agents_return_over_a_time_that_grows_with_the_fleet(agents, spread):
    assert Reconnects(range(agents)).spread_seconds == pytest.approx(spread)


@pytest.mark.parametrize(("lost", "grace"), [(["a"], 0.03), (["a"] * 2000, 0.03), (range(2000), 60)])
def test_the_grace_grows_with_the_links_that_were_lost_together(clock, lost, grace):
    returning = Reconnects(range(2000))
    for cluster in lost:
        returning.note_lost(str(cluster))
    assert returning.grace_seconds == pytest.approx(grace)
    clock.now += 61
    returning.note_lost("a")
    assert returning.grace_seconds == pytest.approx(0.03)
