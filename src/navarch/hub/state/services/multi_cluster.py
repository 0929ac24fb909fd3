"""MultiClusterServices, as claims on their Services."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from navarch.api import marks, served
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.envelopes import envelope_of
from navarch.api.kinds.selectors import ResourceSelector
from navarch.api.services.multi_cluster import MultiClusterService
from navarch.dialects.claims import Claim
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.index import EVERY_KIND, Scope
from navarch.hub.cache.sources import PolicySource, is_same_edition
from navarch.hub.cache.store import Store
from navarch.hub.cache.templates import Templates
from navarch.kube import Client, Name
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import SERVICE, GroupKind, Key, Obj, labels_of
from navarch.objects.patches import apply_merge_patch
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.workloads import is_workload
from navarch.planner.services.multi_cluster import (
    ORIGIN,
    claim_of,
    outlived_claims,
    service_mistakes,
    stray_pods,
    why_unshareable,
)


class MultiClusterServices(PolicySource):
    """Gives a claim for the Service of each one's name. It adds to whatever a policy claims."""

    def __init__(self, client: Client, templates: Templates, bindings: Bindings) -> None:
        super().__init__(templates, bindings)
        self.store = Store(client, served.MULTI_CLUSTER_SERVICE)
        self.caches = (self.store,)
        self.placement_changed = Signal[[str]]()
        """A workload of this namespace has other clusters now."""
        self.store.indexed.connect(self._indexed)
        bindings.store.indexed.connect(self._binding_changed)

    def get(self, name: Name) -> MultiClusterService | None:
        shared = self.store.get(name)
        return None if shared is None or shared.metadata.deletion_timestamp else shared

    def kinds(self) -> set[GroupKind]:
        return {SERVICE} if self.store else set()

    def claims(self, key: Key, template: Obj) -> list[Claim]:
        shared = self.get((key.namespace, key.name)) if key.group_kind == SERVICE else None
        return [claim_of(shared)] if shared and not self.why_unclaimed(key, template) else []

    def wants(self, key: Key, template: Obj) -> bool:
        return key.group_kind == SERVICE and (key.namespace, key.name) in self.store

    def add_inputs(self, inputs: Inputs) -> Inputs:
        binding = inputs.binding if inputs.key.group_kind == SERVICE and inputs.template else None
        if binding is None or inputs.policy_match.policy or inputs.claims:
            return inputs
        return replace(inputs, claims=outlived_claims(binding))

    def selectors(self, policy: Obj) -> list[ResourceSelector]:
        own = Key.of(policy)
        selector = ResourceSelector(
            api_version="v1", kind=SERVICE.kind, namespace=own.namespace, name=own.name
        )
        return [selector] if own.group_kind in self.store.kinds else []

    def why_unclaimed(self, key: Key, template: Obj) -> str:
        """Why the Service cannot be claimed. Karmada's label on one that it shared is no reason."""
        if envelope_of(template):
            return "it is in an Envelope, which is out of a namespace's reach"
        if labels_of(template).get(marks.CLAIMED_BY) == ORIGIN:
            template = apply_merge_patch(template, {"metadata": {"labels": {marks.CLAIMED_BY: None}}})
        obstacle = self.obstacle(key, template)
        return obstacle.message if obstacle else ""

    def why_unshared(self, key: Key) -> str:
        """Why the Service cannot be shared at all. Empty if it can."""
        if (service := self._templates.get(key)) is None:
            return f"the hub has no {key}"
        why = self.why_unclaimed(key, service) or why_unshareable(service)
        return why and f"{key} cannot be shared: {why}"

    def mistakes(self, shared: MultiClusterService, service: Obj) -> list[str]:
        """How a MultiClusterService disagrees with its Service, or with where that Service's pods are."""
        providers = {cluster.name for cluster in shared.spec.provider_clusters}
        stray = (
            stray_pods(service, providers, self._workloads(shared.metadata.namespace)) if providers else ""
        )
        return [*service_mistakes(shared, service), *filter(None, [stray])]

    def _workloads(self, namespace: str) -> Iterator[tuple[Obj, Collection[str]]]:
        for key in self._bindings.within(Scope.of_kind(EVERY_KIND, namespace)):
            if (clusters := _pod_clusters(self._bindings.of(key))) and (template := self._templates.get(key)):
                yield template, clusters

    def _binding_changed(self, name: Name, old: Binding | None, new: Binding | None) -> None:
        if self.store and name[0] and _pod_clusters(old) != _pod_clusters(new):
            self.placement_changed(name[0])

    def _indexed(self, name: Name, old: MultiClusterService | None, new: MultiClusterService | None) -> None:
        if not (old and new and is_same_edition(old.metadata, new.metadata)):
            self._templates.watch(SERVICE)
            self._requeue([Key(*SERVICE, *name)])


def _pod_clusters(binding: Binding | None) -> Collection[str]:
    return binding.spec.wanted_clusters() if binding and is_workload(binding.spec) else set()
