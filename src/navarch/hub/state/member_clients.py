"""How to call each member, whether directly or through its agent's tunnel."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from navarch.kube import Client
from navarch.kube.runtime.signals import Signal


@dataclass(frozen=True, kw_only=True)
class MemberClient:
    """The two clients for one member."""

    client: Client
    """Has the hub's own, full rights on the member."""
    impersonator: Client | None
    """For requests that carry Impersonate headers. None if the hub has no such account there."""


class MemberClients(dict[str, MemberClient]):
    """The clients by cluster name. A cluster that has no session at present is missing."""

    def __init__(self) -> None:
        super().__init__()
        self.changed = Signal[[str]]()
        self.cleaners: list[Callable[[str], bool]] = []
        """Tests of whether a leaving member still has something to be removed. It stays while one holds."""

    @contextmanager
    def opened(self, cluster: str, clients: MemberClient) -> Iterator[None]:
        self[cluster] = clients
        self.changed(cluster)
        try:
            yield
        finally:
            if self.get(cluster) is clients:
                del self[cluster]
                self.changed(cluster)
