"""`navarch top`: the CPU and memory that pods and nodes use, on every member."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Annotated, Literal, TypeAlias

import typer

from navarch.admin.live.members import TIMEOUT_SECONDS, ask_clusters, by_cause, member_gateway
from navarch.admin.live.targets import ObjectName, not_found
from navarch.admin.live.usage import MemberUsage, Usage, UsageQuery, read_node_usage, read_pod_usage
from navarch.cli.live.options import AllNamespaces, NoHeaders, Selector, Timeout, chosen_namespace
from navarch.cli.live.printers import print_error, print_none_found, print_warning
from navarch.cli.options import Namespace, OnlyClusters, hub_command
from navarch.cli.output import show, table
from navarch.errors import NavarchError
from navarch.kube import ApiError, Client
from navarch.kube.errors import is_forbidden
from navarch.objects.quantities import Resources, add_resources

commands = typer.Typer()
top = typer.Typer(no_args_is_help=True, help="Show what pods or nodes use, on every member.")
commands.add_typer(top, name="top")

_Rows: TypeAlias = list[tuple[str, Usage]]
"""Each with the name of its cluster."""
_Name = Annotated[str, typer.Argument(metavar="[NAME]", help="Only the one of this name, on any member.")]
_SortBy = Annotated[
    Literal["cpu", "memory"] | None,
    typer.Option(help="Put the largest first, across the fleet. Default: by cluster."),
]
_ShowSwap = Annotated[bool, typer.Option("--show-swap", help="Also show swap.")]

_HEADINGS = {"cpu": "CPU(cores)", "memory": "MEMORY(bytes)", "swap": "SWAP(bytes)"}
_UNKNOWN = "<unknown>"


@top.command("po", hidden=True)
@top.command("pod", hidden=True)
@top.command("pods")
@hub_command
async def pods(
    hub: Client,
    name: _Name = "",
    namespace: Namespace = "",
    everywhere: AllNamespaces = False,
    selector: Selector = "",
    field_selector: Annotated[str, typer.Option(help="A field selector, on the pods.")] = "",
    containers: Annotated[bool, typer.Option("--containers", help="A row for each container.")] = False,
    sort_by: _SortBy = None,
    with_sum: Annotated[bool, typer.Option("--sum", help="Add up the rows that are shown.")] = False,
    show_swap: _ShowSwap = False,
    no_headers: NoHeaders = False,
    clusters: OnlyClusters = None,
    seconds: Timeout = TIMEOUT_SECONDS,
) -> None:
    """Show the CPU and memory that pods use. Exits 1 if a cluster gave no answer."""
    if name and (selector or field_selector or everywhere):
        raise NavarchError("a NAME cannot be combined with a selector or --all-namespaces")
    namespace = chosen_namespace(hub, namespace, everywhere=everywhere)
    query = UsageQuery(name=name, namespace=namespace, labels=selector, fields=field_selector)
    rows, has_failed = await _read_fleet(hub, "pod", read_pod_usage, query, clusters or (), seconds)
    resources = _resources(show_swap=show_swap)
    headings = ["CLUSTER", *["NAMESPACE"] * everywhere, *["POD"] * containers, "NAME"]
    lines = []
    for cluster, pod in _sorted(rows, sort_by):
        place = [cluster, *[pod.namespace] * everywhere, *[pod.name] * containers]
        parts = pod.containers if containers else {pod.name: pod.used}
        for part in sorted(parts, key=lambda part: (-parts[part].get(sort_by or "", 0), part)):
            lines.append([*place, part, *_amounts(parts[part], resources)])
    if with_sum and rows:
        blank, total = [""] * len(headings), add_resources(pod.used for _, pod in rows)
        lines += [[*blank, *["________"] * len(resources)], [*blank, *_amounts(total, resources)]]
    headings += (_HEADINGS[resource] for resource in resources)
    show(table(lines, () if no_headers or not lines else headings))
    raise typer.Exit(has_failed)


@top.command("no", hidden=True)
@top.command("node", hidden=True)
@top.command("nodes")
@hub_command
async def nodes(
    hub: Client,
    name: _Name = "",
    selector: Selector = "",
    sort_by: _SortBy = None,
    show_capacity: Annotated[
        bool, typer.Option("--show-capacity", help="Percentages of capacity, not of what is allocatable.")
    ] = False,
    show_swap: _ShowSwap = False,
    no_headers: NoHeaders = False,
    clusters: OnlyClusters = None,
    seconds: Timeout = TIMEOUT_SECONDS,
    _: Annotated[str, typer.Option("--namespace", "-n", hidden=True)] = "",
) -> None:
    """Show the CPU and memory that nodes use. Exits 1 if a cluster gave no answer."""
    if name and selector:
        raise NavarchError("a NAME cannot be combined with --selector")
    query = UsageQuery(name=name, labels=selector)
    rows, has_failed = await _read_fleet(hub, "node", read_node_usage, query, clusters or (), seconds)
    resources = _resources(show_swap=show_swap)
    lines = [
        [
            cluster,
            node.name,
            *_shares(node.used, node.capacity if show_capacity else node.allocatable, resources),
        ]
        for cluster, node in _sorted(rows, sort_by)
    ]
    measures = (heading for name in resources for heading in (_HEADINGS[name], f"{name.upper()}(%)"))
    show(table(lines, () if no_headers or not lines else ["CLUSTER", "NAME", *measures]))
    raise typer.Exit(has_failed)


async def _read_fleet(
    hub: Client,
    kind: str,
    read: Callable[[Client, UsageQuery], Awaitable[MemberUsage]],
    query: UsageQuery,
    clusters: Sequence[str],
    seconds: float,
) -> tuple[_Rows, bool]:
    """The rows, and whether the command has failed. What is missing from them goes to standard error."""
    if "/" in query.name or query.name in (".", ".."):
        raise NavarchError(f"expected the NAME of a {kind}, not {query.name!r}; -l chooses several")
    failures, refusals = dict[str, str](), dict[str, str]()
    async with member_gateway(hub, query.namespace, clusters, seconds) as gateway:

        async def ask(cluster: str) -> MemberUsage:
            try:
                async with gateway.in_time():
                    return await read(gateway.member(cluster), query)
            except ApiError as error:
                if is_forbidden(error) and not clusters:  # A tenant has rights only where its workloads are.
                    refusals[cluster] = str(error)
                raise

        answers = await ask_clusters(gateway.wanted, ask, failures)
    if not answers:
        raise NavarchError("; ".join(["no cluster gave an answer", *by_cause(failures)]))
    rows = [(cluster, row) for cluster, answer in answers.items() for row in answer.rows]
    unsampled = {cluster: answer.unsampled for cluster, answer in answers.items() if answer.unsampled}
    errors = {cluster: cause for cluster, cause in failures.items() if cluster not in refusals}
    (refusals if any(row.used for _, row in rows) else errors).update(unsampled)
    noted = (f"{cluster}: {text}" for cluster, answer in answers.items() for text in answer.warnings)
    for warning in (*noted, *by_cause(refusals)):
        print_warning(warning)
    for message in by_cause(errors):
        print_error(message)
    if not (rows or unsampled):
        if query.name:
            raise NavarchError(not_found(ObjectName(kind, query.name), query.namespace, list(answers)))
        if not errors:
            print_none_found(query.namespace)
    return rows, bool(errors)


def _resources(*, show_swap: bool) -> list[str]:
    return [resource for resource in _HEADINGS if show_swap or resource != "swap"]


def _sorted(rows: _Rows, sort_by: str | None) -> _Rows:
    return sorted(
        rows, key=lambda row: (-row[1].used.get(sort_by or "", -1), row[0], row[1].namespace, row[1].name)
    )


def _amounts(used: Resources, resources: Sequence[str]) -> Iterator[str]:
    return map(partial(_amount, used), resources)


def _amount(used: Resources, resource: str) -> str:
    thousandths = used.get(resource, 0)
    return f"{thousandths}m" if resource == "cpu" else f"{thousandths // 1000 // 2**20}Mi"


def _shares(used: Resources, available: Resources, resources: Sequence[str]) -> Iterator[str]:
    for resource in resources:
        yield _amount(used, resource) if resource in used else _UNKNOWN
        is_known = resource in used and available.get(resource)
        yield f"{100 * used[resource] // available[resource]}%" if is_known else _UNKNOWN
