"""Looks for orphans on a member that went back in time or joined again, and shows them on its Cluster."""

import asyncio

from navarch.api.conditions import Condition, condition, find_condition, set_transition_times
from navarch.api.kinds.clusters import COPIES_KNOWN, Cluster, OrphanCause
from navarch.api.model import dump
from navarch.errors import PendingError
from navarch.hub.state.hub_state import HubState
from navarch.kube import Client, WorkQueue
from navarch.member.inventory import list_copies
from navarch.objects.clock import utc_now
from navarch.objects.identity import GroupKind, Key
from navarch.planner.status.binding import name_some

_SETTLE_SECONDS = 2.0
_RECHECK_SECONDS = 3.0
_WHAT_HAPPENED = {
    OrphanCause.WENT_BACK: "it went back in time",
    OrphanCause.JOINED_AGAIN: "it joined again",
}


class OrphanController:
    """Keeps the condition CopiesKnown on such a Cluster for as long as the member has orphans.

    It deletes nothing: no binding says that these copies should go, so a person decides.
    """

    def __init__(self, state: HubState) -> None:
        self._state, self._clusters = state, state.fleet.store
        self._queue = WorkQueue[str]("orphans", self._reconcile, workers=4)
        self._kinds: dict[str, set[GroupKind]] = {}
        """The kinds that each cluster's orphans have. Only those are listed again."""
        state.member_epochs.suspected.connect(self._suspected)

    async def run(self) -> None:
        await asyncio.sleep(_SETTLE_SECONDS)
        for cluster in self._clusters.values():
            if find_condition(cluster.status.conditions, COPIES_KNOWN):
                self._queue.add(cluster.name)
        await self._queue.run()

    def _suspected(self, name: str) -> None:
        self._kinds.pop(name, None)
        self._queue.add_after(name, _SETTLE_SECONDS)

    async def _reconcile(self, name: str) -> None:
        state, cluster = self._state, self._clusters.get(("", name))
        shown = find_condition(cluster.status.conditions, COPIES_KNOWN) if cluster else None
        suspected = state.member_epochs.suspects.get(name)
        cause = suspected or (shown and next((c for c in OrphanCause if c == shown.reason), None))
        if cluster is None or cluster.metadata.deletion_timestamp or not cause:
            self._kinds.pop(name, None)
            state.member_epochs.looked_at(name)
            return
        if not cluster.ready or (reach := state.member_clients.get(name)) is None:
            raise PendingError("the cluster is out of reach")
        # A member that went back may have gone back to before its copies were reclaimed.
        kinds = set() if suspected else self._kinds.get(name, set())
        orphans = await self._orphans(name, reach.client, kinds, reclaim=bool(suspected))
        await self._show(name, _condition(cluster, cause, orphans) if orphans else None)
        self._kinds[name] = {key.group_kind for key in orphans}
        if suspected:
            state.member_epochs.looked_at(name)
        if orphans:
            self._queue.add_after(name, _RECHECK_SECONDS)

    async def _orphans(self, name: str, member: Client, kinds: set[GroupKind], *, reclaim: bool) -> list[Key]:
        copies = await list_copies(member, self._state.hub_id, only=kinds, reclaim=reclaim)
        # By UID, since a member can serve one object as two kinds.
        known = {uid for key, uid in copies.items() if self._state.bindings.sends(key, name)}
        return sorted({uid: key for key, uid in copies.items() if uid not in known}.values())

    async def _show(self, name: str, finding: Condition | None) -> None:
        if (cluster := self._clusters.get(("", name))) is None:
            return
        before = cluster.status.conditions
        others = tuple(other for other in before if other.type != COPIES_KNOWN)
        conditions = others + set_transition_times([finding] if finding else [], before, utc_now())
        if set(conditions) != set(before):
            change = {"status": {"conditions": list(map(dump, conditions))}}
            await self._clusters.patch(("", name), cluster.metadata.resource_version, change, "status")


def _condition(cluster: Cluster, cause: OrphanCause, orphans: list[Key]) -> Condition:
    message = (
        f"{_WHAT_HAPPENED[cause]}, and holds copies that the hub no longer places there: "
        f"{name_some(list(map(str, orphans)))}; see `navarch orphans --cluster {cluster.name}`"
    )
    return condition(COPIES_KNOWN, False, cause, message)
