"""Authenticated HTTP to one API server."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from http import HTTPStatus
from typing import Any, NoReturn, TypeAlias, TypeVar
from urllib.parse import urlencode
from weakref import WeakSet

import aiohttp
from multidict import CIMultiDict

from navarch.kube.config.connection import ClientCredentials, Connection
from navarch.kube.errors import ApiError, UnreachableError, api_error
from navarch.kube.retry_after import RetryAfter, retry_delay
from navarch.kube.route import Route

T = TypeVar("T")

REQUEST_TIMEOUT_SECONDS = 60.0
_CONNECT_TIMEOUT_SECONDS = 10.0
_PROBE_TIMEOUT_SECONDS = 1.5
_MAX_RETRIES = 10
_USER_AGENT = {"User-Agent": "navarch"}

WriteFence: TypeAlias = Callable[[], Awaitable[bool]]
write_fence = ContextVar[WriteFence | None]("write_fence", default=None)
"""Is awaited before every write by this task, or by any task that it starts, and says if it may go."""


async def pass_write_fence() -> None:
    if (may_write := write_fence.get()) and not await may_write():
        raise UnreachableError("this process may no longer be the leader")


class _RetryLaterError(Exception):
    def __init__(self, seconds: float, answer: ApiError) -> None:
        self.seconds, self.answer = seconds, answer


class Transport:
    """Sends requests over a pool of connections, and renews their credentials."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self._credentials = connection, connection.credentials
        self._route, self._retry_after = Route(connection), RetryAfter()
        self._responses: dict[aiohttp.ClientSession, WeakSet[aiohttp.ClientResponse]] = {}
        self._session = self._new_session()
        self._probing = False

    async def close(self) -> None:
        await self._close_session(self._session)

    async def drop_dead_connections(self) -> None:
        """After a timeout, tries a new connection, and drops all the others if it answers promptly.

        A NAT or a balancer that forgets connections tells nobody, and each would have to time out by itself.
        """
        if self._probing or self._session.closed:
            return
        self._probing, spare = True, self._new_session()
        try:
            with suppress(aiohttp.ClientError, OSError, ValueError):
                probe = self._request("/readyz", _USER_AGENT)
                async with asyncio.timeout(_PROBE_TIMEOUT_SECONDS), spare.get(**probe) as reply:
                    if reply.ok and not self._session.closed:
                        spare, self._session = self._session, spare
        finally:
            self._probing = False
            await self._close_session(spare)

    def _new_session(self) -> aiohttp.ClientSession:
        session = aiohttp.ClientSession(
            connector=self._route.new_connector(),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )
        self._responses[session] = WeakSet()
        return session

    async def _close_session(self, session: aiohttp.ClientSession) -> None:
        # aiohttp would leave their readers waiting for ever.
        for response in self._responses.pop(session, ()):
            if not response.closed:
                response.close()
        # Closing the session itself would make its requests in flight fail an assertion.
        if session.connector:
            await session.connector.close()

    def use(self, connection: Connection) -> None:
        """Take new credentials. The pool is keyed by TLS context, so they get new connections."""
        credentials = connection.credentials
        if credentials.needs_new_tls(self._credentials):
            self._route = Route(connection)
        self.connection, self._credentials = connection, credentials

    def is_throttled(self, path: str) -> bool:
        """Whether a request for the path is slow because the server has asked for a pause."""
        return self._retry_after.applies_to(path)

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        seconds: float = REQUEST_TIMEOUT_SECONDS,
        compress: bool = False,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response, whose body must be read within `seconds`. The path is already quoted."""
        target, sent = _target(path, query), {**_USER_AGENT, "Accept": "*/*", **(headers or {})}
        if compress and self.connection.compress:
            sent["Accept-Encoding"] = "gzip"

        async def send() -> aiohttp.ClientResponse:
            response = await self._send(method, target, sent, body, seconds)
            if response.status >= 300:
                await _raise_refusal(response)
            return response

        with self._translating_errors():
            async with await self._send_with_retries(
                path, min(seconds, REQUEST_TIMEOUT_SECONDS), send
            ) as reply:
                yield reply

    async def relay(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes | aiohttp.StreamReader | None
    ) -> aiohttp.ClientResponse:
        """Sends someone else's request, and returns any response, still encoded and with no deadline."""
        with self._translating_errors():
            await self._renew()
            used = self._credentials
            response = await self._send(method, target, headers, body, None, decompress=False)
            if response.status != HTTPStatus.UNAUTHORIZED:
                return response
            with ExitStack() as unwanted:
                unwanted.callback(response.release)
                if not await self._renew(used) or body is not None:  # A body cannot be read twice.
                    unwanted.pop_all()
                    return response
            return await self._send(method, target, headers, body, None, decompress=False)

    @asynccontextmanager
    async def websocket(
        self,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        **options: Any,
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        """Opens a WebSocket with the options of aiohttp's `ws_connect`. A refusal raises `ApiError`.

        So does a call before the last refusal's `Retry-After` has passed, without asking the server.
        """
        session = aiohttp.ClientSession(
            connector=self._session.connector,
            connector_owner=False,
            headers={**_USER_AGENT, **(headers or {})},
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=(_require_upgrade,),
        )

        async def connect() -> Any:
            async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
                with self._hiding_token():
                    return await session.ws_connect(**self._request(_target(path, query), {}), **options)

        with self._translating_errors():
            async with session, await self._send_with_retries(path, 0, connect) as websocket:
                yield websocket

    async def _send_with_retries(self, path: str, seconds: float, send: Callable[[], Awaitable[T]]) -> T:
        """Repeats a request once with new credentials, and for up to `seconds` as `Retry-After` asks."""
        deadline, retries, may_renew = time.monotonic() + seconds, _MAX_RETRIES, True
        while True:
            await self._retry_after.wait(path, deadline)
            await self._renew()
            used = self._credentials
            try:
                return await send()
            except _RetryLaterError as later:
                self._retry_after.note(path, later.seconds, later.answer)
                if (retries := retries - 1) < 0:
                    raise later.answer from None
            except ApiError as error:
                if not (error.code == HTTPStatus.UNAUTHORIZED and may_renew and await self._renew(used)):
                    raise
                may_renew = False

    async def _send(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes | aiohttp.StreamReader | None,
        seconds: float | None,
        *,
        decompress: bool = True,
    ) -> aiohttp.ClientResponse:
        if method != "GET":
            await pass_write_fence()
        if self._session.closed:
            raise UnreachableError(f"the connection to {self.connection.server} was closed")
        responses = self._responses[self._session]
        try:
            with self._hiding_token():
                response = await self._session.request(
                    method,
                    **self._request(target, headers),
                    data=body,
                    allow_redirects=False,
                    auto_decompress=decompress,
                    timeout=aiohttp.ClientTimeout(total=seconds, connect=_CONNECT_TIMEOUT_SECONDS),
                )
        except TimeoutError:
            if method == "GET":  # A write may be slow for a reason of its own, such as a webhook.
                await self.drop_dead_connections()
            raise
        responses.add(response)
        return response

    def _request(self, target: str, headers: Mapping[str, str]) -> dict[str, Any]:
        """Where a request goes, and the credentials that go with it."""
        sent = CIMultiDict(headers)
        if token := self.connection.token:
            sent["Authorization"] = f"Bearer {token}"
        return self._route.options(target) | {"headers": sent}

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise UnreachableError(f"{self._route} did not answer in time") from None
        except aiohttp.ClientPayloadError:
            raise UnreachableError(f"the answer from {self.connection.server} was cut off") from None
        except (aiohttp.ClientError, OSError) as error:
            raise UnreachableError(f"cannot reach {self._route}: {_cause(error)}") from None

    @contextmanager
    def _hiding_token(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            if isinstance(error, aiohttp.ClientError):
                raise
            # The library's message would quote the token.
            server = self.connection.server
            raise UnreachableError(f"the token or address for {server} is malformed") from None

    async def _renew(self, refused: ClientCredentials | None = None) -> bool:
        """Takes the current credentials. Returns whether they are other than the refused ones."""
        if self.connection.renew and (current := await self.connection.renew(refused)) != self._credentials:
            self.use(self.connection.with_credentials(current))
        return self._credentials != refused


def _target(path: str, query: Mapping[str, str] | None) -> str:
    return f"{path}?{_encoded_query(tuple(query.items()))}" if query else path


_encoded_query = lru_cache(maxsize=64)(urlencode)  # All writes have one of a few.


async def _require_upgrade(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Raises a refused upgrade itself. aiohttp would drop its body, which holds the reason."""
    response = await send(request)
    if response.status != HTTPStatus.SWITCHING_PROTOCOLS:
        await _raise_refusal(response)
    return response


async def _raise_refusal(response: aiohttp.ClientResponse) -> NoReturn:
    async with response:
        answer = api_error(response.status, await response.read())
    delay = retry_delay(response.method, answer.code, response.headers.get("Retry-After", ""), time.time())
    try:
        raise answer if delay is None else _RetryLaterError(delay, answer)
    finally:
        del answer  # Its traceback has this frame, and that cycle would keep every caller's variables.


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        detail = getattr(error.certificate_error, "verify_message", "")
        return f"its certificate is not trusted: {detail}"
    if isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionRefusedError)
        return "connection refused" if refused else error.os_error.strerror or type(error.os_error).__name__
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"  # The full text holds the proxy's password.
    if isinstance(error, aiohttp.ClientResponseError):  # So does this one's.
        return "the answer is not HTTP" if error.status == HTTPStatus.BAD_REQUEST else error.message
    return str(error) or type(error).__name__
