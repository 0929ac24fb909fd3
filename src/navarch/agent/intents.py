"""Decides which intents the agent's syncer acts on.

With a link, only those that the hub has named on that link, and only in Pull mode. Without one, the
last known, in a form that deletes nothing.
"""

import asyncio
from collections.abc import Iterator
from functools import partial
from itertools import chain

import msgspec
from msgspec.structs import replace

from navarch.agent.checkpoint import Checkpoint
from navarch.api.delivery import Action, Intent, Report
from navarch.api.epochs import EpochQuery, EpochReply
from navarch.api.kinds.clusters import SyncMode
from navarch.interpreters.registry import Interpreters
from navarch.kube import Client, KubeError, UnreachableError
from navarch.link import messages
from navarch.link.archives import ArchiveFetcher
from navarch.link.channel import Channel
from navarch.link.codec import LinkError, UnsendableError, encode
from navarch.link.messages import InterpreterConfig, Reply, fingerprint
from navarch.link.webhooks import WebhookForwarder
from navarch.member.epochs.guard import EpochGuard
from navarch.member.syncer import Syncer
from navarch.objects.identity import GroupKind, Key


class IntentManager:
    """Passes the hub's intents to the syncer and the checkpoint, and the syncer's reports to the hub."""

    def __init__(
        self,
        member: Client,
        hub_id: str,
        cluster_id: str,
        interpreters: Interpreters,
        checkpoint: Checkpoint,
        permit: asyncio.Event,
    ) -> None:
        self._guard = EpochGuard(member, hub_id, cluster_id)
        self._reply: asyncio.Future[Reply | None] | None = None
        self._archives, self._webhooks = ArchiveFetcher(), WebhookForwarder()
        interpreters.webhooks.caller = self._webhooks.call
        self.syncer = Syncer(
            member, hub_id, interpreters, self._reported, self._guard, self._archives.get, permit
        )
        self._interpreters, self._checkpoint = interpreters, checkpoint
        self._channel: Channel | None = None
        self._mode: SyncMode = "Pull"
        self._offline = False
        self._configs: dict[GroupKind, InterpreterConfig] = {}
        self._serials: dict[Key, int] = {}
        self._hub_fingerprints: dict[Key, bytes] = {}
        self._unsent: dict[Key, Report] = {}
        self._deferred: dict[Key, Report] = {}
        checkpoint.saved = self._send_deferred
        for entry in checkpoint.values():
            if isinstance(entry, InterpreterConfig):
                self._configure(entry)

    def go_offline(self) -> None:
        """Repairs copies from the checkpoint, while the hub is away."""
        if self._offline:
            return
        self._channel, self._offline = None, True
        self._guard.connect(None)
        self._archives.connect(None)
        self._webhooks.connect(None)
        self._resolve_query(None)
        self._checkpoint.save_soon()
        for key in self._serials.keys() - self._checkpoint.keys():
            self.syncer.forget(key)  # A withdrawal. The hub asks again if it still means it.
        for per_link in (self._serials, self._hub_fingerprints, self._unsent, self._deferred):
            per_link.clear()
        for entry in self._checkpoint.values():
            if isinstance(entry, Intent):
                harmless = replace(entry, handling=replace(entry.handling, recreate=False))
                self.syncer.want(self._without_rerun(harmless), from_checkpoint=True)

    async def go_online(self, channel: Channel, mode: SyncMode, *, epochs: bool) -> None:
        """Lists the checkpoint for the hub, but only once this syncer's last write has landed."""
        self._offline = False
        await self.syncer.suspend(stop_helm=mode != "Pull")
        if mode == "Push":
            for key in list(self._checkpoint):
                self._forget(key)
            await self._checkpoint.save()
        for key, entry in self._checkpoint.items():
            channel.send(messages.Holding(key, fingerprint(entry)))
        channel.send(messages.Listening())
        self._channel, self._mode, channel.outbox = channel, mode, self._outbox
        if mode == "Pull":
            self._archives.connect(channel)
            self._webhooks.connect(channel)
            self._guard.connect(partial(self._ask, channel) if epochs else _ask_older_hub)

    async def _ask(self, channel: Channel, query: EpochQuery) -> EpochReply:
        message = None
        if channel is self._channel:
            self._reply = asyncio.get_running_loop().create_future()
            channel.send(messages.Query(query))
            message = await self._reply
        if message is None:
            raise UnreachableError("the link is down")
        if message.error:
            raise KubeError(message.error)
        return message.reply

    def _resolve_query(self, message: Reply | None) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_result(message)

    def receive(self, message: messages.IntentMessage) -> None:
        match message:
            case Reply():
                self._resolve_query(message)
            case messages.ArchivePart():
                self._archives.receive(message)
            case messages.WebhookReply():
                self._webhooks.receive(message)
            case messages.Want():
                self._hub_fingerprints.pop(message.intent.key, None)
                self._want(message.intent, message.serial, urgent=message.urgent)
            case messages.Confirm():
                if not isinstance(intent := self._checkpoint.get(message.key), Intent):
                    raise LinkError(f"the hub confirmed {message.key}, which the agent does not hold")
                self._hub_fingerprints[message.key] = message.heard
                self._want(intent, message.serial)
            case messages.Forget():
                self._forget(message.key)
            case InterpreterConfig():
                self._checkpoint.put(message)
                self._configure(message)

    def _want(self, intent: Intent, serial: int, *, urgent: bool = False) -> None:
        key, is_withdrawal = intent.key, intent.action in (Action.REMOVE, Action.RELEASE)
        self._drop_pending(key)
        self._serials[key] = serial
        if is_withdrawal:
            self._checkpoint.drop(key)
        else:
            self._checkpoint.put(intent)
        if self._mode == "Pull":
            self.syncer.want(self._without_rerun(intent), urgent=urgent)
        elif is_withdrawal:
            self._answer(Report(key=key, action=intent.action))  # Which lets the hub carry it out.

    def _without_rerun(self, intent: Intent) -> Intent:
        """Forbids creation if the work has finished, which the hub may not have heard yet."""
        if self._checkpoint.finished_report(intent.key):
            return replace(intent, handling=replace(intent.handling, create=False))
        return intent

    def _forget(self, key: Key) -> None:
        self._drop_pending(key)
        self._hub_fingerprints.pop(key, None)
        self._checkpoint.drop(key)
        self.syncer.forget(key)
        if not key.name:
            self._configure(InterpreterConfig(key.group_kind))

    def _drop_pending(self, key: Key) -> None:
        for pending in (self._serials, self._unsent, self._deferred):
            pending.pop(key, None)

    def _configure(self, config: InterpreterConfig) -> None:
        self._configs[config.group_kind] = config
        if config.definition:
            self._interpreters.set_definition(msgspec.json.decode(config.definition))
        else:
            self._interpreters.drop_definition(config.group_kind)
        by_kind = (known.customizations for known in self._configs.values())
        self._interpreters.set_customizations(chain.from_iterable(by_kind))
        self._interpreters.set_webhooks(ref for known in self._configs.values() for ref in known.webhooks)
        self.syncer.reinterpret(config.group_kind)

    def _reported(self, report: Report) -> None:
        if report.digest and not report.error and (report.finished or not report.status_error):
            self._checkpoint.record_report(report)
        elif not (report.digest or report.error) and (last := self._checkpoint.finished_report(report.key)):
            report = replace(last, action=report.action)
        if report.key in self._serials:
            known = self._hub_fingerprints.pop(report.key, None)
            if not known or known != fingerprint(report):
                self._answer(report)

    def _answer(self, report: Report) -> None:
        """Sends a report. The hub forgets a removed copy, so that waits until no restart can restore it."""
        self._deferred.pop(report.key, None)
        if report.departed and self._checkpoint.is_stored(report.key):
            self._deferred[report.key] = report
        elif self._channel:
            self._unsent[report.key] = report
            self._channel.wake()

    def _send_deferred(self) -> None:
        for report in list(self._deferred.values()):
            self._answer(report)

    def _outbox(self) -> Iterator[bytes]:
        for key in list(self._unsent):
            report, serial = self._unsent.pop(key), self._serials[key]
            try:
                answer = encode(messages.Answer(serial, report))
            except UnsendableError as error:
                cause = f"cannot send the status: {error}"
                answer = encode(messages.Answer(serial, replace(report, status=None, status_error=cause)))
            yield answer


async def _ask_older_hub(_: EpochQuery) -> EpochReply:
    """Accepts any epoch, for a hub of a release that has none."""
    return EpochReply()
