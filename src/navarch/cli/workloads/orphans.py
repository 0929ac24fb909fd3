"""`navarch orphans`."""

from collections.abc import Mapping, Sequence, Set
from typing import Annotated, Literal

import typer

from navarch.admin.restore import read_restore
from navarch.cli.inspect import plan_output
from navarch.cli.inspect.preview import mute_logs
from navarch.cli.options import (
    Context,
    Kubeconfig,
    MemberTimeout,
    OnlyClusters,
    OnlyNamespace,
    Yes,
    on_hub,
    split_commas,
)
from navarch.cli.output import columns, confirm, count, line, show, show_data, warn
from navarch.errors import NavarchError
from navarch.kube import Catalog, Client
from navarch.kube.names import key_named
from navarch.objects.identity import Key
from navarch.preview.plan import Plan
from navarch.recovery.adoption import adopt, plan_adoption
from navarch.recovery.inventory import PATIENCE, read_clusters
from navarch.recovery.orphans import Orphan, Orphanage, find_orphans, let_go, wait_until_cleared

commands = typer.Typer()

Action = Literal["list", "adopt", "remove", "release"]
_DONE = {"adopt": "adopted", "remove": "removed", "release": "released"}


@commands.command()
def orphans(
    action: Annotated[
        Action, typer.Argument(help="adopt makes templates of them; release leaves them, unmanaged.")
    ] = "list",
    names: Annotated[list[str] | None, typer.Argument(metavar="[TYPE/NAME]...", help="Only these.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Act on all that are listed.")] = False,
    namespace: OnlyNamespace = None,
    clusters: OnlyClusters = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Adopt also if a copy then changes.")
    ] = False,
    yes: Yes = False,
    output: Annotated[Literal["text", "json"], typer.Option("--output", "-o", help="For list.")] = "text",
    timeout: MemberTimeout = PATIENCE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List the copies that carry this hub's id but that it does not know, or adopt or remove them."""
    if action != "list" and bool(names) == everything:
        raise NavarchError(f"name what to {action}, as TYPE/NAME, or else pass --all")
    if action != "list" and output != "text":
        raise NavarchError("--output is for the list")

    async def run(hub: Client) -> None:
        if action in ("remove", "release"):
            await _refuse_during_restore(hub)
        named = await read_clusters(hub, split_commas(clusters))
        # A new template can reach any cluster, so an adoption looks at them all.
        found = await find_orphans(hub, await read_clusters(hub) if action == "adopt" else named, timeout)
        warn(found.members.warnings)
        warn(f"{name} is left out: {why}" for name, why in sorted(found.members.unreached.items()))
        chosen = _choose(found, {each.name for each in named}, names or (), namespace or "")
        if output == "json":
            show_data({"orphans": list(map(_as_data, chosen)), "unreached": found.members.unreached}, output)
        elif not chosen:
            print(f"No orphans{' on the members that answered' if found.members.unreached else ''}.")
        else:
            _print_table(chosen)
            if action == "list":
                print(
                    f"\n{count(len(chosen), 'orphan')}. Run `navarch orphans adopt`, `remove` or `release`."
                )
            else:
                refusals = await act(hub, found, chosen)
                left = set(found.orphans).difference(chosen).union(refusals)
                await wait_until_cleared(hub, {o.cluster for o in chosen} - {o.cluster for o in left})
                _report(action, chosen, refusals)
        if unseen := found.members.unreached.keys() & {each.name for each in named}:
            raise NavarchError(f"{count(len(unseen), 'cluster')} could not be looked at")

    async def act(hub: Client, found: Orphanage, chosen: list[Orphan]) -> dict[Orphan, str]:
        if action == "adopt":
            return await _adopt(hub, found, chosen, overwrite=overwrite, yes=yes)
        confirm(f"{action.capitalize()} {count(len(chosen), 'orphan')}?", yes=yes)
        await _refuse_during_restore(hub)
        return _warned(await let_go(hub, found, chosen, delete=action == "remove", named=bool(names)))

    mute_logs()
    on_hub(kubeconfig, context, run)


async def _refuse_during_restore(hub: Client) -> None:
    if (restore := await read_restore(hub)).holds:
        raise NavarchError(f"{restore.notice}; release that first")


def _choose(found: Orphanage, clusters: Set[str], names: Sequence[str], namespace: str) -> list[Orphan]:
    """A name needs no namespace, unless orphans in several have it."""
    within = [
        each
        for each in found.orphans
        if each.cluster in clusters
        and (namespace in ("", each.key.namespace) or (names and not each.key.namespace))
    ]
    if not names or not found.members.visits:
        return within
    kinds = {
        kind: each for visit in found.members.visits.values() for kind, each in visit.catalog.kinds.items()
    }
    chosen: set[Orphan] = set()
    for name in names:
        key = key_named([name], Catalog(kinds), "")
        if not (alike := {each for each in within if each.key._replace(namespace="") == key}):
            raise NavarchError(f"no orphan is named {name}")
        if len(homes := sorted({each.key.namespace for each in alike})) > 1:
            raise NavarchError(
                f"{name} is an orphan in the namespaces {', '.join(homes)}; choose one with -n"
            )
        chosen |= alike
    return sorted(chosen)


async def _adopt(
    hub: Client, found: Orphanage, chosen: Sequence[Orphan], *, overwrite: bool, yes: bool
) -> dict[Orphan, str]:
    adoption = await plan_adoption(hub, found, chosen, overwrite=overwrite)
    _warned(adoption.refusals)
    if created := [Key.of(each) for objects in adoption.objects.values() for each in objects]:
        show([line(), line(("To be created on the hub", "bold")), *(line(f"  + {key}") for key in created)])
        on_members = Plan(changes=adoption.changes, held=[], warnings=[])
        show([line(), line(("On the members", "bold")), *plan_output.as_text(on_members, full=False)])
        confirm(f"Adopt {count(len(chosen) - len(adoption.refusals), 'orphan')}?", yes=yes)
    refused = await adopt(hub, adoption)
    return adoption.refusals | _warned({each: refused[each.key] for each in chosen if each.key in refused})


def _warned(refusals: dict[Orphan, str]) -> dict[Orphan, str]:
    warn(f"{each.key} on {each.cluster} is left as it is: {why}" for each, why in sorted(refusals.items()))
    return refusals


def _report(action: str, chosen: Sequence[Orphan], refusals: Mapping[Orphan, str]) -> None:
    print(f"\n{count(len(chosen) - len(refusals), 'orphan')} {_DONE[action]}.", flush=True)
    if refusals:
        raise NavarchError(f"{count(len(refusals), 'orphan')} could not be {_DONE[action]}")


def _print_table(chosen: Sequence[Orphan]) -> None:
    headings = [line((each, "bold")) for each in ("CLUSTER", "OBJECT", "CREATED", "PLACED BY")]
    rows = [
        list(map(line, (each.cluster, str(each.key), each.created, each.policy or "-"))) for each in chosen
    ]
    show(columns([headings, *rows]))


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
