"""Calls an interpreter webhook for `plan`, `explain` and the other commands that run the hub's decisions."""

from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from aiohttp import web

from navarch.admin.webhooks.endpoints import WebhookEndpoints
from navarch.admin.webhooks.https import read_at_most
from navarch.api.webhooks.calls import MAX_CALL_BYTES, WebhookCall, WebhookResult
from navarch.errors import NavarchError
from navarch.kube.errors import RefusalError
from navarch.objects.identity import Key

_MIN_BODY_BYTES = 16 * 2**10
_MAX_BODY_BYTES = MAX_CALL_BYTES * 4 // 3 + _MIN_BODY_BYTES
"""The arguments come in base64."""


async def serve_call(
    request: web.Request,
    endpoints: WebhookEndpoints,
    namespace: str,
    may_read: Callable[[Key], Awaitable[bool]],
) -> web.Response:
    """The object must be in the URL's namespace, and of a kind that the caller may read there."""
    if request.method != "POST":
        raise RefusalError(405, "a call to a webhook is a POST")
    size, pending = max(request.content_length or _MAX_BODY_BYTES, _MIN_BODY_BYTES), endpoints.command_bytes
    if size > _MAX_BODY_BYTES:
        raise RefusalError(413, f"a call to a webhook may have {MAX_CALL_BYTES // 2**20} MiB")
    # Calls wait in memory for as long as the webhook takes. One namespace gets only half of the room.
    if pending[namespace] + size > _MAX_BODY_BYTES or pending.total() + size > 2 * _MAX_BODY_BYTES:
        result = WebhookResult(error="not asked, since too many calls from commands wait for webhooks")
    else:
        pending[namespace] += size
        try:
            call = _decoded(await read_at_most(request.content, size))
            authorize = partial(_authorize, namespace, may_read)
            result = await endpoints.call(call, origin=f"/{namespace}", authorize=authorize)
        finally:
            pending -= Counter({namespace: size})
    return web.Response(body=msgspec.json.encode(result), content_type="application/json")


def _decoded(body: bytes | None) -> WebhookCall:
    try:
        return msgspec.json.decode(body or b"", type=WebhookCall)
    except msgspec.DecodeError as error:
        raise RefusalError(400, f"this is not a call to a webhook: {error}") from None


async def _authorize(namespace: str, may_read: Callable[[Key], Awaitable[bool]], key: Key) -> None:
    if key.namespace != namespace or not await may_read(key):
        raise NavarchError(f"not asked, since you may not list {key.group_kind} objects there")
