"""The FederatedResourceQuotas, and the sum of what each namespace's bindings use."""

from dataclasses import dataclass, field, replace

from navarch.api import served
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.tenancy import FederatedResourceQuota
from navarch.errors import PendingError
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.index import EVERY_KIND, Scope
from navarch.hub.cache.sources import PolicySource
from navarch.hub.cache.store import Store
from navarch.hub.cache.templates import Templates
from navarch.kube import Client, Name
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import GroupKind, Key
from navarch.objects.quantities import Resources, add_resources, highest, parse_resources
from navarch.planner.decide import Decision
from navarch.planner.model.inputs import Hold, Inputs
from navarch.planner.model.quotas import QuotaState
from navarch.planner.model.workloads import is_counted
from navarch.planner.quota.assignments import is_assignment, with_assignments
from navarch.planner.quota.limits import refusal

RESOURCE_QUOTA = GroupKind("", "ResourceQuota")
_QUOTA_GONE = Hold("Terminating", "its FederatedResourceQuota no longer assigns it")


@dataclass
class _Ledger:
    """One namespace's quotas and usage."""

    quotas: dict[str, FederatedResourceQuota] = field(default_factory=dict)
    used: Resources = field(default_factory=dict)
    charged: dict[Key, Resources] = field(default_factory=dict)
    reserved: dict[Key, Resources] = field(default_factory=dict)
    """Usage that is decided, and may not be stored yet."""
    uncounted: set[Key] = field(default_factory=set)
    waiting: set[Key] = field(default_factory=set)

    def state_for(self, key: Key) -> QuotaState:
        return QuotaState(
            quotas=[self.quotas[name] for name in sorted(self.quotas)],
            used=add_resources((self.used, _negated(self.charged.get(key, {})))),
            is_counted=self.uncounted <= {key},
        )


class Quotas(PolicySource):
    """Tells each decision how much room its namespace has, and places the static assignments.

    Usage is stored in the bindings, ahead of the copies, so a restart neither forgets nor leaks any.
    """

    def __init__(self, client: Client, templates: Templates, bindings: Bindings) -> None:
        super().__init__(templates, bindings)
        self.store = Store(client, served.FEDERATED_RESOURCE_QUOTA)
        self.caches = (self.store,)
        self.used_changed = Signal[[Name]]()
        self._ledgers: dict[str, _Ledger] = {}
        self.store.indexed.connect(self._quota_changed)
        bindings.store.indexed.connect(self._binding_changed)

    def used(self, namespace: str) -> Resources:
        return self._ledgers[namespace].used

    def state_for(self, key: Key) -> QuotaState | None:
        """None if the template's namespace has no quota."""
        ledger = self._ledgers.get(key.namespace)
        return ledger.state_for(key) if ledger else None

    def kinds(self) -> set[GroupKind]:
        return {RESOURCE_QUOTA} if any(q.spec.static_assignments for q in self.store.values()) else set()

    def add_inputs(self, inputs: Inputs) -> Inputs:
        key = inputs.key
        if key.group_kind == RESOURCE_QUOTA and inputs.template and is_assignment(inputs.template):
            quota = self.store.get((key.namespace, key.name))
            if quota and quota.spec.static_assignments:
                return with_assignments(inputs, quota)
            return replace(inputs, hold=_QUOTA_GONE)
        return replace(inputs, quota=state) if (state := self.state_for(key)) else inputs

    def reserve(self, inputs: Inputs, decision: Decision) -> None:
        """Takes the room that a decision needs. Raises PendingError if it went by figures that are stale.

        Decisions overlap, so this one step is what keeps a burst from overdrawing a quota.
        """
        key, account = inputs.key, decision.account
        if (ledger := self._ledgers.get(key.namespace)) is None or key.group_kind == RESOURCE_QUOTA:
            return
        state = ledger.state_for(key)
        if inputs.quota is None or (decision.is_over_quota and state != inputs.quota):
            raise PendingError("the quota has changed")
        if account and refusal(state, account.before, account.asked):
            raise PendingError("the quota's room has been taken")
        (ledger.waiting.add if decision.is_over_quota else ledger.waiting.discard)(key)
        ledger.reserved[key] = parse_resources(account.usage.total) if account else {}
        self._recount(key)

    def forget(self, key: Key) -> None:
        """Frees what was reserved for a template that has no binding, as after a write that failed."""
        if ledger := self._ledgers.get(key.namespace):
            ledger.reserved.pop(key, None)
            ledger.waiting.discard(key)
            self._recount(key)

    def _quota_changed(
        self, name: Name, old: FederatedResourceQuota | None, new: FederatedResourceQuota | None
    ) -> None:
        namespace, is_first = name[0], name[0] not in self._ledgers
        if old and new and old.spec == new.spec:
            return
        ledger = self._ledgers.setdefault(namespace, _Ledger())
        if new:
            ledger.quotas[name[1]] = new
        else:
            del ledger.quotas[name[1]]
        bound = self._bindings.within(Scope.of_kind(EVERY_KIND, namespace))
        if not ledger.quotas:
            del self._ledgers[namespace]
        elif is_first:
            for key in bound:
                self._recount(key)
        self._requeue({*bound, *ledger.waiting})
        if new and new.spec.static_assignments:
            self._requeue_scopes([Scope(*RESOURCE_QUOTA, *name)])

    def _binding_changed(self, name: Name, old: Binding | None, new: Binding | None) -> None:
        if name[0] in self._ledgers and (binding := new or old):
            (self._recount if new else self.forget)(binding.spec.resource.key)

    def _recount(self, key: Key) -> None:
        """Brings one template's part of the sum up to date, and wakes those who wait if that frees room."""
        ledger, binding = self._ledgers[key.namespace], self._bindings.of(key)
        usage = binding.spec.usage if binding else None
        stored = parse_resources(usage.total if usage else None)
        if ledger.reserved.get(key) == stored:
            del ledger.reserved[key]
        old, new = ledger.charged.pop(key, {}), highest((stored, ledger.reserved.get(key, {})))
        if new:
            ledger.charged[key] = new
        ledger.used = add_resources((ledger.used, new, _negated(old)))
        was_counting = bool(ledger.uncounted)
        is_uncounted = binding is not None and is_counted(binding.spec) and usage is None
        (ledger.uncounted.add if is_uncounted else ledger.uncounted.discard)(key)
        if highest((old, new)) != new or (was_counting and not ledger.uncounted):
            self._requeue(ledger.waiting - {key})
        for name in ledger.quotas if old != new else ():
            self.used_changed((key.namespace, name))


def _negated(resources: Resources) -> Resources:
    return {name: -amount for name, amount in resources.items()}
