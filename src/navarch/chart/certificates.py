"""Decides when the chart's certificates are due, and issues them again. Time is an argument."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes

from navarch.errors import NavarchError
from navarch.objects.clock import format_time

Files = Mapping[str, bytes]
"""PEM by file name, as in the Secrets: NAME.crt and NAME.key."""

CAS = ("ca", "etcd-ca", "front-proxy-ca")
ISSUERS = {
    "apiserver": "ca",
    "admin": "ca",
    "hub": "ca",
    "controller-manager": "ca",
    "front-proxy-client": "front-proxy-ca",
    "etcd-client": "etcd-ca",
    "etcd": "etcd-ca",
}
PREVIOUS_CA = "previous-ca"
"""The certificate of `ca` before its last renewal. Agents that joined before then still hold it."""

_MAX_AGE = timedelta(days=300)
"""The age at which a certificate is renewed in any case. Kubernetes' programs make themselves others in
memory, which last from a year, and only the restart after a renewal replaces those.
"""
_CA_LIFETIME = timedelta(days=3650)
_CLOCK_SKEW = timedelta(minutes=5)
_SigningKey = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey | ed25519.Ed25519PrivateKey


def read_certificate(files: Files, name: str) -> x509.Certificate:
    """The first certificate of NAME.crt, which is the one that NAME.key belongs to."""
    try:
        return x509.load_pem_x509_certificate(files[f"{name}.crt"])
    except (KeyError, ValueError):
        raise NavarchError(f"{name}.crt is missing or is not a PEM certificate") from None


def renewed_files(files: Files, lifetime: timedelta, now: datetime, *, renew_cas: bool) -> dict[str, bytes]:
    """The files to replace, or none if nothing is due. All are renewed together, so pods restart once."""
    changed: dict[str, bytes] = {}
    for name in CAS if renew_cas else ():
        if _in_last_third(ca := read_certificate(files, name), now) and ca.issuer == ca.subject:
            # With the same key and subject, the old and the new certificate verify the same things.
            key = _signing_key(files, name)
            changed[f"{name}.crt"] = _sign(ca, key.public_key(), ca, key, now, _CA_LIFETIME)
    if "ca.crt" in changed:
        changed[f"{PREVIOUS_CA}.crt"] = files["ca.crt"]
    leaves = {name: read_certificate(files, name) for name in ISSUERS}
    is_old = any(now - leaf.not_valid_before_utc >= _MAX_AGE for leaf in leaves.values())
    if changed or is_old or any(_in_last_third(leaf, now) for leaf in leaves.values()):
        for name, leaf in leaves.items():
            changed |= _reissue(name, leaf, {**files, **changed}, lifetime, now)
    return changed


def _in_last_third(certificate: x509.Certificate, now: datetime) -> bool:
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return end - now <= (end - start) / 3


def _reissue(name: str, leaf: x509.Certificate, files: Files, lifetime: timedelta, now: datetime) -> Files:
    issuer = ISSUERS[name]
    ca = read_certificate(files, issuer)
    if ca.not_valid_after_utc <= now:
        raise NavarchError(f"{issuer}.crt expired at {format_time(ca.not_valid_after_utc)}")
    key = ec.generate_private_key(ec.SECP256R1())
    return {
        f"{name}.crt": _sign(leaf, key.public_key(), ca, _signing_key(files, issuer), now, lifetime),
        f"{name}.key": key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        ),
    }


def _signing_key(files: Files, name: str) -> _SigningKey:
    try:
        key = serialization.load_pem_private_key(files[f"{name}.key"], password=None)
    except (KeyError, ValueError, TypeError):
        raise NavarchError(f"{name}.key is missing or is not an unencrypted PEM key") from None
    if not isinstance(key, _SigningKey) or key.public_key() != read_certificate(files, name).public_key():
        raise NavarchError(f"{name}.key is not the key of {name}.crt")
    return key


def _sign(
    model: x509.Certificate,
    public_key: CertificatePublicKeyTypes,
    ca: x509.Certificate,
    ca_key: _SigningKey,
    now: datetime,
    lifetime: timedelta,
) -> bytes:
    """A certificate with the subject, hosts and usages of `model`."""
    builder = x509.CertificateBuilder(
        ca.subject, model.subject, public_key, x509.random_serial_number(), now - _CLOCK_SKEW, now + lifetime
    )
    for extension in model.extensions:
        # A key's identifier is copied only with that key.
        identifies_key = isinstance(extension.value, x509.SubjectKeyIdentifier | x509.AuthorityKeyIdentifier)
        if model is ca or not identifies_key:
            builder = builder.add_extension(extension.value, extension.critical)
    for extension in ca.extensions if model is not ca else ():
        if isinstance(extension.value, x509.SubjectKeyIdentifier):
            authority = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(extension.value)
            builder = builder.add_extension(authority, critical=False)
    algorithm = None if isinstance(ca_key, ed25519.Ed25519PrivateKey) else hashes.SHA256()
    return builder.sign(ca_key, algorithm).public_bytes(serialization.Encoding.PEM)
