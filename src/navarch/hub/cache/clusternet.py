"""Clusternet's sources of policy: Subscriptions, and the patches in Globalizations and Localizations."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from msgspec import convert

from navarch.api import served
from navarch.api.helm import HELM_CHART
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.clusternet import Feed, Globalization, Localization, Subscription
from navarch.api.kinds.selectors import ResourceSelector
from navarch.dialects import clusternet
from navarch.dialects.claims import CLUSTER_NAME, Claim
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.index import ScopeIndex
from navarch.hub.cache.sources import PolicySource, is_same_edition, policy_named
from navarch.hub.cache.store import Store
from navarch.hub.cache.templates import Templates
from navarch.hub.cache.tenancy.lent_accounts import changes_lending, with_role_bindings
from navarch.kube import Client, Name
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import NAMESPACE, GroupKind, Key, Obj, labels_of
from navarch.objects.rbac import ROLE_BINDING
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.options import validated_claim
from navarch.planner.status.charts import why_unfetched

_Patcher = Globalization | Localization


class Subscriptions(PolicySource):
    """Gives a claim for each Subscription that has a template as a feed. It sends all its feeds or none."""

    def __init__(self, client: Client, templates: Templates, bindings: Bindings) -> None:
        super().__init__(templates, bindings)
        self.store = Store(client, served.SUBSCRIPTION)
        self.caches = self.reviewed = (self.store,)
        self.feeds_changed = Signal[[Name]]()
        """One of this Subscription's feeds may have come or gone."""
        self._by_feed: dict[Key, set[Name]] = {}
        self._kinds: dict[Name, set[GroupKind]] = {}
        self._blockers: dict[Name, str] = {}
        self._bound: dict[Name, Counter[str]] = {}
        """How many of each Subscription's feeds are on each cluster."""
        self.store.indexed.connect(self._subscription_changed)
        bindings.store.indexed.connect(self._binding_changed)
        templates.changed.connect(self._template_changed)
        templates.kind_changed.connect(self._kind_changed)
        templates.catalog_changed.connect(self._catalog_changed)

    def kinds(self) -> set[GroupKind]:
        return {kind for kinds in self._kinds.values() for kind in kinds}

    def is_loading(self, key: Key) -> bool:
        kinds = (kind for name in self._by_feed.get(key, ()) for kind in self._kinds[name])
        return any(map(self._templates.is_loading, kinds))

    def claims(self, key: Key, template: Obj) -> list[Claim]:
        names = self._by_feed.get(key, ())
        return [self.claim(name, key) for name in names] if names and not self.obstacle(key, template) else []

    def wants(self, key: Key, template: Obj) -> bool:
        return key in self._by_feed

    def claim(self, name: Name, key: Key) -> Claim:
        claim = clusternet.claim_of(self.store[name], key.group_kind, waiting=self.blocker(name))
        return validated_claim(replace(claim, bound=frozenset(self._bound.get(name, ()))))

    def api_versions(self, key: Key) -> list[str]:
        names = sorted(self._by_feed.get(key, ()))
        feeds = ((feed, name[0]) for name in names for feed in self.store[name].spec.feeds)
        return [feed.api_version for feed, home in feeds if feed.name == key.name and key in feed.keys(home)]

    def selectors(self, policy: Obj) -> list[ResourceSelector]:
        own = Key.of(policy)
        feeds = convert(policy["spec"]["feeds"], list[Feed]) if own.group_kind in self.store.kinds else []
        keys = ((feed.api_version, self.key_of(feed, own.namespace)) for feed in feeds)
        return [
            ResourceSelector(api_version=version, kind=key.kind, namespace=key.namespace, name=key.name)
            for version, key in keys
        ]

    def warm_up(self) -> None:
        """Only a change to an answer that `blocker` has given requeues the feeds."""
        for name in self.store:
            self.blocker(name)

    def key_of(self, feed: Feed, namespace: str) -> Key:
        namespaced, cluster_scoped = feed.keys(namespace)
        resource = self._templates.catalog.preferred(namespaced.group_kind)
        return cluster_scoped if resource and not resource.namespaced else namespaced

    def blocker(self, name: Name) -> str:
        """Why the Subscription's feeds are held back, if they are."""
        if name not in self._blockers:
            self._blockers[name] = next(self._find_blockers(name), "")
        return self._blockers[name]

    def _find_blockers(self, name: Name) -> Iterator[str]:
        feeds = [(feed, self.key_of(feed, name[0])) for feed in self.store[name].spec.feeds]
        templates = {key: self._templates.get(key) for _, key in feeds}  # A preview learns of all at once.
        for feed, key in feeds:
            if (template := templates[key]) is None:
                yield f"waiting for the feed {key}, which is missing"
            elif self._templates.catalog.find(feed.api_version, feed.kind) is None:
                yield f"waiting for the feed {key}, which is missing: the hub has none in {feed.api_version}"
            elif obstacle := self.obstacle(key, template):
                yield f"the feed {key} cannot be sent: {obstacle.message}"
            elif why := _why_unfetched(key, template):
                yield f"waiting for the feed {key}: {why}"

    def _requeue_feeds(self, keys: Iterable[Key], *, urgent: bool = False) -> None:
        known = (key for key in keys if self._templates.get(key) is not None or self._bindings.of(key))
        self._requeue(known, urgent=urgent)

    def _subscription_changed(self, name: Name, old: Subscription | None, new: Subscription | None) -> None:
        if old and new and is_same_edition(old.metadata, new.metadata):
            return
        for key in _feeds(old):
            self._by_feed[key].discard(name)
            if not self._by_feed[key]:
                del self._by_feed[key]
        for key in _feeds(new):
            self._by_feed.setdefault(key, set()).add(name)
        self._blockers.pop(name, None)
        self._kinds[name] = with_role_bindings({key.group_kind for key in _feeds(new)})
        for kind in self._kinds[name]:
            self._templates.watch(kind)
        if new is None:
            del self._kinds[name]
        self._requeue_feeds(_feeds(old) | _feeds(new), urgent=new is not None and new.spec.priority > 0)

    def _binding_changed(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        """Where one feed is bears on where the others go."""
        before, after = _bound_by(old), _bound_by(new)
        for name in before.keys() | after.keys():
            known = self._bound.pop(name, Counter())
            if counts := known + Counter(after.get(name)) - Counter(before.get(name)):
                self._bound[name] = counts
            if counts.keys() != known.keys():
                self._requeue_feeds(_feeds(self.store.get(name)))

    def _template_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if changes_lending(key, old, new):
            self._kind_changed(ROLE_BINDING)
        if key in self._by_feed and not (
            old and new and self._state_of(key, old) == self._state_of(key, new)
        ):
            # With no blocker stored, nothing was decided from one since the last recheck.
            self._recheck(self._by_feed[key] & self._blockers.keys())

    def _state_of(self, key: Key, feed: Obj) -> object:
        """All of an existing feed that can hold its Subscription back."""
        return self.obstacle(key, feed), _why_unfetched(key, feed)

    def _kind_changed(self, kind: GroupKind) -> None:
        self._recheck({name for name, kinds in self._kinds.items() if kind in kinds})

    def _catalog_changed(self) -> None:
        known = self._blockers.items()
        self._recheck({name for name, blocker in known if blocker != next(self._find_blockers(name), "")})

    def _recheck(self, names: set[Name]) -> None:
        for name in names:
            self._blockers.pop(name, None)
            self.feeds_changed(name)
            self._requeue_feeds(_feeds(self.store[name]))


class Patches(PolicySource):
    """Gives the patches that Globalizations and Localizations have for a template."""

    def __init__(self, client: Client, templates: Templates, bindings: Bindings) -> None:
        super().__init__(templates, bindings)
        self._store = Store[_Patcher](client, served.GLOBALIZATION, served.LOCALIZATION)
        self.caches = self.reviewed = (self._store,)
        self._index = ScopeIndex[Name]()
        self._store.indexed.connect(lambda name, _, new: self._reindex(name, new))
        templates.changed.connect(self._template_changed)

    def kinds(self) -> set[GroupKind]:
        return self._index.kinds()

    def add_inputs(self, inputs: Inputs) -> Inputs:
        covering = (self._store[name] for name in self._index.covering(inputs.key))
        if not (patchers := [patcher for patcher in covering if inputs.key in _patched_by(patcher)]):
            return inputs
        local = (
            (patcher, cluster)
            for patcher in patchers
            if isinstance(patcher, Localization)
            and (cluster := _cluster_named_by(self._templates.namespace(patcher.metadata.namespace)))
        )
        everywhere = (patcher for patcher in patchers if isinstance(patcher, Globalization))
        return replace(inputs, patches=clusternet.patches_of(everywhere, local))

    def _reindex(self, name: Name, patcher: _Patcher | None) -> None:
        keys = map(Key._make, self._index.assign(name, _patched_by(patcher) if patcher else ()))
        self._requeue(filter(self._bindings.of, keys))

    def _template_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if key.group_kind == NAMESPACE and _cluster_named_by(old) != _cluster_named_by(new):
            for name, patcher in self._store.items():
                if name[0] == key.name:
                    self._reindex(name, patcher)


def _why_unfetched(key: Key, feed: Obj) -> str:
    return why_unfetched(feed) if key.group_kind == HELM_CHART else ""


def _feeds(subscription: Subscription | None) -> set[Key]:
    if subscription is None or subscription.metadata.deletion_timestamp:
        return set()
    return {key for feed in subscription.spec.feeds for key in feed.keys(subscription.metadata.namespace)}


def _bound_by(binding: Binding | None) -> dict[Name, list[str]]:
    """The clusters on which each Subscription has this feed."""
    bound = {}
    for claim in binding.spec.claims if binding else ():
        kind, name = policy_named(claim.source)
        if kind == served.SUBSCRIPTION.kind:
            bound[name] = [target.name for target in claim.clusters]
    return bound


def _patched_by(patcher: _Patcher) -> tuple[Key, ...]:
    return () if patcher.metadata.deletion_timestamp else patcher.spec.feed.keys()


def _cluster_named_by(namespace: Obj | None) -> str | None:
    return labels_of(namespace).get(CLUSTER_NAME) if namespace else None
