"""Records in a CombinedStatus when each copy's status last changed, so that a restart changes no result."""

from collections.abc import Mapping
from datetime import datetime

import msgspec

from navarch.objects.clock import format_time
from navarch.objects.digests import digest
from navarch.objects.identity import Obj

RETURNED_AT = "navarch.io/returned-at"
"""Annotation on a CombinedStatus. When the hub first collected each cluster's present status."""


def dated_rows(statuses: Mapping[str, Obj], record: str, now: datetime) -> tuple[dict[str, Obj], str]:
    """The rows for a query, and the record as it should be now."""
    try:
        known = msgspec.json.decode(record, type=dict[str, tuple[str, datetime]])
    except ValueError:
        known = {}
    rows, dates = {}, {}
    for name, status in statuses.items():
        fingerprint = digest(status)
        seen, since = known.get(name, ("", now))
        updated = format_time(since if seen == fingerprint else now)
        rows[name], dates[name] = {"status": status, "updated": updated}, (fingerprint, updated)
    return rows, msgspec.json.encode(dates, order="sorted").decode()
