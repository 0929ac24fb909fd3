"""Authenticated HTTP to one API server."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from urllib.parse import urlencode

import aiohttp
from yarl import URL

from navarch.kube.connection import Connection
from navarch.kube.errors import UnreachableError, api_error

REQUEST_TIMEOUT = 60.0
_CONNECT_TIMEOUT = 10.0
_RENEW_EVERY = 300.0
_RETRIES = 10
_LONGEST_RETRY_WAIT = 10


class Transport:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._tls = connection.tls()
        self._renewed_at = time.monotonic()
        self._renewing = asyncio.Lock()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
            headers={"User-Agent": "navarch"},
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept-Encoding",),
        )

    async def close(self) -> None:
        await self._session.close()

    def use(self, connection: Connection) -> None:
        """Take new credentials. The pool is keyed by TLS context, so they get new connections."""
        if connection != self.connection:
            self._tls = connection.tls()
        self.connection = connection

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        seconds: float = REQUEST_TIMEOUT,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response, whose body must be read within `seconds`. The path is already quoted."""
        target = f"{path}?{urlencode(query)}" if query else path
        try:
            async with await self._send_patiently(method, target, headers or {}, body, seconds) as response:
                if response.status >= 300:
                    raise api_error(response.status, await response.read())
                yield response
        except TimeoutError:
            raise UnreachableError(f"{self.connection.server} did not answer in time") from None
        except (aiohttp.ClientError, OSError) as error:
            raise UnreachableError(f"cannot reach {self.connection.server}: {_cause(error)}") from None

    async def _send_patiently(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes | None, seconds: float
    ) -> aiohttp.ClientResponse:
        """Repeat only what the server has said that it did not do."""
        await self._renew(if_older_than=_RENEW_EVERY)
        for _ in range(_RETRIES):
            used = self.connection
            response = await self._send(method, target, headers, body, seconds)
            wait = response.headers.get("Retry-After", "")
            if response.status == 401:
                await self._renew(if_older_than=1)
                if self.connection == used:
                    return response
                response.release()
            elif response.status in (429, 503) and wait.isdecimal():
                response.release()
                await asyncio.sleep(min(int(wait), _LONGEST_RETRY_WAIT))
            else:
                return response
        return await self._send(method, target, headers, body, seconds)

    async def _send(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes | None, seconds: float
    ) -> aiohttp.ClientResponse:
        connection = self.connection
        if connection.token:
            headers = {**headers, "Authorization": f"Bearer {connection.token}"}
        try:
            return await self._session.request(
                method,
                URL(connection.server + target, encoded=True),
                headers=headers,
                data=body,
                ssl=self._tls,
                server_hostname=connection.server_name or None,
                proxy=connection.proxy or None,
                proxy_headers=connection.proxy_headers or None,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=seconds, connect=_CONNECT_TIMEOUT),
            )
        except ValueError as error:
            if isinstance(error, aiohttp.ClientError):
                raise
            # The library's own words would quote the token.
            raise UnreachableError(f"the token or address for {connection.server} is malformed") from None

    async def _renew(self, *, if_older_than: float) -> None:
        if self.connection.renew is None:
            return
        async with self._renewing:
            if time.monotonic() - self._renewed_at > if_older_than:
                self._renewed_at = time.monotonic()
                self.use(await self.connection.renew())


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        detail = getattr(error.certificate_error, "verify_message", "")
        return f"its certificate is not trusted: {detail}"
    if isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionRefusedError)
        return "connection refused" if refused else error.os_error.strerror or type(error.os_error).__name__
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"  # The full text holds the proxy's password.
    return str(error) or type(error).__name__
