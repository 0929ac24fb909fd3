"""Commands that reach members through the hub."""

import json
import re
import sys
from enum import StrEnum
from typing import Annotated

import typer

from navarch.admin.get import FleetListing, FleetQuery, cluster_of, look_up
from navarch.admin.membership import CLUSTERS
from navarch.api.gateway import proxy_path
from navarch.cli.options import Context, Kubeconfig, OnlyClusters, on_hub, split_commas
from navarch.errors import NavarchError
from navarch.kube import ApiError, Client, Connection
from navarch.kube.config.proxy_kubeconfig import hub_user, proxy_kubeconfig
from navarch.kube.tables import align
from navarch.objects.documents import dump_yaml

commands = typer.Typer()


class Document(StrEnum):
    JSON = "json"
    YAML = "yaml"


class Output(StrEnum):
    JSON = "json"
    NAME = "name"
    WIDE = "wide"
    YAML = "yaml"


@commands.command("kubeconfig")
def print_kubeconfig(
    name: Annotated[str, typer.Argument(help="The cluster's name on the hub.")],
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="The context's namespace.")] = "",
    output: Annotated[Document, typer.Option("--output", "-o", help="The format.")] = Document.YAML,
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
    _print_document(proxy_kubeconfig(hub, user, name, proxy_path(name), namespace), output)


@commands.command()
def get(
    kind: Annotated[str, typer.Argument(help="As for kubectl: pods, deploy, deployments.apps, pod/web.")],
    name: Annotated[str, typer.Argument(help="Only objects of this name.")] = "",
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", help="Default: the context's namespace.")
    ] = "",
    everywhere: Annotated[bool, typer.Option("--all-namespaces", "-A", help="In all namespaces.")] = False,
    selector: Annotated[str, typer.Option("--selector", "-l", help="A label selector.")] = "",
    field_selector: Annotated[str, typer.Option(help="A field selector.")] = "",
    clusters: OnlyClusters = None,
    output: Annotated[Output | None, typer.Option("--output", "-o", help="Default: a table.")] = None,
    no_headers: Annotated[
        bool, typer.Option("--no-headers", help="Leave out the table's first line.")
    ] = False,
    timeout: Annotated[
        float, typer.Option(min=0, help="Seconds to wait for a member's first answer.")
    ] = FleetQuery.seconds,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List objects from every member, in one table."""
    if not name:
        kind, _, name = kind.partition("/")
    named = "metadata.name=" + re.sub(r"([\\,=])", r"\\\1", name) if name else ""

    async def ask(hub: Client) -> FleetListing:
        question = FleetQuery(
            kind=kind,
            namespace="" if everywhere else namespace or hub.transport.connection.namespace,
            labels=selector,
            fields=",".join(filter(None, (named, field_selector))),
            clusters=tuple(split_commas(clusters)),
            seconds=timeout,
        )
        return await look_up(hub, question)

    findings = on_hub(kubeconfig, context, ask)
    for warning in findings.warnings:
        print(f"Warning: {_printable(warning)}", file=sys.stderr)
    if name and not findings.rows:
        raise NavarchError(f'{findings.resource.plural} "{name}" not found')
    if output in (Output.JSON, Output.YAML):
        _print_document(
            {"apiVersion": "v1", "kind": "List", "items": [row.obj for row in findings.rows]}, output
        )
    elif not findings.rows:
        print("No resources found", file=sys.stderr)
    elif output == Output.NAME:
        prefix = str(findings.resource.group_kind).lower()
        _print_lines([[cluster_of(row), f"{prefix}/{row.obj['metadata']['name']}"] for row in findings.rows])
    else:
        _print_lines(_table(findings, everywhere, wide=output == Output.WIDE)[no_headers:])


def _table(findings: FleetListing, everywhere: bool, *, wide: bool) -> list[list[object]]:
    layouts = dict.fromkeys(row.columns for row in findings.rows)
    by_name = {column.name: column for columns in layouts for column in columns}
    shown = tuple(column for column in by_name.values() if wide or not column.priority)
    place = ["namespace"] if everywhere and findings.resource.namespaced else []
    titles: list[object] = [title.upper() for title in ("cluster", *place, *(each.name for each in shown))]
    return [titles] + [
        [cluster_of(row), *(row.obj["metadata"][key] for key in place), *align(row.cells, row.columns, shown)]
        for row in findings.rows
    ]


def _print_lines(lines: list[list[object]]) -> None:
    texts = [[_printable(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*texts, strict=False)]
    for line in texts:
        print("   ".join(map(str.ljust, line, widths)).rstrip())


def _printable(cell: object) -> str:
    """A member's text must not steer the terminal."""
    text = "" if cell is None else cell if isinstance(cell, str) else json.dumps(cell)
    return "".join(character if character.isprintable() else " " for character in text)


def _print_document(document: object, output: str) -> None:
    print(json.dumps(document, indent=2) if output == Document.JSON else dump_yaml(document).rstrip("\n"))
