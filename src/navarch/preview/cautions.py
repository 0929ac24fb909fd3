"""What is worth a word about the files themselves, though it changes nothing on a member."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial

from navarch.api.bindings import TargetCluster
from navarch.api.kubestellar import BindingPolicy
from navarch.api.model import load
from navarch.api.selectors import ResourceSelector
from navarch.api.served import BINDING_POLICY
from navarch.hub.state import HubState
from navarch.objects.identity import NAMESPACE, Key, Obj, labels_of
from navarch.plan.eligibility import ineligibility, is_template_kind
from navarch.plan.situation import Situation
from navarch.preview.changes import Remark
from navarch.preview.policies import selectors_of
from navarch.preview.rehearsal import Rehearsal, decision_in

_TIE = "clusters tie for some of its replicas, and the UID that it gets will decide between them"


async def cautions(rehearsal: Rehearsal, objects: Mapping[Key, Obj], new: Collection[Key]) -> list[Remark]:
    remarks = []
    for key, obj in objects.items():
        if not is_template_kind(key.group_kind):
            if await _selects_nothing(rehearsal, obj):
                remarks.append(Remark("the policy selects nothing", key))
        elif rehearsal.state.bindings.of(key) is None and key.group_kind != NAMESPACE:
            why = ineligibility(obj) or "no policy selects it"
            remarks.append(Remark(f"it goes to no cluster: {why}", key))
    return remarks + [Remark(_TIE, key) for key in new if await _hangs_on_a_tie(rehearsal, key)]


async def _selects_nothing(rehearsal: Rehearsal, policy: Obj) -> bool:
    state, templates = rehearsal.state, rehearsal.state.templates
    wishes = _wishes(state, policy)
    for scope, selects in wishes:
        if templates.is_loading(scope.group_kind):
            await rehearsal.settle()
        if (cache := templates.cache(scope.group_kind)) is not None and cache.error:
            return False
        found = filter(None, map(templates.get, templates.within(scope)))
        if any(selects(template) and not ineligibility(template) for template in found):
            return False
    return bool(wishes) or Key.of(policy).group_kind == BINDING_POLICY.group_kind


def _wishes(state: HubState, policy: Obj) -> list[tuple[Key, Callable[[Obj], object]]]:
    """Where a policy looks, and its test of what it finds there."""
    if Key.of(policy).group_kind == BINDING_POLICY.group_kind:
        model, claim = load(BindingPolicy, policy), state.binding_policies.claim
        return [
            (each, lambda obj: claim(model, Key.of(obj), obj))
            for each in state.binding_policies.scopes(model)
        ]
    return [(each.scope(""), partial(_precision, each)) for each in selectors_of(state, policy)]


def _precision(selector: ResourceSelector, template: Obj) -> int:
    return selector.precision(Key.of(template), labels_of(template))


async def _hangs_on_a_tie(rehearsal: Rehearsal, key: Key) -> bool:
    binding = rehearsal.state.bindings.of(key)
    if binding is None or not (binding.spec.claims or binding.spec.clusters) or key.group_kind == NAMESPACE:
        return False
    situation = replace(await rehearsal.situation(key), binding=None, reports={})
    return await _shares(situation, "0") != await _shares(situation, "1")


async def _shares(situation: Situation, uid: str) -> list[TargetCluster]:
    template = situation.template and situation.template | {
        "metadata": situation.template["metadata"] | {"uid": uid}
    }
    binding = (await decision_in(replace(situation, template=template))).binding
    return [*binding.spec.clusters, *binding.spec.added_targets()] if binding else []
