"""An agent's identity: its cluster's description, its certificate's subject, and the hash of its hub's CA."""

import hashlib
import re
from typing import Annotated, NamedTuple

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import NameOID

from navarch.api.fields import DNS_LABEL, SHORT, LabelKey, LabelValue
from navarch.api.gateway import GROUP, PREFIX
from navarch.api.kinds.clusters import ClusterType, SyncMode
from navarch.errors import NavarchError
from navarch.kube import Resource
from navarch.kube.errors import ApiError, RefusalError
from navarch.objects.identity import Obj

CSRS = Resource(
    "certificates.k8s.io", "v1", "CertificateSigningRequest", "certificatesigningrequests", namespaced=False
)
SIGNER = "kubernetes.io/kube-apiserver-client"
USAGES = ["client auth", "digital signature"]
AGENTS = "navarch:agents"
LINK_RULE: Obj = {"apiGroups": [GROUP], "resources": ["clusters/link"], "verbs": ["get"]}
TOKEN = re.compile(r"([a-z0-9]{6})\.([a-z0-9]{16})")
CA_NAMESPACE, CA_NAME = "kube-public", "navarch-ca"
"""The ConfigMap from which anyone may fetch the hub's CA, by its hash."""
UNREGISTERED = "this certificate is not registered for the cluster"
"""Part of the link protocol: only this text tells the hub's 403 from one of the API server."""

CLAIMS = "navarch.io/claims"
"""Annotation on an agent's certificate request. What the agent says of its cluster."""
ADMITTED = "navarch.io/admitted-by"
"""Annotation on an agent's certificate request. The id of the hub that admitted the cluster."""
REFUSED = "navarch.io/refused"
"""Annotation on an agent's certificate request. Why the hub did not admit the cluster."""

_USER_PREFIX = "navarch:agent:"
_USER = re.compile(f"{_USER_PREFIX}([0-9a-f]{{32}})")


class ClusterInfo(msgspec.Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """What an agent says of its cluster."""

    version: Annotated[int, msgspec.Meta(ge=1, le=1)] = 1
    name: Annotated[str, msgspec.Meta(pattern=rf"^{DNS_LABEL}\Z", max_length=48)]
    cluster_id: Annotated[str, msgspec.Meta(pattern=r"^[-0-9a-f]{1,64}\Z")]
    type: ClusterType = "standard"
    sync_mode: SyncMode = "Pull"
    labels: Annotated[dict[LabelKey, LabelValue], SHORT] = {}
    provider: LabelValue = ""
    region: LabelValue = ""
    zones: Annotated[tuple[LabelValue, ...], SHORT] = ()

    @classmethod
    def parse(cls, text: str) -> "ClusterInfo":
        try:
            return msgspec.json.decode(text, type=cls)
        except (msgspec.DecodeError, RecursionError) as error:
            raise NavarchError(f"the description of the cluster is not valid: {error}") from None

    @property
    def text(self) -> str:
        return msgspec.json.encode(self, order="sorted").decode()


class Registration(NamedTuple):
    """One approval of one cluster. An agent's certificate carries this, and nothing else."""

    id: str

    @classmethod
    def of(cls, key: CertificatePublicKeyTypes, info: str) -> "Registration":
        """Hashes the first key with the ClusterInfo, so nobody can ask for another's id or swap the info."""
        return cls(hashlib.sha256(_der(key) + info.encode()).hexdigest()[:32])

    @classmethod
    def of_user(cls, user: str) -> "Registration | None":
        return cls(found[1]) if (found := _USER.fullmatch(user)) else None

    @property
    def user(self) -> str:
        return _USER_PREFIX + self.id

    @property
    def request_name(self) -> str:
        return f"navarch-{self.id}"

    @property
    def subject(self) -> x509.Name:
        parts = (NameOID.ORGANIZATION_NAME, AGENTS), (NameOID.COMMON_NAME, self.user)
        return x509.Name([x509.NameAttribute(*part) for part in parts])


def unregistered(cluster: str) -> RefusalError:
    """The hub's refusal of a link, once the cluster has left or if it was never this agent's."""
    return RefusalError(403, f"{UNREGISTERED} {cluster}")


def is_unregistered(error: NavarchError) -> bool:
    return isinstance(error, ApiError) and error.code == 403 and str(error).startswith(UNREGISTERED)


def link_path(cluster: str) -> str:
    return f"{PREFIX}/clusters/{cluster}/link"


def ca_hash(bundle: bytes) -> str:
    """Hashes the public key of every certificate, so that a CA that is issued again keeps its hash."""
    try:
        keys = [_der(certificate.public_key()) for certificate in x509.load_pem_x509_certificates(bundle)]
    except ValueError:
        raise NavarchError("the hub's CA is not a PEM certificate") from None
    return hashlib.sha256(b"".join(keys)).hexdigest()


def only_certificates(bundle: bytes) -> bytes:
    """The part of a bundle that `ca_hash` covers. OpenSSL trusts more kinds of PEM block than that reads."""
    certificates = x509.load_pem_x509_certificates(bundle)
    return b"".join(certificate.public_bytes(serialization.Encoding.PEM) for certificate in certificates)


def _der(key: CertificatePublicKeyTypes) -> bytes:
    return key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
