"""Reads and writes what a CronFederatedHPA scales: a template's replicas, or a FederatedHPA's bounds."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from navarch.admin.discovery import resource_of
from navarch.api import served
from navarch.api.autoscaling.cron import SCHEDULES_READY
from navarch.api.autoscaling.federated_hpa import FederatedHPA
from navarch.api.conditions import condition
from navarch.api.model import load
from navarch.hub.cache.tenancy.rights import AdminRole
from navarch.hub.controllers.autoscaling.scaler import (
    FIELD_MANAGER,
    MissingTargetError,
    NotAllowedError,
    ScaleError,
    Scaler,
)
from navarch.kube import Client
from navarch.objects.identity import Key
from navarch.planner.cron.steps import TargetState
from navarch.planner.cron.ticks import MAX_REPLICAS, MIN_REPLICAS, REPLICAS, Counts

_FEDERATED_HPAS = resource_of(served.FEDERATED_HPA)


@dataclass(frozen=True)
class CronTarget:
    """A target as it was read, and how to write it. The write fails if it has changed since."""

    state: TargetState
    write: Callable[[Counts], Awaitable[None]] | None = None


def autoscaler_of(target: Key, autoscalers: Iterable[FederatedHPA]) -> str:
    """The name of a FederatedHPA that scales the target. Empty if none does."""
    nearby = (it for it in autoscalers if it.metadata.namespace == target.namespace)
    return min((it.metadata.name for it in nearby if it.target == target), default="")


class CronTargets:
    """Finds the targets of CronFederatedHPAs, for the hub and for previews."""

    def __init__(self, client: Client, scaler: Scaler, admin_role: AdminRole) -> None:
        self._client, self._scaler, self._admin_role = client, scaler, admin_role

    async def read(self, key: Key) -> CronTarget:
        is_autoscaler = key.group_kind == _FEDERATED_HPAS.group_kind
        try:
            return await (self._bounds(key) if is_autoscaler else self._replicas(key))
        except ScaleError as error:
            reasons = {MissingTargetError: "TargetNotFound", NotAllowedError: "NotAllowed"}
            reason = reasons.get(type(error), "TargetNotScalable")
            return CronTarget(TargetState(obstacle=condition(SCHEDULES_READY, False, reason, str(error))))

    async def _replicas(self, key: Key) -> CronTarget:
        target = await self._scaler.read(key)
        await self._scaler.check_consent(target)
        metadata, counts = (
            target.template["metadata"],
            {} if target.replicas is None else {REPLICAS: target.replicas},
        )
        state = TargetState(uid=metadata["uid"], generation=metadata.get("generation", 0), counts=counts)
        return CronTarget(state, lambda new: self._scaler.write(target, new[REPLICAS]))

    async def _bounds(self, key: Key) -> CronTarget:
        if (found := await self._client.get(_FEDERATED_HPAS, key.name, key.namespace)) is None:
            raise MissingTargetError(f"{key} does not exist")
        autoscaler = load(FederatedHPA, found)
        await self._check_rights(autoscaler)
        metadata, spec = autoscaler.metadata, autoscaler.spec
        counts = {MIN_REPLICAS: spec.min_replicas, MAX_REPLICAS: spec.max_replicas}

        async def write(new: Counts) -> None:
            changed = {name: count for name, count in new.items() if count != counts[name]}
            change = {"metadata": {"resourceVersion": metadata.resource_version}, "spec": changed}
            await self._client.as_manager(FIELD_MANAGER).patch(
                _FEDERATED_HPAS, key.name, key.namespace, change
            )

        return CronTarget(TargetState(uid=metadata.uid, generation=metadata.generation, counts=counts), write)

    async def _check_rights(self, autoscaler: FederatedHPA) -> None:
        """Admission asked whether the author may write the FederatedHPA, and could not see its target."""
        kind, metadata = autoscaler.spec.scale_target_ref.group_kind, autoscaler.metadata
        if not self._admin_role.rights.may_write(kind) and await self._scaler.has_team(metadata.namespace):
            raise NotAllowedError(
                f"the FederatedHPA {metadata.name} scales a {kind}, which the namespace's team may not "
                "write; the hub's admins can aggregate the kind to the role admin"
            )
