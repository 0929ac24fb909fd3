"""`navarch retained`: the copies that stay on a cluster for their data."""

from typing import Annotated, Literal

import typer

from navarch.api import marks
from navarch.api.kinds.bindings import Binding
from navarch.cli.options import (
    Everything,
    Names,
    OnlyClusters,
    OnlyNamespace,
    Yes,
    hub_command,
    require_names_or_all,
    split_commas,
)
from navarch.cli.output import TextOrJson, confirm, count, show_data
from navarch.cli.workloads.orders import SelectedCopy, give_order, print_copies, read_bindings, select_copies
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.objects.identity import NAMESPACE, Obj
from navarch.planner.removal.retention import describe_retention

commands = typer.Typer()


@commands.command()
@hub_command
async def retained(
    hub: Client,
    action: Annotated[
        Literal["list", "remove"], typer.Argument(help="remove deletes the copies, and so their data.")
    ] = "list",
    names: Names = None,
    everything: Everything = False,
    namespace: OnlyNamespace = None,
    clusters: OnlyClusters = None,
    yes: Yes = False,
    output: TextOrJson = "text",
) -> None:
    """List the claims and volumes that clusters retain for their data, or remove them."""
    if action == "remove":
        require_names_or_all(action, names, everything)
        if output != "text":
            raise NavarchError("--output is for the list")
    copies = select_copies(
        await read_bindings(hub, namespace, names), _retaining_clusters, split_commas(clusters)
    )
    if action == "remove":
        await _remove(hub, copies, is_named=bool(names), yes=yes)
    elif output == "json":
        show_data({"retained": list(map(_as_data, copies))}, output)
    elif copies:
        print_copies(copies, "STATE")
        print("\n`navarch retained remove TYPE/NAME --cluster NAME` deletes a copy, and so its data.")
    else:
        print("Nothing is retained.")


async def _remove(hub: Client, retained: list[SelectedCopy], *, is_named: bool, yes: bool) -> None:
    copies = [copy for copy in retained if copy.binding.spec.resource.key.group_kind != NAMESPACE]
    if not copies and is_named:
        raise NavarchError(
            "a retained Namespace goes by itself, once its claims are removed"
            if retained
            else "none of those copies is retained; `navarch retained` lists the ones that are"
        )
    if not copies:
        print("Nothing is retained.")
        return
    print_copies(copies, "STATE")
    confirm(f"Delete {count(len(copies), 'retained object')}, with the data?", yes=yes)
    await give_order(hub, copies, _retaining_clusters, marks.REMOVE_RETAINED, "remove")
    print(f"\n{count(len(copies), 'retained object')} will be removed.")


def _retaining_clusters(binding: Binding) -> dict[str, str]:
    key = binding.spec.resource.key
    return {retention.name: describe_retention(key, retention) for retention in binding.spec.retained}


def _as_data(copy: SelectedCopy) -> Obj:
    claims = next(kept.claims for kept in copy.binding.spec.retained if kept.name == copy.cluster)
    return copy.as_data() | {"claims": claims}
