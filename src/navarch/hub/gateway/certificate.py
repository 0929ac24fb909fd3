"""The gateway's serving certificate and port, kept in a Secret that restarts and replicas share."""

import ssl
import tempfile
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from datetime import timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from navarch.api import marks
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.kube.resources import SECRETS
from navarch.objects.clock import utc_now

NAME = "navarch-gateway"
HOSTNAME = f"{NAME}.{marks.SYSTEM_NAMESPACE}.svc"
"""The name that the aggregation layer verifies, wherever the Service leads."""

_FORMAT = b"1"
_LIFETIME, _RENEWAL, _CLOCK_SKEW = timedelta(days=3650), timedelta(days=730), timedelta(days=1)


@dataclass(frozen=True)
class Serving:
    """The gateway's key pair and port. The certificate signs itself, and so is its own CA bundle."""

    certificate: bytes
    key: bytes = field(repr=False)
    port: int = 0

    def tls(self, client_ca: str | None = None) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile() as pem:
            pem.write(self.certificate + self.key)
            pem.flush()
            context.load_cert_chain(pem.name, password="")
        if client_ca:
            context.load_verify_locations(cadata=client_ca)
            context.verify_mode = ssl.CERT_OPTIONAL  # So that a caller with none is told why.
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return context


async def load_serving(client: Client) -> tuple[Serving, str]:
    """What is stored, or a new certificate if that is of no use, and the Secret's version if it exists."""
    secret = await client.get(SECRETS, NAME, marks.SYSTEM_NAMESPACE) or {}
    data = {key: b64decode(value) for key, value in (secret.get("data") or {}).items()}
    if data.get("format", _FORMAT) != _FORMAT:
        raise NavarchError(f"the Secret {marks.SYSTEM_NAMESPACE}/{NAME} needs a newer Navarch")
    version = secret.get("metadata", {}).get("resourceVersion", "")
    try:
        stored = Serving(data["tls.crt"], data["tls.key"], int(data["port"]) % 2**16)
        stored.tls()
        expiry = x509.load_pem_x509_certificate(stored.certificate).not_valid_after_utc
    except (KeyError, ValueError, ssl.SSLError):
        return _issue(), version
    return stored if expiry - utc_now() > _RENEWAL else _issue(), version


async def store_serving(client: Client, serving: Serving, version: str) -> None:
    """Stores the Secret. Of two processes that start together, one gets a conflict and loads the other's."""
    data = {
        "format": _FORMAT,
        "tls.crt": serving.certificate,
        "tls.key": serving.key,
        "port": b"%d" % serving.port,
    }
    metadata = {"name": NAME, "namespace": marks.SYSTEM_NAMESPACE, "labels": {marks.SYSTEM: "true"}}
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata | ({"resourceVersion": version} if version else {}),
        "data": {key: b64encode(value).decode() for key, value in data.items()},
    }
    await (client.replace(SECRETS, secret) if version else client.create(SECRETS, secret))


def _issue() -> Serving:
    key, now = ec.generate_private_key(ec.SECP256R1()), utc_now()
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, HOSTNAME)])
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(HOSTNAME)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    return Serving(
        certificate.public_bytes(pem),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )
