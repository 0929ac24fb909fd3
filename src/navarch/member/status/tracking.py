"""What a syncer keeps for each intent."""

import time
from dataclasses import dataclass, field

from navarch.api.delivery import Action, Intent, Report
from navarch.member.copies import CopyMemory
from navarch.member.recreations import Recreations
from navarch.member.watches import CachedCopy


@dataclass(slots=True)
class Tracked:
    """The latest intent for one object, the last report on it, and what has been learned on the way."""

    intent: Intent
    memory: CopyMemory = field(default_factory=CopyMemory)
    report: Report | None = None
    last_copy: CachedCopy | None = None
    """The copy as it was when it vanished."""
    failures: int = 0
    answered: bool = False
    suspended: bool = False
    from_checkpoint: bool = False
    """The intent may be older than the copy."""
    applied_digest: str = ""
    """The digest that this syncer last found on the copy, or gave it."""
    ticket: int = 0
    """The epoch guard's ticket when the intent came."""
    recreations: Recreations = field(default_factory=Recreations)
    paid_at: float = 0
    """The state of `pace`."""
    created_at: float = field(default_factory=time.monotonic)

    def take(self, intent: Intent, ticket: int, *, from_checkpoint: bool) -> None:
        """Makes this the latest intent, and drops what held only for the one before."""
        if intent.action is not self.intent.action:
            self.report = self.last_copy = None
        if intent.action in (Action.REMOVE, Action.RELEASE):
            self.applied_digest = ""  # To make the copy after this is no repair.
        if intent.digest != self.intent.digest:
            self.recreations, self.paid_at = Recreations(), 0
        self.intent, self.from_checkpoint, self.ticket = intent, from_checkpoint, ticket
        self.answered = self.suspended = False
