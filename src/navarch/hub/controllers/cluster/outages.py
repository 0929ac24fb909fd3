"""Decides when a member's failures make it not Ready, and when it is Ready again. Pure."""

from dataclasses import dataclass

from navarch.member.prober import PROBE_TIMEOUT

_RECOVERY_RATE = 1 / 3
"""Seconds of failure that one second of success makes up for."""


@dataclass
class Outages:
    """Adds up one member's failures, so that a short success between long outages does not hide them."""

    threshold: float
    _failing: bool = False
    _since: float = 0.0
    _earlier: float = 0.0
    """Seconds of failure before `_since` that success has not made up for."""
    _unseen: float = 0.0
    _repeated: bool = False

    def note(self, now: float, *, failing: bool, timed_out: bool = False) -> None:
        """Records a probe. One that `timed_out` shows an outage only some seconds after it began."""
        if failing == self._failing:
            return
        seconds = self._seconds_failed(now)
        if failing:
            self._repeated, self._unseen = seconds > 0, PROBE_TIMEOUT if timed_out else 0
            self._earlier = seconds + (self._unseen if self._repeated else 0)
        elif self._repeated:
            self._earlier = min(seconds, self.threshold)
        else:  # One outage that has been shown as such is over and done with.
            self._earlier = 0 if seconds >= self.threshold else min(seconds + self._unseen, self.threshold)
        self._failing, self._since = failing, now

    def seconds_until_shown(self, now: float, *, ready: bool) -> float:
        """How long a Cluster that is `ready`, or is not, stays so before the latest finding is written."""
        if self._failing and ready:
            return max(0, self.threshold - self._seconds_failed(now))
        if not self._failing and not ready and self._repeated and self._earlier >= self.threshold:
            return max(0, self._since + self.threshold - now)
        return 0

    def _seconds_failed(self, now: float) -> float:
        passed = now - self._since
        return self._earlier + passed if self._failing else max(0, self._earlier - passed * _RECOVERY_RATE)
