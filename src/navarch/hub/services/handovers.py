"""Holds a moving workload's old copy until consumers have stopped using its pods."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import structlog

from navarch.api.helm import HELM_CHART
from navarch.api.kinds.bindings import Binding
from navarch.api.services.sharing import ProviderState
from navarch.hub.services.relay import EndpointRelay
from navarch.hub.state.member_clients import MemberClients
from navarch.hub.state.services.routes import ServiceRoutes
from navarch.kube import Client, KubeError, Name, Resource
from navarch.kube.resources import DEPLOYMENTS, PODS, STATEFUL_SETS
from navarch.objects.identity import Key, Obj, labels_of
from navarch.objects.text import name_some
from navarch.planner.decide import Decision
from navarch.planner.services.moves import is_of_release, moving_off, pod_namespace, pod_selector
from navarch.planner.services.routes import ServiceRoute

_TIMEOUT_SECONDS, _POLL_SECONDS = 30.0, 0.1
_CHART_WORKLOADS = DEPLOYMENTS, STATEFUL_SETS, Resource("apps", "v1", "DaemonSet", "daemonsets")
log = structlog.get_logger()


@dataclass
class _Handover:
    namespace: str
    """That of the pods."""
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
        """What each copy that the decision empties has to wait for. `wake` is called when that ends."""
        if not (self._routes or self._handovers) or self._tasks is None:
            return {}
        template = decision.expected.template or {}
        namespace = pod_namespace(key, template)
        clusters = [name for name in _moving_off(decision) if self._provided_by(name, namespace)]
        self._end(key, set(self._handovers.get(key, ())).difference(clusters))
        for name in clusters:
            if name not in (handovers := self._handovers.setdefault(key, {})):
                handover = handovers[name] = _Handover(namespace)
                handover.task = self._tasks.create_task(self._shift(key, name, template, handover))
        waiting = (name for name in clusters if not self._handovers[key][name].is_done)
        return dict.fromkeys(waiting, "waiting until other clusters call other pods of its shared Services")

    def forget_deleted(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if old and new is None:
            key = old.spec.resource.key
            self._end(key, set(self._handovers.get(key, ())))

    def _end(self, key: Key, clusters: set[str]) -> None:
        for name in clusters:
            handover = self._handovers[key].pop(name)
            if handover.task:
                handover.task.cancel()
            if not self._handovers[key]:
                del self._handovers[key]
            self._announce(name, handover.namespace)

    def _announce(self, cluster: str, namespace: str) -> None:
        here = (found.get(cluster) for found in self._handovers.values())
        pods = frozenset(pod for it in here if it and it.namespace == namespace for pod in it.pods)
        self._relay.set_leaving(cluster, namespace, pods)

    def _provided_by(self, cluster: str, namespace: str) -> list[ServiceRoute]:
        routes = (
            self._routes[key] for key in self._relay.member(cluster).routes if key.namespace == namespace
        )
        return [route for route in routes if cluster in route.providers]

    async def _shift(self, key: Key, cluster: str, template: Obj, handover: _Handover) -> None:
        if (member := self._clients.get(cluster)) and not self._relay.member(cluster).trouble:
            with suppress(KubeError):
                handover.pods = await _pods_of(member.client, key, template)
        self._announce(cluster, handover.namespace)
        for _ in range(round(_TIMEOUT_SECONDS / _POLL_SECONDS)):
            if not (callers := self._callers(cluster, handover.namespace, handover.pods)):
                break
            await asyncio.sleep(_POLL_SECONDS)
        else:
            log.warning(
                "consumers lose their last endpoints", template=str(key), consumers=name_some(callers)
            )
        handover.is_done = True
        self._wake(key)
        await asyncio.sleep(_TIMEOUT_SECONDS)
        handover.pods = frozenset()  # Any that still run and are ready may as well be called.
        self._announce(cluster, handover.namespace)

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
    if decision.binding is None:
        return []
    return moving_off(decision.binding.spec, decision.intents, decision.expected.targets, decision.copies)


async def _pods_of(member: Client, key: Key, template: Obj) -> frozenset[str]:
    """The UIDs of the pods that a workload, or the workloads of a chart's release, have on the member."""
    namespace, workloads = pod_namespace(key, template), [template]
    if key.group_kind == HELM_CHART:
        lists = await asyncio.gather(*(member.list(kind, namespace) for kind in _CHART_WORKLOADS))
        workloads = [found for listed in lists for found in listed if is_of_release(found, key)]
    uids: set[str] = set()
    for selector in filter(None, map(pod_selector, workloads)):
        labels = ",".join(f"{name}={value}" for name, value in selector.match_labels.items())
        pods = await member.list(PODS, namespace, labels=labels, metadata_only=True)
        uids.update(pod["metadata"]["uid"] for pod in pods if selector.matches(labels_of(pod)))
    return frozenset(uids)
