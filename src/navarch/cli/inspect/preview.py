"""`navarch plan`, `explain`, `render` and `status`."""

import asyncio
from contextlib import aclosing
from typing import Annotated

import typer
from rich.console import Console
from rich.live import Live
from rich.text import Text

from navarch.cli.files import read_objects
from navarch.cli.inspect import status_output
from navarch.cli.inspect.plan_output import EXIT_CHANGES, EXIT_ERROR, print_plan
from navarch.cli.options import (
    Context,
    Full,
    Kubeconfig,
    Namespace,
    Recursive,
    Template,
    hub_command,
    mute_logs,
    on_hub,
    template_key,
)
from navarch.cli.output import ManifestFormat, PlanFormat, TextOrData, errors_exit_with, show, show_data, warn
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.objects.identity import Key, Obj
from navarch.objects.text import name_some
from navarch.preview import explain as explaining
from navarch.preview.diffs import masked
from navarch.preview.files import Namespaces
from navarch.preview.plan import Plan, make_plan, make_plan_offline
from navarch.preview.render import Copies, read_copies
from navarch.views.overview import Overview, follow_fleet, read_fleet

commands = typer.Typer()


@commands.command()
def plan(
    filenames: Annotated[
        list[str], typer.Option("-f", "--filename", help="A file, a folder, or - for standard input.")
    ],
    recursive: Recursive = False,
    delete: Annotated[bool, typer.Option("--delete", help="Plan deleting the objects.")] = False,
    offline: Annotated[bool, typer.Option("--offline", help="Take Clusters from the files.")] = False,
    base: Annotated[
        list[str] | None, typer.Option(help="Files that stand for what the hub holds now. Implies --offline.")
    ] = None,
    server_side: Annotated[
        bool | None,
        typer.Option(
            "--server-side/--client-side", help="How kubectl will apply. Default: as it did before."
        ),
    ] = None,
    full: Full = False,
    output: PlanFormat = "text",
    namespace: Namespace = "",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show what applying files would do to each cluster. Exits 0 for no change, 1 for changes, 2 on error."""
    with errors_exit_with(EXIT_ERROR):
        if not (objects := read_objects(filenames, recursive=recursive)):
            raise NavarchError("the files hold no objects")

        def namespaces(default: str) -> Namespaces:
            return Namespaces(default=namespace or default, demanded=bool(namespace))

        async def online(hub: Client) -> Plan:
            within = namespaces(hub.transport.connection.namespace)
            return await make_plan(hub, objects, within, delete=delete, server_side=server_side)

        if offline or base:
            mute_logs()
            stored = read_objects(base or (), recursive=recursive)
            found = asyncio.run(make_plan_offline(objects, namespaces("default"), base=stored, delete=delete))
        else:
            found = on_hub(kubeconfig, context, online)
        print_plan(found, output, full=full)
    raise typer.Exit(EXIT_CHANGES if found.changes else 0)


@commands.command()
@hub_command
async def explain(
    hub: Client, template: Template, output: TextOrData = "text", namespace: Namespace = ""
) -> None:
    """Say which policies claim an object, and why it is or is not on each cluster."""
    explanation = await explaining.explain(hub, await template_key(hub, template, namespace))
    warn(explanation.warnings)
    if output == "text":
        show(status_output.explanation_lines(explanation))
    else:
        show_data(explanation, output)


@commands.command()
@hub_command
async def render(
    hub: Client,
    template: Template,
    cluster: Annotated[str, typer.Option(help="The cluster whose copy to print.")],
    show_secrets: Annotated[bool, typer.Option("--show-secrets", help="Do not mask Secret values.")] = False,
    output: ManifestFormat = "yaml",
    namespace: Namespace = "",
) -> None:
    """Print the exact copy of an object that a cluster is sent."""
    key = await template_key(hub, template, namespace)
    copy = _copy_on(cluster, key, await read_copies(hub, key))
    first = {name: copy[name] for name in ("apiVersion", "kind", "metadata")}
    show_data(first | copy if show_secrets else masked(first | copy), output)


def _copy_on(cluster: str, key: Key, copies: Copies) -> Obj:
    if cluster not in copies.clusters:
        known = name_some(copies.clusters, 8) or "none"
        raise NavarchError(f"the fleet has no cluster {cluster}, only {known}")
    held = copies.held.get(cluster)
    if cluster not in copies.manifests:
        why = f"its copy is held: {held}" if held else "it is not placed there; `navarch explain` says why"
        raise NavarchError(f"{key} is not being sent to {cluster}: {why}")
    warn([*copies.warnings, *([f"this copy is not being sent at present: {held}"] if held else [])])
    return copies.manifests[cluster]


@commands.command()
@hub_command
async def status(
    hub: Client,
    watch: Annotated[bool, typer.Option("-w", "--watch", help="Follow changes until interrupted.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="Show every row, however many screens.")] = False,
    output: TextOrData = "text",
    namespace: Annotated[str, typer.Option("-n", "--namespace", help="Default: all namespaces.")] = "",
    _: Annotated[bool, typer.Option("-A", "--all-namespaces", hidden=True)] = False,
) -> None:
    """Show the clusters and the placed objects, problems first."""
    console = Console()
    fits_a_screen = console.is_terminal and not everything

    def print_once(overview: Overview) -> None:
        if output == "text":
            show(status_output.status_lines(overview, console.height if fits_a_screen else None))
        else:
            show_data(overview, output)

    if not watch:
        print_once(await read_fleet(hub, namespace))
        return
    async with aclosing(follow_fleet(hub, namespace)) as overviews:
        if output == "text" and fits_a_screen:
            with Live(console=console, auto_refresh=False) as screen:
                async for overview in overviews:
                    lines = status_output.status_lines(overview, console.height)
                    screen.update(Text("\n", no_wrap=True, overflow="ellipsis").join(lines), refresh=True)
        async for overview in overviews:
            print_once(overview)
            print("---" if output == "yaml" else "", flush=True)
