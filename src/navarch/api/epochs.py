"""Epochs, which show whether a hub or a member has gone back in time.

The hub stores a new epoch after its intents change, and a member records that epoch before its copies change.
So a member with an epoch that the hub's store lacks has copies from a time that the hub has forgotten.
"""

from msgspec import Struct

from navarch.objects.identity import Key

_MAX_TERMS = 64


class Epoch(Struct, frozen=True, array_like=True):
    """One step in the hub's history."""

    term: str
    """Random for each leader. A restored hub counts the same numbers again, but in another term."""
    number: int
    issued_at: float
    """Unix time, by the hub's clock."""


class History(Struct, frozen=True, rename="camel"):
    """The epochs that a hub has issued."""

    terms: tuple[Epoch, ...] = ()
    """The last epoch of each recent term, oldest first."""
    pruned_at: float = 0
    """Epochs up to this time are too old to be listed, and are taken for the hub's own."""

    @property
    def latest(self) -> Epoch | None:
        return self.terms[-1] if self.terms else None

    def includes(self, epoch: Epoch | None) -> bool:
        if epoch is None or epoch.issued_at <= self.pruned_at:
            return True
        return any(last.term == epoch.term and epoch.number <= last.number for last in self.terms)

    def advanced(self, term: str, now: float) -> "History":
        epoch = Epoch(term, self.latest.number + 1 if self.latest else 1, now)
        terms = (*(last for last in self.terms if last.term != term), epoch)
        pruned = (last.issued_at for last in terms[:-_MAX_TERMS])
        return History(terms[-_MAX_TERMS:], max((self.pruned_at, *pruned)))


class NewerCopy(Struct, frozen=True, array_like=True):
    """A copy of a later generation than its intent. A rollback does that on purpose, so the hub decides."""

    key: Key
    template_uid: str
    generation: int
    written_at: float
    """Unix time, by the member's clock."""
    is_claimed: bool = False
    """It has a propagation policy's marks, which its template may not have got yet."""


class EpochQuery(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a member's syncer asks before it changes copies. A hub in restore mode does not answer."""

    recorded: Epoch | None = None
    advance: bool = False
    """Ask for an epoch that is later than every intent so far."""
    newer: tuple[NewerCopy, ...] = ()
    missing: tuple[Key, ...] = ()
    """Copies that were deleted on the member, and must not be made again if their template is gone too."""


class EpochReply(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The hub's permission to change copies."""

    epoch: Epoch | None = None
    """The epoch that the member must record first."""
    unwanted: tuple[Key, ...] = ()
    """The missing copies that must not be made again."""
