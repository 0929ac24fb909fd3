"""Commands for clusters that dial in."""

import json
import re
import shlex
import sys
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
import yaml

from navarch.admin.join_requests import JoinCsr, decide, find_pending, list_applications
from navarch.admin.membership import CLUSTERS, refuse_clash
from navarch.admin.tokens import create_token
from navarch.agent.app import run_agent
from navarch.agent.options import AgentOptions
from navarch.api import marks
from navarch.api.kinds.clusters import Cluster
from navarch.api.model import load
from navarch.cli.clusters.members import ClusterContext, Labels, Provider, Region, Zones
from navarch.cli.options import Context, Kubeconfig, on_hub, parse_labels, split_commas
from navarch.cli.programs.daemon import LogFormat, LogLevel, ProbeListen, serve
from navarch.errors import NavarchError
from navarch.kube import Client, load_kubeconfig
from navarch.kube.runtime.address import Address
from navarch.link.identity import TOKEN, ClusterInfo, ca_hash
from navarch.objects.clock import utc_now

commands = typer.Typer()
tokens = typer.Typer(no_args_is_help=True, help="Bootstrap tokens, with which agents ask to join.")
commands.add_typer(tokens, name="token")

TOKEN_VARIABLE = "NAVARCH_TOKEN"
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST = 3650 * 86400
_REPORTABLE = ("KubeCredentials", "KubeImpersonator")
_FILE_LIMIT = 2**20
_HELM_INSTALL = "helm upgrade --install navarch-agent charts/navarch-agent"

RequestName = Annotated[str, typer.Argument(help="The cluster's name, or its request's id.")]


class Output(StrEnum):
    TABLE = "table"
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"


class Invitation(StrEnum):
    COMMAND = "command"
    HELM = "helm"
    VALUES = "values"


@commands.command()
def agent(
    hub: Annotated[str, typer.Option(help="The URL of the hub's API server.")],
    pin: Annotated[str, typer.Option("--ca-hash", help="sha256:HEX, which pins the hub's CA.")],
    token: Annotated[str, typer.Option(envvar=TOKEN_VARIABLE, help="A bootstrap token, to join with.")] = "",
    token_file: Annotated[Path | None, typer.Option(help="A file that holds the token.")] = None,
    name: Annotated[
        str, typer.Option("--name", "--cluster-name", help="The cluster's name on the hub.")
    ] = "",
    name_prefix: Annotated[str, typer.Option(help="Without --name, one is made from this.")] = "cluster",
    cluster_type: Annotated[
        str, typer.Option("--cluster-type", "--type", help="standard or edge.")
    ] = "standard",
    labels: Labels = None,
    provider: Provider = "",
    region: Region = "",
    zones: Zones = None,
    sync_mode: Annotated[str, typer.Option(help="Pull, Push or Dual.")] = "Pull",
    status_frequency: Annotated[str, typer.Option(help="Report capacity at most this often.")] = "1s",
    report_secrets: Annotated[
        list[str] | None,
        typer.Option(
            help="Credentials to upload: KubeCredentials, KubeImpersonator, both, or None (default)."
        ),
    ] = None,
    api_endpoint: Annotated[
        str, typer.Option("--cluster-api-endpoint", help="The URL to report with them, if not the agent's.")
    ] = "",
    cluster_kubeconfig: Annotated[
        Path | None,
        typer.Option(
            "--cluster-kubeconfig",
            "--kubeconfig",
            help="The member's. Default: KUBECONFIG, ~/.kube/config, then the pod's account.",
        ),
    ] = None,
    cluster_context: ClusterContext = None,
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", help="Where on the member to keep credentials and state.")
    ] = AgentOptions.namespace,
    ca_file: Annotated[Path | None, typer.Option(help="The hub's CA, if strangers cannot fetch it.")] = None,
    proxy_url: Annotated[
        str, typer.Option(envvar="NAVARCH_PROXY_URL", help="An HTTP proxy on the way to the hub.")
    ] = "",
    renew_before: Annotated[
        str, typer.Option(help="When to renew the certificate. Default: with a third of its life left.")
    ] = "",
    probe_listen: ProbeListen = None,
    log_level: Annotated[LogLevel, typer.Option(help="The least severe messages to log.")] = LogLevel.INFO,
    log_format: LogFormat = "text",
) -> None:
    """Join a cluster to a hub by dialling out, and keep it in step."""
    if not re.fullmatch(r"https://[^\s/?#@]+(/\S*)?", hub):
        raise NavarchError("--hub must be the https:// URL of the hub's API server")
    if not re.fullmatch("sha256:[0-9a-f]{64}", pin.lower()):
        raise NavarchError("--ca-hash must be sha256: and 64 hex digits, as `navarch token create` prints it")
    if not name and len(name_prefix) > 41:
        raise NavarchError("--name-prefix may have at most 41 characters")
    claims = {
        "name": name or name_prefix,
        "clusterId": "0",
        "type": cluster_type.lower(),
        "syncMode": sync_mode.capitalize(),
        "labels": parse_labels(labels),
        "provider": provider,
        "region": region,
        "zones": split_commas(zones),
    }
    reported = _reported(split_commas(report_secrets))
    token, token_error = _token(token, token_file)
    options = AgentOptions(
        hub=hub.rstrip("/"),
        ca_hash=pin.lower().removeprefix("sha256:"),
        claims=ClusterInfo.parse(json.dumps(claims)),
        named=bool(name),
        token=token,
        token_error=token_error,
        ca=_read(ca_file) if ca_file else b"",
        proxy=proxy_url,
        namespace=namespace,
        status_frequency=_seconds("--status-frequency", status_frequency),
        report_credentials="KubeCredentials" in reported,
        report_impersonator="KubeImpersonator" in reported,
        api_endpoint=api_endpoint,
        renew_before=_seconds("--renew-before", renew_before) if renew_before else None,
        probe_listen=Address.parse_with_port(probe_listen, "--probe-listen"),
    )

    async def run() -> None:
        await run_agent(await load_kubeconfig(cluster_kubeconfig, cluster_context), options)

    serve(run(), log_level, log_format)


@tokens.command()
def create(
    ttl: Annotated[str, typer.Option(help="How long it is good for, such as 30m or 24h.")] = "1h",
    auto_approve: Annotated[
        bool, typer.Option("--auto-approve", help="Whoever has it joins unasked, with any labels.")
    ] = False,
    hub_url: Annotated[str, typer.Option(help="The hub's URL for agents. Default: the kubeconfig's.")] = "",
    ca_file: Annotated[Path | None, typer.Option(help="That URL's CA. Default: the kubeconfig's.")] = None,
    output: Annotated[
        Invitation,
        typer.Option("--output", "-o", help="The agent's command, Helm's command, or the chart's values."),
    ] = Invitation.COMMAND,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Make a token, and print the command that joins a cluster with it."""
    expires = utc_now() + timedelta(seconds=_seconds("--ttl", ttl))

    async def run(hub: Client) -> dict[str, str]:
        connection = hub.transport.connection
        if not (ca := _read(ca_file) if ca_file else connection.ca):
            raise NavarchError("the kubeconfig has no CA for an agent to pin; pass --ca-file")
        token = await create_token(hub, ca, expires, auto_approve=auto_approve)
        return {"hub": hub_url or connection.server, "token": token, "caHash": f"sha256:{ca_hash(ca)}"}

    values = on_hub(kubeconfig, context, run)
    advice = {
        Invitation.COMMAND: "Run this against the member before {} (for the chart, see `-o helm`):",
        Invitation.HELM: "Run this against the member before {}, with `--set image.repository=IMAGE`:",
        Invitation.VALUES: "Install the chart navarch-agent on the member with these values before {}:",
    }
    print(advice[output].format(f"{expires:%Y-%m-%d %H:%M:%S} UTC"), file=sys.stderr)
    print(_invitation(output, values))


@commands.command()
def requests(
    output: Annotated[Output, typer.Option("--output", "-o", help="The format.")] = Output.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List the clusters that have asked to join, with what each says of itself."""
    applications = on_hub(kubeconfig, context, list_applications)
    if output in (Output.JSON, Output.YAML):
        listed = [
            {"id": each.registration.id, "state": each.state} | json.loads(each.claims.text)
            for each in applications
        ]
        print(json.dumps(listed, indent=2) if output is Output.JSON else yaml.safe_dump(listed).rstrip())
    elif applications:
        _print_table(applications, wide=output is Output.WIDE)
    else:
        print("No cluster has asked to join.", file=sys.stderr)


@commands.command()
def approve(name: RequestName, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Let a cluster join, with the labels that it asked for."""

    async def run(hub: Client) -> JoinCsr:
        application = await find_pending(hub, name)
        clusters = [load(Cluster, each) for each in await hub.list(CLUSTERS)]
        refuse_clash(application.claims.name, application.claims.cluster_id, clusters, rejoining=False)
        request = await decide(hub, application.request, approve=True, message="by `navarch approve`")
        return JoinCsr.of(request)

    application = on_hub(kubeconfig, context, run)
    _print_table([application], wide=True)
    print(f"cluster {application.claims.name} approved")


@commands.command()
def deny(
    name: RequestName,
    reason: Annotated[str, typer.Option(help="What the agent is told.")] = "an administrator denied it",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Refuse a cluster's request to join."""

    async def run(hub: Client) -> str:
        application = await find_pending(hub, name)
        await decide(hub, application.request, approve=False, message=reason)
        return application.claims.name

    print(f"cluster {on_hub(kubeconfig, context, run)} denied")


def _invitation(form: Invitation, values: dict[str, str]) -> str:
    match form:
        case Invitation.COMMAND:
            flags = "--hub", values["hub"], "--token", values["token"], "--ca-hash", values["caHash"]
            return shlex.join(["navarch", "agent", *flags])
        case Invitation.HELM:
            settings = shlex.join(f"--set-literal={key}={value}" for key, value in values.items())
            return f"{_HELM_INSTALL} --namespace {marks.SYSTEM_NAMESPACE} --create-namespace {settings}"
        case Invitation.VALUES:
            return yaml.safe_dump(values, sort_keys=False).rstrip()


def _print_table(applications: list[JoinCsr], *, wide: bool) -> None:
    rows = [["NAME", "ID", "STATE", "TYPE", "MODE", "PROVIDER", "REGION", "ZONES", "LABELS", "CLUSTER-ID"]]
    for each in applications:
        claims = each.claims
        labels = ",".join(f"{key}={value}" for key, value in claims.labels.items())
        who = claims.name, each.registration.id[: None if wide else 12], each.state, claims.type
        where = claims.provider, claims.region, ",".join(claims.zones), labels, claims.cluster_id
        rows.append([cell or "<none>" for cell in (*who, claims.sync_mode, *where)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][: None if wide else -1]
    for row in rows:
        print("   ".join(map(str.ljust, row, widths)).rstrip())


def _token(given: str, file: Path | None) -> tuple[str, str]:
    """The token, or why there is none. Its file may well be removed once the cluster has joined."""
    try:
        token = (_read(file).decode(errors="replace") if file else given).strip()
    except NavarchError as error:
        return "", str(error)
    if token and not TOKEN.fullmatch(token):
        raise NavarchError(
            "the token is wrong: it must be 6 lower-case letters or digits, a dot, and 16 more"
        )
    return token, ""


def _reported(values: list[str]) -> list[str]:
    if values == ["both"]:
        return list(_REPORTABLE)
    if values != ["None"] and not set(values) <= set(_REPORTABLE):
        raise NavarchError(f"--report-secrets takes {', '.join(_REPORTABLE)}, both, or None alone")
    return values


def _seconds(option: str, duration: str) -> float:
    """From 90, 90s or 1h30m."""
    text = duration if duration[-1:].isalpha() else f"{duration}s"
    parts = re.findall(r"(\d{1,9}(?:\.\d{1,9})?)([smhd])", text)
    seconds = sum(float(amount) * _UNITS[unit] for amount, unit in parts)
    if "".join(map("".join, parts)) != text or not 0 < seconds <= _LONGEST:
        raise NavarchError(f"{option} must be a time such as 30s, 10m or 24h, above zero and up to ten years")
    return seconds


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_FILE_LIMIT)
    except OSError as error:
        raise NavarchError(f"cannot read {path}: {error.strerror}") from None
