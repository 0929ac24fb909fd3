"""The hub's side of one link, from the handshake until it ends."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from navarch.api.conditions import find_condition
from navarch.api.delivery import Report
from navarch.api.epochs import EpochQuery, EpochReply
from navarch.api.kinds.clusters import ClusterStatus, SyncMode
from navarch.hub.connections.context import InterpreterConfigs, SessionContext
from navarch.hub.connections.senders import DualSender, LinkSender
from navarch.hub.state.dispatcher import IntentSender
from navarch.hub.state.member_clients import MemberClient
from navarch.kube import Catalog, Client, Connection, KubeError, discover
from navarch.link import messages
from navarch.link.archives import send_archive
from navarch.link.channel import Channel
from navarch.link.codec import LinkError
from navarch.link.tunnel import Tunnel
from navarch.link.webhooks import WebhookRelay
from navarch.member.epochs.guard import EpochGuard
from navarch.member.syncer import Syncer
from navarch.objects.identity import Key

_MAX_HOLDINGS = 250_000
_DISCOVERY_RETRY_SECONDS = 1.0


@dataclass(eq=False)
class LinkHandler:
    """Exchanges intents and reports with one agent. No message can bear on another cluster than its own."""

    hub: SessionContext
    configs: InterpreterConfigs
    cluster: str
    channel: Channel
    publish: Callable[[messages.Status | messages.Credentials], None]

    def __post_init__(self) -> None:
        self._tunnel = Tunnel(self.channel)
        self._holdings: dict[Key, bytes] = {}
        self.sender: LinkSender | None = None
        self._status = ClusterStatus()
        self._status_changed = asyncio.Event()
        self._accepted = asyncio.Event()
        """The member is not newer than the hub, so its agent may be given intents to remember."""
        self._replying: asyncio.Task[None] | None = None
        self._sending_archive: asyncio.Task[None] | None = None
        call = partial(self.configs.call_webhook, self.cluster, self.hub.dispatch.intents)
        self._webhooks = WebhookRelay(self.channel.send, call)

    def note_status(self, status: ClusterStatus) -> None:
        self._status = status
        self._status_changed.set()
        if self.sender:
            self.sender.stalled = not _is_ready(status)

    async def run(self, mode: SyncMode, hello: messages.Hello) -> None:
        await self._receive_holdings()
        hub = self.hub
        connection = Connection(server=f"the agent of {self.cluster}", dial=self._tunnel.dial)
        async with hub.member_client(connection) as member, asyncio.TaskGroup() as tasks:
            sender = self._sender_for(mode, hello, member, tasks)
            if self.sender:
                self.sender.takes_charts, self.sender.takes_webhooks = hello.charts, hello.webhooks
                tasks.create_task(self.sender.send_new())
            attaching = tasks.create_task(self._attach(sender))
            clients = MemberClient(client=member, impersonator=member)
            try:
                with hub.member_clients.opened(self.cluster, clients):
                    await self._listen(tasks)
            finally:
                attaching.cancel()
                hub.dispatch.detach(self.cluster, sender)
                self._tunnel.close()

    async def _attach(self, sender: IntentSender) -> None:
        await self._accepted.wait()
        self.hub.dispatch.attach(self.cluster, sender)

    async def _answer(self, query: EpochQuery) -> EpochReply:
        reply = await self.hub.epochs.answer(self.cluster, query)
        self._accepted.set()
        return reply

    async def _reply(self, query: EpochQuery) -> None:
        try:
            self.channel.send(messages.Reply(await self._answer(query)))
        except KubeError as error:
            self.channel.send(messages.Reply(EpochReply(), str(error)))

    async def _receive_holdings(self) -> None:
        while isinstance(message := await self.channel.receive(), messages.Holding):
            self._holdings[message.key] = message.fingerprint
            if len(self._holdings) > _MAX_HOLDINGS:
                raise LinkError(f"the agent holds more than {_MAX_HOLDINGS} objects")
        if not isinstance(message, messages.Listening):
            raise LinkError(f"the agent sent {message!r} among its holdings")

    def _sender_for(
        self, mode: SyncMode, hello: messages.Hello, member: Client, tasks: asyncio.TaskGroup
    ) -> IntentSender:
        if mode == "Pull":
            if not hello.epochs:  # An older agent records none.
                self.hub.epochs.note_heard(self.cluster)
                self._accepted.set()
            return self._link_sender(self.hub.reporter(self.cluster))
        guard = EpochGuard(member, self.hub.hub_id, hello.cluster_id, self._answer)
        syncer = self.hub.syncer(self.cluster, member, guard)
        tasks.create_task(syncer.run())
        tasks.create_task(self._follow_status(syncer, member))
        return syncer if mode == "Push" else DualSender(syncer, self._link_sender)

    def _link_sender(self, report: Callable[[Report], None]) -> LinkSender:
        last_report = partial(self.hub.dispatch.last_report, self.cluster)
        sender = self.sender = LinkSender(
            self.channel, self.configs, self._holdings, last_report, report, self.hub.epochs.current
        )
        sender.stalled = not _is_ready(self._status)
        # A hub that has just started has given out few intents. Its bindings know what is still meant.
        # In restore mode nothing is, or the agent would go back to repairing whenever its link drops.
        for key in self._holdings:
            if key.name and (self.hub.restore.holds or not self.hub.bindings.sends(key, self.cluster)):
                sender.forget(key)
        return sender

    async def _listen(self, tasks: asyncio.TaskGroup) -> None:
        async for message in self.channel:
            match message:
                case messages.Answer() if self.sender:
                    self.sender.receive(message)
                case messages.Data() | messages.Credit() | messages.Close():
                    await self._tunnel.receive(message)
                case messages.Query() if self._replying is None or self._replying.done():
                    self._replying = tasks.create_task(self._reply(message.query))
                case messages.ArchiveQuery() if self.sender:
                    if self._sending_archive:
                        self._sending_archive.cancel()
                    archives = partial(self.hub.archive_for, self.cluster)
                    self._sending_archive = tasks.create_task(send_archive(self.channel, message, archives))
                case messages.WebhookQuery() if self.sender:
                    self._webhooks.receive(message, tasks)
                case messages.Status() | messages.Credentials():
                    self.publish(message)
                case _:
                    raise LinkError(f"the agent sent {message!r} out of turn")

    async def _follow_status(self, syncer: Syncer, member: Client) -> None:
        """Pauses and resumes the syncer by the agent's probes, so that no pod is watched across the link."""
        catalog, listed = Catalog(), None
        while await self._status_changed.wait():
            self._status_changed.clear()
            status = self._status
            if not _is_ready(status):
                syncer.pause()
                continue
            if status.api_enablements != listed:
                with contextlib.suppress(KubeError):
                    catalog, listed = await discover(member), status.api_enablements
            if status.api_enablements == listed:
                syncer.resume(catalog)
            else:
                await asyncio.sleep(_DISCOVERY_RETRY_SECONDS)
                self._status_changed.set()


def _is_ready(status: ClusterStatus) -> bool:
    ready = find_condition(status.conditions, "Ready")
    return ready is not None and ready.status == "True"
