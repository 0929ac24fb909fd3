"""Builds the caches and the in-memory state that the hub's controllers share."""

from msgspec.structs import replace

from navarch.admin.restore import RestoreWatch
from navarch.api import marks
from navarch.api.delivery import Action, Intent
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.clusternet import Patches, Subscriptions
from navarch.hub.cache.clusters import Clusters
from navarch.hub.cache.definitions import Definitions
from navarch.hub.cache.karmada import Policies
from navarch.hub.cache.kubestellar import BindingPolicies, Transforms
from navarch.hub.cache.reviewer import PolicyReviewer
from navarch.hub.cache.store import Cache
from navarch.hub.cache.summaries.demand import is_wanted
from navarch.hub.cache.templates import Templates
from navarch.hub.cache.tenancy.access import ClusterAccess
from navarch.hub.cache.tenancy.quotas import Quotas
from navarch.hub.cache.tenancy.rights import AdminRole
from navarch.hub.cache.tenancy.roles import RoleLimits
from navarch.hub.state.assumed import AssumedCapacity
from navarch.hub.state.backlog import Backlog
from navarch.hub.state.brake import Brake
from navarch.hub.state.charts import Charts
from navarch.hub.state.dispatcher import Dispatcher
from navarch.hub.state.epochs import Epochs
from navarch.hub.state.expected import ExpectedStates, HealthTracker
from navarch.hub.state.member_clients import MemberClients
from navarch.hub.state.member_epochs import MemberEpochs
from navarch.hub.state.neighbours import NeighbourIndex
from navarch.hub.state.order import OrderIndex
from navarch.hub.state.revisions import Revisions
from navarch.hub.state.rollouts import RolloutIndex
from navarch.hub.state.scheduling.groups import GroupIndex
from navarch.hub.state.scheduling.priorities import Priorities
from navarch.hub.state.services.multi_cluster import MultiClusterServices
from navarch.hub.state.services.routes import ServiceRoutes
from navarch.interpreters.registry import Interpreters
from navarch.kube import Client
from navarch.objects.identity import GroupKind, Key, Obj


class HubState:
    """All that the hub knows during one term. A controller is given only the parts that it uses."""

    bindings_class, templates_class = Bindings, Templates

    def __init__(self, client: Client, hub_id: str, *, summarizes: bool = False) -> None:
        """Only a real hub `summarizes` unselected objects. A simulation has them all in memory anyway."""
        self.client, self.hub_id = client, hub_id
        self.interpreters = Interpreters()
        self.definitions = Definitions(client, self.interpreters)
        self.bindings = self.bindings_class(client)
        self.fleet = Clusters(client)
        wanted = self._is_wanted if summarizes else None
        self.templates = self.templates_class(
            client, self.interpreters, self.definitions, self.needed_kinds, self.bindings, self.fleet, wanted
        )
        self.restore = RestoreWatch(client)
        self.dispatch = Dispatcher(self._complete)

        self.admin_role = AdminRole(client, self.templates, self.bindings)
        self.binding_policies = BindingPolicies(client, self.templates, self.bindings)
        self.transforms = Transforms(client, self.templates, self.bindings)
        self.subscriptions = Subscriptions(client, self.templates, self.bindings)
        claimants = self.binding_policies, self.subscriptions
        self.policies = Policies(
            client, self.templates, self.bindings, lambda: self.admin_role.rights, claimants
        )
        patches = Patches(client, self.templates, self.bindings)
        roles = RoleLimits(self.templates, self.bindings)
        self.quotas = Quotas(client, self.templates, self.bindings)
        self.charts = Charts(self.templates, self.bindings)
        self.order = OrderIndex(self.templates, self.bindings, self.dispatch)
        self.access = ClusterAccess(client, self.templates, self.bindings, self.fleet)
        self.routes = ServiceRoutes()
        self.groups = GroupIndex(self.templates, self.bindings, self.policies, self.interpreters)
        self.priorities = Priorities(self.templates, self.bindings, self.policies)
        self.multi_cluster_services = MultiClusterServices(client, self.templates, self.bindings)
        self.health = HealthTracker(self.bindings, self.dispatch)
        self.expected_states = ExpectedStates(self.bindings, self.fleet, self.dispatch, self.health)
        self.rollouts = RolloutIndex(
            self.policies.rollouts,
            self.templates,
            self.bindings,
            self.expected_states,
            lambda: self.admin_role.rights,
        )
        self.sources = (
            self.policies,
            self.binding_policies,
            self.transforms,
            self.subscriptions,
            self.multi_cluster_services,
            patches,
            roles,
            self.admin_role,
            self.access,
            self.quotas,
            self.order,
            self.groups,
            self.priorities,
            self.charts,
            self.rollouts,
        )
        self.reviewer = PolicyReviewer(
            self.templates, self.bindings, self.fleet, self.policies, self.binding_policies, self.sources
        )

        self.backlog = Backlog(client, self.bindings.of)
        self.neighbours = NeighbourIndex(self.bindings, self.backlog)
        self.brake = Brake(self.bindings)
        self.member_epochs = MemberEpochs(client, self.fleet.store)
        self.epochs = Epochs(client, self.restore, self.templates, self.bindings, self.member_epochs)
        self.dispatch.changed.connect(self.epochs.note_change)
        self.revisions = Revisions(client, self.rollouts)
        self.member_clients = MemberClients()
        self.assumed = AssumedCapacity(self.fleet)

    @property
    def caches(self) -> list[Cache]:
        """Those that decisions read."""
        policies = (cache for source in self.sources for cache in source.caches)
        return [self.definitions, self.templates, *policies, self.bindings.store, self.fleet.store]

    def needed_kinds(self) -> set[GroupKind]:
        return self.bindings.kinds().union(*(source.kinds() for source in self.sources))

    def terminating_parent(self, key: Key) -> Key | None:
        binding = self.bindings.of(key)
        custom = binding is not None and marks.DEFINED_BY in binding.metadata.annotations
        return self.templates.terminating_parent(key, custom=custom)

    def _is_wanted(self, key: Key, template: Obj) -> bool:
        return is_wanted(key, template, self.bindings, self.sources)

    def _complete(self, cluster: str, intent: Intent) -> Intent:
        """Adds to an intent what a syncer must know of the binding and the Cluster."""
        if intent.action is Action.APPLY:
            binding = self.bindings.of(intent.key)
            if binding and binding.spec.preserve_resources_on_deletion:
                return replace(intent, handling=replace(intent.handling, preserved=True))
        elif intent.action is Action.RELEASE and not intent.new_hub_id:
            found = self.fleet.store.get(("", cluster))
            if found and found.metadata.deletion_timestamp:
                return replace(intent, unjoining=True)
        return intent
