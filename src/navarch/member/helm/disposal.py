"""Deletes a release's objects by the rules for copies: only what it owns, and no data or foreign content."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from navarch.api.helm import HOOK, RESOURCE_POLICY
from navarch.errors import NavarchError, PendingError
from navarch.interpreters.volumes import is_bound, is_storage, may_own_claims
from navarch.kube import Catalog, NotFoundError, Resource
from navarch.kube.discovery import discover_if_ready
from navarch.member import contents, ownership
from navarch.member.claims import OwnedClaims
from navarch.member.helm.history import StoredRelease
from navarch.objects.identity import Key, Obj, annotations_of
from navarch.objects.text import name_some


@dataclass
class Leftovers:
    """What a sweep has left on the member."""

    objects: list[Key] = field(default_factory=list)
    """Those to look at again: data, its former owners, and occupied Namespaces and CRDs."""
    data: list[str] = field(default_factory=list)
    """The names of the bound claims and volumes."""


@dataclass(frozen=True)
class Disposal:
    """Carries out each deletion that Helm asks for, and afterwards sweeps up what Helm has left."""

    release: StoredRelease
    hub_id: str
    keep_data: bool = True
    delete_claims: bool = False
    """Also delete the claims that were kept from its StatefulSets."""
    foreground: bool = False

    async def for_helm(self, resource: Resource, live: Obj) -> None:
        """Namespaces and CRDs are left to the sweep, since their contents may be on the way out."""
        key = Key.of(live)
        if HOOK in annotations_of(live):
            if not (contents.is_container(key) and await contents.is_occupied(self.release.client, live)):
                await self._delete(resource, live, "Background")
        elif self._may_delete(live) and not contents.is_container(key):
            await self._delete(resource, live, self._propagation)

    async def sweep(self, known: Iterable[Key], wanted: Collection[Key], *, wait: bool) -> Leftovers:
        """Deletes the objects that are not `wanted`. With `wait`, raises PendingError until they are gone."""
        left = Leftovers()
        if not (unwanted := set(known).difference(wanted)):
            return left
        catalog = await discover_if_ready(self.release.client)
        unwanted = {scoped(key, catalog) for key in unwanted} - {scoped(key, catalog) for key in wanted}
        containers = sorted(filter(contents.is_container, unwanted), key=lambda key: key.kind)
        going = [
            key for key in sorted(unwanted.difference(containers)) if await self._sweep(key, catalog, left)
        ]
        if going and (wait or containers):
            raise PendingError(f"waiting for {name_some(list(map(str, going)))} to be deleted")
        for key in containers:
            await self._sweep(key, catalog, left)
        return left

    async def _sweep(self, key: Key, catalog: Catalog, left: Leftovers) -> bool:
        """Returns whether the object is on its way out."""
        client, resource = self.release.client, catalog.preferred(key.group_kind)
        if resource is None and not catalog.lacks(key.group_kind):
            raise NavarchError(f"cannot look for {key}: its API does not answer")
        try:
            live = resource and await client.get(resource, key.name, key.namespace)
        except NotFoundError:  # Its CRD has just gone.
            live = None
        is_going = False
        if resource and live and self._may_delete(live):
            if contents.is_container(key) and await contents.is_occupied(client, live):
                left.objects.append(key)
            elif await self._delete(resource, live, self._propagation):
                is_going = not contents.is_container(key)
                is_going = is_going and await client.get(resource, key.name, key.namespace) is not None
            else:
                left.objects.append(key)
                left.data.append(self._name_of(key.namespace, key.name))
        # An owner of that name which someone else has made since uses the same claims.
        if may_own_claims(key) and (not live or self.release.owns(live)):
            claims = OwnedClaims(client, key, self.hub_id)
            if self.delete_claims:
                await claims.delete()
            elif self.keep_data and (bound := await claims.bound()):
                left.objects.append(key)
                left.data += (self._name_of(key.namespace, name) for name in bound)
        return is_going

    @property
    def _propagation(self) -> str:
        return "Foreground" if self.foreground else "Background"

    def _may_delete(self, live: Obj) -> bool:
        return self.release.owns(live) and not is_kept(live) and not is_hub_copy(live)

    async def _delete(self, resource: Resource, live: Obj, propagation: str) -> bool:
        """False if the object stays for its data."""
        client, key, metadata = self.release.client, Key.of(live), live["metadata"]
        if metadata.get("deletionTimestamp"):
            return True
        is_guarded = self.keep_data and is_storage(key)
        if is_guarded and is_bound(live.get("status")):
            return False
        if self.keep_data and may_own_claims(key):
            await OwnedClaims(client, key, self.hub_id).detach(resource, live)
        version = metadata["resourceVersion"] if is_guarded else ""
        await client.delete(
            resource, key.name, key.namespace, uid=metadata["uid"], version=version, propagation=propagation
        )
        return True

    def _name_of(self, namespace: str, name: str) -> str:
        return name if namespace in ("", self.release.namespace) else f"{namespace}/{name}"


def is_kept(obj: Obj) -> bool:
    return str(annotations_of(obj).get(RESOURCE_POLICY, "")).strip().lower() == "keep"


def is_hub_copy(live: Obj) -> bool:
    """Whether the object is the copy of some template, and so no longer the release's."""
    return ownership.owner_of(live) is not None and ownership.is_copy(live)


def scoped(key: Key, catalog: Catalog) -> Key:
    """The key without its namespace, if its kind has none."""
    resource = catalog.preferred(key.group_kind)
    return key._replace(namespace="") if resource and not resource.namespaced else key
