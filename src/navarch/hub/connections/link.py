"""The hub's side of one link, from the agent's first word to its last."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial

from navarch.api.conditions import find_condition
from navarch.api.delivery import Report
from navarch.api.epochs import EpochQuery, EpochReply
from navarch.api.kinds.clusters import ClusterStatus, SyncMode
from navarch.hub.connections.interpreters import InterpreterConfigs
from navarch.hub.connections.senders import DualSender, LinkSender
from navarch.hub.state.dispatcher import IntentSender
from navarch.hub.state.hub_state import HubState
from navarch.hub.state.member_clients import MemberClient
from navarch.kube import Catalog, Client, Connection, KubeError, discover
from navarch.link import messages
from navarch.link.channel import Channel
from navarch.link.codec import LinkError
from navarch.link.tunnel import Tunnel
from navarch.member.epochs.guard import EpochGuard
from navarch.member.ownership import manager_name
from navarch.member.syncer import Syncer
from navarch.objects.identity import GroupKind, Key

MOST_HOLDINGS = 250_000
_DISCOVERY_RETRY = 1.0


class LinkHandler:
    """The link's cluster is the only one that anything said here can bear on."""

    def __init__(
        self,
        state: HubState,
        lessons: InterpreterConfigs,
        cluster: str,
        channel: Channel,
        told: Callable[[messages.Status | messages.Credentials], None],
    ) -> None:
        self._state, self._lessons, self._name, self._channel = state, lessons, cluster, channel
        self._told = told
        self._tunnel = Tunnel(channel)
        self._sender: LinkSender | None = None
        self._status = ClusterStatus()
        self._surveyed = asyncio.Event()
        self._accepted = asyncio.Event()
        """The member is not newer than the hub, so its agent may be given intents to remember."""
        self._replying: asyncio.Task[None] | None = None

    def reteach(self, group_kind: GroupKind) -> None:
        if self._sender:
            self._sender.reinterpret(group_kind)

    def note(self, status: ClusterStatus) -> None:
        self._status = status
        self._surveyed.set()
        if self._sender:
            self._sender.stalled = not _is_ready(status)

    async def run(self, mode: SyncMode, hello: messages.Hello) -> None:
        state, holdings = self._state, await self._holdings()
        connection = Connection(server=f"the agent of {self._name}", dial=self._tunnel.dial)
        async with (
            Client(connection, manager=manager_name(state.hub_id)) as member,
            asyncio.TaskGroup() as tasks,
        ):
            sender = self._sender_for(mode, hello, holdings, member, tasks)
            if self._sender:
                tasks.create_task(self._sender.send_new())
            reach = MemberClient(client=member, impersonator=member)
            attaching = tasks.create_task(self._attach(sender))
            state.member_clients.open(self._name, reach)
            try:
                await self._listen(tasks)
            finally:
                attaching.cancel()
                state.member_clients.close(self._name, reach)
                state.dispatch.detach(self._name, sender)
                self._tunnel.close()

    async def _attach(self, sender: IntentSender) -> None:
        await self._accepted.wait()
        self._state.dispatch.attach(self._name, sender)

    async def _answer(self, query: EpochQuery) -> EpochReply:
        reply = await self._state.epochs.answer(self._name, query)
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
            if len(holdings) > MOST_HOLDINGS:
                raise LinkError(f"the agent holds more than {MOST_HOLDINGS} objects")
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
        state = self._state
        report = partial(state.dispatch.receive, self._name)
        if mode == "Pull":
            if not hello.epochs:  # An older agent records none.
                state.epochs.note_heard(self._name)
                self._accepted.set()
            return self._link_sender(holdings, report)
        guard = EpochGuard(member, state.hub_id, hello.cluster_id, self._answer)
        syncer = Syncer(member, state.hub_id, state.interpreters, report, guard)
        tasks.create_task(syncer.run())
        tasks.create_task(self._steer(syncer, member))
        return syncer if mode == "Push" else DualSender(syncer, partial(self._link_sender, holdings))

    def _link_sender(self, holdings: dict[Key, bytes], report: Callable[[Report], None]) -> LinkSender:
        dispatch, bindings = self._state.dispatch, self._state.bindings
        sender = self._sender = LinkSender(
            self._channel,
            self._lessons,
            holdings,
            lambda key: dispatch.reports(key).get(self._name),
            report,
            self._state.epochs.current,
        )
        sender.stalled = not _is_ready(self._status)
        # A hub that has just started has given out few intents. Its bindings know what is still meant.
        # In restore mode nothing is, or the agent would go back to repairing whenever its link drops.
        for key in holdings:
            if key.name and (self._state.restore.holds or not bindings.sends(key, self._name)):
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
                    self._told(message)
                case _:
                    raise LinkError(f"the agent sent {message!r} out of turn")

    async def _steer(self, syncer: Syncer, member: Client) -> None:
        """The agent surveys its cluster, so that no pod is watched across the link."""
        catalog, listed = Catalog(), None
        while await self._surveyed.wait():
            self._surveyed.clear()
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
                await asyncio.sleep(_DISCOVERY_RETRY)
                self._surveyed.set()


def _is_ready(status: ClusterStatus) -> bool:
    ready = find_condition(status.conditions, "Ready")
    return ready is not None and ready.status == "True"
