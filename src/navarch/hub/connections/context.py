"""The parts of the hub that a session with one member works with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from navarch.admin.restore import RestoreWatch
from navarch.api.delivery import Report
from navarch.hub.cache.bindings import Bindings
from navarch.hub.state.dispatcher import Dispatcher
from navarch.hub.state.epochs import Epochs
from navarch.hub.state.member_clients import MemberClients
from navarch.interpreters.registry import Interpreters
from navarch.kube import Client, Connection
from navarch.member.epochs.guard import EpochGuard
from navarch.member.ownership import manager_name
from navarch.member.syncer import Syncer


@dataclass(frozen=True)
class SessionContext:
    """Shared by Push sessions and agents' links."""

    client: Client
    hub_id: str
    interpreters: Interpreters
    bindings: Bindings
    dispatch: Dispatcher
    member_clients: MemberClients
    epochs: Epochs
    restore: RestoreWatch

    def member_client(self, connection: Connection) -> Client:
        return Client(connection, manager=manager_name(self.hub_id))

    def reporter(self, cluster: str) -> Callable[[Report], None]:
        return partial(self.dispatch.receive, cluster)

    def syncer(self, cluster: str, member: Client, guard: EpochGuard) -> Syncer:
        return Syncer(member, self.hub_id, self.interpreters, self.reporter(cluster), guard)
