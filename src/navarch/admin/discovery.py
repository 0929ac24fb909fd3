"""Finds the resources that a hub serves."""

from navarch.api import served
from navarch.api.model import Model
from navarch.api.served import ServedKind
from navarch.errors import NavarchError
from navarch.kube import Catalog, Client, Resource, discover


def resource_of(kind: ServedKind[Model]) -> Resource:
    return Resource(kind.group, kind.version, kind.kind, kind.plural, kind.namespaced)


async def hub_catalog(client: Client) -> Catalog:
    catalog = await discover(client)
    if catalog.preferred(served.CLUSTER.group_kind) is None:
        raise NavarchError(f"{client.server} is not a Navarch hub: it serves no Clusters")
    if missing := [kind.kind for kind in served.SERVED if not catalog.find(kind.api_version, kind.kind)]:
        raise NavarchError(f"the hub does not serve {', '.join(missing)}; is it older than this command?")
    return catalog
