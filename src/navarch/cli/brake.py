"""`navarch brake`."""

import asyncio
import json
from typing import Annotated, Literal, NamedTuple

import typer

from navarch.api import marks, served
from navarch.api.bindings import Binding
from navarch.api.model import load
from navarch.cli.options import Context, Kubeconfig, OnlyClusters, OnlyNamespace, on_hub, split_commas
from navarch.errors import NavarchError
from navarch.hub.store import resource_of
from navarch.kube import Client, ConflictError
from navarch.plan.departures import brake_orders

commands = typer.Typer()

_AT_ONCE = 16


class _Held(NamedTuple):
    binding: Binding
    clusters: list[str]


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

    async def run(hub: Client) -> list[_Held]:
        held = await _find_held(hub, namespace or "", split_commas(clusters))
        if action != "list":
            order = "remove" if action == "release" else "keep"
            for start in range(0, len(held), _AT_ONCE):
                await asyncio.gather(*(_order(hub, each, order) for each in held[start : start + _AT_ONCE]))
        return held

    rows = [
        (each.binding.spec.resource, name)
        for each in on_hub(kubeconfig, context, run)
        for name in each.clusters
    ]
    if output == "json":
        fields = ("kind", "namespace", "name")
        removals = [
            {"cluster": c, "apiVersion": r.api_version} | {f: getattr(r, f) for f in fields} for r, c in rows
        ]
        print(json.dumps({"removals": removals}, indent=2))
    elif not rows:
        print("The brake holds nothing.")
    elif action == "list":
        width = max(len("CLUSTER"), *(len(name) for _, name in rows))
        print(
            f"{'CLUSTER':{width}}   OBJECT",
            *(f"{name:{width}}   {each.key}" for each, name in rows),
            sep="\n",
        )
        print(f"\n{len(rows)} removals are held. Undo the change, or run `navarch brake release`.")
    else:
        print(
            f"{len(rows)} copies will be {'removed' if action == 'release' else 'left in place, unmanaged'}."
        )


async def _find_held(hub: Client, namespace: str, only: list[str]) -> list[_Held]:
    kinds = (
        [served.RESOURCE_BINDING] if namespace else [served.RESOURCE_BINDING, served.CLUSTER_RESOURCE_BINDING]
    )
    bindings = [
        load(Binding, each) for kind in kinds for each in await hub.list(resource_of(kind), namespace)
    ]
    held = (
        _Held(each, [name for name in _held_clusters(each) if not only or name in only]) for each in bindings
    )
    return [each for each in held if each.clusters]


def _held_clusters(binding: Binding) -> list[str]:
    ordered = brake_orders(binding.metadata)
    return [each.name for each in binding.spec.leaving if each.brake == "Held" and each.name not in ordered]


async def _order(hub: Client, held: _Held, order: str) -> None:
    """The order names its clusters, so it cannot release a removal that nobody has seen."""
    binding, (namespace, name) = held.binding, (held.binding.metadata.namespace, held.binding.metadata.name)
    resource = resource_of(served.RESOURCE_BINDING if namespace else served.CLUSTER_RESOURCE_BINDING)
    for _ in range(10):
        orders = brake_orders(binding.metadata) | dict.fromkeys(
            set(held.clusters) & set(_held_clusters(binding)), order
        )
        change = {
            "resourceVersion": binding.metadata.resource_version,
            "annotations": {marks.BRAKE: json.dumps(orders)},
        }
        try:
            await hub.patch(resource, name, namespace, {"metadata": change})
        except ConflictError:
            if (found := await hub.get(resource, name, namespace)) is None:
                return
            binding = load(Binding, found)
        else:
            return
    raise NavarchError(f"the binding {name} keeps changing; try again")
