"""Writes the problems of every kind of policy to its status."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from functools import partial
from http import HTTPStatus

import structlog

from navarch.api.hub_effects import HUB_EFFECTS
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.clusters import Cluster
from navarch.api.problems import PolicyProblem, ProblemReason
from navarch.api.served import SERVED
from navarch.hub.cache.index import ScopeIndex
from navarch.hub.cache.reviewer import PolicyReviewer
from navarch.hub.cache.tenancy.rights import AdminRole
from navarch.hub.controllers.base import Controller
from navarch.kube import ApiError, Name, WorkQueue
from navarch.objects.clock import utc_now
from navarch.objects.identity import NAMESPACE, GroupKind, Key, Obj, labels_of
from navarch.objects.pointers import dig
from navarch.planner.model.inputs import SETTLING_TIME
from navarch.planner.status.policy import with_problems
from navarch.planner.status.problems.review import Policy

_DEBOUNCE_SECONDS = 1.0
_SETTLING_SECONDS = SETTLING_TIME.total_seconds() - _DEBOUNCE_SECONDS
_MAX_WAIT_SECONDS, _MAX_NAMESPACED_WAIT_SECONDS = 20.0, 120.0
"""A cluster policy waits less, since some namespace of a large hub is always busy."""
_REST_FACTOR = 9
"""After a review the controller rests this many times as long, so it takes at most a tenth of the hub."""
_PAUSE_FACTOR = 200
_ABSENCES = (ProblemReason.NO_MATCH, ProblemReason.UNKNOWN_KIND, ProblemReason.UNKNOWN_PRIORITY_CLASS)
log = structlog.get_logger()


class PolicyProblemController(Controller):
    """Reviews a policy after each change that bears on it. A policy with no problems is never written to.

    A new problem is written once it has lasted a while, since the rest of an `apply` may yet mend it.
    """

    def __init__(self, reviewer: PolicyReviewer, admin_role: AdminRole) -> None:
        self._reviewer, self._admin_role = reviewer, admin_role
        self._queue = WorkQueue[Key]("policy problems", self._reconcile, workers=1)
        self._batches = WorkQueue[str]("policy problems' causes", self._refresh_selecting)
        self.queues = self._queue, self._batches
        self._changed: set[Key] = set()
        """The templates whose policies are yet to be queued."""
        self._costs: dict[Key, float] = {}
        """The CPU seconds of each policy's last review."""
        self._policies, self._index = set[Key](), ScopeIndex[Key]()
        self._suspected_at: dict[Key, float] = {}
        self._busy_at: dict[str, float] = {}
        """When a template last came or went in each namespace, and under "" in any."""

    def subscribe(self) -> None:
        reviewer, templates = self._reviewer, self._reviewer.templates
        for kind in SERVED:
            if (store := reviewer.stores.get(kind.group_kind)) is not None:
                store.indexed.connect(partial(self._policy_changed, kind.group_kind, kind.namespaced))
        templates.changed.connect(self._template_changed)
        for source in reviewer.sources:
            source.changed.connect(lambda key, _: self._note(key))
        reviewer.bindings.store.indexed.connect(self._binding_changed)
        reviewer.fleet.store.indexed.connect(self._cluster_changed)
        self._admin_role.rights_changed.connect(self._refresh_all)
        templates.catalog_changed.connect(self._refresh_all)
        templates.wildcards.loaded.connect(self._refresh_all)
        templates.kind_changed.connect(lambda _: self._refresh_all())

    def _refresh(self, policies: Iterable[Key]) -> None:
        for key in policies:
            self._queue.add_after(key, _DEBOUNCE_SECONDS)

    def _refresh_all(self) -> None:
        self._refresh(self._policies)

    def _note(self, template: Key) -> None:
        if not self._changed:
            self._batches.add_after("templates", _DEBOUNCE_SECONDS)
        self._changed.add(template)

    async def _refresh_selecting(self, _: str) -> None:
        """A policy of many templates is reviewed less often, so that bulk delivery hardly pays for it."""
        changed, self._changed = self._changed, set()
        for key in self._index.covering_any(changed):
            self._queue.add_after(key, min(_PAUSE_FACTOR * self._costs.get(key, 0), _MAX_WAIT_SECONDS))

    def _policy_changed(self, kind: GroupKind, namespaced: bool, name: Name, _: object, new: object) -> None:
        if bool(name[0]) == namespaced:  # Twins share a store.
            key = Key(*kind, *name)
            (self._policies.add if new else self._policies.discard)(key)
            self._refresh([key])

    def _cluster_changed(self, _: Name, old: Cluster | None, new: Cluster | None) -> None:
        if not (old and new and old.metadata.labels == new.metadata.labels):
            self._refresh_all()

    def _template_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if old is None or new is None:
            self._busy_at[key.namespace] = self._busy_at[""] = time.monotonic()
            if new is None and key.group_kind == NAMESPACE:
                self._busy_at.pop(key.name, None)
        elif key.group_kind not in HUB_EFFECTS and _identity(old) == _identity(new):
            return
        self._note(key)

    def _binding_changed(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        """Its labels say which policy holds the template."""
        if (binding := new or old) and not (old and new and old.metadata.labels == new.metadata.labels):
            self._note(binding.spec.resource.key)

    async def _reconcile(self, key: Key) -> None:
        policy, began = self._reviewer.policy(key), time.process_time()
        self._index.assign(key, self._reviewer.scopes(policy) if policy else ())
        problems = self._reviewer.problems(key) if policy and not self._is_leaving(policy) else None
        cost = self._costs[key] = time.process_time() - began
        await asyncio.sleep(_REST_FACTOR * cost)
        if policy is None or problems is None:
            self._suspected_at.pop(key, None)
            del self._costs[key]
        elif self._is_too_early(key, policy.status.problems, problems):
            self._refresh([key])
        else:
            await self._write(key, policy, problems)
            self._suspected_at.pop(key, None)

    async def _write(self, key: Key, policy: Policy, problems: tuple[PolicyProblem, ...]) -> None:
        status = with_problems(policy.status, problems, policy.metadata.generation, utc_now())
        try:
            await self._reviewer.stores[key.group_kind].update_status(policy, status)
        except ApiError as error:
            # Kubernetes 1.30 refuses the status of an object that was stored before a rule that it breaks.
            if error.code != HTTPStatus.UNPROCESSABLE_ENTITY:
                raise
            log.warning("cannot write a policy's problems", policy=str(key), error=str(error))

    def _is_leaving(self, policy: Policy) -> bool:
        namespace = self._reviewer.templates.namespace(policy.metadata.namespace)
        return bool(policy.metadata.deletion_timestamp or dig(namespace, "metadata", "deletionTimestamp"))

    def _is_too_early(
        self, key: Key, stored: Sequence[PolicyProblem], found: Sequence[PolicyProblem]
    ) -> bool:
        """What is missing is waited for longer, while templates keep coming or going near the policy."""
        known = {(problem.reason, problem.field) for problem in stored}
        if not (new := [problem for problem in found if (problem.reason, problem.field) not in known]):
            return False
        now = time.monotonic()
        waited = now - self._suspected_at.setdefault(key, now)
        is_busy = now - self._busy_at.get(key.namespace, 0.0) < SETTLING_TIME.total_seconds()
        may_arrive = is_busy and any(problem.reason in _ABSENCES for problem in new)
        longest = _MAX_NAMESPACED_WAIT_SECONDS if key.namespace else _MAX_WAIT_SECONDS
        return waited < (longest if may_arrive else _SETTLING_SECONDS)


def _identity(template: Obj) -> object:
    return template["metadata"].get("uid"), labels_of(template)
