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
    request: Obj
    registration: Registration
    claims: ClusterInfo

    @classmethod
    def of(cls, request: Obj) -> "JoinCsr":
        """Raises unless this asks for an agent's certificate, under an id that is its own."""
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
    """Approved, Denied, or nothing yet."""
    given = {each["type"] for each in dig(request, "status", "conditions") or ()}
    return next((each for each in ("Denied", "Approved") if each in given), "")


async def decide(hub: Client, request: Obj, *, approve: bool, message: str) -> Obj:
    """The write carries the version that was read, so it decides exactly what was shown."""
    kind = "Approved" if approve else "Denied"
    condition = {"type": kind, "status": "True", "reason": f"Navarch{kind}", "message": message}
    return await hub.replace(CSRS, request | {"status": {"conditions": [condition]}}, "approval")


async def list_applications(hub: Client) -> list[JoinCsr]:
    """Oldest first. A request that is no valid application is left out: the hub denies it."""
    applications = []
    for request in await hub.list(CSRS):
        if APPLICANTS in (request["spec"].get("groups") or ()):
            with suppress(NavarchError):
                applications.append(JoinCsr.of(request))
    return sorted(applications, key=lambda each: each.created)


async def find_pending(hub: Client, name: str) -> JoinCsr:
    """By the cluster's name, or by the start of a registration id."""
    found = [
        each
        for each in await list_applications(hub)
        if name in (each.claims.name, each.request["metadata"]["name"])
        or (len(name) >= 8 and each.registration.id.startswith(name))
    ]
    pending = [each for each in found if each.state is JoinState.PENDING]
    if len(pending) > 1:
        ids = ", ".join(each.registration.id for each in pending)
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
