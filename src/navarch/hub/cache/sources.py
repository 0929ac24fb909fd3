"""The interface of a source of policy. To add a source, subclass it and list it in `HubState`."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from navarch.api.hub_effects import CLUSTER_ROLE_BINDING
from navarch.api.kinds.selectors import ResourceSelector
from navarch.api.model import Metadata
from navarch.dialects.claims import Claim
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.index import EVERY_KIND, Scope
from navarch.hub.cache.store import Cache, Store
from navarch.hub.cache.templates import Templates
from navarch.hub.cache.tenancy.lent_accounts import lending_namespaces
from navarch.kube import Name
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import GroupKind, Key, Obj, labels_of
from navarch.planner.model.eligibility import Obstacle, find_obstacle
from navarch.planner.model.inputs import Inputs

Selection = tuple[Key, Callable[[Obj], object]]
"""A scope that a policy looks in, with its test of a template there."""


class PolicySource:
    """Caches policies of some kinds, and says what they add to the decision about each template."""

    caches: Sequence[Cache]
    reviewed: Sequence[Store[Any]] = ()
    """The stores of those of its policies whose status lists problems."""

    def __init__(self, templates: Templates, bindings: Bindings) -> None:
        self.changed = Signal[[Key, bool]]()
        """This template has to be decided again, and whether that is urgent."""
        self._templates, self._bindings = templates, bindings

    def kinds(self) -> set[GroupKind]:
        """The kinds of template that must be watched for its sake."""
        return set()

    def is_loading(self, key: Key) -> bool:
        """Whether it is too early to decide about the template. `changed` is sent when that ends."""
        return False

    def claims(self, key: Key, template: Obj) -> list[Claim]:
        """Its placements of the template, which add to that of a propagation policy."""
        return []

    def wants(self, key: Key, template: Obj) -> bool:
        """Whether it may claim the object, or reads it for another. Only the metadata is sure to be there."""
        return bool(self.claims(key, template))

    def api_versions(self, key: Key) -> list[str]:
        """The apiVersions by which the policies that claim the template name it."""
        return []

    def add_inputs(self, inputs: Inputs) -> Inputs:
        """The inputs with whatever else it has to say about their template."""
        return inputs

    def selectors(self, policy: Obj) -> list[ResourceSelector]:
        """For `explain`: the selectors of a policy of its own, each limited to its namespace."""
        return []

    def near_miss(self, policy: Obj, template: Obj) -> str:
        """For `explain`: the one test that a template fails, for a policy that has no `selectors`."""
        return ""

    def selections(self, policy: Obj) -> list[Selection]:
        """For `plan`: what a policy of its own selects."""
        return [(selector.scope(""), partial(_precision, selector)) for selector in self.selectors(policy)]

    def warm_up(self) -> None:
        """Works out what a running hub would know by now. A simulation calls it, as it decides little."""

    def obstacle(self, key: Key, template: Obj, *, named: bool = True) -> Obstacle | None:
        """What keeps the template from being claimed, by default even by a policy that names it."""
        teams = lending_namespaces(self._templates) if key.group_kind == CLUSTER_ROLE_BINDING else ()
        return find_obstacle(template, self._bindings.of(key), named=named, teams=teams)

    def _requeue(self, keys: Iterable[Key], *, urgent: bool = False) -> None:
        for key in keys:
            self.changed(key, urgent)

    def _requeue_scopes(self, scopes: Iterable[Scope]) -> None:
        """Watches the scopes' kinds too. A scope of every kind reaches only what has a binding."""
        for scope in scopes:
            is_open = scope.group_kind == EVERY_KIND
            self._requeue(self._bindings.within(scope) if is_open else self._templates.watch_scope(scope))


def _precision(selector: ResourceSelector, template: Obj) -> int:
    return selector.precision(Key.of(template), labels_of(template))


def claims_on(sources: Iterable[PolicySource], key: Key, template: Obj) -> list[Claim]:
    return [claim for source in sources for claim in source.claims(key, template)]


def policy_named(source: str) -> tuple[str, Name]:
    """The kind and name in a claim's source."""
    kind, _, rest = source.partition("/")
    namespace, _, name = rest.rpartition("/")
    return kind, (namespace, name)


def is_same_edition(old: Metadata, new: Metadata) -> bool:
    """Whether nothing but a policy's status differs between the two."""
    fields = "uid", "generation", "annotations", "deletion_timestamp"
    return all(getattr(old, field) == getattr(new, field) for field in fields)
