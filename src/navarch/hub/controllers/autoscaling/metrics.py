"""Reads one member's three metrics APIs. Autoscalers that pass together share each request."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct

from navarch.api.autoscaling.metrics import (
    ExternalMetricSource,
    MetricIdentifier,
    ObjectMetricSource,
    PodsMetricSource,
    ResourceMetricSource,
)
from navarch.api.autoscaling.references import CrossVersionObjectReference
from navarch.errors import NavarchError
from navarch.hub.controllers.autoscaling.selections import PodQuery, PodSelection
from navarch.hub.controllers.autoscaling.slots import RequestSlots
from navarch.kube import ApiError, Client, KubeError, Name, NotFoundError, Resource
from navarch.kube.client import JSON
from navarch.objects.identity import NAMESPACE
from navarch.objects.quantities import thousandths
from navarch.planner.autoscaling.readings import Pod, Reading, Sample

T = TypeVar("T")

READ_TIMEOUT_SECONDS = 10.0
UNREACHABLE = "it cannot be reached"
"""It stands for the client's own words, which name an address that tenants may not see."""

_RESOURCE_API, _CUSTOM_API, _EXTERNAL_API = (f"{name}metrics.k8s.io" for name in ("", "custom.", "external."))
_POD_METRICS = Resource(_RESOURCE_API, "v1beta1", "PodMetrics", "pods")
_MAX_ERROR_LENGTH = 200
_DURATION_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?)(ms|h|m|s)")
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class ReadError(NavarchError):
    """A member gave no usable answer. The message follows the cluster's name in a status."""


class AbsentError(ReadError):
    """The member answered that it has no such thing."""


class _Named(Struct, gc=False):
    name: str = ""
    namespace: str = ""


class _ContainerMetrics(Struct, gc=False):
    name: str
    usage: dict[str, str]


class _PodMetrics(Struct, gc=False):
    metadata: _Named
    timestamp: datetime | None = None
    window: str = ""
    containers: list[_ContainerMetrics] | None = None


class _PodMetricsList(Struct):
    items: list[_PodMetrics] | None


class _Value(Struct, rename="camel"):
    value: str | float
    described_object: _Named | None = None


class _ValueList(Struct):
    items: list[_Value] | None


class _Version(Struct):
    version: str


class _Group(Struct, rename="camel"):
    preferred_version: _Version


class _Served(Struct):
    name: str
    kind: str
    namespaced: bool


class _ServedList(Struct):
    resources: list[_Served]


class MemberApi:
    """Makes requests of one member. Each API has its own slots, so one that hangs holds up no other."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._slots: dict[str, RequestSlots] = {}

    async def get(
        self, api: str, path: str, type_: type[T], deadline: float, query: Mapping[str, str] | None = None
    ) -> T:
        """Raises ReadError. `api` names what is asked, for the message."""
        if api not in self._slots:  # Only an adapter is asked once for each autoscaler in every pass.
            self._slots[api] = RequestSlots(grows=api in (_CUSTOM_API, _EXTERNAL_API))
        request = partial(self.client.transport.open, headers={"Accept": JSON}, query=query, compress=True)
        try:
            async with (
                asyncio.timeout_at(deadline),
                self._slots[api].taken(),
                request("GET", path) as response,
            ):
                return msgspec.json.decode(await response.read(), type=type_)
        except TimeoutError:
            raise ReadError(f"{api} did not answer in {READ_TIMEOUT_SECONDS:.0f} s") from None
        except NotFoundError as error:
            words = "is not served" if error.reason != "NotFound" else f"says: {error}"
            raise AbsentError(f"{api} {words}"[:_MAX_ERROR_LENGTH]) from None
        except ApiError as error:
            raise ReadError(f"{api} says: {str(error)[:_MAX_ERROR_LENGTH]}") from None
        except KubeError:
            raise ReadError(UNREACHABLE) from None
        except ValueError:
            raise ReadError(f"{api} gave an answer that cannot be read") from None


class MemberMetrics:
    """One member's metrics at one time. Its methods raise ReadError."""

    def __init__(self, api: MemberApi, deadline: float) -> None:
        self._api, self._deadline = api, deadline
        self._requests: dict[Hashable, asyncio.Future[Any]] = {}

    async def of_resource(
        self,
        source: ResourceMetricSource,
        container: str,
        query: PodQuery,
        namespace: str,
        pods: Sequence[Pod],
    ) -> Reading:
        listed, samples = await self._once(query, partial(self._pod_metrics, query)), {}
        for pod in pods:
            if (metrics := listed.get((namespace, pod.name))) is None:
                continue
            amounts = [
                it.usage.get(source.name) for it in metrics.containers or () if container in ("", it.name)
            ]
            if amounts and all(amounts):
                samples[pod.name] = Sample(sum(map(_amount, filter(None, amounts))), _window_start(metrics))
        return Reading(samples=samples)

    async def of_pods(self, source: PodsMetricSource, selection: PodSelection) -> Reading:
        path = f"namespaces/{selection.namespace}/pods/*"
        items = await self._custom(path, source.metric, labelSelector=selection.selector)
        described = ((item.described_object, item.value) for item in items)
        return Reading(samples={pod.name: Sample(_amount(value)) for pod, value in described if pod})

    async def of_object(self, source: ObjectMetricSource, namespace: str) -> Reading:
        described = source.described_object
        if described.group_kind == NAMESPACE:
            path = f"namespaces/{namespace}/metrics"
        else:
            path = f"namespaces/{namespace}/{await self._resource_of(described)}/{_quoted(described.name)}"
        return _total(await self._custom(path, source.metric), _CUSTOM_API, source.metric)

    async def of_external(self, source: ExternalMetricSource, namespace: str) -> Reading:
        path = f"/apis/{_EXTERNAL_API}/v1beta1/namespaces/{namespace}/{_quoted(source.metric.name)}"
        listed = await self._get(_EXTERNAL_API, path, _ValueList, labelSelector=_series(source.metric))
        return _total(listed.items or (), _EXTERNAL_API, source.metric)

    async def _pod_metrics(self, query: PodQuery) -> dict[Name, _PodMetrics]:
        path, selector = _POD_METRICS.path(query.namespace), {"labelSelector": query.selector}
        listed = await self._api.get(_RESOURCE_API, path, _PodMetricsList, self._deadline, selector)
        return {(item.metadata.namespace, item.metadata.name): item for item in listed.items or ()}

    async def _custom(self, subject: str, metric: MetricIdentifier, **query: str) -> Sequence[_Value]:
        """Adapters serve v1beta1, v1beta2 or both, which agree in all that is read here."""
        version = (await self._get(_CUSTOM_API, f"/apis/{_CUSTOM_API}", _Group)).preferred_version.version
        path = f"/apis/{_CUSTOM_API}/{_quoted(version)}/{subject}/{_quoted(metric.name)}"
        listed = await self._get(_CUSTOM_API, path, _ValueList, metricLabelSelector=_series(metric), **query)
        return listed.items or ()

    async def _resource_of(self, described: CrossVersionObjectReference) -> str:
        group, version = described.group_kind.group, described.api_version
        listed = await self._get("discovery", f"/{'apis' if group else 'api'}/{version}", _ServedList)
        for served in listed.resources:
            if served.kind == described.kind and served.namespaced and "/" not in served.name:
                return _quoted(f"{served.name}.{group}".rstrip("."))
        raise ReadError(f"it serves no namespaced kind {described.kind} in {version}")

    def _get(self, api: str, path: str, type_: type[T], **query: str) -> Awaitable[T]:
        given = {name: value for name, value in query.items() if value}
        request = partial(self._api.get, api, path, type_, self._deadline, given)
        return self._once((path, *given.items()), request)

    def _once(self, key: Hashable, request: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        if key not in self._requests:
            self._requests[key] = asyncio.ensure_future(request())
        return self._requests[key]


def _total(items: Sequence[_Value], api: str, metric: MetricIdentifier) -> Reading:
    if not items:
        raise ReadError(f"{api} has no value of {metric.name}")
    return Reading(value=sum(_amount(item.value) for item in items))


def _series(metric: MetricIdentifier) -> str:
    return metric.selector.as_text() if metric.selector else ""


def _quoted(segment: str) -> str:
    return quote(segment, safe=":@")


def _amount(quantity: str | float) -> int:
    """The kubelet's own forms are read directly: there are many, and no two are alike."""
    if isinstance(quantity, str) and len(quantity) < 30:
        if quantity.endswith("n") and quantity[:-1].isdecimal():
            return -(-int(quantity[:-1]) // 10**6)
        if quantity.endswith("Ki") and quantity[:-2].isdecimal():
            return int(quantity[:-2]) * 1024 * 1000
    try:
        return thousandths(quantity)
    except NavarchError:
        raise ReadError("a metric's value is not a quantity") from None


def _window_start(metrics: _PodMetrics) -> datetime | None:
    if metrics.timestamp is None or metrics.timestamp.year == 1 or not metrics.timestamp.tzinfo:
        return None
    seconds = sum(
        float(number) * _SECONDS_IN[unit] for number, unit in _DURATION_PART.findall(metrics.window)
    )
    return metrics.timestamp - timedelta(seconds=min(seconds, 86400))
