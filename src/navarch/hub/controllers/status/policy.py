"""Writes the status of BindingPolicies, Subscriptions and CustomTransforms."""

import time
from collections.abc import Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from navarch.api.conditions import clip, condition, set_transition_times
from navarch.api.kinds.bindings import Binding, PlacedClaim
from navarch.api.kinds.clusternet import Subscription
from navarch.api.kinds.kubestellar import BindingPolicy, BindingPolicyStatus, CustomTransform
from navarch.dialects.kubestellar.transforms import transform_status
from navarch.hub.cache.claims import policy_named
from navarch.hub.cache.store import Store
from navarch.hub.controllers.binding.controller import BindingController
from navarch.hub.controllers.collectors.controller import CollectorController
from navarch.hub.controllers.status.claims import claim_status
from navarch.hub.state.hub_state import HubState
from navarch.kube import Name, WorkQueue
from navarch.objects.clock import utc_now
from navarch.objects.identity import Key, Obj
from navarch.planner.model.eligibility import ineligibility
from navarch.planner.placement.options import sift
from navarch.planner.status.policy import ClaimStatus, binding_policy_status, subscription_status

P = TypeVar("P", BindingPolicy, Subscription, CustomTransform)
_Policy = tuple[str, Name]
"""A kind and a name."""

_GATHER, _GATHER_PER_TEMPLATE = 0.3, 0.002
_COPIES_AS_A_TEMPLATE = 20
_PATIENCE = 10.0


class PolicyStatusController:
    def __init__(
        self, state: HubState, binding_controller: BindingController, collectors: CollectorController
    ) -> None:
        self.queue = WorkQueue[_Policy]("policy status", self._update, workers=2)
        self._state, self._binding_controller, self._collectors = state, binding_controller, collectors
        self._sizes: dict[_Policy, int] = {}
        self._undecided_since: dict[_Policy, float] = {}
        binding_controller.decided.connect(self._template_changed)
        state.dispatch.reported.connect(self._template_changed)
        state.bindings.store.indexed.connect(self._binding_changed)
        state.binding_policies.store.changed.connect(lambda name, *_: self._refresh("BindingPolicy", [name]))
        state.subscriptions.store.changed.connect(lambda name, *_: self._refresh("Subscription", [name]))
        state.subscriptions.recounted.connect(lambda name: self._refresh("Subscription", [name]))
        collectors.store.indexed.connect(
            lambda *_: self._refresh("BindingPolicy", state.binding_policies.store)
        )
        transforms = state.patches.transforms
        transforms.changed.connect(lambda *_: self._refresh("CustomTransform", transforms))

    def _refresh(self, kind: str, names: Iterable[Name]) -> None:
        for name in names:
            self.queue.add_after(
                (kind, name), _GATHER + _GATHER_PER_TEMPLATE * self._sizes.get((kind, name), 0)
            )

    def _claims_changed(self, claims: Iterable[PlacedClaim]) -> None:
        for claim in claims:
            if claim.uid:
                kind, name = policy_named(claim.source)
                self._refresh(kind, [name])

    def _template_changed(self, key: Key) -> None:
        if binding := self._state.bindings.of(key):
            self._claims_changed(binding.spec.claims)

    def _binding_changed(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if old and (new is None or old.spec.claims != new.spec.claims):
            self._claims_changed(old.spec.claims)

    async def _update(self, which: _Policy) -> None:
        state, (kind, name) = self._state, which
        if kind == "BindingPolicy" and name in state.binding_policies.store:
            await self._update_binding_policy(which, state.binding_policies.store[name])
        elif kind == "Subscription" and name in state.subscriptions.store:
            await self._update_subscription(which, state.subscriptions.store[name])
        elif kind == "CustomTransform" and (transform := state.patches.transforms.get(name)):
            peers = state.patches.transforming(transform.spec.api_group, transform.spec.resource)
            await _save(state.patches.transforms, transform, transform_status(transform, peers))
        else:
            self._sizes.pop(which, None)
            self._undecided_since.pop(which, None)

    async def _update_binding_policy(self, which: _Policy, policy: BindingPolicy) -> None:
        state, claim_statuses = self._state, []
        scopes = state.binding_policies.scopes(policy)
        for key in sorted({key for scope in scopes for key in state.templates.within(scope)}):
            template = state.templates.get(key)
            claim = state.binding_policies.claim(policy, key, template) if template else None
            if template and claim and not ineligibility(template) and not _is_going(template):
                claim_statuses.append(claim_status(state, key, claim))
        if self._can_tell(which, scopes, claim_statuses):
            named = (name for clause in policy.spec.downsync for name in clause.status_collectors)
            status = binding_policy_status(
                policy, claim_statuses, self._collectors.unusable(named), utc_now()
            )
            await _save(state.binding_policies.store, policy, _with_fault(policy, status))

    async def _update_subscription(self, which: _Policy, subscription: Subscription) -> None:
        state, name = self._state, which[1]
        keys = [state.subscriptions.key_of(feed, name[0]) for feed in subscription.spec.feeds]
        claim_statuses = [claim_status(state, key, state.subscriptions.claim(name, key)) for key in keys]
        present = [
            each for each in claim_statuses if (t := state.templates.get(each.key)) and not ineligibility(t)
        ]
        if self._can_tell(which, keys, present):
            ids = {cluster: each.cluster.spec.id for cluster, each in state.fleet.candidates.items()}
            lack = state.subscriptions.lack(name)
            _, fault = sift(subscription.metadata.annotations)
            status = subscription_status(subscription, claim_statuses, ids, fault or lack, utc_now())
            await _save(state.subscriptions.store, subscription, status)

    def _can_tell(self, which: _Policy, scopes: Iterable[Key], claim_statuses: Sequence[ClaimStatus]) -> bool:
        """Status waits for the decisions, so that a restart writes nothing. It does not wait for ever."""
        self._sizes[which] = sum(1 + len(each.copies) // _COPIES_AS_A_TEMPLATE for each in claim_statuses)
        loading = any(self._state.templates.is_loading(scope.group_kind) for scope in scopes)
        if not loading and all(each.claim_schedule for each in claim_statuses):
            self._undecided_since.pop(which, None)
            return True
        waited = time.monotonic() - self._undecided_since.setdefault(which, time.monotonic())
        if loading or len(self._binding_controller.queue) or waited < _PATIENCE:
            self._refresh(which[0], [which[1]])
            return False
        return True


def _with_fault(policy: BindingPolicy, status: BindingPolicyStatus) -> BindingPolicyStatus:
    _, fault = sift(policy.metadata.annotations)
    if not fault:
        return status
    conditions = (
        replace(
            condition(each.type, False, "InvalidAnnotation", fault),
            observed_generation=each.observed_generation,
        )
        if each.type in ("Synced", "Ready")
        else each
        for each in status.conditions
    )
    return replace(
        status,
        errors=(clip(fault), *status.errors),
        conditions=set_transition_times(conditions, policy.status.conditions, utc_now()),
    )


def _is_going(template: Obj) -> bool:
    return bool(template["metadata"].get("deletionTimestamp"))


async def _save(store: Store[P], policy: P, status: object) -> None:
    if status != policy.status:
        await store.save(replace(policy, status=status), "status")
