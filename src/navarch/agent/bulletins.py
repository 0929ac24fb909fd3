"""What the agent tells the hub unasked: its cluster's status, and the credentials that it is to report."""

import asyncio

import structlog

from navarch.agent.options import AgentOptions
from navarch.api.clusters import ClusterStatus
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.link.channel import Channel
from navarch.link.messages import Credentials, Status, stamp
from navarch.member.accounts import keep_accounts

_ACCOUNTS_CHECK = 5.0
log = structlog.get_logger()


class Bulletins:
    def __init__(self, options: AgentOptions) -> None:
        self._options = options
        self._latest: dict[type, Status | Credentials] = {}
        self._channel: Channel | None = None
        self._status = ClusterStatus()

    def connect(self, channel: Channel, known: tuple[bytes, ...]) -> None:
        self._channel = channel
        for message in self._latest.values():
            if stamp(message) not in known:
                channel.send(message)

    def disconnect(self) -> None:
        self._channel = None

    def surveyed(self, status: ClusterStatus) -> None:
        """Capacity changes with every pod, and waits its turn. Readiness and kinds do not."""
        before, self._status = self._status, status
        if (status.conditions, status.api_enablements) != (before.conditions, before.api_enablements):
            self._post(Status(status))

    async def report_capacity(self) -> None:
        while True:
            await asyncio.sleep(self._options.status_frequency)
            if self._status.conditions:
                self._post(Status(self._status))

    async def report_credentials(self, member: Client, hub_id: str) -> None:
        worker, impersonator = self._options.report_credentials, self._options.report_impersonator
        complaint = ""
        while True:
            try:
                tokens = await keep_accounts(member, hub_id, worker=worker, impersonator=impersonator)
            except NavarchError as error:
                if str(error) != complaint:
                    log.warning("cannot keep the reported accounts", error=(complaint := str(error)))
            else:
                if not any(tokens):
                    self._post(Credentials())
                    return
                connection = member.transport.connection
                self._post(
                    Credentials(*tokens, connection.ca, self._options.api_endpoint or connection.server)
                )
            await asyncio.sleep(_ACCOUNTS_CHECK)

    def _post(self, message: Status | Credentials) -> None:
        if self._latest.get(type(message)) != message:
            self._latest[type(message)] = message
            if self._channel:
                self._channel.send(message)
