"""Keeps, lists and deletes the claims that a StatefulSet or a custom resource owns on a member."""

import re
from dataclasses import dataclass

from navarch.api import marks
from navarch.errors import PendingError
from navarch.interpreters import volumes
from navarch.interpreters.status import count, is_behind, status_of
from navarch.kube import Client, Resource
from navarch.kube.resources import STATEFUL_SETS, VOLUME_CLAIMS
from navarch.objects.digests import digest
from navarch.objects.identity import Key, Obj, labels_of

# Not the hub's own manager, which would make a claim look like a copy.
_MANAGER = "navarch-retained"
_CAUSES = ("whenDeleted", "whenScaled")
_MAX_LISTED = 100


@dataclass(frozen=True)
class OwnedClaims:
    """One owner's claims. They have no template, so a label ties them to it once it is gone."""

    client: Client
    key: Key
    hub_id: str

    async def detach(self, resource: Resource, live: Obj) -> None:
        """Make the claims outlive their owner. Raises PendingError until it can be deleted safely."""
        owners = {live["metadata"]["uid"]}
        if volumes.is_stateful_set(self.key):
            await self._keep_claims_of(resource, live)
            templates = "|".join(map(re.escape, volumes.claim_templates(live)))
            names = re.compile(f"({templates})-{re.escape(self.key.name)}-[0-9]+")
            claims = [claim for claim in await self._all() if names.fullmatch(claim["metadata"]["name"])]
        else:
            for child in await self.client.list(STATEFUL_SETS, self.key.namespace):
                if live["metadata"]["uid"] in _owner_uids(child):
                    await self._keep_claims_of(STATEFUL_SETS, child)
                    owners.add(child["metadata"]["uid"])
            # A claim that has another owner too outlives this one anyway.
            claims = [claim for claim in await self._all() if set() < _owner_uids(claim) <= owners]
        for claim in claims:
            await self._detach_one(claim, owners)
        if any(owners & _owner_uids(claim) for claim in claims):  # Its controller may attach them again.
            raise PendingError("waiting for its claims to stay detached from it")

    async def _keep_claims_of(self, resource: Resource, stateful_set: Obj) -> None:
        """Sets its retention policy to Retain, and waits until its controller has seen that."""
        if is_deleting := any(volumes.deletes_claims(stateful_set, when) for when in _CAUSES):
            policy = {volumes.RETENTION_POLICY[1]: dict.fromkeys(_CAUSES, "Retain")}
            await self._patch(resource, stateful_set, {}, spec=policy)
        is_unseen = is_behind(status_of(stateful_set), count(stateful_set, "metadata", "generation"))
        if volumes.claim_templates(stateful_set) and (is_deleting or is_unseen):
            raise PendingError("waiting for the StatefulSet to give up its claims")

    async def _all(self) -> list[Obj]:
        return await self.client.list(VOLUME_CLAIMS, self.key.namespace, metadata_only=True)

    async def bound(self) -> tuple[str, ...]:
        """The names of the detached claims that hold data."""
        names = (
            claim["metadata"]["name"] for claim in await self._list() if volumes.is_bound(status_of(claim))
        )
        return tuple(sorted(names)[:_MAX_LISTED])

    async def delete(self) -> None:
        for claim in await self._list():
            metadata = claim["metadata"]
            await self.client.delete(VOLUME_CLAIMS, metadata["name"], self.key.namespace, uid=metadata["uid"])

    @property
    def _label(self) -> str:
        return owner_label(self.hub_id, self.key)

    async def _list(self) -> list[Obj]:
        """The labelled claims, except any that is some template's copy and so is left to that template."""
        labels = f"{marks.RETAINED_FOR}={self._label},!{marks.HUB}"
        claims = await self.client.list(VOLUME_CLAIMS, self.key.namespace, labels=labels)
        return [claim for claim in claims if not claim["metadata"].get("deletionTimestamp")]

    async def _detach_one(self, claim: Obj, owner_uids: set[str]) -> None:
        owners = claim["metadata"].get("ownerReferences") or []
        others = [owner for owner in owners if owner["uid"] not in owner_uids]
        if others != owners or labels_of(claim).get(marks.RETAINED_FOR) != self._label:
            metadata = {"labels": {marks.RETAINED_FOR: self._label}, "ownerReferences": others or None}
            await self._patch(VOLUME_CLAIMS, claim, metadata)

    async def _patch(self, resource: Resource, obj: Obj, metadata: Obj, **body: Obj) -> None:
        change = {"metadata": metadata | {"resourceVersion": obj["metadata"]["resourceVersion"]}, **body}
        name = obj["metadata"]["name"]
        await self.client.as_manager(_MANAGER).patch(resource, name, self.key.namespace, change)


def owner_label(hub_id: str, owner: Key) -> str:
    """The value of the label that ties detached claims to their former owner."""
    return digest((hub_id, owner))


def _owner_uids(obj: Obj) -> set[str]:
    return {owner["uid"] for owner in obj["metadata"].get("ownerReferences") or ()}
