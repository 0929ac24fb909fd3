"""Reads a HelmChart's intent, and makes the release that it names the chart's own."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import msgspec

from navarch.api.delivery import OTHER_HUB, Action, Intent
from navarch.api.helm import HelmRelease, HelmReleaseSpec
from navarch.errors import NavarchError, PendingError
from navarch.kube import Client
from navarch.kube.resources import NAMESPACES
from navarch.member import ownership
from navarch.member.failures import ConflictingObjectError, ForeignOwnerError
from navarch.member.helm import steps
from navarch.member.helm.history import StoredRelease, StoredRevision
from navarch.member.helm.records import Record, Records, ReleaseState, as_chart
from navarch.objects.identity import Key, Obj


@dataclass(frozen=True)
class ChartRequest:
    """One look at one intent."""

    intent: Intent
    allow: Callable[[Obj | None], Awaitable[None]]
    check: Callable[[], None]
    wanted: HelmRelease | None

    @classmethod
    def of(
        cls, intent: Intent, allow: Callable[[Obj | None], Awaitable[None]], check: Callable[[], None]
    ) -> "ChartRequest":
        if intent.action is not Action.APPLY:
            return cls(intent, allow, check, None)
        try:
            return cls(intent, allow, check, msgspec.json.decode(intent.manifest, type=HelmRelease))
        except msgspec.DecodeError as error:
            raise NavarchError(f"the HelmChart's copy is not valid: {error}") from None

    @property
    def key(self) -> Key:
        return self.intent.key

    @property
    def goal(self) -> str:
        return steps.goal_of(self.wanted.spec, self.intent.handling) if self.wanted else steps.UNINSTALL


async def check_namespace(client: Client, spec: HelmReleaseSpec) -> None:
    name = spec.target_namespace
    namespace = await client.get(NAMESPACES, name)
    if namespace is None and not spec.create_namespace:
        raise NavarchError(f"the member has no namespace {name}, and createNamespace is false")
    if namespace and namespace["metadata"].get("deletionTimestamp"):
        raise PendingError(f"the namespace {name} is being deleted on the member")


async def claim(
    records: Records,
    request: ChartRequest,
    wanted: HelmRelease,
    record: Record | None,
    history: list[StoredRevision],
) -> Record:
    """Records the release as this chart's, or raises for a conflict. To adopt one is to trust it as it is."""
    key, spec = request.key, wanted.spec
    release = StoredRelease(records.client, spec.target_namespace, key.name)
    live = None if record else await records.fetch(release.namespace, key.name)
    left = ReleaseState(namespace=release.namespace)
    if live and (owner := ownership.owner_of(live)):
        if owner != records.hub_id:
            raise ForeignOwnerError(OTHER_HUB + owner)
        other = Record.of(live)
        if refusal := steps.conflict_with(other, adopt=request.intent.handling.adopt):
            raise ForeignOwnerError(refusal)
        left = other.state
    if live and Key.of(as_chart(live)) == key and ownership.was_unjoined(live, records.hub_id):
        await request.allow(live)
        record = await records.reclaim(live)
        if steps.is_ours(record.state, history):
            return record
    if refusal := steps.conflict(history, str(release), spec, request.intent.handling):
        raise ConflictingObjectError(refusal)
    await request.allow(record.live if record else None)
    state = ReleaseState(
        namespace=release.namespace,
        checksum=(await release.content(history[-1])).checksum if history else "",
        adopted=bool(history),
        timeout_seconds=spec.timeout_seconds,
        objects=left.objects,
        retained=left.retained,
    )
    if record:
        return await records.save(record, state, wanted.metadata, digest="")
    return await records.create(key, state, wanted.metadata, over=live)
