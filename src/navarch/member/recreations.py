"""The back-off for a copy that something on the member keeps deleting. Pure."""

import math
from dataclasses import dataclass

KEEPS_DELETING = (
    "something on the member keeps deleting the copy, so it is made again less and less often; "
    "stop what deletes it, or take the template off this cluster"
)
_FREE_RECREATIONS = 5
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
        """Until the copy may be made again."""
        if self.count < _FREE_RECREATIONS:
            return 0
        wait = min(2.0 ** min(self.count - _FREE_RECREATIONS, 10), _MAX_WAIT_SECONDS)
        return max(0, self.last_at + wait - now)

    def seconds_to_report(self, now: float) -> float:
        """Until a copy that is there has lasted long enough to count as applied."""
        return max(0, self.last_at + _REPORT_SECONDS - now) if self.count > _FREE_RECREATIONS else 0
