"""Vets the certificate requests of applicants and agents, and makes a Cluster of each approved applicant."""

import asyncio

import structlog

from navarch.admin.install import install
from navarch.admin.join_requests import JoinCsr, check_asks_only_for, decide, verdict
from navarch.admin.membership import CLUSTERS, JoinRequest, cluster_manifest, refuse_clash
from navarch.admin.tokens import APPLICANTS, AUTO_APPROVED, rights
from navarch.api.kinds.clusters import AGENT_SYNC_MODE, REGISTRATION, TYPE_LABEL, Cluster
from navarch.api.model import load
from navarch.errors import NavarchError
from navarch.hub.state.hub_state import HubState
from navarch.kube import ApiError, Informer, KubeError, WorkQueue
from navarch.link.identity import ADMITTED, AGENTS, CSRS, REFUSED, ClusterInfo, Registration
from navarch.member.identity import cluster_id
from navarch.objects.identity import Obj, annotations_of

log = structlog.get_logger()


class CsrController:
    def __init__(self, state: HubState) -> None:
        self._state, self._client, self._clusters = state, state.client, state.fleet.store
        # One worker, so that two applicants cannot both pass the check for clashes.
        self._queue = WorkQueue[str]("requests", self._reconcile, workers=1)
        self._requests = Informer(state.client, CSRS, _if_open, lambda name, *_: self._queue.add(name[1]))
        self._setup = WorkQueue[str]("agents' rights", self._grant_rights)

    async def run(self) -> None:
        self._setup.add("install")
        await asyncio.gather(self._setup.run(), self._requests.run(), self._queue.run())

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
            each.registration == registration.id and not each.metadata.deletion_timestamp
            for each in self._clusters.values()
        ):
            raise NavarchError("the requester is not the agent of any cluster")
        check_asks_only_for(request, registration)
        self._requests.absorb(await decide(self._client, request, approve=True, message="a renewal"))

    async def _admit(self, request: Obj) -> None:
        application = JoinCsr.of(request)
        claims, present = application.claims, self._clusters.get(("", application.claims.name))
        is_new = present is None or present.registration != application.registration.id
        if is_new:
            await self._vet(application)
        if not verdict(request):
            if AUTO_APPROVED not in request["spec"]["groups"]:
                log.info(
                    "a cluster asks to join", cluster=claims.name, registration=application.registration.id
                )
                return
            request = await decide(self._client, request, approve=True, message="its token approves")
        if is_new:
            await self._clusters.save(load(Cluster, _manifest(claims, application.registration)))
            log.info("a cluster has joined", cluster=claims.name)
        await self._conclude(request, ADMITTED, self._state.hub_id)

    async def _vet(self, application: JoinCsr) -> None:
        claims = application.claims
        if claims.cluster_id == await cluster_id(self._client):
            raise NavarchError("that is the hub itself, which cannot be its own member")
        refuse_clash(claims.name, claims.cluster_id, list(self._clusters.values()), rejoining=False)
        await self._client.create(CLUSTERS, _manifest(claims, application.registration), dry_run=True)

    async def _conclude(self, request: Obj, outcome: str, text: str) -> None:
        """An approval is used once. The request outlives it, and must not undo an unjoin."""
        metadata = {"uid": request["metadata"]["uid"], "annotations": {outcome: text}}
        name = request["metadata"]["name"]
        self._requests.absorb(await self._client.patch(CSRS, name, "", {"metadata": metadata}))


def _if_open(request: Obj) -> Obj | None:
    """Only what is Navarch's, and still needs something done, is kept."""
    groups = request["spec"].get("groups") or ()
    if AGENTS in groups:
        return None if verdict(request) else request
    concluded = verdict(request) == "Denied" or (
        verdict(request) and annotations_of(request).keys() & {ADMITTED, REFUSED}
    )
    return request if APPLICANTS in groups and not concluded else None


def _manifest(claims: ClusterInfo, registration: Registration) -> Obj:
    request = JoinRequest(
        name=claims.name,
        labels=claims.labels | {TYPE_LABEL: claims.type},
        provider=claims.provider,
        region=claims.region,
        zones=claims.zones,
    )
    manifest = cluster_manifest(request, {"id": claims.cluster_id, "syncMode": claims.sync_mode})
    manifest["metadata"]["annotations"] = {REGISTRATION: registration.id, AGENT_SYNC_MODE: claims.sync_mode}
    return manifest
