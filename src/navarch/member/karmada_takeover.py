"""Recognizes the copies that Karmada left on a member, and refuses them while it can still write there."""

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
    """Whether Karmada manages the object. Navarch writes `karmada.io/managed` too, but has no Works."""
    labels = labels_of(obj)
    has_work = marks.WORK_ID in labels or marks.WORK_NAME in annotations_of(obj)
    return has_work and labels.get(marks.MANAGED) == "true"


def karmadas_managers(obj: Obj) -> set[str]:
    """Karmada's field managers. They are named after its programs, so are found by the marks they wrote."""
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
    subjects = role_binding.get("subjects") or ()
    accounts = (subject for subject in subjects if subject["kind"] == "ServiceAccount")
    return any(
        _AGENT in subject["name"]
        or (subject.get("namespace") == marks.CLUSTER_NAMESPACE and subject["name"] != _IMPERSONATOR)
        for subject in accounts
    )


class KarmadaAccess:
    """Checks whether Karmada still has its rights on one member. Many copies share one list call."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._listing = asyncio.Lock()
        self._role_bindings: list[str] = []
        self._listed_at = -math.inf

    async def role_bindings(self) -> list[str]:
        """Karmada's ClusterRoleBindings. An empty result is always from a list that began after the call."""
        asked_at = time.monotonic()
        async with self._listing:
            if self._listed_at < asked_at - (_FRESH_SECONDS if self._role_bindings else 0):
                began = time.monotonic()
                found = filter(admits_karmada, await self._client.list(CLUSTER_ROLE_BINDINGS))
                self._role_bindings = sorted(binding["metadata"]["name"] for binding in found)
                self._listed_at = began
        return self._role_bindings

    async def check_revoked(self) -> None:
        if names := await self.role_bindings():
            raise ForeignOwnerError(
                f"{KARMADAS}, which can still write to this member; delete the "
                f"ClusterRoleBinding {', '.join(names)} there, and the object is adopted"
            )
