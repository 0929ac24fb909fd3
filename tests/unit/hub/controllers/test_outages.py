import pytest

from navarch.hub.controllers.cluster.controller import Outages

CASES = {
    "one short outage never shows": ([range(10, 24)], []),
    "one long outage shows after the threshold, and ends at once": ([range(10, 40)], [25, 40]),
    "short outages far apart do not add up": ([range(10, 20), range(70, 80), range(130, 140)], []),
    "a short outage soon after a long one does not show": ([range(10, 40), range(42, 50)], [25, 40]),
    # Of a stop of 14 s in every 16, the probes see the last 6.
    "outages that come again and again show as one, until the member has been steady": (
        [range(start, start + 6) for start in range(10, 100, 16)],
        [29, 111],
    ),
}


@pytest.mark.parametrize(("failures", "expected"), CASES.values(), ids=CASES)
def test_when_ready_changes(failures, expected):
    outages, ready, changes = Outages(15), True, []
    for now in range(200):
        failing = any(now in failure for failure in failures)
        outages.note(now, failing=failing, timed_out=True)
        if failing == ready and not outages.seconds_until_shown(now, ready=ready):
            ready = not failing
            changes.append(now)
    assert changes == expected
