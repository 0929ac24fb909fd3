"""Certificate authorities on disk. Whatever exists already is kept."""

from dataclasses import dataclass
from datetime import timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from navarch.objects.clock import utc_now
from navarch.sandbox.folder import write_private

LIFETIME = timedelta(days=3650)
CLOCK_SKEW = timedelta(days=1)
LOOPBACK = [x509.DNSName("localhost"), x509.IPAddress(ip_address("127.0.0.1"))]


@dataclass(frozen=True)
class KeyPair:
    """The files NAME.crt and NAME.key."""

    folder: Path
    name: str

    @property
    def certificate(self) -> Path:
        return self.folder / f"{self.name}.crt"

    @property
    def key(self) -> Path:
        return self.folder / f"{self.name}.key"


class Authority:
    """A CA, with the certificates that it has issued beside it in one folder."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self.pair = KeyPair(folder, "ca")
        self._subject = _subject(f"navarch-{folder.name}-ca")
        self._key = ensure_key(self.pair.key)
        self._issue("ca", self._subject, [])

    def issue_client(self, name: str, user: str, *groups: str) -> KeyPair:
        uses = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
        return self._issue(name, _subject(user, *groups), [uses])

    def issue_server(self) -> KeyPair:
        # etcd is also a client of itself.
        uses = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH])
        return self._issue("server", _subject("localhost"), [uses, x509.SubjectAlternativeName(LOOPBACK)])

    def issue_backend(self, name: str, hostname: str) -> KeyPair:
        """For the server behind an APIService, which is verified under its Service's name."""
        uses = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        return self._issue(
            name, _subject(name), [uses, x509.SubjectAlternativeName([x509.DNSName(hostname)])]
        )

    def _issue(self, name: str, subject: x509.Name, extensions: list[x509.ExtensionType]) -> KeyPair:
        if (pair := KeyPair(self.pair.folder, name)).certificate.exists():
            return pair
        public_key, is_ca, now = ensure_key(pair.key).public_key(), pair == self.pair, utc_now()
        builder = (
            x509.CertificateBuilder(self._subject, subject, public_key, x509.random_serial_number())
            .not_valid_before(now - CLOCK_SKEW)
            .not_valid_after(now + LIFETIME)
            .add_extension(x509.BasicConstraints(ca=is_ca, path_length=None), critical=True)
            .add_extension(_key_usage(is_ca), critical=True)
        )
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(public_key),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        )
        for extension in (*identifiers, *extensions):
            builder = builder.add_extension(extension, critical=False)
        certificate = builder.sign(self._key, hashes.SHA256())
        write_private(pair.certificate, certificate.public_bytes(serialization.Encoding.PEM))
        return pair


def ensure_key(path: Path) -> ec.EllipticCurvePrivateKey:
    if not path.exists():
        pem = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        write_private(path, pem)
    key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return key


def _subject(common_name: str, *groups: str) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _key_usage(is_ca: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
