"""Taking over the copies that Karmada left on a member, and never while it can still write to them."""

import asyncio
import math
import time

from navarch.api import marks
from navarch.api.delivery import KARMADAS
from navarch.kube import Client
from navarch.kube.resources import CLUSTER_ROLE_BINDINGS
from navarch.member.failures import ForeignOwnerError
from navarch.objects.identity import Obj, annotations_of, labels_of, managed_fields
from navarch.objects.pointers import dig

_FRESH_SECONDS = 2.0
_IMPERSONATOR, _AGENT = "karmada-impersonator", "karmada-agent"


def is_karmadas(obj: Obj) -> bool:
    """Navarch writes `karmada.io/managed` too, but only Karmada has Works."""
    labels = labels_of(obj)
    has_work = marks.WORK_ID in labels or marks.WORK_NAME in annotations_of(obj)
    return has_work and labels.get(marks.MANAGED) == "true"


def karmadas_managers(obj: Obj) -> set[str]:
    """They are named after its programs, so they are known by the marks that they wrote."""
    return {
        entry.get("manager", "")
        for entry in managed_fields(obj)
        for part in ("f:labels", "f:annotations")
        if any(
            key.removeprefix("f:") in marks.KARMADA_ONLY
            for key in dig(entry, "fieldsV1", "f:metadata", part) or ()
        )
    }


def admits_karmada(role_binding: Obj) -> bool:
    """Whether a ClusterRoleBinding is for the account of Karmada's control plane, or of its agent."""
    accounts = (each for each in role_binding.get("subjects") or () if each["kind"] == "ServiceAccount")
    return any(
        _AGENT in each["name"]
        or (each.get("namespace") == marks.CLUSTER_NAMESPACE and each["name"] != _IMPERSONATOR)
        for each in accounts
    )


class KarmadaAccess:
    """Whether Karmada still has its rights on one member. Many copies share one look."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._looking = asyncio.Lock()
        self._role_bindings: list[str] = []
        self._looked_at = -math.inf

    async def role_bindings(self) -> list[str]:
        """That there are none is only ever said from a look that began after the question."""
        asked_at = time.monotonic()
        async with self._looking:
            if self._looked_at < asked_at - (_FRESH_SECONDS if self._role_bindings else 0):
                began = time.monotonic()
                found = filter(admits_karmada, await self._client.list(CLUSTER_ROLE_BINDINGS))
                self._role_bindings = sorted(each["metadata"]["name"] for each in found)
                self._looked_at = began
        return self._role_bindings

    async def check_revoked(self) -> None:
        if names := await self.role_bindings():
            raise ForeignOwnerError(
                f"{KARMADAS}, which can still write to this member; delete the "
                f"ClusterRoleBinding {', '.join(names)} there, and the object is adopted"
            )
