"""Leaves a workload's replicas to each member that the hub has sent an autoscaler for it.

The autoscaler's binding records what it scales and where, before it is sent and until it is gone. So the
decision about the workload needs only bindings, which a restarted hub loads before it decides anything.
"""

from collections.abc import Mapping

import msgspec
from msgspec.structs import asdict, replace

from navarch.api.kinds.bindings import BindingSpec, PlacedDependency
from navarch.interpreters.references import is_autoscaler, scale_target
from navarch.objects.identity import Obj
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.options import replica_field
from navarch.planner.model.results import Targets
from navarch.planner.placement.dependencies import unplaced
from navarch.planner.placement.overlap import CopySettings


def leave_replicas_to_members(inputs: Inputs, settings: dict[str, CopySettings]) -> dict[str, CopySettings]:
    """Make the replica count a member's field on each cluster where an autoscaler scales the template."""
    field = replica_field(inputs.interpreter)
    for cluster in inputs.autoscalers.keys() & settings.keys():
        handling = settings[cluster].handling
        if field not in handling.member_fields:
            handling = replace(handling, member_fields=(*handling.member_fields, field))
            settings = settings | {cluster: replace(settings[cluster], handling=handling)}
    return settings


def record_scale_targets(inputs: Inputs, spec: BindingSpec, found: Targets) -> BindingSpec:
    """Record what an autoscaler's copies scale. An old target stays until the copy is updated or gone."""
    if not is_autoscaler(inputs.key.group_kind):
        return spec
    recorded = {cluster for target in spec.scales for cluster in target.clusters}
    manifests = _sent_manifests(inputs, found, recorded)
    unchanged = spec.named_clusters() - {name for name in manifests if found.copies[name].applied}
    clusters = {unplaced(old): unchanged.intersection(old.clusters) for old in spec.scales}
    for name, manifest in manifests.items():
        if target := scale_target(manifest):
            clusters.setdefault(target, set()).add(name)
    scales = (
        PlacedDependency(**asdict(target), clusters=tuple(sorted(clusters[target])))
        for target in sorted(clusters, key=lambda target: (target.scope, target.api_version))
        if clusters[target]
    )
    return replace(spec, scales=tuple(scales))


def _sent_manifests(inputs: Inputs, found: Targets, recorded: set[str]) -> Mapping[str, Obj]:
    manifests = {}
    for name, target in found.targets.items():
        served = inputs.candidates[name].versions
        if name not in recorded and served and inputs.key.group_kind not in served:
            continue
        if name in found.rendered and not target.hold:
            manifests[name] = msgspec.json.decode(found.rendered[name].manifest)
        elif name not in recorded and found.copies[name].digest and inputs.template:
            manifests[name] = inputs.template  # A held copy from before bindings had this record.
    return manifests
