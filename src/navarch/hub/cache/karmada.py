"""The propagation, override and rollout policies, indexed by what they may select."""

import asyncio

from navarch.api import served
from navarch.api.kinds.overrides import OverridePolicy
from navarch.api.kinds.propagation import PropagationPolicy
from navarch.api.kinds.rollouts import RolloutPolicy
from navarch.dialects.karmada import policy_patch
from navarch.hub.cache.index import EVERY_KIND, ScopeIndex
from navarch.hub.cache.store import Store
from navarch.kube import Client, Name, WorkQueue
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import GroupKind, Key
from navarch.planner.overrides.karmada import select_overrides


class Policies:
    def __init__(self, client: Client) -> None:
        self.changed = Signal[[Key]]()
        """The templates in this scope may have to be decided again."""
        self._propagation = Store(client, served.PROPAGATION_POLICY, served.CLUSTER_PROPAGATION_POLICY)
        self._overrides = Store(client, served.OVERRIDE_POLICY, served.CLUSTER_OVERRIDE_POLICY)
        self._propagation_index, self._override_index = ScopeIndex[Name](), ScopeIndex[Name]()
        self._rollouts, self._rollout_index = Store(client, served.ROLLOUT_POLICY), ScopeIndex[Name]()
        self._rollouts.indexed.connect(self._rollout_changed)
        self._edited_at: dict[Name, int] = {}
        self._unlabelled = WorkQueue[Name]("policy ids", self._label)
        self._propagation.indexed.connect(self._propagation_changed)
        self._overrides.indexed.connect(self._override_changed)

    async def run(self) -> None:
        await asyncio.gather(self._propagation.run(), self._overrides.run(), self._rollouts.run())

    async def label_policies(self) -> None:
        await self._unlabelled.run()

    async def synced(self) -> None:
        await self._propagation.synced()
        await self._overrides.synced()
        await self._rollouts.synced()

    def kinds(self) -> set[GroupKind]:
        return self._propagation_index.kinds()

    def propagating(self, key: Key) -> list[PropagationPolicy]:
        return [self._propagation[name] for name in self._propagation_index.covering(key)]

    def overriding(self, key: Key) -> tuple[OverridePolicy, ...]:
        return select_overrides(key, (self._overrides[name] for name in self._override_index.covering(key)))

    def staging(self, key: Key) -> list[RolloutPolicy]:
        return [self._rollouts[name] for name in self._rollout_index.covering(key)]

    def existing_overrides(self, policy: PropagationPolicy | None) -> frozenset[str]:
        if policy is None:
            return frozenset()
        names = policy.spec.dependent_overrides
        return frozenset(name for name in names if (policy.metadata.namespace, name) in self._overrides)

    def edited_before(self, policy: PropagationPolicy, version: int) -> bool:
        """The hub keeps all kinds in one etcd, so versions order their edits."""
        return self._edited_at[policy.metadata.namespace, policy.metadata.name] < version

    def _propagation_changed(
        self, name: Name, old: PropagationPolicy | None, new: PropagationPolicy | None
    ) -> None:
        if new is None:
            self._edited_at.pop(name, None)
        else:
            if old is None or old.spec != new.spec or old.metadata.uid != new.metadata.uid:
                self._edited_at[name] = int(new.metadata.resource_version)
            self._unlabelled.add(name)
        selectors = new.spec.resource_selectors if new else ()
        for scope in self._propagation_index.assign(name, (each.scope(name[0]) for each in selectors)):
            self.changed(scope)

    def _override_changed(self, name: Name, old: OverridePolicy | None, new: OverridePolicy | None) -> None:
        scopes = []
        if new:
            scopes = [each.scope(name[0]) for each in new.spec.resource_selectors] or [
                Key(*EVERY_KIND, name[0], "")
            ]
        for scope in self._override_index.assign(name, scopes):
            self.changed(scope)
        if old is None or new is None:
            for policy_name, policy in self._propagation.items():
                if policy_name[0] == name[0] and name[1] in policy.spec.dependent_overrides:
                    for selector in policy.spec.resource_selectors:
                        self.changed(selector.scope(name[0]))

    def _rollout_changed(self, name: Name, _: RolloutPolicy | None, new: RolloutPolicy | None) -> None:
        selectors = new.spec.resource_selectors if new else ()
        for scope in self._rollout_index.assign(name, (each.scope(name[0]) for each in selectors)):
            self.changed(scope)

    async def _label(self, name: Name) -> None:
        policy = self._propagation.get(name)
        if policy and (change := policy_patch(policy)):
            await self._propagation.patch(name, policy.metadata.resource_version, change)
