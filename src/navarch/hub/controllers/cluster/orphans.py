"""Looks for orphans on a member that went back in time or joined again, and shows them on its Cluster."""

import asyncio
from dataclasses import dataclass

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.conditions import Condition, condition, find_condition, set_transition_times
from navarch.api.kinds.clusters import COPIES_KNOWN, Cluster, OrphanCause
from navarch.api.model import dump
from navarch.errors import PendingError
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.store import Store
from navarch.hub.controllers.base import Controller
from navarch.hub.state.member_clients import MemberClients
from navarch.hub.state.member_epochs import MemberEpochs
from navarch.kube import Client, WorkQueue
from navarch.kube.resources import VOLUME_CLAIMS
from navarch.member.claims import owner_label
from navarch.member.inventory import list_copies
from navarch.objects.clock import utc_now
from navarch.objects.identity import GroupKind, Key, labels_of
from navarch.objects.text import name_some
from navarch.planner.removal.moves import with_returned_copy

_SETTLE_SECONDS = 2.0
_RECHECK_SECONDS = 3.0
_WHAT_HAPPENED = {OrphanCause.WENT_BACK: "it went back in time", OrphanCause.JOINED_AGAIN: "it joined again"}


@dataclass
class OrphanController(Controller):
    """Keeps the condition CopiesKnown on such a Cluster for as long as the member has orphans.

    It deletes nothing: no binding says that these copies should go, so a person decides. The exception is a
    cluster that joins again, whose data is retained again, and whose surplus replicas leave as in any move.
    """

    hub_id: str
    clusters: Store[Cluster]
    bindings: Bindings
    member_clients: MemberClients
    epochs: MemberEpochs
    undecided: WorkQueue[Key]

    def __post_init__(self) -> None:
        self._queue = WorkQueue[str]("orphans", self._reconcile, workers=4)
        self.queues = (self._queue,)
        self._kinds: dict[str, set[GroupKind]] = {}
        """The kinds that each cluster's orphans have. Only those are listed again."""
        self._unlisted: set[str] = set()
        """The clusters that have been suspected since their last listing began."""

    def subscribe(self) -> None:
        self.epochs.suspected.connect(self._suspected)

    async def run(self) -> None:
        await asyncio.sleep(_SETTLE_SECONDS)
        for cluster in self.clusters.values():
            if find_condition(cluster.status.conditions, COPIES_KNOWN):
                self._queue.add(cluster.name)
        await self._queue.run()

    def _suspected(self, name: str) -> None:
        self._unlisted.add(name)
        self._queue.add_after(name, _SETTLE_SECONDS)

    async def _reconcile(self, name: str) -> None:
        self._unlisted.discard(name)
        cluster = self.clusters.get(("", name))
        shown = find_condition(cluster.status.conditions, COPIES_KNOWN) if cluster else None
        suspected = self.epochs.suspects.get(name)
        cause = suspected or (shown and next((c for c in OrphanCause if c == shown.reason), None))
        if cluster is None or cluster.metadata.deletion_timestamp or not cause:
            self._kinds.pop(name, None)
            self.epochs.acknowledge(name)
            return
        if not cluster.ready or (member := self.member_clients.get(name)) is None:
            raise PendingError("the cluster is unreachable")
        # A member that went back may have gone back to before its copies were reclaimed.
        kinds = set() if suspected else self._kinds.get(name, set())
        copies, reclaimed = await list_copies(member.client, self.hub_id, only=kinds, reclaim=bool(suspected))
        if suspected is OrphanCause.JOINED_AGAIN:
            gone = [key for key in await self._owners_of_claims(member.client) if key not in copies]
            for key in (*reclaimed, *gone):
                await self._take_back(name, key, exists=key in copies)
        # By UID, since a member can serve one object as two kinds.
        known = {uid for key, uid in copies.items() if self.bindings.sends(key, name)}
        orphans = sorted({uid: key for key, uid in copies.items() if uid not in known}.values())
        await self._show(name, _condition(cluster, cause, orphans) if orphans else None)
        self._kinds[name] = {key.group_kind for key in orphans}
        if suspected and name not in self._unlisted:
            self.epochs.acknowledge(name)
        if orphans:
            self._queue.add_after(name, _RECHECK_SECONDS)

    async def _owners_of_claims(self, member: Client) -> list[Key]:
        """The templates that left retained claims on the member."""
        claims = await member.list(VOLUME_CLAIMS, labels=marks.RETAINED_FOR, metadata_only=True)
        labels = {labels_of(claim)[marks.RETAINED_FOR] for claim in claims}
        bound = self.bindings.templates() if labels else ()
        return [key for key in bound if owner_label(self.hub_id, key) in labels]

    async def _take_back(self, name: str, key: Key, *, exists: bool) -> None:
        binding = self.bindings.of(key)
        if binding and (spec := with_returned_copy(binding.spec, name, utc_now(), exists=exists)):
            await self.bindings.save(replace(binding, spec=spec))
            self.undecided.add(key)

    async def _show(self, name: str, finding: Condition | None) -> None:
        if (cluster := self.clusters.get(("", name))) is None:
            return
        before = cluster.status.conditions
        others = tuple(other for other in before if other.type != COPIES_KNOWN)
        conditions = others + set_transition_times([finding] if finding else [], before, utc_now())
        if set(conditions) != set(before):
            change = {"status": {"conditions": list(map(dump, conditions))}}
            await self.clusters.patch(cluster.metadata, change, "status")


def _condition(cluster: Cluster, cause: OrphanCause, orphans: list[Key]) -> Condition:
    message = (
        f"{_WHAT_HAPPENED[cause]}, and holds copies that the hub no longer places there: "
        f"{name_some(list(map(str, orphans)))}; see `navarch orphans --cluster {cluster.name}`"
    )
    return condition(COPIES_KNOWN, False, cause, message)
