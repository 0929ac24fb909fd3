"""Agents with no cluster behind them. Their certificates, link and messages are the real ones."""

import asyncio
import contextlib
import random
import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import msgspec

from benchmarks.sightings import Sightings
from benchmarks.workloads import DEPLOYMENTS, release_of
from navarch.admin.discovery import resource_of
from navarch.api import served
from navarch.api.conditions import condition
from navarch.api.delivery import Action, Intent, Report
from navarch.api.kinds.clusters import (
    AGENT_SYNC_MODE,
    REGISTRATION,
    ApiEnablement,
    ApiResource,
    ClusterStatus,
    NodeSummary,
    ResourceSummary,
)
from navarch.errors import NavarchError
from navarch.kube import Catalog, Client, Connection
from navarch.link import codec, messages
from navarch.link.channel import Channel
from navarch.link.identity import AGENTS, Registration, link_path
from navarch.link.messages import fingerprint
from navarch.objects.identity import Key, Obj
from navarch.sandbox.pki import Authority

CLUSTERS = resource_of(served.CLUSTER)
_START_UP_SECONDS = 0.5
_NOT_FOUND = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"
"""The answer to any request through the tunnel."""
_cached_fingerprint = lru_cache(maxsize=4096)(fingerprint)


def cluster_name(number: int) -> str:
    return f"prod-eu-central-1-store-{number:05}"


def cluster_status(catalog: Catalog) -> ClusterStatus:
    """The status of a cluster of three nodes which serves these kinds."""
    kinds: dict[str, list[ApiResource]] = {}
    for resource in (version for versions in catalog.kinds.values() for version in versions):
        kinds.setdefault(resource.api_version, []).append(
            ApiResource(name=resource.plural, kind=resource.kind)
        )
    return ClusterStatus(
        conditions=(condition("Ready", True, "ClusterReady", "the cluster is ready"),),
        kubernetes_version="v1.34.0",
        api_enablements=tuple(ApiEnablement(group_version=k, resources=tuple(v)) for k, v in kinds.items()),
        node_summary=NodeSummary(total_num=3, ready_num=3),
        resource_summary=ResourceSummary(allocatable={"cpu": "48", "memory": "192Gi", "pods": "330"}),
    )


class SimulatedAgent:
    """An agent that applies each Deployment at once, and finds it healthy half a second later."""

    def __init__(self, number: int, status: ClusterStatus, seen: Sightings) -> None:
        self.name = cluster_name(number)
        self.linked = False
        self.manifests = self.confirmations = 0
        self._id = uuid.uuid4()
        self._registration = Registration(self._id.hex)
        self._status, self._seen = messages.Status(status), seen
        self._held: dict[Key, tuple[Intent, Report]] = {}
        self._serials: dict[Key, int] = {}
        self._answers: dict[Key, Report] = {}
        self._channel: Channel | None = None
        self._link: asyncio.Task[None] | None = None
        self._frozen = False
        self._spread = 0.0

    @property
    def cluster(self) -> Obj:
        """Its Cluster, as the hub makes it once an agent's request is approved."""
        annotations = {REGISTRATION: self._registration.id, AGENT_SYNC_MODE: "Pull"}
        return {
            "apiVersion": CLUSTERS.api_version,
            "kind": CLUSTERS.kind,
            "metadata": {"name": self.name, "annotations": annotations},
            "spec": {"id": str(self._id), "syncMode": "Pull"},
        }

    def credentials(self, hub: Connection, authority: Authority) -> Connection:
        pair = authority.issue_client(self.name, self._registration.user, AGENTS)
        anonymous = hub.with_token("")
        return replace(anonymous, certificate=pair.certificate.read_bytes(), key=pair.key.read_bytes())

    async def run(self, connection: Connection) -> None:
        """Redials as a real agent does."""
        wait = 0.2
        async with Client(connection) as hub, asyncio.TaskGroup() as tasks:
            while True:
                self._link = tasks.create_task(self._dial(hub))
                await asyncio.wait([self._link])
                wait, self.linked = 0.2 if self.linked else min(2 * wait, 2.5), False
                await asyncio.sleep(max(wait * random.uniform(0.25, 1), self._spread * random.random()))

    def hang_up(self) -> None:
        if self._link:
            self._link.cancel()

    def freeze(self) -> None:
        """The connection stays open, but nothing is read from it or written to it ever again."""
        self._frozen = True
        self.hang_up()

    async def _dial(self, hub: Client) -> None:
        opening = hub.transport.websocket(
            link_path(self.name), query={"version": str(codec.VERSION)}, max_msg_size=codec.FRAME_LIMIT
        )
        with contextlib.suppress(NavarchError):
            async with opening as socket:
                channel = Channel(socket)
                try:
                    await channel.carry(self._run_link(channel))
                finally:
                    self._channel = None
                    if self._frozen:
                        self._frozen = False
                        await asyncio.Future()

    async def _run_link(self, channel: Channel) -> None:
        channel.send(messages.Hello(str(self._id), "Pull"))
        welcome = await channel.receive()
        assert isinstance(welcome, messages.Welcome)
        self._spread = welcome.redial_seconds
        self._serials.clear()
        self._answers.clear()
        for key, (intent, _) in self._held.items():
            channel.send(messages.Holding(key, _cached_fingerprint(intent)))
        channel.send(messages.Listening())
        if fingerprint(self._status) not in welcome.known:
            channel.send(self._status)
        self._channel, self.linked, channel.outbox = channel, True, self._outbox
        async for message in channel:
            match message:
                case messages.Want():
                    self._serials[message.intent.key] = message.serial
                    self._want(_shared(message.intent))
                case messages.Confirm():
                    self.confirmations += 1
                    self._serials[message.key] = message.serial
                    if message.heard != fingerprint(report := self._held[message.key][1]):
                        self._answer(report)
                case messages.Data():
                    channel.send(messages.Data(message.stream, _NOT_FOUND))
                case messages.Forget():
                    for known in (self._held, self._serials, self._answers):
                        known.pop(message.key, None)

    def _want(self, intent: Intent) -> None:
        key = intent.key
        if intent.action is not Action.APPLY:
            self._held.pop(key, None)
            self._answer(Report(key=key, action=intent.action))
            return
        self.manifests += 1
        self._hold(intent, _report(intent, ready=key.kind != DEPLOYMENTS.kind))
        if key.kind == DEPLOYMENTS.kind:
            self._seen.note((key.namespace, key.name), _release(intent))
            asyncio.get_running_loop().call_later(_START_UP_SECONDS, self._started, intent)

    def _started(self, intent: Intent) -> None:
        if intent.key in self._held and self._held[intent.key][0] is intent:
            self._hold(intent, _report(intent, ready=True))

    def _hold(self, intent: Intent, report: Report) -> None:
        self._held[intent.key] = intent, report
        self._answer(report)

    def _answer(self, report: Report) -> None:
        if self._channel and report.key in self._serials:
            self._answers[report.key] = report
            self._channel.wake()

    def _outbox(self) -> Iterator[bytes]:
        for key in list(self._answers):
            yield codec.encode(messages.Answer(self._serials[key], self._answers.pop(key)))


# The agents share one process, so they share this work and this memory too.
@lru_cache(maxsize=4096)
def _shared(intent: Intent) -> Intent:
    return intent


@lru_cache(maxsize=4096)
def _release(intent: Intent) -> int:
    return release_of(msgspec.json.decode(intent.manifest))


@lru_cache(maxsize=4096)
def _report(intent: Intent, *, ready: bool) -> Report:
    report = Report(key=intent.key, action=intent.action, digest=intent.digest, health="Healthy")
    if intent.key.kind != DEPLOYMENTS.kind:
        return report
    generation = _release(intent) + 1
    status: Obj = {
        "generation": generation,
        "observedGeneration": generation,
        "replicas": 1,
        "updatedReplicas": 1,
    }
    status |= {"readyReplicas": int(ready), "availableReplicas": int(ready)}
    status["conditions"] = [{"type": "Available", "status": str(ready)}]
    return msgspec.structs.replace(report, status=status, health="Healthy" if ready else "Unhealthy")
