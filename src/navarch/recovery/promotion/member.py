"""Reads what is to be promoted from a member, through the hub's proxy and so with the caller's own rights."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from navarch.api.kinds.bindings import Dependency
from navarch.errors import NavarchError
from navarch.interpreters.interpreter import run_interpreter
from navarch.interpreters.references import is_autoscaler, scale_target
from navarch.interpreters.registry import Interpreters
from navarch.kube import ApiError, Catalog, Client, Resource
from navarch.kube.errors import is_forbidden
from navarch.kube.names import UnknownTypeError, key_named
from navarch.kube.resources import CRDS
from navarch.kube.runtime.queue import gather_bounded
from navarch.member.helm.records import Records, as_chart
from navarch.member.ownership import owner_of
from navarch.objects.identity import GroupKind, Key, Obj, labels_of, managed_fields
from navarch.objects.text import name_some
from navarch.planner.model.wildcards import wildcard_kinds
from navarch.planner.status.problems.near_misses import suggestion
from navarch.preview.tools import ReleaseName, helm_release_of
from navarch.recovery.inventory import MAX_CONCURRENT

_ANY_NAME = "navarch-promote"


@dataclass
class SourceMember:
    """The member that objects are promoted from. Each kind is read in a version that the hub serves too."""

    name: str
    client: Client
    catalog: Catalog
    hub_catalog: Catalog
    is_tenants: bool
    warnings: list[str] = field(default_factory=list)
    _charts: dict[ReleaseName, Key | None] = field(default_factory=dict)

    def key_named(self, words: Sequence[str], namespace: str) -> Key:
        try:
            return key_named(words, self.catalog, namespace)
        except UnknownTypeError:
            word = words[0].partition("/")[0]
            resources = (versions[0] for versions in self.catalog.kinds.values())
            meant = suggestion(
                word, (name for it in resources for name in (it.kind.lower(), *it.short_names))
            )
            raise NavarchError(f"{self.name} has no resource type {word!r}{meant}") from None

    async def get(self, key: Key) -> Obj | None:
        if (resource := self._resource(key.group_kind)) is None:
            return None
        try:
            return await self.client.get(resource, key.name, key.namespace)
        except ApiError as error:
            if not is_forbidden(error):
                raise
            raise NavarchError(f"you may not read {key} on {self.name}: {error}") from None

    async def require(self, key: Key) -> Obj:
        if found := await self.get(key):
            return found
        siblings = await self._list(key.group_kind, key.namespace, metadata_only=True) or ()
        meant = suggestion(key.name, (sibling["metadata"]["name"] for sibling in siblings))
        raise NavarchError(f"{self.name} has no {key}{meant}")

    async def contents(self, namespace: str) -> list[Obj]:
        """Everything in the namespace, each object once."""
        defined = await self._defined_kinds()
        kinds = [
            kind
            for kind in sorted(wildcard_kinds(self.catalog.kinds, defined.__contains__))
            if (first := self.catalog.kinds[kind][0]).namespaced
            and {"list", "patch", "delete"} <= first.verbs
        ]
        lists = await gather_bounded(partial(self._list, namespace=namespace), kinds, MAX_CONCURRENT)
        if unread := [str(kind) for kind, found in zip(kinds, lists, strict=True) if found is None]:
            if len(unread) == len(kinds):
                raise NavarchError(f"you may list nothing in the namespace {namespace} on {self.name}")
            self.warnings.append(
                f"you may not list {name_some(unread, 8)} on {self.name}, so those are left out"
            )
        if silent := sorted(self.catalog.failed):
            self.warnings.append(
                f"{name_some(silent)} does not answer on {self.name}, so its kinds are left out"
            )
        return list({obj["metadata"]["uid"]: obj for found in lists for obj in found or ()}.values())

    async def used_by(self, obj: Obj, interpreters: Interpreters) -> list[Obj]:
        """The objects of its namespace that it refers to, as far as the member has them."""
        key, found = Key.of(obj), list[Obj]()
        interpreter = interpreters.get(key.group_kind)
        for dependency in await run_interpreter(interpreter, lambda: interpreter.dependencies(obj)):
            if dependency.namespace == key.namespace:
                found += await self._matching(dependency)
        return found

    async def autoscaled(self, objects: Collection[Obj]) -> set[Key]:
        """Those whose replicas an autoscaler sets. Its past writes tell, where it cannot be listed."""
        found = {Key.of(obj) for obj in objects if any(map(_is_autoscalers, managed_fields(obj)))}
        for namespace in {Key.of(obj).namespace for obj in objects} - {""}:
            for kind in filter(is_autoscaler, self.catalog.kinds):
                targets = map(scale_target, await self._list(kind, namespace) or ())
                found.update(target.scope for target in targets if target)
        return found

    async def chart_of(self, obj: Obj) -> Key | None:
        """The HelmChart whose release has the object, if the caller may read the record of that."""
        if (release := helm_release_of(obj)) and release not in self._charts:
            try:
                record = await Records(self.client, "").fetch(release.namespace, release.name)
            except ApiError as error:
                if not is_forbidden(error):
                    raise
                record = None
            self._charts[release] = Key.of(as_chart(record)) if record and owner_of(record) else None
        return self._charts[release] if release else None

    async def _matching(self, dependency: Dependency) -> Iterable[Obj]:
        scope = dependency.scope
        if dependency.name:
            return filter(None, [await self.get(scope)])
        if (listed := await self._list(scope.group_kind, scope.namespace)) is None:
            raise NavarchError(f"you may not list {scope.group_kind} objects on {self.name}")
        return [obj for obj in listed if dependency.covers(Key.of(obj), labels_of(obj))]

    def _resource(self, kind: GroupKind) -> Resource | None:
        versions = self.catalog.kinds.get(kind, ())
        shared = (found for found in versions if self.hub_catalog.find(found.api_version, found.kind))
        return next(shared, versions[0] if versions else None)

    async def _list(
        self, kind: GroupKind, namespace: str, *, metadata_only: bool = False
    ) -> list[Obj] | None:
        """None if the caller may not."""
        if (resource := self._resource(kind)) is None:
            return []
        try:
            found = await self.client.list(resource, namespace, metadata_only=metadata_only)
            if self.is_tenants and all(map(owner_of, found)):
                # The gateway answers a tenant's refused list with the hub's copies, but not a refused get.
                await self.client.get(resource, _ANY_NAME, namespace)
        except ApiError as error:
            if not is_forbidden(error):
                raise
            return None
        return found

    async def _defined_kinds(self) -> set[GroupKind]:
        """The kinds that CRDs define. To a caller who may not list those, it could be any."""
        crds = await self._list(CRDS.group_kind, "", metadata_only=True)
        names = {crd["metadata"]["name"] for crd in crds or ()}
        kinds = self.catalog.kinds.items()
        return {
            kind for kind, (first, *_) in kinds if crds is None or f"{first.plural}.{kind.group}" in names
        }


def _is_autoscalers(entry: Obj) -> bool:
    return (entry.get("manager"), entry.get("subresource")) == ("kube-controller-manager", "scale")
