"""Stops an edit that would take more out of a release than the hub's deletion brake has allowed."""

from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass

from navarch.api.delivery import Drop, Intent
from navarch.errors import NavarchError
from navarch.interpreters.volumes import is_storage
from navarch.kube import discover
from navarch.member.contents import is_container, is_occupied
from navarch.member.helm.disposal import Disposal, is_kept, scoped
from navarch.member.helm.history import runs_pods
from navarch.member.helm.records import ReleaseState, known_objects
from navarch.member.ownership import RELEASED_MANAGER
from navarch.objects.identity import Key, Obj

AWAITS_BRAKE = "waiting for the deletion brake, since the edit removes objects from the release"


class DropRefusedError(NavarchError):
    """Helm was stopped before its first write, until the hub has ruled."""


def removed_objects(before: Sequence[Obj], after: Sequence[Obj], *, keep_data: bool) -> list[Obj]:
    """The objects that Helm would delete on the way from one manifest to the other. Pure."""
    staying = set(map(Key.of, after))
    gone = (obj for obj in before if Key.of(obj) not in staying and not is_kept(obj))
    return [obj for obj in gone if not (keep_data and is_storage(Key.of(obj)))]


def size_of(objects: Collection[Obj], digest: str) -> Drop:
    return Drop(digest=digest, objects=len(objects), workloads=sum(map(runs_pods, objects)))


def is_allowed(intent: Intent, drop: Drop) -> bool:
    return not drop.objects or (intent.may_drop is not None and intent.may_drop.covers(drop))


@dataclass(frozen=True)
class DropGate:
    """Compares what the release has on the member with what an intent would leave."""

    disposal: Disposal
    state: ReleaseState
    intent: Intent
    refused: dict[Key, Drop]
    """By chart, the drop that was last refused. It is reported until it is allowed."""

    async def admit(self, remaining: Sequence[Obj]) -> None:
        """Raises unless the release may be left with these objects."""
        if going := await self._going(remaining):
            if not is_allowed(self.intent, drop := size_of(going, self.intent.digest)):
                self.refused[self.intent.key] = drop
                raise DropRefusedError(AWAITS_BRAKE)
            if self.intent.may_drop and self.intent.may_drop.keep:
                await self._disown(going)

    async def of_uninstall(self) -> Drop:
        return size_of(await self._going(()), self.intent.digest)

    async def _going(self, remaining: Sequence[Obj]) -> list[Obj]:
        release = self.disposal.release
        objects = deployed.objects if (deployed := await release.deployed()) else []
        known = await known_objects(release, self.state)
        strays = await self._still_there(known, set(map(Key.of, (*objects, *remaining))))
        return removed_objects([*objects, *strays], remaining, keep_data=self.disposal.keep_data)

    async def _still_there(self, known: Collection[Key], others: Set[Key]) -> list[Obj]:
        """What the sweep would find of failed revisions, whose objects may never have been made."""
        if all(key in others for key in known):
            return []
        release, found = self.disposal.release, []
        client, catalog = release.client, await discover(release.client)
        for key in sorted({scoped(key, catalog) for key in known} - {scoped(key, catalog) for key in others}):
            resource = catalog.preferred(key.group_kind)
            live = resource and await client.get(resource, key.name, key.namespace)
            if live and release.owns(live) and not (is_container(key) and await is_occupied(client, live)):
                found.append(live)
        return found

    async def _disown(self, objects: Sequence[Obj]) -> None:
        """Takes the release's annotations off the objects, so that nothing deletes them."""
        release = self.disposal.release
        client, catalog = release.client.as_manager(RELEASED_MANAGER), await discover(release.client)
        for key in map(Key.of, objects):
            resource = catalog.preferred(key.group_kind)
            live = resource and await client.get(resource, key.name, key.namespace)
            if resource and live and release.owns(live):
                change = {"metadata": {"annotations": dict.fromkeys(release.annotations)}}
                await client.patch(resource, key.name, key.namespace, change)
