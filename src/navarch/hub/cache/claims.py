"""The BindingPolicies and Subscriptions, and what they claim."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from navarch.api import served
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.clusternet import Feed, Subscription
from navarch.api.kinds.kubestellar import BindingPolicy
from navarch.api.model import Metadata
from navarch.dialects import clusternet
from navarch.dialects.claims import Claim
from navarch.dialects.kubestellar import claims as kubestellar
from navarch.hub.cache.index import ScopeIndex
from navarch.hub.cache.store import Store
from navarch.hub.cache.templates import Templates
from navarch.kube import Client, Name
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import NAMESPACE, GroupKind, Key, Obj, labels_of
from navarch.planner.model.eligibility import ineligibility, is_template_kind
from navarch.planner.placement.options import vetted


class BindingPolicies:
    def __init__(self, client: Client, templates: Templates) -> None:
        self.store = Store(client, served.BINDING_POLICY)
        self.changed = Signal[[Key]]()
        """The templates in this scope may have to be decided again."""
        self._templates = templates
        self._index = ScopeIndex[Name]()
        self.store.indexed.connect(self._policy_changed)
        templates.changed.connect(self._template_changed)
        templates.catalog_changed.connect(self._catalog_changed)

    def kinds(self) -> set[GroupKind]:
        return self._index.kinds()

    def claims(self, key: Key, template: Obj) -> list[Claim]:
        if not self.store:
            return []
        claims = (self.claim(self.store[name], key, template) for name in self._index.covering(key))
        return [claim for claim in claims if claim]

    def claim(self, policy: BindingPolicy, key: Key, template: Obj) -> Claim | None:
        resource = self._templates.catalog.preferred(key.group_kind)
        namespace = self._templates.get(Key(*NAMESPACE, "", key.namespace))
        around = labels_of(namespace) if namespace else None
        subject = kubestellar.Subject(key, resource.plural if resource else "", labels_of(template), around)
        claim = kubestellar.claim_of(policy, subject)
        return vetted(claim) if claim else None

    def scopes(self, policy: BindingPolicy) -> set[Key]:
        """Only the kinds that a clause can reach are in them, so only those are cached."""
        return {
            Key(*kind, namespace, "")
            for clause in policy.spec.downsync
            for kind, (resource, *_) in self._templates.catalog.kinds.items()
            if is_template_kind(kind)
            and kubestellar.member_clients(
                clause, kind.group, resource.plural, namespaced=resource.namespaced
            )
            for namespace in kubestellar.named(clause.namespaces) or ("",)
        }

    def _catalog_changed(self) -> None:
        known = self.kinds()
        for name, policy in self.store.items():
            self._index.assign(name, self.scopes(policy))
        for kind in self.kinds() - known:
            self.changed(Key(*kind, "", ""))

    def _policy_changed(self, name: Name, old: BindingPolicy | None, new: BindingPolicy | None) -> None:
        if old and new and _edition(old.metadata) == _edition(new.metadata):
            return
        for scope in self._index.assign(name, self.scopes(new) if new else ()):
            self.changed(scope)

    def _template_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if key.group_kind != NAMESPACE or new is None or (old and labels_of(old) == labels_of(new)):
            return
        watching = (
            policy
            for policy in self.store.values()
            if any(clause.namespace_selectors for clause in policy.spec.downsync)
        )
        for kind in {scope.group_kind for policy in watching for scope in self.scopes(policy)}:
            self.changed(Key(*kind, key.name, ""))


class Subscriptions:
    def __init__(self, client: Client, templates: Templates) -> None:
        self.store = Store(client, served.SUBSCRIPTION)
        self.changed = Signal[[Key, bool]]()
        """This template may have to be decided again, and whether that is urgent."""
        self.recounted = Signal[[Name]]()
        """One of this Subscription's feeds may have come or gone."""
        self._templates = templates
        self._feeding: dict[Key, set[Name]] = {}
        self._kinds: dict[Name, set[GroupKind]] = {}
        self._lacks: dict[Name, str] = {}
        self._bound: dict[Name, Counter[str]] = {}
        """How many of each Subscription's feeds are on each cluster."""
        self.store.indexed.connect(self._subscription_changed)
        templates.changed.connect(self._template_changed)
        templates.kind_changed.connect(self._kind_changed)
        templates.catalog_changed.connect(self._catalog_changed)

    def kinds(self) -> set[GroupKind]:
        return {kind for kinds in self._kinds.values() for kind in kinds}

    def is_loading(self, key: Key) -> bool:
        """Whether it is too early to tell if a feed beside this one is missing."""
        kinds = (kind for name in self._feeding.get(key, ()) for kind in self._kinds[name])
        return any(map(self._templates.is_loading, kinds))

    def claims(self, key: Key) -> list[Claim]:
        return [self.claim(name, key) for name in self._feeding.get(key, ())]

    def claim(self, name: Name, key: Key) -> Claim:
        claim = clusternet.claim_of(self.store[name], key.group_kind, waiting=self.lack(name))
        return vetted(replace(claim, bound=frozenset(self._bound.get(name, ()))))

    def api_versions(self, key: Key) -> list[str]:
        """Those in which Subscriptions name this feed."""
        names = sorted(self._feeding.get(key, ()))
        feeds = ((feed, name[0]) for name in names for feed in self.store[name].spec.feeds)
        return [feed.api_version for feed, home in feeds if feed.name == key.name and key in feed.keys(home)]

    def note_binding(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        """Where one feed is bears on where the others go."""
        before, after = _bound_by(old), _bound_by(new)
        for name in before.keys() | after.keys():
            known = self._bound.pop(name, Counter())
            if counts := known + Counter(after.get(name)) - Counter(before.get(name)):
                self._bound[name] = counts
            if counts.keys() != known.keys():
                for key in _feeds(self.store.get(name)):
                    self.changed(key, False)

    def key_of(self, feed: Feed, namespace: str) -> Key:
        namespaced, cluster_scoped = feed.keys(namespace)
        resource = self._templates.catalog.preferred(namespaced.group_kind)
        return cluster_scoped if resource and not resource.namespaced else namespaced

    def lack(self, name: Name) -> str:
        """Why the feeds are held back, if they are."""
        if name not in self._lacks:
            self._lacks[name] = self._first_lack(name)
        return self._lacks[name]

    def _first_lack(self, name: Name) -> str:
        return next(iter(list(self._missing(self.store[name]))), "")

    def _missing(self, subscription: Subscription) -> Iterator[str]:
        for feed in subscription.spec.feeds:
            key = self.key_of(feed, subscription.metadata.namespace)
            if (template := self._templates.get(key)) is None:
                yield f"waiting for the feed {key}, which is missing"
            elif self._templates.catalog.find(feed.api_version, feed.kind) is None:
                yield f"waiting for the feed {key}, which is missing: the hub has none in {feed.api_version}"
            elif reason := ineligibility(template):
                yield f"the feed {key} cannot be sent: {reason}"

    def _subscription_changed(self, name: Name, old: Subscription | None, new: Subscription | None) -> None:
        if old and new and _edition(old.metadata) == _edition(new.metadata):
            return
        for key in _feeds(old):
            self._feeding[key].discard(name)
            if not self._feeding[key]:
                del self._feeding[key]
        for key in _feeds(new):
            self._feeding.setdefault(key, set()).add(name)
        self._lacks.pop(name, None)
        self._kinds[name] = {key.group_kind for key in _feeds(new)}
        if new is None:
            del self._kinds[name]
        for key in _feeds(old) | _feeds(new):
            self.changed(key, new is not None and new.spec.priority > 0)

    def _template_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if key in self._feeding and not (old and new and ineligibility(old) == ineligibility(new)):
            # With no answer stored, nothing was decided from one since the last recount.
            self._recount(self._feeding[key] & self._lacks.keys())

    def _kind_changed(self, kind: GroupKind) -> None:
        self._recount({name for name, kinds in self._kinds.items() if kind in kinds})

    def _catalog_changed(self) -> None:
        self._recount({name for name, known in self._lacks.items() if known != self._first_lack(name)})

    def _recount(self, names: set[Name]) -> None:
        for name in names:
            self._lacks.pop(name, None)
            self.recounted(name)
            for key in _feeds(self.store[name]):
                self.changed(key, False)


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


def policy_named(source: str) -> tuple[str, Name]:
    """The kind and name in a claim's source."""
    kind, _, rest = source.partition("/")
    namespace, _, name = rest.rpartition("/")
    return kind, (namespace, name)


def _edition(metadata: Metadata) -> object:
    """What a write of status leaves as it is."""
    return metadata.uid, metadata.generation, metadata.annotations, metadata.deletion_timestamp
