"""Calls an interpreter webhook for `plan`, `explain` and the other commands that run the hub's decisions."""

from collections.abc import Awaitable, Callable

import msgspec
from aiohttp import web

from navarch.admin.webhooks.endpoints import WebhookEndpoints
from navarch.admin.webhooks.https import read_at_most
from navarch.api.webhooks.calls import MAX_CALL_BYTES, WebhookCall
from navarch.errors import NavarchError
from navarch.kube.errors import RefusalError
from navarch.objects.identity import Key


async def serve_call(
    request: web.Request,
    endpoints: WebhookEndpoints,
    namespace: str,
    may_read: Callable[[Key], Awaitable[bool]],
) -> web.Response:
    """The object must be in the URL's namespace, and of a kind that the caller may read there."""
    if request.method != "POST":
        raise RefusalError(405, "a call to a webhook is a POST")
    if (body := await read_at_most(request.content, 2 * MAX_CALL_BYTES)) is None:
        raise RefusalError(413, f"a call to a webhook may have {MAX_CALL_BYTES // 2**20} MiB")
    try:
        call = msgspec.json.decode(body, type=WebhookCall)
    except msgspec.DecodeError as error:
        raise RefusalError(400, f"this is not a call to a webhook: {error}") from None

    async def authorize(key: Key) -> None:
        if key.namespace != namespace or not await may_read(key):
            raise NavarchError(f"not asked, since you may not list {key.group_kind} objects there")

    result = await endpoints.call(call, origin="/commands", authorize=authorize)
    return web.Response(body=msgspec.json.encode(result), content_type="application/json")
