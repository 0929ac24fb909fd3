"""Warns about objects in the files that have no effect, or whose effect cannot be predicted."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from navarch.api.kinds.bindings import TargetCluster
from navarch.api.served import BINDING_POLICY, CUSTOM_TRANSFORM, GLOBALIZATION, LOCALIZATION
from navarch.objects.identity import NAMESPACE, Key, Obj
from navarch.planner.model.eligibility import ineligibility, is_template_kind
from navarch.planner.model.inputs import Inputs
from navarch.preview.changes import Remark
from navarch.simulator.simulation import Simulation, decision_in

_TIE = "clusters tie for some of its replicas, and the UID that it gets will decide between them"
_NO_FEED = "it patches nothing: its feed does not exist, lacks its namespace, or is never sent"
_PATCH_KINDS = (GLOBALIZATION.group_kind, LOCALIZATION.group_kind)


async def file_warnings(
    simulation: Simulation, objects: Mapping[Key, Obj], new: Collection[Key]
) -> list[Remark]:
    remarks = []
    for key, obj in objects.items():
        if not is_template_kind(key.group_kind):
            if await _selects_nothing(simulation, obj):
                is_patch = key.group_kind in _PATCH_KINDS
                remarks.append(Remark(_NO_FEED if is_patch else "the policy selects nothing", key))
            sources, clusters = simulation.state.sources, simulation.state.fleet.candidates
            remarks += [Remark(error, key) for source in sources for error in source.errors(obj, clusters)]
        elif simulation.state.bindings.of(key) is None and key.group_kind != NAMESPACE:
            why = ineligibility(obj) or "no policy selects it"
            remarks.append(Remark(f"it goes to no cluster: {why}", key))
    return remarks + [Remark(_TIE, key) for key in new if await _depends_on_uid(simulation, key)]


async def _selects_nothing(simulation: Simulation, policy: Obj) -> bool:
    state, templates = simulation.state, simulation.state.templates
    selections = [found for source in state.sources for found in source.selections(policy)]
    for scope, selects in selections:
        templates.watch(scope.group_kind)
        if templates.is_loading(scope.group_kind):
            await simulation.settle()
        if (cache := templates.cache(scope.group_kind)) is not None and cache.error:
            return False
        found = filter(None, map(templates.get, templates.within(scope)))
        if any(selects(template) and not ineligibility(template) for template in found):
            return False
    matches_by_pattern = Key.of(policy).group_kind in (BINDING_POLICY.group_kind, CUSTOM_TRANSFORM.group_kind)
    return bool(selections) or matches_by_pattern


async def _depends_on_uid(simulation: Simulation, key: Key) -> bool:
    binding = simulation.state.bindings.of(key)
    if binding is None or not (binding.spec.claims or binding.spec.clusters) or key.group_kind == NAMESPACE:
        return False
    inputs = replace(await simulation.inputs(key), binding=None, reports={})
    return await _shares(inputs, "0") != await _shares(inputs, "1")


async def _shares(inputs: Inputs, uid: str) -> list[TargetCluster]:
    template = inputs.template and inputs.template | {"metadata": inputs.template["metadata"] | {"uid": uid}}
    binding = (await decision_in(replace(inputs, template=template))).binding
    return [*binding.spec.clusters, *binding.spec.added_targets()] if binding else []
