"""Previews a change that a command is about to make to a Cluster, or a rebalancer that it will create."""

from contextlib import closing

from navarch.api.bindings import Binding
from navarch.kube import Client
from navarch.objects.identity import Key, Obj
from navarch.preview.forecast import Forecast, rehearse
from navarch.preview.present import hub_catalog, read_present
from navarch.preview.reader import Reader


async def forecast_storing(client: Client, *objects: Obj) -> tuple[Forecast, list[Binding]]:
    """What storing the objects just as they are would do, and the bindings that it would lead to."""
    with closing(Reader(client, await hub_catalog(client), home=(), focus=None)) as reader:
        return await rehearse(await read_present(reader), {Key.of(obj): obj for obj in objects})
