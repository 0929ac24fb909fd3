"""Posts a ResourceInterpreterContext to one webhook, over verified TLS."""

import asyncio
import os
import socket
import ssl
import time
import uuid
from collections.abc import Awaitable, Callable
from typing import TypeAlias

import aiohttp
import msgspec
from yarl import URL

from navarch.api.served import WEBHOOK_CONFIGURATION
from navarch.api.webhooks.calls import MAX_RESPONSE_BYTES, WebhookArguments
from navarch.api.webhooks.configuration import Webhook, WebhookService
from navarch.errors import NavarchError
from navarch.objects.identity import Key, Obj
from navarch.objects.pointers import dig

ServiceFinder: TypeAlias = Callable[[WebhookService], Awaitable[Obj | None]]

_CONTEXT = {"apiVersion": WEBHOOK_CONFIGURATION.api_version, "kind": "ResourceInterpreterContext"}
_SERVICE_CACHE_SECONDS = 5.0
_JSON = "application/json"


class _Reply(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str
    response: msgspec.Raw


class _Echo(msgspec.Struct):
    uid: str = ""


class WebhookClient:
    """The connections to one webhook. Its errors name no address, since tenants and agents see them."""

    def __init__(self, webhook: Webhook, find_service: ServiceFinder) -> None:
        self.webhook, self._find_service = webhook, find_service
        self._session: aiohttp.ClientSession | None = None
        self._tls: ssl.SSLContext | None = None
        self._service_host, self._looked_up_at = "", -_SERVICE_CACHE_SECONDS

    async def post(self, operation: str, key: Key, arguments: WebhookArguments) -> bytes:
        """The reply's `response`. Raises TimeoutError, or a NavarchError that says why there is none."""
        uid, version = str(uuid.uuid4()), arguments.object["apiVersion"].rpartition("/")[2]
        request = {
            "uid": uid,
            "kind": {"group": key.group, "version": version, "kind": key.kind},
            "name": key.name,
            "namespace": key.namespace,
            "operation": operation,
            "replicas": 0,
        } | msgspec.to_builtins(arguments)
        body = msgspec.json.encode(_CONTEXT | {"request": request})
        try:
            async with asyncio.timeout(self.webhook.timeout_seconds):
                try:
                    reply = await self._send(body)
                except aiohttp.ServerDisconnectedError:  # It may have closed an idle connection just then.
                    reply = await self._send(body)
        except TimeoutError:
            raise
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise NavarchError(_describe(error)) from None
        return _response_in(reply, uid)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _send(self, body: bytes) -> bytes:
        config, headers = self.webhook.client_config, {"Content-Type": _JSON, "Accept": _JSON}
        if service := config.service:
            host = await self._host_of(service)
            url = URL.build(scheme="https", host=host, port=service.port, path=service.path, encoded=False)
            headers["Host"] = f"{service.host}:{service.port}"
        else:
            url = URL(config.url or "")
        if url.scheme != "https":
            raise NavarchError("its url does not start with https://")
        self._tls = self._tls or await asyncio.to_thread(_trusting, config.ca_bundle)
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls),
            timeout=aiohttp.ClientTimeout(total=None),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=["Accept-Encoding"],
        )
        async with self._session.post(
            url.with_query(timeout=f"{self.webhook.timeout_seconds}s"),
            data=body,
            headers=headers,
            allow_redirects=False,
            server_hostname=service.host if service else None,
        ) as response:
            if response.status // 100 != 2:
                note = ", and redirects are not followed" if response.status // 100 == 3 else ""
                raise NavarchError(f"it answered with HTTP status {response.status}{note}")
            if (reply := await read_at_most(response.content, MAX_RESPONSE_BYTES)) is None:
                raise NavarchError(f"its reply is larger than {MAX_RESPONSE_BYTES // 2**20} MiB")
            return reply

    async def _host_of(self, service: WebhookService) -> str:
        if time.monotonic() - self._looked_up_at >= _SERVICE_CACHE_SECONDS:
            spec = dig(await self._find_service(service), "spec") or {}
            host = spec.get("externalName") if spec.get("type") == "ExternalName" else spec.get("clusterIP")
            self._service_host = service.host if host in (None, "", "None") else str(host)
            self._looked_up_at = time.monotonic()
        return self._service_host


async def read_at_most(stream: aiohttp.StreamReader, limit: int) -> bytes | None:
    """All of a body, or None as soon as it is longer than the limit."""
    data = bytearray()
    async for chunk in stream.iter_any():
        data += chunk
        if len(data) > limit:
            return None
    return bytes(data)


def _trusting(ca_bundle: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not ca_bundle:
        context.load_default_certs()
        return context
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Go, any certificate of a chain will do.
    try:
        context.load_verify_locations(cadata=ca_bundle.decode("ascii", "ignore"))
    except (ssl.SSLError, ValueError):
        raise NavarchError("its caBundle holds no PEM certificate") from None
    return context


def _describe(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = str(getattr(error.certificate_error, "verify_message", "")).partition(",")[0]
        return f"its certificate cannot be verified: {why}"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed"
    if isinstance(error, aiohttp.ClientConnectorError):
        if isinstance(error.os_error, socket.gaierror):
            return "its host name cannot be resolved"
        return "it cannot be reached" + (f": {os.strerror(error.errno).lower()}" if error.errno else "")
    return "its address is not valid" if isinstance(error, ValueError) else "the connection broke"


def _response_in(body: bytes, uid: str) -> bytes:
    try:
        reply = msgspec.json.decode(body, type=_Reply)
        echoed = msgspec.json.decode(reply.response, type=_Echo).uid
    except (ValueError, RecursionError) as error:
        raise NavarchError(f"its reply is not a {_CONTEXT['kind']} with a response: {error}") from None
    if (reply.api_version, reply.kind) != tuple(_CONTEXT.values()):
        raise NavarchError(f"its reply is not a {_CONTEXT['kind']} of {_CONTEXT['apiVersion']}")
    if echoed != uid:
        raise NavarchError("its response does not have the request's uid")
    return bytes(reply.response)
