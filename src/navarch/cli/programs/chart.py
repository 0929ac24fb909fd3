"""`navarch chart`: the commands of the hub chart's CronJobs."""

import asyncio
from collections.abc import Coroutine
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from navarch.chart.renewal import RenewalJob, RenewalOptions
from navarch.chart.snapshots import take_snapshot
from navarch.cli.options import split_commas
from navarch.cli.programs.daemon import LogFormat, serve
from navarch.errors import NavarchError
from navarch.kube import Client, Connection, load_kubeconfig

commands = typer.Typer()
chart = typer.Typer(no_args_is_help=True, help="The jobs that the hub's Helm chart runs on its host.")
commands.add_typer(chart, name="chart")

_PEM: dict[str, Any] = {"exists": True, "dir_okay": False}


@chart.command()
def snapshot(
    endpoints: Annotated[str, typer.Option(help="The URLs of etcd's members, comma-separated.")],
    cacert: Annotated[Path, typer.Option(help="etcd's CA.", **_PEM)],
    cert: Annotated[Path, typer.Option(help="A client certificate.", **_PEM)],
    key: Annotated[Path, typer.Option(help="Its key.", **_PEM)],
    folder: Annotated[Path, typer.Option(exists=True, file_okay=False, help="Where snapshots are kept.")],
    keep: Annotated[int, typer.Option(min=1, help="How many of the newest to keep.")],
    wait: Annotated[float, typer.Option(min=0, help="Seconds to wait for etcd.")] = 300,
    log_format: LogFormat = "text",
) -> None:
    """Save a snapshot of etcd, verify it, and then prune older ones."""
    urls = [url.rstrip("/") for url in split_commas([endpoints])]
    if not urls or not all(url.startswith("https://") for url in urls):
        raise NavarchError("--endpoints must be one or more https:// URLs")
    members = [
        Connection(server=url, ca=cacert.read_bytes(), certificate=cert.read_bytes(), key=key.read_bytes())
        for url in urls
    ]
    _run_job(take_snapshot(members, folder, keep, wait), log_format)


@chart.command()
def renew(
    secret: Annotated[str, typer.Option(help="The Secret with the certificates.")],
    admin_secret: Annotated[str, typer.Option(help="The Secret with the admin's kubeconfig.")],
    roots: Annotated[Path, typer.Option(help="A folder with the CAs, and other certificates to report.")],
    validity_days: Annotated[int, typer.Option(min=1, max=3650, help="How long new certificates last.")],
    hub: Annotated[str, typer.Option(help="The hub's API server, to report to. Default: no report.")] = "",
    deployments: Annotated[str, typer.Option(help="Deployments to restart, comma-separated.")] = "",
    stateful_sets: Annotated[str, typer.Option(help="StatefulSets to restart, comma-separated.")] = "",
    renew_cas: Annotated[bool, typer.Option("--renew-cas", help="Also renew the CAs in --secret.")] = False,
    report_only: Annotated[bool, typer.Option("--report-only", help="Change nothing on the host.")] = False,
    snapshot_jobs: Annotated[str, typer.Option(help="A label selector of the snapshot Jobs.")] = "",
    snapshot_max_age_hours: Annotated[int, typer.Option(min=1, help="When a snapshot is stale.")] = 13,
    wait: Annotated[float, typer.Option(min=0, help="Seconds to wait for the hub.")] = 300,
    log_format: LogFormat = "text",
) -> None:
    """Renew the certificates that are due, restart their pods, and report for `navarch doctor`.

    It acts on the host cluster, in the namespace of its pod or of the current kubeconfig context.
    """
    options = RenewalOptions(
        secret=secret,
        admin_secret=admin_secret,
        roots=roots,
        lifetime=timedelta(days=validity_days),
        renew=not report_only,
        renew_cas=renew_cas,
        deployments=tuple(split_commas([deployments])),
        stateful_sets=tuple(split_commas([stateful_sets])),
        hub=hub,
        snapshot_jobs=snapshot_jobs,
        snapshot_max_age_hours=snapshot_max_age_hours,
        wait_seconds=wait,
    )

    async def run() -> None:
        async with Client(await load_kubeconfig(), manager="navarch-renewal") as host:
            await RenewalJob(host, options).run()

    _run_job(run(), log_format)


def _run_job(job: Coroutine[Any, Any, None], log_format: LogFormat) -> None:
    """Runs a job, and fails if a signal stops it, since exit code 0 would count as a finished Job."""

    async def run() -> None:
        try:
            await job
        except asyncio.CancelledError:
            raise NavarchError("stopped by a signal before the job was done") from None

    serve(run(), "info", log_format)
