"""Merges the exports of one Service into its import. Where they disagree, the oldest wins."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from navarch.api import fields, marks
from navarch.api.conditions import Condition, condition
from navarch.api.model import Model
from navarch.api.services.exports import EXPORT_CONFLICT, ImportedPort, ServiceImportSpec
from navarch.objects.text import name_some

MAX_METADATA_BYTES = 16 * 1024
"""For an export's labels, and for its annotations. Every import records those of every export."""
_MAX_PREFIX = 253


class ExportedService(Model, frozen=True, kw_only=True):
    """What one export would have the import be."""

    spec: ServiceImportSpec
    labels: dict[str, str]
    annotations: dict[str, str]


class ValidExport(NamedTuple):
    """One cluster's export of a Service that can be exported."""

    cluster: str
    created: str
    """In RFC 3339 and UTC, so that it sorts as text."""
    service: ExportedService


class _RecordEntry(Model, frozen=True, kw_only=True):
    """Exports that agree, which most do, so that a record stays short."""

    service: ExportedService
    clusters: dict[str, str]
    """When each one's export was created."""


@dataclass(frozen=True)
class MergedService:
    """The exports of one Service, oldest first, and what they come to."""

    exports: tuple[ValidExport, ...]
    service: ExportedService
    conflict: Condition


_PROPERTIES: Mapping[str, tuple[str, Callable[[ExportedService], object]]] = {
    "TypeConflict": ("being headless", lambda it: it.spec.type),
    "PortConflict": ("ports", lambda it: frozenset(it.spec.ports)),
    "IPFamilyConflict": ("ipFamilies", lambda it: frozenset(it.spec.ip_families)),
    "SessionAffinityConflict": ("sessionAffinity", lambda it: it.spec.session_affinity),
    "SessionAffinityConfigConflict": ("sessionAffinityConfig", lambda it: it.spec.session_affinity_config),
    "InternalTrafficPolicyConflict": ("internalTrafficPolicy", lambda it: it.spec.internal_traffic_policy),
    "TrafficDistributionConflict": ("trafficDistribution", lambda it: it.spec.traffic_distribution),
    "LabelsConflict": ("exportedLabels", lambda it: it.labels),
    "AnnotationsConflict": ("exportedAnnotations", lambda it: it.annotations),
}
NO_CONFLICT = condition(EXPORT_CONFLICT, False, "NoConflicts", "no other export disagrees")


def merge(exports: Iterable[ValidExport]) -> MergedService:
    """Merges one or more exports. Those of one age are ordered by their clusters' names."""
    ordered = tuple(sorted(exports, key=lambda export: (export.created, export.cluster)))
    oldest = ordered[0].service
    ports = united(port for export in ordered for port in export.service.spec.ports)
    return MergedService(ordered, replace(oldest, spec=replace(oldest.spec, ports=ports)), _conflict(ordered))


def united(ports: Iterable[ImportedPort]) -> tuple[ImportedPort, ...]:
    """The ports without those whose name, or whose protocol and number, an earlier one has."""
    kept: dict[str, ImportedPort] = {}
    sockets: set[tuple[str, int]] = set()
    for port in ports:
        if port.name not in kept and port.socket not in sockets:
            kept[port.name] = port
            sockets.add(port.socket)
    return tuple(kept.values())


def _conflict(exports: Sequence[ValidExport]) -> Condition:
    if not (found := list(_disagreements(exports[0].service, exports[1:]))):
        return NO_CONFLICT
    clauses = "; ".join(f"{name_some(clusters)} in {what}" for _, what, clusters in found)
    message = f"the export in {exports[0].cluster} is the oldest and wins. These differ from it: {clauses}"
    reasons = ",".join(reason for reason, _, _ in found)
    return condition(EXPORT_CONFLICT, True, reasons, message)


def _disagreements(
    oldest: ExportedService, others: Sequence[ValidExport]
) -> Iterator[tuple[str, str, list[str]]]:
    # The settings of another affinity differ as a matter of course.
    alike = [it for it in others if it.service.spec.session_affinity == oldest.spec.session_affinity]
    for reason, (what, read) in _PROPERTIES.items():
        compared = alike if what == "sessionAffinityConfig" else others
        if clusters := sorted(export.cluster for export in compared if read(export.service) != read(oldest)):
            yield reason, _describe_ports(oldest, compared) if what == "ports" else what, clusters


def _describe_ports(oldest: ExportedService, others: Sequence[ValidExport]) -> str:
    def text(ports: Iterable[ImportedPort]) -> str:
        words = (f"{it.name} {it.port}/{it.socket[0]} {it.app_protocol}".strip() for it in ports)
        return name_some(sorted(set(words))) or "none"

    theirs = (
        port for it in others if it.service.spec.ports != oldest.spec.ports for port in it.service.spec.ports
    )
    return f"ports ({text(theirs)}, against {text(oldest.spec.ports)})"


def exportable(service: ExportedService) -> tuple[ExportedService, list[str]]:
    """The export without the labels and annotations that no import may have, and a note on each of those.

    An API server would refuse the import for them, so that one export would stop all the others.
    """
    labels, of_labels = _usable("exportedLabels", service.labels, fields.LABEL_VALUE)
    annotations, of_annotations = _usable("exportedAnnotations", service.annotations, "(?s).*")
    return replace(service, labels=labels, annotations=annotations), of_labels + of_annotations


def _usable(field: str, entries: Mapping[str, str], value_pattern: str) -> tuple[dict[str, str], list[str]]:
    if len(msgspec.json.encode(entries)) > MAX_METADATA_BYTES:
        return {}, [f"spec.{field} is larger than {MAX_METADATA_BYTES // 1024} KiB"]
    kept, notes = {}, []
    for key, value in sorted(entries.items()):
        prefix = key.rpartition("/")[0]
        if marks.is_mark(key) or f".{prefix}".endswith(".navarch.io"):
            notes.append(f"spec.{field}[{key}] is reserved")
        elif (
            len(prefix) <= _MAX_PREFIX
            and re.fullmatch(fields.LABEL_KEY, key)
            and re.fullmatch(value_pattern, value)
        ):
            kept[key] = value
        else:
            notes.append(f"spec.{field}[{key}] is not valid")
    return kept, notes


def encode_record(exports: Iterable[ValidExport]) -> str:
    """The exports as the value of an import's annotation."""
    entries: dict[bytes, _RecordEntry] = {}
    for export in exports:
        new = _RecordEntry(service=export.service, clusters={})
        entries.setdefault(msgspec.json.encode(new, order="sorted"), new).clusters[export.cluster] = (
            export.created
        )
    return msgspec.json.encode(list(entries.values()), order="sorted").decode()


def decode_record(text: str) -> tuple[ValidExport, ...]:
    """The exports of a record, or none if it cannot be read. It is a member's word, so it is checked."""
    try:
        entries = msgspec.json.decode(text, type=list[_RecordEntry])
    except ValueError:
        return ()
    services = ((entry, exportable(entry.service)[0]) for entry in entries)
    return tuple(
        ValidExport(*dated, service) for entry, service in services for dated in entry.clusters.items()
    )
