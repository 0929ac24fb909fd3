"""Waiting on conditions. A probe that trips over a missing object or field has not seen its value yet."""

import time

TIMEOUT_SECONDS = 60
POLL_SECONDS = 0.05


def eventually(probe, what="a true value", *, seconds=TIMEOUT_SECONDS):
    """The probe's first true value."""
    __tracebackhide__ = True
    return _poll(probe, bool, what, seconds)


def becomes(probe, expected, *, seconds=TIMEOUT_SECONDS):
    __tracebackhide__ = True
    _poll(probe, lambda value: value == expected, repr(expected), seconds)


def stays(probe, expected, *, seconds=1.5):
    """For showing that nothing happens. Where a later event can prove that, wait for it instead."""
    __tracebackhide__ = True
    for _ in _ticks(seconds):
        assert probe() == expected


def _poll(probe, accept, what, seconds):
    __tracebackhide__ = True
    for _ in _ticks(seconds):
        try:
            seen = probe()
        except (LookupError, TypeError) as missing:
            seen = missing
        else:
            if accept(seen):
                return seen
    raise AssertionError(f"waited {seconds} s for {what}, and last saw {seen!r}")


def _ticks(seconds):
    end = time.monotonic() + seconds
    yield
    while time.monotonic() < end:
        time.sleep(POLL_SECONDS)
        yield
