"""Finds the rollouts that bear on each other: releases, staged workloads, and what follows them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from navarch.api.kinds.bindings import Binding, Dependency, PlacedDependency
from navarch.api.kinds.envelopes import envelope_named_by
from navarch.api.kinds.rollouts import PinnedTemplate, RolloutPolicy
from navarch.dialects.rights import AdminRights
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.sources import PolicySource
from navarch.hub.cache.store import Store
from navarch.hub.cache.templates import Templates
from navarch.hub.state.expected import ExpectedStates
from navarch.kube import Name
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import GroupKind, Key, labels_of
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.releases import Follower, Leader, Progress, Related
from navarch.planner.model.workloads import is_workload
from navarch.planner.placement.dependencies import unplaced
from navarch.planner.rollout.policies import release_leader


def policy_name_of(binding: Binding | None) -> Name | None:
    """The namespace and name of the policy whose waves the binding's rollout has."""
    if binding is None or binding.spec.rollout is None or not binding.spec.rollout.policy:
        return None
    kind, _, name = binding.spec.rollout.policy.partition("/")
    return binding.metadata.namespace if kind == "RolloutPolicy" else "", name


class RolloutIndex(PolicySource):
    """Links leaders and followers, and says when a change to one calls for a decision about the other."""

    caches = ()

    def __init__(
        self,
        policies: Store[RolloutPolicy],
        templates: Templates,
        bindings: Bindings,
        expected: ExpectedStates,
        rights: Callable[[], AdminRights],
    ) -> None:
        super().__init__(templates, bindings)
        self.release_changed = Signal[[Name]]()
        """Something under this policy has changed."""
        self.policies, self._expected, self._rights = policies, expected, rights
        self._selected: dict[Name, set[Key]] = {}
        self._hooks: dict[str, set[Key]] = {}
        """By namespace, the hooks that run first."""
        self._progress: dict[Key, Progress | None] = {}
        """Of each follower that has been decided. It outlasts a binding write, unlike the expected state."""
        self._pinning: dict[Key, Name] = {}
        policies.indexed.connect(self._policy_changed)
        bindings.store.indexed.connect(self._binding_changed)
        expected.decided.connect(self._decided)
        templates.kind_changed.connect(self._kind_changed)

    def add_inputs(self, inputs: Inputs) -> Inputs:
        binding = inputs.binding
        rollout = binding.spec.rollout if binding else None
        if not (self.policies or rollout):
            return inputs
        name, entry = policy_name_of(binding), self.release_entry(inputs.key)
        is_leading = binding and rollout and rollout.part_of != "Dependency"
        is_released = binding and rollout and rollout.part_of == "Release" and is_workload(binding.spec)
        related = Related(
            leaders=list(self._leaders(inputs.key, inputs.dependents).values()),
            dependencies=self._dependencies(binding) if binding and is_leading else (),
            hooks=self._hooks_of(name, inputs.key.namespace) if name and is_released else (),
            stored_as=entry.id if entry else "",
            has_lost_its_policy=name is not None and name not in self.policies,
        )
        return replace(inputs, related=related)

    def release_entry(self, key: Key) -> PinnedTemplate | None:
        """The pins that a release has for the template."""
        policy = self.release_of(key)
        return policy.status.release.pinned_template(key) if policy and policy.status.release else None

    def release_of(self, key: Key) -> RolloutPolicy | None:
        return self.policies.get(self._pinning[key]) if key in self._pinning else None

    def release_entries(self) -> Iterator[PinnedTemplate]:
        return filter(None, map(self.release_entry, self._pinning))

    def selected_by(self, policy: Name) -> list[Binding]:
        return list(filter(None, map(self._bindings.of, sorted(self._selected.get(policy, ())))))

    def followers_of(self, policy: Name) -> list[Follower]:
        """A release's templates: those that its policy selects, and their dependencies."""
        found: dict[Key, Follower] = {}
        for binding in self.selected_by(policy):
            if (own := self._follower(binding)) and own.rollout.part_of == "Release":
                used = self._dependencies(binding)
                found |= {other.key: other for other in used if other.rollout.part_of == "Dependency"}
                found[own.key] = own
        return list(found.values())

    def _follower(self, binding: Binding | None, via: Iterable[Dependency] = ()) -> Follower | None:
        if binding is None or (rollout := binding.spec.rollout) is None or rollout.part_of is None:
            return None
        key = binding.spec.resource.key
        return Follower(
            binding=binding,
            rollout=rollout,
            progress=self._progress.get(key),
            is_decided=key in self._progress,
            via=tuple(via),
        )

    def _hooks_of(self, policy: Name, namespace: str) -> list[Follower]:
        keys = sorted(self._hooks.get(namespace, set()) & self._selected.get(policy, set()))
        return list(filter(None, (self._follower(self._bindings.of(key)) for key in keys)))

    def _dependencies(self, leader: Binding) -> list[Follower]:
        """The followers that the template uses, itself or through other dependencies."""
        via: dict[Key, list[Dependency]] = {}
        for use in leader.spec.dependencies:
            for key in self._reached_from([use]):
                via.setdefault(key, []).append(unplaced(use))
        followers = (self._follower(self._bindings.of(key), uses) for key, uses in sorted(via.items()))
        return [
            found
            for found in followers
            if found and (found.rollout.part_of == "Release" or self._may_lead(leader, found.key))
        ]

    def _reached_from(self, uses: Iterable[PlacedDependency]) -> set[Key]:
        reached, left = set[Key](), list(uses)
        while left:
            use = left.pop()
            keys = [use.scope] if use.name else self._templates.within(use.scope)
            for key in [key for key in keys if key not in reached and self._covers(use, key)]:
                reached.add(key)
                binding = self._bindings.of(key)
                if binding and binding.spec.rollout and binding.spec.rollout.part_of == "Dependency":
                    left += binding.spec.dependencies
        return reached

    def _covers(self, use: Dependency, key: Key) -> bool:
        template = None if use.name else self._templates.get(key)
        return use.covers(key, labels_of(template) if template else {})

    def _may_lead(self, leader: Binding, key: Key) -> bool:
        """Whether the leader's policy stages dependencies, and one who may write it may change this one."""
        name, rollout = policy_name_of(leader), leader.spec.rollout
        if (policy := self.policies.get(name) if name else None) is None:
            return rollout is not None and rollout.pinned_template(key) is not None
        if policy.spec.skip_dependencies or key == leader.spec.resource.key:
            return False
        if not policy.metadata.namespace:
            return True
        binding = self._bindings.of(key)
        is_wrapped = (
            binding and envelope_named_by(binding.metadata) and not envelope_named_by(leader.metadata)
        )
        is_own = key.namespace == policy.metadata.namespace and not is_wrapped
        return is_own and not self._rights().objection(policy, key.group_kind)

    def _users(self, key: Key, dependents: Iterable[Binding]) -> Iterator[tuple[Binding, bool]]:
        """The staged templates that use it, through other dependencies too, and whether any cluster does."""
        seen, left = {key}, [(key, list(dependents), True)]
        while left:
            used, users, is_active = left.pop()
            for user in users:
                rollout, own = user.spec.rollout, user.spec.resource.key
                uses = [use for use in user.spec.dependencies if self._covers(use, used)] if rollout else []
                if rollout is None or not uses:
                    continue
                is_running = is_active and any(use.clusters for use in uses)
                if rollout.part_of != "Dependency":
                    yield user, is_running
                elif own not in seen:
                    seen.add(own)
                    left.append((own, self._bindings.dependents(own), is_running))

    def _leaders(self, key: Key, dependents: Iterable[Binding]) -> dict[Key | Name, Leader]:
        leaders: dict[Key | Name, Leader] = {}
        for user, is_active in sorted(
            self._users(key, dependents), key=lambda found: found[0].spec.resource.key
        ):
            name, rollout, workload = policy_name_of(user), user.spec.rollout, user.spec.resource.key
            if rollout is None or not self._may_lead(user, key):
                continue
            policy = self.policies.get(name) if name else None
            if name and policy and policy.spec.together:
                leaders[name] = release_leader(policy, key)
            elif is_active or workload not in leaders:
                pinned = rollout.pinned_template(key)
                leaders[workload] = Leader(
                    workload=workload, policy=policy, rollout=rollout, pinned=pinned, is_active=is_active
                )
        return leaders

    def _wake_dependencies(self, binding: Binding) -> None:
        self._requeue(filter(self._bindings.of, self._reached_from(binding.spec.dependencies)))

    def _kind_changed(self, group_kind: GroupKind) -> None:
        """A template that an undo brings back has neither an object nor a binding to be queued by."""
        self._requeue([key for key in self._pinning if key.group_kind == group_kind])

    def _policy_changed(self, name: Name, old: RolloutPolicy | None, new: RolloutPolicy | None) -> None:
        before, after = (found.status.release if found else None for found in (old, new))
        is_edited = old is None or new is None or old.spec != new.spec
        if not is_edited and before == after:
            return
        was_pinned, pinned = ({e.key for e in found.pinned} if found else set() for found in (before, after))
        for key in was_pinned - pinned:
            if self._pinning.get(key) == name:
                del self._pinning[key]
        self._pinning |= dict.fromkeys(pinned, name)
        self._requeue(sorted(was_pinned | pinned | self._selected.get(name, set())))
        for binding in self.selected_by(name) if is_edited else ():
            self._wake_dependencies(binding)

    def _binding_changed(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        before, after = (found.spec.rollout if found else None for found in (old, new))
        if not (before or after) or (binding := new or old) is None or (old and new and old.spec == new.spec):
            return
        key = binding.spec.resource.key
        if (name := policy_name_of(old)) and key in self._selected.get(name, ()):
            self._selected[name].discard(key)
            if not self._selected[name]:
                del self._selected[name]
        if (name := policy_name_of(new)) and after and after.part_of != "Dependency":
            self._selected.setdefault(name, set()).add(key)
        for name in {policy_name_of(old), policy_name_of(new)}:
            if name:
                self.release_changed(name)
        if before != after:
            self._wake_dependencies(binding)
        if before and before.part_of and not (after and after.part_of):
            self._note_progress(key, None)
            self._progress.pop(key, None)

    def _decided(self, key: Key) -> None:
        binding = self._bindings.of(key)
        if binding and binding.spec.rollout and binding.spec.rollout.part_of:
            progress = self._expected[key].progress
            if key not in self._progress or progress != self._progress[key]:
                self._note_progress(key, progress)

    def _note_progress(self, key: Key, progress: Progress | None) -> None:
        """Wakes whatever may wait for the follower."""
        self._progress[key] = progress
        hooks = self._hooks.pop(key.namespace, set())
        is_awaited = key in hooks or bool(progress and progress.runs_first)
        if hooks := hooks | {key} if progress and progress.runs_first else hooks - {key}:
            self._hooks[key.namespace] = hooks
        name = policy_name_of(self._bindings.of(key)) or self._pinning.get(key)
        users = [user for user, _ in self._users(key, self._bindings.dependents(key))]
        if name and is_awaited:
            users += (found for found in self.selected_by(name) if is_workload(found.spec))
        self._requeue(user.spec.resource.key for user in users if user.spec.resource.key != key)
        for policy in {name, *map(policy_name_of, users)}:
            if policy:
                self.release_changed(policy)
