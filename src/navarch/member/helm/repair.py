"""Compares one object of a release with Helm's stored manifest, and undoes what was changed on the member."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from navarch.api.delivery import DriftMode, Handling
from navarch.api.helm import HELM_MANAGER
from navarch.errors import NavarchError
from navarch.interpreters.interpreter import Interpreter, run_interpreter
from navarch.kube import ApiError, Client, Resource
from navarch.member.copies import guarded, recheck_time
from navarch.member.drift import Drift, find_drift
from navarch.member.fields.contests import Contests
from navarch.member.fields.rewrites import Rewrites
from navarch.member.helm.history import MANAGED_BY_HELM, StoredRelease
from navarch.member.recreations import Recreations
from navarch.objects.identity import SECRET, Key, Obj, annotations_of, clone, labels_of, managed_fields
from navarch.objects.pointers import Path, dig, drop, put, without_nulls
from navarch.planner.render import fold_string_data

_REPLICAS = ("spec", "replicas")
_AUTOSCALER = "kube-controller-manager"


@dataclass
class RepairMemory:
    """What is known of one object. Losing it costs a dry run."""

    rewrites: Rewrites | None = None
    contests: Contests | None = None
    recreations: Recreations = field(default_factory=Recreations)


@dataclass(kw_only=True)
class Repair:
    """Writes as Helm's own field manager, so that the next upgrade still removes what the chart drops."""

    client: Client
    resource: Resource
    interpreter: Interpreter
    handling: Handling
    memory: RepairMemory
    confirm: Callable[[], Awaitable[None]]
    """Raises unless the manifest is still that of the deployed revision."""
    drift: tuple[str, ...] = ()
    """The changed and added fields that `update` left as they were."""
    dropped: tuple[str, ...] = ()
    """The fields that `update` found the member not to store."""

    async def create(self, manifest: Obj) -> Obj:
        if self.memory.recreations.seconds_to_wait(time.monotonic()):
            raise NavarchError("something on the member keeps deleting it")
        await self.confirm()
        live = await self._apply(manifest, None)
        self.memory.recreations = self.memory.recreations.after_one_at(time.monotonic())
        return live

    async def update(self, manifest: Obj, live: Obj) -> Obj:
        if self.handling.drift is DriftMode.IGNORE or self.handling.create_only:
            return live
        if not self._compare(manifest, live):
            return live
        manifest = await run_interpreter(self.interpreter, lambda: self.interpreter.retain(manifest, live))
        manifest = with_member_values(manifest, live, self._member_fields)
        if (drift := self._compare(manifest, live)).changed:
            self.dropped = (await self._rewrites(drift, manifest, live)).discount(drift, manifest)
        if drift.changed and self.handling.drift is DriftMode.REPAIR:
            await self.confirm()
            contests = self.memory.contests = self.memory.contests or Contests()
            if contests.begin_repair(drift, manifest, time.monotonic()):
                live = await self._apply(manifest, live)
                drift = Drift(added=self._compare(manifest, live).added)
        self.drift = drift.fields()
        return live

    @property
    def _member_fields(self) -> tuple[Path, ...]:
        return self.interpreter.member_fields + self.handling.member_fields

    def _compare(self, manifest: Obj, live: Obj) -> Drift:
        return find_drift(manifest, live, HELM_MANAGER, self._member_fields)

    async def _rewrites(self, drift: Drift, manifest: Obj, live: Obj) -> Rewrites:
        """What an apply would leave different from the manifest. A dry run tells, unless it is refused."""
        known = self.memory.rewrites
        if known is None or not known.can_judge(drift, time.monotonic()):
            try:
                stored = await self._write(manifest, live, dry_run=True)
            except ApiError as error:
                if error.code != 422:
                    raise
                known = Rewrites.inferred(manifest, live, drift, HELM_MANAGER, recheck_time())
            else:
                changed = self._compare(manifest, stored).changed
                known = Rewrites.probed(manifest, stored, changed, drift, recheck_time())
            self.memory.rewrites = known
        return known

    async def _apply(self, manifest: Obj, live: Obj | None) -> Obj:
        stored = await self._write(manifest, live, dry_run=False)
        self.memory.rewrites = Rewrites.seen(
            manifest, self._compare(manifest, stored).changed, recheck_time()
        )
        return stored

    async def _write(self, manifest: Obj, live: Obj | None, *, dry_run: bool) -> Obj:
        client = self.client.as_manager(HELM_MANAGER)
        return await client.apply(self.resource, guarded(manifest, live), dry_run=dry_run)


def as_applied(rendered: Obj, release: StoredRelease, *, namespaced: bool) -> Obj:
    """An object of the stored manifest as Helm sends it: with the marks of its release."""
    obj = fold_string_data(rendered) if Key.of(rendered).group_kind == SECRET else rendered
    metadata = obj["metadata"] | {
        "labels": labels_of(obj) | dict([MANAGED_BY_HELM]),
        "annotations": annotations_of(obj) | release.annotations,
    }
    if not namespaced:
        del metadata["namespace"]
    applied: Obj = without_nulls({**obj, "metadata": metadata, "status": None})
    return applied


def with_member_values(manifest: Obj, live: Obj, member_fields: tuple[Path, ...]) -> Obj:
    """The manifest with the live value of each field that is the member's to set.

    Those include an autoscaled replica count, and a blank that a chart leaves for its operator to fill in.
    """
    manifest, is_secret = clone(manifest), Key.of(manifest).group_kind == SECRET
    for path in (*member_fields, *([_REPLICAS] if _is_autoscaled(live) else [])):
        if (value := dig(live, *path)) is None:
            drop(manifest, *path)
        elif dig(manifest, *path) is not None:
            put(manifest, path, value)
    for path, value in find_drift(manifest, live, HELM_MANAGER).changed.items():
        is_blank = dig(manifest, *path) in ("", "Cg==")  # Kubebuilder's placeholder is one line break.
        if value and is_blank and (is_secret or path[-1] == "caBundle"):
            put(manifest, path, value)
    return manifest


def _is_autoscaled(live: Obj) -> bool:
    """Whether a HorizontalPodAutoscaler set the replicas last."""
    scalers = (entry for entry in managed_fields(live) if entry.get("subresource") == "scale")
    return any(entry.get("manager") == _AUTOSCALER for entry in scalers)
