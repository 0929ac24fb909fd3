"""Carries out WorkloadRebalancers."""

from msgspec.structs import replace

from navarch.api import served
from navarch.api.kinds.rebalancers import (
    ObservedWorkload,
    RebalancerStatus,
    WorkloadRebalancer,
    WorkloadReference,
)
from navarch.hub.cache.store import Store
from navarch.hub.controllers.binding.controller import BindingController
from navarch.hub.state.hub_state import HubState
from navarch.kube import Name, WorkQueue
from navarch.objects.clock import format_time, utc_now


class RebalancerController:
    def __init__(self, state: HubState, binding_controller: BindingController) -> None:
        self.store = Store(state.client, served.WORKLOAD_REBALANCER)
        self.queue = WorkQueue[Name]("rebalancers", self._reconcile, workers=2)
        self._state, self._binding_controller = state, binding_controller
        self.store.indexed.connect(lambda name, *_: self.queue.add(name))

    async def _reconcile(self, name: Name) -> None:
        if (rebalancer := self.store.get(name)) is None:
            return
        metadata, status, lifetime = (
            rebalancer.metadata,
            rebalancer.status,
            rebalancer.spec.ttl_seconds_after_finished,
        )
        if status.observed_generation != metadata.generation:
            await self.store.save(replace(rebalancer, status=await self._rebalance(rebalancer)), "status")
        elif lifetime is not None and status.finish_time:
            if (left := lifetime - (utc_now() - status.finish_time).total_seconds()) > 0:
                self.queue.add_after(name, left)
            else:
                await self.store.delete(name, uid=metadata.uid, version=metadata.resource_version)

    async def _rebalance(self, rebalancer: WorkloadRebalancer) -> RebalancerStatus:
        """An edit rebalances only the workloads that it adds, or that failed before."""
        observed = rebalancer.status.observed_workloads
        results = {each.workload: each for each in observed if each.result == "Successful"}
        for workload in rebalancer.spec.workloads:
            if workload not in results:
                results[workload] = await self._trigger(rebalancer, workload)
        return RebalancerStatus(
            observed_workloads=tuple(sorted(results.values(), key=lambda each: each.workload.key)),
            observed_generation=rebalancer.metadata.generation,
            finish_time=utc_now(),
        )

    async def _trigger(self, rebalancer: WorkloadRebalancer, workload: WorkloadReference) -> ObservedWorkload:
        bindings = self._state.bindings
        if (binding := bindings.of(workload.key)) is None:
            return ObservedWorkload(workload=workload, result="Failed", reason="ReferencedBindingNotFound")
        metadata, moment = binding.metadata, format_time(rebalancer.metadata.creation_timestamp or utc_now())
        change = {"spec": {"rescheduleTriggeredAt": moment, "rescheduledFor": None}}
        await bindings.store.patch((metadata.namespace, metadata.name), metadata.resource_version, change)
        self._binding_controller.queue.add(workload.key)
        return ObservedWorkload(workload=workload, result="Successful")
