"""The messages of the link. Within one version, a message may only gain trailing fields with defaults."""

import hashlib
from typing import TypeAlias

import msgspec
from msgspec.structs import replace

from navarch.api.delivery import Intent, Report
from navarch.api.epochs import EpochQuery, EpochReply
from navarch.api.kinds.clusters import ClusterStatus, SyncMode
from navarch.api.kinds.customizations import Customization
from navarch.api.webhooks.calls import WebhookCall, WebhookRef, WebhookResult
from navarch.objects.identity import GroupKind, Key


class _Message(msgspec.Struct, frozen=True, array_like=True, tag=True):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # Several hold Secrets.


class Hello(_Message, frozen=True):
    """The agent's first message."""

    cluster_id: str
    mode: SyncMode
    epochs: bool = False
    """In Pull mode the agent will send a Query first, if the hub takes them."""
    charts: bool = False
    """The agent installs HelmCharts."""
    webhooks: bool = False
    """The agent sends a WebhookQuery for each operation that an interpreter webhook answers."""


class Welcome(_Message, frozen=True):
    """The hub's reply to Hello."""

    hub_id: str
    mode: SyncMode
    known: tuple[bytes, ...] = ()
    """Fingerprints of the Status and Credentials that the hub has already."""
    epochs: bool = False
    """The hub takes Queries."""
    redial_seconds: float = 0
    """If this link ends, the agent waits a random part of this long before each dial."""


class Holding(_Message, frozen=True):
    """The agent has an intent or an InterpreterConfig with this fingerprint."""

    key: Key
    fingerprint: bytes


class Listening(_Message, frozen=True):
    """The agent has sent every Holding, and from now on writes only what this link asks for."""


class Want(_Message, frozen=True):
    """The hub sends an intent."""

    serial: int
    intent: Intent
    urgent: bool = False


class Confirm(_Message, frozen=True):
    """The hub repeats an intent that the agent holds, without sending it again."""

    serial: int
    key: Key
    heard: bytes = b""
    """The fingerprint of the report that the hub has already."""


class Forget(_Message, frozen=True):
    """The hub drops an intent or an InterpreterConfig. The copy is not touched."""

    key: Key


class InterpreterConfig(_Message, frozen=True, tag="Lesson"):
    """A custom kind's CRD, scripts and webhooks, from which the agent builds its interpreter."""

    group_kind: GroupKind
    definition: bytes = b""
    """JSON: as much of the CustomResourceDefinition as an interpreter reads."""
    customizations: tuple[Customization, ...] = ()
    webhooks: tuple[WebhookRef, ...] = ()

    @property
    def key(self) -> Key:
        """A key that no object can have, since its name is empty."""
        return Key(*self.group_kind, "", "")


class Answer(_Message, frozen=True):
    """The agent's report on a Want or a Confirm."""

    serial: int
    """The serial of that Want or Confirm."""
    report: Report


class Query(_Message, frozen=True):
    """The agent asks about its member's epoch. It sends no other Query until it has the Reply."""

    query: EpochQuery


class Reply(_Message, frozen=True):
    """The hub's reply to a Query."""

    reply: EpochReply
    error: str = ""
    """Why the hub could not answer."""


class ArchiveQuery(_Message, frozen=True):
    """The agent asks for a chart that one of its intents names. This ends the answer to any earlier one."""

    serial: int
    digest: str


class ArchivePart(_Message, frozen=True):
    """The next bytes of that archive. A part with none is the last."""

    serial: int
    data: bytes = b""
    error: str = ""


class WebhookQuery(_Message, frozen=True):
    """The agent asks the hub to call an interpreter webhook about one of its copies."""

    serial: int
    call: WebhookCall


class WebhookReply(_Message, frozen=True):
    """What came of that call."""

    serial: int
    result: WebhookResult


class Status(_Message, frozen=True):
    """The agent sends its cluster's status."""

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
    """Bytes of one tunnelled connection."""

    stream: int
    data: bytes


class Credit(_Message, frozen=True):
    """This many bytes were passed on, so as many more may be sent."""

    stream: int
    size: int


class Close(_Message, frozen=True):
    """One end has closed a tunnelled connection."""

    stream: int


StreamMessage: TypeAlias = Open | Data | Credit | Close
IntentMessage: TypeAlias = Want | Confirm | Forget | InterpreterConfig | Reply | ArchivePart | WebhookReply
"""What the hub sends to an agent's syncer."""
AgentMessage: TypeAlias = (
    Hello | Holding | Listening | Answer | Query | ArchiveQuery | WebhookQuery | Status | Credentials
)
Message: TypeAlias = Welcome | IntentMessage | AgentMessage | StreamMessage


def fingerprint(value: object) -> bytes:
    """A digest by which the two ends compare a value without sending it."""
    if isinstance(value, Intent) and value.manifest:
        # The order of a manifest's keys depends on whether the hub listed or watched its template.
        covered = bool(value.digest) and not value.handling.create_only  # Its digest spares the parsing.
        value = replace(value, manifest=b""), covered or msgspec.json.decode(value.manifest)
    elif isinstance(value, InterpreterConfig) and not value.webhooks:
        value = msgspec.to_builtins(value)[:-1]  # As an agent that lacks that field has it.
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).digest()[:8]
