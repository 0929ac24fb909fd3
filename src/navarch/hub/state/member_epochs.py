"""The epoch that each member was last given. It shows a member that went back in time, or joined again."""

import asyncio
from collections import defaultdict

import structlog

from navarch.api import marks
from navarch.api.epochs import Epoch
from navarch.api.kinds.clusters import Cluster, OrphanCause
from navarch.hub.cache.store import Store
from navarch.kube import Client, KubeError
from navarch.kube.runtime.signals import Signal
from navarch.member.epochs.record import LeaseRecord
from navarch.objects.digests import digest

_SAVE_DELAY_SECONDS = 2.0
log = structlog.get_logger()


class MemberEpochs:
    """Keeps all members' epochs in one record, so that a change on 2,000 of them costs the hub one write."""

    def __init__(self, client: Client, clusters: Store[Cluster]) -> None:
        self.suspected = Signal[[str]]()
        self.suspects: dict[str, OrphanCause] = {}
        """The clusters that may hold copies which the hub does not know, until `acknowledge`."""
        self._clusters = clusters
        # By epoch number, the short ids of the clusters that have it.
        self._record = LeaseRecord(client, marks.SYSTEM_NAMESPACE, "navarch-member-epochs", dict[int, str])
        self._numbers: dict[str, int] = {}
        self._saved: dict[str, int] = {}
        self._changed = asyncio.Event()

    async def load(self) -> None:
        stored = self._record.value_of(await self._record.read()) or {}
        self._saved = {member: number for number, members in stored.items() for member in members.split()}
        self._numbers = dict(self._saved)

    def note(self, name: str, recorded: Epoch | None, given: Epoch | None) -> None:
        if (cluster := self._clusters.get(("", name))) is None:
            return
        member, found = _short_id(cluster), recorded.number if recorded else 0
        before = self._numbers.get(member, 0)
        if found < before or (found and not before):
            self.suspects[name] = OrphanCause.WENT_BACK if before else OrphanCause.JOINED_AGAIN
            self.suspected(name)
        if (number := given.number if given else found) != before:
            self._numbers[member] = number
            self._changed.set()

    def acknowledge(self, name: str) -> None:
        if self.suspects.pop(name, None):
            self._changed.set()

    async def run(self) -> None:
        while await self._changed.wait():
            await asyncio.sleep(_SAVE_DELAY_SECONDS)
            self._changed.clear()
            try:
                await self._save()
            except KubeError as error:
                log.warning("cannot save the members' epochs", error=str(error))
                self._changed.set()

    async def _save(self) -> None:
        """Stores the numbers. A suspect keeps its old number, so that the next leader suspects it too."""
        numbers, members = {}, defaultdict[int, list[str]](list)
        for cluster in self._clusters.values():
            member = _short_id(cluster)
            if number := (self._saved if cluster.name in self.suspects else self._numbers).get(member):
                numbers[member] = number
                members[number].append(member)
        if numbers != self._saved:
            stored = {number: " ".join(ids) for number, ids in members.items()}
            await self._record.write(stored, await self._record.read())
            self._saved = numbers


def _short_id(cluster: Cluster) -> str:
    """An id that is new each time that a cluster joins."""
    return digest([cluster.metadata.uid, cluster.spec.id], 10)
