"""Builds the writes to a member's ServiceImport and ServiceExport. Each is None if nothing would change."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from navarch.api.conditions import Condition, condition
from navarch.api.model import dump
from navarch.api.services.exports import (
    EXPORT_CONFLICT,
    EXPORT_READY,
    EXPORT_VALID,
    EXPORTS,
    GENERATED_BY,
    IMPORT_READY,
    ServiceImportSpec,
    derived_name,
)
from navarch.objects.clock import format_time
from navarch.objects.identity import Obj
from navarch.objects.patches import merge_patch
from navarch.objects.pointers import pick
from navarch.planner.services.clustersets.decide import LOCAL_ONLY, MemberOrders
from navarch.planner.services.clustersets.derived import serves
from navarch.planner.services.clustersets.merge import MergedService, encode_record, merge
from navarch.planner.services.clustersets.observed import SeenExport, SeenImport, SeenService, as_stored

_EXPORT_CONDITIONS = (EXPORT_VALID, EXPORT_READY, EXPORT_CONFLICT)


def generated_import(merged: MergedService, derived: SeenService | None, hub_id: str, schema: Obj) -> Obj:
    """The labels, annotations and spec of an import that the hub makes."""
    service = merged.service
    metadata = {
        "labels": service.labels | {GENERATED_BY: hub_id},
        "annotations": service.annotations | {EXPORTS: encode_record(merged.exports)},
    }
    spec = dump(service.spec) | ({} if service.spec.is_headless else _addresses(derived))
    return {"metadata": metadata, "spec": _stored("spec", spec, schema)}


def generated_patch(live: SeenImport, wanted: Obj) -> Obj | None:
    """Labels and annotations that others have added stay, and those that were exported before go."""
    before = merge(live.exports).service if live.exports else None
    metadata = {}
    for part, have in (("labels", live.labels), ("annotations", live.annotations)):
        ours = pick(have, *wanted["metadata"][part], *(getattr(before, part) if before else ()))
        metadata[part] = merge_patch(ours, wanted["metadata"][part])
    return _patch(live, metadata, merge_patch(live.stored_spec, wanted["spec"]))


def delivered_patch(
    live: SeenImport, merged: MergedService | None, derived: SeenService | None, schema: Obj
) -> Obj | None:
    """Adds the record, and this cluster's addresses unless the template has some."""
    record = encode_record(merged.exports) if merged else None
    annotations = {} if live.annotations.get(EXPORTS) == record else {EXPORTS: record}
    spec: Obj = {}
    if live.spec and not live.has_own_addresses:
        # Families that the template names are not this controller's to change.
        fields = ("ips",) if live.spec.ip_families else ("ips", "ipFamilies")
        wanted = {} if live.spec.is_headless else pick(_addresses(derived), *fields)
        spec = merge_patch(pick(live.stored_spec, *fields), _stored("spec", wanted, schema))
    return _patch(live, {"annotations": annotations}, spec)


def import_readiness(
    name: str, spec: ServiceImportSpec | None, orders: MemberOrders, derived: SeenService | None
) -> Condition:
    """The condition Ready of an import whose derived Service the member has not refused."""
    service = f"the Service {derived_name(name)}"
    if orders.conflict:
        return condition(IMPORT_READY, False, "Conflict", orders.conflict)
    if derived is None or spec is None:
        return condition(IMPORT_READY, False, "Pending", f"waiting for {service}")
    if not serves(derived, spec):
        return condition(
            IMPORT_READY, False, "Pending", f"waiting for {service} to have this type and these ports"
        )
    if orders.merged is None:
        return condition(
            IMPORT_READY, False, "Pending", orders.withheld or "no cluster exports the Service to this one"
        )
    if orders.is_local_only:
        return condition(IMPORT_READY, False, "NoLocalEndpoints", LOCAL_ONLY)
    return condition(
        IMPORT_READY, True, "Ready", "; ".join(filter(None, (f"served by {service}", orders.withheld)))
    )


def import_status_patch(
    live: SeenImport, merged: MergedService | None, ready: Condition, schema: Obj, now: datetime
) -> Obj | None:
    stored = live.status.get("conditions") or []
    clusters = sorted(export.cluster for export in merged.exports) if merged else []
    status = {
        "clusters": [{"cluster": cluster} for cluster in clusters] or None,
        "endpointSliceObjects": "Present",
        "conditions": _conditions(stored, [ready], [IMPORT_READY], live.generation, now),
    }
    return _status_patch(live.version, live.status, _stored("status", status, schema))


def export_status_patch(
    live: SeenExport, conditions: Sequence[Condition] | None, schema: Obj, now: datetime
) -> Obj | None:
    if conditions is None:
        return None
    status = {
        "conditions": _conditions(live.conditions, conditions, _EXPORT_CONDITIONS, live.generation, now)
    }
    return _status_patch(
        live.version, {"conditions": live.conditions or None}, _stored("status", status, schema)
    )


def _addresses(derived: SeenService | None) -> Obj:
    return pick(dump(derived.spec), "ips", "ipFamilies") if derived and derived.spec.ips else {}


def _stored(part: str, value: Obj, schema: Obj) -> Obj:
    stored: Obj = as_stored({part: value}, schema).get(part, {})
    return stored


def _patch(live: SeenImport, metadata: Obj, spec: Obj) -> Obj | None:
    metadata = {part: change for part, change in metadata.items() if change}
    if not (metadata or spec):
        return None
    return {"metadata": metadata | {"resourceVersion": live.version}} | ({"spec": spec} if spec else {})


def _status_patch(version: str, stored: Obj, wanted: Obj) -> Obj | None:
    change = {field: value for field, value in wanted.items() if value != stored.get(field)}
    return {"metadata": {"resourceVersion": version}, "status": change} if change else None


def _conditions(
    stored: Sequence[Obj], fresh: Sequence[Condition], ours: Sequence[str], generation: int, now: datetime
) -> list[Obj] | None:
    """The stored conditions with ours replaced in place. An unchanged status keeps its time."""
    by_type = {found["type"]: found for found in stored}
    for type_ in set(ours) - {new.type for new in fresh}:
        by_type.pop(type_, None)
    for new in fresh:
        old = by_type.get(new.type, {})
        since = old.get("lastTransitionTime") if old.get("status") == new.status else None
        dated = {"lastTransitionTime": since or format_time(now)}
        by_type[new.type] = dump(replace(new, observed_generation=generation)) | dated
    return list(by_type.values()) or None
