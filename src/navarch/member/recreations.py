"""The back-off for a copy that something on the member keeps deleting. Pure."""

import math
from dataclasses import dataclass

KEEPS_DELETING = (
    "something on the member keeps deleting the copy, so it is made again less and less often; "
    "stop what deletes it, or take the template off this cluster"
)
_BACKOFF_THRESHOLD = 5
_MAX_WAIT_SECONDS = 30.0
_REPORT_SECONDS = 10.0
_FORGET_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class Recreations:
    """How often one form of a copy was made again, with under a minute between each two."""

    count: int = 0
    last_at: float = -math.inf

    def after_one_at(self, now: float) -> "Recreations":
        return Recreations(1 if now - self.last_at > _FORGET_SECONDS else self.count + 1, now)

    def seconds_to_wait(self, now: float) -> float:
        """How long until the copy may be made again."""
        if self.count < _BACKOFF_THRESHOLD:
            return 0
        wait = min(2.0 ** min(self.count - _BACKOFF_THRESHOLD, 10), _MAX_WAIT_SECONDS)
        return max(0, self.last_at + wait - now)

    def seconds_to_report(self, now: float) -> float:
        """How long until a copy that is there has lasted enough to count as applied."""
        return max(0, self.last_at + _REPORT_SECONDS - now) if self.count > _BACKOFF_THRESHOLD else 0
