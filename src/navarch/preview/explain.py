"""Answers `explain` for one template: why it is where it is."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from navarch.api.conditions import Condition
from navarch.api.helm import HELM_CHART, HelmRelease
from navarch.api.kinds.bindings import Binding, BindingSpec, Patch
from navarch.api.kinds.copies import CopyStatus, Health
from navarch.api.kinds.envelopes import envelope_of
from navarch.api.kinds.kubestellar import CustomTransform
from navarch.dialects.karmada import policy_name
from navarch.dialects.kubestellar.transforms import removals
from navarch.errors import NavarchError
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.kubestellar import Transforms
from navarch.interpreters.interpreter import run_interpreter
from navarch.interpreters.masking import Mask, holds_secrets
from navarch.kube import Client
from navarch.objects.identity import GroupKind, Key, Obj
from navarch.objects.pointers import dig, format_pointer
from navarch.objects.text import name_some
from navarch.planner.decide import Decision
from navarch.planner.model.eligibility import follows_everywhere, is_template_kind
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.results import Rendered, Role, Target
from navarch.planner.overrides.clusternet import apply_patches, unpatched
from navarch.planner.placement.access import closed_to_policy
from navarch.planner.placement.draft import make_draft
from navarch.planner.status.charts import pins_of
from navarch.planner.status.copy_state import CopyHealth, copy_health, describe_dropped, describe_health
from navarch.preview.autoscaling.cron import cron_verdicts
from navarch.preview.autoscaling.explain import AutoscalerVerdict, autoscaler_verdicts
from navarch.preview.near_misses import find_near_misses, policy_mistakes, title_of
from navarch.preview.unrecorded import missing_dependencies, scheduler_reasons
from navarch.simulator.simulation import Simulation, decision_in
from navarch.simulator.snapshot import HubSnapshot, simulate_template
from navarch.views.copies import CellState, cells_of
from navarch.views.findings import Level, findings_of
from navarch.views.policies import problems_of
from navarch.views.services import ServiceRow

_LATER = "the next change to the template or its placement"
_LAZY = ", but is Lazy: its latest settings wait for the template's next edit"
_MAX_LIKELY = 3
_TROUBLES = {CellState.FAILED: "not applied", CellState.UNHEALTHY: "failing", CellState.STALE: "out of reach"}


class PolicyVerdict(Struct, frozen=True, kw_only=True, rename="camel"):
    """What one policy makes of the template."""

    policy: str
    """Kind/name or Kind/namespace/name."""
    verdict: str
    claims: bool = False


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
    problems: list[str]
    """The answer, if anything is wrong: the causes, the gravest first."""
    envelope: str
    """The name of the Envelope that holds the template. Empty for a live object."""
    policies: list[PolicyVerdict]
    near_misses: list[PolicyVerdict]
    clusters: list[ClusterVerdict]
    conditions: list[Condition]
    """The binding's, as the hub last wrote them."""
    warnings: list[str]
    autoscalers: list[AutoscalerVerdict] = []
    sharing: tuple[ServiceRow, ...] = ()
    """For a Service that is shared between clusters, its providers and consumers."""


async def explain(client: Client, key: Key) -> Explanation:
    async def ask(simulation: Simulation, snapshot: HubSnapshot) -> Explanation:
        found = await explain_in(simulation, key)
        stale = [] if snapshot.hub.is_current else [snapshot.hub.notice]
        warnings = snapshot.warnings(kinds_used(simulation, key))
        warnings += simulation.state.interpreters.webhooks.warnings()
        return replace(found, problems=stale + found.problems, warnings=warnings)

    return await simulate_template(client, key, ask)


def kinds_used(simulation: Simulation, key: Key) -> set[GroupKind]:
    """The template's kind, and those of the dependencies that go with it."""
    binding = simulation.state.bindings.of(key)
    uses = binding.spec.dependencies if binding else ()
    return {key.group_kind, *(use.scope.group_kind for use in uses if use.propagate)}


async def explain_in(simulation: Simulation, key: Key) -> Explanation:
    state, inputs = simulation.state, await simulation.inputs(key)
    decision = await decision_in(inputs)
    template, binding = state.templates.get(key) or simulation.overlay.peek(key), state.bindings.of(key)
    targets = {target.cluster: target for target in state.expected_states.get(key, decision.expected).targets}
    obstacle = state.policies.obstacle(key, template) if template else None
    ineligible = (obstacle.message if obstacle else "") if template else "the template is deleted"
    modified = await _modifications(state.transforms, inputs)
    reasons = await run_interpreter(inputs.interpreter, lambda: scheduler_reasons(inputs, decision))
    explainer = _Explainer(
        state.bindings, inputs, decision, reasons, ineligible, modified, inputs.stored_copies()
    )
    clusters = [explainer.verdict(name, targets.get(name)) for name in sorted(inputs.candidates)]
    mask = mask_of(simulation, inputs, decision)
    clusters = [replace(it, reasons=[mask.message(text, key) for text in it.reasons]) for it in clusters]
    conditions = binding.status.conditions if binding else ()
    summary, policies = explainer.summary(clusters), _verdicts(inputs, decision)
    is_claimed = any(policy.claims for policy in policies) or any(cluster.placed for cluster in clusters)
    near = (
        find_near_misses(simulation, template, is_claimed=is_claimed) if template and not ineligible else []
    )
    is_policy = not is_template_kind(key.group_kind)
    likely = [] if is_claimed else [miss for miss in near if miss.would_place][:_MAX_LIKELY]
    autoscalers = [*await autoscaler_verdicts(simulation, key), *await cron_verdicts(simulation, key)]
    if own := next((it for it in autoscalers if it.autoscaler == str(key)), None):
        summary, clusters = own.summary, []
    problems = [
        *(_troubles(binding, summary) if binding else ()),
        *_fetch_failures(key, template),
        *(f"Envelope {name}: {message}" for name, message in simulation.clashes(key).items()),
        *await missing_dependencies(simulation, inputs, decision.binding),
        *(f"{it.autoscaler}: {problem}" for it in autoscalers if it is not own for problem in it.problems),
        *policy_mistakes(simulation, inputs),
        *(f"{title_of(miss.policy)} nearly selects it: {miss.why}" for miss in likely),
        *(problem.message for problem in (problems_of(template) if template and is_policy else ())),
    ]
    api_version = template["apiVersion"] if template else ""
    return Explanation(
        api_version=binding.spec.resource.api_version if binding else api_version,
        kind=key.kind,
        namespace=key.namespace,
        name=key.name,
        summary=summary,
        problems=[mask.message(problem, key) for problem in problems],
        envelope=envelope_of(template) if template else "",
        policies=policies,
        near_misses=[PolicyVerdict(policy=title_of(miss.policy), verdict=miss.why) for miss in near],
        clusters=clusters,
        conditions=[replace(it, message=mask.message(it.message, key)) for it in conditions],
        warnings=[],
        autoscalers=autoscalers,
    )


def _fetch_failures(key: Key, template: Obj | None) -> list[str]:
    pins = pins_of(template).values() if template and key.group_kind == HELM_CHART else ()
    return [pin.error for pin in pins if pin.error]


def _troubles(binding: Binding, summary: str) -> Iterator[str]:
    """What `status` and the dashboard find wrong, with every cluster's own cause."""
    alike: dict[tuple[CellState, str], list[str]] = {}
    for cluster, cell in cells_of(binding).items():
        if cell.state in _TROUBLES:
            alike.setdefault((cell.state, cell.message), []).append(cluster)
    for trouble, words in _TROUBLES.items():
        for (state, message), clusters in alike.items():
            if state is trouble:
                yield f"{words} on {name_some(clusters, 8)}" + (message and f": {message}")
    for finding in findings_of(binding, {}):
        if finding.severity >= Level.WARNING and finding.detail not in summary:
            yield f"{finding.title.lower()}: {finding.detail}"


@dataclass(frozen=True)
class _Explainer:
    bindings: Bindings
    inputs: Inputs
    decision: Decision
    scheduled: Mapping[str, tuple[str, ...]]
    ineligible: str
    modified: Mapping[str, list[str]]
    recorded: Mapping[str, CopyStatus]

    def summary(self, clusters: list[ClusterVerdict]) -> str:
        count, scheduled = sum(cluster.placed for cluster in clusters), self.decision.expected.scheduled
        placed = f"placed on {count} of {len(clusters)} clusters"
        recorded = (self.recorded.get(cluster.name) for cluster in clusters if cluster.placed)
        if failing := sum(bool(copy and copy_health(copy) is CopyHealth.FAILING) for copy in recorded):
            placed += f", and failing on {failing}"
        if held := sum(bool(it.hold) for it in self.decision.expected.targets if it.role is Role.PLACED):
            placed += f", and held on {held}"
        if scheduled and scheduled.status != "True":
            return f"{placed}; scheduling failed: {scheduled.message}"
        return placed if count else f"not placed: {self._unwanted()}"

    def verdict(self, name: str, target: Target | None) -> ClusterVerdict:
        reasons = list(self.scheduled.get(name, ()))
        claimed = [
            f"{schedule.claim.author.source}: {'; '.join(schedule.verdicts.get(name, ()))}"
            for schedule in self.decision.expected.claim_schedules
        ]
        if (binding := self.decision.binding) and not reasons:  # Nothing is scheduled for a held template.
            reasons = list(filter(None, [closed_to_policy(self.inputs, binding).get(name)]))
        if target is None or binding is None:
            return ClusterVerdict(name=name, placed=False, reasons=reasons + claimed or [self._unwanted()])
        recorded, copy = self.recorded.get(name), self.decision.rendered.get(name)
        if reasons and target.role is Role.PLACED and all(own.name != name for own in binding.spec.clusters):
            reasons = [f"its own policy leaves the cluster out: {'; '.join(reasons)}"]
        reasons += [*claimed, *self._implied_placements(binding, name), *filter(None, [target.disagreement])]
        rollout = self.decision.expected.rollout
        staged = rollout.message if rollout else ""
        reasons += [note for note in target.notes if not (target.lag and note in staged)]
        reasons += _leaving(binding.spec, target)
        reasons += _release_of(self.inputs.key, copy)
        reasons += [f"overridden by {rule}" for rule in (copy.overrides if copy else ())]
        if copy and not target.lag:
            reasons += self.modified[name]
        if target.lag and rollout:
            state = "it keeps an earlier revision" if copy else "it is not sent the template as it is now"
            reasons.append(f"{state}: {target.lag} ({rollout.message})")
        reasons += _state_of(target, recorded)
        return ClusterVerdict(
            name=name,
            placed=target.role not in (Role.LEAVING, Role.RETAINED),
            reasons=list(dict.fromkeys(reasons)) or ["the binding names it"],
            replicas=target.replicas,
            applied=bool(recorded and recorded.applied),
            health=recorded.health if recorded else "Unknown",
        )

    def _unwanted(self) -> str:
        inputs, scheduled = self.inputs, self.decision.expected.scheduled
        if self.ineligible or inputs.hold:
            return inputs.hold.message if inputs.hold else self.ineligible
        if inputs.policy_match.awaiting_activation:
            return "its policy is Lazy, and waits for the template's next edit"
        if scheduled and scheduled.status != "True":
            return scheduled.message
        if self.decision.binding is None:
            return "no policy selects it, and nothing that is placed depends on it"
        return "no policy or dependent puts it there"

    def _implied_placements(self, binding: Binding, cluster: str) -> Iterator[str]:
        if self.inputs.template and follows_everywhere(self.inputs.template):
            yield "a namespace goes to every cluster"
        for dependent in binding.spec.required_by:
            if any(listed.name == cluster for listed in dependent.clusters):
                parent = self.bindings.store.get((dependent.namespace, dependent.name))
                user = parent.spec.resource.key if parent else dependent.name
                if parent is None or any(
                    use.propagate and use.scope.kind == self.inputs.key.kind
                    for use in parent.spec.dependencies
                ):
                    yield f"{user} depends on it there"
                else:
                    yield f"{user}, which has the same policy, runs there"


def _release_of(key: Key, copy: Rendered | None) -> Iterator[str]:
    if copy and key.group_kind == HELM_CHART:
        spec = msgspec.json.decode(copy.manifest, type=HelmRelease).spec
        yield f"its release is {spec.chart} {spec.version}, in the namespace {spec.target_namespace}"


def _leaving(spec: BindingSpec, target: Target) -> Iterator[str]:
    for task in spec.graceful_eviction_tasks:
        if task.from_cluster == target.cluster:
            yield f"it is being evicted, since {task.message}"
    if target.move:
        stays = f"keeps its {target.replicas} replicas" if target.role is Role.PLACED else "stays"
        yield f"the copy {stays} for now, {target.move}; a hub admin's `navarch moves finish` ends the wait"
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
    if health := describe_health(recorded):
        yield health
    if dropped := describe_dropped(recorded):
        yield f"{dropped}; look at its feature gates, CRD and mutating webhooks"
    if recorded.drift:
        yield f"changed on the member: {', '.join(recorded.drift)}"


async def _modifications(transforms: Transforms, inputs: Inputs) -> dict[str, list[str]]:
    """What transforms and patches do to each cluster's copy, or fail to do, that the copy does not show."""
    if (template := inputs.template) is None:
        return {}
    removed = list(_removed(transforms.of_kind(inputs.key.group_kind), template))
    patched = await run_interpreter(inputs.interpreter, lambda: _patched(inputs, template))
    return {name: removed + patched.get(name, []) for name in inputs.candidates}


def _removed(transforms: Sequence[CustomTransform], template: Obj) -> Iterator[str]:
    for transform in sorted(transforms, key=lambda transform: transform.metadata.name):
        if paths := [format_pointer(p) for p in removals([transform]) if dig(template, *p) is not None]:
            yield f"CustomTransform/{transform.metadata.name} removes {', '.join(paths)}"


def _patched(inputs: Inputs, template: Obj) -> dict[str, list[str]]:
    plan = make_draft(inputs)
    if plan is None or plan.hold:
        return {}
    notes = {}
    for name in plan.binding.spec.wanted_clusters():
        in_force, present = (
            [patch for patch in patches if patch.clusters.matches(inputs.candidates[name].labels)]
            for patches in (plan.patches, inputs.patches)
        )
        notes[name] = list(_pending(in_force, present))
        if in_force:
            with suppress(NavarchError):  # The copy's hold tells of that.
                apply_patches(unpatched(inputs, template), in_force, notes[name].append)
    return notes


def _pending(in_force: Sequence[Patch], present: Sequence[Patch]) -> Iterator[str]:
    old, new = ({patch.source: patch.edition for patch in patches} for patches in (in_force, present))
    for source in sorted(old.keys() | new.keys()):
        if old.get(source) != new.get(source):
            what = "it" if source not in old else "its edit" if source in new else "its removal"
            yield f"{source} is ApplyLater, so {what} waits for {_LATER}"


def _verdicts(inputs: Inputs, decision: Decision) -> list[PolicyVerdict]:
    policy_match = inputs.policy_match
    holder = policy_name(policy_match.policy) if policy_match.policy else ""
    detail = _LAZY if policy_match.awaiting_activation else ""
    if priority := decision.binding and decision.binding.spec.schedule_priority:
        name = priority.priority_class_name
        if inputs.priority_classes.get(name) is not None:
            detail += f"; the PriorityClass {name} ranks it at {priority.priority}"
        elif decision.binding and decision.binding.spec.clusters:  # The class is missing, or cannot be read.
            detail += f"; its last known priority is {priority.priority}"
    found = [
        PolicyVerdict(policy=name, verdict=text + (detail if name == holder else ""), claims=name == holder)
        for name, text in policy_match.verdicts.items()
    ]
    for schedule in decision.expected.claim_schedules:
        verdict = schedule.claim.waiting or f"claims it for {len(schedule.shares)} of the clusters"
        found.append(PolicyVerdict(policy=schedule.claim.author.source, verdict=verdict, claims=True))
    return sorted(found, key=lambda verdict: (not verdict.claims, verdict.policy))


def mask_of(simulation: Simulation, inputs: Inputs, decision: Decision) -> Mask:
    sent = simulation.state.dispatch.intents(inputs.key).values()
    copies = {copy.manifest for copy in decision.rendered.values()} | {intent.manifest for intent in sent}
    secrets = copies - {b""} if holds_secrets(inputs.key) else ()
    return Mask([inputs.template, *map(msgspec.json.decode, secrets)], inputs.candidates)
