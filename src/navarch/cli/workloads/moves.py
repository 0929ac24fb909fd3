"""`navarch moves`: the copies that wait for a replacement."""

from typing import Annotated, Literal

import typer

from navarch.api import marks
from navarch.api.compaction.ledger import copies_of
from navarch.api.kinds.bindings import Binding
from navarch.cli.options import (
    Everything,
    Names,
    OnlyClusters,
    OnlyNamespace,
    hub_command,
    require_names_or_all,
    split_commas,
)
from navarch.cli.output import TextOrJson, show_data
from navarch.cli.workloads.orders import give_order, print_copies, read_bindings, select_copies
from navarch.errors import NavarchError
from navarch.kube import Client

commands = typer.Typer()


@commands.command()
@hub_command
async def moves(
    hub: Client,
    action: Annotated[
        Literal["list", "finish"], typer.Argument(help="finish removes or shrinks the copies at once.")
    ] = "list",
    names: Names = None,
    everything: Everything = False,
    namespace: OnlyNamespace = None,
    clusters: OnlyClusters = None,
    output: TextOrJson = "text",
) -> None:
    """List the copies that wait before they leave a cluster or shrink, or end their wait."""
    if action == "finish":
        require_names_or_all("finish", names, everything)
    waiting = select_copies(
        await read_bindings(hub, namespace, names), _waiting_clusters, split_commas(clusters)
    )
    if action == "finish":
        if names and not waiting:
            raise NavarchError("none of those copies is waiting; `navarch moves` lists the ones that are")
        await give_order(hub, waiting, _waiting_clusters, marks.FINISH_MOVE, "remove")
    if output == "json":
        show_data({"moves": [move.as_data() | {"waitingFor": move.detail} for move in waiting]}, output)
    elif not waiting:
        print("No copy is waiting to leave a cluster.")
    elif action == "list":
        print_copies(waiting, "STATE")
        print("\n`navarch moves finish TYPE/NAME` removes or shrinks a copy without waiting.")
    else:
        for move in waiting:
            print(f"{move.binding.spec.resource.key} on {move.cluster} no longer waits")


def _waiting_clusters(binding: Binding) -> dict[str, str]:
    return {name: copy.waiting_for for name, copy in copies_of(binding.status).items() if copy.waiting_for}
