"""Notes on each Cluster when its agent's certificate expires. The request that says so lasts only an hour."""

import asyncio
import base64

from cryptography import x509
from cryptography.x509.oid import NameOID

from navarch.api import marks
from navarch.api.kinds.clusters import Cluster
from navarch.hub.state.hub_state import HubState
from navarch.kube import Informer, Name, WorkQueue
from navarch.link.identity import CSRS, SIGNER, Registration
from navarch.objects.clock import format_time
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig

_Issued = tuple[str, str]
"""A registration, and when its certificate expires."""


class AgentExpiryController:
    def __init__(self, state: HubState) -> None:
        self._clusters = state.fleet.store
        self._latest: dict[str, str] = {}
        self._queue = WorkQueue[str]("agents' expiries", self._note, workers=1)
        self._requests = Informer(
            state.client, CSRS, _issued, self._request_changed, fields=f"spec.signerName={SIGNER}"
        )
        self._clusters.indexed.connect(self._cluster_changed)

    async def run(self) -> None:
        await asyncio.gather(self._requests.run(), self._queue.run())

    def _request_changed(self, _: Name, __: _Issued | None, new: _Issued | None) -> None:
        if new and new[1] > self._latest.get(new[0], ""):
            self._latest[new[0]] = new[1]
            for cluster in self._clusters.values():
                if cluster.registration == new[0]:
                    self._queue.add(cluster.name)

    def _cluster_changed(self, name: Name, old: Cluster | None, new: Cluster | None) -> None:
        if old is None and new and new.registration in self._latest:
            self._queue.add(name[1])

    async def _note(self, name: str) -> None:
        if (cluster := self._clusters.get(("", name))) is None:
            return
        expiry, metadata = self._latest.get(cluster.registration, ""), cluster.metadata
        if expiry > metadata.annotations.get(marks.AGENT_EXPIRY, ""):
            change = {"metadata": {"annotations": {marks.AGENT_EXPIRY: expiry}}}
            await self._clusters.patch(("", name), metadata.resource_version, change)


def _issued(request: Obj) -> _Issued | None:
    if not (pem := dig(request, "status", "certificate")):
        return None
    certificate = x509.load_pem_x509_certificate(base64.b64decode(pem))
    names = certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    registration = Registration.of_user(str(names[0].value)) if names else None
    return (registration.id, format_time(certificate.not_valid_after_utc)) if registration else None
