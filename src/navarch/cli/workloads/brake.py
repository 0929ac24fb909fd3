"""`navarch brake`: the removals that the deletion brake holds."""

from typing import Annotated, Literal

import typer

from navarch.api import marks
from navarch.api.kinds.bindings import Binding
from navarch.cli.options import OnlyClusters, OnlyNamespace, hub_command, split_commas
from navarch.cli.output import TextOrJson, show_data
from navarch.cli.workloads.orders import SelectedCopy, give_order, print_copies, read_bindings, select_copies
from navarch.kube import Client
from navarch.planner.removal.orders import KEEP_WHEN_UNUSED, orders_on

commands = typer.Typer()


@commands.command()
@hub_command
async def brake(
    hub: Client,
    action: Annotated[
        Literal["list", "release", "keep"],
        typer.Argument(help="release lets the removals go ahead; keep leaves the copies, unmanaged."),
    ] = "list",
    namespace: OnlyNamespace = None,
    clusters: OnlyClusters = None,
    output: TextOrJson = "text",
) -> None:
    """List the removals that the deletion brake holds, or release them."""
    bindings = await read_bindings(hub, namespace)
    held = select_copies(bindings, _held_clusters, split_commas(clusters))
    if action == "release":
        await give_order(hub, held, _held_clusters, marks.BRAKE, "remove")
    elif action == "keep":
        # Dependencies first, or the hub would remove them once their users are released.
        await give_order(hub, _used_by(held, bindings), _pulled_clusters, marks.BRAKE, KEEP_WHEN_UNUSED)
        await give_order(hub, held, _held_clusters, marks.BRAKE, "keep")
    if output == "json":
        show_data({"removals": [removal.as_data() for removal in held]}, output)
    elif not held:
        print("The brake holds nothing.")
    elif action == "list":
        print_copies(held)
        print(f"\n{len(held)} removals are held. Undo the change, or run `navarch brake release`.")
    else:
        result = "removed" if action == "release" else "left in place, unmanaged"
        print(f"{len(held)} copies will be {result}.")


def _used_by(users: list[SelectedCopy], bindings: list[Binding]) -> list[SelectedCopy]:
    """The copies that these copies pull along, directly or not."""
    names = {(user.binding.metadata.namespace, user.binding.metadata.name, user.cluster) for user in users}
    used = {
        (binding.metadata.uid, target.name): SelectedCopy(binding, target.name, "")
        for binding in bindings
        for dependent in binding.spec.required_by
        for target in dependent.clusters
        if (dependent.namespace, dependent.name, target.name) in names
        and (binding.metadata.namespace, binding.metadata.name, target.name) not in names
    }
    return [*used.values(), *_used_by([*users, *used.values()], bindings)] if used else []


def _pulled_clusters(binding: Binding) -> dict[str, str]:
    return {target.name: "" for dependent in binding.spec.required_by for target in dependent.clusters}


def _held_clusters(binding: Binding) -> dict[str, str]:
    ordered = orders_on(binding.metadata, marks.BRAKE)
    held = (removal.name for removal in binding.spec.leaving if removal.brake == "Held")
    return {name: "" for name in held if name not in ordered}
