"""`plan`, `explain`, `render` and `status`: what is, and what would be."""

import asyncio
import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from enum import StrEnum
from typing import Annotated

import structlog
import typer
from rich.console import Console
from rich.live import Live
from rich.text import Text

from navarch.admin.discovery import hub_catalog
from navarch.cli.files import read_objects
from navarch.cli.inspect import plan_output, status_output
from navarch.cli.options import Context, Kubeconfig, on_hub
from navarch.cli.output import printable, show, show_data, some, warn
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.kube.names import key_named
from navarch.objects.identity import Key, Obj
from navarch.preview.diffs import masked
from navarch.preview.explain import clusters as explaining
from navarch.preview.files import Namespaces
from navarch.preview.plan import Plan, forecast, forecast_offline
from navarch.preview.render import Copies, read_copies
from navarch.views.overview import Overview, follow_fleet, read_fleet

commands = typer.Typer()

CHANGES, ERROR = 1, 2


class PlanFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    YAML = "yaml"
    MARKDOWN = "markdown"


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    YAML = "yaml"


class ManifestFormat(StrEnum):
    YAML = "yaml"
    JSON = "json"


_OUTPUT = typer.Option("-o", "--output", help="The format.")
Namespace = Annotated[str, typer.Option("-n", "--namespace", help="Default: the context's namespace.")]
Named = Annotated[
    list[str], typer.Argument(metavar="TYPE/NAME", help="As in kubectl: deploy/web, or deployment web.")
]
Filenames = Annotated[
    list[str], typer.Option("-f", "--filename", help="A file, a folder, or - for standard input.")
]
Base = Annotated[
    list[str] | None, typer.Option(help="Files that stand for what the hub holds now. Implies --offline.")
]
ServerSide = Annotated[
    bool | None,
    typer.Option("--server-side/--client-side", help="How kubectl will apply. Default: as it did before."),
]


@commands.command()
def plan(
    filenames: Filenames,
    recursive: Annotated[
        bool, typer.Option("-R", "--recursive", help="Read folders within folders.")
    ] = False,
    delete: Annotated[bool, typer.Option("--delete", help="Plan deleting the objects.")] = False,
    offline: Annotated[
        bool, typer.Option("--offline", help="Use no hub. Clusters come from the files.")
    ] = False,
    base: Base = None,
    server_side: ServerSide = None,
    full: Annotated[bool, typer.Option("--full", help="Show each new copy whole.")] = False,
    output: Annotated[PlanFormat, _OUTPUT] = PlanFormat.TEXT,
    namespace: Namespace = "",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show what applying files would do to each cluster. Exits 0 for no change, 1 for changes, 2 on error."""
    with errors_exit_with(ERROR):
        if not (objects := read_objects(filenames, recursive=recursive)):
            raise NavarchError("the files hold no objects")

        async def online(hub: Client) -> Plan:
            namespaces = Namespaces(default=_namespace(hub, namespace), demanded=bool(namespace))
            return await forecast(hub, objects, namespaces, delete=delete, server_side=server_side)

        if offline or base:
            standing = read_objects(base or (), recursive=recursive)
            namespaces = Namespaces(default=namespace or "default", demanded=bool(namespace))
            found = asyncio.run(forecast_offline(objects, namespaces, base=standing, delete=delete))
        else:
            found = on_hub(kubeconfig, context, online)
        print_plan(found, output, full=full)
    raise typer.Exit(CHANGES if found.changes else 0)


def print_plan(found: Plan, output: PlanFormat, *, full: bool) -> None:
    if output is PlanFormat.MARKDOWN:
        print(*plan_output.as_markdown(found, full=full), sep="\n")
        return
    warn(found.warnings)
    if output is PlanFormat.TEXT:
        show(plan_output.as_text(found, full=full))
    else:
        show_data(found, output)


@commands.command()
def explain(
    named: Named,
    output: Annotated[Format, _OUTPUT] = Format.TEXT,
    namespace: Namespace = "",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say which policies claim an object, and why it is or is not on each cluster."""

    async def run(hub: Client) -> explaining.Explanation:
        return await explaining.explain(hub, await _key(hub, named, namespace))

    mute_logs()
    explanation = on_hub(kubeconfig, context, run)
    warn(explanation.warnings)
    if output is Format.TEXT:
        show(status_output.explanation_lines(explanation))
    else:
        show_data(explanation, output)


@commands.command()
def render(
    named: Named,
    cluster: Annotated[str, typer.Option(help="The cluster whose copy to print.")],
    show_secrets: Annotated[
        bool, typer.Option("--show-secrets", help="Do not mask a Secret's values.")
    ] = False,
    output: Annotated[ManifestFormat, _OUTPUT] = ManifestFormat.YAML,
    namespace: Namespace = "",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Print the exact copy of an object that a cluster is sent."""

    async def run(hub: Client) -> Obj:
        key = await _key(hub, named, namespace)
        return _copy_on(cluster, key, await read_copies(hub, key))

    mute_logs()
    copy = on_hub(kubeconfig, context, run)
    first = {name: copy[name] for name in ("apiVersion", "kind", "metadata")}
    show_data(first | copy if show_secrets else masked(first | copy), output)


def _copy_on(cluster: str, key: Key, copies: Copies) -> Obj:
    if cluster not in copies.clusters:
        raise NavarchError(f"the fleet has no cluster {cluster}, only {some(copies.clusters) or 'none'}")
    held = copies.held.get(cluster)
    if cluster not in copies.manifests:
        why = f"its copy is held: {held}" if held else "it is not placed there; `navarch explain` says why"
        raise NavarchError(f"{key} is not being sent to {cluster}: {why}")
    warn([*copies.warnings, *([f"this copy is not being sent at present: {held}"] if held else [])])
    return copies.manifests[cluster]


@commands.command()
def status(
    watch: Annotated[bool, typer.Option("-w", "--watch", help="Follow changes until interrupted.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="Show every row, however many screens.")] = False,
    output: Annotated[Format, _OUTPUT] = Format.TEXT,
    namespace: Annotated[str, typer.Option("-n", "--namespace", help="Only this one. Default: all.")] = "",
    _: Annotated[bool, typer.Option("-A", "--all-namespaces", hidden=True)] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show the clusters and the placed objects, problems first."""
    console = Console()
    fits_a_screen = console.is_terminal and not everything

    def print_once(overview: Overview) -> None:
        if output is Format.TEXT:
            show(status_output.status_lines(overview, console.height if fits_a_screen else None))
        else:
            show_data(overview, output)

    async def follow(hub: Client) -> None:
        async with aclosing(follow_fleet(hub, namespace)) as overviews:
            if output is Format.TEXT and fits_a_screen:
                with Live(console=console, auto_refresh=False) as screen:
                    async for overview in overviews:
                        lines = status_output.status_lines(overview, console.height)
                        screen.update(Text("\n", no_wrap=True, overflow="ellipsis").join(lines), refresh=True)
            async for overview in overviews:
                print_once(overview)
                print("---" if output is Format.YAML else "", flush=True)

    mute_logs()
    if watch:
        on_hub(kubeconfig, context, follow)
    else:
        print_once(on_hub(kubeconfig, context, lambda hub: read_fleet(hub, namespace)))


def _namespace(hub: Client, given: str) -> str:
    return given or hub.transport.connection.namespace


async def _key(hub: Client, words: list[str], namespace: str) -> Key:
    return key_named(words, await hub_catalog(hub), _namespace(hub, namespace))


def mute_logs() -> None:
    """The hub's code runs here, and what it would log comes out as an error or a warning."""
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))


@contextmanager
def errors_exit_with(code: int) -> Iterator[None]:
    """A script takes 1 for "there are changes", so no failure may end in it, not even a bug."""
    mute_logs()
    try:
        yield
    except NavarchError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        raise typer.Exit(code) from None
    except Exception as error:
        if not isinstance(error, BrokenPipeError):
            traceback.print_exc()
        raise typer.Exit(code) from None
