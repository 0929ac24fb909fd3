"""`navarch token create`, `requests`, `approve` and `deny`: how clusters with an agent are let in."""

import json
import shlex
import sys
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

import typer

from navarch.admin.join_requests import JoinCsr, decide, find_pending, list_join_csrs
from navarch.admin.membership import refuse_clash
from navarch.admin.tokens import create_token
from navarch.api import marks
from navarch.cli.files import read_file
from navarch.cli.options import hub_command, parse_seconds
from navarch.cli.output import TableFormat, show, show_data, table
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.link.identity import ca_hash
from navarch.objects.clock import utc_now
from navarch.recovery.inventory import read_clusters

commands = typer.Typer()
tokens = typer.Typer(no_args_is_help=True, help="Manage the bootstrap tokens with which agents ask to join.")
commands.add_typer(tokens, name="token")

_HELM_INSTALL = "helm upgrade --install navarch-agent charts/navarch-agent"
_ADVICE = {
    "command": "Run this against the member before {} (for the chart, see `-o helm`):",
    "helm": "Run this against the member before {}, with `--set image.repository=IMAGE`:",
    "values": "Install the chart navarch-agent on the member with these values before {}:",
}
_HEADINGS = ("NAME", "ID", "STATE", "TYPE", "MODE", "PROVIDER", "REGION", "ZONES", "LABELS", "CLUSTER-ID")

RequestName = Annotated[str, typer.Argument(help="The cluster's name, or its request's id.")]


@tokens.command()
@hub_command
async def create(
    hub: Client,
    ttl: Annotated[str, typer.Option(help="How long the token is valid, such as 30m or 24h.")] = "1h",
    auto_approve: Annotated[
        bool,
        typer.Option("--auto-approve", help="Let whoever has it join without approval, with any labels."),
    ] = False,
    hub_url: Annotated[str, typer.Option(help="The hub's URL for agents. Default: the kubeconfig's.")] = "",
    ca_file: Annotated[Path | None, typer.Option(help="That URL's CA. Default: the kubeconfig's.")] = None,
    output: Annotated[
        Literal["command", "helm", "values"],
        typer.Option("--output", "-o", help="The agent's command, Helm's command, or the chart's values."),
    ] = "command",
) -> None:
    """Create a token, and print the command that joins a cluster with it."""
    expires = utc_now() + timedelta(seconds=parse_seconds("--ttl", ttl))
    if not (ca := read_file(ca_file) if ca_file else hub.transport.connection.ca):
        raise NavarchError("the kubeconfig has no CA for an agent to pin; pass --ca-file")
    url, pin = hub_url or hub.transport.connection.server, f"sha256:{ca_hash(ca)}"
    token = await create_token(hub, ca, expires, auto_approve=auto_approve)
    values = {"hub": url, "token": token, "caHash": pin}
    print(_ADVICE[output].format(f"{expires:%Y-%m-%d %H:%M:%S} UTC"), file=sys.stderr)
    if output == "command":
        print(shlex.join(["navarch", "agent", "--hub", url, "--token", token, "--ca-hash", pin]))
    elif output == "helm":
        settings = shlex.join(f"--set-literal={key}={value}" for key, value in values.items())
        print(f"{_HELM_INSTALL} --namespace {marks.SYSTEM_NAMESPACE} --create-namespace {settings}")
    else:
        show_data(values, "yaml")


@commands.command()
@hub_command
async def requests(hub: Client, output: TableFormat = "table") -> None:
    """List the clusters that have asked to join, with what each says of itself."""
    csrs = await list_join_csrs(hub)
    if output in ("json", "yaml"):
        listed = [
            {"id": csr.registration.id, "state": csr.state} | json.loads(csr.claims.text) for csr in csrs
        ]
        show_data(listed, output)
    elif csrs:
        _print_table(csrs, wide=output == "wide")
    else:
        print("No cluster has asked to join.", file=sys.stderr)


@commands.command()
@hub_command
async def approve(hub: Client, name: RequestName) -> None:
    """Let a cluster join, with the labels that it asked for."""
    csr = await find_pending(hub, name)
    refuse_clash(csr.claims.name, csr.claims.cluster_id, await read_clusters(hub), rejoining=False)
    approved = await decide(hub, csr.request, approve=True, message="by `navarch approve`")
    _print_table([JoinCsr.of(approved)], wide=True)
    print(f"cluster {csr.claims.name} approved")


@commands.command()
@hub_command
async def deny(
    hub: Client,
    name: RequestName,
    reason: Annotated[str, typer.Option(help="What the agent is told.")] = "an administrator denied it",
) -> None:
    """Refuse a cluster's request to join."""
    csr = await find_pending(hub, name)
    await decide(hub, csr.request, approve=False, message=reason)
    print(f"cluster {csr.claims.name} denied")


def _print_table(csrs: list[JoinCsr], *, wide: bool) -> None:
    rows, end = [], None if wide else -1
    for csr in csrs:
        info = csr.claims
        labels = ",".join(f"{key}={value}" for key, value in info.labels.items())
        who = info.name, csr.registration.id[: None if wide else 12], csr.state, info.type, info.sync_mode
        where = info.provider, info.region, ",".join(info.zones), labels, info.cluster_id
        rows.append([cell or "<none>" for cell in (*who, *where)][:end])
    show(table(rows, _HEADINGS[:end]))
