"""Watches and writes the EndpointSlices that the hub keeps on one member."""

from collections.abc import Callable, Collection

from navarch.api.services.sharing import Origin
from navarch.api.services.slices import RELAYED_BY
from navarch.errors import PendingError
from navarch.kube import ApiError, Client, ConflictError, Informer, Name, NotFoundError
from navarch.kube.resources import ENDPOINT_SLICES
from navarch.objects.identity import Obj
from navarch.planner.services.changes import SliceChanges
from navarch.planner.services.routes import RouteKey
from navarch.planner.services.slices import HeldSlice, WantedSlice


class RelayedSlices:
    """The slices with this hub's label on one member, by their route's key without its cluster set."""

    def __init__(self, client: Client, hub_id: str, changed: Callable[[RouteKey], None]) -> None:
        self._client, self._changed = client, changed
        self.informer = Informer(
            client, ENDPOINT_SLICES, HeldSlice.read, self._update, labels=f"{RELAYED_BY}={hub_id}"
        )
        self._names: dict[RouteKey, set[str]] = {}
        self._rewritten: dict[Name, tuple[str, str]] = {}
        """The fingerprints as sent and as stored, of slices that the member's admission has changed."""

    @property
    def keys(self) -> Collection[RouteKey]:
        return self._names.keys()

    def of(self, key: RouteKey) -> list[HeldSlice]:
        held = (self.informer.get((key.namespace, name)) for name in sorted(self._names.get(key, ())))
        return [self._as_sent(key.namespace, found) for found in held if found]

    async def carry_out(self, key: RouteKey, changes: SliceChanges) -> None:
        """Makes every change that the member accepts, and then raises the first refusal."""
        refusals: list[ApiError] = []
        for wanted, replaced in changes.writes:
            try:
                await self._write(wanted, replaced)
            except ApiError as error:
                refusals.append(error)
        for held in changes.deletes:
            await self._client.delete(ENDPOINT_SLICES, held.name, key.namespace, uid=held.uid)
        if refusals:
            raise refusals[0]

    async def _write(self, wanted: WantedSlice, held: HeldSlice | None) -> None:
        if held is None:
            await self._create(wanted)
            return
        try:
            await self._replace(wanted, held.name, held.version)
        except (ConflictError, NotFoundError):
            raise PendingError("the cache is behind") from None

    async def _create(self, wanted: WantedSlice) -> None:
        for name in wanted.names:
            try:
                self._note(wanted, await self._client.create(ENDPOINT_SLICES, wanted.manifest(name)))
                return
            except ConflictError:
                if (found := await self._client.get(ENDPOINT_SLICES, name, wanted.key.namespace)) is None:
                    raise
                if wanted.may_replace(found):
                    await self._replace(wanted, name, found["metadata"]["resourceVersion"])
                    return
        raise ApiError(409, {"message": f"other slices have the names {' and '.join(wanted.names)}"})

    async def _replace(self, wanted: WantedSlice, name: str, version: str) -> None:
        self._note(wanted, await self._client.replace(ENDPOINT_SLICES, wanted.manifest(name, version)))

    def _note(self, wanted: WantedSlice, stored: Obj) -> None:
        name = wanted.key.namespace, stored["metadata"]["name"]
        self.informer.absorb(stored)
        if (held := self.informer.get(name)) is None:
            return
        self._names.setdefault(_key_of(name[0], held), set()).add(held.name)
        if held.version == stored["metadata"]["resourceVersion"] and held.fingerprint != wanted.fingerprint:
            self._rewritten[name] = wanted.fingerprint, held.fingerprint

    def _as_sent(self, namespace: str, held: HeldSlice) -> HeldSlice:
        """Takes what admission made of a slice for that slice, or the two would be undoing each other."""
        sent, stored = self._rewritten.get((namespace, held.name), ("", ""))
        return held._replace(fingerprint=sent) if stored == held.fingerprint else held

    def _update(self, name: Name, old: HeldSlice | None, new: HeldSlice | None) -> None:
        namespace, slice_name = name
        if old and (names := self._names.get(key := _key_of(namespace, old))) is not None:
            names.discard(slice_name)
            if not names:
                del self._names[key]
        if new:
            self._names.setdefault(_key_of(namespace, new), set()).add(slice_name)
        else:
            self._rewritten.pop(name, None)
        for changed in {_key_of(namespace, found) for found in (old, new) if found}:
            self._changed(changed)


def _key_of(namespace: str, held: HeldSlice) -> RouteKey:
    """A damaged slice gets a key that no route has, so it is deleted and made again."""
    return held.key or RouteKey(Origin.MULTI_CLUSTER_SERVICE, "", namespace, "")
