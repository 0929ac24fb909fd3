"""Carries an agent's questions to interpreter webhooks over the link. The hub makes the calls.

An agent often has no route to a webhook, and this way it never learns an address.
"""

import asyncio
import itertools
from collections.abc import Callable
from functools import partial

from navarch.api.kinds.customizations import (
    Customization,
    CustomizationSpec,
    CustomizationTarget,
    LuaScript,
    Scripts,
)
from navarch.api.model import Metadata
from navarch.api.webhooks.calls import MEMBER_OPERATIONS, WebhookCall, WebhookCaller, WebhookResult
from navarch.interpreters.custom.operations import OPERATIONS
from navarch.link.channel import Channel
from navarch.link.messages import InterpreterConfig, WebhookQuery, WebhookReply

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


def for_older_agent(config: InterpreterConfig) -> InterpreterConfig:
    """The config with a failing script for each webhook's operation, so that the agent does not guess."""
    rules = [rule for ref in config.webhooks for rule in ref.rules]
    scripts = {
        operation.field: LuaScript(lua_script=f"function {operation.function}() error('{_TOO_OLD}', 0) end")
        for operation in OPERATIONS
        if operation.name in MEMBER_OPERATIONS
        and any(rule.covers_operation(operation.name) for rule in rules)
        and not any(getattr(own.spec.customizations, operation.field) for own in config.customizations)
    }
    target = CustomizationTarget(api_version=config.group_kind.api_version("v1"), kind=config.group_kind.kind)
    spec = CustomizationSpec(target=target, customizations=Scripts(**scripts))
    stand_in = Customization(metadata=Metadata(name=config.webhooks[0].name), spec=spec)
    return InterpreterConfig(config.group_kind, config.definition, (*config.customizations, stand_in))
