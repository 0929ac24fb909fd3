"""Builds the intent that each cluster's syncer is sent."""

from dataclasses import replace as amend

from msgspec.structs import replace

from navarch.api.delivery import Action, Handling, Intent
from navarch.api.kinds.bindings import BindingSpec
from navarch.api.kinds.copies import CopyStatus
from navarch.api.removals import PendingRemoval
from navarch.interpreters.volumes import is_storage, may_own_claims
from navarch.objects.identity import NAMESPACE
from navarch.planner.model.inputs import Inputs, new_hub_for
from navarch.planner.model.results import Rendered, Staged, Target
from navarch.planner.model.workloads import is_workload
from navarch.planner.removal.drops import allowed_drop
from navarch.planner.removal.retention import guarding_data, outlives_chart

_UNSTAGED = Staged()


def placement_intent(
    inputs: Inputs,
    spec: BindingSpec,
    target: Target,
    handling: Handling,
    copy: Rendered | None,
    state: CopyStatus,
) -> Intent:
    """The intent for a cluster that is to have a copy: apply it, hold it, or hand it over."""
    key, api_version = inputs.key, spec.resource.api_version
    if target.new_hub_id:
        return Intent(key=key, action=Action.RELEASE, api_version=api_version, new_hub_id=target.new_hub_id)
    staged = target.staged or _UNSTAGED
    if staged.withheld is Action.REMOVE and not target.hold:
        as_it_is = amend(inputs, template=None) if inputs.is_stand_in else inputs
        return removal_intent(as_it_is, spec, PendingRemoval(name=target.cluster))
    if copy is None or target.hold or target.waiting:
        return as_hold(_hold(inputs, spec, handling))
    template = None if staged.is_new_run else inputs.template
    ended = state.finished or (template is not None and inputs.interpreter.finished(template))
    handling = guarding_data(handling, spec, inputs.template)
    if staged.may_recreate:
        handling = replace(handling, recreate=True)
    return Intent(
        key=inputs.key,
        action=Action.APPLY,
        manifest=copy.manifest,
        api_version=copy.api_version,
        digest=copy.digest,
        handling=replace(handling, create=False) if ended else handling,
        role_limit=inputs.role_limit,
        may_drop=allowed_drop(spec, target.cluster) if spec.drops else None,
    )


def removal_intent(inputs: Inputs, spec: BindingSpec, removal: PendingRemoval) -> Intent:
    """The intent for a cluster that is to give up its copy.

    A copy that is meant for another hub is released, not removed, even if that hub's id is mistyped.
    """
    key, new_hub_id, api_version = inputs.key, new_hub_for(inputs, removal.name), spec.resource.api_version
    is_move = not inputs.is_deleted and inputs.is_member(removal.name)
    may_keep = is_move or outlives_chart(inputs, spec, removal.name)
    keep_data = may_keep and not removal.delete_data and (is_storage(key) or may_own_claims(key))
    if not removal.is_due:
        return _hold(inputs, spec, Handling(keep_data=keep_data and is_storage(key)))
    if removal.release and not new_hub_id:
        return Intent(key=key, action=Action.RELEASE, api_version=api_version, role_limit=inputs.role_limit)
    if new_hub_id:
        new_hub_id = new_hub_id if isinstance(new_hub_id, str) else ""
        return Intent(key=key, action=Action.RELEASE, api_version=api_version, new_hub_id=new_hub_id)
    handling = Handling(
        keep_data=keep_data,
        delete_claims=removal.delete_data and may_own_claims(key),
        foreground=(is_move or bool(spec.prerequisites)) and is_workload(spec),
    )
    return Intent(key=key, action=Action.REMOVE, api_version=api_version, handling=handling)


def retention_intent(inputs: Inputs, spec: BindingSpec) -> Intent:
    """The intent for retained data, which is only watched. Removing an owner again lists its claims."""
    key = inputs.key
    return Intent(
        key=key,
        action=Action.REMOVE if may_own_claims(key) else Action.HOLD,
        api_version=spec.resource.api_version,
        handling=Handling(keep_data=key.group_kind != NAMESPACE),
    )


def _hold(inputs: Inputs, spec: BindingSpec, handling: Handling) -> Intent:
    return Intent(
        key=inputs.key,
        action=Action.HOLD,
        api_version=spec.resource.api_version,
        handling=handling,
        role_limit=inputs.role_limit,
    )


def as_hold(intent: Intent) -> Intent:
    return Intent(
        key=intent.key,
        action=Action.HOLD,
        api_version=intent.api_version,
        handling=Handling(whole_status=intent.handling.whole_status),
        role_limit=intent.role_limit,
    )
