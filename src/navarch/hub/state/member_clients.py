"""How to call each member, whether directly or through its agent's tunnel."""

from dataclasses import dataclass

from navarch.kube import Client
from navarch.kube.runtime.signals import Signal


@dataclass(frozen=True, kw_only=True)
class MemberClient:
    client: Client
    """Has the hub's own, full rights on the member."""
    impersonator: Client | None
    """For requests that carry Impersonate headers. None if the hub has no such account there."""


class MemberClients(dict[str, MemberClient]):
    """By cluster name. A cluster that has no session at present is missing."""

    def __init__(self) -> None:
        super().__init__()
        self.changed = Signal[[str]]()

    def open(self, cluster: str, reach: MemberClient) -> None:
        self[cluster] = reach
        self.changed(cluster)

    def close(self, cluster: str, reach: MemberClient) -> None:
        if self.get(cluster) is reach:
            del self[cluster]
            self.changed(cluster)
