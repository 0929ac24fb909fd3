import re
from datetime import datetime, timedelta
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from navarch.api.autoscaling.cron_syntax import _descending_ranges
from navarch.errors import NavarchError
from navarch.objects.identity import clone
from navarch.planner.cron.schedules import CronSchedule, ScheduleError
from navarch.simulator.apiserver.validation import validated
from tests.support import cron_cases as cases

BERLIN = "Europe/Berlin"  # In 2030 its clocks change at 01:00 UTC on 31 March and 27 October.


def at(text):
    return datetime.fromisoformat(f"2030-{text}Z")


TICKS = {
    "a tick is not after itself": ("0 8 * * *", "", "01-01T08:00", ["01-02T08:00"]),
    "in a zone": ("0 8 * * *", "Asia/Kolkata", "01-01T00:00", ["01-01T02:30"]),
    "@hourly": ("@hourly", "Asia/Kolkata", "01-01T00:00", ["01-01T00:30", "01-01T01:30"]),
    "@weekly is on Sundays": ("@weekly", "", "01-01T00:00", ["01-06T00:00"]),
    "@monthly": ("@monthly", "", "01-01T00:00", ["02-01T00:00"]),
    "either day field is enough": ("0 0 9 * MON", "", "01-01T00:00", ["01-07T00:00", "01-09T00:00"]),
    "also with a step": ("0 0 */10 * MON", "", "01-01T00:00", ["01-07T00:00", "01-11T00:00"]),
    "unless one allows every day": ("0 0 ? * MON", "", "01-01T00:00", ["01-07T00:00", "01-14T00:00"]),
    "in a list too": ("0 0 2,* * MON", "", "01-01T00:00", ["01-07T00:00"]),
    "7 is Sunday": ("0 0 * * 6-7", "", "01-01T00:00", ["01-05T00:00", "01-06T00:00", "01-12T00:00"]),
    "a step ends on Saturday": ("0 0 * * mon/2", "", "01-03T00:00", ["01-04T00:00", "01-07T00:00"]),
    "a skipped time runs when the gap ends": (
        "30 2 * * *",
        BERLIN,
        "03-30T12:00",
        ["03-31T01:00", "04-01T00:30"],
    ),
    "two skipped times run once": ("0,30 2 * * *", BERLIN, "03-30T12:00", ["03-31T01:00", "04-01T00:00"]),
    "a repeated time runs once": ("30 2 * * *", BERLIN, "10-26T12:00", ["10-27T00:30", "10-28T01:30"]),
    "even if asked in the second pass": ("30 2 * * *", BERLIN, "10-27T01:10", ["10-28T01:30"]),
    "an hourly one runs in both": (
        "@hourly",
        BERLIN,
        "10-26T23:30",
        ["10-27T00:00", "10-27T01:00", "10-27T02:00"],
    ),
    "a skipped midnight": ("@daily", "America/Havana", "03-09T12:00", ["03-10T05:00", "03-11T04:00"]),
}


@pytest.mark.parametrize(("text", "zone", "start", "expected"), TICKS.values(), ids=TICKS)
def test_ticks(text, zone, start, expected):
    moment = at(start)
    for tick in expected:
        assert (moment := CronSchedule(text, zone).after(moment)) == at(tick)


@given(
    st.sampled_from(["*/20 * * * *", "30 2 * * *", "0,30 1-3 * * *", "*/7 2 * * SUN"]),
    st.sampled_from(["03-30T00:00", "10-26T00:00"]),
    st.integers(0, 2 * 86400),
)
def test_the_latest_tick_is_the_one_that_counting_would_reach(text, start, seconds):
    schedule = CronSchedule(text, BERLIN)
    first = last = schedule.after(at(start))
    now = first + timedelta(seconds=seconds)
    while schedule.after(last) <= now:
        last = schedule.after(last)
    assert schedule.latest(first, now) == last


def test_a_year_of_missed_ticks_is_not_counted():
    assert CronSchedule("* * * 1-11 *").latest(at("01-01T00:00"), at("12-24T00:00")) == at("11-30T23:59")


@pytest.mark.parametrize(
    ("text", "zone", "words"),
    [
        ("0 0 30,31 2 *", "", "day-of-month"),
        ("0 0 * * FRI-1", "", "day-of-week"),
        ("0 0 8 * * *", "", "five fields"),
        ("@daily", "Mars/Olympus", "time zone 'Mars/Olympus'"),
        ("@daily", "America", "time zone"),
    ],
)
def test_what_admission_may_miss_is_explained(text, zone, words):
    with pytest.raises(ScheduleError, match=words):
        CronSchedule(text, zone).after(at("01-01T00:00"))


@pytest.mark.parametrize("text", cases.SCHEDULES)
def test_what_admission_accepts_can_run(text):
    assert CronSchedule(text).after(at("01-01T00:00")) > at("01-01T00:00")


def test_exactly_the_descending_ranges_are_refused():
    pattern = re.compile(_descending_ranges())
    for first, last, form in product(range(60), range(60), ("{}-{} *", "1,{:02}-{:02}/5")):
        assert bool(pattern.search(form.format(first, last))) == (first > last)


@pytest.mark.parametrize("manifest", cases.ACCEPTED.values(), ids=cases.ACCEPTED)
def test_accepted_offline(manifest):
    assert validated(clone(manifest), None)["spec"]["rules"][0]["successfulHistoryLimit"]


@pytest.mark.parametrize(("manifest", "field", "words"), cases.REFUSED.values(), ids=cases.REFUSED)
def test_refused_offline(manifest, field, words):
    with pytest.raises(NavarchError) as refusal:
        validated(clone(manifest), None)
    assert field in str(refusal.value)
    assert words in str(refusal.value)
