"""Sentences about the rules that shape one cluster's copy, for `plan` and `explain`."""

from collections.abc import Iterator, Sequence

from navarch.api.placement import Toleration
from navarch.plan.drafting import Draft
from navarch.plan.scheduling import divides
from navarch.plan.scheduling.filters import describe_limit, limiting_taint
from navarch.plan.situation import Situation


def notes_on(situation: Situation, plan: Draft, cluster: str) -> tuple[str, ...]:
    candidate = situation.candidates[cluster]
    if not candidate.cluster.spec.taints:
        return ()
    taints = (limiting_taint(candidate, tolerations) for tolerations in _dividing_tolerations(plan, cluster))
    return tuple(dict.fromkeys(describe_limit(taint) for taint in taints if taint))


def _dividing_tolerations(plan: Draft, cluster: str) -> Iterator[Sequence[Toleration]]:
    """The tolerations of each policy that gives the cluster a divided share."""
    spec = plan.binding.spec
    has_share = any(target.name == cluster and target.replicas is not None for target in spec.clusters)
    if has_share and spec.placement and divides(spec.placement):
        yield spec.placement.cluster_tolerations
    for allotment in plan.allotments:
        if allotment.shares.get(cluster) is not None:
            yield allotment.claim.tolerations or ()
