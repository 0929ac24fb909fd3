"""Takes an edit of a HelmChart that drops objects through the deletion brake.

Only a member knows what a chart renders there. So it stops Helm before the first write, reports what would
go, and goes on once its intent allows that much.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.conditions import REMOVAL_HELD
from navarch.api.delivery import Drop
from navarch.api.helm import HELM_CHART
from navarch.api.kinds.bindings import BindingSpec
from navarch.api.removals import PendingDrop
from navarch.planner.model.inputs import Hold, Inputs, Ruling
from navarch.planner.model.results import Targets
from navarch.planner.removal.orders import orders_on

_HELD = Hold(REMOVAL_HELD, "the deletion brake holds an edit that removes objects; see `navarch brake`")


def plan_drops(inputs: Inputs, found: Targets) -> tuple[PendingDrop, ...]:
    """Advances each cluster's drop by one step.

    Members answer one by one, and a change that is too large is to remove nothing. So the first answer also
    stands for each cluster that has a release and still lacks its edit.
    """
    if inputs.key.group_kind != HELM_CHART or inputs.binding is None:
        return ()
    stored, asked = _stored(inputs), {}
    for name, report in inputs.reports.items():
        if report.drop and name in found.targets and report.drop.digest == found.targets[name].digest:
            asked[name] = report.drop
    first = next((asked[name] for name in sorted(asked) if name not in stored), None)
    drops = []
    for name, target in found.targets.items():
        copy, drop = found.copies[name], stored.get(name)
        if name not in asked and copy.applied:
            continue
        if drop and target.digest in ("", drop.digest):
            drops.append(_advanced(inputs, drop, asked.get(name)))
        elif (size := asked.get(name, first)) and (name in asked or _awaits_an_edit(inputs, name, found)):
            drops.append(_begun(inputs, name, replace(size, digest=target.digest)))
    return tuple(drops)


def drop_hold(inputs: Inputs, cluster: str, digest: str) -> Hold | None:
    """The brake's hold on the copy with this digest. Any other edit, such as an undo, is free of it."""
    drop = _stored(inputs).get(cluster)
    is_held = drop and (drop.brake, drop.digest) == ("Held", digest) and not _order(inputs, cluster)
    return _HELD if is_held else None


def allowed_drop(spec: BindingSpec, cluster: str) -> Drop | None:
    return next((_size(drop) for drop in spec.drops if drop.name == cluster and not drop.brake), None)


def _awaits_an_edit(inputs: Inputs, name: str, found: Targets) -> bool:
    target, known = found.targets[name], inputs.reports.get(name) or inputs.stored_copies().get(name)
    is_sent = bool(target.digest) and not (target.hold or target.waiting)
    return is_sent and known is not None and known.digest not in ("", target.digest)


def _begun(inputs: Inputs, name: str, size: Drop) -> PendingDrop:
    return PendingDrop(
        name=name,
        digest=size.digest,
        objects=size.objects,
        workloads=size.workloads,
        brake=None if inputs.rulings is None else "Pending",
    )


def _advanced(inputs: Inputs, drop: PendingDrop, asked: Drop | None) -> PendingDrop:
    if drop.brake == "Held":
        order = _order(inputs, drop.name)
        return replace(drop, brake=None, release=order == "keep") if order else drop
    if asked and not _size(drop).covers(asked):
        return _begun(inputs, drop.name, asked)
    ruling = Ruling.PASS if inputs.rulings is None else inputs.rulings.get(drop.name)
    return replace(drop, brake="Held" if ruling is Ruling.HOLD else None) if drop.brake and ruling else drop


def _size(drop: PendingDrop) -> Drop:
    return Drop(digest=drop.digest, objects=drop.objects, workloads=drop.workloads, keep=drop.release)


def _stored(inputs: Inputs) -> Mapping[str, PendingDrop]:
    return {drop.name: drop for drop in inputs.binding.spec.drops} if inputs.binding else {}


def _order(inputs: Inputs, cluster: str) -> str | None:
    return orders_on(inputs.binding.metadata, marks.BRAKE).get(cluster) if inputs.binding else None
