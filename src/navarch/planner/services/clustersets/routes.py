"""Turns a decision about one exported Service into the routes of its endpoints."""

from collections.abc import Iterator, Mapping, Sequence

from navarch.api.model import OwnerReference
from navarch.api.services.exports import (
    EXPORT_CONFLICT,
    EXPORT_READY,
    IMPORT_NAME,
    SERVICE_IMPORT,
    SOURCE_CLUSTER,
    ImportedPort,
    derived_name,
)
from navarch.api.services.sharing import Origin
from navarch.api.services.slices import MANAGED_BY_KEY, SERVICE_NAME_KEY
from navarch.planner.services.clustersets.decide import (
    LOCAL_ONLY,
    ExportDecision,
    ExportInputs,
    ImportAction,
    is_source,
    sources,
    withheld_exporters,
)
from navarch.planner.services.clustersets.derived import port_names
from navarch.planner.services.clustersets.merge import merge
from navarch.planner.services.routes import IP_FAMILIES, Consumer, Provider, RouteKey, ServiceRoute

_MANAGERS = {
    Origin.CLUSTER_SET: "clusterset-controller.navarch.io",
    Origin.SERVICE_IMPORT: "endpointslice-controller.karmada.io",
}
_UNREAD = "its exports and imports have not been read"


def import_routes(inputs: ExportInputs, decision: ExportDecision) -> list[ServiceRoute]:
    """One route for each set that has an export, and those of the imports that the hub delivers."""
    exporters = {*decision.exports, *(name for name, orders in decision.orders.items() if orders.conditions)}
    sets = sorted({inputs.sets[cluster] for cluster in exporters if cluster in inputs.sets})
    return [*(_set_route(inputs, decision, name) for name in sets), *_delivered_routes(inputs, decision)]


def _set_route(inputs: ExportInputs, decision: ExportDecision, cluster_set: str) -> ServiceRoute:
    exports = sources(inputs, decision.exports, cluster_set, False)
    members = [cluster for cluster, name in inputs.sets.items() if name == cluster_set]
    consumers = [cluster for cluster in members if exports and not _is_delivered(inputs, decision, cluster)]
    ports = merge(exports).service.spec.ports if exports else ()
    key = RouteKey(Origin.CLUSTER_SET, cluster_set, inputs.namespace, inputs.name)
    return _route(inputs, decision, key, cluster_set, consumers, ports)


def _delivered_routes(inputs: ExportInputs, decision: ExportDecision) -> Iterator[ServiceRoute]:
    """Importers share a route if they have the same sources, and no override gives them other ports."""
    groups: dict[tuple[str, tuple[ImportedPort, ...] | None], list[str]] = {}
    for cluster in sorted(inputs.imports_placed):
        if _is_delivered(inputs, decision, cluster):
            imported = inputs.seen[cluster].imported if cluster in inputs.seen else None
            ports = imported.spec.ports if imported and imported.spec else None
            groups.setdefault((inputs.sets.get(cluster, ""), ports), []).append(cluster)
    for cluster_set, ports in [group for group in groups if group[1] is not None]:
        groups[cluster_set, ports] += groups.pop((cluster_set, None), [])
    taken: set[str] = set()
    for (cluster_set, ports), consumers in groups.items():
        label = f"{cluster_set}/{consumers[0]}" if cluster_set in taken else cluster_set
        taken.add(cluster_set)
        key = RouteKey(Origin.SERVICE_IMPORT, label, inputs.namespace, inputs.name)
        yield _route(inputs, decision, key, cluster_set, consumers, ports)


def _is_delivered(inputs: ExportInputs, decision: ExportDecision, cluster: str) -> bool:
    orders = decision.orders.get(cluster)
    return cluster in inputs.imports_placed and (orders is None or orders.action is not ImportAction.GENERATE)


def _route(
    inputs: ExportInputs,
    decision: ExportDecision,
    key: RouteKey,
    cluster_set: str,
    importers: Sequence[str],
    ports: Sequence[ImportedPort] | None,
) -> ServiceRoute:
    delivered = key.origin is Origin.SERVICE_IMPORT
    unread = (
        name for name in inputs.exports_placed - inputs.heard if is_source(inputs, name, cluster_set, True)
    )
    providers = {cluster: Provider(waiting=_UNREAD) for cluster in (unread if delivered else ())}
    for cluster, why in withheld_exporters(inputs, cluster_set).items() if delivered else ():
        providers[cluster] = Provider(refused=why)
    for cluster, _, service in sources(inputs, decision.exports, cluster_set, delivered):
        # Another member's record can keep an exporter's slices, but never start new ones.
        waiting = (
            _UNREAD if cluster not in inputs.heard else "no import has been read" if ports is None else ""
        )
        names = port_names(service.spec.ports, ports or ())
        providers[cluster] = Provider(ports=names, labels={SOURCE_CLUSTER: cluster}, waiting=waiting)
    consumers = {name: found for name in importers if (found := _consumer(inputs, decision, name))}
    labels = {
        IMPORT_NAME: inputs.name,
        SERVICE_NAME_KEY: derived_name(inputs.name),
        MANAGED_BY_KEY: _MANAGERS[key.origin],
    }
    return ServiceRoute(
        key=key,
        providers=providers,
        consumers=consumers,
        labels=labels,
        name_prefix="imported-",
        keeps_hostnames=True,
        bystanders={
            name: f"it has no namespace {inputs.namespace}"
            for name in importers
            if name not in consumers and not inputs.seen[name].has_namespace
        },
        notes=_notes(inputs, decision, cluster_set, delivered, importers),
    )


def _consumer(inputs: ExportInputs, decision: ExportDecision, cluster: str) -> Consumer | None:
    if (orders := decision.orders.get(cluster)) is None:
        return Consumer(waiting=_UNREAD)
    if orders.conflict or orders.action is ImportAction.REMOVE:
        # The relay says why a closed cluster gets nothing.
        return Consumer(waiting=inputs.closed[cluster]) if cluster in inputs.closed else None
    imported = inputs.seen[cluster].imported
    if (
        imported is None
        or imported.spec is None
        or imported.is_terminating
        or orders.action is ImportAction.HOLD
    ):
        return Consumer(waiting="its ServiceImport is not ready")
    owner = OwnerReference(
        api_version=imported.api_version, kind=SERVICE_IMPORT.kind, name=inputs.name, uid=imported.uid
    )
    return Consumer(owner=owner, families=frozenset(imported.spec.ip_families) or IP_FAMILIES)


def _notes(
    inputs: ExportInputs,
    decision: ExportDecision,
    cluster_set: str,
    delivered: bool,
    importers: Sequence[str],
) -> tuple[str, ...]:
    notes: list[str] = []
    wanted: Mapping[str, str] = {EXPORT_READY: "True", EXPORT_CONFLICT: "False"}
    for cluster, orders in sorted(decision.orders.items()):
        if orders.conflict and cluster in importers:
            notes.append(f"consumer {cluster}: {orders.conflict}")
        if orders.is_local_only and cluster in importers:
            notes.append(f"consumer {cluster}: {LOCAL_ONLY}")
        is_linked = inputs.sets.get(cluster) == cluster_set or is_source(inputs, cluster, "", delivered)
        for found in (orders.conditions or ()) if is_linked else ():
            if found.status != wanted.get(found.type, found.status):
                notes.append(
                    f"provider {cluster}: {found.message}" if found.type == EXPORT_READY else found.message
                )
    return tuple(dict.fromkeys(notes))
