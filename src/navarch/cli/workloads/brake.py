"""`navarch brake`."""

from typing import Annotated, Literal

import typer

from navarch.api import marks
from navarch.api.kinds.bindings import Binding
from navarch.cli.options import Context, Kubeconfig, OnlyClusters, OnlyNamespace, on_hub, split_commas
from navarch.cli.output import show_data
from navarch.cli.workloads.orders import Chosen, choose, give_order, list_bindings, print_chosen
from navarch.kube import Client
from navarch.planner.removal.orders import orders_on

commands = typer.Typer()


@commands.command()
def brake(
    action: Annotated[
        Literal["list", "release", "keep"],
        typer.Argument(
            help="release lets the removals go ahead; keep leaves the copies in place, unmanaged."
        ),
    ] = "list",
    namespace: OnlyNamespace = None,
    clusters: OnlyClusters = None,
    output: Annotated[Literal["text", "json"], typer.Option("--output", "-o")] = "text",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List the removals that the deletion brake holds, or release them."""

    async def run(hub: Client) -> list[Chosen]:
        held = choose(await list_bindings(hub, namespace or ""), _held_clusters, split_commas(clusters))
        if action != "list":
            await give_order(
                hub, held, _held_clusters, marks.BRAKE, "remove" if action == "release" else "keep"
            )
        return held

    held = on_hub(kubeconfig, context, run)
    if output == "json":
        show_data({"removals": [removal.as_data() for removal in held]}, output)
    elif not held:
        print("The brake holds nothing.")
    elif action == "list":
        print_chosen(held)
        print(f"\n{len(held)} removals are held. Undo the change, or run `navarch brake release`.")
    else:
        print(
            f"{len(held)} copies will be {'removed' if action == 'release' else 'left in place, unmanaged'}."
        )


def _held_clusters(binding: Binding) -> dict[str, str]:
    ordered = orders_on(binding.metadata, marks.BRAKE)
    return {
        each.name: "" for each in binding.spec.leaving if each.brake == "Held" and each.name not in ordered
    }
