"""Gets the agent's certificate from the hub with a bootstrap token, stores it, and renews it."""

import asyncio
import base64
import secrets
from dataclasses import replace as replace_connection
from datetime import datetime, timedelta

import msgspec
import structlog
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from msgspec.structs import replace

from navarch.agent.options import AgentOptions
from navarch.agent.secrets import SecretStore
from navarch.errors import NavarchError
from navarch.kube import ApiError, Client, ConflictError, Connection
from navarch.kube.resources import CONFIG_MAPS
from navarch.kube.runtime.retry import REFUSALS, ErrorLog, retry_until_available
from navarch.link import identity
from navarch.link.identity import CSRS, SIGNER, USAGES, ClusterInfo, Registration
from navarch.objects.clock import utc_now
from navarch.objects.identity import Obj, annotations_of
from navarch.objects.pointers import dig

_SECRET, _KEY = "credentials", "passport"
_POLL_SECONDS = 0.25
_RENEWAL_CHECK_SECONDS, _SECRET_CHECK_SECONDS = 60.0, 3.0
log = structlog.get_logger()


class AgentCredentials(msgspec.Struct, frozen=True, kw_only=True):
    """An agent's identity. It has no certificate until it is approved."""

    registration: str
    cluster: ClusterInfo = msgspec.field(name="claims")
    token_id: str
    ca: str
    key: str
    certificate: str = ""
    hub_id: str = ""

    def __repr__(self) -> str:
        return f"<credentials {self.registration}>"

    @property
    def validity(self) -> tuple[datetime, datetime]:
        certificate = x509.load_pem_x509_certificate(self.certificate.encode())
        return certificate.not_valid_before_utc, certificate.not_valid_after_utc


class Enrolment:
    """Manages the agent's credentials, which its replicas share through a Secret."""

    def __init__(self, options: AgentOptions, secret_store: SecretStore) -> None:
        self._options, self._secrets = options, secret_store
        self._last: AgentCredentials | None = None
        """As last read or written."""

    @property
    def expires(self) -> datetime | None:
        return self._last.validity[1] if self._last and self._last.certificate else None

    def connection(self, credentials: AgentCredentials) -> Connection:
        return Connection(
            server=self._options.hub,
            proxy=self._options.proxy,
            ca=credentials.ca.encode(),
            certificate=credentials.certificate.encode(),
            key=credentials.key.encode(),
        )

    async def stored(self) -> AgentCredentials | None:
        return await retry_until_available(self._secrets.member, self._read) or self._last

    async def store(self, credentials: AgentCredentials) -> None:
        await retry_until_available(self._secrets.member, lambda: self._write(credentials))

    async def keep_stored(self) -> None:
        """Restores a deleted namespace or Secret. Standbys do too: without the namespace, none can lead."""
        errors = ErrorLog("cannot keep the credentials stored")
        while True:
            await asyncio.sleep(_SECRET_CHECK_SECONDS)
            try:
                if await self._read() is None:
                    await self._secrets.prepare()
                    if self._last and self._last.certificate:
                        await self._write(self._last)
            except NavarchError as error:
                errors.warn(error)

    async def _read(self) -> AgentCredentials | None:
        if not (contents := await self._secrets.read(_SECRET)):
            return None
        try:
            self._last = msgspec.json.decode(contents.get(_KEY, b""), type=AgentCredentials)
        except msgspec.DecodeError:
            where = self._secrets.locate(_SECRET)
            raise NavarchError(f"the Secret {where} is damaged; delete it, and join again") from None
        return self._last

    async def _write(self, credentials: AgentCredentials) -> None:
        await self._secrets.write(_SECRET, {_KEY: msgspec.json.encode(credentials)})
        self._last = credentials

    async def join(self, cluster_id: str, earlier: AgentCredentials | None) -> AgentCredentials:
        """Asks to join, and returns once approved. A request from before a restart is taken up again."""
        options = self._options
        if not options.token:
            raise NavarchError(
                options.token_error
                or "this cluster has not joined yet, and needs a token: see `navarch token create`"
            )
        credentials = await self._pending_credentials(cluster_id, earlier)
        with_token = replace_connection(self.connection(credentials), token=options.token, key=b"")
        request = _request(credentials, Registration(credentials.registration).request_name)
        request["metadata"]["annotations"] = {identity.CLAIMS: credentials.cluster.text}
        async with Client(with_token) as hub:
            await _check_token(hub, request)
            if credentials != earlier:
                await self.store(credentials)
            name = credentials.cluster.name
            log.info(
                f"waiting for approval: run `navarch approve {name}`", registration=credentials.registration
            )
            try:
                issued = await _issued(hub, request, identity.ADMITTED)
            except ApiError as error:
                if error.code != 401:
                    raise
                raise NavarchError("the token expired during the wait; start again with a new one") from None
            except NavarchError:
                await self._secrets.delete(_SECRET)
                raise
        hub_id = annotations_of(issued)[identity.ADMITTED]
        await self.store(credentials := replace(credentials, certificate=_certificate(issued), hub_id=hub_id))
        log.info("joined", cluster=name, hub_id=hub_id)
        return credentials

    async def keep_renewed(self, hub: Client, credentials: AgentCredentials) -> None:
        """Renews the certificate, with a new key each time. The link uses it when it next connects."""
        while True:
            issued, expires = credentials.validity
            margin = self._options.renew_before
            if utc_now() >= expires - (timedelta(seconds=margin) if margin else (expires - issued) / 3):
                try:
                    credentials = await self._renewed(hub, credentials)
                except NavarchError as error:
                    log.warning("cannot renew the certificate", error=str(error), expires=str(expires))
            await asyncio.sleep(_RENEWAL_CHECK_SECONDS)

    async def _renewed(self, hub: Client, credentials: AgentCredentials) -> AgentCredentials:
        credentials = replace(credentials, key=_pem(ec.generate_private_key(ec.SECP256R1())))
        name = f"{Registration(credentials.registration).request_name}-{secrets.token_hex(8)}"
        issued = await _issued(hub, _request(credentials, name))
        credentials = replace(credentials, certificate=_certificate(issued))
        await self.store(credentials)
        hub.transport.use(self.connection(credentials))
        log.info("renewed the certificate", expires=str(credentials.validity[1]))
        return credentials

    async def _pending_credentials(
        self, cluster_id: str, earlier: AgentCredentials | None
    ) -> AgentCredentials:
        options = self._options
        cluster = replace(options.claims, cluster_id=cluster_id)
        if not options.named:
            name = earlier.cluster.name if earlier else f"{cluster.name}-{secrets.token_hex(3)}"
            cluster = replace(cluster, name=name)
        if earlier and not earlier.certificate and earlier.cluster == cluster:
            return replace(earlier, token_id=options.token_id)
        key, ca = ec.generate_private_key(ec.SECP256R1()), await _pinned_ca(options)
        registration = Registration.of(key.public_key(), cluster.text).id
        return AgentCredentials(
            registration=registration, cluster=cluster, token_id=options.token_id, ca=ca, key=_pem(key)
        )


async def _pinned_ca(options: AgentOptions) -> str:
    """The hub's CA, if it has the pinned hash. No credential is sent over this unverified connection."""
    offered = [options.ca]
    if not options.ca:
        async with Client(Connection(server=options.hub, proxy=options.proxy, insecure=True)) as anonymous:
            try:
                found = await retry_until_available(
                    anonymous, lambda: anonymous.get(CONFIG_MAPS, identity.CA_NAME, identity.CA_NAMESPACE)
                )
            except ApiError as error:
                raise NavarchError(
                    f"cannot fetch the CA of {options.hub} anonymously (HTTP {error.code}); "
                    "if it is a Navarch hub, pass --ca-file"
                ) from None
        offered = [str(bundle).encode() for bundle in (dig(found, "data") or {}).values()]
    for bundle in offered:
        if identity.ca_hash(bundle) == options.ca_hash:
            return identity.only_certificates(bundle).decode()
    raise NavarchError(
        f"the CA of {options.hub} does not match --ca-hash, so the token was not sent; "
        "this may not be the hub that it was made for"
    )


async def _check_token(hub: Client, request: Obj) -> None:
    try:
        await retry_until_available(hub, lambda: hub.get(CSRS, request["metadata"]["name"]))
    except ApiError as error:
        if error.code not in REFUSALS:
            raise
        raise NavarchError(
            "the hub refused the token: it is wrong or has expired; see `navarch token create`"
        ) from None


async def _issued(hub: Client, request: Obj, *annotations: str) -> Obj:
    """The request, once it has a certificate and these annotations. It is made again if it lapses."""

    async def get_or_create() -> Obj:
        try:
            return await hub.get(CSRS, request["metadata"]["name"]) or await hub.create(CSRS, request)
        except ConflictError:
            return request

    while True:
        found = await retry_until_available(hub, get_or_create)
        conditions = dig(found, "status", "conditions") or ()
        refusals = (entry.get("message", "") for entry in conditions if entry["type"] in ("Denied", "Failed"))
        if (refusal := next(refusals, annotations_of(found).get(identity.REFUSED))) is not None:
            raise NavarchError(f"the hub denied the request: {refusal or 'no reason was given'}")
        if dig(found, "status", "certificate") and annotations_of(found).keys() >= set(annotations):
            return found
        created = dig(found, "metadata", "creationTimestamp")
        is_new = not created or utc_now() - datetime.fromisoformat(created) < timedelta(seconds=10)
        await asyncio.sleep(_POLL_SECONDS if is_new else _POLL_SECONDS * 8)


def _request(credentials: AgentCredentials, name: str) -> Obj:
    key = serialization.load_pem_private_key(credentials.key.encode(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    builder = x509.CertificateSigningRequestBuilder(Registration(credentials.registration).subject)
    pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    spec = {"request": base64.b64encode(pem).decode(), "signerName": SIGNER, "usages": USAGES}
    return CSRS.manifest({"name": name}, spec=spec)


def _certificate(issued: Obj) -> str:
    return base64.b64decode(issued["status"]["certificate"]).decode()


def _pem(key: ec.EllipticCurvePrivateKey) -> str:
    encoding, layout = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(encoding, layout, serialization.NoEncryption()).decode()
