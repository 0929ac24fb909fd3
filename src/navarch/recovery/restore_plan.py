"""What the hub would do to its members if it were to decide everything now, as it does after a restore."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from navarch.admin.discovery import binding_resource, stored_as
from navarch.admin.restore import Restore, read_restore, release_restore
from navarch.api import marks
from navarch.api.model import Metadata
from navarch.errors import NavarchError
from navarch.interpreters.interpreter import InterpreterError, run_interpreter
from navarch.kube import Client, NotFoundError, Resource
from navarch.kube.runtime.queue import gather_bounded
from navarch.member.karmada_takeover import is_karmadas
from navarch.member.ownership import is_copy, owner_of
from navarch.objects.identity import Key, Obj, annotations_of
from navarch.planner.rollout.ahead import marked_ahead
from navarch.preview.changes import Remark
from navarch.preview.plan import Plan, in_order, summarised
from navarch.recovery.comparison import effects_of
from navarch.recovery.inventory import MAX_CONCURRENT, read_clusters, read_hub_id, read_inventory
from navarch.recovery.rollbacks import EarlierRevisions
from navarch.simulator.outcomes import Outcome, play_out
from navarch.simulator.simulation import Simulation
from navarch.simulator.snapshot import simulate_hub, start_from_value, starting_from

_ORPHAN = "the hub does not know this copy, and leaves it alone; see `navarch orphans`"
_AHEAD = "this is already as the latest revision has it, and is held until its rollout wave"
_KARMADAS = "Karmada put this here and the hub would not, so it is left alone"


class RestorePlan(Plan, frozen=True, kw_only=True):
    """The answer of `navarch restore plan`."""

    unchanged: int
    """Copies that stay as they are, but for the hub's marks."""
    unreached: dict[str, str]
    """Why a cluster is left out."""


@dataclass(frozen=True)
class PlannedRestore:
    """A plan, with what its release must write."""

    restore: Restore
    plan: RestorePlan
    start_from: dict[Key, tuple[Resource, str]]
    """What the plan takes `navarch.io/start-from` to be, on each live template or Envelope."""
    ahead: list[tuple[Metadata, set[str]]]
    """Bindings, each with the clusters to add to its `navarch.io/ahead`."""


async def plan_restore(hub: Client, seconds: float) -> PlannedRestore:
    hub_id, restore, clusters = await read_hub_id(hub), await read_restore(hub), await read_clusters(hub)
    managed = f"{marks.MANAGED}=true"  # Karmada's copies have this label too.
    members = await read_inventory(hub, clusters, managed, hub_id, whole=True, seconds=seconds)
    holders = {
        key: {name: copy for name, copy in copies.items() if _is_for(hub_id, copy)}
        for key, copies in members.holders().items()
    }
    async with simulate_hub(hub, hub_id) as simulation:
        keys, earlier = simulation.every_template(), EarlierRevisions(simulation)
        start_from = await _start_from_copies(
            simulation, {key: holders[key] for key in keys if holders.get(key)}
        )
        outcomes = await play_out(simulation, keys)
        compare = partial(effects_of, members=members.by_cluster, simulation=simulation)
        effects = await compare(outcomes)
        rollbacks = await earlier.rollbacks(outcomes, effects, compare)
    spared = [Remark(_AHEAD, key, name) for key, names in rollbacks.ahead.items() for name in sorted(names)]
    plan = RestorePlan(
        changes=in_order([*rollbacks.changes, *effects.changes]),
        held=effects.held,
        warnings=[
            *([restore.notice] if restore.holds and restore.cause else []),
            *members.warnings,
            *sorted(effects.warnings),
            *summarised(_remarks(outcomes, holders) + spared),
        ],
        unchanged=effects.unchanged,
        unreached=dict(sorted(members.unreached.items())),
    )
    ahead = [(earlier.bindings[key].metadata, names) for key, names in rollbacks.ahead.items()]
    return PlannedRestore(restore, plan, start_from, ahead)


async def release(hub: Client, planned: PlannedRestore) -> None:
    """Annotates bindings and templates, and ends restore mode. Once the hub decides, that is too late."""

    async def annotate(key: Key) -> None:
        resource, start = planned.start_from[key]
        with suppress(NotFoundError):
            await hub.patch(resource, key.name, key.namespace, starting_from({}, start))

    async def mark(found: tuple[Metadata, set[str]]) -> None:
        binding, clusters = found
        annotations = {marks.AHEAD: ",".join(sorted(marked_ahead(binding) | clusters))}
        patch = {"metadata": {"uid": binding.uid, "annotations": annotations}}
        with suppress(NotFoundError):
            await hub.patch(binding_resource(binding.namespace), binding.name, binding.namespace, patch)

    try:
        await gather_bounded(mark, planned.ahead, MAX_CONCURRENT)
        await gather_bounded(annotate, planned.start_from, MAX_CONCURRENT)
    except NavarchError as error:
        message = f"the restore still holds, since a template or a binding cannot be annotated: {error}"
        raise NavarchError(message) from None
    await release_restore(hub, planned.restore)


def _is_for(hub_id: str, obj: Obj) -> bool:
    if owner := owner_of(obj):
        return owner == hub_id and is_copy(obj)
    return is_karmadas(obj) and not _is_derived(obj)


def _is_derived(obj: Obj) -> bool:
    """Whether its labels came from a copy, as those of a Service's Endpoints do."""
    return bool(obj["metadata"].get("ownerReferences")) or marks.WORK_NAME not in annotations_of(obj)


async def _start_from_copies(
    simulation: Simulation, holders: Mapping[Key, Mapping[str, Obj]]
) -> dict[Key, tuple[Resource, str]]:
    state, start_from = simulation.state, {}
    for key, copies in holders.items():
        if state.bindings.of(key) or not (template := state.templates.get(key)):
            continue
        if not (placement := simulation.placement_of(template)):
            continue
        with suppress(InterpreterError):  # Then the template is not scheduled either, and the plan says why.
            interpreter = state.interpreters.get(key.group_kind)
            start = await run_interpreter(
                interpreter, partial(start_from_value, placement, interpreter, copies)
            )
            if start not in ("", annotations_of(template).get(marks.START_FROM)):
                resource, stored = stored_as(template, state.templates.served)
                start_from[stored] = resource, start
                simulation.overlay.put(starting_from(simulation.overlay.peek(stored) or template, start))
    return start_from


def _remarks(outcomes: Mapping[Key, Outcome], holders: Mapping[Key, Mapping[str, Obj]]) -> list[Remark]:
    unscheduled = [
        Remark(f"cannot be scheduled: {outcome.scheduled.message}", key)
        for key, outcome in outcomes.items()
        if outcome.scheduled and outcome.scheduled.status != "True"
    ]
    copies = [(key, cluster, copy) for key, held in holders.items() for cluster, copy in held.items()]
    # By UID, since a member can serve one object as two kinds.
    planned = {
        (cluster, copy["metadata"]["uid"])
        for key, cluster, copy in copies
        if cluster in outcomes.get(key, Outcome()).copies
    }
    return unscheduled + [
        Remark(_ORPHAN if owner_of(copy) else _KARMADAS, key, cluster)
        for key, cluster, copy in copies
        if (cluster, copy["metadata"]["uid"]) not in planned
    ]
