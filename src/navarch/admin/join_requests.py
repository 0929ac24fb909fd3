"""Requests to join: reading a CertificateSigningRequest as one, and deciding it."""

import base64
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from navarch.admin.tokens import APPLICANTS
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.link.identity import ADMITTED, CLAIMS, CSRS, REFUSED, SIGNER, USAGES, ClusterInfo, Registration
from navarch.objects.identity import Obj, annotations_of
from navarch.objects.pointers import dig


class JoinState(StrEnum):
    """How far a request to join has come, as `navarch requests` shows it."""

    PENDING = "Pending"
    APPROVED = "Approved"
    DENIED = "Denied"
    JOINED = "Joined"


@dataclass(frozen=True)
class JoinCsr:
    """A CertificateSigningRequest that is a valid request to join."""

    request: Obj
    registration: Registration
    claims: ClusterInfo

    @classmethod
    def of(cls, request: Obj) -> "JoinCsr":
        """Parses a request. Raises unless it asks for an agent's certificate, under an id that is its own."""
        signed, text = _signing_request(request), annotations_of(request).get(CLAIMS, "")
        registration = Registration.of(signed.public_key(), text)
        check_asks_only_for(request, registration)
        if request["metadata"]["name"] != registration.request_name:
            raise NavarchError("the request is not named after its registration")
        return cls(request, registration, ClusterInfo.parse(text))

    @property
    def created(self) -> datetime:
        return datetime.fromisoformat(self.request["metadata"]["creationTimestamp"])

    @property
    def state(self) -> JoinState:
        state, outcome = JoinState(verdict(self.request) or JoinState.PENDING), annotations_of(self.request)
        if state is not JoinState.APPROVED:
            return state
        return JoinState.DENIED if REFUSED in outcome else JoinState.JOINED if ADMITTED in outcome else state


def check_asks_only_for(request: Obj, registration: Registration) -> None:
    spec, signed = request["spec"], _signing_request(request)
    if spec["signerName"] != SIGNER or not set(spec.get("usages") or ()) <= set(USAGES):
        raise NavarchError("the request is for more than a client certificate")
    # Bytes are compared, so that no second reading of the name can differ from ours.
    if signed.subject.public_bytes() != registration.subject.public_bytes() or len(signed.attributes):
        raise NavarchError("the request's subject is not exactly its own registration")


def verdict(request: Obj) -> str:
    """The type of the deciding condition, Approved or Denied. Empty if there is none yet."""
    given = {condition["type"] for condition in dig(request, "status", "conditions") or ()}
    return next((kind for kind in ("Denied", "Approved") if kind in given), "")


async def decide(hub: Client, request: Obj, *, approve: bool, message: str) -> Obj:
    """Approves or denies. The write carries the version that was read, so it decides what was shown."""
    kind = "Approved" if approve else "Denied"
    condition = {"type": kind, "status": "True", "reason": f"Navarch{kind}", "message": message}
    return await hub.replace(CSRS, request | {"status": {"conditions": [condition]}}, "approval")


async def list_join_csrs(hub: Client) -> list[JoinCsr]:
    """The requests to join, oldest first. An invalid one is left out, since the hub denies it."""
    csrs = []
    for request in await hub.list(CSRS):
        if APPLICANTS in (request["spec"].get("groups") or ()):
            with suppress(NavarchError):
                csrs.append(JoinCsr.of(request))
    return sorted(csrs, key=lambda csr: csr.created)


async def find_pending(hub: Client, name: str) -> JoinCsr:
    """Finds a pending request by the cluster's name, or by the start of its registration id."""
    found = [
        csr
        for csr in await list_join_csrs(hub)
        if name in (csr.claims.name, csr.request["metadata"]["name"])
        or (len(name) >= 8 and csr.registration.id.startswith(name))
    ]
    pending = [csr for csr in found if csr.state is JoinState.PENDING]
    if len(pending) > 1:
        ids = ", ".join(csr.registration.id for csr in pending)
        raise NavarchError(f"{len(pending)} requests match {name}; choose one by its id: {ids}")
    if not pending:
        decided = f"; the last one is {found[-1].state}" if found else "; see `navarch requests`"
        raise NavarchError(f"no request of {name!r} is pending{decided}")
    return pending[0]


def _signing_request(request: Obj) -> x509.CertificateSigningRequest:
    with suppress(ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion):
        pem = base64.b64decode(request["spec"]["request"])
        signed = x509.load_pem_x509_csr(pem)
        # With two blocks, the signer could read another than we do.
        if pem.count(b"-----BEGIN") == 1 and signed.is_signature_valid and signed.subject:
            return signed
    raise NavarchError("the request is not one properly signed PKCS #10 request")
