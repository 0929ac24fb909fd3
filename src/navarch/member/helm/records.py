"""The Secret that stands for a HelmChart's copy on a member, and carries the marks that a copy has.

It is named after the release, so two HelmCharts or two hubs cannot both create it. It is written before Helm
runs, so that after a crash the syncer knows what was under way.
"""

import base64
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from navarch.api import marks
from navarch.api.delivery import Intent
from navarch.api.helm import HELM_CHART, HelmReleaseSpec
from navarch.api.helm_charts import DEFAULT_TIMEOUT_SECONDS
from navarch.api.model import Metadata
from navarch.errors import NavarchError
from navarch.kube import Client, Name, NotFoundError
from navarch.kube.resources import NAMESPACES, SECRETS
from navarch.member import ownership
from navarch.member.helm.history import STORAGE_PREFIX, Phase, StoredRelease, StoredRevision
from navarch.objects.digests import digest
from navarch.objects.identity import SECRET, Key, Obj, annotations_of, labels_of

CHART = "navarch.io/helm-chart"
"""Label on what Navarch stores.

On a member's record of a Helm release, a hash of the HelmChart's namespace and name. The annotation of the
same key has them in full.
"""
_NAMESPACE = marks.SYSTEM_NAMESPACE
_PREFIX = "navarch.release."


class Attempt(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The latest run of Helm, until one succeeds."""

    goal: str
    """What it was for. The count starts over with a new goal."""
    count: int
    at: float
    error: str = ""
    """Empty while it runs, and if it was interrupted."""


class ReleaseState(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the syncer must remember of a release. A removal's intent has no manifest to tell it."""

    namespace: str
    inputs: str = ""
    """The hash of the chart and values that were last deployed."""
    checksum: str = ""
    """That of what Helm rendered then. Anyone who may write Secrets there can change Helm's copy."""
    adopted: bool = False
    """The release is the hub's although the hub has made none of its revisions yet."""
    removed: bool = False
    """The release is uninstalled, and the record stays for the data that it left."""
    wait: bool = False
    timeout_seconds: int = DEFAULT_TIMEOUT_SECONDS
    secret_values: tuple[str, ...] = ()
    objects: tuple[Key, ...] = ()
    """All that the release may have on the member. Helm forgets what a failed revision made."""
    retained: tuple[str, ...] = ()
    """The bound claims and volumes that the release no longer contains."""
    attempt: Attempt | None = None
    spec: HelmReleaseSpec | None = None
    """What was last deployed, without the values. A HelmChart can be made from it again."""


@dataclass(frozen=True)
class Record:
    """One such Secret, as it was read."""

    chart: Key
    state: ReleaseState
    live: Obj

    @classmethod
    def of(cls, live: Obj) -> "Record":
        try:
            state = msgspec.json.decode(base64.b64decode(live["data"]["state"]), type=ReleaseState)
        except (KeyError, ValueError):
            raise NavarchError(f"the record of the release, {Key.of(live)}, cannot be read") from None
        return cls(Key.of(as_chart(live)), state, live)

    @property
    def digest(self) -> str:
        """The digest of the copy that was last deployed."""
        return annotations_of(self.live).get(marks.DIGEST, "")


@dataclass(frozen=True)
class Records:
    """Reads and writes one hub's records. Every write carries the version that was read."""

    client: Client
    hub_id: str

    async def of(self, chart: Key) -> list[Record]:
        """The chart's records. It has several after its targetNamespace has changed."""
        found = await list_records(self.client, chart)
        return [Record.of(live) for live in found if ownership.owner_of(live) == self.hub_id]

    async def fetch(self, namespace: str, name: str) -> Obj | None:
        """The record of a release, whoever's it is."""
        return await self.client.get(SECRETS, _record_name(namespace, name), _NAMESPACE)

    async def create(self, chart: Key, state: ReleaseState, source: Metadata, over: Obj | None) -> Record:
        """`over` is a record that no hub owns, or that has only data left, which this one replaces."""
        labels = {CHART: digest(chart)} | _marks(source.labels)
        annotations = {CHART: f"{chart.namespace}/{chart.name}"} | _marks(source.annotations)
        metadata = {"name": _record_name(state.namespace, chart.name), "namespace": _NAMESPACE}
        secret = _secret(metadata | {"labels": labels, "annotations": annotations}, state)
        if over:
            await self._delete(over)
        with suppress(NotFoundError):
            return Record.of(await self.client.create(SECRETS, secret))
        await self.client.as_manager("navarch").create(NAMESPACES, {"metadata": {"name": _NAMESPACE}})
        return Record.of(await self.client.create(SECRETS, secret))

    async def save(
        self, record: Record, state: ReleaseState, source: Metadata | None = None, digest: str | None = None
    ) -> Record:
        """Stores the state, and with a `source` its marks. The digest changes only if one is given."""
        labels, annotations = dict(labels_of(record.live)), dict(annotations_of(record.live))
        if source:
            labels = _others(labels) | _marks(source.labels)
            annotations = _others(annotations) | _marks(source.annotations)
        annotations.pop(marks.DIGEST, None)
        if digest := record.digest if digest is None else digest:
            annotations[marks.DIGEST] = digest
        metadata = record.live["metadata"] | {"labels": labels, "annotations": annotations}
        if state == record.state and metadata == record.live["metadata"]:
            return record
        return Record.of(await self.client.replace(SECRETS, _secret(metadata, state)))

    async def delete(self, record: Record) -> None:
        await self._delete(record.live)

    async def release(self, record: Record, intent: Intent) -> None:
        """Leaves the release to another hub, to this hub if the cluster joins again, or to nobody."""
        if intent.new_hub_id:
            await _patch(self.client, record.live, ownership.handover(record.live, intent.new_hub_id))
        elif intent.unjoining:
            change = ownership.release(record.live, unjoined_from=self.hub_id)
            await _patch(self.client.as_manager(ownership.RELEASED_MANAGER), record.live, change)
        else:
            await self.delete(record)

    async def reclaim(self, live: Obj) -> Record:
        return Record.of(await _patch(self.client, live, ownership.reclamation(live, self.hub_id)))

    async def _delete(self, live: Obj) -> None:
        metadata = live["metadata"]
        await self.client.delete(
            SECRETS, metadata["name"], _NAMESPACE, uid=metadata["uid"], version=metadata["resourceVersion"]
        )


async def list_records(client: Client, chart: Key) -> list[Obj]:
    """The records of all hubs' HelmCharts of this namespace and name."""
    return await client.list(SECRETS, _NAMESPACE, labels=f"{CHART}={digest(chart)}")


async def known_objects(
    release: StoredRelease, state: ReleaseState, history: Iterable[StoredRevision] | None = None
) -> tuple[Key, ...]:
    """The recorded objects, and those of each revision that no later one has cleaned up after."""
    keys = set(state.objects)
    for revision in await release.history() if history is None else history:
        if revision.phase is not Phase.SUPERSEDED:
            keys.update(map(Key.of, (await release.content(revision)).objects))
    return tuple(sorted(keys))


def current_record(records: Iterable[Record]) -> Record | None:
    """Of one chart's records, that of the release which runs."""
    installed = (record for record in records if not record.state.removed)
    return max(installed, key=lambda record: bool(record.state.inputs), default=None)


def as_chart(obj: Obj) -> Obj:
    """A record as the copy of its HelmChart, for listings of a member. Any other object is left as it is."""
    key, chart = Key.of(obj), annotations_of(obj).get(CHART, "")
    if (key.group_kind, key.namespace) != (SECRET, _NAMESPACE) or not chart:
        return obj
    namespace, _, name = chart.partition("/")
    metadata = obj["metadata"] | {"namespace": namespace, "name": name}
    return {"apiVersion": HELM_CHART.api_version("v1alpha1"), "kind": HELM_CHART.kind, "metadata": metadata}


def release_of(secret: Name) -> Name:
    """The namespace and name of the release that a record, or one of Helm's own Secrets, is about."""
    namespace, name = secret
    if name.startswith(_PREFIX):
        namespace, _, name = name.removeprefix(_PREFIX).partition(".")
        return namespace, name
    return namespace, name.removeprefix(STORAGE_PREFIX).rpartition(".v")[0]


def _record_name(namespace: str, name: str) -> str:
    return f"{_PREFIX}{namespace}.{name}"  # A namespace has no dot.


def _secret(metadata: Obj, state: ReleaseState) -> Obj:
    data = {"state": base64.b64encode(msgspec.json.encode(state)).decode()}
    return SECRETS.manifest(metadata, data=data)


def _marks(entries: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in entries.items() if marks.is_mark(key) and key != marks.DIGEST}


def _others(entries: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in entries.items() if not marks.is_mark(key)}


async def _patch(client: Client, live: Obj, change: Obj) -> Obj:
    return await client.patch(SECRETS, live["metadata"]["name"], _NAMESPACE, change)
