"""Authorises agents' connections, and keeps each cluster's session across reconnects."""

import asyncio
from collections.abc import Callable

import structlog
from aiohttp import web
from msgspec.structs import replace

from navarch.admin.checkup import Build
from navarch.admin.membership import CLUSTERS, credentials_secret, is_owned, secret_names
from navarch.api import marks
from navarch.api.conditions import CLUSTER_READY, Condition, clip
from navarch.api.kinds.clusters import AGENT_SYNC_MODE, SAME_CLUSTER, Cluster, ClusterStatus
from navarch.api.model import dump, load
from navarch.errors import NavarchError
from navarch.hub.cache.store import Store
from navarch.hub.connections.context import InterpreterConfigs, SessionContext
from navarch.hub.connections.link import LinkHandler
from navarch.hub.connections.reconnects import Reconnects
from navarch.hub.state.pacing import Throttle
from navarch.kube import Client, Name, WorkQueue
from navarch.kube.errors import RefusalError
from navarch.kube.resources import SECRETS
from navarch.link import codec
from navarch.link.channel import Channel
from navarch.link.codec import LinkError
from navarch.link.identity import AGENTS, Registration, unregistered
from navarch.link.messages import Credentials, Hello, Status, Welcome, fingerprint
from navarch.objects.identity import GroupKind, Obj

_FIRST_LINK_TIMEOUT_SECONDS = 25.0
_SECRETS_CHECK_SECONDS = 10.0
_PROBED_CONDITIONS = ("Ready", "CompleteAPIEnablements", SAME_CLUSTER)
log = structlog.get_logger()


class Agents:
    """Accepts links, and hands each to the session of its Cluster."""

    def __init__(self, hub: SessionContext, clusters: Store[Cluster], configs: InterpreterConfigs) -> None:
        self.hub, self.clusters, self.configs = hub, clusters, configs
        self.sessions: dict[str, AgentSession] = {}
        self.uploads = WorkQueue[str]("reported secrets", self._upload)
        self.reconnects = Reconnects(self.sessions)
        self._throttle = Throttle(self.sessions)
        configs.changed.connect(self._resend)
        clusters.changed.connect(self._cluster_changed)

    async def accept(
        self, request: web.Request, cluster: str, user: str, groups: frozenset[str]
    ) -> web.StreamResponse:
        """Serves one agent's link. The gateway has established who is calling."""
        if AGENTS not in groups or (registration := Registration.of_user(user)) is None:
            raise RefusalError(403, f"{user} is not an agent")
        session = self.sessions.get(cluster)
        if session is None or session.cluster.registration != registration.id:
            raise await self._refusal(cluster, registration)
        release, version = request.query.get("release", "")[:40], request.query.get("version", "")[:20]
        session.build = Build(release, version)  # Before the check, so that a refused agent shows too.
        if version != str(codec.VERSION):
            raise RefusalError(400, f"this hub speaks link version {codec.VERSION}, not {version!r}")
        socket = web.WebSocketResponse(max_msg_size=codec.FRAME_LIMIT, compress=False, timeout=1)
        if not socket.can_prepare(request):
            raise RefusalError(426, "a link is a WebSocket")
        await socket.prepare(request)
        await session.serve(Channel(socket, self._throttle))
        if request.transport and request.transport.get_write_buffer_size():
            request.transport.abort()  # A close frame would wait on a peer that has stopped reading.
        return socket

    async def _refusal(self, cluster: str, registration: Registration) -> RefusalError:
        """Why a link is refused. An agent gives up when told that it has left, so this bypasses the cache."""
        found = await self.hub.client.get(CLUSTERS, cluster)
        if found and load(Cluster, found).registration == registration.id:
            return RefusalError(503, f"the hub is not ready for {cluster} yet")
        return unregistered(cluster)

    def _resend(self, group_kind: GroupKind) -> None:
        for session in self.sessions.values():
            if session.handler and session.handler.sender:
                session.handler.sender.reinterpret(group_kind)

    def _cluster_changed(self, name: Name, old: Cluster | None, new: Cluster | None) -> None:
        if old and new and old.spec != new.spec and (session := self.sessions.get(name[1])):
            session.recheck_secrets()

    async def _upload(self, name: str) -> None:
        session, cluster = self.sessions.get(name), self.clusters.get(("", name))
        if not (session and session.credentials and cluster) or cluster.metadata.deletion_timestamp:
            return
        if cluster.registration == session.cluster.registration:
            await _store_credentials(self.hub.client, self.clusters, cluster, session.credentials)
            session.recheck_secrets(_SECRETS_CHECK_SECONDS)


class AgentSession:
    """The session of one registration in one mode. It has at most one link, and the newest wins."""

    def __init__(self, agents: Agents, cluster: Cluster, publish: Callable[[ClusterStatus], None]) -> None:
        self.cluster = cluster
        self.handler: LinkHandler | None = None
        self.credentials: Credentials | None = None
        self.build: Build | None = None
        self._agents, self._publish = agents, publish
        self._status: ClusterStatus | None = None
        self._known: dict[type, bytes] = {}
        self._link: asyncio.Task[None] | None = None
        self._over = False

    async def run(self) -> None:
        sessions, name = self._agents.sessions, self.cluster.name
        sessions[name] = self
        if self.cluster.ready:  # The last leader had its link.
            self._agents.reconnects.note_lost(name)
        try:
            await asyncio.sleep(_FIRST_LINK_TIMEOUT_SECONDS)
            if self._link is None:
                known = self.cluster.status.conditions
                reason = "ClusterStatusUnknown" if known else "ClusterStatusNeverUpdated"
                self._publish(_unknown(reason, "its agent has not connected"))
            await asyncio.Future()
        finally:
            self._over = True
            if sessions.get(name) is self:
                del sessions[name]
            if self._link:
                self._link.cancel()

    @property
    def is_unheard(self) -> bool:
        """Whether the agent has no link, or has yet to say how its cluster is."""
        return self.handler is None or self._status is None

    async def clean_up(self) -> None:
        """Does nothing: the agent cleans up after itself, once its link is refused."""

    def recheck_secrets(self, seconds: float = 0) -> None:
        if self.credentials and (self.credentials.token or self.credentials.impersonator_token):
            self._agents.uploads.add_after(self.cluster.name, seconds)

    async def serve(self, channel: Channel) -> None:
        if self._over:
            return
        link = self._link = asyncio.create_task(self._replace_link(channel, self._link))
        try:
            await asyncio.wait([link])
        finally:
            link.cancel()

    async def _replace_link(self, channel: Channel, previous: asyncio.Task[None] | None) -> None:
        if previous:
            previous.cancel()
            await asyncio.wait([previous])
        cause = "the hub ended it"
        try:
            await channel.carry(self._run_link(channel))
        except NavarchError as error:
            cause = str(error.with_traceback(None))  # Its frames would keep the link's memory in a cycle.
        except Exception:
            log.exception("a link failed", cluster=self.cluster.name)
        finally:
            self.handler = None
            name, sent, received = self.cluster.name, channel.sent, channel.received
            log.info("a link is down", cluster=name, cause=cause, sent=sent, received=received)
            if not self._over:
                self._agents.reconnects.note_lost(name)
                self._publish(_unknown("ClusterStatusUnknown", f"its agent's link is down: {cause}"))

    async def _run_link(self, channel: Channel) -> None:
        hub, cluster = self._agents.hub, self.cluster
        if not isinstance(hello := await channel.receive(), Hello):
            raise LinkError("the agent did not begin with Hello")
        if hello.cluster_id != cluster.spec.id:
            raise LinkError(f"the agent runs in cluster {hello.cluster_id[:64]}, not in {cluster.spec.id}")
        await self._follow_mode(hello)
        known, spread = tuple(self._known.values()), self._agents.reconnects.spread_seconds
        channel.send(Welcome(hub.hub_id, cluster.spec.sync_mode, known, epochs=True, redial_seconds=spread))
        self.handler = LinkHandler(hub, self._agents.configs, cluster.name, channel, self._received)
        if self._status:
            self._set_status(self._status)
        self.recheck_secrets()
        log.info("a link is up", cluster=cluster.name, mode=cluster.spec.sync_mode)
        await self.handler.run(cluster.spec.sync_mode, hello)

    async def _follow_mode(self, hello: Hello) -> None:
        cluster = self._agents.clusters.get(("", self.cluster.name))
        if cluster is None or cluster.metadata.annotations.get(AGENT_SYNC_MODE) == hello.mode:
            return
        metadata, spec = {"annotations": {AGENT_SYNC_MODE: hello.mode}}, {"syncMode": hello.mode}
        await self._agents.clusters.patch(cluster.metadata, {"metadata": metadata, "spec": spec})
        if hello.mode != self.cluster.spec.sync_mode:
            raise LinkError(f"the mode is changing to {hello.mode}")

    def _received(self, message: Status | Credentials) -> None:
        self._known[type(message)] = fingerprint(message)
        if isinstance(message, Credentials):
            self.credentials = message
            self._agents.uploads.add(self.cluster.name)
            return
        # Other conditions are for the hub's users to set, and taints follow them.
        own = (found for found in message.status.conditions if found.type in _PROBED_CONDITIONS)
        conditions = tuple(replace(found, message=clip(found.message)) for found in own)
        self._set_status(replace(message.status, conditions=conditions))

    def _set_status(self, status: ClusterStatus) -> None:
        self._status = status
        self._publish(status)
        if self.handler:
            self.handler.note_status(status)


def _unknown(reason: str, message: str) -> ClusterStatus:
    ready = Condition(type=CLUSTER_READY, status="Unknown", reason=reason, message=clip(message))
    return ClusterStatus(conditions=(ready,))


async def _store_credentials(
    client: Client, store: Store[Cluster], cluster: Cluster, credentials: Credentials
) -> None:
    """Stores what `--report-secrets` uploads, and refers to it. The agent chooses no name or namespace."""
    name = cluster.name
    contents = (
        {"token": credentials.token.encode(), "caBundle": credentials.ca},
        {"token": credentials.impersonator_token.encode()},
    )
    spec, change, withdrawn = dump(cluster.spec), dict[str, Obj | str | None](), []
    for (field, secret_name), data in zip(secret_names(name).items(), contents, strict=True):
        reference = {"namespace": marks.CLUSTER_NAMESPACE, "name": secret_name}
        present = await client.get(SECRETS, secret_name, marks.CLUSTER_NAMESPACE)
        if data["token"]:
            if present and not is_owned(present, cluster):
                raise NavarchError(f"the Secret {marks.CLUSTER_NAMESPACE}/{secret_name} is not {name}'s")
            secret = credentials_secret(cluster, secret_name, data)
            if present is None or not secret["data"].items() <= present.get("data", {}).items():
                await client.apply(SECRETS, secret)
            change |= {field: reference, "apiEndpoint": credentials.endpoint}
        elif present is None or is_owned(present, cluster):
            withdrawn += [present["metadata"]] if present else []
            if spec.get(field) == reference:
                change = {"apiEndpoint": None} | change | {field: None}
    if any(spec.get(field) != value for field, value in change.items()):
        await store.patch(cluster.metadata, {"spec": change})
    for metadata in withdrawn:
        await client.delete(SECRETS, metadata["name"], metadata["namespace"], uid=metadata["uid"])
