"""Keeps the admission policies that depend on what the hub holds."""

from dataclasses import dataclass

from navarch.admin.install import install
from navarch.api.admission.cel import enforcement, policy_name
from navarch.api.admission.hub_guard import SELECTED_TEMPLATES, GuardedSelector, selected_templates_guard
from navarch.api.admission.tenants import CUSTOM_KINDS, custom_kinds_guard
from navarch.api.hub_effects import CLUSTER_ROLE_BINDING
from navarch.api.kinds.clusternet import Subscription
from navarch.api.kinds.kubestellar import BindingPolicy
from navarch.api.kinds.propagation import PropagationPolicy
from navarch.dialects.guarded import guarded_selectors
from navarch.hub.cache.store import Store
from navarch.hub.cache.templates import Templates
from navarch.hub.cache.tenancy.lent_accounts import changes_lending, lending_namespaces
from navarch.hub.cache.tenancy.rights import AdminRole
from navarch.hub.controllers.base import Controller
from navarch.kube import Client, Name, Resource, WorkQueue
from navarch.objects.identity import GroupKind, Key, Obj
from navarch.objects.rbac import ROLE_BINDING

_GROUP = "admissionregistration.k8s.io"
_POLICIES = Resource(
    _GROUP, "v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies", namespaced=False
)
_BINDINGS = Resource(
    _GROUP, "v1", "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", namespaced=False
)
_Placing = PropagationPolicy | BindingPolicy | Subscription


@dataclass
class HubGuardController(Controller):
    """Has selected objects refused if they would act on the hub. With no such selector there is no policy."""

    client: Client
    templates: Templates
    propagation: Store[PropagationPolicy]
    binding_policies: Store[BindingPolicy]
    subscriptions: Store[Subscription]

    def __post_init__(self) -> None:
        self._queue = WorkQueue[str]("hub guard", self._reconcile)
        self.queues = (self._queue,)
        self._selectors: dict[tuple[type, Name], list[GuardedSelector]] = {}
        """By policy, for those that have any."""

    def subscribe(self) -> None:
        for store in (self.propagation, self.binding_policies, self.subscriptions):
            store.indexed.connect(self._policy_changed)
        self.templates.changed.connect(self._template_changed)
        self.templates.kind_changed.connect(self._kind_changed)
        self._queue.add(SELECTED_TEMPLATES)

    def _policy_changed(self, name: Name, old: _Placing | None, new: _Placing | None) -> None:
        entry, selectors = (type(old or new), name), list(guarded_selectors(new)) if new else []
        if selectors != self._selectors.pop(entry, []):
            self._queue.add(SELECTED_TEMPLATES)
        if selectors:
            self._selectors[entry] = selectors

    def _template_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if self._selectors and changes_lending(key, old, new):
            self._queue.add(SELECTED_TEMPLATES)

    def _kind_changed(self, group_kind: GroupKind) -> None:
        if self._selectors and group_kind == ROLE_BINDING:
            self._queue.add(SELECTED_TEMPLATES)

    async def _reconcile(self, name: str) -> None:
        selectors = [selector for found in self._selectors.values() for selector in found]
        teams: set[str] = set()
        if any(selector.kind == CLUSTER_ROLE_BINDING for selector in selectors):
            self.templates.watch(ROLE_BINDING)
            if self.templates.is_loading(ROLE_BINDING):
                return
            teams = lending_namespaces(self.templates)
        if policy := selected_templates_guard(selectors, teams):
            await _enforce(self.client, policy)
            return
        for resource in (_BINDINGS, _POLICIES):
            if await self.client.get(resource, policy_name(name)):
                await self.client.delete(resource, policy_name(name))


@dataclass
class CustomKindsGuardController(Controller):
    """Keeps current the list of custom kinds that a tenant's override and rollout policies may name."""

    client: Client
    admin_role: AdminRole

    def __post_init__(self) -> None:
        self._queue = WorkQueue[str]("custom kinds guard", self._reconcile)
        self.queues = (self._queue,)

    def subscribe(self) -> None:
        self.admin_role.rights_changed.connect(lambda: self._queue.add(CUSTOM_KINDS))
        self._queue.add(CUSTOM_KINDS)

    async def _reconcile(self, _: str) -> None:
        await _enforce(self.client, custom_kinds_guard(self.admin_role.rights.aggregated))


async def _enforce(client: Client, policy: Obj) -> None:
    await install(client, _POLICIES, policy)
    await install(client, _BINDINGS, enforcement(policy))
