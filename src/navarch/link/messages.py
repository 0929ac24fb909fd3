"""What the two ends of a link say. A message may gain trailing fields with defaults within one version."""

import hashlib
from typing import TypeAlias

import msgspec
from msgspec.structs import replace

from navarch.api.delivery import Intent, Report
from navarch.api.epochs import EpochQuery, EpochReply
from navarch.api.kinds.clusters import ClusterStatus, SyncMode
from navarch.api.kinds.customizations import Customization
from navarch.objects.identity import GroupKind, Key


class _Message(msgspec.Struct, frozen=True, array_like=True, tag=True):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # Several hold Secrets.


class Hello(_Message, frozen=True):
    """The agent's first word."""

    cluster_id: str
    mode: SyncMode
    epochs: bool = False
    """In Pull mode the agent will send a Query first, if the hub takes them."""


class Welcome(_Message, frozen=True):
    hub_id: str
    mode: SyncMode
    known: tuple[bytes, ...] = ()
    """Stamps of the Status and Credentials that the hub has already."""
    epochs: bool = False
    """The hub takes Queries."""


class Holding(_Message, frozen=True):
    """The agent has an intent or a lesson with this stamp."""

    key: Key
    fingerprint: bytes


class Listening(_Message, frozen=True):
    """The agent has listed its holdings, and from now on writes only what this link asks for."""


class Want(_Message, frozen=True):
    serial: int
    intent: Intent
    urgent: bool = False


class Confirm(_Message, frozen=True):
    """A Want for the intent that the agent holds."""

    serial: int
    key: Key
    heard: bytes = b""
    """The stamp of the report that the hub has already."""


class Forget(_Message, frozen=True):
    """Drop an intent or a lesson. The copy is not touched."""

    key: Key


class InterpreterConfig(_Message, frozen=True, tag="Lesson"):
    """What the hub knows of a kind, beyond what is built in."""

    group_kind: GroupKind
    definition: bytes = b""
    """JSON: as much of the CustomResourceDefinition as an interpreter reads."""
    customizations: tuple[Customization, ...] = ()

    @property
    def key(self) -> Key:
        """No object's, since it has no name."""
        return Key(*self.group_kind, "", "")


class Answer(_Message, frozen=True):
    serial: int
    """That of the Want or Confirm that it answers."""
    report: Report


class Query(_Message, frozen=True):
    """The agent asks about its member's epoch. It sends no other Query until it has the Reply."""

    query: EpochQuery


class Reply(_Message, frozen=True):
    reply: EpochReply
    error: str = ""
    """Why the hub could not answer."""


class Status(_Message, frozen=True):
    status: ClusterStatus


class Credentials(_Message, frozen=True):
    """What `--report-secrets` uploads. An empty token withdraws the earlier one."""

    token: str = ""
    impersonator_token: str = ""
    ca: bytes = b""
    endpoint: str = ""


class Open(_Message, frozen=True):
    """The hub starts a connection through the tunnel."""

    stream: int


class Data(_Message, frozen=True):
    stream: int
    data: bytes


class Credit(_Message, frozen=True):
    """This many bytes were passed on, so as many more may be sent."""

    stream: int
    size: int


class Close(_Message, frozen=True):
    stream: int


StreamMessage: TypeAlias = Open | Data | Credit | Close
IntentMessage: TypeAlias = Want | Confirm | Forget | InterpreterConfig | Reply
"""What the hub sends to an agent's syncer."""
AgentMessage: TypeAlias = Hello | Holding | Listening | Answer | Query | Status | Credentials
Message: TypeAlias = Welcome | IntentMessage | AgentMessage | StreamMessage


def fingerprint(value: object) -> bytes:
    """A digest by which the two ends compare a value without sending it."""
    if isinstance(value, Intent) and value.manifest:
        # The order of a manifest's keys depends on whether the hub listed or watched its template.
        covered = bool(value.digest) and not value.handling.create_only  # Its digest spares the parsing.
        value = replace(value, manifest=b""), covered or msgspec.json.decode(value.manifest)
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).digest()[:8]
