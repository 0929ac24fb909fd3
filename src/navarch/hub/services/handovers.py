"""Holds a moving workload's old copy until consumers have stopped using its pods."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import structlog

from navarch.api.kinds.bindings import Binding
from navarch.api.services.sharing import ProviderState
from navarch.hub.services.relay import EndpointRelay
from navarch.hub.state.member_clients import MemberClients
from navarch.hub.state.services.routes import ServiceRoutes
from navarch.kube import KubeError, Name
from navarch.kube.resources import PODS
from navarch.objects.identity import Key, Obj, labels_of
from navarch.objects.text import name_some
from navarch.planner.decide import Decision
from navarch.planner.services.moves import moving_off, pod_selector
from navarch.planner.services.routes import ServiceRoute

_TIMEOUT_SECONDS, _POLL_SECONDS = 30.0, 0.1
log = structlog.get_logger()


@dataclass
class _Handover:
    task: asyncio.Task[None] | None = None
    pods: frozenset[str] = frozenset()
    is_done: bool = False


class Handovers:
    """Shifts the endpoints of shared Services off a cluster, just before a workload is removed there."""

    def __init__(
        self, routes: ServiceRoutes, relay: EndpointRelay, clients: MemberClients, wake: Callable[[Key], None]
    ) -> None:
        self._routes, self._relay, self._clients, self._wake = routes, relay, clients, wake
        self._handovers: dict[Key, dict[str, _Handover]] = {}
        self._tasks: asyncio.TaskGroup | None = None

    async def run(self) -> None:
        async with asyncio.TaskGroup() as self._tasks:
            await asyncio.Future()

    def waits(self, key: Key, decision: Decision) -> dict[str, str]:
        """What each copy that the decision removes has to wait for. `wake` is called when that ends."""
        if not (self._routes or self._handovers) or self._tasks is None:
            return {}
        clusters = [name for name in _moving_off(decision) if self._provided_by(name, key.namespace)]
        self._end(key, set(self._handovers.get(key, ())).difference(clusters))
        for name in clusters:
            if name not in (handovers := self._handovers.setdefault(key, {})):
                handover = handovers[name] = _Handover()
                shifting = self._shift(key, name, decision.expected.template or {}, handover)
                handover.task = self._tasks.create_task(shifting)
        waiting = (name for name in clusters if not self._handovers[key][name].is_done)
        return dict.fromkeys(waiting, "waiting until other clusters call other pods of its shared Services")

    def forget_deleted(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if old and new is None:
            key = old.spec.resource.key
            self._end(key, set(self._handovers.get(key, ())))

    def _end(self, key: Key, clusters: set[str]) -> None:
        for name in clusters:
            if task := self._handovers[key].pop(name).task:
                task.cancel()
            if not self._handovers[key]:
                del self._handovers[key]
            self._announce(name, key.namespace)

    def _announce(self, cluster: str, namespace: str) -> None:
        here = (found.get(cluster) for key, found in self._handovers.items() if key.namespace == namespace)
        pods = frozenset(pod for handover in here if handover for pod in handover.pods)
        self._relay.set_leaving(cluster, namespace, pods)

    def _provided_by(self, cluster: str, namespace: str) -> list[ServiceRoute]:
        routes = (
            self._routes[key] for key in self._relay.member(cluster).routes if key.namespace == namespace
        )
        return [route for route in routes if cluster in route.providers]

    async def _shift(self, key: Key, cluster: str, template: Obj, handover: _Handover) -> None:
        pods = await self._pods(key, cluster, template)
        handover.pods = pods
        self._announce(cluster, key.namespace)
        for _ in range(round(_TIMEOUT_SECONDS / _POLL_SECONDS)):
            if not (callers := self._callers(cluster, key.namespace, pods)):
                break
            await asyncio.sleep(_POLL_SECONDS)
        else:
            log.warning(
                "consumers lose their last endpoints", template=str(key), consumers=name_some(callers)
            )
        handover.is_done = True
        self._wake(key)

    async def _pods(self, key: Key, cluster: str, template: Obj) -> frozenset[str]:
        """The UIDs of the workload's pods there, as far as they can be found."""
        selector, member = pod_selector(template), self._clients.get(cluster)
        if selector is None or member is None or self._relay.member(cluster).trouble:
            return frozenset()
        with suppress(KubeError):
            labels = ",".join(f"{name}={value}" for name, value in selector.match_labels.items())
            pods = await member.client.list(PODS, key.namespace, labels=labels, metadata_only=True)
            return frozenset(pod["metadata"]["uid"] for pod in pods if selector.matches(labels_of(pod)))
        return frozenset()

    def _callers(self, cluster: str, namespace: str, pods: frozenset[str]) -> list[str]:
        """The consumers that would lose something if the pods went now."""
        callers: set[str] = set()
        for route in self._provided_by(cluster, namespace):
            offer = self._relay.supply(route).offers[cluster]
            if pods and offer.state is ProviderState.LOADING:
                callers.update(route.consumers)
            elif offer.state is ProviderState.PUBLISHING:
                ready = (found for it in offer.published for found in it.endpoints if found.is_ready)
                if any(endpoint.pod_uid in pods for endpoint in ready):
                    callers.update(self._relay.dependents(route))
        return sorted(callers)


def _moving_off(decision: Decision) -> list[str]:
    return moving_off(decision.binding.spec, decision.intents) if decision.binding else []
