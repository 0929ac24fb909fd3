"""Sends the hub the cluster's status, and the credentials that `--report-secrets` names."""

import asyncio
import math

from msgspec.structs import replace

from navarch.agent.options import AgentOptions
from navarch.api.conditions import CLUSTER_READY, condition, find_condition
from navarch.api.kinds.clusters import ClusterStatus
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.kube.runtime.retry import ErrorLog
from navarch.link.channel import Channel
from navarch.link.messages import Credentials, Status, fingerprint
from navarch.member.accounts import keep_agent_accounts
from navarch.member.identity import check_cluster

_ACCOUNTS_CHECK_SECONDS, _LEASE_CHECK_SECONDS = 5.0, 0.5


class StatusReporter:
    """Keeps the latest Status and Credentials, and sends each when it changes or the hub lacks it."""

    def __init__(self, options: AgentOptions, leading: asyncio.Event) -> None:
        self._options, self._leading = options, leading
        self._latest: dict[type, Status | Credentials] = {}
        self._channel: Channel | None = None
        self._probed = self._status = ClusterStatus()

    @property
    def connected(self) -> bool:
        return self._channel is not None

    def connect(self, channel: Channel, known: tuple[bytes, ...]) -> None:
        self._channel = channel
        for message in self._latest.values():
            if fingerprint(message) not in known:
                channel.send(message)

    def disconnect(self) -> None:
        self._channel = None

    def probed(self, status: ClusterStatus) -> None:
        """Takes a new status. Readiness and kinds go at once; capacity changes with every pod, and waits."""
        self._probed, ready = status, find_condition(status.conditions, "Ready")
        if ready and ready.status == "True" and not self._leading.is_set():
            lease = f"{self._options.namespace}/{self._options.prefix}"
            cause = f"its agent writes nothing, since it cannot renew the Lease {lease}; its log says why"
            status = ClusterStatus(conditions=(condition(CLUSTER_READY, False, "ClusterNotReady", cause),))
        if room := status.room:
            lag = room.lag_seconds + math.ceil(self._options.status_frequency)
            status = replace(status, room=replace(room, lag_seconds=lag))
        before, self._status = self._status, status
        if (status.conditions, status.api_enablements) != (before.conditions, before.api_enablements):
            self._post(Status(status))

    async def report_lease(self) -> None:
        while True:
            await asyncio.sleep(_LEASE_CHECK_SECONDS)
            self.probed(self._probed)

    async def report_capacity(self) -> None:
        while True:
            await asyncio.sleep(self._options.status_frequency)
            if self._status.conditions:
                self._post(Status(self._status))

    async def report_credentials(self, member: Client, hub_id: str, cluster_id: str) -> None:
        worker, impersonator = self._options.report_credentials, self._options.report_impersonator
        errors = ErrorLog("cannot keep the reported accounts")
        while True:
            try:
                await check_cluster(member, cluster_id)
                tokens = await keep_agent_accounts(member, hub_id, worker=worker, impersonator=impersonator)
            except NavarchError as error:
                errors.warn(error)
            else:
                if not any(tokens):
                    self._post(Credentials())
                    return
                connection = member.transport.connection
                endpoint = self._options.api_endpoint or connection.server
                self._post(Credentials(*tokens, connection.ca, endpoint))
            await asyncio.sleep(_ACCOUNTS_CHECK_SECONDS)

    def _post(self, message: Status | Credentials) -> None:
        if self._latest.get(type(message)) != message:
            self._latest[type(message)] = message
            if self._channel:
                self._channel.send(message)
