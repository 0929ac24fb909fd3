"""Interprets any other kind, by its CRD and by the conventions that most controllers follow."""

from collections.abc import Sequence
from datetime import datetime

import msgspec

from navarch.api.kinds.copies import CopyStatus, Health
from navarch.interpreters.aggregation import CopySet, merge_conditions, not_yet_ready
from navarch.interpreters.custom.definitions import Definition, Version
from navarch.interpreters.custom.described import POD_SPEC, Described, read_replicas
from navarch.interpreters.custom.rules import is_ready
from navarch.interpreters.interpreter import Share, Workload
from navarch.interpreters.status import (
    GENERATION_FIELDS,
    MAX_REPORT_BYTES,
    conditions_of,
    count,
    generations,
    is_behind,
    status_of,
    whole_number,
)
from navarch.objects.identity import Obj, clone
from navarch.objects.pointers import Path, dig, drop, put

_USUAL_COUNTS = ("availableReplicas", "readyReplicas", "updatedReplicas", "unavailableReplicas")
_HEARTBEATS = ("lastHeartbeatTime", "lastProbeTime")


class Custom(Described):
    """The interpreter of a custom kind that has no script or shipped description."""

    @classmethod
    def of(cls, definition: Definition) -> "Custom":
        return cls(definition=definition, replica_field=definition.stored.spec_replicas, pod_spec=POD_SPEC)

    def workload(self, template: Obj) -> Workload | None:
        # What an unset count means is known only to the kind's controller.
        path = self.definition.version_of(template).spec_replicas
        if path is None or dig(template, *path) is None:
            return None
        return Workload(read_replicas(template, path), self.requirements(template))

    def revise(self, manifest: Obj, share: Share) -> Obj:
        if path := self.definition.version_of(manifest).spec_replicas:
            put(manifest, path, share.replicas)
        return manifest

    def retain(self, manifest: Obj, copy: Obj) -> Obj:
        return manifest

    def reflect(self, copy: Obj) -> Obj | None:
        if (status := whole_status(copy)) is None:
            return None
        return status | generations(copy) if _names_generation(status) else status

    def health(self, copy: Obj) -> Health:
        status, version = status_of(copy), self.definition.version_of(copy)
        if not version.has_status:  # Each status write is then a new generation, which nothing can observe.
            copy = {"status": status}
        awaited = not status and "observedGeneration" in (version.status_fields or ())
        if awaited or is_behind(status, count(copy, "metadata", "generation")):
            return "Unhealthy"
        return "Unhealthy" if "Ready" in conditions_of(status) and not is_ready(copy) else "Healthy"

    def aggregate(
        self, template: Obj, copies: Sequence[CopyStatus], *, per_cluster: bool, now: datetime
    ) -> Obj | None:
        if not self.definition.versions:
            return None
        version = self.definition.version_of(template)
        statuses = [status_of(template), *(copy.status or {} for copy in copies)]
        tracked = any(whole_number(known.get("observedGeneration")) is not None for known in statuses[1:])
        copy_set = CopySet(template, copies, now, tracks_generation=tracked)
        ranked = copy_set.ranked(_USUAL_COUNTS[:3])
        if len(copies) == 1:
            status = _mirror(copy_set, version)
        else:
            status = _combine(copy_set, version, ranked[:1] if per_cluster else ranked)
        seen = [known["observedGeneration"] for known in statuses if "observedGeneration" in known]
        if tracked or (seen and whole_number(seen[0]) is not None):
            observed = copy_set.observed_generation
            status["observedGeneration"] = str(observed) if isinstance(seen[-1], str) else observed
        return version.fit(status, (*ranked, copy_set.old)) if status or copy_set.old else None


def whole_status(copy: Obj) -> Obj | None:
    """A copy's status without heartbeats, and without its largest fields if it is too big to report."""
    if not status_of(copy):
        return None
    status = clone(status_of(copy))
    for condition in conditions_of(status).values():
        for field in _HEARTBEATS:
            condition.pop(field, None)
    if (size := len(msgspec.json.encode(status))) > MAX_REPORT_BYTES:
        sizes = {field: len(msgspec.json.encode({field: value})) - 1 for field, value in status.items()}
        for field in sorted(sizes, key=lambda field: (field == "conditions", -sizes[field])):
            del status[field]
            if (size := size - sizes[field]) <= MAX_REPORT_BYTES:
                break
    return status


def _names_generation(status: Obj) -> bool:
    return any("observedGeneration" in part for part in (status, *conditions_of(status).values()))


def _counts(version: Version) -> list[Path]:
    if version.status_replicas is None:
        return []
    return [version.status_replicas[1:], *((name,) for name in _USUAL_COUNTS)]


def _mirror(copies: CopySet, version: Version) -> Obj:
    """The only copy's status, with the template's generations. Without a report, the last one stays."""
    (report,) = copies.reports
    status = clone(report.status or copies.old)
    if report.status and _names_generation(status):
        for field in GENERATION_FIELDS:
            drop(status, field)
    for path in _counts(version) if not report.status else ():
        if dig(status, *path) is not None:
            put(status, path, 0)
    for type_, condition in conditions_of(status).items():
        fresh = report.condition(type_) is not None
        if "observedGeneration" in condition:
            before = count(conditions_of(copies.old), type_, "observedGeneration")
            condition["observedGeneration"] = copies.generation if fresh else before
        if type_ == "Ready" and not fresh:
            condition |= copies.dated([not_yet_ready(copies)])[0]
    return status


def _combine(copies: CopySet, version: Version, counted: Sequence[Obj]) -> Obj:
    """Merge what has a meaning across clusters: the scale subresource's fields, and conditions."""
    status: Obj = {}
    known = [copies.old, *(report.status for report in copies.reports)]
    for path in _counts(version):
        if any(dig(part, *path) is not None for part in known):
            put(status, path, sum(count(part, *path) for part in counted))
    if version.selector and version.selector[0] == "status":
        selectors = (dig(part, *version.selector[1:]) for part in reversed(known))
        if selector := next(filter(None, selectors), None):
            put(status, version.selector[1:], selector)
    types = sorted({type_ for part in known for type_ in conditions_of(part)})
    if conditions := merge_conditions(copies, types):
        status["conditions"] = conditions
    return status
