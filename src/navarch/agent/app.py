"""Assembles the agent and runs it."""

import asyncio
import contextlib
from collections.abc import Iterable
from dataclasses import dataclass

import structlog
from msgspec.structs import replace
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from navarch.agent.checkpoint import Checkpoint
from navarch.agent.enrolment import AgentCredentials, Enrolment
from navarch.agent.intents import IntentManager
from navarch.agent.options import AgentOptions
from navarch.agent.secrets import SecretStore
from navarch.agent.status import StatusReporter
from navarch.agent.uplink import UnjoinedError, Uplink
from navarch.errors import NavarchError
from navarch.interpreters.registry import Interpreters
from navarch.kube import Client, Connection, KubeError
from navarch.kube.runtime.lease import Lease
from navarch.kube.runtime.probes import ProbeState, serve_probes
from navarch.kube.runtime.retry import retry_until_available
from navarch.link.identity import is_unregistered, link_path
from navarch.link.messages import Hello
from navarch.member.accounts import keep_agent_accounts
from navarch.member.identity import check_cluster, cluster_id
from navarch.member.ownership import manager_name
from navarch.member.prober import ClusterProber
from navarch.objects.clock import utc_now

_LAST_SAVE_TIMEOUT_SECONDS = 3.0
log = structlog.get_logger()


async def run_agent(connection: Connection, options: AgentOptions) -> None:
    if connection.server == options.hub:
        raise NavarchError("the kubeconfig leads to the hub; pass the member's with --cluster-kubeconfig")
    probe_state = ProbeState()
    async with (
        Client(connection, manager="navarch-agent") as client,
        serve_probes(options.probe_listen, probe_state),
    ):
        identity = await retry_until_available(client, lambda: cluster_id(client))
        secret_store = SecretStore(client, identity, options.namespace, options.prefix)
        await retry_until_available(client, secret_store.prepare)
        lease = Lease(client, options.namespace, options.prefix)
        enrolment = Enrolment(options, secret_store)
        probe_state.registry.register(gauges := AgentGauges(lease.held, enrolment))
        agent = _Agent(connection, options, identity, secret_store, enrolment, lease.held, gauges)
        await agent.refuse_second_name()
        # Not tied to the link: an agent must be upgradable before its approval, and while the hub is away.
        probe_state.ready = True
        keeping = asyncio.create_task(enrolment.keep_stored())
        try:
            await lease.lead(agent.run, keep_running=True)
        finally:
            keeping.cancel()


@dataclass(eq=False)
class AgentGauges(Collector):
    """Reports the agent's leadership, link, queue and certificate. It costs nothing between scrapes."""

    leading: asyncio.Event
    enrolment: Enrolment
    uplink: Uplink | None = None
    """Only a leader that has joined has one."""

    def collect(self) -> Iterable[Metric]:
        linked = self.uplink is not None and self.uplink.status_reporter.connected
        backlog = self.uplink.intent_manager.syncer.backlog if self.uplink else 0
        yield GaugeMetricFamily(
            "navarch_agent_leader", "Whether this agent replica leads.", self.leading.is_set()
        )
        yield GaugeMetricFamily("navarch_agent_link_up", "Whether the agent has a link to the hub.", linked)
        yield GaugeMetricFamily("navarch_agent_queue_depth", "Copies that wait for a worker.", backlog)
        if expires := self.enrolment.expires:
            yield GaugeMetricFamily(
                "navarch_agent_certificate_expiry_timestamp_seconds",
                "When the agent's certificate expires, once it has one.",
                expires.timestamp(),
            )


@dataclass(frozen=True)
class _Agent:
    member: Connection
    options: AgentOptions
    cluster_id: str
    secret_store: SecretStore
    enrolment: Enrolment
    leading: asyncio.Event
    gauges: AgentGauges

    async def refuse_second_name(self) -> None:
        """Refuses a new name for a joined cluster, before the election would hide that as a standby."""
        credentials = await self.enrolment.stored()
        if credentials is None or not credentials.certificate or not self._is_renamed(credentials):
            return
        async with Client(self.enrolment.connection(credentials)) as hub:
            try:
                await retry_until_available(hub, lambda: hub.read(link_path(credentials.cluster.name)))
            except KubeError as error:
                if is_unregistered(error) or credentials.validity[1] < utc_now():
                    return
        raise NavarchError(f"this cluster has already joined, as {credentials.cluster.name}")

    async def run(self) -> None:
        """Joins if need be, and serves. After an unjoin, only a new token or name joins again."""
        credentials = await self.enrolment.stored()
        if credentials and credentials.certificate:
            has_new_token = self.options.token_id not in ("", credentials.token_id)
            may_rejoin = has_new_token or self._is_renamed(credentials)
            if not (may_rejoin and credentials.validity[1] < utc_now()):
                was_up = await self._serve(credentials)
                if was_up or not may_rejoin:
                    raise await self._record_unjoin(credentials)
        await retry_until_available(self.secret_store.member, (await self._load_checkpoint()).clear)
        credentials = await self.enrolment.join(self.cluster_id, credentials)
        await self._serve(credentials)
        raise await self._record_unjoin(credentials)

    async def _serve(self, credentials: AgentCredentials) -> bool:
        """Serves until the cluster is unjoined. Returns whether there was a link before that."""
        self._warn_of_changed_flags(credentials)
        checkpoint = await self._load_checkpoint()
        hub_id, joined_id = credentials.hub_id, credentials.cluster.cluster_id
        async with (
            Client(self.member, manager=manager_name(hub_id)) as member,
            Client(self.enrolment.connection(credentials)) as hub,
        ):
            with contextlib.closing(Interpreters()) as interpreters:
                manager = IntentManager(member, hub_id, joined_id, interpreters, checkpoint, self.leading)
                uplink = Uplink(
                    hub=hub,
                    member=member,
                    credentials=credentials,
                    hello=Hello(
                        self.cluster_id,
                        self.options.claims.sync_mode,
                        epochs=True,
                        charts=True,
                        webhooks=True,
                    ),
                    intent_manager=manager,
                    status_reporter=StatusReporter(self.options, self.leading),
                    leading=self.leading,
                )
                await self._work(uplink, checkpoint)
            await retry_until_available(member, lambda: check_cluster(member, self.cluster_id))
            await retry_until_available(member, checkpoint.clear)
            await retry_until_available(
                member, lambda: keep_agent_accounts(member, hub_id, worker=False, impersonator=False)
            )
        return uplink.was_up

    async def _work(self, uplink: Uplink, checkpoint: Checkpoint) -> None:
        credentials, member, syncer = uplink.credentials, uplink.member, uplink.intent_manager.syncer
        reporter = uplink.status_reporter
        prober = ClusterProber(member, credentials.cluster.cluster_id, syncer, reporter.probed)
        self.gauges.uplink = uplink
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(syncer.run())
                tasks.create_task(prober.run())
                tasks.create_task(checkpoint.run(lambda: syncer.backlog > 0))
                tasks.create_task(reporter.report_capacity())
                tasks.create_task(reporter.report_lease())
                tasks.create_task(reporter.report_credentials(member, credentials.hub_id, self.cluster_id))
                tasks.create_task(self.enrolment.keep_renewed(uplink.hub, credentials))
                tasks.create_task(uplink.run())
        except* UnjoinedError:
            log.warning("the cluster has been unjoined", cluster=credentials.cluster.name)
        finally:
            self.gauges.uplink = None
            if self.leading.is_set():
                with contextlib.suppress(NavarchError, TimeoutError):
                    async with asyncio.timeout(_LAST_SAVE_TIMEOUT_SECONDS):
                        await checkpoint.save()

    async def _load_checkpoint(self) -> Checkpoint:
        checkpoint = Checkpoint(self.secret_store, self.leading)
        await retry_until_available(self.secret_store.member, checkpoint.load)
        return checkpoint

    async def _record_unjoin(self, credentials: AgentCredentials) -> NavarchError:
        if self.options.token_id not in ("", credentials.token_id):
            credentials = await self.enrolment.stored() or credentials
            await self.enrolment.store(replace(credentials, token_id=self.options.token_id))
        name = credentials.cluster.name
        return NavarchError(f"{name} has been unjoined from the hub; to join again, start with a new token")

    def _is_renamed(self, credentials: AgentCredentials) -> bool:
        return self.options.named and self.options.claims.name != credentials.cluster.name

    def _warn_of_changed_flags(self, credentials: AgentCredentials) -> None:
        approved, given = credentials.cluster, self.options.claims
        fields = "type", "labels", "provider", "region", "zones"
        if changed := [name for name in fields if getattr(approved, name) != getattr(given, name)]:
            log.warning("ignoring what differs from the approval; edit the Cluster instead", differs=changed)
