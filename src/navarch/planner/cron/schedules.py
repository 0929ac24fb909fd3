"""Finds the ticks of a cron schedule in a time zone.

cronsim does the calendar. It follows Debian's cron, so a rule for a fixed time runs once on the days when
clocks change. Where Kubernetes reads a field otherwise, the field is rewritten to mean what it does there.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import lru_cache

from navarch.api.autoscaling.cron_syntax import DESCRIPTORS
from navarch.errors import NavarchError

_EVERY_DAY = re.compile(r"[*?](/0?1)?")


class ScheduleError(NavarchError):
    """A schedule or its time zone cannot be used."""


@dataclass(frozen=True)
class CronSchedule:
    """A schedule in its time zone. All times are in UTC."""

    text: str
    zone: str = ""

    def __str__(self) -> str:
        return f"{' '.join(self.text.split())} in {self.zone or 'UTC'}"

    def after(self, moment: datetime) -> datetime:
        """The first tick that is later than the moment. Raises ScheduleError."""
        return _first_after(self, moment)

    def latest(self, first: datetime, now: datetime) -> datetime:
        """The last tick up to now, given one that is due. It bisects, so a long outage costs little."""
        latest, limit = first, now
        while (following := self.after(latest)) <= limit:
            middle = (following + (limit - following) / 2).replace(microsecond=0)
            if (later := self.after(middle)) <= limit:
                latest = later
            else:
                latest, limit = following, middle
        return latest


@lru_cache(maxsize=1024)
def _first_after(schedule: CronSchedule, moment: datetime) -> datetime:
    from cronsim import CronSim, CronSimError  # A hub with no schedule does not load it.

    try:
        for tick in CronSim(_five_fields(schedule.text), moment.astimezone(_zone(schedule.zone))):
            # In the hour that is repeated in autumn, cronsim can offer a tick of its first pass.
            if (exact := tick.astimezone(UTC)) > moment:
                return exact
    except CronSimError as error:
        raise ScheduleError(f"the schedule {schedule.text!r} is not valid: {str(error).lower()}") from None
    raise ScheduleError(f"the schedule {schedule.text!r} never comes due")


def _zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name) if name else UTC
    except (KeyError, ValueError, OSError):
        raise ScheduleError(f"the hub does not know the time zone {name!r}") from None


def _five_fields(text: str) -> str:
    fields = DESCRIPTORS.get(text.strip(), text).split()
    if len(fields) != 5:
        raise ScheduleError(f"the schedule {text!r} does not have five fields")
    minute, hour, day, month, weekday = fields
    # Counted up to 7, a step from Monday would reach Sunday.
    weekday = re.sub(r"(?<![^,])(0?[0-6]|[A-Za-z]+)/", r"\1-6/", weekday)
    return " ".join((minute, hour, _days(day, "1-31"), month, _days(weekday, "0-6")))


def _days(field: str, whole_range: str) -> str:
    """A day matches either day field, unless one allows every day. To Debian, `*/2` would count as such."""
    if any(map(_EVERY_DAY.fullmatch, field.split(","))):
        return "*"
    return re.sub(r"[*?]", whole_range, field)
