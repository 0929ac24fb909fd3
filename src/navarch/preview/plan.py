"""What applying or deleting some objects would do: one simulation with the change, and one without."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from msgspec import Struct, structs

from navarch.admin.discovery import hub_catalog, resource_of
from navarch.admin.tenants import PREVIEW_READS, for_caller, tenant_namespace
from navarch.admin.wrapped_kinds import with_wrapped_kinds
from navarch.api import marks, served
from navarch.api.helm import HELM_CHART, hook_events
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.envelopes import unwrap
from navarch.errors import NavarchError
from navarch.kube import Catalog, Client
from navarch.kube.resources import NAMESPACES
from navarch.objects.identity import NAMESPACE, GroupKind, Key, Obj, annotations_of
from navarch.objects.patches import apply_merge_patch
from navarch.objects.pointers import dig
from navarch.objects.text import name_some
from navarch.planner.model.eligibility import is_template_kind
from navarch.planner.model.order import PREREQUISITE_FOR
from navarch.preview.adoption import Adoptions
from navarch.preview.autoscaling.cron import cron_remarks
from navarch.preview.autoscaling.plan import autoscale, possible_targets
from navarch.preview.changes import Change, Comparison, Remark, Unscheduled
from navarch.preview.charts.diffs import ChartDiffs
from navarch.preview.dry_runs import DryRuns, read_live
from navarch.preview.files import Namespaces, Proposal, propose
from navarch.preview.prune import Prune, read_selected
from navarch.preview.remarks import count_remarks, file_remarks, order_remarks, role_remarks
from navarch.preview.services.cluster_sets import set_remarks
from navarch.preview.tools import as_applied
from navarch.simulator.apiserver import housekeeping
from navarch.simulator.apiserver.admission import check_deletion
from navarch.simulator.apiserver.catalogs import default_catalog
from navarch.simulator.apiserver.housekeeping import CLUSTER, ENVELOPE, assumed_status, joined
from navarch.simulator.apiserver.overlay import Overlay
from navarch.simulator.apiserver.reader import ListQuery, Reader
from navarch.simulator.apiserver.validation import validated
from navarch.simulator.narrow.attempts import simulate_narrowly
from navarch.simulator.order import apply_in_order, find_pauses, template_of
from navarch.simulator.outcomes import play_out
from navarch.simulator.simulation import Simulation
from navarch.simulator.snapshot import HubSnapshot, feed_namespaces, prerequisite_namespaces, read_snapshot

_MAX_NAMED = 3
_LOCAL_KINDS = {kind.group_kind for kind in served.SERVED if kind.namespace_local}


class Plan(Struct, frozen=True, kw_only=True):
    """The answer of `navarch plan`."""

    changes: list[Change]
    """What members will see, by cluster."""
    held: list[Change]
    """What they would see, but for something that does not end by itself."""
    warnings: list[str]
    retained: list[Change] = []
    """The copies that stay for their data, though they are no longer placed there."""
    unscheduled: list[Unscheduled] = []
    """The templates that the change leaves without the clusters or the quota that they ask for."""
    unanswered: list[str] = []
    """The interpreter webhooks that gave no answer, so that there may be more changes than these."""

    @property
    def is_quiet(self) -> bool:
        """Whether members would see no change, and nothing newly stands in the way of one."""
        is_refused = any(change.refused for change in self.held)
        return not (self.changes or self.unscheduled or self.unanswered or is_refused)

    @property
    def broken_charts(self) -> list[str]:
        """What is wrong with each chart that is no valid input, though the hub would store it."""
        held = (f"{it.key} cannot be installed on {it.cluster}: {it.waits}" for it in self.held if it.invalid)
        return [*held, *(unscheduled.message for unscheduled in self.unscheduled if unscheduled.invalid)]


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    """How the files would be applied, and how much the plan is to show."""

    delete: bool = False
    prune: Prune | None = None
    server_side: bool | None = None
    """How kubectl applies them. With None, each object is applied as it was before, by whichever tool."""
    from_helm: bool = False
    """Helm rendered them, and will install them unless `server_side` says that kubectl does."""
    show_new: bool = True
    """Each new copy gets a diff, which is all of it."""

    @property
    def by_kubectl(self) -> bool:
        return self.server_side is not None

    def helm_namespace(self, namespaces: Namespaces) -> str:
        """The namespace of the release. Empty unless Helm will apply the files."""
        return namespaces.default if self.from_helm and not self.by_kubectl else ""


_DEFAULTS = PlanOptions()


async def make_plan(
    client: Client, objects: Sequence[Obj], namespaces: Namespaces, options: PlanOptions = _DEFAULTS
) -> Plan:
    catalog = await hub_catalog(client)
    proposal = _propose(objects, catalog, namespaces, options)
    homes = proposal.namespaces | ({namespaces.default} if namespaces.demanded else set())
    kinds = {catalog.find(obj["apiVersion"], obj["kind"]) for obj in proposal.objects.values()}
    client = await for_caller(client, PREVIEW_READS, homes, also=filter(None, kinds))
    with closing(Reader(client, catalog, home=homes, focus=None)) as reader:
        live = await read_live(reader, proposal)
        _as_applied(proposal, live, namespaces, options)
        removed = []
        if options.prune:
            prune = options.prune.for_files(proposal, live, helm_namespace=options.helm_namespace(namespaces))
            if not prune.selector:
                raise NavarchError(
                    "no Helm release has these objects, so --prune needs a --release or a --selector"
                )
            selected = await read_selected(reader, prune, homes, live.values())
            removed = prune.victims(live | selected, proposal, by_kubectl=options.by_kubectl)
        if not options.delete:
            proposal.add_namespaces(
                {obj["metadata"]["name"] for obj in await reader.select(ListQuery(NAMESPACES))}
            )
            proposal.check_order(live.keys())
        runs = DryRuns(reader, proposal, server_side=options.server_side)
        if options.delete:
            removed = _existing(proposal, live, "the hub")
        results = await runs.results({} if options.delete else proposal.objects, removed)
        for key in [key for key in results if key.group_kind == CLUSTER and key not in live]:
            results[key] = joined(results[key], _assumed(proposal.catalog, results.values()))
            proposal.warnings.append(
                f"{key} is new, so it is taken to be ready, to serve everything and to have room"
            )
        touched = [*results, *removed]
        is_offered = any(PREREQUISITE_FOR in annotations_of(live[key]) for key in live.keys() & touched)
        if not is_offered and await _is_namespace_local(reader, touched):
            reader.focus = homes | {key.namespace for key in removed} | await feed_namespaces(reader, touched)
        elif tenant_namespace(client) and any(
            not key.namespace and key.group_kind != NAMESPACE for key in touched
        ):
            proposal.warnings.append(
                f"you may not read the whole hub, so only {name_some(sorted(homes))} is shown"
            )
        found = await _simulate_files(reader, proposal, results, removed, options)
        if blind := sorted(reader.unreadable & {key.group_kind for key in touched}):
            raise NavarchError(f"a plan for {blind[0]} objects needs the right to list them")
        return found


async def _simulate_files(
    reader: Reader,
    proposal: Proposal,
    results: Mapping[Key, Obj],
    removed: Collection[Key],
    options: PlanOptions,
) -> Plan:
    """Simulates a second time if prerequisites turn out to be in namespaces that were not read."""

    async def simulate(through: Reader) -> tuple[Plan, list[Binding]]:
        async def attempt() -> tuple[Plan, list[Binding]]:
            snapshot = await read_snapshot(through)
            snapshot.overlay.catalog = proposal.catalog
            return await simulate_change(snapshot, results, removed, proposal.warnings, options)

        return await simulate_narrowly(through, attempt, results, removed)

    found, bindings = await simulate(reader)
    read = reader.focus or {binding.metadata.namespace for binding in bindings}
    further, gaps = await prerequisite_namespaces(reader.client, bindings, read)
    if further and reader.focus:
        with closing(reader.also_in(further)) as wider:
            found, _ = await simulate(wider)
    return structs.replace(found, warnings=[*gaps, *found.warnings])


def _propose(
    objects: Sequence[Obj], catalog: Catalog, namespaces: Namespaces, options: PlanOptions
) -> Proposal:
    """Helm, unlike kubectl, lets an object name another namespace than -n does. A hook may have no name."""
    named = [obj for obj in objects if dig(obj, "metadata", "name") or not hook_events(obj)]
    is_helm = options.from_helm and not options.by_kubectl
    return propose(named, catalog, replace(namespaces, demanded=False) if is_helm else namespaces)


def _as_applied(
    proposal: Proposal, live: Mapping[Key, Obj], namespaces: Namespaces, options: PlanOptions
) -> None:
    if not options.by_kubectl and not options.delete:
        as_applied(proposal, live, helm_namespace=options.helm_namespace(namespaces))


def _existing(proposal: Proposal, stored: Collection[Key], place: str) -> list[Key]:
    proposal.warnings += [f"{place} has no {key} to delete" for key in proposal.objects if key not in stored]
    return [key for key in proposal.objects if key in stored]


def _assumed(catalog: Catalog, objects: Iterable[Obj]) -> Obj:
    objects = list(objects)
    wrapped = (unwrap(obj) for obj in objects if Key.of(obj).group_kind == ENVELOPE)
    return assumed_status(with_wrapped_kinds(catalog, wrapped, ()), objects)


async def _is_namespace_local(reader: Reader, keys: Collection[Key]) -> bool:
    """Whether the change is sure to bear on its own namespaces alone, so that no others need be read."""
    for key in keys:
        is_local = is_template_kind(key.group_kind) or key.group_kind in _LOCAL_KINDS
        may_precede_others = key.group_kind == HELM_CHART
        if (
            not is_local
            or may_precede_others
            or key.namespace in ("", marks.PROPERTY_NAMESPACE, marks.SYSTEM_NAMESPACE)
        ):
            return False
    policies = await reader.select(ListQuery(resource_of(served.CLUSTER_PROPAGATION_POLICY)))
    return not any(dig(policy, "spec", "propagateDeps") for policy in policies)


async def make_plan_offline(
    objects: Sequence[Obj],
    namespaces: Namespaces,
    options: PlanOptions = _DEFAULTS,
    *,
    base: Sequence[Obj] = (),
) -> Plan:
    """The hub starts with `base`. With none, it has the files' Clusters, and what is to be deleted."""
    known = Proposal(catalog=default_catalog())
    known.learn_kinds([*base, *objects])
    known.guess_kinds([*base, *objects])
    existing = _propose(base, known.catalog, replace(namespaces, demanded=False), options)
    proposal = _propose(objects, known.catalog, namespaces, options)
    proposal.warnings += known.warnings
    _as_applied(existing, {}, namespaces, options)
    _as_applied(proposal, existing.objects, namespaces, options)
    stored, results = {}, {key: _stored_offline(obj, known) for key, obj in proposal.objects.items()}
    for key, obj in existing.objects.items():
        try:
            stored[key] = _stored_offline(obj, known)
        except NavarchError as error:  # The change may be the one that mends it.
            proposal.warnings.append(f"in the base, {error}; no hub would have it, so it is left out")
    assumed = _assumed(known.catalog, [*stored.values(), *results.values()])
    for side in (stored, results):
        side |= {key: joined(obj, assumed) for key, obj in side.items() if key.group_kind == CLUSTER}
    clusters = {key: obj for key, obj in results.items() if key.group_kind == CLUSTER}
    if not clusters and all(key.group_kind != CLUSTER for key in stored):
        raise NavarchError("--offline takes the Clusters from the files, and they have none")
    removed = []
    if options.prune:
        prune = options.prune.for_files(proposal, stored, helm_namespace=options.helm_namespace(namespaces))
        removed = prune.victims(stored, proposal, by_kubectl=options.by_kubectl)
    if not base:
        stored = results if options.delete else clusters
        results = {key: obj for key, obj in results.items() if key not in clusters}
    if options.delete:
        removed, results = _existing(proposal, stored, "the base") if base else list(results), {}
    for key in removed:
        check_deletion(stored[key])
    unlisted = (
        NAMESPACES.manifest({"name": name}) for name in sorted(existing.namespaces | proposal.namespaces)
    )
    implied = {key: validated(obj, None) for obj in unlisted if (key := Key.of(obj)) not in results}
    snapshot = HubSnapshot(Overlay(proposal.catalog), "offline")
    async with Simulation.of(snapshot.overlay, snapshot.hub_id) as simulation:
        await housekeeping.apply(simulation, implied | stored)
        await autoscale(simulation, stored, snapshot.overlay)
        await play_out(simulation)
        await simulation.record_statuses()
    found, _ = await simulate_change(snapshot, results, removed, proposal.warnings, options)
    return found


def _stored_offline(obj: Obj, known: Proposal) -> Obj:
    group_kind = Key.of(obj).group_kind
    if group_kind == CLUSTER:
        obj = apply_merge_patch({"spec": {"syncMode": "Push"}}, obj | {"spec": obj.get("spec") or {}})
    return validated(obj, known.definitions.get(group_kind))


async def simulate_change(
    snapshot: HubSnapshot,
    objects: Mapping[Key, Obj],
    removed: Collection[Key] = (),
    warnings: Sequence[str] = (),
    options: PlanOptions | None = None,
) -> tuple[Plan, list[Binding]]:
    """What storing some objects and then deleting others would do, and the bindings that it would lead to.

    With no `options`, the objects are not files: they are stored at once, and no member is asked.
    """
    hub, hub_id = snapshot.overlay, snapshot.hub_id
    pauses = await find_pauses(hub, hub_id, objects) if options else set()
    former = list(filter(None, map(hub.peek, (*objects, *removed))))
    async with Simulation.of(hub.fork(), hub_id) as changed:
        await changed.consider(changed.waiting_for_quota())
        passing = await apply_in_order(changed, objects, pauses)
        deleted: set[Key] = set()
        if removed:
            await changed.consider(filter(None, map(template_of, former)))
            deleted = await possible_targets(changed, filter(None, map(hub.peek, removed)))
            await housekeeping.delete(changed, removed)
        remarks = await autoscale(changed, objects, hub, deleted)
        after = await play_out(changed)
        remarks += await file_remarks(changed, objects, hub)
        remarks += await cron_remarks(changed, objects, hub, deleted)
        remarks += await set_remarks(changed, [*objects, *removed], hub)
        async with Simulation.of(hub.fork(), hub_id) as unchanged:
            new = {key for key in objects if not hub.peek(key) and not unchanged.state.bindings.of(key)}
            before = await play_out(unchanged, (key for key in after if key not in new))
        show_new = options is None or options.show_new
        comparison = Comparison(before, after, also_masked=[*objects.values(), *former], show_new=show_new)
        if options and hub.reader:
            await Adoptions(hub.reader.client, changed, comparison).revise()
        if options and comparison.releases:
            await ChartDiffs(changed, comparison).revise()
        remarks += [*order_remarks(passing, before, after), *role_remarks(comparison, changed)]
        remarks += count_remarks(before, after)
        bindings = list(changed.state.bindings.store.values())
        kinds = _kinds_affected(changed, [*objects.values(), *former])
    mask, webhooks = comparison.mask, changed.state.interpreters.webhooks
    said = summarised(remark.masked(mask) for remark in (*remarks, *comparison.remarks))
    found = Plan(
        changes=in_order(change.masked(mask) for change in comparison.changes),
        held=in_order(change.masked(mask) for change in comparison.held),
        retained=in_order(comparison.retained),
        unscheduled=comparison.unscheduled,
        unanswered=sorted(webhooks.outages),
        warnings=[*snapshot.warnings(kinds), *webhooks.warnings(), *warnings, *said],
    )
    return found, bindings


def _kinds_affected(simulation: Simulation, objects: Sequence[Obj]) -> set[GroupKind]:
    """The kinds of the decided templates and their dependencies, and those that these policies select."""
    state = simulation.state
    policies = [obj for obj in objects if template_of(obj) is None]
    selected = (
        scope for policy in policies for source in state.sources for scope, _ in source.selections(policy)
    )
    bindings = filter(None, map(state.bindings.of, simulation.decided))
    used = (use.scope for binding in bindings for use in binding.spec.dependencies if use.propagate)
    return {key.group_kind for key in (*simulation.decided, *selected, *used)}


def in_order(changes: Iterable[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: (change.cluster, change.namespace, change.kind, change.name))


def summarised(remarks: Iterable[Remark]) -> list[str]:
    """One line for each thing to be said, however many copies it is about."""
    about: dict[str, list[Remark]] = {}
    for remark in remarks:
        about.setdefault(remark.message, []).append(remark)
    lines = []
    for message, alike in about.items():
        clusters = _some(found.cluster for found in alike if found.cluster)
        lines.append(f"{_some(str(found.key) for found in alike)}{clusters and f' on {clusters}'}: {message}")
    return lines


def _some(names: Iterable[str]) -> str:
    return name_some(sorted(set(names)), _MAX_NAMED)


async def plan_storing(client: Client, *objects: Obj) -> tuple[Plan, list[Binding]]:
    """What storing the objects just as they are would do, and the bindings that it would lead to."""
    with closing(Reader(client, await hub_catalog(client), home=(), focus=None)) as reader:
        return await simulate_change(await read_snapshot(reader), {Key.of(obj): obj for obj in objects})
