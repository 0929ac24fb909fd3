"""`navarch ui`."""

import sys
from typing import Annotated

import typer

from navarch.cli.options import Context, Kubeconfig
from navarch.cli.programs.daemon import LogLevel, serve
from navarch.kube import Client, load_kubeconfig
from navarch.web.app import run_dashboard

commands = typer.Typer()


@commands.command()
def ui(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", help="Show only this namespace. Default: all.")
    ] = "",
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1. 0 takes a free one.")
    ] = 0,
    open_: Annotated[bool, typer.Option("--open", help="Open the page in a browser.")] = False,
) -> None:
    """Serve a live, read-only page of the fleet on this machine."""

    def announce(link: str) -> None:
        print(link, flush=True)
        print("Open this link, and keep it to yourself. Ctrl-C stops the dashboard.", file=sys.stderr)
        if open_:
            typer.launch(link)

    async def run() -> None:
        async with Client(await load_kubeconfig(kubeconfig, context)) as hub:
            await run_dashboard(hub, namespace, port, announce)

    serve(run(), LogLevel.WARNING)
