"""ResourceInterpreterWebhookConfiguration: HTTPS servers that interpret kinds."""

from typing import Annotated, Literal

from msgspec import Meta, field

from navarch.api import fields
from navarch.api.helm import HELM_CHART
from navarch.api.model import Metadata, Model, Rule
from navarch.api.problems import PolicyStatus
from navarch.objects.built_in import is_built_in
from navarch.objects.identity import SECRET, GroupKind

CONTEXT_VERSION = "v1alpha1"
ANY = "*"
_NEVER_SENT = (HELM_CHART, GroupKind("navarch.io", "Envelope"))
"""A chart's copy holds its secret values. An Envelope is known by the kind of its object."""

OperationName = Literal[
    "*",
    "InterpretReplica",
    "InterpretComponent",
    "ReviseReplica",
    "Retain",
    "AggregateStatus",
    "InterpretStatus",
    "InterpretHealth",
    "InterpretDependency",
]

_SOME = Meta(min_length=1, max_length=fields.MAX_ENTRIES)
_ALONE = fields.checked("size(self) == 1 || !('*' in self)", 'with "*", the list must have no other entry')
_Group = Annotated[str, Meta(max_length=253, pattern=r"^(\*|[^*/]*)$")]
_Word = Annotated[str, Meta(max_length=63, pattern=r"^(\*|[^*/]+)$")]
_Label = Annotated[str, Meta(max_length=63, pattern=f"^{fields.DNS_LABEL}$")]
_Domain = Annotated[
    str,
    Meta(max_length=253),
    fields.checked(
        f"self.matches('^{fields.DNS_LABEL}([.]{fields.DNS_LABEL})+$')",
        "must be a domain name of at least two segments, such as workloads.example.com",
    ),
]
_Url = Annotated[
    str,
    Meta(max_length=2048),
    fields.checked(
        "isURL(self) && url(self).getScheme() == 'https' && url(self).getHostname() != ''",
        "must be a URL that starts with https:// and has a host",
    ),
    fields.checked("!self.matches('^[^/]*//[^/?#]*@')", "must not have a user or a password"),
    fields.checked("!self.matches('[?#]')", "must not have a query or a fragment"),
]
_Path = Annotated[
    str,
    Meta(max_length=2048),
    fields.checked("self.matches('^(/[^?#]*)?$')", "must start with /, and have no query or fragment"),
]
_Versions = Annotated[
    tuple[Annotated[str, Meta(max_length=63, pattern="^[a-z]([-a-z0-9]*[a-z0-9])?$")], ...],
    Meta(max_length=16),
    fields.checked("self.all(a, self.exists_one(b, a == b))", "a version is listed twice"),
    fields.checked(f"'{CONTEXT_VERSION}' in self", f"must include {CONTEXT_VERSION}"),
]


class WebhookRule(Model, frozen=True, kw_only=True):
    """WebhookRule selects operations on kinds. Each list has exact values, or "*" alone."""

    operations: Annotated[tuple[OperationName, ...], _SOME, _ALONE]
    """Operations that the webhook answers."""
    api_groups: Annotated[tuple[_Group, ...], _SOME, _ALONE]
    """API groups of the kinds. "" is the core group."""
    api_versions: Annotated[tuple[_Word, ...], _SOME, _ALONE]
    """API versions of the objects, without their group."""
    kinds: Annotated[tuple[_Word, ...], _SOME, _ALONE]
    """Names of the kinds. A built-in kind needs its name or group listed, and Secret needs both."""

    rules = tuple(
        Rule(
            f"!('{never.group}' in self.apiGroups && '{never.kind}' in self.kinds)",
            f"no webhook is asked about the kind {never.kind}",
            "kinds",
        )
        for never in _NEVER_SENT
    )

    def covers_kind(self, group_kind: GroupKind) -> bool:
        group, kind = group_kind
        if group_kind in _NEVER_SENT or not (_has(self.api_groups, group) and _has(self.kinds, kind)):
            return False
        named = group in self.api_groups, kind in self.kinds
        return all(named) if group_kind == SECRET else any(named) or not is_built_in(group)

    def covers_operation(self, operation: str) -> bool:
        return _has(self.operations, operation)

    def covers_version(self, api_version: str) -> bool:
        return _has(self.api_versions, api_version.rpartition("/")[2])


def _has(values: tuple[str, ...], value: str) -> bool:
    return value in values or ANY in values


class WebhookService(Model, frozen=True, kw_only=True):
    """WebhookService is a Service that leads to a webhook."""

    namespace: _Label
    """Namespace of the Service."""
    name: _Label
    """Name of the Service. The server's certificate must be for NAME.NAMESPACE.svc."""
    path: _Path = ""
    """URL path of the requests."""
    port: Annotated[int, Meta(ge=1, le=65535)] = 443
    """Port of the Service."""

    @property
    def host(self) -> str:
        return f"{self.name}.{self.namespace}.svc"


class WebhookClientConfig(Model, frozen=True, kw_only=True):
    """WebhookClientConfig says how the hub reaches a webhook."""

    url: _Url | None = None
    """Address of the webhook, as https://host:port/path."""
    service: WebhookService | None = None
    """Service of the webhook. One on the hub gives its ExternalName or cluster IP; otherwise DNS is used."""
    ca_bundle: bytes = b""
    """PEM certificates to verify the server with. Default: the system's roots."""

    rules = (Rule("has(self.url) != has(self.service)", "exactly one of url and service is required"),)


class Webhook(Model, frozen=True, kw_only=True):
    """Webhook is a server, and what it is asked about."""

    name: _Domain
    """Name of the webhook, as a domain. Of several that match, the first by CONFIGURATION/NAME is called."""
    client_config: WebhookClientConfig
    """How to reach the webhook."""
    rule_list: Annotated[tuple[WebhookRule, ...], fields.SHORT] = field(default=(), name="rules")
    """Operations and kinds that the webhook is asked about."""
    timeout_seconds: Annotated[int, Meta(ge=1, le=30)] = 10
    """Seconds to wait for an answer."""
    interpreter_context_versions: _Versions
    """Versions of ResourceInterpreterContext that the webhook accepts. Navarch sends v1alpha1."""


class WebhookConfiguration(Model, frozen=True, kw_only=True):
    """ResourceInterpreterWebhookConfiguration has servers tell a kind's replicas, health and status."""

    metadata: Metadata
    webhooks: Annotated[
        tuple[Webhook, ...],
        fields.SHORT,
        fields.checked("self.all(a, self.exists_one(b, a.name == b.name))", "a name is used twice"),
    ]
    """Webhooks, each with its rules."""
    status: PolicyStatus = PolicyStatus()
    """Problems of the rules, such as a kind that the hub does not serve."""

    def by_name(self) -> dict[str, Webhook]:
        """The webhooks by their full names, which decide their precedence."""
        return {f"{self.metadata.name}/{webhook.name}": webhook for webhook in self.webhooks}
