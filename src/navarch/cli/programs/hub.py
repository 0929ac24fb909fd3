"""`navarch hub`: runs the control plane."""

from typing import Annotated

import typer

from navarch.cli.options import Context, Kubeconfig, split_commas
from navarch.cli.programs.daemon import LogFormat, LogLevel, ProbeListen, serve
from navarch.hub.app import HubOptions, run_hub
from navarch.kube import load_kubeconfig
from navarch.kube.runtime.address import Address

commands = typer.Typer()

_MAX_WAIT_SECONDS = 10 * 365 * 24 * 3600


@commands.command()
def hub(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    hub_id: Annotated[
        str | None, typer.Option(help="The id that copies carry. Default: the stored one, or a new one.")
    ] = None,
    restore: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Hold all writes to members until `navarch restore release`. A NAME takes effect once.",
        ),
    ] = None,
    allow_nodes: Annotated[
        bool, typer.Option("--allow-nodes", help="Accept an API server that has Nodes.")
    ] = False,
    cluster_failure_threshold: Annotated[
        float, typer.Option(min=0, help="Seconds that a member must keep failing before it is not Ready.")
    ] = HubOptions.cluster_failure_threshold,
    deschedule_after: Annotated[
        int,
        typer.Option(
            min=1,
            max=_MAX_WAIT_SECONDS,
            help="Seconds that replicas stay unschedulable before they move. Half as long under a quota.",
        ),
    ] = HubOptions.deschedule_after,
    deletion_brake: Annotated[
        int,
        typer.Option(min=0, help="Hold removals past this many copies in a minute. 0 turns the brake off."),
    ] = HubOptions.deletion_brake,
    endpoint_timeout: Annotated[
        float, typer.Option(min=0, help="Seconds until consumers drop an unreachable provider's endpoints.")
    ] = HubOptions.endpoint_timeout,
    gateway_listen: Annotated[
        str, typer.Option(help="HOST or HOST:PORT for the gateway. With no port, it keeps a free one.")
    ] = HubOptions.gateway_listen.host,
    gateway_advertise: Annotated[
        str | None,
        typer.Option(help="HOST or HOST:PORT at which the API server reaches the gateway, if that differs."),
    ] = None,
    gateway_peer: Annotated[
        str | None,
        typer.Option(help="HOST:PORT at which other replicas reach this one's gateway, if that differs."),
    ] = None,
    probe_listen: ProbeListen = None,
    proxy_system_names: Annotated[
        str, typer.Option(help="The system: users and groups that the proxy passes on. * is a wildcard.")
    ] = ",".join(HubOptions.proxy_system_names),
    search_secrets: Annotated[
        bool, typer.Option("--search-secrets", help="Let a ResourceRegistry cache Secrets.")
    ] = False,
    search_cache_mib: Annotated[
        int, typer.Option(min=1, help="The memory limit of search's cache, in MiB.")
    ] = HubOptions.search_cache_mib,
    log_level: LogLevel = "info",
    log_format: LogFormat = "text",
) -> None:
    """Run the control plane against a dedicated API server."""
    advertised = Address.parse(gateway_advertise, "--gateway-advertise") if gateway_advertise else None
    options = HubOptions(
        hub_id=hub_id,
        restore=restore,
        allow_nodes=allow_nodes,
        cluster_failure_threshold=cluster_failure_threshold,
        deschedule_after=deschedule_after,
        deletion_brake=deletion_brake,
        endpoint_timeout=endpoint_timeout,
        gateway_listen=Address.parse(gateway_listen, "--gateway-listen"),
        gateway_advertise=advertised,
        gateway_peer=Address.parse_with_port(gateway_peer, "--gateway-peer"),
        probe_listen=Address.parse_with_port(probe_listen, "--probe-listen"),
        proxy_system_names=tuple(split_commas([proxy_system_names])),
        search_secrets=search_secrets,
        search_cache_mib=search_cache_mib,
    )

    async def run() -> None:
        await run_hub(await load_kubeconfig(kubeconfig, context), options)

    serve(run(), log_level, log_format)
