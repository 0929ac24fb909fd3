"""Checks the CSRs of applicants and agents, and makes a Cluster of each approved applicant."""

import asyncio
import base64

import structlog
from cryptography import x509
from cryptography.x509.oid import NameOID

from navarch.admin.install import install
from navarch.admin.join_requests import JoinCsr, check_asks_only_for, decide, verdict
from navarch.admin.membership import CLUSTERS, JoinRequest, cluster_manifest, refuse_clash
from navarch.admin.tokens import APPLICANTS, AUTO_APPROVED, rights
from navarch.api import marks
from navarch.api.kinds.clusters import AGENT_SYNC_MODE, REGISTRATION, TYPE_LABEL, Cluster
from navarch.api.model import load
from navarch.errors import NavarchError
from navarch.hub.cache.store import Store
from navarch.hub.controllers.base import Controller
from navarch.kube import ApiError, Client, Informer, KubeError, Name, WorkQueue
from navarch.link.identity import ADMITTED, AGENTS, CSRS, REFUSED, SIGNER, ClusterInfo, Registration
from navarch.member.identity import cluster_id
from navarch.objects.clock import format_time
from navarch.objects.identity import Obj, annotations_of
from navarch.objects.pointers import dig

log = structlog.get_logger()


class CsrController(Controller):
    """Approves or refuses the requests, and notes when certificates expire. Only the leader watches them."""

    runs_in_restore_mode = True

    def __init__(self, client: Client, hub_id: str, clusters: Store[Cluster]) -> None:
        self._client, self._hub_id, self._clusters = client, hub_id, clusters
        # One worker, so that two applicants cannot both pass the check for clashes.
        self._queue = WorkQueue[str]("requests", self._reconcile, workers=1)
        self._setup = WorkQueue[str]("agents' rights", self._grant_rights)
        self._annotations = WorkQueue[str]("agents' expiries", self._annotate_expiry, workers=1)
        self.queues = self._queue, self._setup, self._annotations
        self._expiries: dict[str, str] = {}
        """For each registration, the latest expiry of any certificate that was issued for it."""
        self._requests = Informer(client, CSRS, self._load, lambda name, *_: self._queue.add(name[1]))

    def subscribe(self) -> None:
        self._clusters.indexed.connect(self._cluster_changed)

    async def run(self) -> None:
        self._setup.add("install")
        await asyncio.gather(super().run(), self._requests.run())

    def _load(self, request: Obj) -> Obj | None:
        """Notes a certificate here, since the answer to our own write may be the first to have it."""
        if request["spec"].get("signerName") == SIGNER and (pem := dig(request, "status", "certificate")):
            certificate = x509.load_pem_x509_certificate(base64.b64decode(pem))
            for name in certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)[:1]:
                if registration := Registration.of_user(str(name.value)):
                    self._note_expiry(registration.id, format_time(certificate.not_valid_after_utc))
        return _if_open(request)

    def _note_expiry(self, registration: str, expiry: str) -> None:
        if expiry > self._expiries.get(registration, ""):
            self._expiries[registration] = expiry
            for cluster in self._clusters.values():
                if cluster.registration == registration:
                    self._annotations.add(cluster.name)

    def _cluster_changed(self, name: Name, old: Cluster | None, new: Cluster | None) -> None:
        if old is None and new and new.registration in self._expiries:
            self._annotations.add(name[1])

    async def _annotate_expiry(self, name: str) -> None:
        """Keeps the expiry on the Cluster, since the request that has it lasts only an hour."""
        if (cluster := self._clusters.get(("", name))) is None:
            return
        expiry, metadata = self._expiries.get(cluster.registration, ""), cluster.metadata
        if expiry > metadata.annotations.get(marks.AGENT_EXPIRY, ""):
            await self._clusters.patch(metadata, {"metadata": {"annotations": {marks.AGENT_EXPIRY: expiry}}})

    async def _grant_rights(self, _: str) -> None:
        for resource, manifest in rights():
            await install(self._client, resource, manifest)

    async def _reconcile(self, name: str) -> None:
        if (request := self._requests.get(("", name))) is None:
            return
        try:
            await (self._renew if AGENTS in request["spec"]["groups"] else self._admit)(request)
        except NavarchError as error:
            if isinstance(error, KubeError) and not (isinstance(error, ApiError) and error.code == 422):
                raise
            log.warning("refused a certificate request", request=name, cause=str(error))
            if verdict(request):
                await self._conclude(request, REFUSED, str(error))
            else:
                self._requests.absorb(await decide(self._client, request, approve=False, message=str(error)))

    async def _renew(self, request: Obj) -> None:
        registration = Registration.of_user(request["spec"]["username"])
        if registration is None or not any(
            cluster.registration == registration.id and not cluster.metadata.deletion_timestamp
            for cluster in self._clusters.values()
        ):
            raise NavarchError("the requester is not the agent of any cluster")
        check_asks_only_for(request, registration)
        self._requests.absorb(await decide(self._client, request, approve=True, message="a renewal"))

    async def _admit(self, request: Obj) -> None:
        join = JoinCsr.of(request)
        info, present = join.claims, self._clusters.get(("", join.claims.name))
        is_new = present is None or present.registration != join.registration.id
        if is_new:
            await self._validate(join)
        if not verdict(request):
            if AUTO_APPROVED not in request["spec"]["groups"]:
                log.info("a cluster asks to join", cluster=info.name, registration=join.registration.id)
                return
            request = await decide(self._client, request, approve=True, message="its token approves")
        if is_new:
            await self._clusters.save(load(Cluster, _manifest(info, join.registration)))
            log.info("a cluster has joined", cluster=info.name)
        await self._conclude(request, ADMITTED, self._hub_id)

    async def _validate(self, join: JoinCsr) -> None:
        info = join.claims
        if info.cluster_id == await cluster_id(self._client):
            raise NavarchError("that is the hub itself, which cannot be its own member")
        refuse_clash(info.name, info.cluster_id, list(self._clusters.values()), rejoining=False)
        await self._client.create(CLUSTERS, _manifest(info, join.registration), dry_run=True)

    async def _conclude(self, request: Obj, outcome: str, text: str) -> None:
        """Marks the request as handled. It outlives its approval, which must not undo an unjoin."""
        metadata = {"uid": request["metadata"]["uid"], "annotations": {outcome: text}}
        name = request["metadata"]["name"]
        self._requests.absorb(await self._client.patch(CSRS, name, "", {"metadata": metadata}))


def _if_open(request: Obj) -> Obj | None:
    """The request, if it is Navarch's and still needs something done."""
    groups = request["spec"].get("groups") or ()
    if AGENTS in groups:
        return None if verdict(request) else request
    concluded = verdict(request) == "Denied" or (
        verdict(request) and annotations_of(request).keys() & {ADMITTED, REFUSED}
    )
    return request if APPLICANTS in groups and not concluded else None


def _manifest(info: ClusterInfo, registration: Registration) -> Obj:
    request = JoinRequest(
        name=info.name,
        labels=info.labels | {TYPE_LABEL: info.type},
        provider=info.provider,
        region=info.region,
        zones=info.zones,
    )
    manifest = cluster_manifest(request, {"id": info.cluster_id, "syncMode": info.sync_mode})
    manifest["metadata"]["annotations"] = {REGISTRATION: registration.id, AGENT_SYNC_MODE: info.sync_mode}
    return manifest
