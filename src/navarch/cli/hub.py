"""`navarch hub`."""

from typing import Annotated

import typer

from navarch.cli.daemon import LogLevel, serve
from navarch.cli.options import Context, Kubeconfig
from navarch.hub.app import HubOptions, run_hub
from navarch.kube import load_kubeconfig


def hub(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    hub_id: Annotated[
        str | None, typer.Option(help="The id that copies carry. Default: the stored one, or a new one.")
    ] = None,
    allow_nodes: Annotated[
        bool, typer.Option("--allow-nodes", help="Accept an API server that has Nodes.")
    ] = False,
    cluster_failure_threshold: Annotated[
        float, typer.Option(min=0, help="Seconds that a member must keep failing before it is not Ready.")
    ] = HubOptions.cluster_failure_threshold,
    log_level: Annotated[LogLevel, typer.Option(help="The least severe messages to log.")] = LogLevel.INFO,
) -> None:
    """Run the control plane against a dedicated API server."""
    options = HubOptions(
        hub_id=hub_id, allow_nodes=allow_nodes, cluster_failure_threshold=cluster_failure_threshold
    )

    async def run() -> None:
        await run_hub(await load_kubeconfig(kubeconfig, context), options)

    serve(run(), log_level)
