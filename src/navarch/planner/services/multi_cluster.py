"""Translates a MultiClusterService into a claim on its Service, a route and conditions."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from navarch.api import marks
from navarch.api.conditions import Condition, condition
from navarch.api.delivery import Report
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.copies import CopyStatus
from navarch.api.kinds.selectors import LabelRequirement, LabelSelector
from navarch.api.services.multi_cluster import (
    SERVICE_APPLIED,
    SLICES_DISPATCHED,
    ClusterReference,
    ExposedPort,
    MultiClusterService,
)
from navarch.api.services.sharing import Origin, SharedService
from navarch.api.services.slices import KARMADA_DISPATCHER, MANAGED_BY_KEY, SERVICE_NAME_KEY
from navarch.dialects.claims import CLUSTER_NAME, Author, Claim, Group
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig
from navarch.objects.text import name_some
from navarch.planner.model.options import validated_claim
from navarch.planner.services.routes import Consumer, Provider, RouteKey, ServiceRoute
from navarch.planner.status.copy_state import PENDING, CopyState, copy_state
from navarch.planner.status.policy import ClaimStatus
from navarch.planner.status.problems.near_misses import suggestion

ORIGIN = Origin.MULTI_CLUSTER_SERVICE
_MAX_PROBLEMS = 8
_LOCAL_SERVICE = (
    "conflict: the cluster has its own Service of this name; "
    f"to adopt it, annotate the hub's with {marks.CONFLICT_RESOLUTION}=overwrite"
)
_HELD = "it is deleted, so the Service's copies are held as they are until a policy claims it"


def claim_of(shared: MultiClusterService) -> Claim:
    """Takes the Service to every provider and consumer, whatever their taints: it follows no workload."""
    providers, consumers = shared.spec.provider_clusters, shared.spec.consumer_clusters
    names = tuple(sorted({cluster.name for cluster in (*providers, *consumers)}))
    named = LabelRequirement(key=CLUSTER_NAME, operator="In", values=names)
    claim = Claim(
        author=Author.of(ORIGIN, shared.metadata),
        groups=(Group(LabelSelector(match_expressions=(named,) if providers and consumers else ())),),
        unselected="it is neither a provider nor a consumer",
        generation=shared.metadata.generation,
        annotations=shared.metadata.annotations,
        aggregated_status=True,
        yields=True,
    )
    return validated_claim(claim)


def outlived_claims(binding: Binding) -> list[Claim]:
    """Keeps the copies of a deleted MultiClusterService, since a provider's own pods still call them."""
    recorded = (claim for claim in binding.spec.claims if claim.source.startswith(f"{ORIGIN}/"))
    return [Claim(author=Author(claim.source, claim.uid), groups=(), waiting=_HELD) for claim in recorded]


def route_of(
    shared: MultiClusterService,
    service: Obj,
    everyone: Collection[str],
    reports: Mapping[str, Report],
    notes: Iterable[str],
) -> ServiceRoute:
    """`everyone` is what an empty list of clusters stands for, and `reports` are on the Service's copies."""

    def chosen(listed: Sequence[ClusterReference]) -> Collection[str]:
        return [cluster.name for cluster in listed] or everyone

    metadata, spec = shared.metadata, shared.spec
    exposed = {name: name for wanted in spec.ports for name in _port_names(wanted, service)}
    ports = exposed if spec.ports else None
    return ServiceRoute(
        key=RouteKey(ORIGIN, "", metadata.namespace, metadata.name),
        providers={name: _provider(reports.get(name), ports) for name in chosen(spec.provider_clusters)},
        consumers={name: _consumer(reports.get(name)) for name in chosen(spec.consumer_clusters)},
        labels={SERVICE_NAME_KEY: metadata.name, MANAGED_BY_KEY: KARMADA_DISPATCHER},
        joins_local=True,
        notes=tuple(notes),
    )


def blocked_route(shared: MultiClusterService, everyone: Collection[str], obstacle: str) -> ServiceRoute:
    """A route that gives no endpoints, so that screens say why."""
    consumers = [cluster.name for cluster in shared.spec.consumer_clusters] or everyone
    key = RouteKey(ORIGIN, "", shared.metadata.namespace, shared.metadata.name)
    return ServiceRoute(
        key=key, providers={}, consumers=dict.fromkeys(consumers, Consumer()), labels={}, notes=(obstacle,)
    )


def why_unshareable(service: Obj) -> str:
    is_alias = dig(service, "spec", "type") == "ExternalName"
    return "a Service of type ExternalName has no endpoints" if is_alias else ""


def stray_pods(
    service: Obj, providers: Collection[str], workloads: Iterable[tuple[Obj, Collection[str]]]
) -> str:
    """Says so if the Service's workloads, each given with its clusters, are placed on no provider."""
    if not (selector := dig(service, "spec", "selector")):
        return ""
    clusters = {
        name
        for template, placed in workloads
        if selector.items() <= (dig(template, "spec", "template", "metadata", "labels") or {}).items()
        for name in placed
    }
    if not clusters or not clusters.isdisjoint(providers):
        return ""
    return f"its pods are placed on {name_some(sorted(clusters))}, which providerClusters does not name"


def unknown_clusters(shared: MultiClusterService, fleet: Collection[str]) -> Iterator[str]:
    named = {cluster.name for cluster in (*shared.spec.provider_clusters, *shared.spec.consumer_clusters)}
    for name in sorted(named.difference(fleet)):
        yield f"no cluster is named {name}{suggestion(name, fleet)}"


def _provider(report: Report | None, ports: Mapping[str, str] | None) -> Provider:
    """A Service of that name that belongs to someone else is not published."""
    if report is None:
        return Provider(ports=ports, waiting="waiting for the Service")
    state = copy_state(CopyStatus(cluster_name="", health="Unknown", applied_message=report.error))
    is_foreign = state in (CopyState.LOCAL_CONFLICT, CopyState.OWNER_CONFLICT)
    return Provider(ports=ports, refused="the Service there is not the hub's" if is_foreign else "")


def _consumer(report: Report | None) -> Consumer:
    """Endpoints join only the hub's own copy, never a Service of that name that belongs to someone else."""
    if report and report.digest:
        return Consumer()
    return Consumer(
        waiting="waiting for the Service" + (f": {report.error}" if report and report.error else "")
    )


def _port_names(wanted: ExposedPort, service: Obj) -> list[str]:
    ports = (port for port in dig(service, "spec", "ports") or () if port["port"] == wanted.port)
    return [port.get("name", "") for port in ports if wanted.name in ("", port.get("name"))]


def service_mistakes(shared: MultiClusterService, service: Obj) -> Iterator[str]:
    for at, wanted in enumerate(shared.spec.ports):
        if not _port_names(wanted, service):
            named = f" named {wanted.name}" if wanted.name else ""
            yield f"spec.ports[{at}]: the Service has no port {wanted.port}{named}"
    if dig(service, "spec", "internalTrafficPolicy") == "Local":
        yield "the Service has internalTrafficPolicy Local, so no pod is led to another cluster"


def applied_condition(
    obstacle: str, clusters: Collection[str], status: ClaimStatus, fleet: Collection[str]
) -> Condition:
    """`clusters` are the providers and consumers, and `status` is that of the claim on the Service."""
    alike: dict[str, list[str]] = {}
    for name in sorted(clusters):
        if cause := _why_unapplied(name, status) if name in fleet else "the fleet has no such cluster":
            alike.setdefault(cause, []).append(name)
    problems = [obstacle] if obstacle else [f"{name_some(names)}: {cause}" for cause, names in alike.items()]
    return _condition(SERVICE_APPLIED, problems, "every provider and consumer has the Service")


def _why_unapplied(cluster: str, status: ClaimStatus) -> str:
    if copy := status.copies.get(cluster):
        if copy_state(copy) is CopyState.LOCAL_CONFLICT:
            return _LOCAL_SERVICE
        return "" if copy.applied else copy.applied_message or PENDING
    if status.claim_schedule:
        return ", ".join(status.claim_schedule.verdicts.get(cluster, ())) or PENDING
    return next((target.hold.message for target in status.expected.targets if target.hold), PENDING)


def dispatched_condition(obstacle: str, outcome: SharedService | None) -> Condition:
    problems = outcome.problems if outcome and not obstacle else [obstacle]
    return _condition(SLICES_DISPATCHED, problems, "every consumer is given every provider's endpoints")


def _condition(type_: str, problems: Sequence[str], otherwise: str) -> Condition:
    more = len(problems) - _MAX_PROBLEMS
    message = "; ".join([*problems[:_MAX_PROBLEMS], *([f"and {more} more"] if more > 0 else [])])
    return condition(
        type_, not problems, f"{type_}{'Failed' if problems else 'Succeed'}", message or otherwise
    )
