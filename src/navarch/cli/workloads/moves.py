"""`navarch moves`."""

from typing import Annotated, Literal

import typer

from navarch.api import marks
from navarch.api.compaction.ledger import copies_of
from navarch.api.kinds.bindings import Binding
from navarch.cli.options import Context, Kubeconfig, OnlyClusters, OnlyNamespace, on_hub, split_commas
from navarch.cli.output import show_data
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

commands = typer.Typer()


@commands.command()
def moves(
    action: Annotated[
        Literal["list", "finish"], typer.Argument(help="finish lets the old copies go without waiting.")
    ] = "list",
    names: Names = None,
    everything: Everything = False,
    namespace: OnlyNamespace = None,
    clusters: OnlyClusters = None,
    output: Annotated[Literal["text", "json"], typer.Option("--output", "-o")] = "text",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List the copies that wait before they leave a cluster or shrink, or let them go now."""
    if action == "finish" and bool(names) == everything:
        raise NavarchError("name what to let go, as TYPE/NAME, or else pass --all")

    async def run(hub: Client) -> list[Chosen]:
        bindings = await list_bindings(hub, namespace or "", names or ())
        waiting = choose(bindings, _waiting_clusters, split_commas(clusters))
        if action == "finish":
            if names and not waiting:
                raise NavarchError("none of those copies is waiting; `navarch moves` lists the ones that are")
            await give_order(hub, waiting, _waiting_clusters, marks.FINISH_MOVE, "remove")
        return waiting

    waiting = on_hub(kubeconfig, context, run)
    if output == "json":
        show_data({"moves": [move.as_data() | {"waitingFor": move.detail} for move in waiting]}, output)
    elif not waiting:
        print("No copy is waiting to leave a cluster.")
    elif action == "list":
        print_chosen(waiting, "STATE")
        print("\n`navarch moves finish TYPE/NAME` lets a copy go without waiting.")
    else:
        for move in waiting:
            print(f"{move.binding.spec.resource.key} on {move.cluster} no longer waits")


def _waiting_clusters(binding: Binding) -> dict[str, str]:
    return {name: copy.waiting_for for name, copy in copies_of(binding.status).items() if copy.waiting_for}
