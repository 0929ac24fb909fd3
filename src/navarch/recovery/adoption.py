"""Makes orphans the hub's again: a template from the copy, and a policy that keeps it where it is."""

from collections import Counter
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, field
from functools import partial

from navarch.admin.discovery import resource_of
from navarch.admin.wrapping import envelope_for, is_only_placed_wrapped
from navarch.api import served
from navarch.api.helm import HELM_CHART
from navarch.api.kinds.envelopes import unwrap
from navarch.api.kinds.propagation import PropagationPolicy
from navarch.api.served_kind import ServedKind
from navarch.errors import NavarchError
from navarch.hub.cache.sources import claims_on
from navarch.interpreters.interpreter import Interpreter, Share, run_interpreter
from navarch.kube import Catalog, Client, KubeError, Resource
from navarch.kube.resources import NAMESPACES, SECRETS
from navarch.kube.runtime.queue import gather_bounded
from navarch.member.contents import is_container
from navarch.member.ownership import manager_name
from navarch.objects.digests import digest
from navarch.objects.identity import NAMESPACE, SECRET, Key, Obj, managed_fields
from navarch.objects.pointers import drop, is_declared
from navarch.planner.model.eligibility import follows_everywhere, ineligibility
from navarch.planner.model.revisions import declared_manifest
from navarch.planner.placement.binding_metadata import binding_name
from navarch.planner.scheduling import divides
from navarch.preview.changes import Change
from navarch.recovery.charts import chart_from, deployed_spec
from navarch.recovery.comparison import Effects, effects_of
from navarch.recovery.inventory import MAX_CONCURRENT, FleetInventory, MemberInventory
from navarch.recovery.orphans import Orphan, OrphanListing
from navarch.simulator.outcomes import Outcome, play_out
from navarch.simulator.simulation import Simulation
from navarch.simulator.snapshot import replicas_of, simulate_hub, start_from_value, starting_from


@dataclass
class Adoption:
    """The plan for adopting some orphans."""

    catalog: Catalog
    objects: dict[Key, list[Obj]] = field(default_factory=dict)
    """What to create on the hub, in order, for each template."""
    changes: list[Change] = field(default_factory=list)
    """What members would see of that."""
    refusals: dict[Orphan, str] = field(default_factory=dict)


async def plan_adoption(
    hub: Client, found: OrphanListing, orphans: Collection[Orphan], *, overwrite: bool
) -> Adoption:
    """Plans the objects to create. Unless `overwrite`, a template is left out if a copy would change."""
    # The listing had metadata only, so the comparison must read each copy for itself.
    members = {
        name: MemberInventory(member.client, member.catalog)
        for name, member in found.members.by_cluster.items()
    }
    homes = {(orphan.cluster, _namespace_of(orphan.key)) for orphan in orphans}
    namespaces = (orphan for orphan in found.orphans if (orphan.cluster, orphan.key) in homes)
    holders = await _read(members, {*orphans, *namespaces})
    async with simulate_hub(hub, found.hub_id) as simulation:
        adoption, refused = Adoption(simulation.overlay.catalog), dict[Key, str]()
        for key in sorted(holders, key=lambda key: (not is_container(key), key)):
            try:
                adoption.objects[key] = await (
                    _objects_for_chart(simulation, key, {name: members[name] for name in holders[key]})
                    if key.group_kind == HELM_CHART
                    else _objects_for(simulation, key, holders[key])
                )
            except NavarchError as error:
                refused[key] = str(error)
        for home in {_namespace_of(key) for key in adoption.objects if key.namespace} - holders.keys():
            if await simulation.overlay.get(NAMESPACES, home.name) is None:
                namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": home.name}}
                adoption.objects[home] = [namespace]
        for obj in (obj for objects in adoption.objects.values() for obj in objects):
            simulation.overlay.put(obj)
        outcomes = await play_out(simulation, adoption.objects)
        ours = {key: outcomes[key] for key in adoption.objects if key in outcomes}
        brought = {key: _with_dependencies(simulation, key) & outcomes.keys() for key in ours}
        touched = {used: outcomes[used] for keys in brought.values() for used in keys}
        effects = await effects_of(touched, members, simulation)
    objections = _objections(ours, effects, found.members.unreached.keys(), overwrite=overwrite)
    for key, keys in brought.items():
        if key in objections:
            refused[key] = objections[key]
        elif needed := min(keys & objections.keys(), default=None):
            refused[key] = f"it brings {needed} along: {objections[needed]}"
    for orphan in orphans:
        if orphan.key not in holders:
            adoption.refusals[orphan] = "it is no longer the copy that was listed"
        elif orphan.key in refused:
            adoption.refusals[orphan] = refused[orphan.key]
        elif (home := _namespace_of(orphan.key)) in refused and await hub.get(NAMESPACES, home.name) is None:
            adoption.refusals[orphan] = "its namespace could not be adopted"
        elif orphan.key not in ours or orphan.cluster not in ours[orphan.key].copies:
            adoption.refusals[orphan] = "its policy does not place it here; edit that, or remove the copy"
    adopted = {orphan.key for orphan in orphans if orphan not in adoption.refusals}
    wanted = adopted | set(map(_namespace_of, adopted))
    adoption.objects = {key: made for key, made in adoption.objects.items() if key in wanted - refused.keys()}
    delivered = {used for key in adoption.objects for used in brought.get(key, ())}
    adoption.changes = [change for change in effects.changes if change.key in delivered]
    return adoption


async def adopt(hub: Client, adoption: Adoption) -> dict[Key, str]:
    """Creates the objects, each template before its policy. Returns why the hub refused any."""
    refusals: dict[Key, str] = {}

    def served_as(obj: Obj) -> Resource:
        resource = adoption.catalog.find(obj["apiVersion"], obj["kind"])
        assert resource, "the simulation served it"
        return resource

    async def create(key: Key) -> None:
        objects, is_chart = adoption.objects[key], key.group_kind == HELM_CHART
        try:
            for obj in (obj for obj in objects if is_chart and Key.of(obj) == key):
                await hub.create(served_as(obj), obj, dry_run=True)  # Or its Secret would be left behind.
            for obj in objects:
                if not (is_chart and await _has_secret(hub, obj)):
                    await hub.create(served_as(obj), obj)
        except KubeError as error:
            # The server's words can quote a Secret's values.
            is_secret = Key.of(obj).group_kind == SECRET
            refusals[key] = f"the hub refused {Key.of(obj)}" if is_secret else f"the hub refused it: {error}"

    for containers in (True, False):
        batch = (key for key in adoption.objects if is_container(key) is containers)
        await gather_bounded(create, batch, MAX_CONCURRENT)
    return refusals


async def _has_secret(hub: Client, obj: Obj) -> bool:
    """Whether the object is a Secret that an earlier try has created."""
    key = Key.of(obj)
    live = await hub.get(SECRETS, key.name, key.namespace) if key.group_kind == SECRET else None
    return live is not None and live.get("data") == obj["data"]


def template_from(copies: Mapping[str, Obj], interpreter: Interpreter, manager: str, *, divided: bool) -> Obj:
    """The form that most of the copies have, without what their members filled in."""
    forms = [_as_sent(copy, interpreter, manager) for copy in copies.values()]
    if divided and (replicas := replicas_of(interpreter, copies)):
        forms = [interpreter.revise(form, Share(sum(replicas.values()))) for form in forms]
    counts = Counter(map(digest, forms))
    return max(forms, key=lambda form: counts[digest(form)])


def policy_for(template: Obj, name: str, clusters: Collection[str], weights: Mapping[str, int]) -> Obj:
    key = Key.of(template)
    placement: Obj = {"clusterAffinity": {"clusterNames": sorted(clusters)}}
    if weights:
        shares = [
            {"targetCluster": {"clusterNames": [c]}, "weight": w} for c, w in sorted(weights.items()) if w
        ]
        placement["replicaScheduling"] = {
            "replicaSchedulingType": "Divided",
            "replicaDivisionPreference": "Weighted",
            "weightPreference": {"staticWeightList": shares},
        }
    kind = _policy_kind(key)
    selector = {"apiVersion": template["apiVersion"], "kind": key.kind, "name": key.name}
    home = {"namespace": key.namespace} if key.namespace else {}
    return {
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "metadata": {"name": name} | (home if kind.namespaced else {}),
        "spec": {"resourceSelectors": [selector | ({} if kind.namespaced else home)], "placement": placement},
    }


def _with_dependencies(simulation: Simulation, template: Key) -> set[Key]:
    state, found, pending = simulation.state, {template}, [template]
    while pending:
        binding = state.bindings.of(pending.pop())
        for dependency in (use for use in binding.spec.dependencies if use.propagate) if binding else ():
            pending += (fresh := set(state.templates.within(dependency.scope)) - found)
            found |= fresh
    return found


def _objections(
    outcomes: Mapping[Key, Outcome], effects: Effects, unseen: Set[str], *, overwrite: bool
) -> dict[Key, str]:
    found = {change.key: f"on {change.cluster}, {change.waits}" for change in effects.held}
    for key in (key for key in outcomes if key.group_kind == HELM_CHART):  # As when it cannot be fetched.
        if holds := [f"on {name}, {copy.held}" for name, copy in outcomes[key].copies.items() if copy.held]:
            found[key] = holds[0]
    if overwrite:
        return found
    for key, outcome in outcomes.items():
        if blind := outcome.copies.keys() & unseen:
            found[key] = f"it would also go to {min(blind)}, which could not be looked at; pass --overwrite"
    for change in effects.changes:
        if change.action != "create":
            found[change.key] = f"the copy on {change.cluster} would change; --overwrite shows how"
    return found


async def _objects_for(simulation: Simulation, key: Key, copies: Mapping[str, Obj]) -> list[Obj]:
    state, first = simulation.state, next(iter(copies.values()))
    resource = simulation.overlay.catalog.find(first["apiVersion"], key.kind)
    needs_envelope = resource is None or is_only_placed_wrapped(first)
    if why := ineligibility(unwrap(envelope_for(first)[-1]) if needs_envelope else first, named=True):
        raise NavarchError(f"it cannot be a template: {why}")
    interpreter, placement = state.interpreters.get(key.group_kind), simulation.placement_of(first)
    replicas = await run_interpreter(interpreter, partial(replicas_of, interpreter, copies))
    objects: list[Obj] = []
    template = next(iter(state.templates.envelopes.holding(key)), None)
    if template is None and resource and not needs_envelope:
        template = await simulation.overlay.get(resource, key.name, key.namespace)
    if template is None:
        divided = divides(placement) if placement else len(set(replicas.values())) > 1
        make = partial(template_from, copies, interpreter, manager_name(state.hub_id), divided=divided)
        template = await run_interpreter(interpreter, make)
        start = await run_interpreter(
            interpreter, lambda: start_from_value(placement, interpreter, copies) if placement else ""
        )
        *objects, stored = envelope_for(template) if needs_envelope else [template]
        objects.append(starting_from(stored, start) if start else stored)
        template = unwrap(stored) if needs_envelope else template
    weights = replicas if len(set(replicas.values())) > 1 else {}
    return objects + await _policies_for(simulation, template, copies.keys(), weights)


async def _objects_for_chart(
    simulation: Simulation, key: Key, members: Mapping[str, MemberInventory]
) -> list[Obj]:
    objects: list[Obj] = []
    template = await simulation.overlay.get(resource_of(served.HELM_CHART), key.name, key.namespace)
    if template is None:
        specs = [await deployed_spec(member, simulation.state.hub_id, key) for member in members.values()]
        objects = chart_from(key, max(specs, key=specs.count))
    return objects + await _policies_for(simulation, template or objects[-1], members.keys(), {})


async def _policies_for(
    simulation: Simulation, template: Obj, clusters: Set[str], weights: Mapping[str, int]
) -> list[Obj]:
    """A policy that keeps the template where it is, unless one places it already."""
    if _is_placed(simulation, template):
        return []
    binding = simulation.state.bindings.of(key := Key.of(template))
    placed = binding.spec.wanted_clusters() if binding else set()
    return [policy_for(template, await _policy_name(simulation, key), {*clusters, *placed}, weights)]


def _is_placed(simulation: Simulation, template: Obj) -> bool:
    """Whether something on the hub already says where such a template goes."""
    state, key = simulation.state, Key.of(template)
    claimed = simulation.placement_of(template) is not None or claims_on(state.sources, key, template)
    return bool(claimed) or follows_everywhere(template)


async def _policy_name(simulation: Simulation, key: Key) -> str:
    named = key._replace(name=f"adopted-{key.name}")
    policies = resource_of(_policy_kind(key))
    home = key.namespace if policies.namespaced else ""
    existing = await simulation.overlay.get(policies, binding_name(named), home)
    return binding_name(named, taken=existing is not None)


def _policy_kind(key: Key) -> ServedKind[PropagationPolicy]:
    is_teams = key.namespace and key.group_kind != HELM_CHART
    return served.PROPAGATION_POLICY if is_teams else served.CLUSTER_PROPAGATION_POLICY


def _as_sent(copy: Obj, interpreter: Interpreter, manager: str) -> Obj:
    """The copy as the hub sent it. With only the hub's managedFields, all else counts as generated."""
    entries = [entry for entry in managed_fields(copy) if entry.get("manager") == manager]
    sent = copy | {"metadata": copy["metadata"] | {"managedFields": entries}}
    manifest = declared_manifest(sent, interpreter, ())
    for path in interpreter.member_fields:
        if "*" not in path and not is_declared(sent, *path):
            drop(manifest, *path)
    return manifest


async def _read(
    members: Mapping[str, MemberInventory], orphans: Collection[Orphan]
) -> dict[Key, dict[str, Obj]]:
    async def read(orphan: Orphan) -> None:
        member = members[orphan.cluster]
        live = await member.fetch(orphan.key, orphan.api_version)
        if live and live["metadata"]["uid"] == orphan.uid:
            member.objects[orphan.key] = live

    await gather_bounded(read, orphans, MAX_CONCURRENT)
    return FleetInventory(dict(members)).holders()


def _namespace_of(key: Key) -> Key:
    return Key(*NAMESPACE, "", key.namespace)
