"""Carries out WorkloadRebalancers."""

from navarch.api import served
from navarch.api.kinds.rebalancers import (
    ObservedWorkload,
    RebalancerStatus,
    WorkloadRebalancer,
    WorkloadReference,
)
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.store import Store
from navarch.hub.controllers.base import Controller
from navarch.kube import Client, Name, WorkQueue
from navarch.objects.clock import format_time, utc_now
from navarch.objects.identity import Key


class RebalancerController(Controller):
    """Marks the workloads' bindings for rescheduling, and deletes a rebalancer when its time is up."""

    simulated = True

    def __init__(self, client: Client, bindings: Bindings, undecided: WorkQueue[Key]) -> None:
        self._bindings, self._undecided = bindings, undecided
        self._store = Store(client, served.WORKLOAD_REBALANCER)
        self._queue = WorkQueue[Name]("rebalancers", self._reconcile, workers=2)
        self.caches, self.queues = (self._store,), (self._queue,)

    def subscribe(self) -> None:
        self._store.indexed.connect(lambda name, *_: self._queue.add(name))

    async def _reconcile(self, name: Name) -> None:
        if (rebalancer := self._store.get(name)) is None:
            return
        metadata, status = rebalancer.metadata, rebalancer.status
        lifetime = rebalancer.spec.ttl_seconds_after_finished
        if status.observed_generation != metadata.generation:
            await self._store.update_status(rebalancer, await self._rebalance(rebalancer))
        elif lifetime is not None and status.finish_time:
            if (left := lifetime - (utc_now() - status.finish_time).total_seconds()) > 0:
                self._queue.add_after(name, left)
            else:
                await self._store.delete(metadata, version=metadata.resource_version)

    async def _rebalance(self, rebalancer: WorkloadRebalancer) -> RebalancerStatus:
        """Triggers the workloads. After an edit, only those that it adds, or that failed before."""
        observed = rebalancer.status.observed_workloads
        results = {result.workload: result for result in observed if result.result == "Successful"}
        for workload in rebalancer.spec.workloads:
            if workload not in results:
                results[workload] = await self._trigger(rebalancer, workload)
        return RebalancerStatus(
            observed_workloads=tuple(sorted(results.values(), key=lambda result: result.workload.key)),
            observed_generation=rebalancer.metadata.generation,
            finish_time=utc_now(),
        )

    async def _trigger(self, rebalancer: WorkloadRebalancer, workload: WorkloadReference) -> ObservedWorkload:
        if (binding := self._bindings.of(workload.key)) is None:
            return ObservedWorkload(workload=workload, result="Failed", reason="ReferencedBindingNotFound")
        moment = format_time(rebalancer.metadata.creation_timestamp or utc_now())
        change = {"spec": {"rescheduleTriggeredAt": moment, "rescheduledFor": None}}
        await self._bindings.store.patch(binding.metadata, change)
        self._undecided.add(workload.key)
        return ObservedWorkload(workload=workload, result="Successful")
