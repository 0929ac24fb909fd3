"""Lets a preview's Helm read a member for `lookup`, as the user and through the hub's proxy."""

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import web

from navarch.errors import NavarchError
from navarch.member.helm.relay import Relay
from navarch.objects.identity import Obj
from navarch.preview.charts.variation import shifted

_SECRETS = re.compile(r"/api/v1(/namespaces/[^/]+)?/secrets(/[^/]+)?")


@dataclass(kw_only=True)
class LookupRelay(Relay):
    """Passes on reads only."""

    changes_secrets: bool = False
    """Secrets get other data, which shows what a template makes of theirs."""
    has_read_secrets: bool = False
    was_refused: bool = False
    """Some read was forbidden, or the member did not answer it."""

    async def _handle(self, request: web.Request, fence: Callable[[], bool]) -> web.StreamResponse:
        response = await super()._handle(request, fence)
        self.was_refused |= (
            response.status > HTTPStatus.BAD_REQUEST and response.status != HTTPStatus.NOT_FOUND
        )
        return response

    async def _intercept(self, request: web.Request, path: str) -> Obj | None:
        if request.method != "GET":
            raise NavarchError("a preview writes nothing")
        if not _SECRETS.fullmatch(path):
            return None
        answer = await self.client.call("GET", path, query=request.query)
        for secret in answer.get("items", [answer]) or ():
            self.has_read_secrets = True
            if self.changes_secrets:
                secret["data"] = {key: _changed(text) for key, text in (secret.get("data") or {}).items()}
        return answer


def _changed(data: str) -> str:
    return base64.b64encode(shifted(base64.b64decode(data).decode("latin-1")).encode("latin-1")).decode()
