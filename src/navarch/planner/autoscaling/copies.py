"""Works out which copies follow a template's replica count, and how many pods each makes of one replica."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import msgspec

from navarch.api.delivery import Intent, Report
from navarch.api.kinds.bindings import BindingSpec, TargetCluster
from navarch.api.kinds.tenancy import PODS, counted_limits
from navarch.interpreters.status import whole_number
from navarch.objects.pointers import Path, dig
from navarch.objects.quantities import ONE_POD, parse_resources
from navarch.planner.model.quotas import QuotaState
from navarch.planner.model.results import Target
from navarch.planner.scheduling import divides

_NONE, _WHOLE = Fraction(0), Fraction(1)


class ScaledCopy(NamedTuple):
    """A copy whose load counts."""

    cluster: str
    weight: Fraction = _WHOLE
    """Its pods for each replica of the template: 1 if it is Duplicated, and 0 if it is on its way out."""
    is_needed: bool = True
    """Whether the data is partial without it."""


class FixedCopy(NamedTuple):
    """A copy whose replicas do not follow the template's, so that its load is no reason to scale."""

    cluster: str
    replicas: int
    why: str


@dataclass(frozen=True, kw_only=True)
class TargetCopies:
    """All copies of an autoscaler's target."""

    scaled: Sequence[ScaledCopy] = ()
    fixed: Sequence[FixedCopy] = ()

    @property
    def weight(self) -> Fraction:
        return sum((copy.weight for copy in self.scaled), _NONE)

    @property
    def fixed_pods(self) -> int:
        return sum(copy.replicas for copy in self.fixed)


def target_copies(
    spec: BindingSpec,
    targets: Sequence[Target],
    intents: Mapping[str, Intent],
    reports: Mapping[str, Report],
    field: Path,
) -> TargetCopies:
    """Weights come from the placement, and not from what runs.

    So while a quota or a suspension holds the copies back, the same load keeps asking for the same count.
    """
    weights, awaited, rendered = _weights(spec), _awaited(spec), _rendered_replicas(intents, field)
    by_cluster, scaled, fixed = {target.cluster: target for target in targets}, [], []
    for name in sorted({*weights, *awaited, *spec.evicting_clusters()}):
        target, report = by_cluster.get(name) or Target(cluster=name), reports.get(name)
        if why := _why_fixed(target, intents.get(name), rendered.get(name), field):
            fixed.append(FixedCopy(name, (report and report.wanted) or 0, why))
        elif name not in weights or weights[name] or target.replicas:
            is_needed = name in weights or name in awaited
            scaled.append(ScaledCopy(name, weights.get(name, _NONE), is_needed))
    return TargetCopies(scaled=scaled, fixed=fixed)


def _weights(spec: BindingSpec) -> dict[str, Fraction]:
    """A cluster that several policies choose gets the largest share."""
    is_divided = spec.placement is not None and divides(spec.placement)
    weights = dict(_parts(spec.clusters)) if is_divided else {it.name: _WHOLE for it in spec.clusters}
    for clusters in [claim.clusters for claim in spec.claims] + [user.clusters for user in spec.required_by]:
        for name, weight in _parts(clusters):
            weights[name] = max(weight, weights.get(name, _NONE))
    return weights


def _parts(clusters: Sequence[TargetCluster]) -> Iterator[tuple[str, Fraction]]:
    total = sum(cluster.replicas or 0 for cluster in clusters) or 1
    return ((it.name, _WHOLE if it.replicas is None else Fraction(it.replicas, total)) for it in clusters)


def _awaited(spec: BindingSpec) -> set[str]:
    """The clusters whose old copy serves until it is replaced, which one that is kept for good does not."""
    tasks = spec.graceful_eviction_tasks
    evicted = (it.from_cluster for it in tasks if it.purge_mode == "Gracefully" and not it.suppress_deletion)
    return {*evicted, *(removal.name for removal in spec.leaving if not removal.is_due)}


def _rendered_replicas(intents: Mapping[str, Intent], field: Path) -> dict[str, int | None]:
    manifests = {intent.manifest for intent in intents.values() if intent.manifest}
    counts = {manifest: whole_number(dig(msgspec.json.decode(manifest), *field)) for manifest in manifests}
    return {name: counts.get(intent.manifest) for name, intent in intents.items()}


def _why_fixed(target: Target, intent: Intent | None, rendered: int | None, field: Path) -> str:
    if target.autoscaled:
        return "an autoscaler on the member scales it"
    if intent and (intent.handling.create_only or field in intent.handling.member_fields):
        return "its replicas are left to the member"
    is_overridden = rendered is not None and target.replicas not in (None, rendered)
    return "an override sets its replicas" if is_overridden else ""


class QuotaCeiling(NamedTuple):
    """The highest replica count that a namespace's quotas have room for."""

    replicas: int
    limit: str
    """The quota and resource that run out first."""


def quota_ceiling(state: QuotaState, spec: BindingSpec, copies: TargetCopies) -> QuotaCeiling | None:
    """The hub refuses all of a growth that does not fit, so an autoscaler asks only for what does."""
    own = parse_resources(spec.usage.total if spec.usage else None)
    pods, weight = own.get(PODS, 0) // ONE_POD, copies.weight
    rooms = [
        (
            max(0, limit - state.used.get(name, 0) - own[name]) * pods // own[name],
            f"{key} of FederatedResourceQuota {quota.metadata.name}",
        )
        for quota in state.quotas
        for key, (name, limit) in counted_limits(quota).items()
        if own.get(name)
    ]
    if not (rooms and weight):
        return None
    more, tightest = min(rooms)
    return QuotaCeiling((pods + more - copies.fixed_pods) // weight, tightest)
