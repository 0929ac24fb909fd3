"""What the hub knows, shared by its controllers."""

import asyncio

from msgspec.structs import replace

from navarch.admin.restore import RestoreWatch
from navarch.api import marks
from navarch.api.delivery import Action, Intent
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.claims import BindingPolicies, Subscriptions
from navarch.hub.cache.clusters import Clusters
from navarch.hub.cache.karmada import Policies
from navarch.hub.cache.patches import Patches
from navarch.hub.cache.templates import Templates
from navarch.hub.state.assumed import AssumedCapacity
from navarch.hub.state.backlog import Backlog
from navarch.hub.state.brake import Brake
from navarch.hub.state.dispatcher import Dispatcher
from navarch.hub.state.epochs import Epochs
from navarch.hub.state.member_clients import MemberClients
from navarch.hub.state.member_epochs import MemberEpochs
from navarch.hub.state.neighbours import NeighbourIndex
from navarch.hub.state.pacing import Throttle
from navarch.hub.state.revisions import Revisions
from navarch.hub.state.saved_templates import SavedTemplates
from navarch.interpreters.registry import Interpreters
from navarch.kube import Client
from navarch.objects.identity import GroupKind, Key
from navarch.planner.model.results import ExpectedState


class HubState:
    def __init__(self, client: Client, hub_id: str) -> None:
        self.client, self.hub_id = client, hub_id
        self.interpreters = Interpreters()
        self.policies = Policies(client)
        self.bindings = Bindings(client)
        self.fleet = Clusters(client)
        self.templates = Templates(client, self.interpreters, self.needed_kinds)
        self.binding_policies = BindingPolicies(client, self.templates)
        self.subscriptions = Subscriptions(client, self.templates)
        self.patches = Patches(client, self.templates)
        self.revisions = Revisions(client)
        self.saved_templates = SavedTemplates(self.revisions)
        self.backlog = Backlog(client, self.bindings.of)
        self.neighbours = NeighbourIndex(self.bindings, self.backlog)
        self.brake = Brake(client, self.bindings, self.backlog, self.terminating_parent)
        self.restore = RestoreWatch(client)
        self.member_epochs = MemberEpochs(client, self.fleet.store)
        self.epochs = Epochs(client, self.restore, self.templates, self.bindings, self.member_epochs)
        self.dispatch = Dispatcher(self._complete)
        self.dispatch.changed.connect(self.epochs.note_change)
        self.member_clients = MemberClients()
        self.assumed = AssumedCapacity()
        self.throttle = Throttle()
        self.expected_states: dict[Key, ExpectedState] = {}
        """What the latest decision about each bound template expects."""
        self._caches = (
            self.templates,
            self.policies,
            self.binding_policies.store,
            self.subscriptions.store,
            self.patches,
            self.bindings.store,
            self.fleet.store,
        )

    async def run(self) -> None:
        """Keep the caches current. This writes nothing."""
        try:
            await asyncio.gather(*(cache.run() for cache in self._caches))
        finally:
            self.interpreters.close()

    async def synced(self) -> None:
        for cache in self._caches:
            await cache.synced()

    def terminating_parent(self, key: Key) -> Key | None:
        binding = self.bindings.of(key)
        custom = binding is not None and marks.DEFINED_BY in binding.metadata.annotations
        return self.templates.terminating_parent(key, custom=custom)

    def _complete(self, cluster: str, intent: Intent) -> Intent:
        """Add what a syncer must know of the binding and the Cluster."""
        if intent.action is Action.APPLY:
            binding = self.bindings.of(intent.key)
            if binding and binding.spec.preserve_resources_on_deletion:
                return replace(intent, handling=replace(intent.handling, preserved=True))
        elif intent.action is Action.RELEASE and not intent.heir:
            found = self.fleet.store.get(("", cluster))
            if found and found.metadata.deletion_timestamp:
                return replace(intent, unjoining=True)
        return intent

    def needed_kinds(self) -> set[GroupKind]:
        selecting = self.policies, self.binding_policies, self.subscriptions, self.bindings
        return {kind for each in selecting for kind in each.kinds()}
