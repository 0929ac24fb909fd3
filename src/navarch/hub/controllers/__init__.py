"""The list of the hub's controllers. To add one, subclass `Controller` and list it here."""

from navarch.admin.archives import Archives
from navarch.hub.connections.agent import Agents
from navarch.hub.connections.context import InterpreterConfigs, SessionContext
from navarch.hub.controllers.autoscaling.controller import FederatedHPAController
from navarch.hub.controllers.autoscaling.cron import CronController
from navarch.hub.controllers.autoscaling.cron_targets import CronTargets
from navarch.hub.controllers.autoscaling.members import MemberLoads
from navarch.hub.controllers.autoscaling.passes import ScalingDecider
from navarch.hub.controllers.autoscaling.scaler import Scaler
from navarch.hub.controllers.base import Controller, ControllerOptions
from navarch.hub.controllers.binding.controller import BindingController
from navarch.hub.controllers.binding.gates import Gates
from navarch.hub.controllers.binding.inputs import InputReader
from navarch.hub.controllers.binding.marker import TemplateMarker
from navarch.hub.controllers.binding.priority import PriorityGate
from navarch.hub.controllers.binding.recorder import DecisionRecorder
from navarch.hub.controllers.binding.watches import BindingWatches
from navarch.hub.controllers.brake import BrakeController
from navarch.hub.controllers.charts.collector import ArchiveCollector
from navarch.hub.controllers.charts.fetcher import ChartFetcher
from navarch.hub.controllers.charts.status import ChartStatusController
from navarch.hub.controllers.cluster.controller import ClusterController
from navarch.hub.controllers.cluster.orphans import OrphanController
from navarch.hub.controllers.clustersets.derived import DerivedServiceController
from navarch.hub.controllers.clustersets.imports import ImportController
from navarch.hub.controllers.clustersets.sets import ClusterSetController
from navarch.hub.controllers.collectors.combined_status import CombinedStatusController
from navarch.hub.controllers.collectors.controller import CollectorController
from navarch.hub.controllers.crd_protection import CrdProtectionController
from navarch.hub.controllers.csr import CsrController
from navarch.hub.controllers.customization import CustomizationController
from navarch.hub.controllers.envelopes import EnvelopeLifetimeController, EnvelopeStatusController
from navarch.hub.controllers.hub_guard import CustomKindsGuardController, HubGuardController
from navarch.hub.controllers.quota import QuotaController
from navarch.hub.controllers.rebalancer import RebalancerController
from navarch.hub.controllers.registry import RegistryController
from navarch.hub.controllers.release import ReleaseController
from navarch.hub.controllers.renewal import BindingRenewalController
from navarch.hub.controllers.services.multi_cluster import MultiClusterServiceController
from navarch.hub.controllers.services.relay import RelayController
from navarch.hub.controllers.status import policy
from navarch.hub.controllers.status.binding import BindingStatusController
from navarch.hub.controllers.status.events import EventRecorder
from navarch.hub.controllers.status.problems import PolicyProblemController
from navarch.hub.controllers.status.template import TemplateStatusWriter
from navarch.hub.controllers.status.webhooks import WebhookProblemController
from navarch.hub.search.cache import SearchCache
from navarch.hub.search.watch_cache import MemoryBudget
from navarch.hub.services.clustersets.scope import ExportScope
from navarch.hub.services.clustersets.watches import ExportWatches
from navarch.hub.state.hub_state import HubState
from navarch.hub.state.pacing import is_bulk
from navarch.planner.brake import BrakeCount


def all_controllers(state: HubState, options: ControllerOptions, *, paced: bool) -> list[Controller]:
    """Unless `paced`, no decision waits for a timer that its queue does not know of."""
    client, templates, bindings, fleet = state.client, state.templates, state.bindings, state.fleet
    dispatch, expected, interpreters = state.dispatch, state.expected_states, state.interpreters
    members, backlog, sources = state.member_clients, state.backlog, state.sources
    policies, subscriptions, brake = state.binding_policies, state.subscriptions, state.brake
    assumed, revisions = state.assumed, state.revisions

    events = EventRecorder(client, fleet.store)
    routes, access, timeout = state.routes, state.access, options.endpoint_timeout
    relay = RelayController(
        state.hub_id, routes, fleet, members, access, state.epochs, bindings, backlog, timeout
    )
    gates = Gates(templates, interpreters, dispatch, state.order, backlog, relay.drains, paced)
    recorder = DecisionRecorder(
        bindings, dispatch, expected, assumed, revisions, interpreters, events, state.quotas, state.groups
    )
    reader = InputReader(state, options.deschedule_after)
    priority_gate = PriorityGate(state.priorities, backlog, templates, bindings, fleet, assumed)
    marker = TemplateMarker(templates, lambda: paced and is_bulk(backlog.queue, dispatch))
    binding = BindingController(
        client, reader, marker, gates, priority_gate, recorder, templates, backlog, revisions
    )
    undecided = binding.queue
    writer = TemplateStatusWriter(templates, interpreters, dispatch)
    collectors = CollectorController(client)
    archives = Archives(client)
    sessions = SessionContext(
        client, state.hub_id, interpreters, bindings, dispatch, members, state.epochs, state.restore, archives
    )
    agents = Agents(sessions, fleet.store, InterpreterConfigs(state.definitions))
    fetcher = ChartFetcher(templates, state.charts, archives, retries=paced)
    budget = MemoryBudget(options.search_cache_mib * 2**20)
    scaler, loads = Scaler(client, templates, state.definitions), MemberLoads(members, fleet, dispatch)
    scaling = ScalingDecider(scaler, bindings, expected, dispatch, state.quotas, loads)
    federated_hpas = FederatedHPAController(client, scaling, members, events)
    return [
        # From policies to intents.
        binding,
        binding.removal_check,
        BindingWatches(
            binding, templates, bindings, fleet, sources, dispatch, state.neighbours, assumed, brake, paced
        ),
        gates,
        priority_gate,
        ReleaseController(state.rollouts, templates, bindings, fleet, backlog, revisions, paced),
        BrakeController(client, brake, BrakeCount(bindings, state.terminating_parent), backlog, events),
        QuotaController(client, state.quotas, templates, bindings, fleet),
        RebalancerController(client, bindings, undecided),
        EnvelopeLifetimeController(templates, bindings, undecided),
        BindingRenewalController(client, templates, bindings),
        policy.PolicyIdController(state.policies.propagation),
        HubGuardController(
            client, templates, state.policies.propagation, policies.store, subscriptions.store
        ),
        CustomKindsGuardController(client, state.admin_role),
        # From reports to status.
        BindingStatusController(
            templates, bindings, fleet, dispatch, expected, assumed, undecided, marker, writer, events
        ),
        policy.BindingPolicyStatusController(
            templates, bindings, expected, undecided, policies.store, policies, collectors
        ),
        policy.SubscriptionStatusController(
            templates, bindings, expected, undecided, subscriptions.store, subscriptions, fleet
        ),
        policy.TransformStatusController(state.transforms),
        PolicyProblemController(state.reviewer, state.admin_role),
        WebhookProblemController(state.definitions.webhook_configurations, state.reviewer),
        EnvelopeStatusController(templates, bindings, expected, undecided),
        collectors,
        CombinedStatusController(client, templates, bindings, sources, expected, collectors),
        events,
        # Charts.
        fetcher,
        ArchiveCollector(templates, bindings, revisions, dispatch, archives, state.charts, fetcher),
        ChartStatusController(templates, bindings, state.charts, expected, undecided),
        # Autoscaling.
        federated_hpas,
        CronController(
            client, CronTargets(client, scaler, state.admin_role), templates, federated_hpas.store, events
        ),
        # Services across clusters.
        relay,
        MultiClusterServiceController(
            state.multi_cluster_services, routes, templates, fleet, access, dispatch, expected
        ),
        *_export_controllers(state, relay),
        # Kinds.
        CustomizationController(state.definitions.customizations, interpreters, dispatch),
        CrdProtectionController(client, state.definitions),
        # Members.
        ClusterController(fleet, agents, options.cluster_failure_threshold),
        OrphanController(state.hub_id, fleet.store, bindings, members, state.member_epochs, undecided),
        CsrController(client, state.hub_id, fleet.store),
        RegistryController(SearchCache(client, templates, fleet, members, budget, options.search_secrets)),
    ]


def _export_controllers(state: HubState, relay: RelayController) -> list[Controller]:
    scope = ExportScope(state.client, state.fleet, state.bindings)
    watches = ExportWatches(state.hub_id, scope, state.fleet, state.member_clients, relay.verify)
    imports = ImportController(state.hub_id, scope, watches, state.access, state.routes)
    return [
        imports,
        ClusterSetController(scope, watches, imports, state.fleet, state.member_clients),
        DerivedServiceController(state.client, state.templates, state.bindings),
    ]
