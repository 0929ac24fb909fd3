"""What the hub knows, shared by its controllers."""

import asyncio

from navarch.hub.bindings import Bindings
from navarch.hub.dispatch import Dispatch
from navarch.hub.fleet import Fleet
from navarch.hub.policies import Policies
from navarch.hub.promises import Promises
from navarch.hub.reach import Reaches
from navarch.hub.templates import Templates
from navarch.kinds.registry import Interpreters
from navarch.kube import Client
from navarch.objects.identity import Key
from navarch.plan.status import Outlook


class HubState:
    def __init__(self, client: Client, hub_id: str) -> None:
        self.client, self.hub_id = client, hub_id
        self.interpreters = Interpreters()
        self.policies = Policies(client)
        self.bindings = Bindings(client)
        self.fleet = Fleet(client)
        self.templates = Templates(
            client, self.interpreters, lambda: self.policies.kinds() | self.bindings.kinds()
        )
        self.dispatch = Dispatch()
        self.reaches = Reaches()
        self.promises = Promises()
        self.outlooks: dict[Key, Outlook] = {}
        """What the latest decision about each bound template expects."""

    async def run(self) -> None:
        """Keep the caches current. This writes nothing."""
        try:
            await asyncio.gather(
                self.templates.run(), self.policies.run(), self.bindings.store.run(), self.fleet.store.run()
            )
        finally:
            self.interpreters.close()

    async def synced(self) -> None:
        for cache in (self.templates, self.policies, self.bindings.store, self.fleet.store):
            await cache.synced()
