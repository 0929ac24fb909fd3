"""Why a template is, or is not, on each cluster."""

from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from navarch.api.conditions import Condition
from navarch.api.kinds.bindings import Binding, BindingSpec, CopyStatus, Health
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
from navarch.simulator.snapshot import looking_at


class ClusterVerdict(Struct, frozen=True, kw_only=True, rename="camel"):
    name: str
    placed: bool
    reasons: list[str]
    replicas: int | None = None
    applied: bool = False
    health: Health = "Unknown"


class Explanation(Struct, frozen=True, kw_only=True, rename="camel"):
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
    async with looking_at(client, key) as (simulation, present):
        return replace(await explain_in(simulation, key), warnings=present.warnings)


async def explain_in(simulation: Simulation, key: Key) -> Explanation:
    state, inputs = simulation.state, await simulation.inputs(key)
    decision = await decision_in(inputs)
    template, binding = simulation.overlay.peek(key), state.bindings.of(key)
    targets = {each.cluster: each for each in state.expected_states.get(key, decision.expected).targets}
    barred = ineligibility(template) if template else "the template is deleted"
    account = _Account(
        state.bindings, inputs, decision, barred, await modifications(state.transforms, inputs)
    )
    clusters = [account.verdict(name, targets.get(name)) for name in sorted(inputs.candidates)]
    api_version = template["apiVersion"] if template else ""
    return Explanation(
        api_version=binding.spec.resource.api_version if binding else api_version,
        kind=key.kind,
        namespace=key.namespace,
        name=key.name,
        summary=account.summary(clusters),
        policies=verdicts(inputs, decision),
        near_misses=near_misses(simulation, template) if template and not barred else [],
        clusters=clusters,
        conditions=list(binding.status.conditions) if binding else [],
        warnings=[],
    )


class _Account:
    def __init__(
        self,
        bindings: Bindings,
        inputs: Inputs,
        decision: Decision,
        barred: str,
        altered: Mapping[str, list[str]],
    ) -> None:
        self._bindings, self._inputs, self._decision, self._barred = bindings, inputs, decision, barred
        self._recorded, self._altered = inputs.stored_copies(), altered

    def summary(self, clusters: list[ClusterVerdict]) -> str:
        count, scheduled = sum(each.placed for each in clusters), self._decision.expected.scheduled
        placed = f"placed on {count} of {len(clusters)} clusters"
        if scheduled and scheduled.status != "True":
            return f"{placed}; scheduling failed: {scheduled.message}"
        return placed if count else f"not placed: {self._unwanted()}"

    def verdict(self, name: str, target: Target | None) -> ClusterVerdict:
        reasons = list(self._decision.verdicts.get(name, ()))
        claim_schedules = self._decision.expected.claim_schedules
        claimed = [
            f"{each.claim.author.source}: {'; '.join(each.verdicts.get(name, ()))}"
            for each in claim_schedules
        ]
        if target is None or (binding := self._decision.binding) is None:
            return ClusterVerdict(name=name, placed=False, reasons=reasons + claimed or [self._unwanted()])
        said, copy = self._recorded.get(name), self._decision.rendered.get(name)
        if (
            reasons
            and target.role is Role.PLACED
            and all(each.name != name for each in binding.spec.clusters)
        ):
            reasons = [f"its own policy leaves the cluster out: {'; '.join(reasons)}"]
        reasons += [*claimed, *self._wishes(binding, name), *filter(None, [target.disagreement])]
        reasons += [note for note in target.notes if not (target.lag and note in self._rollout_message())]
        reasons += _leaving(binding.spec, target)
        reasons += [f"overridden by {rule}" for rule in (copy.overrides if copy else ())]
        if copy and not target.lag:
            reasons += self._altered[name]
        if target.lag and (rollout := self._decision.expected.rollout):
            reasons.append(f"it keeps an earlier revision: {target.lag} ({rollout.message})")
        reasons += _state_of(target, said)
        return ClusterVerdict(
            name=name,
            placed=target.role not in (Role.LEAVING, Role.RETAINED),
            reasons=list(dict.fromkeys(reasons)) or ["the binding names it"],
            replicas=target.replicas,
            applied=bool(said and said.applied),
            health=said.health if said else "Unknown",
        )

    def _rollout_message(self) -> str:
        rollout = self._decision.expected.rollout
        return rollout.message if rollout else ""

    def _unwanted(self) -> str:
        inputs, scheduled = self._inputs, self._decision.expected.scheduled
        if self._barred or inputs.hold:
            return inputs.hold.message if inputs.hold else self._barred
        if inputs.policy_match.dormant:
            return "its policy is Lazy, and waits for the template's next edit"
        if scheduled and scheduled.status != "True":
            return scheduled.message
        if self._decision.binding is None:
            return "no policy selects it, and nothing that is placed depends on it"
        return "no policy or dependent puts it there"

    def _wishes(self, binding: Binding, cluster: str) -> Iterator[str]:
        if self._inputs.template and follows_everywhere(self._inputs.template):
            yield "a namespace goes to every cluster"
        for dependent in binding.spec.required_by:
            if any(each.name == cluster for each in dependent.clusters):
                parent = self._bindings.store.get((dependent.namespace, dependent.name))
                user = parent.spec.resource.key if parent else dependent.name
                if parent is None or any(
                    use.scope.kind == self._inputs.key.kind for use in parent.spec.dependencies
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
    for departure in spec.leaving:
        if departure.name == target.cluster and not target.move:
            yield f"its copy is being {'released' if departure.release else 'removed'}"


def _state_of(target: Target, said: CopyStatus | None) -> Iterator[str]:
    if target.hold:
        yield f"the copy is held: {target.hold.message}"
    elif target.waiting and not (said and said.applied and said.digest == target.digest):
        yield target.waiting.message
    if said is None:
        yield "the cluster has not reported on it yet"
        return
    if said.stale:
        yield "the cluster is not ready"
    if said.applied_message not in ("", said.waiting_for) and not target.hold:
        yield said.applied_message
    if said.health == "Unhealthy":
        yield "the copy is not healthy"
    if said.drift:
        yield f"changed on the member: {', '.join(said.drift)}"
