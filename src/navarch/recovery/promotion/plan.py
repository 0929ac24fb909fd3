"""Works out what a promotion writes to the hub, and has a plan prove that members would not notice."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus

from navarch.admin.discovery import ENVELOPES, binding_resource, resource_of
from navarch.admin.wrapping import envelope_for
from navarch.api import marks, served
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.envelopes import unwrap
from navarch.api.model import load
from navarch.dialects.karmada import author_of
from navarch.errors import NavarchError
from navarch.interpreters.references import collect
from navarch.interpreters.registry import Interpreters
from navarch.kube import ApiError, Client
from navarch.kube.errors import is_forbidden
from navarch.kube.resources import NAMESPACES
from navarch.kube.rights import Right, lacking
from navarch.kube.runtime.queue import gather_bounded
from navarch.member.ownership import is_copy
from navarch.objects.identity import NAMESPACE, SERVER_SET, GroupKind, Key, Obj, annotations_of, labels_of
from navarch.planner.placement.binding_metadata import binding_name
from navarch.preview.files import Namespaces
from navarch.preview.plan import Plan, PlanOptions, make_plan
from navarch.recovery.inventory import MAX_CONCURRENT
from navarch.recovery.promotion import manifests
from navarch.recovery.promotion.member import SourceMember
from navarch.recovery.promotion.selection import Exclusion, by_products, exclusion, installer_of

_SERVICE = GroupKind("", "Service")


@dataclass(frozen=True, kw_only=True)
class PromoteOptions:
    """The flags of `navarch promote`."""

    dependencies: bool = False
    include_managed: bool = False
    policy_name: str = ""
    writes: bool = True
    """False if the objects are only printed, so that the caller's rights to write do not matter."""


@dataclass
class Promotion:
    """What promoting one object, or a namespace, comes to."""

    namespaces: list[Obj] = field(default_factory=list)
    policies: list[Obj] = field(default_factory=list)
    """A policy that the hub has already carries its resourceVersion."""
    stored: list[Obj] = field(default_factory=list)
    """The new templates and Envelopes, with what a workload uses before it."""
    sources: dict[Key, Obj] = field(default_factory=dict)
    """The live objects that are to be adopted, as they were read."""
    done: list[Key] = field(default_factory=list)
    """Those that are this hub's copies already."""
    left: dict[Key, Exclusion] = field(default_factory=dict)
    effects: Plan | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def objects(self) -> list[Obj]:
        """All that is to be written, in order. A template that came before its policy could go to another."""
        return [*self.namespaces, *self.policies, *self.stored]


class Promoter:
    """Plans one promotion. `hub` reads as a preview does, so a tenant sees what bears on their namespace."""

    def __init__(
        self,
        hub: Client,
        member: SourceMember,
        interpreters: Interpreters,
        target: Key,
        options: PromoteOptions,
    ) -> None:
        self._hub, self._member, self._interpreters = hub, member, interpreters
        self._target, self._options, self._result = target, options, Promotion()
        self._namespace = target.name if target.group_kind == NAMESPACE else target.namespace
        named = target._replace(kind=f"{target.kind}-from-{member.name}")
        qualified = named._replace(name=f"{target.namespace}-{target.name}".strip("-"))
        self._names = {
            is_namespaced: options.policy_name or binding_name(named if is_namespaced else qualified)
            for is_namespaced in (True, False)
        }
        """Of its PropagationPolicy, and of its ClusterPropagationPolicy."""
        self._bindings: dict[Key, Binding] = {}

    async def plan(self) -> Promotion:
        result = self._result
        stored = await self._hub.list(binding_resource(self._namespace), self._namespace)
        self._bindings = {it.spec.resource.key: it for it in (load(Binding, obj) for obj in stored)}
        await (self._take_namespace() if self._target.group_kind == NAMESPACE else self._take_object())
        templates = await self._templates()
        if self._target in result.left:
            raise NavarchError(f"{self._target} cannot be promoted: {result.left[self._target].message}")
        if templates:
            await self._add_namespace()
            await self._add_policies(templates)
        if result.objects:
            files = list(map(as_file, result.objects))
            result.effects = await make_plan(self._hub, files, Namespaces(), PlanOptions(show_new=False))
        result.warnings += self._member.warnings
        for tool in sorted(set(map(installer_of, result.sources.values())) - {""}):
            advice = "make it forget them without deleting them, or it will undo the hub's changes"
            result.warnings.append(f"{tool} still manages some of these on {self._member.name}; {advice}")
        return result

    async def _take_namespace(self) -> None:
        if self._namespace.startswith("kube-"):
            raise NavarchError(
                f"{self._namespace} holds the member's own parts; promote its objects one by one"
            )
        if not self._member.is_tenants:
            await self._member.require(self._target)
        contents = await self._member.contents(self._namespace)
        unowned = by_products(contents)
        for obj in contents:
            await self._take(obj, unowned.get(Key.of(obj)))

    async def _take_object(self) -> None:
        pending, seen = [await self._member.require(self._target)], {self._target}
        while pending:
            if await self._take(obj := pending.pop()) and self._options.dependencies:
                used = {Key.of(found): found for found in await self._member.used_by(obj, self._interpreters)}
                pending += (used[key] for key in used.keys() - seen)
                seen.update(used)

    async def _take(self, obj: Obj, known: Exclusion | None = None) -> bool:
        """Files the object, and returns whether it is or will be the hub's."""
        key, result = Key.of(obj), self._result
        binding, chart = self._bindings.get(key), await self._member.chart_of(obj)
        excluded = known or exclusion(obj, include_managed=self._options.include_managed, chart=chart)
        if is_copy(obj) and binding and binding.spec.resource.uid == _template_uid(obj):
            result.done.append(key)
        elif why := excluded or self._held(key):
            result.left[key] = why
        else:
            result.sources[key] = obj
        return key not in result.left

    def _held(self, key: Key) -> Exclusion | None:
        """To take a template from the policy that holds it would remove its other copies."""
        author = author_of(binding) if (binding := self._bindings.get(key)) else None
        if author is None or author.source.rpartition("/")[2] in self._names.values():
            return None
        return Exclusion(
            f"the hub has a template of this name, which {author.source} places; to adopt this one too, add "
            f"{self._member.name} to that policy with conflictResolution: Overwrite, and try `navarch plan`"
        )

    async def _templates(self) -> list[Obj]:
        """The template of each source, as the hub will see it. Those that it lacks are to be stored."""
        result, present = self._result, await self._present_templates()
        autoscaled = await self._member.autoscaled(result.sources.values())
        stored: dict[Key, list[Obj]] = {}
        for key in sorted(result.sources.keys() - present.keys(), key=self._writing_order):
            interpreter = self._interpreters.get(key.group_kind)
            template = manifests.template_of(
                result.sources[key], interpreter, is_autoscaled=key in autoscaled
            )
            stored[key] = envelope_for(template) if await self._needs_envelope(template) else [template]
        for key, right in (await self._lacking_rights(stored)).items():
            result.left[key] = Exclusion(f"you may not {right} on the hub")
            del stored[key], result.sources[key]
        result.stored = [obj for objects in stored.values() for obj in objects]
        made = (objects[-1] for objects in stored.values())
        return [*present.values(), *(unwrap(obj) if _is_envelope(obj) else obj for obj in made)]

    def _writing_order(self, key: Key) -> tuple[bool, Key]:
        return self._interpreters.get(key.group_kind).replica_field is not None or key == self._target, key

    async def _present_templates(self) -> dict[Key, Obj]:
        """Those that the hub has, from an earlier attempt or from someone else. They are never changed."""
        catalog, keys = self._member.hub_catalog, list(self._result.sources)

        async def read(key: Key) -> Obj | None:
            resource = catalog.preferred(key.group_kind)
            try:
                return await self._hub.get(resource, key.name, key.namespace) if resource else None
            except ApiError as error:
                if not is_forbidden(error):
                    raise
                return None  # It is left out if the caller may not create it either.

        found = [
            *map(unwrap, await self._hub.list(ENVELOPES)),
            *await gather_bounded(read, keys, MAX_CONCURRENT),
        ]
        return {Key.of(obj): obj for obj in found if obj and Key.of(obj) in self._result.sources}

    async def _needs_envelope(self, template: Obj) -> bool:
        resource = self._member.hub_catalog.find(template["apiVersion"], template["kind"])
        if resource is None or manifests.needs_envelope(template, self._result.sources):
            return True
        if resource.group_kind == _SERVICE and any(collect(template, "spec.ports.*.nodePort")):
            trial = template | {"metadata": {"generateName": "promoted-", "namespace": "default"}}
            try:
                await self._hub.create(resource, trial, dry_run=True)
            except ApiError as error:  # The hub allocates node ports too, and these may be taken there.
                return error.code == HTTPStatus.UNPROCESSABLE_ENTITY
        return False

    async def _lacking_rights(self, stored: Mapping[Key, Sequence[Obj]]) -> dict[Key, Right]:
        needed = {}
        for key, (*_, last) in stored.items() if self._options.writes else ():
            resource = self._member.hub_catalog.find(last["apiVersion"], last["kind"]) or ENVELOPES
            needed[key] = Right("create", resource.group, resource.plural, Key.of(last).namespace)
        missing = set(await lacking(self._hub, needed.values()))
        return {key: right for key, right in needed.items() if right in missing}

    async def _add_namespace(self) -> None:
        """With the member's labels, such as those of Pod Security. Its annotations hold allocations."""
        if self._namespace and await self._hub.get(NAMESPACES, self._namespace) is None:
            live: Obj = NAMESPACES.manifest({"name": self._namespace})
            with suppress(NavarchError):
                live["metadata"]["labels"] = labels_of(await self._member.require(Key.of(live)))
            self._result.namespaces.append(manifests.template_of(live, self._interpreters.get(NAMESPACE)))

    async def _add_policies(self, templates: Sequence[Obj]) -> None:
        for kind in (served.PROPAGATION_POLICY, served.CLUSTER_PROPAGATION_POLICY):
            held = [obj for obj in templates if manifests.needs_cluster_policy(obj) != kind.namespaced]
            if not held:
                continue
            home = self._namespace if kind.namespaced else ""
            place = Key(*kind.group_kind, home, self._names[kind.namespaced])
            existing = {Key.of(obj): obj for obj in await self._hub.list(resource_of(kind), home)}
            if (old := existing.get(place)) is None:
                policy = manifests.policy_for(
                    place,
                    held,
                    self._member.name,
                    existing.values(),
                    with_dependencies=self._options.dependencies,
                )
                self._result.policies.append(policy)
            elif (policy := manifests.selecting(old, held)) != old:
                self._result.policies.append(policy)


def objections(promotion: Promotion, cluster: str, *, overwrite: bool) -> Iterator[str]:
    """Why the promotion would not leave all members as they are."""
    if (plan := promotion.effects) is None:
        return
    for unscheduled in plan.unscheduled:
        yield f"{unscheduled.kind} {unscheduled.name} could not be scheduled: {unscheduled.message}"
    for change in plan.held:
        yield f"{change.key} would be held on {change.cluster}: {' '.join(change.waits.splitlines()[:1])}"
    new = {Key.of(unwrap(obj) if _is_envelope(obj) else obj) for obj in promotion.stored}
    for change in () if overwrite else plan.changes:
        what = f"{change.key} on {change.cluster}"
        if change.key.group_kind == NAMESPACE:
            continue
        if change.cluster != cluster or change.action != "update":
            yield f"a policy would {change.action} {what}"
        elif change.restarts or change.replicas:
            yield f"{what} would {'restart its pods' if change.restarts else 'be scaled'}"
        elif change.diff and change.key not in new:
            yield f"{what} would change, since the hub has another form of it"


def _template_uid(copy: Obj) -> str:
    return str(annotations_of(copy).get(marks.TEMPLATE_UID))


def _is_envelope(obj: Obj) -> bool:
    return Key.of(obj).group_kind == ENVELOPES.group_kind


def as_file(obj: Obj) -> Obj:
    """The object without what the hub added to it, if it has it already."""
    metadata = {name: value for name, value in obj["metadata"].items() if name not in SERVER_SET}
    return {name: value for name, value in obj.items() if name != "status"} | {"metadata": metadata}
