"""Decides which intents the agent's syncer acts on.

With a link, only those that the hub has named on that link, and only in Pull mode. Without one, the
last known, in a form that deletes nothing.
"""

import asyncio
from collections.abc import Iterator
from functools import partial

import msgspec
from msgspec.structs import replace

from navarch.agent.checkpoint import Checkpoint
from navarch.api.delivery import Action, Intent, Report
from navarch.api.epochs import EpochQuery, EpochReply
from navarch.api.kinds.clusters import SyncMode
from navarch.interpreters.registry import Interpreters
from navarch.kube import Client, KubeError, UnreachableError
from navarch.link import messages
from navarch.link.channel import Channel
from navarch.link.codec import LinkError, UnsendableError, encode
from navarch.link.messages import InterpreterConfig, Reply, fingerprint
from navarch.member.epochs.guard import EpochGuard
from navarch.member.syncer import Syncer
from navarch.objects.identity import GroupKind, Key


class IntentManager:
    def __init__(
        self,
        member: Client,
        hub_id: str,
        cluster_id: str,
        interpreters: Interpreters,
        archive: Checkpoint,
        permit: asyncio.Event,
    ) -> None:
        self._guard = EpochGuard(member, hub_id, cluster_id)
        self._reply: asyncio.Future[Reply | None] | None = None
        self.syncer = Syncer(member, hub_id, interpreters, self._reported, self._guard, permit)
        self._interpreters, self._archive = interpreters, archive
        self._channel: Channel | None = None
        self._mode: SyncMode = "Pull"
        self._alone = False
        self._lessons: dict[GroupKind, InterpreterConfig] = {}
        self._serials: dict[Key, int] = {}
        self._heard: dict[Key, bytes] = {}
        self._answers: dict[Key, Report] = {}
        self._deferred: dict[Key, Report] = {}
        archive.saved = self._saved
        for entry in archive.values():
            if isinstance(entry, InterpreterConfig):
                self._learn(entry)

    def take_over(self) -> None:
        """The hub is away."""
        if self._alone:
            return
        self._channel, self._alone = None, True
        self._guard.connect(None)
        self._hear(None)
        self._archive.hurry()
        for key in self._serials.keys() - self._archive.keys():
            self.syncer.forget(key)  # A withdrawal. The hub asks again if it still means it.
        for of_that_link in (self._serials, self._heard, self._answers, self._deferred):
            of_that_link.clear()
        for entry in self._archive.values():
            if isinstance(entry, Intent):
                harmless = replace(entry, handling=replace(entry.handling, recreate=False))
                self.syncer.want(self._once_only(harmless), recalled=True)

    async def hand_over(self, channel: Channel, mode: SyncMode, *, epochs: bool) -> None:
        """The hub is back. It hears of that only once this syncer's last write has landed."""
        self._alone = False
        await self.syncer.suspend()
        if mode == "Push":
            for key in list(self._archive):
                self._forget(key)
            await self._archive.save()
        for key, entry in self._archive.items():
            channel.send(messages.Holding(key, fingerprint(entry)))
        channel.send(messages.Listening())
        self._channel, self._mode, channel.outbox = channel, mode, self._outbox
        if mode == "Pull":
            self._guard.connect(partial(self._ask, channel) if epochs else _ask_nobody)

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

    def _hear(self, message: Reply | None) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_result(message)

    def receive(self, message: messages.IntentMessage) -> None:
        match message:
            case Reply():
                self._hear(message)
            case messages.Want():
                self._heard.pop(message.intent.key, None)
                self._want(message.intent, message.serial, urgent=message.urgent)
            case messages.Confirm():
                if not isinstance(intent := self._archive.get(message.key), Intent):
                    raise LinkError(f"the hub confirmed {message.key}, which the agent does not hold")
                self._heard[message.key] = message.heard
                self._want(intent, message.serial)
            case messages.Forget():
                self._forget(message.key)
            case InterpreterConfig():
                self._archive.put(message)
                self._learn(message)

    def _want(self, intent: Intent, serial: int, *, urgent: bool = False) -> None:
        key, is_withdrawal = intent.key, intent.action in (Action.REMOVE, Action.RELEASE)
        self._unsay(key)
        self._serials[key] = serial
        if is_withdrawal:
            self._archive.drop(key)
        else:
            self._archive.put(intent)
        if self._mode == "Pull":
            self.syncer.want(self._once_only(intent), urgent=urgent)
        elif is_withdrawal:
            self._answer(Report(key=key, action=intent.action))  # Which lets the hub carry it out.

    def _once_only(self, intent: Intent) -> Intent:
        """Finished work must not run again, though the hub may not have heard that it finished."""
        if self._archive.ending(intent.key):
            return replace(intent, handling=replace(intent.handling, create=False))
        return intent

    def _forget(self, key: Key) -> None:
        self._unsay(key)
        self._heard.pop(key, None)
        self._archive.drop(key)
        self.syncer.forget(key)
        if not key.name:
            self._learn(InterpreterConfig(key.group_kind))

    def _unsay(self, key: Key) -> None:
        for pending in (self._serials, self._answers, self._deferred):
            pending.pop(key, None)

    def _learn(self, lesson: InterpreterConfig) -> None:
        self._lessons[lesson.group_kind] = lesson
        if lesson.definition:
            self._interpreters.set_definition(msgspec.json.decode(lesson.definition))
        else:
            self._interpreters.drop_definition(lesson.group_kind)
        self._interpreters.set_customizations(
            c for each in self._lessons.values() for c in each.customizations
        )
        self.syncer.reinterpret(lesson.group_kind)

    def _reported(self, report: Report) -> None:
        if report.digest and not (report.error or report.status_error):
            self._archive.note(report)
        elif not (report.digest or report.error) and (ending := self._archive.ending(report.key)):
            report = replace(ending, action=report.action)
        if report.key in self._serials:
            heard = self._heard.pop(report.key, None)
            if not heard or heard != fingerprint(report):
                self._answer(report)

    def _answer(self, report: Report) -> None:
        """The hub forgets a copy that has departed, so no restart may be able to bring it back."""
        self._deferred.pop(report.key, None)
        if report.departed and self._archive.would_recall(report.key):
            self._deferred[report.key] = report
        elif self._channel:
            self._answers[report.key] = report
            self._channel.poke()

    def _saved(self) -> None:
        for report in list(self._deferred.values()):
            self._answer(report)

    def _outbox(self) -> Iterator[bytes]:
        for key in list(self._answers):
            report, serial = self._answers.pop(key), self._serials[key]
            try:
                answer = encode(messages.Answer(serial, report))
            except UnsendableError as error:
                excuse = f"cannot send the status: {error}"
                answer = encode(messages.Answer(serial, replace(report, status=None, status_error=excuse)))
            yield answer


async def _ask_nobody(_: EpochQuery) -> EpochReply:
    """An older hub has no epochs."""
    return EpochReply()
