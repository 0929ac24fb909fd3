"""Time as Kubernetes stores it: UTC, in whole seconds."""

from datetime import UTC, datetime


def utc_now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def full_seconds(seconds: int) -> int:
    """How long to wait by this clock so that at least `seconds` really pass.

    A stored start is rounded down, so it may be up to a second earlier than what it records.
    """
    return seconds + 1 if seconds > 0 else 0


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
