"""Finds and lists the bindings on a hub. They come back as stored, with their masks."""

from navarch.admin.discovery import resource_of
from navarch.api import served
from navarch.api.kinds.bindings import Binding
from navarch.api.model import load
from navarch.kube import Client, Resource
from navarch.objects.identity import Key
from navarch.planner.placement.binding_metadata import binding_name


def binding_resource(namespace: str) -> Resource:
    """The resource that holds the binding of a template in this namespace, or of a cluster-scoped one."""
    return resource_of(served.RESOURCE_BINDING if namespace else served.CLUSTER_RESOURCE_BINDING)


def binding_resources(namespace: str = "") -> list[Resource]:
    """The resources to list for the bindings of one namespace, or for all bindings."""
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
