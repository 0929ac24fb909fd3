"""Adds to a plan's changes of charts the diff of what Helm renders, object by object."""

import asyncio
from collections.abc import Awaitable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

import msgspec
from msgspec.structs import replace

from navarch.api.delivery import Drop
from navarch.api.gateway import proxy_path
from navarch.api.helm import HELM_CHART, HelmRelease, is_test_hook
from navarch.api.removals import PendingDrop
from navarch.errors import NavarchError
from navarch.helm.program import HelmError
from navarch.interpreters.chart_secrets import without_words
from navarch.interpreters.masking import MASK, Mask
from navarch.kube import Catalog, discover
from navarch.kube.errors import is_forbidden
from navarch.member.helm.drops import removed_objects, size_of
from navarch.member.helm.history import RevisionContent, StoredRelease, with_namespace
from navarch.objects.identity import CRD, Key, Obj
from navarch.objects.pointers import dig, drop
from navarch.objects.text import name_some
from navarch.planner.brake import Removal, holds
from navarch.planner.model.options import opts_out
from navarch.preview.adoption import MemberReader
from navarch.preview.changes import ADOPTED, Change, Comparison, Remark, restarts_pods
from navarch.preview.charts.adoption import ExistingRelease, find_existing
from navarch.preview.charts.refusals import ReleaseCheck
from navarch.preview.charts.rendering import NO_LOOKUP, ChartRenderer, Rendering
from navarch.preview.charts.variation import RANDOM, Output, is_hook, labelled_like
from navarch.preview.diffs.objects import diff
from navarch.simulator.simulation import Simulation

_MAX_MEMBERS_AT_ONCE = 8
_BRAKED = "the deletion brake will hold it, since "
_NOTHING = Rendering([], [])

_Place = tuple[Key, int]
"""An object's identity, and a number for those whose names are alike, as random ones are."""


class _Objects:
    """One side of a diff, by the objects' identities."""

    def __init__(self, rendering: Rendering, release: HelmRelease) -> None:
        self.plain: dict[_Place, Obj] = {}
        self.shown: dict[_Place, Obj] = {}
        self.namespace = release.spec.target_namespace
        for plain, shown in zip(rendering.plain, rendering.shown, strict=True):
            key = Key.of(shown.manifest)
            key = key._replace(namespace="") if key.namespace == self.namespace else key
            place = key, next(number for number in count() if (key, number) not in self.plain)
            self.plain[place], self.shown[place] = plain.manifest, shown.manifest

    @property
    def installed(self) -> dict[_Place, Obj]:
        """What is no hook, with its namespace filled in as the member does."""
        return {at: with_namespace(obj, self.namespace) for at, obj in self.plain.items() if not is_hook(obj)}


@dataclass
class ChartDiffs:
    """Renders each changed release before and after. One that Helm or a member would refuse is held back."""

    simulation: Simulation
    comparison: Comparison

    def __post_init__(self) -> None:
        reader = self.simulation.overlay.reader
        self._hub = reader.client if reader else None
        self._renderer = ChartRenderer(self.simulation.overlay, self._hub)
        self._catalogs: dict[str, asyncio.Future[Catalog]] = {}
        self._drops: dict[tuple[str, Key], Drop] = {}
        self._members = asyncio.Semaphore(_MAX_MEMBERS_AT_ONCE)

    async def revise(self) -> None:
        comparison = self.comparison
        changes = await asyncio.gather(*map(self._revised, comparison.changes))
        held = await asyncio.gather(*map(self._revised, comparison.held))
        comparison.changes = self._braked([change for change in changes if not change.refused])
        comparison.held = [*held, *(change for change in changes if change.refused)]

    def _braked(self, changes: list[Change]) -> list[Change]:
        """Notes the edits that take too much out of their releases. Those of later waves count later."""
        removals = {}
        for change in changes:
            if (drop := self._drops.get((change.cluster, change.key))) and drop.objects and not change.waits:
                edit = PendingDrop(
                    name=change.cluster, digest="", objects=drop.objects, workloads=drop.workloads
                )
                removals[change.cluster, change.key] = Removal.of_drop(change.key, edit)
        others, limit = (
            sum(self._drops[place].objects - 1 for place in removals),
            self.simulation.state.brake.limit,
        )
        held = holds(removals.values(), others, limit) if limit else {}
        reasons = {(removal.cluster, removal.key): _BRAKED + reason for removal, reason in held.items()}
        return [replace(it, waits=reasons.get((it.cluster, it.key), it.waits)) for it in changes]

    async def _revised(self, change: Change) -> Change:
        manifests = self.comparison.releases.get((change.cluster, change.key))
        if manifests is None or change.action == "delete":
            return change
        old = msgspec.json.decode(manifests[0], type=HelmRelease) if manifests[0] else None
        new = msgspec.json.decode(manifests[1], type=HelmRelease)
        existing = await self._existing(change, new)
        if existing.conflict:
            return replace(change, waits=existing.conflict, refused=True, note="", diff="")
        if existing.adopted:
            note = f"{ADOPTED}, and upgraded from {existing.adopted.chart_version}"
            change, old = replace(change, action="update", note=note), None
        try:
            change = await self._with_objects(change, old, new, existing.adopted)
        except HelmError as error:
            return replace(change, waits=f"Helm cannot render it: {error}", refused=True, invalid=True)
        except NavarchError as error:
            self._remark(change, f"its objects are not shown: {error}")
        if why := self._renderer.blind.get((change.cluster, change.name)):
            self._remark(change, NO_LOOKUP + why)
        return change

    async def _with_objects(
        self, change: Change, old: HelmRelease | None, new: HelmRelease, adopted: RevisionContent | None
    ) -> Change:
        cluster = self.simulation.state.fleet.candidates[change.cluster].cluster
        stays = bool(adopted or (old and old.spec.target_namespace == new.spec.target_namespace))
        render = partial(self._renderer.render, cluster=cluster, upgrade=stays)
        if old is None and adopted is None and not change.diff:  # Only `--full` shows what is new.
            return await self._checked(change, None, new, await self._renderer.render_once(new, cluster))
        rendered = asyncio.gather(render(new), _unless_refused(render(old or new)))
        new_rendering, old_rendering = await rendered
        after = _Objects(new_rendering, new)
        outputs = await self._renderer.render_once(new, cluster, upgrade=stays)
        if old_rendering is None:
            self._remark(change, "Helm cannot render its present form, so its objects are not compared")
            return await self._checked(change, old, new, outputs, upgrade=stays)
        before = (
            _adopted(adopted, after, new)
            if adopted
            else _Objects(old_rendering if old else _NOTHING, old or new)
        )
        text = ("" if adopted else change.diff) + "".join(_sections(before, after))
        keep_data = not opts_out(new.metadata.annotations)
        staying = list(after.installed.values()) if stays else []
        going = removed_objects(list(before.installed.values()), staying, keep_data=keep_data)
        self._drops[change.cluster, change.key] = size_of(going, "")
        note = "; ".join(filter(None, (change.note, _warning(before, after, going))))
        change = replace(change, diff=text, restarts=_restarts(before, after), note=note)
        places = zip(after.plain, outputs, strict=True)
        changed = [it for at, it in places if not stays or before.plain.get(at) != after.plain[at]]
        return await self._checked(change, old, new, changed, upgrade=stays)

    async def _checked(
        self,
        change: Change,
        old: HelmRelease | None,
        new: HelmRelease,
        changed: Sequence[Output],
        *,
        upgrade: bool = False,
    ) -> Change:
        """The change, held back if its member would refuse one of these objects."""
        state = self.simulation.state
        if self._hub is None or not changed or not state.fleet.is_ready(change.cluster):
            return change
        member = MemberReader(self._hub, proxy_path(change.cluster), state.hub_id)
        if change.cluster not in self._catalogs:
            self._catalogs[change.cluster] = asyncio.ensure_future(discover(member))
        intent = state.dispatch.intents(change.key).get(change.cluster)
        intent = self.comparison.arrivals.get((change.cluster, change.key), intent)
        beside = (
            it.key for it in self.comparison.changes if it.cluster == change.cluster and it.key != change.key
        )
        try:
            async with self._members:
                refusal = await ReleaseCheck(
                    release=StoredRelease(member, new.spec.target_namespace, change.name),
                    former=StoredRelease(member, old.spec.target_namespace, change.name)
                    if old and not upgrade
                    else None,
                    catalog=await self._catalogs[change.cluster],
                    adopt=intent is not None and intent.handling.adopt,
                    expects_kinds=any(key.group_kind in (CRD, HELM_CHART) for key in beside),
                ).first_refusal(changed)
        except NavarchError as error:
            why = "you may not write them there" if is_forbidden(error) else "it does not answer"
            self._remark(change, f"the member made no dry run of the chart's objects, since {why}")
            return change
        if refusal is None:
            return change
        cluster = state.fleet.candidates[change.cluster].cluster
        hidden = await self._renderer.secret_words(new, cluster, upgrade=upgrade)
        message = without_words(refusal.message, hidden)
        if not refusal.is_certain:
            self._remark(change, message)
            return change
        return replace(change, waits=message, refused=True, invalid=refusal.is_invalid)

    async def _existing(self, change: Change, new: HelmRelease) -> ExistingRelease:
        state = self.simulation.state
        intent = self.comparison.arrivals.get((change.cluster, change.key))
        if intent is None or self._hub is None:
            return ExistingRelease()
        try:
            if not state.fleet.is_ready(change.cluster):
                raise NavarchError("the member is not ready")
            async with self._members:
                return await find_existing(
                    self._hub, state.hub_id, change.cluster, change.key, new, adopt=intent.handling.adopt
                )
        except NavarchError as error:
            if intent.handling.adopt:
                self._remark(change, f"a release of this name would be adopted; that is not shown: {error}")
            return ExistingRelease()

    def _remark(self, change: Change, message: str) -> None:
        self.comparison.remarks.append(Remark(message, change.key, change.cluster))


async def _unless_refused(rendering: Awaitable[Rendering]) -> Rendering | None:
    try:
        return await rendering
    except HelmError:
        return None


def _adopted(content: RevisionContent, after: _Objects, release: HelmRelease) -> _Objects:
    """The objects that a member's release has, hidden wherever their successors are."""
    outputs = [Output("", obj) for obj in (*content.objects, *content.hooks) if not is_test_hook(obj)]
    before = _Objects(Rendering(outputs, outputs), release)
    for place, manifest in before.plain.items():
        if not dig(after.plain.get(place), "metadata", "namespace"):
            drop(manifest, "metadata", "namespace")
        before.plain[place] = labelled_like(manifest, after.plain.get(place), [RANDOM])
        before.shown[place] = labelled_like(manifest, after.shown.get(place), [RANDOM, MASK])
    return before


def _sections(before: _Objects, after: _Objects) -> Iterator[str]:
    mask = Mask([*before.plain.values(), *after.plain.values()])
    for place in sorted(before.plain.keys() | after.plain.keys()):
        if before.plain.get(place) != after.plain.get(place):
            old, new = before.shown.get(place), after.shown.get(place)
            verb = "changed" if old and new else "added" if new else "removed"
            hook = " (hook)" if is_hook(new or old) else ""
            text = diff(old, new, mask) or "only what comes from a Secret changes\n"
            yield f"=== {mask.message(str(place[0]), place[0])}{hook}: {verb}\n{text}"


def _restarts(before: _Objects, after: _Objects) -> bool:
    pairs = ((before.plain[place], new) for place, new in after.plain.items() if place in before.plain)
    return any(not is_hook(new) and restarts_pods(old, new) for old, new in pairs)


def _warning(before: _Objects, after: _Objects, going: Sequence[Obj]) -> str:
    """What a reader who skips the diff must not miss."""
    if before.plain and before.namespace != after.namespace:
        return f"the release in {before.namespace} is uninstalled"
    names = [str(key) for (key, _), manifest in before.installed.items() if manifest in going]
    return f"it removes {name_some(names)}" if names else ""
