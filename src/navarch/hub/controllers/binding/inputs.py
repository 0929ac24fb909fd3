"""Gathers what a decision depends on. This is where unknown is told from absent."""

from dataclasses import replace
from datetime import timedelta

from navarch.api import marks
from navarch.api.kinds.bindings import Binding
from navarch.dialects.claims import Claim
from navarch.dialects.karmada import PolicyMatch, match_policy
from navarch.errors import PendingError
from navarch.hub.state.hub_state import HubState
from navarch.kube import ApiError, NotFoundError
from navarch.kube.resources import CRDS
from navarch.objects.clock import utc_now
from navarch.objects.identity import CRD, NAMESPACE, Key, Obj, annotations_of, labels_of
from navarch.objects.pointers import dig
from navarch.planner.model.eligibility import ineligibility
from navarch.planner.model.inputs import Hold, Inputs
from navarch.planner.placement.binding_metadata import binding_name
from navarch.planner.placement.dependencies import pinning
from navarch.planner.render import version_for

HANDOVER_WAIT = timedelta(seconds=10)
"""How long a template waits for the copies of a deleted namesake to leave a cluster that is slow about it."""

_ORPHANED = Hold(
    "Orphaned", "the template was deleted with --cascade=orphan; delete this binding to remove the copies"
)


async def find_template(state: HubState, key: Key) -> Obj | Hold | None:
    """The template, or why nothing may change, or None if it is proven deleted or was never bound."""
    template, binding = state.templates.get(key), state.bindings.of(key)
    if template is not None and not _is_going(key, template):
        if binding is None or binding.spec.resource.uid == template["metadata"]["uid"]:
            return _hold_for_container(state, key, template) or template
        return template if _may_take_over(state, binding, template) else None
    if binding is None:
        return None
    if template is None and (unknown := await _why_unknown(state, key, binding)):
        return unknown
    orphaning = "orphan" in (dig(template, "metadata", "finalizers") or ())
    orphaned = not binding.metadata.owner_references and not binding.metadata.deletion_timestamp
    return _ORPHANED if orphaning or orphaned else None


def _is_going(key: Key, template: Obj) -> bool:
    """A Namespace or CRD is deleted only when all that it held is, so its copy leaves last."""
    return bool(template["metadata"].get("deletionTimestamp")) and key.group_kind not in (NAMESPACE, CRD)


def _hold_for_container(state: HubState, key: Key, template: Obj) -> Hold | None:
    """A namespace is emptied in no order, and a template must not be rendered without its overrides."""
    namespace = state.templates.get(Key(*NAMESPACE, "", key.namespace)) if key.namespace else None
    if dig(namespace, "metadata", "deletionTimestamp"):
        return Hold("Terminating", "the namespace is being deleted")
    if template["metadata"].get("deletionTimestamp"):
        return Hold("Terminating", "the template is being deleted")
    return None


def _may_take_over(state: HubState, binding: Binding, template: Obj) -> bool:
    """A template that is deleted and made again gets new copies, but a stuck cluster stops no other."""
    metadata, spec = binding.metadata, binding.spec
    if not metadata.owner_references and not metadata.deletion_timestamp:
        return True
    key = spec.resource.key
    if pinning(key, state.bindings.dependents(key), spec.named_clusters()):
        return True  # Its copies outlast it, and would be waited for in vain.
    if spec.wanted_clusters() or not spec.leaving:
        return False
    waited = utc_now() - (metadata.deletion_timestamp or utc_now()) > HANDOVER_WAIT
    return waited or not any(state.fleet.is_ready(each.name) and not each.brake for each in spec.leaving)


async def _why_unknown(state: HubState, key: Key, binding: Binding) -> Hold | None:
    """A cache can lag, so only the API server's own word proves that a bound template is gone."""
    if (cache := state.templates.cache(key.group_kind)) is not None:
        if not cache.synced.is_set():
            return Hold("TemplateUnknown", f"the hub cannot read {key.group_kind} objects: {cache.error}")
        if not binding.spec.wanted_clusters() and binding.metadata.deletion_timestamp:
            return None
        try:
            found = await state.templates.read_as(cache.resource, key)
        except NotFoundError:
            pass  # The kind itself has just gone.
        else:
            if found and not _is_going(key, found):
                raise PendingError("the cache is behind")
            return None
    definition = binding.metadata.annotations.get(marks.DEFINED_BY)
    if definition and await state.client.get(CRDS, definition) is None:
        return None
    return Hold("TemplateUnknown", f"the hub does not serve {key.group_kind} at present")


def policy_match_of(state: HubState, key: Key, template: Obj) -> PolicyMatch:
    if ineligibility(template):
        return PolicyMatch()
    binding, policies = state.bindings.of(key), state.policies.propagating(key)
    edited_at, version = state.templates.edited_at(key), template["metadata"]["resourceVersion"]
    if binding is None and marks.DORMANT not in annotations_of(template) and version.isdecimal():
        edited_at = int(version)  # Only its author has written to it.
    lazy = (policy for policy in policies if policy.spec.activation_preference)
    older = [policy for policy in lazy if state.policies.edited_before(policy, edited_at)]
    return match_policy(template, binding, policies, older_policies=older)


def claims_on(state: HubState, key: Key, template: Obj) -> list[Claim]:
    claims = state.binding_policies.claims(key, template) + state.subscriptions.claims(key)
    return claims if claims and not ineligibility(template) else []


def _gather(state: HubState, key: Key, found: Obj | Hold | None, policy_match: PolicyMatch) -> Inputs:
    binding, interpreter = state.bindings.of(key), state.interpreters.get(key.group_kind)
    promised = state.assumed.by_cluster
    return Inputs(
        key=key,
        now=utc_now(),
        hub_id=state.hub_id,
        interpreter=interpreter,
        candidates=state.fleet.candidates,
        template=found if isinstance(found, dict) else None,
        hold=found if isinstance(found, Hold) else None,
        versions=_versions(state, key, found, policy_match),
        defined_by=state.templates.definition(key.group_kind),
        binding=binding,
        name_taken=binding is None and (key.namespace, binding_name(key)) in state.bindings.store,
        policy_match=policy_match,
        claims=claims_on(state, key, found) if isinstance(found, dict) else (),
        removals=state.patches.removals(key.group_kind),
        patches=state.patches.on(key),
        properties=state.patches.properties,
        overrides=state.policies.overriding(key),
        existing_overrides=state.policies.existing_overrides(policy_match.policy),
        dependents=state.bindings.dependents(key),
        deleted_dependents=_deleted_dependents(state, binding),
        unfollowed_dependents=_unfollowed_dependents(state, binding),
        autoscalers=state.bindings.autoscalers(key),
        neighbours=state.neighbours.of(key, policy_match.policy.metadata.uid if policy_match.policy else ""),
        rollout_policies=state.policies.staging(key),
        doomed=binding is not None and state.terminating_parent(key) is not None,
        rulings=state.brake.rulings(key),
        reports=dict(state.dispatch.reports(key)),
        promised={name: dict(each) for name, each in promised.items()} if interpreter.blocking else promised,
        cut_off=state.fleet.cut_off,
    )


def _versions(state: HubState, key: Key, found: Obj | Hold | None, policy_match: PolicyMatch) -> list[str]:
    """Versions of a custom kind may differ in their fields, so one that a policy names comes first."""
    if not isinstance(found, dict):
        return []
    served = [each.version for each in state.templates.catalog.kinds.get(key.group_kind, ())]
    named = []
    if state.templates.definition(key.group_kind):
        selectors = policy_match.policy.spec.resource_selectors if policy_match.policy else ()
        asked = [each.api_version for each in selectors if each.precision(key, labels_of(found))]
        asked += state.subscriptions.api_versions(key)
        named = [version for each in asked if (version := each.rpartition("/")[2]) in served]
    return list(dict.fromkeys([*named, found["apiVersion"].rpartition("/")[2], *served]))


def _deleted_dependents(state: HubState, binding: Binding | None) -> frozenset[str]:
    if binding is None or not binding.spec.preserve_resources_on_deletion:
        return frozenset()
    parents = {
        each.name: state.bindings.store.get((each.namespace, each.name)) for each in binding.spec.required_by
    }
    return frozenset(name for name, parent in parents.items() if parent is None or _is_bereft(state, parent))


def _is_bereft(state: HubState, binding: Binding) -> bool:
    metadata = dig(state.templates.get(binding.spec.resource.key), "metadata") or {}
    return metadata.get("uid") != binding.spec.resource.uid or "deletionTimestamp" in metadata


def _unfollowed_dependents(state: HubState, binding: Binding | None) -> frozenset[str]:
    names = ((each.namespace, each.name) for each in binding.spec.required_by) if binding else ()
    parents = filter(None, map(state.bindings.store.get, names))
    return frozenset(parent.metadata.name for parent in parents if not parent.spec.propagate_deps)


async def gather_all(
    state: HubState, key: Key, found: Obj | Hold | None, policy_match: PolicyMatch
) -> Inputs:
    """With the little that is in no cache."""
    inputs = await _with_conversions(state, _gather(state, key, found, policy_match))
    inputs = await state.saved_templates.in_place_of_deleted(inputs)
    if inputs.template is not None and (revisions := await state.revisions.of(inputs.binding)):
        return replace(inputs, revisions=revisions)
    return inputs


async def _with_conversions(state: HubState, inputs: Inputs) -> Inputs:
    """Have the hub's API server convert the template for the clusters that need another version."""
    key, template, versions = inputs.key, inputs.template, inputs.versions
    if (
        template is None
        or len(versions) == 1
        or not (inputs.binding or inputs.policy_match.policy or inputs.claims or inputs.dependents)
    ):
        return inputs
    conversions = {}
    for version in {version_for(each, key.group_kind, versions) for each in inputs.candidates.values()}:
        resource = state.templates.catalog.find(key.group_kind.api_version(version), key.kind)
        if resource and resource.api_version != template["apiVersion"]:
            try:
                converted = await state.templates.read_as(resource, key)
            except ApiError:
                continue  # Only the clusters that need this version are held.
            if dig(converted, "metadata", "resourceVersion") != template["metadata"]["resourceVersion"]:
                raise PendingError("the cache is behind")
            conversions[version] = converted or {}
    return replace(inputs, conversions=conversions)
