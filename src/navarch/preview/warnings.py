"""Warns about objects in the files that have no effect, or whose effect cannot be predicted."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial

from navarch.api.kinds.bindings import TargetCluster
from navarch.api.kinds.clusternet import Feed
from navarch.api.kinds.kubestellar import BindingPolicy, CustomTransform
from navarch.api.kinds.selectors import ResourceSelector
from navarch.api.model import load
from navarch.api.served import BINDING_POLICY, CUSTOM_TRANSFORM, GLOBALIZATION, LOCALIZATION
from navarch.dialects.claims import CLUSTER_NAME
from navarch.dialects.kubestellar.transforms import transform_status
from navarch.hub.state.hub_state import HubState
from navarch.objects.identity import NAMESPACE, Key, Obj, labels_of
from navarch.planner.model.eligibility import ineligibility, is_template_kind
from navarch.planner.model.inputs import Inputs
from navarch.preview.changes import Remark
from navarch.preview.explain.policies import selectors_of
from navarch.simulator.simulation import Simulation, decision_in

_TIE = "clusters tie for some of its replicas, and the UID that it gets will decide between them"
_NO_FEED = "it patches nothing: its feed does not exist, lacks its namespace, or is never sent"
_PATCH_KINDS = (GLOBALIZATION.group_kind, LOCALIZATION.group_kind)


async def cautions(simulation: Simulation, objects: Mapping[Key, Obj], new: Collection[Key]) -> list[Remark]:
    remarks = []
    for key, obj in objects.items():
        if not is_template_kind(key.group_kind):
            if await _selects_nothing(simulation, obj):
                is_patch = key.group_kind in _PATCH_KINDS
                remarks.append(Remark(_NO_FEED if is_patch else "the policy selects nothing", key))
            remarks += [Remark(error, key) for error in _errors(simulation.state, obj)]
        elif simulation.state.bindings.of(key) is None and key.group_kind != NAMESPACE:
            why = ineligibility(obj) or "no policy selects it"
            remarks.append(Remark(f"it goes to no cluster: {why}", key))
    return remarks + [Remark(_TIE, key) for key in new if await _depends_on_uid(simulation, key)]


async def _selects_nothing(simulation: Simulation, policy: Obj) -> bool:
    state, templates = simulation.state, simulation.state.templates
    selections = _selections(state, policy)
    for scope, selects in selections:
        if templates.is_loading(scope.group_kind):
            await simulation.settle()
        if (cache := templates.cache(scope.group_kind)) is not None and cache.error:
            return False
        found = filter(None, map(templates.get, templates.within(scope)))
        if any(selects(template) and not ineligibility(template) for template in found):
            return False
    matches_by_pattern = Key.of(policy).group_kind in (BINDING_POLICY.group_kind, CUSTOM_TRANSFORM.group_kind)
    return bool(selections) or matches_by_pattern


def _errors(state: HubState, policy: Obj) -> Iterator[str]:
    key = Key.of(policy)
    if key.group_kind == CUSTOM_TRANSFORM.group_kind:
        yield from transform_status(load(CustomTransform, policy), ()).errors
    elif key.group_kind == LOCALIZATION.group_kind:
        namespace = state.templates.get(Key(*NAMESPACE, "", key.namespace))
        if not (cluster := labels_of(namespace).get(CLUSTER_NAME) if namespace else None):
            yield f"it applies nowhere: its namespace has no label {CLUSTER_NAME}"
        elif cluster not in state.fleet.candidates:
            yield f"it applies nowhere: its namespace names the cluster {cluster}, which is not in the fleet"


def _selections(state: HubState, policy: Obj) -> list[tuple[Key, Callable[[Obj], object]]]:
    """Each scope that a policy looks in, with its test of a template there."""
    group_kind = Key.of(policy).group_kind
    if group_kind in _PATCH_KINDS:
        keys = load(Feed, policy["spec"]["feed"]).keys()
        return [(scope, lambda obj: Key.of(obj) in keys) for scope in keys]
    if group_kind == CUSTOM_TRANSFORM.group_kind:
        spec = load(CustomTransform, policy).spec
        return [
            (Key(*kind, "", ""), bool)
            for kind, (resource, *_) in state.templates.catalog.kinds.items()
            if (kind.group, resource.plural) == (spec.api_group, spec.resource)
        ]
    if group_kind == BINDING_POLICY.group_kind:
        model, claim = load(BindingPolicy, policy), state.binding_policies.claim
        return [
            (scope, lambda obj: claim(model, Key.of(obj), obj))
            for scope in state.binding_policies.scopes(model)
        ]
    return [(selector.scope(""), partial(_precision, selector)) for selector in selectors_of(state, policy)]


def _precision(selector: ResourceSelector, template: Obj) -> int:
    return selector.precision(Key.of(template), labels_of(template))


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
