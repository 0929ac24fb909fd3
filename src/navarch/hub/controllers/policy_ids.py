"""Labels each propagation policy with the permanent id that Karmada gives it."""

from navarch.api.kinds.propagation import PropagationPolicy
from navarch.dialects.karmada import policy_patch
from navarch.hub.cache.store import Store
from navarch.hub.controllers.base import Controller
from navarch.kube import Name, WorkQueue


class PolicyIdController(Controller):
    """Adds the label to a policy that lacks it."""

    def __init__(self, policies: Store[PropagationPolicy]) -> None:
        self._policies, self._queue = policies, WorkQueue[Name]("policy ids", self._label)
        self.queues = (self._queue,)

    def subscribe(self) -> None:
        self._policies.indexed.connect(lambda name, *_: self._queue.add(name))

    async def _label(self, name: Name) -> None:
        if (policy := self._policies.get(name)) and (change := policy_patch(policy)):
            await self._policies.patch(policy.metadata, change)
