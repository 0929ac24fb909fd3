"""`navarch retained`."""

from typing import Annotated, Literal

import typer

from navarch.api import marks
from navarch.api.kinds.bindings import Binding
from navarch.cli.options import Context, Kubeconfig, OnlyClusters, OnlyNamespace, Yes, on_hub, split_commas
from navarch.cli.output import confirm, count, show_data
from navarch.cli.workloads.orders import (
    Chosen,
    Everything,
    Names,
    choose,
    give_order,
    list_bindings,
    print_chosen,
)
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.objects.identity import NAMESPACE, Obj
from navarch.planner.removal.retention import describe_retention

commands = typer.Typer()


@commands.command()
def retained(
    action: Annotated[
        Literal["list", "remove"], typer.Argument(help="remove deletes the copies, and so their data.")
    ] = "list",
    names: Names = None,
    everything: Everything = False,
    namespace: OnlyNamespace = None,
    clusters: OnlyClusters = None,
    yes: Yes = False,
    output: Annotated[Literal["text", "json"], typer.Option("--output", "-o", help="For list.")] = "text",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List the claims and volumes that clusters retain for their data, or remove them."""
    if action == "remove" and bool(names) == everything:
        raise NavarchError("name what to remove, as TYPE/NAME, or else pass --all")
    if action == "remove" and output != "text":
        raise NavarchError("--output is for the list")

    async def run(hub: Client) -> None:
        bindings = await list_bindings(hub, namespace or "", names or ())
        copies = choose(bindings, _retaining_clusters, split_commas(clusters))
        if action == "remove":
            await _remove(hub, copies, is_named=bool(names), yes=yes)
        elif output == "json":
            show_data({"retained": list(map(_as_data, copies))}, output)
        elif copies:
            print_chosen(copies, "STATE")
            print("\n`navarch retained remove TYPE/NAME --cluster NAME` deletes a copy, and so its data.")
        else:
            print("Nothing is retained.")

    on_hub(kubeconfig, context, run)


async def _remove(hub: Client, retained: list[Chosen], *, is_named: bool, yes: bool) -> None:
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
    print_chosen(copies, "STATE")
    confirm(f"Delete {count(len(copies), 'retained object')}, with the data?", yes=yes)
    await give_order(hub, copies, _retaining_clusters, marks.REMOVE_RETAINED, "remove")
    print(f"\n{count(len(copies), 'retained object')} will be removed.")


def _retaining_clusters(binding: Binding) -> dict[str, str]:
    key = binding.spec.resource.key
    return {retention.name: describe_retention(key, retention) for retention in binding.spec.retained}


def _as_data(copy: Chosen) -> Obj:
    claims = next(each.claims for each in copy.binding.spec.retained if each.name == copy.cluster)
    return copy.as_data() | {"claims": claims}
