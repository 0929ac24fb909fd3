"""When the certificates and the token of a connection expire."""

import asyncio
import base64
import contextlib
import ssl
from dataclasses import replace
from datetime import UTC, datetime

import aiohttp
import msgspec

from navarch.kube.config.connection import Connection
from navarch.kube.route import Route

_HANDSHAKE_TIMEOUT_SECONDS = 3.0


class _JwtPayload(msgspec.Struct):
    exp: float | None = None


def certificate_expiries(pem: bytes) -> list[datetime]:
    from cryptography import x509  # Imported late, since most commands need no more than `token_expiry`.

    try:
        return [certificate.not_valid_after_utc for certificate in x509.load_pem_x509_certificates(pem)]
    except ValueError:
        return []


def token_expiry(token: str) -> datetime | None:
    """The `exp` of a JSON Web Token, unverified. None for any other token."""
    try:
        _, payload, _ = token.split(".")
        seconds = msgspec.json.decode(base64.urlsafe_b64decode(payload + "=="), type=_JwtPayload).exp
        return datetime.fromtimestamp(seconds, UTC) if seconds else None
    except (ValueError, OverflowError, OSError):
        return None


async def connection_expiries(connection: Connection) -> dict[str, datetime]:
    """The expiry of the `ca`, `server`, `client` and `token`, where there is one that can be read."""
    found = {
        # A bundle may keep a CA that nothing uses any more, and a chain expires with its first certificate.
        "ca": max(certificate_expiries(connection.ca), default=None),
        "server": await _server_expiry(connection),
        "client": min(certificate_expiries(connection.certificate), default=None),
        "token": token_expiry(connection.token),
    }
    return {name: moment for name, moment in found.items() if moment}


async def _server_expiry(connection: Connection) -> datetime | None:
    """Reads the server's certificate from a bare handshake, unverified so as to show an expired one."""
    if connection.dial:
        return None
    with contextlib.suppress(aiohttp.ClientError, OSError, ValueError):
        async with asyncio.timeout(_HANDSHAKE_TIMEOUT_SECONDS):
            der = await Route(replace(connection.with_token(""), insecure=True)).peer_certificate()
        return (
            min(certificate_expiries(ssl.DER_cert_to_PEM_cert(der).encode()), default=None) if der else None
        )
    return None
