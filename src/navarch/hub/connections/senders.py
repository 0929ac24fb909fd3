"""Carries intents over one link. A sender lives as long as its link does."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterator

from navarch.api.delivery import Action, Intent, Report
from navarch.api.helm import HELM_CHART
from navarch.hub.connections.context import InterpreterConfigs
from navarch.kube.runtime.fair import FairSet
from navarch.link.channel import Channel
from navarch.link.codec import UnsendableError, encode
from navarch.link.messages import Answer, Confirm, Forget, Want, fingerprint
from navarch.link.webhooks import OlderAgent
from navarch.member.syncer import Syncer
from navarch.objects.identity import GroupKind, Key

_HOLD_GRACE_SECONDS = 5.0
_PLACING = Action.APPLY, Action.HOLD
_NO_CHARTS = "the cluster's agent is too old to install a HelmChart; upgrade the agent"
_SHARE_BYTES = 64 * 2**10
"""How much one namespace sends before it is the next one's turn."""


class LinkSender:
    """Sends what the agent lacks. It keeps a number for each copy, and shares the manifests."""

    def __init__(
        self,
        channel: Channel,
        configs: InterpreterConfigs,
        holdings: dict[Key, bytes],
        last_report: Callable[[Key], Report | None],
        report: Callable[[Report], None],
        check_store: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        """`check_store` returns once the hub's store is known not to have been restored since the call."""
        self._check_store = check_store
        self._new: list[tuple[Intent, bool]] = []
        self._has_new = asyncio.Event()
        self._applied: set[Key] = set()
        """The objects whose latest intent on this link has a manifest."""
        self.stalled = False
        """The member cannot be written to, so nobody should wait for this sender."""
        self.takes_charts = self.takes_webhooks = True
        self._older = OlderAgent(report)
        self._channel, self._configs, self._last_report, self._report = channel, configs, last_report, report
        self._holdings = holdings
        """What the agent came with, and the hub has yet to mention."""
        self._unsent: dict[Key, Intent | None] = {}
        self._waiting, self._urgent = FairSet[Key](), FairSet[Key]()
        self._turn_bytes = 0
        self._delayed: dict[Key, Intent] = {}
        self._serials: dict[Key, int] = {}
        self._unanswered: set[Key] = set()
        self._sent_configs: dict[GroupKind, bytes] = {}
        self._outdated: set[GroupKind] = set()
        self._counter = itertools.count()
        channel.outbox = self._outbox

    @property
    def backlog(self) -> int:
        return 0 if self.stalled else len(self._new) + len(self._waiting) + len(self._unanswered)

    def want(self, intent: Intent, *, urgent: bool = False) -> None:
        if (kind := intent.key.group_kind) not in self._sent_configs:
            self._sent_configs[kind] = self._holdings.pop(Key(*kind, "", ""), b"")
            self._outdated.add(kind)
        held = self._holdings.get(intent.key)
        if intent.action is Action.HOLD and held and held != fingerprint(intent):
            # After a restart the hub holds a workload until it has reports on its dependencies. The agent
            # leaves an unmentioned object alone anyway, and told of the hold would drop the manifest.
            self._unsent.pop(intent.key, None)
            self._waiting.discard(intent.key)
            self._urgent.discard(intent.key)
            self._delayed[intent.key] = intent
            asyncio.get_running_loop().call_later(_HOLD_GRACE_SECONDS, self._end_delay, intent, False)
        elif self._check_store and intent.manifest and not (held or intent.key in self._applied):
            self._delayed[intent.key] = intent
            self._new.append((intent, urgent))
            self._has_new.set()
        else:
            self._queue(intent.key, intent, urgent)

    async def send_new(self) -> None:
        """Passes new objects on once the store is checked, since a cut-off agent creates them unasked."""
        while self._check_store and await self._has_new.wait():
            self._has_new.clear()
            batch, self._new = self._new, []
            await self._check_store()
            await self._channel.take_turn()
            for intent, urgent in batch:
                self._end_delay(intent, urgent)

    def forget(self, key: Key) -> None:
        self._older.forget(key)
        self._queue(key, None, False)

    def reinterpret(self, group_kind: GroupKind) -> None:
        if group_kind in self._sent_configs:
            self._outdated.add(group_kind)
            self._channel.wake()

    def receive(self, answer: Answer) -> None:
        if self._serials.get(answer.report.key) == answer.serial:
            self._unanswered.discard(answer.report.key)
            self._older.pass_on(answer.report)

    def _end_delay(self, intent: Intent, urgent: bool) -> None:
        if self._delayed.get(intent.key) is intent:
            self._queue(intent.key, intent, urgent)

    def _queue(self, key: Key, intent: Intent | None, urgent: bool) -> None:
        (self._applied.add if intent and intent.manifest else self._applied.discard)(key)
        self._delayed.pop(key, None)
        self._serials.pop(key, None)  # Whatever answer is on its way is to an earlier intent.
        self._unanswered.discard(key)
        self._unsent[key] = intent
        # A large copy takes long to send, so it would hold up all that is not urgent.
        if (urgent or key in self._urgent) and len(intent.manifest if intent else b"") < _SHARE_BYTES:
            self._waiting.discard(key)
            self._urgent.add(key)
        else:
            self._urgent.discard(key)
            self._waiting.add(key)
        self._channel.wake(urgent=urgent)

    def _outbox(self) -> Iterator[bytes]:
        while self._outdated:
            config, current = self._configs.get(kind := self._outdated.pop())
            if not self.takes_webhooks:
                config = self._older.adapt(config, self._reports_on_copies(kind))
                current = fingerprint(config) if config.definition or config.customizations else b""
            if current != self._sent_configs[kind]:
                self._sent_configs[kind] = current
                yield encode(config if current else Forget(config.key))
        while queue := self._urgent or self._waiting:
            key = queue.pop(namespace := next(iter(queue.lines)), rotate=False)
            intent, held = self._unsent.pop(key), self._holdings.pop(key, None)
            message = self._encode(intent, held, queue is self._urgent) if intent else encode(Forget(key))
            self._turn_bytes += len(message)
            if self._turn_bytes >= _SHARE_BYTES and namespace in queue.lines:
                self._turn_bytes = 0
                queue.lines.move_to_end(namespace)
            yield message

    def _reports_on_copies(self, group_kind: GroupKind) -> Iterator[Report]:
        for key in (*self._serials, *self._holdings):
            if key.group_kind == group_kind and (last := self._last_report(key)) and last.action in _PLACING:
                yield last

    def _encode(self, intent: Intent, held: bytes | None, urgent: bool) -> bytes:
        key = intent.key
        if not self.takes_charts and key.group_kind == HELM_CHART and intent.action in _PLACING:
            self._report(Report(key=key, action=intent.action, error=_NO_CHARTS))
            return encode(Forget(key))
        serial = self._serials[key] = next(self._counter)
        if held and held == fingerprint(intent):
            last_report = self._last_report(key)
            return encode(Confirm(serial, key, fingerprint(last_report) if last_report else b""))
        try:
            message = encode(Want(serial, intent, urgent))
        except UnsendableError as error:
            self._report(Report(key=key, action=intent.action, error=f"cannot send the copy: {error}"))
            return encode(Forget(key))
        self._unanswered.add(key)
        return message


class DualSender:
    """Gives intents to the hub's syncer, and to the agent too, for when the hub is away.

    A withdrawal waits until the agent has dropped the object, or it could bring the copy back.
    """

    def __init__(self, syncer: Syncer, mirror: Callable[[Callable[[Report], None]], LinkSender]) -> None:
        self.mirror = mirror(self._dropped)
        self._syncer = syncer
        self._withdrawals: dict[Key, Intent] = {}

    @property
    def backlog(self) -> int:
        return self._syncer.backlog

    def want(self, intent: Intent, *, urgent: bool = False) -> None:
        self.mirror.want(intent, urgent=urgent)
        if intent.action in (Action.REMOVE, Action.RELEASE):
            self._withdrawals[intent.key] = intent
        else:
            self._withdrawals.pop(intent.key, None)
            self._syncer.want(intent, urgent=urgent)

    def forget(self, key: Key) -> None:
        self._withdrawals.pop(key, None)
        self.mirror.forget(key)
        self._syncer.forget(key)

    def reinterpret(self, group_kind: GroupKind) -> None:
        self._syncer.reinterpret(group_kind)

    def _dropped(self, report: Report) -> None:
        if intent := self._withdrawals.pop(report.key, None):
            self._syncer.want(intent)
