"""Orders a template after the workloads beside it: it follows them to a cluster, and leaves after them.

Navarch cannot see all that a pod uses or is guarded by. So any template that is not a workload counts as
needed by the workloads of its namespace, or if it has no namespace, by all of them.
"""

from collections.abc import Iterator

from navarch.api.compaction.ledger import copies_of
from navarch.api.kinds.bindings import Binding, BindingSpec
from navarch.api.kinds.clusters import Cluster
from navarch.api.services.exports import MCS_CRDS
from navarch.dialects.karmada import author_of
from navarch.objects.identity import Key
from navarch.planner.model.groups import running_clusters
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.workloads import is_workload
from navarch.planner.scheduling.affinity import matches
from navarch.planner.scheduling.placements import terms_from


def is_evicting(cluster: Cluster) -> bool:
    return any(taint.effect == "NoExecute" for taint in cluster.spec.taints)


def workloads_on(inputs: Inputs, cluster: str) -> Iterator[Binding]:
    """The neighbouring workloads that may have pods on the cluster, except those that are being deleted.

    A template with prerequisites also passes over those that stay only for their dependents, of which it may
    be one. Otherwise the two would wait for each other.
    """
    is_dependent = inputs.binding is not None and bool(inputs.binding.spec.prerequisites)
    for workload in tuple(inputs.neighbours.workloads):
        spec = workload.spec
        if spec.resource.key == inputs.key or cluster not in running_clusters(spec):
            continue
        if is_dependent and any(it.name == cluster and it.waiting_for == "Users" for it in spec.leaving):
            continue
        is_deleted = workload.metadata.deletion_timestamp and not spec.wanted_clusters()
        copy = copies_of(workload.status).get(cluster)
        if not is_deleted and not (copy and copy.finished):
            yield workload


def needing_workload(inputs: Inputs, binding: Binding, name: str) -> Key | None:
    """A workload that has to leave the cluster before this template, which is no workload, may.

    One that is to stay there counts too if it has the same policy, or if the cluster evicts templates.
    Otherwise the template's removal is what its own policy asks for.
    """
    cluster, policy = inputs.candidates[name].cluster, author_of(binding)
    for workload in workloads_on(inputs, name):
        spec = workload.spec
        if (
            is_evicting(cluster)
            or name not in spec.wanted_clusters()
            or _is_stranded(spec, cluster)
            or (policy and author_of(workload) == policy)
        ):
            return spec.resource.key
    return None


def leaving_workload(inputs: Inputs, name: str) -> Key | None:
    leaving = (found.spec for found in workloads_on(inputs, name) if name not in found.spec.wanted_clusters())
    return next((spec.resource.key for spec in leaving), None)


def moving_workload(inputs: Inputs, name: str) -> Key | None:
    """A workload that has to leave an evicting cluster before this one, which no other cluster takes over.

    Such a workload runs on every cluster that it may, as an ingress controller or an operator does. It
    waits for all that are moving away, and for those of other namespaces that have nowhere to go.
    """
    cluster = inputs.candidates[name].cluster
    for workload in workloads_on(inputs, name):
        spec = workload.spec
        if _is_stranded(spec, cluster):
            if spec.resource.namespace != inputs.key.namespace:
                return spec.resource.key
        elif spec.replacements and name not in spec.wanted_clusters():
            return spec.resource.key
    return None


def followed_workloads(inputs: Inputs, binding: Binding) -> list[tuple[Binding, set[str]]]:
    """The workloads of the template's own policy that are on clusters which it was not given, with those.

    Only built-in kinds follow. A custom kind may stand for something that must exist once, as a database.
    Exports and imports follow too, or the pods could not be called, or call, where they now run.
    """
    spec, policy, neighbours = binding.spec, author_of(binding), inputs.neighbours
    is_custom = inputs.defined_by and inputs.key.group_kind not in MCS_CRDS
    if is_custom or not inputs.key.namespace or is_workload(spec):
        return []
    before = inputs.binding.spec if inputs.binding else spec
    given = {target.name for target in (*spec.clusters, *(t for c in spec.required_by for t in c.clusters))}
    given |= spec.evicting_clusters()
    followed = {target.name for dependent in before.required_by for target in dependent.clusters}
    # A cluster that the template is just losing is one that its workloads may be about to lose too.
    losing = before.named_clusters() - followed - {kept.name for kept in before.retained}
    settled = {removal.name for removal in before.leaving if inputs.has_settled(removal.since)}
    joining = neighbours.policy_clusters - (losing - settled)
    found = []
    for name in sorted(filter(inputs.is_member, (joining | followed) - given)):
        beside = [workload for workload in workloads_on(inputs, name) if author_of(workload) == policy]
        if beside:
            found.append((min(beside, key=lambda workload: workload.metadata.name), {name}))
    return found


def still_followed(inputs: Inputs, binding: Binding) -> list[tuple[Binding, set[str]]]:
    """The workloads that the template followed before its policy went or was held, where they still run."""
    if inputs.binding is None or binding.spec.placement is None or is_workload(binding.spec):
        return []
    pulled = {target.name for dependent in binding.spec.required_by for target in dependent.clusters}
    return [
        (workload, {target.name})
        for dependent in inputs.binding.spec.required_by
        for target in dependent.clusters
        if target.name not in pulled
        for workload in workloads_on(inputs, target.name)
        if (workload.metadata.namespace, workload.metadata.name) == (dependent.namespace, dependent.name)
    ]


def is_stranded(spec: BindingSpec) -> bool:
    """Whether the template keeps its clusters only because no other would take it."""
    return spec.unscheduled or any(claim.stranded for claim in spec.claims)


def _is_stranded(spec: BindingSpec, cluster: Cluster) -> bool:
    """Whether the workload is on the cluster only because it could not be, or was not, scheduled anew."""
    if is_stranded(spec):
        return True
    if spec.placement is None or all(target.name != cluster.name for target in spec.clusters):
        return False
    return not any(matches(tier, cluster) for term in terms_from(spec.placement, "") for tier in term.tiers)
