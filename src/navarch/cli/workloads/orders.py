"""Selects copies by their bindings, and annotates those with orders for the hub to carry out."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from navarch.admin.bindings import binding_resource, find_binding, list_bindings
from navarch.admin.discovery import hub_catalog
from navarch.api.compaction.masks import unmasked
from navarch.api.kinds.bindings import Binding
from navarch.api.model import load
from navarch.cli.output import show, table
from navarch.errors import NavarchError
from navarch.kube import Client, ConflictError, NotFoundError
from navarch.kube.names import key_named
from navarch.kube.runtime.concurrency import gather_bounded
from navarch.kube.runtime.retry import retry_on_conflict
from navarch.objects.identity import Obj
from navarch.planner.removal.orders import orders_on

_MAX_AT_ONCE, _MAX_ATTEMPTS = 16, 10

ClusterFinder = Callable[[Binding], Mapping[str, str]]
"""Gives the clusters of a binding that a command is about, each with a detail to print."""


class SelectedCopy(NamedTuple):
    """One copy that a command lists or acts on."""

    binding: Binding
    cluster: str
    detail: str

    def as_data(self) -> Obj:
        template = self.binding.spec.resource
        identity = {"kind": template.kind, "namespace": template.namespace, "name": template.name}
        return {"cluster": self.cluster, "apiVersion": template.api_version, **identity}


async def read_bindings(
    hub: Client, namespace: str | None, names: Sequence[str] | None = None
) -> list[Binding]:
    """The bindings of the named templates, or with no names, all those in the namespace or on the hub."""
    if not names:
        return list(map(unmasked, await list_bindings(hub, namespace or "")))
    catalog, home = await hub_catalog(hub), namespace or hub.transport.connection.namespace
    bindings = []
    for key in dict.fromkeys(key_named([name], catalog, home) for name in names):
        if (binding := await find_binding(hub, key)) is None:
            raise NavarchError(f"{key} is not placed on any cluster")
        bindings.append(unmasked(binding))
    return bindings


def select_copies(
    bindings: Sequence[Binding], find: ClusterFinder, clusters: Sequence[str]
) -> list[SelectedCopy]:
    return [
        SelectedCopy(binding, cluster, detail)
        for binding in bindings
        for cluster, detail in find(binding).items()
        if not clusters or cluster in clusters
    ]


def print_copies(selected: Sequence[SelectedCopy], detail_heading: str = "") -> None:
    rows = ([copy.cluster, str(copy.binding.spec.resource.key), copy.detail] for copy in selected)
    show(table(rows, ("CLUSTER", "OBJECT", detail_heading)))


async def give_order(
    hub: Client, selected: Sequence[SelectedCopy], find: ClusterFinder, annotation: str, order: str
) -> None:
    """Writes the order for each copy that `find` still gives when its binding is patched."""
    by_binding: dict[str, list[SelectedCopy]] = {}
    for copy in selected:
        by_binding.setdefault(copy.binding.metadata.uid, []).append(copy)

    async def write(copies: Sequence[SelectedCopy]) -> None:
        binding, clusters = copies[0].binding, {copy.cluster for copy in copies}
        namespace, name, uid = binding.metadata.namespace, binding.metadata.name, binding.metadata.uid
        resource = binding_resource(namespace)

        async def attempt() -> None:
            nonlocal binding
            orders = dict.fromkeys(clusters.intersection(find(binding)), order)
            annotations = {annotation: json.dumps(orders_on(binding.metadata, annotation) | orders)}
            metadata = {"resourceVersion": binding.metadata.resource_version, "annotations": annotations}
            try:
                await hub.patch(resource, name, namespace, {"metadata": metadata})
            except ConflictError:
                found = await hub.get(resource, name, namespace)
                if found and (binding := load(Binding, found)).metadata.uid == uid:
                    raise

        with suppress(NotFoundError):
            await retry_on_conflict(attempt, limit=_MAX_ATTEMPTS, subject=f"the binding {name}")

    await gather_bounded(write, by_binding.values(), _MAX_AT_ONCE)
