"""`navarch brake`."""

from typing import Annotated, Literal

import typer

from navarch.api import marks
from navarch.api.kinds.bindings import Binding
from navarch.cli.options import Context, Kubeconfig, OnlyClusters, OnlyNamespace, on_hub, split_commas
from navarch.cli.output import show_data
from navarch.cli.workloads.orders import Chosen, choose, give_order, list_bindings, print_chosen
from navarch.kube import Client
from navarch.planner.removal.orders import KEEP_WHEN_UNUSED, orders_on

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
        bindings = await list_bindings(hub, namespace or "")
        held = choose(bindings, _held_clusters, split_commas(clusters))
        if (
            action == "keep"
        ):  # Dependencies first, or the hub would remove them once their users are released.
            await give_order(hub, _used_by(held, bindings), _pulled_clusters, marks.BRAKE, KEEP_WHEN_UNUSED)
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


def _used_by(users: list[Chosen], bindings: list[Binding]) -> list[Chosen]:
    """The copies that these copies pull along, directly or not."""
    names = {(user.binding.metadata.namespace, user.binding.metadata.name, user.cluster) for user in users}
    used = {
        (binding.metadata.uid, target.name): Chosen(binding, target.name, "")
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
    return {
        each.name: "" for each in binding.spec.leaving if each.brake == "Held" and each.name not in ordered
    }
