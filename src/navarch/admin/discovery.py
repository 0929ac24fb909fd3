"""Finds the resources that a hub serves, and the templates and bindings that it stores."""

from collections.abc import Iterable, Sequence

from navarch.admin.wrapped_kinds import with_wrapped_kinds
from navarch.api import served
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.clusters import Cluster
from navarch.api.kinds.envelopes import envelope_named_by, envelope_of, unwrap, wrapped_key
from navarch.api.model import Model, load
from navarch.api.served_kind import ServedKind
from navarch.errors import NavarchError
from navarch.kube import ApiError, Catalog, Client, Resource, discover
from navarch.kube.errors import is_forbidden
from navarch.kube.names import UnknownTypeError, key_named
from navarch.objects.identity import Key, Obj
from navarch.planner.lookup import choose_template
from navarch.planner.placement.binding_metadata import binding_name


def resource_of(kind: ServedKind[Model]) -> Resource:
    return Resource(kind.group, kind.version, kind.kind, kind.plural, kind.namespaced)


ENVELOPES = resource_of(served.ENVELOPE)


async def hub_catalog(client: Client) -> Catalog:
    catalog = await discover(client)
    if catalog.preferred(served.CLUSTER.group_kind) is None:
        raise NavarchError(f"{client.server} is not a Navarch hub: it serves no Clusters")
    if missing := [kind.kind for kind in served.SERVED if not catalog.find(kind.api_version, kind.kind)]:
        raise NavarchError(f"the hub does not serve {', '.join(missing)}; is it older than this command?")
    return catalog


async def template_catalog(hub: Client, namespace: str = "") -> Catalog:
    """The kinds that a template can have, with those that only members serve.

    Bindings name them too: for a user who may not read Envelopes, and for copies that outlast theirs.
    """
    templates = list(map(unwrap, await _list_if_allowed(hub, ENVELOPES)))
    for resource in binding_resources():
        for stored in await _list_if_allowed(hub, resource, namespace):
            if envelope_named_by((binding := load(Binding, stored)).metadata):
                found = binding.spec.resource
                metadata = {"name": found.name, "namespace": found.namespace}
                templates.append({"apiVersion": found.api_version, "kind": found.kind, "metadata": metadata})
    clusters = [load(Cluster, obj) for obj in await _list_if_allowed(hub, resource_of(served.CLUSTER))]
    return with_wrapped_kinds(await hub_catalog(hub), templates, clusters)


async def template_keys(hub: Client, arguments: Iterable[Sequence[str]], namespace: str) -> list[Key]:
    """The key for each TYPE/NAME. Envelopes are read only for a TYPE that the hub does not serve."""
    arguments, catalog = list(arguments), await hub_catalog(hub)
    try:
        return [key_named(words, catalog, namespace) for words in arguments]
    except UnknownTypeError:
        catalog = await template_catalog(hub, namespace)
    return [key_named(words, catalog, namespace) for words in arguments]


async def read_template(hub: Client, key: Key) -> Obj | None:
    """The template as the hub sees it, live or wrapped. A wrapped Secret has no data."""
    resource, binding = (await hub_catalog(hub)).preferred(key.group_kind), await find_binding(hub, key)
    live = await hub.get(resource, key.name, key.namespace) if resource else None
    if live and binding and binding.spec.resource.uid == live["metadata"]["uid"]:
        return live
    wrapped = [unwrap(obj) for obj in await _list_if_allowed(hub, ENVELOPES) if wrapped_key(obj) == key]
    candidates = [live, *wrapped] if live else wrapped
    return choose_template(candidates, binding) if candidates else None


def stored_as(template: Obj, catalog: Catalog) -> tuple[Resource, Key]:
    """Where a template's marks are written: on the live object, or on its Envelope."""
    if envelope := envelope_of(template):
        return ENVELOPES, Key(*ENVELOPES.group_kind, "", envelope)
    key = Key.of(template)
    if (resource := catalog.preferred(key.group_kind)) is None:
        raise NavarchError(f"the hub does not serve {key.group_kind}")
    return resource, key


async def _list_if_allowed(hub: Client, resource: Resource, namespace: str = "") -> list[Obj]:
    try:
        return await hub.list(resource, namespace)
    except ApiError as error:
        if not is_forbidden(error):
            raise
        return []


def binding_resource(namespace: str) -> Resource:
    """The resource that holds the binding of a template in this namespace, or of a cluster-scoped one."""
    return resource_of(served.RESOURCE_BINDING if namespace else served.CLUSTER_RESOURCE_BINDING)


def binding_resources(namespace: str = "") -> list[Resource]:
    namespaced = resource_of(served.RESOURCE_BINDING)
    return [namespaced] if namespace else [namespaced, binding_resource("")]


async def list_bindings(hub: Client, namespace: str = "") -> list[Binding]:
    resources = binding_resources(namespace)
    return [load(Binding, obj) for resource in resources for obj in await hub.list(resource, namespace)]


async def find_binding(hub: Client, template: Key) -> Binding | None:
    """The template's binding, under its plain name or the one that it gets when that name is taken."""
    for name in dict.fromkeys((binding_name(template), binding_name(template, taken=True))):
        found = await hub.get(binding_resource(template.namespace), name, template.namespace)
        if found and (binding := load(Binding, found)).spec.resource.key == template:
            return binding
    return None
