"""The warnings of a plan that no comparison of copies gives: about the files, and about their order."""

from collections.abc import Iterator, Mapping

import msgspec

from navarch.api.delivery import Action, Intent
from navarch.api.hub_effects import API_SERVICE
from navarch.api.kinds.envelopes import DATA_SECRET_TYPE
from navarch.api.model import load
from navarch.api.problems import ProblemReason
from navarch.api.served import CUSTOM_TRANSFORM, WEBHOOK_CONFIGURATION
from navarch.errors import NavarchError
from navarch.objects.identity import EVERY_KIND, NAMESPACE, Key, Obj
from navarch.objects.rbac import ROLE, role_of
from navarch.planner.status.problems.webhooks import webhook_problems
from navarch.preview.changes import Comparison, Remark, final_intent
from navarch.preview.diffs.objects import without_marks
from navarch.preview.services.sharing import sharing_remarks
from navarch.simulator.apiserver import housekeeping
from navarch.simulator.apiserver.admission import PLACING_KINDS
from navarch.simulator.apiserver.overlay import Overlay
from navarch.simulator.order import Passing, template_of
from navarch.simulator.outcomes import Outcome
from navarch.simulator.simulation import Simulation

_ORDER = "until a policy further down in the files is applied; put policies first, the strongest at the top"


async def file_remarks(simulation: Simulation, objects: Mapping[Key, Obj], before: Overlay) -> list[Remark]:
    """Warns about objects that have no effect. Raises for one that is refused."""
    remarks, changed = [], set(housekeeping.changed(before, objects))
    for key, obj in objects.items():
        if (template := template_of(obj)) is None:
            remarks += await _policy_remarks(simulation, key, obj)
        elif obj.get("type") != DATA_SECRET_TYPE:
            remarks += _template_remarks(simulation, template, is_written=key in changed)
    return remarks + await sharing_remarks(simulation, objects)


async def _policy_remarks(simulation: Simulation, key: Key, policy: Obj) -> list[Remark]:
    state = simulation.state
    if key.group_kind == CUSTOM_TRANSFORM.group_kind:
        return [Remark(message, key) for message in await _transform_faults(simulation, policy)]
    if key.group_kind == WEBHOOK_CONFIGURATION.group_kind:
        found = webhook_problems(load(WEBHOOK_CONFIGURATION.model, policy), state.reviewer)
        return [Remark(problem.message, key) for problem in found]
    if (problems := state.reviewer.problems(key)) is None:
        await simulation.settle()
        problems = state.reviewer.problems(key) or ()
    return [Remark(problem.message, key) for problem in problems]


async def _transform_faults(simulation: Simulation, transform: Obj) -> list[str]:
    templates, transforms = simulation.state.templates, simulation.state.transforms
    scopes = [scope for scope, _ in transforms.selections(transform)]
    for scope in scopes:
        templates.watch(scope.group_kind)
    await simulation.settle()
    is_idle = not any(next(templates.within(scope), None) for scope in scopes)
    return [*(["the policy selects nothing"] if is_idle else []), *transforms.errors(transform, ())]


def _template_remarks(simulation: Simulation, key: Key, *, is_written: bool) -> Iterator[Remark]:
    state = simulation.state
    templates, binding = state.templates, state.bindings.of(key)
    if (chosen := templates.get(key)) is None:
        return
    for name, message in simulation.clashes(key).items():
        yield Remark(message, Key(*housekeeping.ENVELOPE, "", name))
    if binding or key.group_kind == NAMESPACE or state.charts.uses(key):
        return
    obstacle, fault = state.policies.obstacle(key, chosen), templates.fault(chosen)
    if obstacle and obstacle.reason is ProblemReason.ACTS_ON_HUB:
        if is_written and (key.group_kind == API_SERVICE or _is_selected(simulation, key, chosen)):
            raise NavarchError(f"the hub would refuse {key}: {obstacle.message}")
        yield Remark(obstacle.message, key)
    else:
        why = cause.message if (cause := obstacle or fault) else "no policy selects it"
        yield Remark(f"it goes to no cluster: {why}", key)


def _is_selected(simulation: Simulation, key: Key, template: Obj) -> bool:
    state = simulation.state
    policies = (obj for at, obj in simulation.overlay.known().items() if at.group_kind in PLACING_KINDS)
    selections = (
        found for policy in policies for source in state.sources for found in source.selections(policy)
    )
    return any(
        scope.group_kind in (key.group_kind, EVERY_KIND)
        and scope.name in ("", key.name)
        and not scope.namespace
        and selects(template)
        for scope, selects in selections
    )


def order_remarks(
    passing: Passing, before: Mapping[Key, Outcome], after: Mapping[Key, Outcome]
) -> Iterator[Remark]:
    """What members see while the files are being applied, and no longer at the end."""
    for (key, cluster), intents in passing.items():
        old, new = (outcomes.get(key, Outcome()).copies.get(cluster) for outcomes in (before, after))
        had, has = final_intent(old), final_intent(new)
        first = next((intent for intent in intents if intent.action is Action.APPLY), None)
        if had is None and first and has is None:
            yield Remark(f"it is sent there {_ORDER}", key, cluster)
        elif had is None and first and has and has.manifest and _content(first) != _content(has):
            yield Remark(f"it is created in another form {_ORDER}", key, cluster)
        elif had and has and any(intent.action is Action.REMOVE for intent in intents):
            yield Remark(f"it is removed {_ORDER}", key, cluster)


def _content(intent: Intent) -> Obj:
    return without_marks(msgspec.json.decode(intent.manifest))


def count_remarks(before: Mapping[Key, Outcome], after: Mapping[Key, Outcome]) -> Iterator[Remark]:
    """A kind that loses its script or webhook may lose its replica count, and so its shares."""
    for key, new in after.items():
        had = [copy.replicas for copy in before.get(key, Outcome()).copies.values()]
        sent = [copy for copy in new.copies.values() if copy.intent.action is Action.APPLY]
        if sent and any(had) and all(copy.replicas is None for copy in sent):
            yield Remark("its replicas are no longer counted or divided, so each copy is all of it", key)


def role_remarks(comparison: Comparison, simulation: Simulation) -> Iterator[Remark]:
    """A member withholds a RoleBinding unless its Role there grants no more than the hub's."""
    for (cluster, key), intent in comparison.arrivals.items():
        role = role_of(_content(intent)) if intent.role_limit is not None else None
        if role and role.group_kind == ROLE and not simulation.state.bindings.sends(role, cluster):
            unless = "unless the member has one that grants no more"
            yield Remark(f"its Role {role.name} is not sent there, so it is withheld {unless}", key, cluster)
