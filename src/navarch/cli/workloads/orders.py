"""`navarch brake`, `moves` and `retained`: they list copies that wait, and write orders on their bindings."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import wraps
from typing import Annotated, Any, Literal, NamedTuple

import typer

from navarch.admin.discovery import binding_resource
from navarch.api import marks
from navarch.api.kinds.bindings import Binding
from navarch.api.model import load
from navarch.cli import options
from navarch.cli.bindings import read_bindings
from navarch.cli.liveness import relying_on_hub
from navarch.cli.output import TextOrJson, confirm, show, show_data, table
from navarch.errors import NavarchError
from navarch.kube import Client, ConflictError, NotFoundError
from navarch.kube.runtime.queue import gather_bounded
from navarch.kube.runtime.retry import retry_on_conflict
from navarch.objects.identity import NAMESPACE, Obj
from navarch.objects.text import count
from navarch.planner.removal.orders import KEEP_WHEN_UNUSED, orders_on
from navarch.planner.removal.retention import describe_retention
from navarch.views.copies import waiting_copies

commands = typer.Typer()

_MAX_AT_ONCE, _MAX_ATTEMPTS = 16, 10

_Command = Callable[..., Awaitable[None]]
ClusterFinder = Callable[[Binding], Mapping[str, str]]
"""Gives the clusters of a binding that a command is about, each with a detail to print."""


class SelectedCopy(NamedTuple):
    """One copy that a command lists or acts on."""

    binding: Binding
    cluster: str
    detail: str

    def as_data(self) -> Obj:
        template = self.binding.spec.resource
        identity = {"kind": template.kind, "namespace": template.namespace, "name": template.name}
        return {"cluster": self.cluster, "apiVersion": template.api_version, **identity}


def _select_copies(
    bindings: Sequence[Binding], find: ClusterFinder, clusters: options.OnlyClusters
) -> list[SelectedCopy]:
    return [
        SelectedCopy(binding, cluster, detail)
        for binding in bindings
        for cluster, detail in find(binding).items()
        if not clusters or cluster in clusters
    ]


def _print_copies(selected: Sequence[SelectedCopy], detail_heading: str = "") -> None:
    rows = ([copy.cluster, str(copy.binding.spec.resource.key), copy.detail] for copy in selected)
    show(table(rows, ("CLUSTER", "OBJECT", detail_heading)))


async def _give_order(
    hub: Client, selected: Sequence[SelectedCopy], find: ClusterFinder, annotation: str, order: str
) -> None:
    """Writes the order for each copy that `find` still gives when its binding is patched."""
    by_binding: dict[str, list[SelectedCopy]] = {}
    for copy in selected:
        by_binding.setdefault(copy.binding.metadata.uid, []).append(copy)

    async def write(copies: Sequence[SelectedCopy]) -> None:
        binding, clusters = copies[0].binding, {copy.cluster for copy in copies}
        namespace, name, uid = binding.metadata.namespace, binding.metadata.name, binding.metadata.uid
        resource = binding_resource(namespace)

        async def attempt() -> None:
            nonlocal binding
            orders = dict.fromkeys(clusters.intersection(find(binding)), order)
            annotations = {annotation: json.dumps(orders_on(binding.metadata, annotation) | orders)}
            metadata = {"resourceVersion": binding.metadata.resource_version, "annotations": annotations}
            try:
                await hub.patch(resource, name, namespace, {"metadata": metadata})
            except ConflictError:
                found = await hub.get(resource, name, namespace)
                if found and (binding := load(Binding, found)).metadata.uid == uid:
                    raise

        with suppress(NotFoundError):
            await retry_on_conflict(attempt, limit=_MAX_ATTEMPTS, subject=f"the binding {name}")

    await gather_bounded(write, by_binding.values(), _MAX_AT_ONCE)


def _listing_needs_a_hub(command: _Command) -> _Command:
    """A list shows stored status, which is stale while the hub is down. An order just waits for it."""

    @wraps(command)
    async def run(hub: Client, /, **arguments: Any) -> None:
        async with relying_on_hub(hub) if arguments["action"] == "list" else nullcontext():
            await command(hub, **arguments)

    return run


@commands.command()
@options.hub_command
@_listing_needs_a_hub
async def brake(
    hub: Client,
    action: Annotated[
        Literal["list", "release", "keep"],
        typer.Argument(help="release lets the removals go ahead; keep leaves the copies, unmanaged."),
    ] = "list",
    namespace: options.OnlyNamespace = None,
    clusters: options.OnlyClusters = None,
    output: TextOrJson = "text",
) -> None:
    """List the removals that the deletion brake holds, or release them."""
    bindings = await read_bindings(hub, namespace)
    held = _select_copies(bindings, _held_clusters, clusters)
    if action == "release":
        await _give_order(hub, held, _held_clusters, marks.BRAKE, "remove")
    elif action == "keep":
        # Dependencies first, or the hub would remove them once their users are released.
        await _give_order(hub, _used_by(held, bindings), _pulled_clusters, marks.BRAKE, KEEP_WHEN_UNUSED)
        await _give_order(hub, held, _held_clusters, marks.BRAKE, "keep")
    if output == "json":
        show_data({"removals": [removal.as_data() for removal in held]}, output)
    elif not held:
        print("The brake holds nothing.")
    elif action == "list":
        _print_copies(held)
        print(f"\n{len(held)} removals are held. Undo the change, or run `navarch brake release`.")
    else:
        result = "removed" if action == "release" else "left in place, unmanaged"
        if copies := [copy for copy in held if not copy.detail]:
            print(f"{len(copies)} copies will be {result}.")
        if edits := len(held) - len(copies):
            print(f"What edits take out of {count(edits, 'release')} will be {result}.")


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
    held = {removal.name: "" for removal in binding.spec.leaving if removal.brake == "Held"}
    for drop in (drop for drop in binding.spec.drops if drop.brake == "Held"):
        held[drop.name] = f"an edit removes {count(drop.objects, 'object')} of its release"
    return {name: detail for name, detail in held.items() if name not in ordered}


@commands.command()
@options.hub_command
@_listing_needs_a_hub
async def moves(
    hub: Client,
    action: Annotated[
        Literal["list", "finish"], typer.Argument(help="finish removes or shrinks the copies at once.")
    ] = "list",
    names: options.Names = None,
    everything: options.Everything = False,
    namespace: options.OnlyNamespace = None,
    clusters: options.OnlyClusters = None,
    output: TextOrJson = "text",
) -> None:
    """List the copies that wait before they leave a cluster or shrink, or end their wait."""
    if action == "finish":
        options.require_names_or_all("finish", names, everything)
    waiting = _select_copies(await read_bindings(hub, namespace, names), waiting_copies, clusters)
    if action == "finish":
        if names and not waiting:
            raise NavarchError("none of those copies is waiting; `navarch moves` lists the ones that are")
        await _give_order(hub, waiting, waiting_copies, marks.FINISH_MOVE, "remove")
    if output == "json":
        show_data({"moves": [move.as_data() | {"waitingFor": move.detail} for move in waiting]}, output)
    elif not waiting:
        print("No copy is waiting to leave a cluster.")
    elif action == "list":
        _print_copies(waiting, "STATE")
        print("\n`navarch moves finish TYPE/NAME` removes or shrinks a copy without waiting.")
    else:
        for move in waiting:
            print(f"{move.binding.spec.resource.key} on {move.cluster} no longer waits")


@commands.command()
@options.hub_command
@_listing_needs_a_hub
async def retained(
    hub: Client,
    action: Annotated[
        Literal["list", "remove"], typer.Argument(help="remove deletes the copies, and so their data.")
    ] = "list",
    names: options.Names = None,
    everything: options.Everything = False,
    namespace: options.OnlyNamespace = None,
    clusters: options.OnlyClusters = None,
    yes: options.Yes = False,
    output: TextOrJson = "text",
) -> None:
    """List the claims and volumes that clusters retain for their data, or remove them."""
    if action == "remove":
        options.require_names_or_all(action, names, everything)
        if output != "text":
            raise NavarchError("--output is for the list")
    copies = _select_copies(await read_bindings(hub, namespace, names), _retaining_clusters, clusters)
    if action == "remove":
        await _remove(hub, copies, is_named=bool(names), yes=yes)
    elif output == "json":
        show_data({"retained": list(map(_as_data, copies))}, output)
    elif copies:
        _print_copies(copies, "STATE")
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
    _print_copies(copies, "STATE")
    confirm(f"Delete {count(len(copies), 'retained object')}, with the data?", yes=yes)
    await _give_order(hub, copies, _retaining_clusters, marks.REMOVE_RETAINED, "remove")
    print(f"\n{count(len(copies), 'retained object')} will be removed.")


def _retaining_clusters(binding: Binding) -> dict[str, str]:
    key = binding.spec.resource.key
    return {retention.name: describe_retention(key, retention) for retention in binding.spec.retained}


def _as_data(copy: SelectedCopy) -> Obj:
    claims = next(kept.claims for kept in copy.binding.spec.retained if kept.name == copy.cluster)
    return copy.as_data() | {"claims": claims}
