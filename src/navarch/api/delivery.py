"""Intents and reports: what the hub asks of a member's syncer, and what the syncer answers."""

from enum import StrEnum
from typing import Any

from msgspec import Struct, field

from navarch.api import marks
from navarch.api.kinds.copies import Blockage, Cause, Health
from navarch.objects.identity import Key
from navarch.objects.pointers import Path

CONFLICT = "conflict: "
"""How the error begins when something else on the member has the name of a copy."""
OTHER_HUB = f"{CONFLICT}the object on the member belongs to hub "
"""Prefix of a report's error when another hub has a copy of the same name."""
KARMADAS = f"{CONFLICT}the object is Karmada's"
"""Prefix of a report's error while Karmada still manages the member."""


class Action(StrEnum):
    """What an intent asks for."""

    APPLY = "apply"
    HOLD = "hold"
    """Watch what is there, and neither update nor repair it."""
    REMOVE = "remove"
    RELEASE = "release"
    """Leave the copy in place, unmanaged."""


class DriftMode(StrEnum):
    """What the syncer does about changes that are made on a member."""

    REPAIR = "repair"
    REPORT = "report"
    IGNORE = "ignore"


PER_CLUSTER_STATUS, RECREATE = "per-cluster", "recreate"
ANNOTATION_CHOICES: dict[str, tuple[str, ...]] = {
    marks.DRIFT: tuple(DriftMode),
    marks.STATUS_MODE: ("sum", PER_CLUSTER_STATUS),
    marks.ON_IMMUTABLE_CHANGE: ("fail", RECREATE),
    marks.RETAIN_DATA: ("true", "false"),
}
"""The values that each of these annotations may have. The first is the default."""


class Handling(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How the syncer treats a copy once it is on the member."""

    drift: DriftMode = DriftMode.REPAIR
    member_fields: tuple[Path, ...] = ()
    """Fields that are set at creation, and left to the member afterwards."""
    preserved: bool = False
    """The copy outlives its template, so it is re-created only while the template is known to exist."""
    adopt: bool = False
    """Take over an object of the same name that no hub owns."""
    recreate: bool = False
    """Delete and create the copy if an edit changes an immutable field."""
    create: bool = True
    """False for work that has finished and must not run again."""
    create_only: bool = False
    """Once the copy exists, change nothing in it but the hub's own marks."""
    whole_status: bool = False
    """Report the copy's entire status, not just what its interpreter reflects."""
    keep_data: bool = False
    """Delete no claim or volume that has been bound, nor the claims of a StatefulSet."""
    delete_claims: bool = False
    """Also delete the claims that were kept when this StatefulSet was removed."""
    foreground: bool = False
    """Confirm a removal only when the copy's pods are gone too."""


class RoleLimit(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The most that a RoleBinding may grant on a member: what the role that it names grants on the hub."""

    rules: bytes | None = None
    """That role's rules, as JSON. None if the hub has nothing to compare the member's role with."""
    uid: str = ""
    """That role's UID, by which its own copy is known. Empty if the hub has no such role."""


class Drop(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How much an edit of a HelmChart takes out of one release."""

    digest: str
    """The digest of the edited copy."""
    objects: int
    workloads: int = 0
    """Those of the objects that run pods."""
    keep: bool = False
    """In an intent: the objects are to stay, unmanaged."""

    def covers(self, other: "Drop") -> bool:
        is_within = other.objects <= self.objects and other.workloads <= self.workloads
        return other.digest == self.digest and (is_within or self.keep)


class Intent(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The desired state of one object on one member."""

    key: Key
    action: Action
    manifest: bytes = b""
    """The copy as JSON. Clusters that get the same copy share these bytes."""
    api_version: str = ""
    digest: str = ""
    handling: Handling = Handling()
    new_hub_id: str = field(default="", name="heir")
    """The id of the hub that takes over a released copy."""
    unjoining: bool = False
    """The copy is released because its cluster leaves, and is the hub's again if the cluster returns."""
    role_limit: RoleLimit | None = None
    """Set for a RoleBinding, unless an admin is known to have written it."""
    may_drop: Drop | None = None
    """What the deletion brake lets this edit take out of a release. Without it, nothing."""

    def __repr__(self) -> str:
        return f"<{self.action} {self.key}>"  # The manifest may be a Secret's.


class Report(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A syncer's result for one intent."""

    key: Key
    action: Action
    """The action of the intent that this answers."""
    digest: str = ""
    """The digest that the copy carries. Empty if the member has no copy, or with `lacks_digest`."""
    lacks_digest: bool = False
    """The member has the copy without a digest, as after a rejoin or a handover."""
    error: str = ""
    """Why the intent is not met."""
    lacks_namespace: bool = False
    """The error is only that its namespace has yet to arrive."""
    status_error: str = ""
    """Why the copy's status and health could not be read."""
    drift: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    """The fields that were sent, and that the member did not store."""
    status: dict[str, Any] | None = None
    generation: int = 0
    """The copy's metadata.generation. Reported only with a whole status."""
    health: Health = "Unknown"
    progressing: bool = False
    """The copy is unhealthy only because it is starting or rolling out."""
    causes: tuple[Cause, ...] = ()
    """Why the copy is failing, whatever its health, or what it waits for while it is progressing."""
    blockage: Blockage | None = None
    """Set while some of its pods fit no node, or a quota refuses them."""
    wanted: int | None = None
    """The replicas or completions that the copy asks for."""
    finished: bool = False
    bound: bool = False
    """The copy was not removed, since it is a claim or volume that has been bound."""
    created: bool = False
    """The intent lets the hub adopt an object, but this copy is one that it made."""
    can_keep_claims: bool = False
    """This syncer can remove the StatefulSet without its claims. One from before `keep_data` cannot."""
    claims: tuple[str, ...] | None = None
    """The bound claims that a removed StatefulSet has left, if it was to keep them."""
    drop: Drop | None = None
    """Helm is not run, since it would take this out of the release, and the intent allows less."""

    @property
    def has_copy(self) -> bool:
        return bool(self.digest or self.lacks_digest or self.status) or self.health != "Unknown"

    @property
    def departed(self) -> bool:
        """Whether this confirms that the hub has nothing of the object left on the member."""
        return self.action in (Action.REMOVE, Action.RELEASE) and not self.error
