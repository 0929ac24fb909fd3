"""Says on each ResourceInterpreterWebhookConfiguration which of its rules cover nothing."""

from navarch.api.webhooks.configuration import WebhookConfiguration
from navarch.hub.cache.reviewer import PolicyReviewer
from navarch.hub.cache.store import Store
from navarch.hub.controllers.base import Controller
from navarch.kube import Name, WorkQueue
from navarch.objects.clock import utc_now
from navarch.planner.model.inputs import SETTLING_TIME
from navarch.planner.status.policy import with_problems
from navarch.planner.status.problems.webhooks import webhook_problems


class WebhookProblemController(Controller):
    """Reviews a configuration a moment after each change, since the rest of an `apply` may bring its CRD."""

    def __init__(self, store: Store[WebhookConfiguration], reviewer: PolicyReviewer) -> None:
        self._store, self._reviewer = store, reviewer
        self._queue = WorkQueue[Name]("webhook problems", self._reconcile, workers=1)
        self.queues = (self._queue,)

    def subscribe(self) -> None:
        self._store.changed.connect(self._refresh)
        self._reviewer.templates.catalog_changed.connect(self._refresh)

    def _refresh(self, *_: object) -> None:
        for name in self._store:
            self._queue.add_after(name, SETTLING_TIME.total_seconds())

    async def _reconcile(self, name: Name) -> None:
        if (found := self._store.get(name)) is None or self._reviewer.templates.catalog.failed:
            return  # With partial discovery, a kind that is not listed may still exist.
        problems = webhook_problems(found, self._reviewer)
        status = with_problems(found.status, problems, found.metadata.generation, utc_now())
        await self._store.update_status(found, status)
