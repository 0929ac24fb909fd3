"""Finds which of the claims and volumes that a chart's records have retained still exist. It only reads."""

from collections.abc import Iterable, Iterator

from navarch.kube import Client, Resource
from navarch.kube.resources import VOLUME_CLAIMS
from navarch.member.helm.records import ReleaseState
from navarch.objects.identity import Key

_VOLUMES = Resource("", "v1", "PersistentVolume", "persistentvolumes", namespaced=False)


async def still_retained(client: Client, states: Iterable[ReleaseState], home: str) -> list[str]:
    """Their names, each after its namespace unless that is `home`."""
    keys = dict.fromkeys(key for state in states for key in _retained_keys(state))
    existing = set[tuple[str, str]]()
    for namespace in {key.namespace for key in keys}:
        found = await client.list(VOLUME_CLAIMS if namespace else _VOLUMES, namespace, metadata_only=True)
        staying = (obj["metadata"] for obj in found if not obj["metadata"].get("deletionTimestamp"))
        existing.update((namespace, metadata["name"]) for metadata in staying)
    return [
        key.name if key.namespace in ("", home) else f"{key.namespace}/{key.name}"
        for key in keys
        if (key.namespace, key.name) in existing
    ]


def _retained_keys(state: ReleaseState) -> Iterator[Key]:
    """A bare name is a recorded volume's, or else a claim's in the release's namespace. It may be both."""
    unnamed = set(state.objects)
    for entry in state.retained:
        namespace, _, name = entry.rpartition("/")
        if not namespace and (volume := Key(*_VOLUMES.group_kind, "", name)) in unnamed:
            unnamed.remove(volume)
            yield volume
        else:
            yield Key(*VOLUME_CLAIMS.group_kind, namespace or state.namespace, name)
