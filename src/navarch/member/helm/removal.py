"""The end of a release's removal, after Helm has uninstalled it."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from navarch.api.helm import HELM_MANAGER
from navarch.kube import discover
from navarch.member.helm.disposal import Disposal
from navarch.member.helm.history import StoredRelease, StoredRevision
from navarch.member.helm.records import Record, Records, ReleaseState
from navarch.objects.identity import Key


async def finish_removal(
    records: Records, record: Record, disposal: Disposal, history: Sequence[StoredRevision], *, wait: bool
) -> list[str]:
    """Sweeps up, and returns the claims and volumes that are kept. The record stays for as long as they do.

    Any `history` is that of a release which someone else has installed since, and all that is left is theirs.
    """
    left = await disposal.sweep(() if history else record.state.objects, (), wait=wait)
    if not left.data:
        await records.delete(record)
        return []
    objects, retained = tuple(sorted(set(left.objects))), tuple(sorted(left.data))
    state = ReleaseState(namespace=record.state.namespace, removed=True, objects=objects, retained=retained)
    await records.save(record, state, digest="")
    return left.data


async def pass_on_survivors(records: Records, old: Record, new: Record, disposal: Disposal) -> None:
    """Gives the new release what has outlived that of an earlier targetNamespace, or Helm refuses it."""
    await disposal.sweep(old.state.objects, (), wait=True)
    await pass_on(records, old.state.objects, disposal.release, new)


async def pass_on(records: Records, keys: Iterable[Key], former: StoredRelease, new: Record) -> None:
    """Gives the new release those of these objects that are the former's."""
    client = records.client
    catalog, survivors = await discover(client), []
    for key in keys:
        resource = catalog.preferred(key.group_kind)
        if resource and (live := await client.get(resource, key.name, key.namespace)) and former.owns(live):
            survivors.append((resource, key, live["metadata"]["resourceVersion"]))
    objects = tuple(sorted({*new.state.objects, *(key for _, key, _ in survivors)}))
    await records.save(new, replace(new.state, objects=objects))
    annotations = StoredRelease(client, new.state.namespace, former.name).annotations
    for resource, key, version in survivors:
        change = {"metadata": {"resourceVersion": version, "annotations": annotations}}
        await client.as_manager(HELM_MANAGER).patch(resource, key.name, key.namespace, change)
