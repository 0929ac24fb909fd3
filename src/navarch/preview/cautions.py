"""What is worth a word about the files themselves, though it changes nothing on a member."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from navarch.api.bindings import TargetCluster
from navarch.objects.identity import NAMESPACE, Key, Obj, labels_of
from navarch.plan.eligibility import ineligibility, is_template_kind
from navarch.plan.scheduling import divides
from navarch.plan.situation import Situation
from navarch.preview.changes import Remark
from navarch.preview.policies import selectors_of
from navarch.preview.rehearsal import Rehearsal, decision_in

_TIE = (
    "its replicas do not divide evenly, and the UID that it gets will decide which clusters have the odd ones"
)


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
    templates, selectors = rehearsal.state.templates, selectors_of(policy)
    for selector in selectors:
        if templates.is_loading(selector.group_kind):
            await rehearsal.settle()
        if (cache := templates.cache(selector.group_kind)) is not None and cache.error:
            return False
        for key in templates.within(selector.scope(Key.of(policy).namespace)):
            template = templates.get(key)
            if template and not ineligibility(template) and selector.precision(key, labels_of(template)):
                return False
    return bool(selectors)


async def _hangs_on_a_tie(rehearsal: Rehearsal, key: Key) -> bool:
    binding = rehearsal.state.bindings.of(key)
    placement = binding.spec.placement if binding else None
    if placement is None or not (divides(placement) or placement.spread_constraints):
        return False
    situation = replace(await rehearsal.situation(key), binding=None, reports={})
    return await _shares(situation, "0") != await _shares(situation, "1")


async def _shares(situation: Situation, uid: str) -> tuple[TargetCluster, ...]:
    template = situation.template and situation.template | {
        "metadata": situation.template["metadata"] | {"uid": uid}
    }
    binding = (await decision_in(replace(situation, template=template))).binding
    return binding.spec.clusters if binding else ()
