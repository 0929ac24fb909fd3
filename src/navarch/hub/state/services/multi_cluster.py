"""MultiClusterServices, as claims on their Services."""

from dataclasses import replace

from navarch.api import marks, served
from navarch.api.kinds.envelopes import envelope_of
from navarch.api.kinds.selectors import ResourceSelector
from navarch.api.services.multi_cluster import MultiClusterService
from navarch.dialects.claims import Claim
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.sources import PolicySource, is_same_edition
from navarch.hub.cache.store import Store
from navarch.hub.cache.templates import Templates
from navarch.kube import Client, Name
from navarch.objects.identity import SERVICE, GroupKind, Key, Obj, labels_of
from navarch.objects.patches import apply_merge_patch
from navarch.planner.model.inputs import Inputs
from navarch.planner.services.multi_cluster import ORIGIN, claim_of, outlived_claims


class MultiClusterServices(PolicySource):
    """Gives a claim for the Service of each one's name. It adds to whatever a policy claims."""

    def __init__(self, client: Client, templates: Templates, bindings: Bindings) -> None:
        super().__init__(templates, bindings)
        self.store = Store(client, served.MULTI_CLUSTER_SERVICE)
        self.caches = (self.store,)
        self.store.indexed.connect(self._indexed)

    def get(self, name: Name) -> MultiClusterService | None:
        shared = self.store.get(name)
        return None if shared is None or shared.metadata.deletion_timestamp else shared

    def kinds(self) -> set[GroupKind]:
        return {SERVICE} if self.store else set()

    def claims(self, key: Key, template: Obj) -> list[Claim]:
        shared = self.get((key.namespace, key.name)) if key.group_kind == SERVICE else None
        return [claim_of(shared)] if shared and not self.why_unclaimed(key, template) else []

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

    def _indexed(self, name: Name, old: MultiClusterService | None, new: MultiClusterService | None) -> None:
        if not (old and new and is_same_edition(old.metadata, new.metadata)):
            self._templates.watch(SERVICE)
            self._requeue([Key(*SERVICE, *name)])
