"""Previews a change that a command is about to make to a Cluster, or a rebalancer that it will create."""

from contextlib import closing

from navarch.admin.discovery import hub_catalog
from navarch.api.kinds.bindings import Binding
from navarch.kube import Client
from navarch.objects.identity import Key, Obj
from navarch.preview.plan import Plan, simulate_change
from navarch.simulator.apiserver.reader import Reader
from navarch.simulator.snapshot import read_snapshot


async def plan_storing(client: Client, *objects: Obj) -> tuple[Plan, list[Binding]]:
    """What storing the objects just as they are would do, and the bindings that it would lead to."""
    with closing(Reader(client, await hub_catalog(client), home=(), focus=None)) as reader:
        return await simulate_change(await read_snapshot(reader), {Key.of(obj): obj for obj in objects})
