"""Decides what every member should have of one exported Service: its import, and its export's conditions."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from enum import Enum, auto

from msgspec.structs import replace

from navarch.api.conditions import Condition, condition
from navarch.api.services.exports import EXPORT_READY, EXPORT_VALID, derived_name
from navarch.objects.text import name_some
from navarch.planner.services.clustersets.merge import (
    NO_CONFLICT,
    ExportedService,
    MergedService,
    ValidExport,
    exportable,
    merge,
)
from navarch.planner.services.clustersets.observed import Provenance, SeenObjects

LOCAL_ONLY = (
    "internalTrafficPolicy is Local, so calls go to no other cluster's pods, and this one exports none"
)


@dataclass(frozen=True, kw_only=True)
class ExportInputs:
    """All that bears on one Service's name."""

    namespace: str
    name: str
    sets: Mapping[str, str]
    """The set of each cluster that has one."""
    seen: Mapping[str, SeenObjects]
    """What the members have that can be read at present."""
    listed: Set[str] = frozenset()
    """The clusters that are in a set, or are leaving one."""
    exports_placed: Set[str] = frozenset()
    """The clusters to which the hub delivers a ServiceExport of this name."""
    imports_placed: Set[str] = frozenset()
    closed: Mapping[str, str] = field(default_factory=dict)
    """The clusters that are closed to the namespace, each with the reason."""
    heard: Set[str] = frozenset()
    """The members that have been read at some time in this term."""
    remembered: Mapping[str, ValidExport] = field(default_factory=dict)
    """The `exports` of the last decision."""

    def may_export(self, cluster: str) -> bool:
        """A delivered export that nothing imports is left alone, as it may be another implementation's."""
        return cluster in self.sets or (cluster in self.exports_placed and bool(self.imports_placed))


class ImportAction(Enum):
    """What to do about a member's import."""

    GENERATE = auto()
    """Keep an import and a derived Service of the hub's own making."""
    COMPLETE = auto()
    """Give a delivered import its addresses and status."""
    HOLD = auto()
    REMOVE = auto()
    """Remove whatever the hub generated."""


@dataclass(frozen=True, kw_only=True)
class MemberOrders:
    """What one member should have."""

    action: ImportAction
    merged: MergedService | None = None
    """The exports that it imports."""
    conflict: str = ""
    """Which object that is not Navarch's is in the way."""
    withheld: str = ""
    """Which exports its delivered import does not get, since they are for another set."""
    is_local_only: bool = False
    """Whether the import's traffic must stay on the caller's node, though the member exports nothing."""
    conditions: tuple[Condition, ...] | None = None
    """Those of its export, or None if that is not Navarch's to report on."""


@dataclass(frozen=True, kw_only=True)
class ExportDecision:
    """The valid exports of one Service, and the orders for each member that can be read."""

    exports: Mapping[str, ValidExport]
    orders: Mapping[str, MemberOrders]


def decide_imports(inputs: ExportInputs) -> ExportDecision:
    exports = _known_exports(inputs)
    merged: dict[tuple[str, bool], MergedService | None] = {}

    def merged_for(cluster: str, *, delivered: bool) -> MergedService | None:
        """The exports of the cluster's set, and if asked, those that the hub delivers."""
        if (group := (inputs.sets.get(cluster, ""), delivered)) not in merged:
            found = sources(inputs, exports, *group)
            merged[group] = merge(found) if found else None
        return merged[group]

    orders = {}
    for cluster, seen in inputs.seen.items():
        action = _action(inputs, cluster, seen, has_exports=merged_for(cluster, delivered=False) is not None)
        conflict = _conflict(inputs, seen, action)
        if conflict and seen.imported and seen.imported.provenance is not _OWNS[action]:
            action = ImportAction.REMOVE
        peers = merged_for(cluster, delivered=cluster not in inputs.sets)
        is_delivered = action is ImportAction.COMPLETE
        own = merged_for(cluster, delivered=is_delivered) if action in _OWNS else None
        barred = withheld_exporters(inputs, inputs.sets.get(cluster, "")) if is_delivered else {}
        orders[cluster] = MemberOrders(
            action=action,
            merged=own,
            conflict=conflict,
            withheld="; ".join(f"{name}: {why}" for name, why in sorted(barred.items())),
            is_local_only=_is_local_only(cluster, seen, own, is_delivered),
            conditions=_export_conditions(inputs, cluster, seen, peers),
        )
    return ExportDecision(exports=exports, orders=orders)


_OWNS = {ImportAction.GENERATE: Provenance.GENERATED, ImportAction.COMPLETE: Provenance.DELIVERED}


def sources(
    inputs: ExportInputs, exports: Mapping[str, ValidExport], cluster_set: str, delivered: bool
) -> list[ValidExport]:
    """The exports that count within a set, which may be none, and if `delivered`, the hub's too."""
    return [
        export for cluster, export in exports.items() if is_source(inputs, cluster, cluster_set, delivered)
    ]


def is_source(inputs: ExportInputs, cluster: str, cluster_set: str, delivered: bool) -> bool:
    """An exporter that is in a set provides only to that set. One in none, to any delivered import."""
    if cluster in inputs.closed:
        return False
    if cluster in inputs.sets:
        return inputs.sets[cluster] == cluster_set
    return delivered and cluster in inputs.exports_placed


def withheld_exporters(inputs: ExportInputs, cluster_set: str) -> dict[str, str]:
    """The clusters with a delivered export that is not for this set's members, each with the reason."""
    return {
        cluster: f"it exports only to its ClusterSet {inputs.sets[cluster]}"
        for cluster in inputs.exports_placed
        if inputs.sets.get(cluster, cluster_set) != cluster_set
    }


def _is_local_only(cluster: str, seen: SeenObjects, merged: MergedService | None, is_delivered: bool) -> bool:
    if merged is None or any(export.cluster == cluster for export in merged.exports):
        return False
    spec = seen.imported.spec if is_delivered and seen.imported else merged.service.spec
    return spec is not None and not spec.is_headless and spec.internal_traffic_policy == "Local"


def _known_exports(inputs: ExportInputs) -> dict[str, ValidExport]:
    """Unknown is never absent: a member that cannot be read keeps the export that it last had.

    If this term has not read it at all, that is the one which the other members' imports record.
    """
    recorded = (export for cluster in sorted(inputs.seen) for export in _recorded(inputs, cluster))
    known = {export.cluster: export for export in sorted(recorded, key=lambda export: export.created)}
    known = {name: it for name, it in (known | dict(inputs.remembered)).items() if name not in inputs.seen}
    for cluster, seen in inputs.seen.items():
        if seen.export and not seen.export.is_terminating and _validity(inputs, seen).status == "True":
            known[cluster] = ValidExport(cluster, seen.export.created, _exported(seen)[0])
    return {cluster: export for cluster, export in known.items() if inputs.may_export(cluster)}


def _recorded(inputs: ExportInputs, importer: str) -> Iterable[ValidExport]:
    """What a member's import records of exporters that have not been read. It speaks only for its sources."""
    imported, cluster_set = inputs.seen[importer].imported, inputs.sets.get(importer, "")
    unread = (
        export for export in (imported.exports if imported else ()) if export.cluster not in inputs.heard
    )
    return (
        it for it in unread if is_source(inputs, it.cluster, cluster_set, importer in inputs.imports_placed)
    )


def _exported(seen: SeenObjects) -> tuple[ExportedService, list[str]]:
    assert seen.export and seen.service
    asked, spec = seen.export.spec, replace(seen.service.spec, ips=())
    return exportable(
        ExportedService(spec=spec, labels=asked.exported_labels, annotations=asked.exported_annotations)
    )


def _action(inputs: ExportInputs, cluster: str, seen: SeenObjects, *, has_exports: bool) -> ImportAction:
    provenance = seen.imported.provenance if seen.imported else None
    if cluster in inputs.imports_placed:
        if provenance is Provenance.DELIVERED:
            return ImportAction.COMPLETE
        if provenance is not Provenance.GENERATED:  # One that is goes on serving until the syncer adopts it.
            return ImportAction.HOLD if provenance is None and cluster in inputs.sets else ImportAction.REMOVE
    if cluster not in inputs.sets or cluster in inputs.closed or not seen.has_namespace:
        return ImportAction.REMOVE
    if provenance is Provenance.GENERATED and any(_unrecorded(inputs, cluster, seen)):
        return ImportAction.HOLD
    return ImportAction.GENERATE if has_exports else ImportAction.REMOVE


def _unrecorded(inputs: ExportInputs, cluster: str, seen: SeenObjects) -> Iterable[str]:
    """The sources of an import of which nothing is known, since somebody has removed its record."""
    assert seen.imported
    listed = (entry["cluster"] for entry in seen.imported.status.get("clusters") or ())
    unread = (name for name in listed if name not in inputs.heard and not seen.imported.exports)
    return (name for name in unread if is_source(inputs, name, inputs.sets[cluster], False))


def _conflict(inputs: ExportInputs, seen: SeenObjects, action: ImportAction) -> str:
    if action not in _OWNS:
        return ""
    if seen.imported and seen.imported.provenance is not _OWNS[action]:
        return f"the ServiceImport {inputs.namespace}/{inputs.name} exists, and Navarch did not make it"
    if (derived := seen.derived) is None:
        return ""
    is_generated = derived.provenance is Provenance.GENERATED and derived.derived_from == inputs.name
    # With a selector it is the template of some other Service, which must not get these endpoints.
    is_delivered = derived.provenance is Provenance.DELIVERED and not derived.has_selector
    if is_generated or is_delivered:
        return ""
    return f"the Service {inputs.namespace}/{derived_name(inputs.name)} exists, and is not this import's"


def _validity(inputs: ExportInputs, seen: SeenObjects) -> Condition:
    if seen.service is None:
        return condition(EXPORT_VALID, False, "NoService", f"there is no Service named {inputs.name}")
    if seen.service.type == "ExternalName":
        return condition(
            EXPORT_VALID, False, "InvalidServiceType", "an ExternalName Service cannot be exported"
        )
    return condition(EXPORT_VALID, True, "Valid", "the Service can be exported")


def _export_conditions(
    inputs: ExportInputs, cluster: str, seen: SeenObjects, peers: MergedService | None
) -> tuple[Condition, ...] | None:
    if seen.export is None:
        return None
    if not inputs.may_export(cluster):
        # What it was told would go on saying that all is well. Not every export has managedFields to ask.
        return () if cluster in inputs.listed or seen.export.is_reported else None
    if (valid := _validity(inputs, seen)).status != "True":
        reason = "Failed" if seen.service else "Pending"
        return valid, condition(EXPORT_READY, False, reason, valid.message), NO_CONFLICT
    if cluster in inputs.closed:
        message = f"the cluster {cluster} may not export it: {inputs.closed[cluster]}"
        return valid, condition(EXPORT_READY, False, "Failed", message), NO_CONFLICT
    if notes := _exported(seen)[1]:
        ready = condition(EXPORT_READY, False, "Failed", f"exported, except that {name_some(notes)}")
    else:
        to = f"the ClusterSet {inputs.sets[cluster]}" if cluster in inputs.sets else "the hub's ServiceImport"
        ready = condition(EXPORT_READY, True, "Exported", f"exported to {to}")
    return valid, ready, peers.conflict if peers else NO_CONFLICT
