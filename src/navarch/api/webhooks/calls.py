"""What a program knows of a webhook, and how it has one called. Only the hub needs the address."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from navarch.api.model import Metadata
from navarch.api.webhooks.configuration import WebhookClientConfig, WebhookConfiguration, WebhookRule
from navarch.errors import NavarchError
from navarch.objects.digests import digest
from navarch.objects.identity import GroupKind, Key

MEMBER_OPERATIONS = ("Retain", "InterpretStatus", "InterpretHealth")
"""Those that a syncer runs, and so the only ones that an agent may have the hub call."""
MAX_CALL_BYTES, MAX_RESPONSE_BYTES = 6 * 2**20, 4 * 2**20
INTERPRETER_PROXY = "interpreters/proxy"
"""The gateway's resource through which a command has the hub make a call."""


class WebhookRef(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A webhook's name and rules, without its address."""

    name: str
    rules: tuple[WebhookRule, ...]
    target: str = ""
    """A digest of its address and CA. Empty for whoever may not see those."""
    edition: str = ""
    """Changes with every edit of its configuration, which so discards the cached answers."""

    def rule_for(self, operation: str, api_version: str, kind: str) -> WebhookRule | None:
        group_kind = GroupKind.of(api_version, kind)
        fitting = (rule for rule in self.rules if rule.covers_operation(operation))
        return next((r for r in fitting if r.covers_kind(group_kind) and r.covers_version(api_version)), None)

    def covers_kind(self, group_kind: GroupKind) -> bool:
        return any(rule.covers_kind(group_kind) for rule in self.rules)

    def for_agents(self, group_kind: GroupKind) -> "WebhookRef":
        """Only what a syncer needs for one kind. It reports whole statuses for AggregateStatus to read."""
        needed = *MEMBER_OPERATIONS, "AggregateStatus"
        rules = (
            replace(rule, api_groups=(group_kind.group,), kinds=(group_kind.kind,))
            for rule in self.rules
            if rule.covers_kind(group_kind) and any(map(rule.covers_operation, needed))
        )
        return replace(self, rules=tuple(rules), target="")


def refs_of(configurations: Iterable[WebhookConfiguration]) -> list[WebhookRef]:
    return [
        WebhookRef(
            name=name,
            rules=webhook.rule_list,
            target="" if webhook.client_config == WebhookClientConfig() else digest(webhook.client_config),
            edition=_edition(configuration.metadata),
        )
        for configuration in configurations
        for name, webhook in configuration.by_name().items()
    ]


def _edition(metadata: Metadata) -> str:
    """Not the resourceVersion, which the hub's own status writes change."""
    return digest((metadata.uid, metadata.generation, metadata.annotations))


class WebhookArguments(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """The fields of a request that depend on the object."""

    object: dict[str, Any]
    observed_object: dict[str, Any] | None = None
    replicas: int = 0
    aggregated_status: list[dict[str, Any]] | None = None


class WebhookCall(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One question to one webhook."""

    webhook: str
    operation: str
    arguments: bytes
    """`WebhookArguments`, as JSON."""
    target: str = ""
    """If set, the call is only for a webhook with this `WebhookRef.target`."""

    def __repr__(self) -> str:
        return f"<{self.operation} to {self.webhook}>"  # The object may be a Secret.

    def read(self) -> tuple[Key, WebhookArguments]:
        """The object's key and the arguments, which are checked, since another program may have sent them."""
        try:
            arguments = msgspec.json.decode(self.arguments, type=WebhookArguments)
            objects = filter(None, (arguments.object, arguments.observed_object))
            (key,) = {msgspec.convert(list(Key.of(obj)), Key) for obj in objects}
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise NavarchError("the call is not about one valid object") from None
        return key, arguments


class WebhookResult(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What came of a call."""

    response: bytes = b""
    """The `response` of the webhook's reply, as JSON."""
    error: str = ""
    """Why there is none. It never holds the webhook's address."""

    def __repr__(self) -> str:
        return f"<{self.error or 'a response'}>"


WebhookCaller: TypeAlias = Callable[[WebhookCall], Awaitable[WebhookResult]]
