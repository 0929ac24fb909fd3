"""Runs the checks, from the hub outwards. What lies behind a failure is not checked."""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial

import msgspec

from navarch.admin.checkup import HUB_CHECKUP_PATH, Build, Checkup, HubCheckup, checkup_path
from navarch.admin.install import stored_hub_id
from navarch.admin.restore import read_restore
from navarch.api import marks
from navarch.api.gateway import PREFIX
from navarch.api.kinds.clusters import Cluster
from navarch.chart.report import read_report
from navarch.doctor import access
from navarch.doctor.api_server import (
    check_api_services,
    check_conversions,
    check_flags,
    has_aggregator_routing,
)
from navarch.doctor.chart import ChartCheck
from navarch.doctor.expiries import OF_THE_PROCESS, ON_THE_HUB, ExpiryCheck
from navarch.doctor.findings import HUB, Check, Finding, Severity
from navarch.doctor.templates import check_templates
from navarch.errors import NavarchError
from navarch.kube import ApiError, Client, KubeError
from navarch.kube.config.expiry import connection_expiries
from navarch.kube.resources import LEASES
from navarch.kube.runtime.queue import gather_bounded
from navarch.objects.pointers import dig
from navarch.objects.text import name_some
from navarch.recovery.inventory import read_clusters
from navarch.recovery.orphans import OrphanListing, find_orphans

_TIMEOUT_SECONDS = 10.0
_MAX_AT_ONCE = 8
_RUN_AGAIN = "Run this again, as an admin of the hub and with the hub's version of the command."
_hub_failure = partial(Finding, Check.CONNECTIONS, HUB, Severity.FAILURE)


async def run_checks(
    hub: Client, expiry_check: ExpiryCheck, only: Collection[str] | None, seconds: float
) -> list[Finding]:
    """The findings, sorted by check and subject. Each member has `seconds` to list its copies."""
    findings = expiry_check.judge_all(HUB, await connection_expiries(hub.transport.connection), ON_THE_HUB)
    try:
        async with asyncio.timeout(3 * _TIMEOUT_SECONDS):
            await hub.read("/readyz", seconds=_TIMEOUT_SECONDS)
            kubernetes = (await hub.call("GET", "/version")).get("gitVersion", "of no known version")
            findings += [
                access.judge_hub_kubernetes(kubernetes),
                state := await _hub_process(hub, expiry_check.now),
            ]
        if state.severity is not Severity.FAILURE:
            clusters = await read_clusters(hub, only)
            findings += await _effects_on_hub(hub)
            findings += await _installation(hub, clusters, expiry_check)
            findings += await _members(hub, clusters, expiry_check, kubernetes, seconds)
    except (KubeError, TimeoutError) as error:
        findings.append(_refused(error))
    order = list(Check)
    return sorted(findings, key=lambda found: (order.index(found.check), found.subject != HUB, found.subject))


def _refused(error: Exception) -> Finding:
    if isinstance(error, ApiError) and error.code in (401, 403):
        advice = "Run this with the kubeconfig of one of the hub's admins."
        return Finding(Check.PERMISSIONS, HUB, Severity.FAILURE, str(error), advice)
    cause = str(error).partition("\n")[0] or "its API server does not answer"
    return _hub_failure(cause, "Check the kubeconfig, then the hub's API server and its etcd.")


async def _hub_process(hub: Client, now: datetime) -> Finding:
    """Checks for a leader by asking the gateway, which only a leader serves."""
    if not (hub_id := await stored_hub_id(hub)):
        message = f"{hub.transport.connection.server} is not a hub"
        return _hub_failure(message, "Check --kubeconfig and --context, or run `navarch hub` on it.")
    try:
        await hub.read(PREFIX, seconds=_TIMEOUT_SECONDS)
    except KubeError as error:
        if await has_aggregator_routing(hub):
            return _hub_failure(
                "its API server refuses the gateway's Service, so agents, the proxy and search are off",
                "Start the API server without --enable-aggregator-routing.",
            )
        lease = await hub.get(LEASES, marks.HUB_LEASE, marks.SYSTEM_NAMESPACE)
        return _without_gateway(dig(lease, "spec") or {}, error, now)
    if (restore := await read_restore(hub)).holds:
        advice = "Run `navarch restore plan`, then `navarch restore release`."
        return Finding(Check.CONNECTIONS, HUB, Severity.WARNING, restore.notice, advice)
    return Finding(Check.CONNECTIONS, HUB, Severity.OK, f"hub {hub_id} has a leader, and its gateway answers")


def _without_gateway(lease: dict[str, str], error: KubeError, now: datetime) -> Finding:
    duration = timedelta(seconds=int(lease.get("leaseDurationSeconds", 0)))
    renewed = lease.get("holderIdentity") and lease.get("renewTime")
    if not renewed or datetime.fromisoformat(renewed) + duration < now:
        advice = "Start `navarch hub`, or read its log for why it stopped."
        return _hub_failure("no hub process leads", advice)
    return _hub_failure(
        f"the leader's gateway does not answer: {error}",
        "If the leader has just died, wait 20 s. Otherwise check that the API server can reach "
        "the hub's --gateway-advertise address.",
    )


async def _effects_on_hub(hub: Client) -> list[Finding]:
    """Checks that templates do nothing on the hub, and the hub nothing to them."""
    findings = []
    for check, run in (
        (Check.API_SERVER, check_flags),
        (Check.API_SERVER, check_api_services),
        (Check.API_SERVER, check_conversions),
        (Check.TEMPLATES, check_templates),
    ):
        try:
            findings += await run(hub)
        except KubeError as error:
            findings.append(_unchecked(check, HUB, str(error), _RUN_AGAIN))
    return findings


async def _installation(hub: Client, clusters: Sequence[Cluster], expiry_check: ExpiryCheck) -> list[Finding]:
    """Judges the certificates that only the hub process and the chart's job can see, and the snapshots."""
    try:
        answer = await hub.read(HUB_CHECKUP_PATH, seconds=_TIMEOUT_SECONDS)
        checkup = msgspec.json.decode(answer, type=HubCheckup)
        report = await read_report(hub) if checkup.chart else None
    except (NavarchError, msgspec.DecodeError) as error:
        return [_unchecked(Check.CERTIFICATES, HUB, str(error), _RUN_AGAIN)]
    findings = expiry_check.judge_all(HUB, checkup.expiries, OF_THE_PROCESS)
    if checkup.chart:
        namespace, _, name = checkup.chart.partition("/")
        findings.extend(ChartCheck(namespace, name, expiry_check).judge(report, clusters))
    return findings


async def _members(
    hub: Client, clusters: Sequence[Cluster], expiry_check: ExpiryCheck, kubernetes: str, seconds: float
) -> list[Finding]:
    findings: list[Finding] = []
    reachable, builds = [], set[Build]()

    async def check(cluster: Cluster) -> None:
        try:
            answer = await hub.read(checkup_path(cluster.name), seconds=_TIMEOUT_SECONDS)
            checkup = msgspec.json.decode(answer, type=Checkup)
        except (KubeError, msgspec.DecodeError) as error:
            findings.append(_unchecked(Check.CONNECTIONS, cluster.name, str(error), _RUN_AGAIN))
            return
        findings.append(connection := access.judge_connection(cluster, checkup))
        findings.extend(access.judge_rights(cluster, checkup))
        findings.extend(access.judge_member_versions(cluster, checkup, kubernetes))
        findings.extend(expiry_check.judge_member(cluster, checkup.expiries))
        builds.add(checkup.hub)
        if returned := access.judge_returned_copies(cluster):
            findings.append(returned)
        elif connection.severity is not Severity.FAILURE and checkup.can_impersonate:
            reachable.append(cluster)

    await gather_bounded(check, clusters, _MAX_AT_ONCE)
    findings.extend(access.judge_hub_release(build, Build.own()) for build in builds)
    try:
        findings.extend(_judge_orphans(await find_orphans(hub, reachable, seconds)))
    except NavarchError as error:
        findings.append(_unchecked(Check.ORPHANS, HUB, str(error), "Run `navarch orphans` as an admin."))
    return findings


def _judge_orphans(found: OrphanListing) -> Iterator[Finding]:
    members = found.members
    for name, why in members.unreached.items():
        advice = "You need the right to list every kind on the member, through the proxy."
        yield _unchecked(Check.ORPHANS, name, why, advice)
    for name in members.by_cluster.keys() - members.unreached.keys():
        finding, unlisted = partial(Finding, Check.ORPHANS, name), members.by_cluster[name].unlisted
        if keys := [str(orphan.key) for orphan in found.orphans if orphan.cluster == name]:
            message = f"the hub does not know {name_some(keys, 1)}"
            advice = f"Run `navarch orphans --cluster {name}`, then adopt, remove or release them."
            yield finding(Severity.WARNING, message, advice)
        elif unlisted:
            why = f"{', '.join(sorted(unlisted))} gave no list"
            yield _unchecked(Check.ORPHANS, name, why, "Fix that API on the member.")
        else:
            yield finding(Severity.OK, "the hub knows all of its copies")


def _unchecked(check: Check, subject: str, why: str, advice: str) -> Finding:
    return Finding(check, subject, Severity.WARNING, f"it could not be checked: {why}", advice)
