"""What the hub keeps of a member's Services, exports, imports and their CRDs."""

from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from navarch.api import marks
from navarch.api.model import load
from navarch.api.services.exports import (
    DERIVED_FROM,
    EXPORTS,
    GENERATED_BY,
    ServiceExportSpec,
    ServiceImportSpec,
)
from navarch.objects.identity import Obj, annotations_of, labels_of, managed_fields
from navarch.objects.pointers import dig, pick
from navarch.planner.services.clustersets.merge import ValidExport, decode_record

_AS_IN_AN_IMPORT = (
    "ipFamilies",
    "sessionAffinity",
    "sessionAffinityConfig",
    "internalTrafficPolicy",
    "trafficDistribution",
)


def import_manager(hub_id: str) -> str:
    """The field manager of all that is written for exports. That of copies would make an object a copy."""
    return f"navarch-imports:{hub_id}"


class Provenance(Enum):
    """How an object came to be on a member."""

    GENERATED = auto()
    """This hub made it for a ClusterSet."""
    DELIVERED = auto()
    """It is the copy of one of this hub's templates."""
    FOREIGN = auto()

    @classmethod
    def of(cls, obj: Obj, hub_id: str) -> "Provenance":
        labels = labels_of(obj)
        if marks.HUB in labels:
            return cls.DELIVERED if labels[marks.HUB] == hub_id else cls.FOREIGN
        return cls.GENERATED if labels.get(GENERATED_BY) == hub_id else cls.FOREIGN


@dataclass(frozen=True, kw_only=True, slots=True)
class SeenService:
    """A Service, which may be exported or derived."""

    uid: str
    version: str
    provenance: Provenance
    derived_from: str
    is_terminating: bool
    type: str
    has_selector: bool
    family_policy: str
    spec: ServiceImportSpec
    """As an import would describe it, with its cluster IPs."""

    @classmethod
    def of(cls, obj: Obj, hub_id: str) -> "SeenService":
        metadata, spec = obj["metadata"], obj.get("spec") or {}
        is_headless = spec.get("clusterIP") == "None"
        described = pick(spec, *_AS_IN_AN_IMPORT) | {
            "type": "Headless" if is_headless else "ClusterSetIP",
            "ports": spec.get("ports") or (),
            "ips": () if is_headless else spec.get("clusterIPs") or (),
        }
        return cls(
            uid=metadata.get("uid", ""),
            version=metadata.get("resourceVersion", ""),
            provenance=Provenance.of(obj, hub_id),
            derived_from=annotations_of(obj).get(DERIVED_FROM, ""),
            is_terminating="deletionTimestamp" in metadata,
            type=spec.get("type", "ClusterIP"),
            has_selector=bool(spec.get("selector")),
            family_policy=spec.get("ipFamilyPolicy", ""),
            spec=load(ServiceImportSpec, described),
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class SeenExport:
    """A ServiceExport."""

    version: str
    generation: int
    created: str
    is_terminating: bool
    spec: ServiceExportSpec
    conditions: list[Obj]
    is_reported: bool
    """Whether this hub wrote its conditions, and not another implementation of the API."""

    @classmethod
    def of(cls, obj: Obj, hub_id: str) -> "SeenExport":
        metadata, conditions = obj["metadata"], dig(obj, "status", "conditions") or []
        ours = (entry for entry in managed_fields(obj) if entry.get("manager") == import_manager(hub_id))
        return cls(
            version=metadata["resourceVersion"],
            generation=metadata["generation"],
            created=metadata["creationTimestamp"],
            is_terminating="deletionTimestamp" in metadata,
            spec=load(ServiceExportSpec, obj.get("spec") or {}),
            conditions=conditions,
            is_reported=any(_owns_a_condition(entry, conditions) for entry in ours),
        )


def _owns_a_condition(entry: Obj, conditions: list[Obj]) -> bool:
    """An emptied list can stay with its manager."""
    owned = dig(entry, "fieldsV1", "f:status", "f:conditions")
    return bool(conditions) and owned is not None and list(owned) != ["."]


def import_spec(obj: Obj) -> ServiceImportSpec | None:
    """None if the import has no spec that can be read. The API makes it optional."""
    with suppress(ValueError):
        return load(ServiceImportSpec, obj.get("spec") or {})
    return None


@dataclass(frozen=True, kw_only=True, slots=True)
class SeenImport:
    """A ServiceImport."""

    api_version: str
    uid: str
    version: str
    generation: int
    provenance: Provenance
    is_terminating: bool
    labels: dict[str, str]
    annotations: dict[str, str]
    stored_spec: Obj
    status: Obj
    spec: ServiceImportSpec | None
    has_own_addresses: bool
    """Whether anyone but this hub's import controller wrote `spec.ips`."""
    exports: tuple[ValidExport, ...]
    """Those that it was last made from."""

    @classmethod
    def of(cls, obj: Obj, hub_id: str) -> "SeenImport":
        metadata, provenance, spec = obj["metadata"], Provenance.of(obj, hub_id), import_spec(obj)
        others = (entry for entry in managed_fields(obj) if entry.get("manager") != import_manager(hub_id))
        record = "" if provenance is Provenance.FOREIGN else annotations_of(obj).get(EXPORTS, "")
        return cls(
            api_version=obj["apiVersion"],
            uid=metadata["uid"],
            version=metadata["resourceVersion"],
            generation=metadata["generation"],
            provenance=provenance,
            is_terminating="deletionTimestamp" in metadata,
            labels=labels_of(obj),
            annotations=annotations_of(obj),
            stored_spec=obj.get("spec") or {},
            status=obj.get("status") or {},
            spec=spec,
            has_own_addresses=bool(spec and spec.ips)
            and any(dig(entry, "fieldsV1", "f:spec", "f:ips") is not None for entry in others),
            exports=decode_record(record),
        )


@dataclass(frozen=True, kw_only=True)
class SeenObjects:
    """What one member has of one Service's name."""

    has_namespace: bool = True
    service: SeenService | None = None
    export: SeenExport | None = None
    imported: SeenImport | None = None
    derived: SeenService | None = None
    """The Service that has the derived Service's name, whoever made it."""


@dataclass(frozen=True, kw_only=True)
class SeenDefinition:
    """One of the two CRDs. It may be an older one that somebody else installed."""

    uid: str
    version: str
    """The version to use, or empty while none is served."""
    schema: Obj

    @classmethod
    def of(cls, crd: Obj) -> "SeenDefinition":
        conditions = {(found["type"], found["status"]) for found in dig(crd, "status", "conditions") or ()}
        served = [version for version in crd["spec"]["versions"] if version["served"]]
        if not served or ("Established", "True") not in conditions:
            return cls(uid=crd["metadata"]["uid"], version="", schema={})
        best = max(served, key=lambda version: version["storage"])
        schema = dig(best, "schema", "openAPIV3Schema") or {}
        return cls(uid=crd["metadata"]["uid"], version=best["name"], schema=schema)


def as_stored(value: Any, schema: Obj) -> Any:
    """The value without the fields and items that the schema has no room for.

    An older CRD lacks some. Sent all the same, they would be missed at every look, and be sent again.
    """
    if isinstance(value, list):
        return [as_stored(item, schema.get("items") or {}) for item in value[: schema.get("maxItems")]]
    if not isinstance(value, dict) or not (known := schema.get("properties")):
        return value
    is_open = schema.get("x-kubernetes-preserve-unknown-fields")
    return {
        key: as_stored(part, known.get(key, {})) for key, part in value.items() if is_open or key in known
    }
