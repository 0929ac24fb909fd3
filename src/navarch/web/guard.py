"""Checks each request's token and Host header, and sets the security headers of each response."""

import re
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

TOKEN = web.AppKey("token", str)

# The name is checked against DNS rebinding. Any port is allowed, so that an SSH tunnel works.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def guard(app: web.Application, token: str) -> None:
    app[TOKEN] = token
    app.middlewares.append(_admit)
    app.on_response_prepare.append(_restrict)


def has_token(request: web.Request) -> bool:
    """Whether the request has the token. No cookie counts: browsers send those to every port of a host."""
    offered = request.query.get("token") or request.headers.get("Authorization", "").removeprefix("Bearer ")
    return offered.isascii() and secrets.compare_digest(offered, request.app[TOKEN])


@web.middleware
async def _admit(request: web.Request, handler: Handler) -> web.StreamResponse:
    if not _LOOPBACK.fullmatch(request.headers.get("Host", "")):
        raise web.HTTPForbidden(text="the dashboard answers only as 127.0.0.1 or localhost")
    is_page = request.match_info.route.name in ("page", "asset")
    if not is_page and not has_token(request):
        raise web.HTTPForbidden(text="the token is missing or wrong: open the link that navarch ui printed")
    return await handler(request)


async def _restrict(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
