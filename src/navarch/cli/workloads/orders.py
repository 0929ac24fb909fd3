"""Chooses copies by their bindings, and leaves orders there for the hub to carry out."""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, NamedTuple

import typer

from navarch.admin.discovery import hub_catalog, resource_of
from navarch.api import served
from navarch.api.compaction.masks import unmasked
from navarch.api.kinds.bindings import Binding
from navarch.api.model import load
from navarch.cli.output import columns, line, show
from navarch.errors import NavarchError
from navarch.kube import Client, ConflictError, NotFoundError, Resource
from navarch.kube.names import key_named
from navarch.objects.identity import Obj
from navarch.planner.removal.orders import orders_on

_MAX_AT_ONCE, _MAX_ATTEMPTS = 16, 10

Names = Annotated[list[str] | None, typer.Argument(metavar="[TYPE/NAME]...", help="Only these.")]
Everything = Annotated[bool, typer.Option("--all", help="Act on all that are listed.")]
Finder = Callable[[Binding], Mapping[str, str]]
"""Gives the clusters of a binding that a command is about, each with a line for people."""


class Chosen(NamedTuple):
    binding: Binding
    cluster: str
    detail: str

    def as_data(self) -> Obj:
        template = self.binding.spec.resource
        identity = {"kind": template.kind, "namespace": template.namespace, "name": template.name}
        return {"cluster": self.cluster, "apiVersion": template.api_version, **identity}


async def list_bindings(hub: Client, namespace: str, names: Sequence[str] = ()) -> list[Binding]:
    """With `names`, just those templates', in `namespace` or else in the context's, as kubectl has it."""
    if not names:
        resources = [_resource(namespaced=True), *([] if namespace else [_resource(namespaced=False)])]
        return [unmasked(load(Binding, obj)) for each in resources for obj in await hub.list(each, namespace)]
    catalog, home = await hub_catalog(hub), namespace or hub.transport.connection.namespace
    keys = dict.fromkeys(key_named([name], catalog, home) for name in names)
    stored = [
        obj for each in {bool(key.namespace) for key in keys} for obj in await hub.list(_resource(each), home)
    ]
    bindings = {(binding := unmasked(load(Binding, obj))).spec.resource.key: binding for obj in stored}
    if missing := [key for key in keys if key not in bindings]:
        raise NavarchError(f"{missing[0]} is not placed on any cluster")
    return [bindings[key] for key in keys]


def choose(bindings: Sequence[Binding], find: Finder, clusters: Sequence[str]) -> list[Chosen]:
    return [
        Chosen(binding, cluster, detail)
        for binding in bindings
        for cluster, detail in find(binding).items()
        if not clusters or cluster in clusters
    ]


def print_chosen(chosen: Sequence[Chosen], detail_heading: str = "") -> None:
    rows = [("CLUSTER", "OBJECT", detail_heading)]
    rows += [(each.cluster, str(each.binding.spec.resource.key), each.detail) for each in chosen]
    show(columns([[line(cell) for cell in row] for row in rows]))


async def give_order(
    hub: Client, chosen: Sequence[Chosen], find: Finder, annotation: str, order: str
) -> None:
    """Orders it for each chosen copy that `find` still gives when its binding is written."""
    by_binding: dict[str, list[Chosen]] = {}
    for each in chosen:
        by_binding.setdefault(each.binding.metadata.uid, []).append(each)
    limit = asyncio.Semaphore(_MAX_AT_ONCE)

    async def write(group: Sequence[Chosen]) -> None:
        async with limit:
            await _annotate(hub, group[0].binding, {each.cluster for each in group}, find, annotation, order)

    await asyncio.gather(*map(write, by_binding.values()))


async def _annotate(
    hub: Client, binding: Binding, clusters: set[str], find: Finder, annotation: str, order: str
) -> None:
    namespace, name, uid = binding.metadata.namespace, binding.metadata.name, binding.metadata.uid
    resource = _resource(namespaced=bool(namespace))
    for _ in range(_MAX_ATTEMPTS):
        orders = orders_on(binding.metadata, annotation) | dict.fromkeys(
            clusters.intersection(find(binding)), order
        )
        change = {
            "resourceVersion": binding.metadata.resource_version,
            "annotations": {annotation: json.dumps(orders)},
        }
        try:
            await hub.patch(resource, name, namespace, {"metadata": change})
        except NotFoundError:
            return
        except ConflictError:
            found = await hub.get(resource, name, namespace)
            if found is None or (binding := load(Binding, found)).metadata.uid != uid:
                return
        else:
            return
    raise NavarchError(f"the binding {name} keeps changing; try again")


def _resource(namespaced: bool) -> Resource:
    return resource_of(served.RESOURCE_BINDING if namespaced else served.CLUSTER_RESOURCE_BINDING)
