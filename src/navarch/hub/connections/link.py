"""The hub's side of one link, from the handshake until it ends."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial

from navarch.api.conditions import find_condition
from navarch.api.delivery import Report
from navarch.api.epochs import EpochQuery, EpochReply
from navarch.api.kinds.clusters import ClusterStatus, SyncMode
from navarch.hub.connections.context import SessionContext
from navarch.hub.connections.interpreters import InterpreterConfigs
from navarch.hub.connections.senders import DualSender, LinkSender
from navarch.hub.state.dispatcher import IntentSender
from navarch.hub.state.member_clients import MemberClient
from navarch.kube import Catalog, Client, Connection, KubeError, discover
from navarch.link import messages
from navarch.link.channel import Channel
from navarch.link.codec import LinkError
from navarch.link.tunnel import Tunnel
from navarch.member.epochs.guard import EpochGuard
from navarch.member.syncer import Syncer
from navarch.objects.identity import GroupKind, Key

_MAX_HOLDINGS = 250_000
_DISCOVERY_RETRY_SECONDS = 1.0


class LinkHandler:
    """Exchanges intents and reports with one agent. No message can bear on another cluster than its own."""

    def __init__(
        self,
        hub: SessionContext,
        configs: InterpreterConfigs,
        cluster: str,
        channel: Channel,
        publish: Callable[[messages.Status | messages.Credentials], None],
    ) -> None:
        self._hub, self._configs, self._name, self._channel = hub, configs, cluster, channel
        self._publish = publish
        self._tunnel = Tunnel(channel)
        self._sender: LinkSender | None = None
        self._status = ClusterStatus()
        self._status_changed = asyncio.Event()
        self._accepted = asyncio.Event()
        """The member is not newer than the hub, so its agent may be given intents to remember."""
        self._replying: asyncio.Task[None] | None = None

    def resend(self, group_kind: GroupKind) -> None:
        if self._sender:
            self._sender.reinterpret(group_kind)

    def note_status(self, status: ClusterStatus) -> None:
        self._status = status
        self._status_changed.set()
        if self._sender:
            self._sender.stalled = not _is_ready(status)

    async def run(self, mode: SyncMode, hello: messages.Hello) -> None:
        hub, holdings = self._hub, await self._holdings()
        connection = Connection(server=f"the agent of {self._name}", dial=self._tunnel.dial)
        async with hub.member_client(connection) as member, asyncio.TaskGroup() as tasks:
            sender = self._sender_for(mode, hello, holdings, member, tasks)
            if self._sender:
                tasks.create_task(self._sender.send_new())
            attaching = tasks.create_task(self._attach(sender))
            try:
                with hub.member_clients.opened(self._name, MemberClient(client=member, impersonator=member)):
                    await self._listen(tasks)
            finally:
                attaching.cancel()
                hub.dispatch.detach(self._name, sender)
                self._tunnel.close()

    async def _attach(self, sender: IntentSender) -> None:
        await self._accepted.wait()
        self._hub.dispatch.attach(self._name, sender)

    async def _answer(self, query: EpochQuery) -> EpochReply:
        reply = await self._hub.epochs.answer(self._name, query)
        self._accepted.set()
        return reply

    async def _reply(self, query: EpochQuery) -> None:
        try:
            self._channel.send(messages.Reply(await self._answer(query)))
        except KubeError as error:
            self._channel.send(messages.Reply(EpochReply(), str(error)))

    async def _holdings(self) -> dict[Key, bytes]:
        holdings: dict[Key, bytes] = {}
        while isinstance(message := await self._channel.receive(), messages.Holding):
            holdings[message.key] = message.fingerprint
            if len(holdings) > _MAX_HOLDINGS:
                raise LinkError(f"the agent holds more than {_MAX_HOLDINGS} objects")
        if not isinstance(message, messages.Listening):
            raise LinkError(f"the agent sent {message!r} among its holdings")
        return holdings

    def _sender_for(
        self,
        mode: SyncMode,
        hello: messages.Hello,
        holdings: dict[Key, bytes],
        member: Client,
        tasks: asyncio.TaskGroup,
    ) -> IntentSender:
        if mode == "Pull":
            if not hello.epochs:  # An older agent records none.
                self._hub.epochs.note_heard(self._name)
                self._accepted.set()
            return self._link_sender(holdings, self._hub.reporter(self._name))
        guard = EpochGuard(member, self._hub.hub_id, hello.cluster_id, self._answer)
        syncer = self._hub.syncer(self._name, member, guard)
        tasks.create_task(syncer.run())
        tasks.create_task(self._follow_status(syncer, member))
        return syncer if mode == "Push" else DualSender(syncer, partial(self._link_sender, holdings))

    def _link_sender(self, holdings: dict[Key, bytes], report: Callable[[Report], None]) -> LinkSender:
        dispatch, bindings = self._hub.dispatch, self._hub.bindings
        sender = self._sender = LinkSender(
            self._channel,
            self._configs,
            holdings,
            lambda key: dispatch.reports(key).get(self._name),
            report,
            self._hub.epochs.current,
        )
        sender.stalled = not _is_ready(self._status)
        # A hub that has just started has given out few intents. Its bindings know what is still meant.
        # In restore mode nothing is, or the agent would go back to repairing whenever its link drops.
        for key in holdings:
            if key.name and (self._hub.restore.holds or not bindings.sends(key, self._name)):
                sender.forget(key)
        return sender

    async def _listen(self, tasks: asyncio.TaskGroup) -> None:
        async for message in self._channel:
            match message:
                case messages.Answer() if self._sender:
                    self._sender.receive(message)
                case messages.Data() | messages.Credit() | messages.Close():
                    await self._tunnel.receive(message)
                case messages.Query() if self._replying is None or self._replying.done():
                    self._replying = tasks.create_task(self._reply(message.query))
                case messages.Status() | messages.Credentials():
                    self._publish(message)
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
