"""The parts of the hub that a session with one member works with."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import partial

import msgspec
from msgspec.structs import replace

from navarch.admin.archives import Archives
from navarch.admin.restore import RestoreWatch
from navarch.api.delivery import Report
from navarch.api.helm import HELM_CHART, HelmRelease
from navarch.api.kinds.customizations import Customization, CustomizationStatus
from navarch.api.model import Metadata
from navarch.api.webhooks.calls import WebhookCall, WebhookResult, refs_of
from navarch.errors import NavarchError
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.definitions import CachedCrd, Definitions
from navarch.hub.state.dispatcher import Dispatcher
from navarch.hub.state.epochs import Epochs
from navarch.hub.state.member_clients import MemberClients
from navarch.interpreters.registry import Interpreters
from navarch.kube import Client, Connection, Name
from navarch.kube.runtime.signals import Signal
from navarch.link.messages import InterpreterConfig, fingerprint
from navarch.member.epochs.guard import EpochGuard
from navarch.member.ownership import manager_name
from navarch.member.syncer import Syncer
from navarch.objects.identity import GroupKind, Key


class InterpreterConfigs:
    """What agents must be told of each kind to treat it as the hub's own syncer would.

    A config is built on first use, and kept until the kind's CRD, a customization or a webhook changes.
    """

    def __init__(self, definitions: Definitions) -> None:
        self.changed = Signal[[GroupKind]]()
        self._definitions = definitions
        self._configs: dict[GroupKind, tuple[InterpreterConfig, bytes]] = {}
        definitions.crd_changed.connect(self._crd_changed)
        definitions.customizations.changed.connect(self._customization_changed)
        definitions.webhook_configurations.changed.connect(self._webhooks_changed)

    def get(self, group_kind: GroupKind) -> tuple[InterpreterConfig, bytes]:
        """The config and its fingerprint, which is empty if there is nothing to tell."""
        if group_kind not in self._configs:
            crd = self._definitions.crd_of(group_kind)
            scripts = tuple(
                _trimmed(customization)
                for _, customization in sorted(self._definitions.customizations.items())
                if customization.spec.target.group_kind == group_kind
            )
            refs = refs_of(found for _, found in sorted(self._definitions.webhook_configurations.items()))
            webhooks = tuple(own for ref in refs if (own := ref.for_agents(group_kind)).rules)
            config = InterpreterConfig(group_kind, crd.outline if crd else b"", scripts, webhooks)
            self._configs[group_kind] = config, fingerprint(config) if crd or scripts or webhooks else b""
        return self._configs[group_kind]

    async def call_webhook(
        self, cluster: str, intents: Callable[[Key], Container[str]], call: WebhookCall
    ) -> WebhookResult:
        """Makes an agent's call, if it is about an object that the agent's own cluster has an intent for."""

        async def authorize(key: Key) -> None:
            if cluster not in intents(key):
                raise NavarchError("not asked, since the hub has not placed this object on the cluster")

        return await self._definitions.webhook_endpoints.call(call, origin=cluster, authorize=authorize)

    def _webhooks_changed(self, *_: object) -> None:
        for group_kind in list(self._configs):
            self._invalidate(group_kind)

    def _crd_changed(self, _: Name, *crds: CachedCrd | None) -> None:
        for crd in filter(None, crds):
            self._invalidate(crd.group_kind)

    def _customization_changed(self, _: Name, *customizations: Customization | None) -> None:
        for customization in filter(None, customizations):
            self._invalidate(customization.spec.target.group_kind)

    def _invalidate(self, group_kind: GroupKind) -> None:
        if self._configs.pop(group_kind, None):
            self.changed(group_kind)


@dataclass(frozen=True)
class SessionContext:
    """Shared by Push sessions and agents' links."""

    client: Client
    hub_id: str
    interpreters: Interpreters
    bindings: Bindings
    dispatch: Dispatcher
    member_clients: MemberClients
    epochs: Epochs
    restore: RestoreWatch
    archives: Archives

    def member_client(self, connection: Connection) -> Client:
        return Client(connection, manager=manager_name(self.hub_id))

    def reporter(self, cluster: str) -> Callable[[Report], None]:
        return partial(self.dispatch.receive, cluster)

    async def archive_for(self, cluster: str, digest: str) -> bytes:
        """The archive, if one of the cluster's own intents names it."""
        manifests = (
            intent.manifest for intent in self.dispatch.of_kind(cluster, HELM_CHART) if intent.manifest
        )
        if not any(
            msgspec.json.decode(manifest, type=HelmRelease).spec.digest == digest for manifest in manifests
        ):
            raise NavarchError("waiting for the hub to place this version of the chart on the cluster")
        return await self.archives.get(digest)

    def syncer(self, cluster: str, member: Client, guard: EpochGuard) -> Syncer:
        report = self.reporter(cluster)
        return Syncer(member, self.hub_id, self.interpreters, report, guard, self.archives.get)


def _trimmed(customization: Customization) -> Customization:
    """Keeps of the metadata only what decides precedence."""
    name, created = customization.metadata.name, customization.metadata.creation_timestamp
    metadata = Metadata(name=name, creation_timestamp=created)
    return replace(customization, metadata=metadata, status=CustomizationStatus())
