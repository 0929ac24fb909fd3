"""What the other dialects change in copies: Clusternet's patches, KubeStellar's transforms and properties."""

import asyncio
from collections.abc import Mapping

from navarch.api import marks, served
from navarch.api.kinds.bindings import Patch
from navarch.api.kinds.clusternet import Globalization, Localization
from navarch.api.kinds.kubestellar import CustomTransform
from navarch.dialects.claims import CLUSTER_NAME
from navarch.dialects.clusternet import patches_of
from navarch.dialects.kubestellar.expansion import stored_properties
from navarch.dialects.kubestellar.transforms import removals
from navarch.hub.cache.index import ScopeIndex
from navarch.hub.cache.store import Store
from navarch.hub.cache.templates import Templates
from navarch.kube import Client, Informer, Name
from navarch.kube.resources import CONFIG_MAPS
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import NAMESPACE, GroupKind, Key, Obj, labels_of
from navarch.objects.pointers import Path

Patcher = Globalization | Localization


class Patches:
    def __init__(self, client: Client, templates: Templates) -> None:
        self.changed = Signal[[Key]]()
        """This template may have to be rendered again."""
        self.resource_changed = Signal[[GroupKind]]()
        self.properties_changed = Signal[[]]()
        self.properties: Mapping[str, Mapping[str, str]] = {}
        """By cluster. Replaced, never changed, so that a decision made in a thread sees one state."""
        self.transforms = Store(client, served.CUSTOM_TRANSFORM)
        self._templates = templates
        self._patchers = Store[Patcher](client, served.GLOBALIZATION, served.LOCALIZATION)
        self._index = ScopeIndex[Name]()
        self._property_maps = Informer(
            client, CONFIG_MAPS, stored_properties, self._map_changed, namespace=marks.PROPERTY_NAMESPACE
        )
        self._patchers.indexed.connect(self._patcher_changed)
        self.transforms.indexed.connect(self._transform_changed)
        templates.changed.connect(self._template_changed)

    async def run(self) -> None:
        await asyncio.gather(self._patchers.run(), self.transforms.run(), self._property_maps.run())

    async def synced(self) -> None:
        await self._patchers.synced()
        await self.transforms.synced()
        await self._property_maps.synced.wait()

    def on(self, key: Key) -> tuple[Patch, ...]:
        patchers = (self._patchers[name] for name in self._index.covering(key))
        found = [each for each in patchers if key in _feeds(each)]
        if not found:
            return ()
        local = ((each, self._cluster_of(each)) for each in found if isinstance(each, Localization))
        return patches_of(
            (each for each in found if isinstance(each, Globalization)),
            ((each, cluster) for each, cluster in local if cluster),
        )

    def removals(self, group_kind: GroupKind) -> tuple[Path, ...]:
        resource = self._templates.catalog.preferred(group_kind) if self.transforms else None
        return removals(self.transforming(resource.group, resource.plural)) if resource else ()

    def transforming(self, group: str, plural: str) -> list[CustomTransform]:
        transforms = self.transforms.values()
        return [each for each in transforms if (each.spec.api_group, each.spec.resource) == (group, plural)]

    def _cluster_of(self, localization: Localization) -> str | None:
        return _cluster_named_by(self._templates.get(Key(*NAMESPACE, "", localization.metadata.namespace)))

    def _patcher_changed(self, name: Name, _: Patcher | None, new: Patcher | None) -> None:
        for key in self._index.assign(name, _feeds(new) if new else ()):
            self.changed(key)

    def _template_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if key.group_kind == NAMESPACE and _cluster_named_by(old) != _cluster_named_by(new):
            for name, patcher in self._patchers.items():
                if name[0] == key.name:
                    self._patcher_changed(name, patcher, patcher)

    def _transform_changed(self, _: Name, old: CustomTransform | None, new: CustomTransform | None) -> None:
        if old and new and old.spec == new.spec:
            return
        resources = {(each.spec.api_group, each.spec.resource) for each in (old, new) if each}
        for kind, (resource, *_versions) in self._templates.catalog.kinds.items():
            if (kind.group, resource.plural) in resources:
                self.resource_changed(kind)

    def _map_changed(self, *_: object) -> None:
        self.properties = {name: entries for (_, name), entries in self._property_maps.items()}
        self.properties_changed()


def _feeds(patcher: Patcher) -> tuple[Key, ...]:
    return () if patcher.metadata.deletion_timestamp else patcher.spec.feed.keys()


def _cluster_named_by(namespace: Obj | None) -> str | None:
    return labels_of(namespace).get(CLUSTER_NAME) if namespace else None
