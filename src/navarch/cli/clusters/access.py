"""`navarch get` and `navarch kubeconfig`, which read members through the hub's gateway."""

import json
import re
import sys
from collections.abc import Iterator
from typing import Annotated, Literal

import typer

from navarch.admin.get import FleetListing, FleetQuery, cluster_of, look_up
from navarch.admin.membership import CLUSTERS
from navarch.api.gateway import proxy_path
from navarch.cli.options import ClusterName, Context, Kubeconfig, Namespace, OnlyClusters, hub_command, on_hub
from navarch.cli.output import ManifestFormat, show, show_data, table
from navarch.errors import NavarchError
from navarch.kube import ApiError, Client, Connection
from navarch.kube.config.kubeconfig import hub_user, proxy_kubeconfig
from navarch.kube.tables import align

commands = typer.Typer()


@commands.command("kubeconfig")
def print_kubeconfig(
    name: ClusterName,
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="The context's namespace.")] = "",
    output: ManifestFormat = "yaml",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Print a kubeconfig that reaches a member through the hub, with your hub credentials."""
    if not re.fullmatch(r"[a-z0-9][-a-z0-9.]{0,252}", name):
        raise NavarchError(f"{name!r} is not the name of a cluster")

    async def checked(hub: Client) -> Connection:
        try:
            if await hub.get(CLUSTERS, name) is None:
                raise NavarchError(f"there is no cluster named {name}")
        except ApiError as error:
            if error.code != 403:  # Using the proxy needs no right to read Clusters.
                raise
        return hub.transport.connection

    hub = on_hub(kubeconfig, context, checked)
    user = hub_user(hub, kubeconfig, context)
    show_data(proxy_kubeconfig(hub, user, name, proxy_path(name), namespace), output)


@commands.command()
@hub_command
async def get(
    hub: Client,
    kind: Annotated[str, typer.Argument(help="As for kubectl: pods, deploy, deployments.apps, pod/web.")],
    name: Annotated[str, typer.Argument(help="Only objects of this name.")] = "",
    namespace: Namespace = "",
    everywhere: Annotated[bool, typer.Option("--all-namespaces", "-A", help="In all namespaces.")] = False,
    selector: Annotated[str, typer.Option("--selector", "-l", help="A label selector.")] = "",
    field_selector: Annotated[str, typer.Option(help="A field selector.")] = "",
    clusters: OnlyClusters = None,
    output: Annotated[
        Literal["json", "name", "wide", "yaml"] | None,
        typer.Option("--output", "-o", help="Default: a table."),
    ] = None,
    no_headers: Annotated[bool, typer.Option("--no-headers", help="Omit the headings.")] = False,
    seconds: Annotated[
        float, typer.Option("--timeout", min=0, help="Seconds to wait for a member's first answer.")
    ] = FleetQuery.seconds,
) -> None:
    """List objects from every member, in one table."""
    if not name:
        kind, _, name = kind.partition("/")
    named = "metadata.name=" + re.sub(r"([\\,=])", r"\\\1", name) if name else ""
    query = FleetQuery(
        kind=kind,
        namespace="" if everywhere else namespace or hub.transport.connection.namespace,
        labels=selector,
        fields=",".join(filter(None, (named, field_selector))),
        clusters=tuple(clusters or ()),
        seconds=seconds,
    )
    listing = await look_up(hub, query)
    for warning in listing.warnings:
        print(f"Warning: {_as_text(warning)}", file=sys.stderr)
    if name and not listing.rows:
        raise NavarchError(f'{listing.resource.plural} "{name}" not found')
    if output in ("json", "yaml"):
        show_data({"apiVersion": "v1", "kind": "List", "items": [row.obj for row in listing.rows]}, output)
    elif not listing.rows:
        print("No resources found", file=sys.stderr)
    elif output == "name":
        prefix = str(listing.resource.group_kind).lower()
        show(table([cluster_of(row), f"{prefix}/{row.obj['metadata']['name']}"] for row in listing.rows))
    else:
        rows = list(_rows(listing, everywhere, wide=output == "wide"))[no_headers:]
        show(table(list(map(_as_text, row)) for row in rows))


def _rows(listing: FleetListing, everywhere: bool, *, wide: bool) -> Iterator[list[object]]:
    layouts = dict.fromkeys(row.columns for row in listing.rows)
    by_name = {column.name: column for columns in layouts for column in columns}
    shown = tuple(column for column in by_name.values() if wide or not column.priority)
    place = ["namespace"] if everywhere and listing.resource.namespaced else []
    yield [title.upper() for title in ("cluster", *place, *(column.name for column in shown))]
    for row in listing.rows:
        cells = align(row.cells, row.columns, shown)
        yield [cluster_of(row), *(row.obj["metadata"][key] for key in place), *cells]


def _as_text(cell: object) -> str:
    """A cell or warning from a member as text, with spaces for what could control the terminal."""
    text = "" if cell is None else cell if isinstance(cell, str) else json.dumps(cell)
    return "".join(character if character.isprintable() else " " for character in text)
