"""What `explain` and `plan` say of shared Services. Only the running hub knows their endpoints."""

from collections.abc import Iterable

from msgspec.structs import replace

from navarch.api import served
from navarch.kube import Client
from navarch.objects.identity import SERVICE, Key
from navarch.planner.services.multi_cluster import unknown_clusters
from navarch.preview.changes import Remark
from navarch.preview.explain import Explanation, explain
from navarch.preview.services.cluster_sets import with_members
from navarch.simulator.simulation import Simulation
from navarch.simulator.snapshot import MissingTemplateError
from navarch.views.services import sharing_of


async def explain_with_sharing(client: Client, key: Key) -> Explanation:
    sharing = await sharing_of(client, key)
    try:
        found = await with_members(client, key, await explain(client, key))
    except MissingTemplateError:
        if not sharing.rows:
            raise
        found = _without_template(key)
    if sharing.rows and key.group_kind == served.MULTI_CLUSTER_SERVICE.group_kind:
        found = replace(found, summary=f"it shares the Service {key.name}", clusters=[], problems=[])
    problems = [*found.problems, *(text for row in sharing.rows for text in row.problems)]
    warnings = [*found.warnings, *filter(None, [sharing.unknown])]
    return replace(found, problems=problems, warnings=warnings, sharing=sharing.rows)


def _without_template(key: Key) -> Explanation:
    return Explanation(
        api_version="",
        kind=key.kind,
        namespace=key.namespace,
        name=key.name,
        summary="it is not on the hub, and is shared from the members",
        problems=[],
        envelope="",
        policies=[],
        near_misses=[],
        clusters=[],
        conditions=[],
        warnings=[],
    )


async def sharing_remarks(simulation: Simulation, written: Iterable[Key]) -> list[Remark]:
    """Warns about the MultiClusterServices of each namespace that the change reaches."""
    state, remarks = simulation.state, list[Remark]()
    source = state.multi_cluster_services
    namespaces = {key.namespace for key in (*written, *simulation.decided)}
    if not (names := sorted(name for name in source.store if name[0] in namespaces)):
        return remarks
    state.templates.watch(SERVICE)
    await simulation.settle()
    for name in names:
        if shared := source.get(name):
            service, obstacle = (
                state.templates.get(Key(*SERVICE, *name)),
                source.why_unshared(Key(*SERVICE, *name)),
            )
            mistakes = source.mistakes(shared, service) if service and not obstacle else [obstacle]
            key = Key(*served.MULTI_CLUSTER_SERVICE.group_kind, *name)
            remarks += [
                Remark(text, key) for text in (*unknown_clusters(shared, state.fleet.candidates), *mistakes)
            ]
    return remarks
