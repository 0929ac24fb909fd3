"""`navarch orphans`: the copies on members that the hub has no record of."""

from collections.abc import Sequence, Set
from typing import Annotated, Literal

import typer

from navarch.admin.restore import read_restore
from navarch.api.helm import HELM_CHART
from navarch.cli import options
from navarch.cli.inspect import plan_output
from navarch.cli.inspect.helm import prefer_cached_helm
from navarch.cli.output import TextOrJson, confirm, line, show, show_data, table, warn
from navarch.errors import NavarchError
from navarch.kube import Catalog, Client, Resource
from navarch.kube.names import key_named
from navarch.objects.identity import Key
from navarch.objects.text import count
from navarch.preview.plan import Plan
from navarch.recovery.adoption import adopt, plan_adoption
from navarch.recovery.inventory import LIST_TIMEOUT_SECONDS, read_clusters
from navarch.recovery.orphans import (
    Orphan,
    OrphanListing,
    find_orphans,
    remove_or_release,
    wait_until_cleared,
)

commands = typer.Typer()

_HELM_CHARTS = Resource(HELM_CHART.group, "v1alpha1", HELM_CHART.kind, "helmcharts", short_names=("chart",))
_DONE = {"adopt": "adopted", "remove": "removed", "release": "released"}


@commands.command()
@options.hub_command
async def orphans(
    hub: Client,
    action: Annotated[
        Literal["list", "adopt", "remove", "release"],
        typer.Argument(help="adopt makes templates of them; release leaves them, unmanaged."),
    ] = "list",
    names: options.Names = None,
    everything: options.Everything = False,
    namespace: options.OnlyNamespace = None,
    clusters: options.OnlyClusters = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Adopt even if copies change.")] = False,
    yes: options.Yes = False,
    output: TextOrJson = "text",
    seconds: options.MemberTimeout = LIST_TIMEOUT_SECONDS,
) -> None:
    """List the copies that carry this hub's id but that it does not know, or adopt or remove them."""
    if action != "list":
        options.require_names_or_all(action, names, everything)
        if output != "text":
            raise NavarchError("--output is for the list")
    if action in ("remove", "release"):
        await _refuse_during_restore(hub)
    named = await read_clusters(hub, clusters)
    # A new template can reach any cluster, so an adoption looks at them all.
    found = await find_orphans(hub, await read_clusters(hub) if action == "adopt" else named, seconds)
    unreached, wanted = found.members.unreached, {cluster.name for cluster in named}
    warn(found.members.warnings)
    warn(f"{name} is left out: {why}" for name, why in sorted(unreached.items()))
    chosen = _choose(found, wanted, names or (), namespace or "")
    if output == "json":
        show_data({"orphans": list(map(_as_data, chosen)), "unreached": unreached}, output)
    elif not chosen:
        print(f"No orphans{' on the members that answered' if unreached else ''}.")
    elif action == "list":
        _print_table(chosen)
        print(f"\n{count(len(chosen), 'orphan')}. Run `navarch orphans adopt`, `remove` or `release`.")
    else:
        _print_table(chosen)
        prefer_cached_helm()
        if action == "adopt":
            refusals = await _adopt(hub, found, chosen, overwrite=overwrite, yes=yes)
        else:
            confirm(f"{action.capitalize()} {count(len(chosen), 'orphan')}?", yes=yes)
            await _refuse_during_restore(hub)
            refusals = await remove_or_release(
                hub, found, chosen, delete=action == "remove", named=bool(names)
            )
            _warn_of(refusals)
        uncleared = {orphan.cluster for orphan in set(found.orphans).difference(chosen).union(refusals)}
        await wait_until_cleared(hub, {orphan.cluster for orphan in chosen} - uncleared)
        print(f"\n{count(len(chosen) - len(refusals), 'orphan')} {_DONE[action]}.", flush=True)
        if refusals:
            raise NavarchError(f"{count(len(refusals), 'orphan')} could not be {_DONE[action]}")
    if unseen := unreached.keys() & wanted:
        raise NavarchError(f"{count(len(unseen), 'cluster')} could not be looked at")


async def _refuse_during_restore(hub: Client) -> None:
    if (restore := await read_restore(hub)).holds:
        raise NavarchError(f"{restore.notice}; release that first")


def _choose(found: OrphanListing, clusters: Set[str], names: Sequence[str], namespace: str) -> list[Orphan]:
    """The orphans that the options select. A name needs no namespace, unless orphans in several have it."""
    within = [
        orphan
        for orphan in found.orphans
        if orphan.cluster in clusters
        and (namespace in ("", orphan.key.namespace) or (names and not orphan.key.namespace))
    ]
    if not names or not found.members.by_cluster:
        return within
    catalogs = (member.catalog for member in found.members.by_cluster.values())
    kinds = {kind: versions for catalog in catalogs for kind, versions in catalog.kinds.items()}
    kinds[HELM_CHART] = (_HELM_CHARTS,)
    chosen: set[Orphan] = set()
    for name in names:
        key = key_named([name], Catalog(kinds), "")
        if not (alike := {orphan for orphan in within if orphan.key._replace(namespace="") == key}):
            raise NavarchError(f"no orphan is named {name}")
        if len(namespaces := sorted({orphan.key.namespace for orphan in alike})) > 1:
            raise NavarchError(
                f"{name} is an orphan in the namespaces {', '.join(namespaces)}; choose one with -n"
            )
        chosen |= alike
    return sorted(chosen)


async def _adopt(
    hub: Client, found: OrphanListing, chosen: Sequence[Orphan], *, overwrite: bool, yes: bool
) -> dict[Orphan, str]:
    adoption = await plan_adoption(hub, found, chosen, overwrite=overwrite)
    _warn_of(adoption.refusals)
    if created := [Key.of(obj) for objects in adoption.objects.values() for obj in objects]:
        show([line(), line(("To be created on the hub", "bold")), *(line(f"  + {key}") for key in created)])
        on_members = Plan(changes=adoption.changes, held=[], warnings=[])
        show([line(), line(("On the members", "bold")), *plan_output.as_text(on_members)])
        confirm(f"Adopt {count(len(chosen) - len(adoption.refusals), 'orphan')}?", yes=yes)
    refused = await adopt(hub, adoption)
    failed = {orphan: refused[orphan.key] for orphan in chosen if orphan.key in refused}
    _warn_of(failed)
    return adoption.refusals | failed


def _warn_of(refusals: dict[Orphan, str]) -> None:
    for orphan, why in sorted(refusals.items()):
        warn([f"{orphan.key} on {orphan.cluster} is left as it is: {why}"])


def _print_table(orphans: Sequence[Orphan]) -> None:
    rows = ([orphan.cluster, str(orphan.key), orphan.created, orphan.policy or "-"] for orphan in orphans)
    show(table(rows, ("CLUSTER", "OBJECT", "CREATED", "PLACED BY")))


def _as_data(orphan: Orphan) -> dict[str, str]:
    key = orphan.key
    return {
        "cluster": orphan.cluster,
        "apiVersion": orphan.api_version,
        "kind": key.kind,
        "namespace": key.namespace,
        "name": key.name,
        "uid": orphan.uid,
        "created": orphan.created,
        "placedBy": orphan.policy,
    }
