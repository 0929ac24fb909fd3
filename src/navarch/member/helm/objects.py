"""Watches the objects of a member's releases, repairs them, and finds out whether they work."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import msgspec

from navarch.api.delivery import Action, Handling, Intent, Report
from navarch.api.helm import as_secret
from navarch.api.kinds.copies import Cause
from navarch.errors import NavarchError, PendingError
from navarch.interpreters.masking import Mask
from navarch.interpreters.registry import Interpreters
from navarch.kube import Catalog, Client, ConflictError, Informer, Name, Resource, UnreachableError, discover
from navarch.kube.runtime.queue import gather_bounded
from navarch.member.failures import describe
from navarch.member.helm.disposal import is_hub_copy, scoped
from navarch.member.helm.health import Finding
from navarch.member.helm.history import MANAGED_BY_HELM, Phase, StoredRelease, StoredRevision, runs_pods
from navarch.member.helm.repair import Repair, RepairMemory, as_applied
from navarch.member.status.diagnoser import Diagnoser
from navarch.member.status.observer import Observer
from navarch.objects.identity import Key, Obj, labels_of
from navarch.objects.pointers import dig
from navarch.planner.rollout.hooks import runs_once

_MAX_CONCURRENT = 8


@dataclass(eq=False)
class _Object:
    key: Key
    api_version: str
    rendered: bytes
    is_hook: bool
    runs_pods: bool
    runs_once: bool
    """It may be cleaned up when it has finished, and must not run again."""
    memory: RepairMemory = field(default_factory=RepairMemory)
    finding: Finding | None = None
    is_stale: bool = True


@dataclass
class Contents:
    """The objects of one revision, with what was last found of each."""

    release: StoredRelease
    revision: StoredRevision
    chart_version: str
    checksum: str
    secret: Obj = field(repr=False)
    """The values that came from Secrets."""
    objects: dict[Key, _Object] = field(repr=False)
    keys: tuple[Key, ...] = field(repr=False)
    """Of the objects that are no hooks, as the record stores them: each with a namespace."""
    handling: Handling | None = None
    resources: set[Resource] = field(default_factory=set)

    def mask(self, text: str) -> str:
        return Mask([self.secret], (self.release.name,)).message(text, Key.of(self.secret))


class ReleaseObjects:
    """Reads an object only when a watch shows that it changed. The watches hold no object in memory."""

    def __init__(
        self,
        client: Client,
        interpreters: Interpreters,
        diagnoser: Diagnoser,
        tasks: asyncio.TaskGroup,
        wake: Callable[[Key, float], None],
    ) -> None:
        self._client, self._interpreters, self._diagnoser = client, interpreters, diagnoser
        self._tasks, self._wake = tasks, wake
        self._observer = Observer(interpreters, diagnoser, self.changed, asks_webhooks=False)
        self._contents: dict[Key, Contents] = {}
        self._watches: dict[Resource, tuple[Informer[bool], asyncio.Task[None]]] = {}

    def changed(self, key: Key, after_seconds: float = 0) -> None:
        for chart, contents in self._contents.items():
            if found := contents.objects.get(key):
                found.is_stale = True
                self._wake(chart, after_seconds)

    def forget(self, chart: Key) -> None:
        if contents := self._contents.pop(chart, None):
            for key in contents.objects:
                self._diagnoser.forget(key)
            self._stop_unused_watches()

    async def load(
        self, chart: Key, release: StoredRelease, revision: StoredRevision, secret_values: Iterable[str]
    ) -> Contents:
        old = self._contents.get(chart)
        if old and old.revision == revision:
            return old
        content = await release.content(revision)
        hooks = content.unfinished_hooks if revision.phase is not Phase.DEPLOYED else []
        catalog = await self._catalog_for([*content.objects, *hooks])
        found = [
            *(_object(obj, catalog, is_hook=True) for obj in hooks if obj["kind"] in ("Job", "Pod")),
            *(_object(obj, catalog, is_hook=False) for obj in content.objects),
        ]
        secret = as_secret(content.values, secret_values)
        by_key = {obj.key: obj for obj in found}
        keys = tuple(map(Key.of, content.objects))
        new = Contents(release, revision, content.chart_version, content.checksum, secret, by_key, keys)
        if old:
            new.resources = old.resources  # Their watches go on until the new revision has been looked at.
            for key in old.objects.keys() - new.objects.keys():
                self._diagnoser.forget(key)
        self._contents[chart] = new
        return new

    async def examine(
        self, contents: Contents, handling: Handling | None, confirm: Callable[[], Awaitable[None]]
    ) -> list[Finding]:
        """Deals with drift as `handling` says. Without one, nothing is compared or written."""
        objects, is_same = list(contents.objects.values()), contents.handling == handling
        stale = [obj for obj in objects if obj.is_stale or not is_same]
        for obj in stale:
            obj.is_stale = True
        contents.handling = handling
        if stale:
            catalog = await self._catalog_for(
                {"apiVersion": o.api_version, "kind": o.key.kind} for o in objects
            )
            resources = (_resource(obj, catalog) for obj in objects if not obj.is_hook)
            contents.resources = set(filter(None, resources))
            self._stop_unused_watches()
            await gather_bounded(partial(self._refresh, contents, catalog, confirm), stale, _MAX_CONCURRENT)
        return [obj.finding for obj in objects if obj.finding]

    async def _refresh(
        self, contents: Contents, catalog: Catalog, confirm: Callable[[], Awaitable[None]], obj: _Object
    ) -> None:
        obj.is_stale, is_done = False, False  # A change from here on makes it stale again.
        try:
            obj.finding = await self._examine(contents, _resource(obj, catalog), confirm, obj)
            is_done = obj.finding.is_watched and not obj.finding.dropped  # No watch shows a new schema.
        except (UnreachableError, ConflictError, PendingError):
            raise
        except NavarchError as error:
            obj.finding = _failing(obj, "SyncFailed", describe(obj.key, error), is_watched=False)
        finally:
            obj.is_stale |= not is_done

    async def _examine(
        self,
        contents: Contents,
        resource: Resource | None,
        confirm: Callable[[], Awaitable[None]],
        obj: _Object,
    ) -> Finding:
        key, handling, release = obj.key, contents.handling, contents.release
        if resource is None:
            return _failing(
                obj, "NotServed", f"the member does not serve {obj.api_version}", is_watched=False
            )
        if not obj.is_hook:
            await self._watch(resource).current()
        live, repair = await self._client.get(resource, key.name, key.namespace), None
        if live and not obj.is_hook and (release.rival(live) or is_hub_copy(live)):
            owner = f"the release {release.rival(live)}" if release.rival(live) else "another template"
            return _failing(obj, "Conflict", f"it now belongs to {owner}", is_watched=False)
        if live and live["metadata"].get("deletionTimestamp") and not obj.runs_once:
            return _failing(obj, "Terminating", "it is being deleted on the member")
        if handling and not obj.runs_once:
            manifest = as_applied(msgspec.json.decode(obj.rendered), release, namespaced=resource.namespaced)
            repair = Repair(
                client=self._client,
                resource=resource,
                interpreter=self._interpreters.without_webhooks(key.group_kind),
                handling=handling,
                memory=obj.memory,
                confirm=confirm,
            )
            live = await (repair.update(manifest, live) if live else repair.create(manifest))
        if live is None and not (obj.runs_once or contents.revision.phase is not Phase.DEPLOYED):
            return _failing(obj, "Missing", "it has been deleted on the member")
        report = await self._observer.observe(Intent(key=key, action=Action.HOLD), live)
        is_watched = live is None or MANAGED_BY_HELM in labels_of(live).items()
        return Finding(
            report if live else Report(key=key, action=Action.HOLD, health="Healthy"),
            drift=repair.drift if repair else (),
            dropped=repair.dropped if repair else (),
            runs_pods=obj.runs_pods,
            is_hook=obj.is_hook,
            created_at=dig(live, "metadata", "creationTimestamp") or "",
            is_watched=is_watched and not obj.is_hook and not report.status_error,
        )

    async def _catalog_for(self, objects: Iterable[Obj]) -> Catalog:
        """The syncer's catalog, or a new one if that trails a CRD which the release has brought."""
        catalog = self._diagnoser.catalog
        if all(catalog.find(obj["apiVersion"], obj["kind"]) for obj in objects):
            return catalog
        return await discover(self._client)

    def _watch(self, resource: Resource) -> Informer[bool]:
        if resource not in self._watches:

            def changed(name: Name, *_: object) -> None:
                self.changed(Key(*resource.group_kind, *name))

            informer = Informer(self._client, resource, bool, changed, labels="=".join(MANAGED_BY_HELM))
            self._watches[resource] = informer, self._tasks.create_task(informer.run())
        return self._watches[resource][0]

    def _stop_unused_watches(self) -> None:
        used = set[Resource]().union(*(contents.resources for contents in self._contents.values()))
        for resource in self._watches.keys() - used:
            self._watches.pop(resource)[1].cancel()


def _object(rendered: Obj, catalog: Catalog, *, is_hook: bool) -> _Object:
    key = scoped(Key.of(rendered), catalog)
    return _Object(
        key=key,
        api_version=rendered["apiVersion"],
        rendered=msgspec.json.encode(rendered),
        is_hook=is_hook,
        runs_pods=runs_pods(rendered) and not is_hook,
        runs_once=is_hook or runs_once(key, rendered),
    )


def _resource(obj: _Object, catalog: Catalog) -> Resource | None:
    return catalog.find(obj.api_version, obj.key.kind)


def _failing(obj: _Object, reason: str, message: str, *, is_watched: bool = True) -> Finding:
    causes = (Cause(reason=reason, message=message),)
    report = Report(key=obj.key, action=Action.HOLD, health="Unhealthy", causes=causes)
    return Finding(report, runs_pods=obj.runs_pods, is_hook=obj.is_hook, is_watched=is_watched)
