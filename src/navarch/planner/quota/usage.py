"""Counts what a template's copies use. Rendered copies are counted, so no override gets round a quota."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import msgspec

from navarch.api.kinds.bindings import BindingSpec
from navarch.api.kinds.copies import CopyStatus
from navarch.api.kinds.tenancy import PODS, ClusterUsage, Usage
from navarch.interpreters.custom.described import POD_SPEC, read_replicas
from navarch.interpreters.interpreter import InterpreterError
from navarch.interpreters.pods import pod_requests
from navarch.interpreters.status import count
from navarch.objects.identity import GroupKind, Obj
from navarch.objects.pointers import dig
from navarch.objects.quantities import (
    ONE_POD,
    Resources,
    add_resources,
    highest,
    parse_resources,
    write_amounts,
)
from navarch.objects.work import BYTES_PER_UNIT, spend
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.options import replica_field
from navarch.planner.model.results import Rendered, Role, Targets
from navarch.planner.model.workloads import JOB
from navarch.planner.placement.overlap import CopySettings, placed_sizes

_NOTHING: Resources = {}
_POD_COUNTS = {JOB: "parallelism", GroupKind("", "ReplicationController"): "replicas"}
"""Kinds that can run more pods than the scheduler counts. A Job's copy keeps the completions that it has."""


@dataclass(frozen=True, kw_only=True)
class Account:
    """What a template used before a decision, what it asks for, and what its binding is to record."""

    before: Resources
    asked: Resources
    usage: Usage
    awaits_reports: bool
    """Whether a member's report can change the usage."""


@dataclass(frozen=True)
class _Pods:
    """So many pods of one size. All the components of a workload count as one."""

    count: int
    size: Resources

    @classmethod
    def of(cls, usage: Resources) -> "_Pods":
        pods = usage.get(PODS, 0) // ONE_POD
        return cls(pods, {name: -(-amount // pods) for name, amount in usage.items()} if pods else {})

    def times(self, pods: int) -> Resources:
        return {name: amount * pods for name, amount in self.size.items()} if pods else {}

    @property
    def usage(self) -> Resources:
        return self.times(self.count)


def account(
    inputs: Inputs, spec: BindingSpec, found: Targets, settings: Mapping[str, CopySettings]
) -> Account | None:
    """None for a template that has no replicas. Raises NavarchError if a copy cannot be counted.

    Room is taken before a copy is sent, and freed only once its cluster has confirmed the smaller copy.
    """
    stored = inputs.binding.spec if inputs.binding else None
    recorded = stored.usage if stored else None
    if not recorded and spec.replicas is None and not _has_replicas(inputs):
        return None
    rendered = _count_copies(inputs, found.rendered)
    before = _by_cluster(recorded) if recorded else _assumed(stored, spec, rendered)
    sizes, kept = placed_sizes(spec), {share.name for share in spec.kept_shares}
    running: dict[str, Resources] = {
        name: before.get(name, _NOTHING) for name in spec.outgoing_clusters() - found.targets.keys()
    }
    asked: dict[str, Resources] = {}
    is_autoscaled = False
    for name, target in found.targets.items():
        old, copy, pods = before.get(name, _NOTHING), found.copies[name], rendered.get(name)
        if copy.finished:
            continue
        handling, report = settings[name].handling, inputs.reports.get(name)
        if pods is None:
            running[name] = new = old
        elif replica_field(inputs.interpreter) in handling.member_fields and copy.digest and old:
            # What the member has scaled to cannot be refused, but it counts.
            now = count(copy.status, "replicas") if copy.status else _Pods.of(old).count
            # A copy that is re-created starts with the hub's count.
            new = pods.times(max(_Pods.of(old).count, pods.count if handling.recreate else 0))
            running[name] = _until_confirmed(inputs, pods.times(max(now, 1)), old, copy)
            is_autoscaled = True
        else:
            new = pods.times(sizes.get(name) or 0) if name in kept else pods.usage
            running[name] = _until_confirmed(inputs, pods.usage, old, copy)
        is_frozen = handling.create_only or any(
            path[0] == "spec" and path != replica_field(inputs.interpreter) for path in handling.member_fields
        )
        if target.hold or is_frozen or (report and report.error and report.digest):
            new, running[name] = highest((new, old)), highest((running[name], old))
        if target.role is Role.PLACED:
            asked[name] = new
    # A move costs the larger of its two sides, so that it needs no room of its own and frees none early.
    staying = (asked[name] if name in kept else running[name] for name in asked)
    outgoing = (usage for name, usage in running.items() if name in kept or name not in asked)
    total = highest((add_resources(asked.values()), add_resources(staying), add_resources(outgoing)))
    return Account(
        before=parse_resources(recorded.total) if recorded else add_resources(before.values()),
        asked=add_resources(asked.values()),
        usage=Usage(total=write_amounts(total), clusters=_grouped(running)),
        awaits_reports=is_autoscaled or running != asked,
    )


def _until_confirmed(inputs: Inputs, new: Resources, old: Resources, copy: CopyStatus) -> Resources:
    """Surplus pods are gone once the copy is applied, and larger ones once all its pods are replaced."""
    if not copy.applied:
        return highest((new, old))
    # A ReplicaSet replaces no pod, and a StatefulSet can be healthy without doing so.
    is_told = not inputs.defined_by or "updatedReplicas" in (copy.status or {})
    has_old_pods = is_told and count(copy.status, "updatedReplicas") < count(copy.status, "replicas")
    if copy.health != "Unhealthy" and not has_old_pods:
        return new
    was = _Pods.of(old)
    return highest((new, was.times(min(was.count, _Pods.of(new).count))))


def _has_replicas(inputs: Inputs) -> bool:
    if inputs.key.group_kind in _POD_COUNTS:
        return inputs.template is not None
    try:
        return inputs.template is not None and inputs.interpreter.workload(inputs.template) is not None
    except InterpreterError:
        return True


def _count_copies(inputs: Inputs, rendered: Mapping[str, Rendered]) -> dict[str, _Pods]:
    counted: dict[bytes, _Pods] = {}
    for copy in rendered.values():
        if copy.manifest not in counted:
            spend(100 + len(copy.manifest) // BYTES_PER_UNIT, "counting its copies against the quota")
            counted[copy.manifest] = _pods_of(inputs, msgspec.json.decode(copy.manifest))
    return {name: counted[copy.manifest] for name, copy in rendered.items()}


def _pods_of(inputs: Inputs, manifest: Obj) -> _Pods:
    limits = inputs.interpreter.limits(manifest)
    if field := _POD_COUNTS.get(inputs.key.group_kind):
        requests = pod_requests(dig(manifest, *POD_SPEC) or {})
        return _Pods(read_replicas(manifest, ("spec", field)), _pod_size(requests, limits))
    workload = inputs.interpreter.workload(manifest)
    if workload and workload.components:
        pods = sum(part.replicas for part in workload.components)
        return _Pods(1, {**_pod_size(workload.requests, limits), PODS: pods * ONE_POD})
    needs = workload.requirements.resource_request if workload and workload.requirements else None
    return _Pods(workload.replicas if workload else 0, _pod_size(parse_resources(needs), limits))


def _pod_size(requests: Resources, limits: Resources) -> Resources:
    """A pod's usage by the names that quotas use. No limit counts as less than its request."""
    parts = {"requests": requests, "limits": highest((requests, limits))}
    sizes = {f"{side}.{name}": n for side, part in parts.items() for name, n in part.items() if n > 0}
    return sizes | {PODS: ONE_POD}


def _assumed(stored: BindingSpec | None, spec: BindingSpec, now: Mapping[str, _Pods]) -> dict[str, Resources]:
    """What a template that was placed before the quota uses: its stored shares, as far as they changed."""
    if stored is None:
        return {}
    needs = stored.replica_requirements.resource_request if stored.replica_requirements else None
    plain, sizes = _Pods(0, _pod_size(parse_resources(needs), {})), placed_sizes(spec)
    assumed = {}
    for name, share in placed_sizes(stored).items():
        is_same = name in now and (share, stored.replicas) == (sizes.get(name), spec.replicas)
        pods = now[name].count if is_same else (stored.replicas or 0) if share is None else share
        assumed[name] = now.get(name, plain).times(pods)
    return assumed


def _by_cluster(usage: Usage) -> dict[str, Resources]:
    groups = ((group.names, parse_resources(group.used)) for group in usage.clusters)
    return {name: used for names, used in groups for name in names}


def _grouped(running: Mapping[str, Resources]) -> tuple[ClusterUsage, ...]:
    groups: dict[Iterable[tuple[str, int]], list[str]] = {}
    for name in sorted(filter(running.get, running)):
        groups.setdefault(frozenset(running[name].items()), []).append(name)
    return tuple(
        ClusterUsage(names=tuple(names), used=write_amounts(dict(used))) for used, names in groups.items()
    )
