"""Carries an agent's questions to interpreter webhooks over the link. The hub makes the calls.

An agent often has no route to a webhook, and this way it never learns an address.
"""

import asyncio
import itertools
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from msgspec.structs import replace

from navarch.api.delivery import Report
from navarch.api.kinds.customizations import (
    Customization,
    CustomizationSpec,
    CustomizationTarget,
    LuaScript,
    Scripts,
)
from navarch.api.model import Metadata
from navarch.api.webhooks.calls import MEMBER_OPERATIONS, WebhookCall, WebhookCaller, WebhookResult
from navarch.interpreters.custom import operations
from navarch.interpreters.custom.operations import Operation
from navarch.link.channel import Channel
from navarch.link.messages import InterpreterConfig, WebhookQuery, WebhookReply
from navarch.objects.identity import GroupKind, Key

_MAX_PENDING_BYTES, _MIN_CALL_BYTES = 32 * 2**20, 32 * 2**10
_LINK_DOWN = WebhookResult(error="not asked, since the link to the hub is down")
_TOO_OLD = "the agent of this cluster is too old to ask a webhook; upgrade the agent"


class WebhookForwarder:
    """The agent's end."""

    def __init__(self) -> None:
        self._channel: Channel | None = None
        self._serials = itertools.count()
        self._awaited: dict[int, asyncio.Future[WebhookResult]] = {}

    def connect(self, channel: Channel | None) -> None:
        self._channel = channel
        for serial in list(self._awaited):
            self.receive(WebhookReply(serial, _LINK_DOWN))

    async def call(self, call: WebhookCall) -> WebhookResult:
        """This is a `WebhookCaller`."""
        if self._channel is None:
            return _LINK_DOWN
        serial = next(self._serials)
        self._channel.send(WebhookQuery(serial, call))
        result = self._awaited[serial] = asyncio.Future[WebhookResult]()
        try:
            return await result
        finally:
            del self._awaited[serial]

    def receive(self, reply: WebhookReply) -> None:
        if (result := self._awaited.get(reply.serial)) and not result.done():
            result.set_result(reply.result)


class WebhookRelay:
    """The hub's end. It passes on only a syncer's operations, and only so many at a time."""

    def __init__(self, send: Callable[[WebhookReply], None], caller: WebhookCaller) -> None:
        self._send, self._caller, self._pending_bytes = send, caller, 0

    def receive(self, query: WebhookQuery, tasks: asyncio.TaskGroup) -> None:
        size, reply = max(len(query.call.arguments), _MIN_CALL_BYTES), partial(WebhookReply, query.serial)
        if query.call.operation not in MEMBER_OPERATIONS:
            self._send(reply(WebhookResult(error="not asked, since only the hub runs this operation")))
        elif self._pending_bytes + size > _MAX_PENDING_BYTES:
            self._send(reply(WebhookResult(error="not asked, since too many of this cluster's calls wait")))
        else:
            self._pending_bytes += size
            tasks.create_task(self._relay(query, size))

    async def _relay(self, query: WebhookQuery, size: int) -> None:
        try:
            self._send(WebhookReply(query.serial, await self._caller(query.call)))
        finally:
            self._pending_bytes -= size


class OlderAgent:
    """Keeps an agent that cannot ask webhooks from guessing their answers.

    Retain fails there, by a script. Status and health are taken out of its reports, and not made to fail,
    since such an agent would then miss that a copy has finished, and run it again.
    """

    def __init__(self, report: Callable[[Report], None]) -> None:
        self._report = report
        self._guessed_kinds: set[GroupKind] = set()
        self._guesses: dict[Key, Report] = {}

    def adapt(self, config: InterpreterConfig, reports: Iterable[Report]) -> InterpreterConfig:
        """The config to send instead. `reports` are the kind's latest, which may count differently now."""
        kind, asked = config.group_kind, partial(_is_asked, config)
        is_guessed = asked(operations.REFLECT) or asked(operations.HEALTH)
        if is_guessed != (kind in self._guessed_kinds):
            self._guessed_kinds ^= {kind}
            for report in list(reports):
                self.pass_on(self._guesses.get(report.key, report))
        scripts = config.customizations
        if asked(operations.RETAIN):
            failing = LuaScript(lua_script=f"function Retain() error('{_TOO_OLD}') end")
            target = CustomizationTarget(api_version=kind.api_version("v1"), kind=kind.kind)
            spec = CustomizationSpec(target=target, customizations=Scripts(retention=failing))
            scripts += (Customization(metadata=Metadata(name=config.webhooks[0].name), spec=spec),)
        return InterpreterConfig(kind, config.definition, scripts)

    def pass_on(self, report: Report) -> None:
        self.forget(report.key)
        if report.digest and report.key.group_kind in self._guessed_kinds:
            self._guesses[report.key] = report
            report = replace(
                report, status=None, health="Unknown", progressing=False, causes=(), status_error=_TOO_OLD
            )
        self._report(report)

    def forget(self, key: Key) -> None:
        self._guesses.pop(key, None)


def _is_asked(config: InterpreterConfig, operation: Operation[Any]) -> bool:
    """Whether a webhook has the operation, and no script beats it."""
    is_covered = any(rule.covers_operation(operation.name) for ref in config.webhooks for rule in ref.rules)
    scripts = (getattr(own.spec.customizations, operation.field) for own in config.customizations)
    return is_covered and not any(scripts)
