"""Lets a preview's Helm read a member for `lookup`, as the user and through the hub's proxy."""

from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import web

from navarch.errors import NavarchError
from navarch.kube.transport import WriteFence
from navarch.member.helm.proxy import HelmProxy
from navarch.objects.identity import Obj


@dataclass(kw_only=True)
class LookupProxy(HelmProxy):
    """Passes on reads only."""

    was_refused: bool = False
    """Some read was forbidden, or the member did not answer it."""

    async def _handle(self, request: web.Request, fence: WriteFence | None) -> web.StreamResponse:
        response = await super()._handle(request, fence)
        self.was_refused |= (
            response.status > HTTPStatus.BAD_REQUEST and response.status != HTTPStatus.NOT_FOUND
        )
        return response

    async def _intercept(self, request: web.Request, path: str) -> Obj | None:
        if request.method != "GET":
            raise NavarchError("a preview writes nothing")
        return await self._look_up(request, path)
