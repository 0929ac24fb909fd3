"""Assembles the agent and runs it."""

import asyncio
import contextlib
from dataclasses import dataclass

import structlog
from msgspec.structs import replace

from navarch.agent.checkpoint import Archive
from navarch.agent.enrolment import Enrolment, Passport
from navarch.agent.intents import Steward
from navarch.agent.metrics import Gauges
from navarch.agent.options import AgentOptions
from navarch.agent.secrets import Vault
from navarch.agent.status import Bulletins
from navarch.agent.uplink import UnjoinedError, Uplink, is_unregistered
from navarch.errors import NavarchError
from navarch.interpreters.registry import Interpreters
from navarch.kube import Client, Connection, KubeError
from navarch.kube.runtime.lease import Lease
from navarch.kube.runtime.probes import Vitals, serve_probes
from navarch.kube.runtime.retry import patiently
from navarch.link.identity import link_path
from navarch.link.messages import Hello
from navarch.member.accounts import keep_agent_accounts
from navarch.member.identity import check_cluster, cluster_id
from navarch.member.ownership import manager_name
from navarch.member.prober import Survey
from navarch.objects.clock import utc_now

_LAST_SAVE = 3.0
log = structlog.get_logger()


async def run_agent(connection: Connection, options: AgentOptions) -> None:
    if connection.server == options.hub:
        raise NavarchError("the kubeconfig leads to the hub; pass the member's with --cluster-kubeconfig")
    vitals = Vitals()
    async with (
        Client(connection, manager="navarch-agent") as client,
        serve_probes(options.probe_listen, vitals),
    ):
        identity = await patiently(client, lambda: cluster_id(client))
        vault = Vault(client, identity, options.namespace, options.prefix)
        await patiently(client, vault.prepare)
        lease = Lease(client, options.namespace, options.prefix)
        enrolment = Enrolment(options, vault)
        vitals.registry.register(gauges := Gauges(lease.held, enrolment))
        agent = _Agent(connection, options, identity, vault, enrolment, lease.held, gauges)
        await agent.refuse_second_name()
        # Not tied to the link: an agent must be upgradable before its approval, and while the hub is away.
        vitals.ready = True
        keeping = asyncio.create_task(enrolment.keep_stored())
        try:
            await lease.lead(agent.run, patient=True)
        finally:
            keeping.cancel()


@dataclass(frozen=True)
class _Agent:
    member: Connection
    options: AgentOptions
    cluster_id: str
    vault: Vault
    enrolment: Enrolment
    leading: asyncio.Event
    gauges: Gauges

    async def refuse_second_name(self) -> None:
        """Before the election, in which the mistake would only wait as a standby."""
        passport = await self.enrolment.stored()
        if passport is None or not passport.certificate or not self._is_renamed(passport):
            return
        async with Client(self.enrolment.connection(passport)) as hub:
            try:
                await patiently(hub, lambda: hub.read(link_path(passport.claims.name)))
            except KubeError as error:
                if is_unregistered(error) or passport.validity[1] < utc_now():
                    return
        raise NavarchError(f"this cluster has already joined, as {passport.claims.name}")

    async def run(self) -> None:
        """An unjoin stands until someone gives the agent a new token or name."""
        passport = await self.enrolment.stored()
        if passport and passport.certificate:
            has_new_token = self.options.token_id not in ("", passport.token_id)
            may_rejoin = has_new_token or self._is_renamed(passport)
            if not (may_rejoin and passport.validity[1] < utc_now()):
                was_up = await self._serve(passport)
                if was_up or not may_rejoin:
                    raise await self._retire(passport)
        await patiently(self.vault.member, (await self._archive()).clear)
        passport = await self.enrolment.join(self.cluster_id, passport)
        await self._serve(passport)
        raise await self._retire(passport)

    async def _serve(self, passport: Passport) -> bool:
        """Until the cluster is unjoined. Returns whether there was a link before that."""
        self._warn_of_new_claims(passport)
        archive, bulletins = await self._archive(), Bulletins(self.options, self.leading)
        async with (
            Client(self.member, manager=manager_name(passport.hub_id)) as member,
            Client(self.enrolment.connection(passport)) as hub,
        ):
            with contextlib.closing(Interpreters()) as interpreters:
                steward = Steward(
                    member, passport.hub_id, passport.claims.cluster_id, interpreters, archive, self.leading
                )
                uplink = Uplink(
                    hub=hub,
                    member=member,
                    passport=passport,
                    hello=Hello(self.cluster_id, self.options.claims.sync_mode, epochs=True),
                    steward=steward,
                    bulletins=bulletins,
                    leading=self.leading,
                )
                await self._work(uplink, archive)
            await patiently(member, lambda: check_cluster(member, self.cluster_id))
            await patiently(member, archive.clear)
            await patiently(
                member, lambda: keep_agent_accounts(member, passport.hub_id, worker=False, impersonator=False)
            )
        return uplink.was_up

    async def _work(self, uplink: Uplink, archive: Archive) -> None:
        passport, member, syncer = uplink.passport, uplink.member, uplink.steward.syncer
        survey = Survey(member, passport.claims.cluster_id, syncer, uplink.bulletins.surveyed)
        self.gauges.uplink = uplink
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(syncer.run())
                tasks.create_task(survey.run())
                tasks.create_task(archive.run(lambda: syncer.backlog > 0))
                tasks.create_task(uplink.bulletins.report_capacity())
                tasks.create_task(uplink.bulletins.report_lease())
                tasks.create_task(
                    uplink.bulletins.report_credentials(member, passport.hub_id, self.cluster_id)
                )
                tasks.create_task(self.enrolment.keep_renewed(uplink.hub, passport))
                tasks.create_task(uplink.run())
        except* UnjoinedError:
            log.warning("the cluster has been unjoined", cluster=passport.claims.name)
        finally:
            self.gauges.uplink = None
            if self.leading.is_set():
                with contextlib.suppress(NavarchError, TimeoutError):
                    await asyncio.wait_for(archive.save(), _LAST_SAVE)

    async def _archive(self) -> Archive:
        archive = Archive(self.vault, self.leading)
        await patiently(self.vault.member, archive.load)
        return archive

    async def _retire(self, passport: Passport) -> NavarchError:
        if self.options.token_id not in ("", passport.token_id):
            passport = await self.enrolment.stored() or passport
            await self.enrolment.store(replace(passport, token_id=self.options.token_id))
        return NavarchError(
            f"{passport.claims.name} has been unjoined from the hub; to join again, start with a new token"
        )

    def _is_renamed(self, passport: Passport) -> bool:
        return self.options.named and self.options.claims.name != passport.claims.name

    def _warn_of_new_claims(self, passport: Passport) -> None:
        approved, fields = passport.claims, ("type", "labels", "provider", "region", "zones")
        if changed := [
            each for each in fields if getattr(approved, each) != getattr(self.options.claims, each)
        ]:
            log.warning("ignoring what differs from the approval; edit the Cluster instead", differs=changed)
