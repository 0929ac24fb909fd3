"""Gathers what a decision depends on. A template counts as deleted only once the API server confirms it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from navarch.api import marks, served
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.envelopes import envelope_named_by, envelope_of
from navarch.dialects.karmada import PolicyMatch
from navarch.errors import PendingError
from navarch.hub.cache.index import EVERY_KIND, Scope
from navarch.hub.cache.sources import claims_on
from navarch.hub.cache.summaries.summary import Summary
from navarch.hub.controllers.binding.marker import TemplateMarker
from navarch.hub.controllers.binding.stand_ins import StandIns
from navarch.hub.state.hub_state import HubState
from navarch.kube import ApiError, NotFoundError
from navarch.kube.errors import is_forbidden
from navarch.kube.resources import CRDS
from navarch.kube.runtime.slices import run_without_blocking
from navarch.objects.built_in import is_built_in
from navarch.objects.clock import utc_now
from navarch.objects.identity import CRD, NAMESPACE, Key, Obj, labels_of
from navarch.objects.pointers import dig
from navarch.planner.lookup import (
    TemplateLookup,
    can_be_placed,
    is_made_for_envelopes,
    may_take_over,
    preferred_versions,
)
from navarch.planner.model.inputs import Hold, Inputs
from navarch.planner.placement.binding_metadata import binding_name, has_moved
from navarch.planner.render import version_for
from navarch.planner.rollout.deletions import unless_over
from navarch.planner.scheduling import Pods

_ORPHANED = Hold(
    "Orphaned", "the template was deleted with --cascade=orphan; delete this binding to remove the copies"
)
_UNSELECTED = Hold("TemplateUnknown", "nothing selects the template, so the hub has only its metadata")


class InputReader:
    """Reads the `Inputs` of one template from the caches, and the little that is in no cache."""

    def __init__(self, state: HubState, deschedule_after: int) -> None:
        self._state, self._deschedule_after = state, deschedule_after
        self._stand_ins = StandIns(state.templates, state.rollouts, state.revisions)

    def is_loading(self, key: Key) -> bool:
        state = self._state
        if state.templates.is_loading(key.group_kind) or state.templates.fetch_if_wanted(key):
            return True
        return any(source.is_loading(key) for source in state.sources)

    async def read(self, key: Key, marker: TemplateMarker | None = None) -> Inputs:
        """The key's kind must be watched. A `marker` may write to the template once its policy is known."""
        if isinstance(self._state.templates.get(key), Summary):
            return self._unselected(key)
        state, found = self._state, await self._look_up(key)
        policy_match = await run_without_blocking(partial(state.policies.match, key, found.template))
        if marker and (template := found.template):
            is_placed = state.bindings.of(key) or state.bindings.dependents(key)
            is_first = not (is_placed or claims_on(state.sources, key, template))
            found = TemplateLookup(await marker.mark(key, template, policy_match, is_only_claim=is_first))
        inputs = await self._with_conversions(self._from_caches(key, found, policy_match))
        if inputs.is_deleted and (template := await self._stand_ins.template_for(inputs)):
            match = await run_without_blocking(partial(state.policies.match, key, template))
            kept = self._from_caches(key, TemplateLookup(template), match, is_stand_in=True)
            if unless_over(kept).is_stand_in:
                return replace(kept, revisions=await state.revisions.of_template(key, kept.binding))
        inputs = await state.revisions.with_saved_template(inputs)
        if inputs.template and (revisions := await state.revisions.of_template(key, inputs.binding)):
            return await state.revisions.after_move(replace(inputs, revisions=revisions))
        return inputs

    def _unselected(self, key: Key) -> Inputs:
        """The little that it takes to decide on nothing. The hold keeps it from passing for deleted."""
        state = self._state
        return Inputs(
            key=key,
            now=utc_now(),
            hub_id=state.hub_id,
            interpreter=state.interpreters.get(key.group_kind),
            candidates=state.fleet.candidates,
            hold=_UNSELECTED,
            binding=state.bindings.of(key),
            dependents=state.bindings.dependents(key),
        )

    async def _look_up(self, key: Key) -> TemplateLookup:
        state = self._state
        template, binding = state.templates.get(key), state.bindings.of(key)
        if template is not None and self._is_present(template, binding):
            if binding and not self._may_have(binding, template):
                return TemplateLookup()
            hold = self._terminating(key, template) or state.templates.fault(template)
            return TemplateLookup(None if hold else template, hold)
        if binding is None:
            return TemplateLookup()
        is_own = dig(template, "metadata", "uid") == binding.spec.resource.uid
        if not is_own and (unknown := await self._why_unknown(key, binding)):
            return TemplateLookup(hold=unknown)
        if binding.spec.wanted_clusters():
            await self._check_for_successor(key, binding)
        orphaning = "orphan" in (dig(template, "metadata", "finalizers") or ())
        orphaned = not binding.metadata.owner_references and not binding.metadata.deletion_timestamp
        return TemplateLookup(hold=_ORPHANED if orphaning or orphaned else None)

    def _is_present(self, template: Obj, binding: Binding | None) -> bool:
        """Whether the object counts as the template. One that could never be placed inherits no copies."""
        key, state = Key.of(template), self._state
        if _counts_as_deleted(template):
            return False
        if is_made_for_envelopes(template):
            inside = state.bindings.within(Scope.of_kind(EVERY_KIND, key.name))
            return any(map(state.templates.get, inside))
        return binding is None or not has_moved(binding, template) or can_be_placed(template, binding)

    def _may_have(self, binding: Binding, template: Obj) -> bool:
        """Whether the binding is the template's now. A move in or out of an Envelope keeps the copies."""
        if binding.spec.resource.uid == template["metadata"]["uid"] or has_moved(binding, template):
            return True
        users = self._state.bindings.dependents(binding.spec.resource.key)
        return may_take_over(binding, users, self._state.fleet.is_ready, utc_now())

    async def _check_for_successor(self, key: Key, binding: Binding) -> None:
        """Raises if a deleted template has only moved. Each kind has its own watch, and either may lag."""
        templates = self._state.templates
        if not await templates.envelopes.catch_up():
            raise PendingError("cannot list Envelopes")
        found = [templates.get(key)]
        if envelope_named_by(binding.metadata) and (resource := templates.served.preferred(key.group_kind)):
            with suppress(NotFoundError):
                found.append(await templates.read_as(resource, key))
        if any(template and self._is_present(template, binding) for template in found):
            raise PendingError("the cache is behind")

    def _terminating(self, key: Key, template: Obj) -> Hold | None:
        """Holds a template whose namespace is terminating, since its overrides may be deleted first."""
        if self._state.templates.is_namespace_terminating(key.namespace):
            return Hold("Terminating", "the namespace is being deleted")
        if template["metadata"].get("deletionTimestamp"):
            return Hold("Terminating", "the template is being deleted")
        return None

    async def _why_unknown(self, key: Key, binding: Binding) -> Hold | None:
        """Asks the API server whether a bound template is gone, since a cache can lag."""
        state = self._state
        if envelope := envelope_named_by(binding.metadata):
            return await self._why_envelope_unknown(envelope, key, binding)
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
                if found and self._is_present(found, binding):
                    raise PendingError("the cache is behind")
                return None
        definition = binding.metadata.annotations.get(marks.DEFINED_BY)
        if definition and await state.client.get(CRDS, definition) is None:
            return None
        return Hold("TemplateUnknown", f"the hub does not serve {key.group_kind} at present")

    async def _why_envelope_unknown(self, name: str, key: Key, binding: Binding) -> Hold | None:
        if not binding.spec.wanted_clusters() and binding.metadata.deletion_timestamp:
            return None
        try:
            found = await self._state.templates.envelopes.read(name)
        except NotFoundError:
            if await self._state.client.get(CRDS, served.ENVELOPE.crd_name) is None:
                return None
            return Hold("TemplateUnknown", "the hub does not serve Envelopes at present")
        except ApiError as error:
            if not is_forbidden(error):  # Someone who runs `navarch plan` may not read it.
                raise
            return Hold("TemplateUnknown", f"it is in the Envelope {name}, which you may not read")
        if found and Key.of(found) == key and not _counts_as_deleted(found):
            raise PendingError("the cache is behind")
        return None

    def _from_caches(
        self, key: Key, found: TemplateLookup, policy_match: PolicyMatch, *, is_stand_in: bool = False
    ) -> Inputs:
        state, policy = self._state, policy_match.policy
        binding, interpreter = state.bindings.of(key), state.interpreters.get(key.group_kind)
        assumed: Mapping[str, Pods] = state.assumed.by_cluster
        if interpreter.blocking:  # Scripts run beside the event loop, so the decision needs a snapshot.
            assumed = {name: dict(used) for name, used in assumed.items()}
        users = binding.spec.required_by if binding else ()
        parents = {user.name: state.bindings.store.get((user.namespace, user.name)) for user in users}
        preserved = parents if binding and binding.spec.preserve_resources_on_deletion else {}
        inputs = Inputs(
            key=key,
            now=utc_now(),
            hub_id=state.hub_id,
            interpreter=interpreter,
            candidates=state.fleet.candidates,
            template=found.template,
            hold=found.hold,
            is_stand_in=is_stand_in,
            versions=self._versions(key, found.template, policy_match) if found.template else [],
            defined_by=self._defined_by(key, found.template, binding),
            binding=binding,
            name_taken=binding is None and (key.namespace, binding_name(key)) in state.bindings.store,
            name_in_use=(present := state.templates.get(key)) is not None
            and not (binding and has_moved(binding, present)),
            policy_match=policy_match,
            claims=claims_on(state.sources, key, found.template) if found.template else (),
            dependents=state.bindings.dependents(key),
            deleted_dependents=frozenset(name for name, p in preserved.items() if not self._has_template(p)),
            unfollowed_dependents=frozenset(n for n, p in parents.items() if p and not p.spec.propagate_deps),
            autoscalers=state.bindings.autoscalers(key),
            neighbours=state.neighbours.of(key, policy.metadata.uid if policy else ""),
            is_parent_terminating=binding is not None and state.terminating_parent(key) is not None,
            rulings=state.brake.rulings(key),
            reports=dict(state.dispatch.reports(key)),
            unhealthy_since=state.health.unhealthy_since(key),
            assumed=assumed,
            cut_off=state.fleet.cut_off,
            deschedule_after=self._deschedule_after,
        )
        for source in state.sources:
            inputs = source.add_inputs(inputs)
        return inputs

    def _defined_by(self, key: Key, template: Obj | None, binding: Binding | None) -> str:
        """A wrapped object of a custom kind counts as one, though the hub may have no CRD for it."""
        is_wrapped = envelope_of(template) if template else binding and envelope_named_by(binding.metadata)
        if is_wrapped and not is_built_in(key.group):
            return served.ENVELOPE.crd_name
        return self._state.templates.crd_name(key.group_kind)

    def _versions(self, key: Key, template: Obj, policy_match: PolicyMatch) -> list[str]:
        templates, named = self._state.templates, []
        if envelope_of(template):  # Only an API server can convert it.
            return preferred_versions(template, (), ())
        if templates.crd_name(key.group_kind):
            selectors = policy_match.policy.spec.resource_selectors if policy_match.policy else ()
            named = [found.api_version for found in selectors if found.precision(key, labels_of(template))]
            named += [version for source in self._state.sources for version in source.api_versions(key)]
        versions = [resource.version for resource in templates.served.kinds.get(key.group_kind, ())]
        return preferred_versions(template, versions, named)

    def _has_template(self, binding: Binding | None) -> bool:
        if binding is None:
            return False
        metadata = dig(self._state.templates.get(binding.spec.resource.key), "metadata") or {}
        return metadata.get("uid") == binding.spec.resource.uid and "deletionTimestamp" not in metadata

    async def _with_conversions(self, inputs: Inputs) -> Inputs:
        """Has the hub's API server convert the template for the clusters that need another version."""
        key, template, versions = inputs.key, inputs.template, inputs.versions
        is_wanted = inputs.binding or inputs.policy_match.policy or inputs.claims or inputs.dependents
        if template is None or len(versions) == 1 or not is_wanted:
            return inputs
        templates, conversions = self._state.templates, {}
        for version in {version_for(found, key.group_kind, versions) for found in inputs.candidates.values()}:
            resource = templates.served.find(key.group_kind.api_version(version), key.kind)
            if resource and resource.api_version != template["apiVersion"]:
                try:
                    converted = await templates.read_as(resource, key)
                except ApiError:
                    continue  # Only the clusters that need this version are held.
                if dig(converted, "metadata", "resourceVersion") != template["metadata"]["resourceVersion"]:
                    raise PendingError("the cache is behind")
                conversions[version] = converted or {}
        return replace(inputs, conversions=conversions)


def _counts_as_deleted(template: Obj) -> bool:
    """Whether it is terminating. A live Namespace or CRD counts only once it is gone with its contents."""
    if not template["metadata"].get("deletionTimestamp"):
        return False
    return bool(envelope_of(template)) or Key.of(template).group_kind not in (NAMESPACE, CRD)
