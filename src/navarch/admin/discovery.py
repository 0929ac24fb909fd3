"""Finds the resources that a hub serves, and the bindings that it stores."""

from navarch.api import served
from navarch.api.kinds.bindings import Binding
from navarch.api.model import Model, load
from navarch.api.served import ServedKind
from navarch.errors import NavarchError
from navarch.kube import Catalog, Client, Resource, discover
from navarch.objects.identity import Key
from navarch.planner.placement.binding_metadata import binding_name


def resource_of(kind: ServedKind[Model]) -> Resource:
    return Resource(kind.group, kind.version, kind.kind, kind.plural, kind.namespaced)


async def hub_catalog(client: Client) -> Catalog:
    catalog = await discover(client)
    if catalog.preferred(served.CLUSTER.group_kind) is None:
        raise NavarchError(f"{client.server} is not a Navarch hub: it serves no Clusters")
    if missing := [kind.kind for kind in served.SERVED if not catalog.find(kind.api_version, kind.kind)]:
        raise NavarchError(f"the hub does not serve {', '.join(missing)}; is it older than this command?")
    return catalog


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
