"""Why a template is, or is not, on each cluster."""

from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from navarch.api.conditions import Condition
from navarch.api.kinds.bindings import Binding, BindingSpec
from navarch.api.kinds.copies import CopyStatus, Health
from navarch.hub.cache.bindings import Bindings
from navarch.kube import Client
from navarch.objects.identity import Key
from navarch.planner.decide import Decision
from navarch.planner.model.eligibility import follows_everywhere, ineligibility
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.results import Role, Target
from navarch.preview.explain.modifications import modifications
from navarch.preview.explain.policies import PolicyVerdict, near_misses, verdicts
from navarch.simulator.simulation import Simulation, decision_in
from navarch.simulator.snapshot import simulate_template


class ClusterVerdict(Struct, frozen=True, kw_only=True, rename="camel"):
    """Why the template is, or is not, on one cluster."""

    name: str
    placed: bool
    reasons: list[str]
    replicas: int | None = None
    applied: bool = False
    health: Health = "Unknown"


class Explanation(Struct, frozen=True, kw_only=True, rename="camel"):
    """The answer of `navarch explain`."""

    api_version: str
    kind: str
    namespace: str
    name: str
    summary: str
    policies: list[PolicyVerdict]
    near_misses: list[PolicyVerdict]
    clusters: list[ClusterVerdict]
    conditions: list[Condition]
    """The binding's, as the hub last wrote them."""
    warnings: list[str]


async def explain(client: Client, key: Key) -> Explanation:
    async with simulate_template(client, key) as (simulation, snapshot):
        return replace(await explain_in(simulation, key), warnings=snapshot.warnings)


async def explain_in(simulation: Simulation, key: Key) -> Explanation:
    state, inputs = simulation.state, await simulation.inputs(key)
    decision = await decision_in(inputs)
    template, binding = simulation.overlay.peek(key), state.bindings.of(key)
    targets = {target.cluster: target for target in state.expected_states.get(key, decision.expected).targets}
    ineligible = ineligibility(template) if template else "the template is deleted"
    explainer = _Explainer(
        state.bindings, inputs, decision, ineligible, await modifications(state.transforms, inputs)
    )
    clusters = [explainer.verdict(name, targets.get(name)) for name in sorted(inputs.candidates)]
    api_version = template["apiVersion"] if template else ""
    return Explanation(
        api_version=binding.spec.resource.api_version if binding else api_version,
        kind=key.kind,
        namespace=key.namespace,
        name=key.name,
        summary=explainer.summary(clusters),
        policies=verdicts(inputs, decision),
        near_misses=near_misses(simulation, template) if template and not ineligible else [],
        clusters=clusters,
        conditions=list(binding.status.conditions) if binding else [],
        warnings=[],
    )


class _Explainer:
    def __init__(
        self,
        bindings: Bindings,
        inputs: Inputs,
        decision: Decision,
        ineligible: str,
        modified: Mapping[str, list[str]],
    ) -> None:
        self._bindings, self._inputs, self._decision, self._ineligible = (
            bindings,
            inputs,
            decision,
            ineligible,
        )
        self._recorded, self._modified = inputs.stored_copies(), modified

    def summary(self, clusters: list[ClusterVerdict]) -> str:
        count, scheduled = sum(cluster.placed for cluster in clusters), self._decision.expected.scheduled
        placed = f"placed on {count} of {len(clusters)} clusters"
        if scheduled and scheduled.status != "True":
            return f"{placed}; scheduling failed: {scheduled.message}"
        return placed if count else f"not placed: {self._unwanted()}"

    def verdict(self, name: str, target: Target | None) -> ClusterVerdict:
        reasons = list(self._decision.verdicts.get(name, ()))
        claim_schedules = self._decision.expected.claim_schedules
        claimed = [
            f"{schedule.claim.author.source}: {'; '.join(schedule.verdicts.get(name, ()))}"
            for schedule in claim_schedules
        ]
        if target is None or (binding := self._decision.binding) is None:
            return ClusterVerdict(name=name, placed=False, reasons=reasons + claimed or [self._unwanted()])
        recorded, copy = self._recorded.get(name), self._decision.rendered.get(name)
        if reasons and target.role is Role.PLACED and all(own.name != name for own in binding.spec.clusters):
            reasons = [f"its own policy leaves the cluster out: {'; '.join(reasons)}"]
        reasons += [*claimed, *self._implied_placements(binding, name), *filter(None, [target.disagreement])]
        reasons += [note for note in target.notes if not (target.lag and note in self._rollout_message())]
        reasons += _leaving(binding.spec, target)
        reasons += [f"overridden by {rule}" for rule in (copy.overrides if copy else ())]
        if copy and not target.lag:
            reasons += self._modified[name]
        if target.lag and (rollout := self._decision.expected.rollout):
            reasons.append(f"it keeps an earlier revision: {target.lag} ({rollout.message})")
        reasons += _state_of(target, recorded)
        return ClusterVerdict(
            name=name,
            placed=target.role not in (Role.LEAVING, Role.RETAINED),
            reasons=list(dict.fromkeys(reasons)) or ["the binding names it"],
            replicas=target.replicas,
            applied=bool(recorded and recorded.applied),
            health=recorded.health if recorded else "Unknown",
        )

    def _rollout_message(self) -> str:
        rollout = self._decision.expected.rollout
        return rollout.message if rollout else ""

    def _unwanted(self) -> str:
        inputs, scheduled = self._inputs, self._decision.expected.scheduled
        if self._ineligible or inputs.hold:
            return inputs.hold.message if inputs.hold else self._ineligible
        if inputs.policy_match.awaiting_activation:
            return "its policy is Lazy, and waits for the template's next edit"
        if scheduled and scheduled.status != "True":
            return scheduled.message
        if self._decision.binding is None:
            return "no policy selects it, and nothing that is placed depends on it"
        return "no policy or dependent puts it there"

    def _implied_placements(self, binding: Binding, cluster: str) -> Iterator[str]:
        if self._inputs.template and follows_everywhere(self._inputs.template):
            yield "a namespace goes to every cluster"
        for dependent in binding.spec.required_by:
            if any(listed.name == cluster for listed in dependent.clusters):
                parent = self._bindings.store.get((dependent.namespace, dependent.name))
                user = parent.spec.resource.key if parent else dependent.name
                if parent is None or any(
                    use.propagate and use.scope.kind == self._inputs.key.kind
                    for use in parent.spec.dependencies
                ):
                    yield f"{user} depends on it there"
                else:
                    yield f"{user}, which has the same policy, runs there"


def _leaving(spec: BindingSpec, target: Target) -> Iterator[str]:
    for task in spec.graceful_eviction_tasks:
        if task.from_cluster == target.cluster:
            yield f"it is being evicted, since {task.message}"
    if target.move:
        stays = f"keeps its {target.replicas} replicas" if target.role is Role.PLACED else "stays"
        yield f"the copy {stays} for now, {target.move}; `navarch moves finish` lets it go"
    if target.retention:
        yield f"{target.retention}; see `navarch retained`"
    for removal in spec.leaving:
        if removal.name == target.cluster and not target.move:
            yield f"its copy is being {'released' if removal.release else 'removed'}"


def _state_of(target: Target, recorded: CopyStatus | None) -> Iterator[str]:
    if target.hold:
        yield f"the copy is held: {target.hold.message}"
    elif target.waiting and not (recorded and recorded.applied and recorded.digest == target.digest):
        yield target.waiting.message
    if recorded is None:
        yield "the cluster has not reported on it yet"
        return
    if recorded.stale:
        yield "the cluster is not ready"
    if recorded.applied_message not in ("", recorded.waiting_for) and not target.hold:
        yield recorded.applied_message
    if recorded.health == "Unhealthy":
        yield "the copy is not healthy"
    if recorded.drift:
        yield f"changed on the member: {', '.join(recorded.drift)}"
