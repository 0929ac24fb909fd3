"""Has the hub call a webhook for a command.

A command's machine seldom reaches a webhook, and must not send the hub's objects to an address from a file.
"""

import msgspec

from navarch.api import gateway
from navarch.api.webhooks.calls import INTERPRETER_PROXY, WebhookCall, WebhookResult
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.kube.errors import is_forbidden

_TIMEOUT_SECONDS = 55.0


async def call_through_hub(hub: Client, call: WebhookCall) -> WebhookResult:
    """With its first argument given, this is a `WebhookCaller`."""
    try:
        scope = f"/namespaces/{namespace}" if (namespace := call.read()[0].namespace) else ""
        path, body = f"{gateway.PREFIX}{scope}/interpreters/webhooks/proxy", msgspec.json.encode(call)
        headers = {"Content-Type": "application/json"}
        async with hub.transport.open(
            "POST", path, headers=headers, body=body, seconds=_TIMEOUT_SECONDS
        ) as reply:
            return msgspec.json.decode(await reply.read(), type=WebhookResult)
    except (NavarchError, msgspec.DecodeError) as error:
        if isinstance(error, NavarchError) and is_forbidden(error):
            right = f"create {INTERPRETER_PROXY} in the group {gateway.GROUP}"
            return WebhookResult(error=f"not asked, since you may not {right}")
        return WebhookResult(error=f"not asked, since the hub's gateway does not answer ({error})")
