"""The agent's `SecretStore` as a dictionary, for tests of what is stored rather than of how."""

import asyncio
import math

from navarch.agent.checkpoint import Checkpoint
from navarch.kube import UnreachableError


class MemoryStore:
    """Fails every change after `changes_left` more, as if the agent had been killed there."""

    def __init__(self):
        self.secrets, self.changes_left = {}, math.inf

    def locate(self, name):
        return name

    async def read_all(self):
        return dict(self.secrets)

    async def write(self, name, contents):
        self._count_change()
        self.secrets[name] = dict(contents)

    async def delete(self, name):
        self._count_change()
        self.secrets.pop(name, None)

    def _count_change(self):
        if self.changes_left <= 0:
            raise UnreachableError("the member is away")
        self.changes_left -= 1

    async def load(self):
        """The checkpoint that an agent would start with now."""
        leading = asyncio.Event()
        leading.set()
        checkpoint = Checkpoint(self, leading)
        await checkpoint.load()
        return checkpoint
