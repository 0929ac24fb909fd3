"""Holds a moving workload's old copy until consumers have stopped using its pods."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import structlog

from navarch.api.helm import HELM_CHART
from navarch.api.kinds.bindings import Binding
from navarch.api.services.sharing import ProviderState
from navarch.hub.cache.clusters import Clusters
from navarch.hub.services.relay import EndpointRelay
from navarch.hub.state.member_clients import MemberClients
from navarch.hub.state.services.routes import ServiceRoutes
from navarch.kube import Client, KubeError, Name, Resource
from navarch.kube.resources import DEPLOYMENTS, PODS, STATEFUL_SETS
from navarch.kube.runtime.retry import supervise
from navarch.objects.identity import Key, Obj, labels_of
from navarch.planner.decide import Decision
from navarch.planner.services.moves import is_of_release, moving_off, pod_namespace, pod_selector
from navarch.planner.services.routes import ServiceRoute

_TIMEOUT_SECONDS, _POLL_SECONDS, _RETRY_SECONDS = 30.0, 0.1, 1.0
_CHART_WORKLOADS = DEPLOYMENTS, STATEFUL_SETS, Resource("apps", "v1", "DaemonSet", "daemonsets")
log = structlog.get_logger()


@dataclass
class _Drain:
    template: Obj
    namespace: str
    """That of the pods."""
    task: asyncio.Task[None] | None = None
    pods: frozenset[str] = frozenset()
    is_done: bool = False


class EndpointDrains:
    """Shifts the endpoints of shared Services off a cluster, just before a workload is removed there."""

    def __init__(
        self,
        routes: ServiceRoutes,
        relay: EndpointRelay,
        fleet: Clusters,
        clients: MemberClients,
        wake: Callable[[Key], None],
    ) -> None:
        self._routes, self._relay, self._fleet, self._clients, self._wake = (
            routes,
            relay,
            fleet,
            clients,
            wake,
        )
        self._drains: dict[Key, dict[str, _Drain]] = {}
        self._new = asyncio.Event()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while await self._new.wait():
                self._new.clear()
                for key, drains in self._drains.items():
                    for cluster, drain in drains.items():
                        drain.task = drain.task or tasks.create_task(self._shift(key, cluster, drain))

    def waits(self, key: Key, decision: Decision) -> dict[str, str]:
        """What each copy that the decision empties has to wait for. `wake` is called when that ends."""
        if not (moving := _moving_off(decision)) and key not in self._drains:
            return {}
        template = decision.expected.template or {}
        namespace = pod_namespace(key, template)
        clusters = [
            name for name in moving if self._provided_by(name, namespace) or self._is_unsure(name, namespace)
        ]
        self._end(key, set(self._drains.get(key, ())).difference(clusters))
        for name in clusters:
            if name not in (drains := self._drains.setdefault(key, {})):
                drains[name] = _Drain(template, namespace)
                self._new.set()
        waiting = (name for name in clusters if not self._drains[key][name].is_done)
        return dict.fromkeys(waiting, "waiting until other clusters call other pods of its shared Services")

    def forget_deleted(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if old and new is None:
            key = old.spec.resource.key
            self._end(key, set(self._drains.get(key, ())))

    def _end(self, key: Key, clusters: set[str]) -> None:
        for name in clusters:
            drain = self._drains[key].pop(name)
            if drain.task:
                drain.task.cancel()
            if not self._drains[key]:
                del self._drains[key]
            self._announce(name, drain.namespace)

    def _announce(self, cluster: str, namespace: str) -> None:
        here = (found.get(cluster) for found in self._drains.values())
        pods = frozenset(pod for it in here if it and it.namespace == namespace for pod in it.pods)
        self._relay.set_leaving(cluster, namespace, pods)

    def _provided_by(self, cluster: str, namespace: str) -> list[ServiceRoute]:
        routes = (
            self._routes[key] for key in self._relay.member(cluster).routes if key.namespace == namespace
        )
        return [route for route in routes if cluster in route.providers]

    def _is_unsure(self, cluster: str, namespace: str) -> bool:
        """Whether a route may be about to be declared, as just after the hub has started."""
        return self._routes.is_loading(namespace, cluster) or self._relay.has_strays(namespace)

    async def _shift(self, key: Key, cluster: str, drain: _Drain) -> None:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await supervise(partial(self._until_unused, key, cluster, drain), cluster)
        except TimeoutError:
            log.warning("pods go while other clusters may call them", template=str(key), cluster=cluster)
        drain.is_done = True
        self._wake(key)
        await asyncio.sleep(_TIMEOUT_SECONDS)
        drain.pods = frozenset()  # Any that still run and are ready may as well be called.
        self._announce(cluster, drain.namespace)

    async def _until_unused(self, key: Key, cluster: str, drain: _Drain) -> None:
        """A cluster that is not Ready cannot be asked for its pods, and its endpoints expire instead."""
        is_listed = False
        while self._fleet.is_ready(cluster):
            if not is_listed and (member := self._clients.get(cluster)):
                with suppress(KubeError):
                    drain.pods, is_listed = await _pods_of(member.client, key, drain.template), True
                    self._announce(cluster, drain.namespace)
            if is_listed and not (drain.pods and self._may_be_called(cluster, drain)):
                return
            await asyncio.sleep(_POLL_SECONDS if is_listed else _RETRY_SECONDS)

    def _may_be_called(self, cluster: str, drain: _Drain) -> bool:
        for route in self._provided_by(cluster, drain.namespace):
            offer = self._relay.supply(route).offers[cluster]
            if offer.state in (ProviderState.LOADING, ProviderState.UNREACHABLE):
                return True
            ready = (
                endpoint for found in offer.published for endpoint in found.endpoints if endpoint.is_ready
            )
            is_backed = any(endpoint.pod_uid in drain.pods for endpoint in ready)
            if is_backed and any(self._relay.needs_pods(route, name) for name in route.consumers):
                return True
        return self._is_unsure(cluster, drain.namespace)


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
