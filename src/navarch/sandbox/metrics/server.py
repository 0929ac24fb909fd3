"""Answers the three metrics APIs of a member from the simulator's caches, computing nothing until asked."""

import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from navarch.errors import NavarchError
from navarch.kube import Client, Informer, KubeError, discover
from navarch.kube.forward import failure
from navarch.kube.names import resource_named
from navarch.kube.resources import NAMESPACES, PODS
from navarch.objects.clock import format_time, utc_now
from navarch.objects.identity import GroupKind, Obj, labels_of
from navarch.objects.pointers import dig, pick
from navarch.objects.quantities import parse_quantity, write_decimal
from navarch.objects.selectors import field_tests, label_tests
from navarch.sandbox.metrics.registration import CUSTOM_API, EXTERNAL_API, RESOURCE_API
from navarch.sandbox.metrics.series import CUSTOM_METRICS, EXTERNAL_METRICS, Series, series_of
from navarch.sandbox.metrics.usage import NoSampleError, as_quantities, container_usage, node_usage

_WINDOW_SECONDS = 20
"""About metrics-server's. An autoscaler ignores a new pod's CPU until it has been ready for one window."""
_SERVED = {
    RESOURCE_API: {"nodes": "NodeMetrics", "pods": "PodMetrics"},
    CUSTOM_API: {"pods/*": "MetricValueList"},
    EXTERNAL_API: {"*": "ExternalMetricValueList"},
}


class MetricsServer:
    """The backend of a member's metrics APIServices.

    The member's API server has authorized each request, and TLS lets in nobody else.
    """

    def __init__(
        self, client: Client, pods: Informer[Obj], nodes: Informer[Obj], namespaces: Informer[Obj]
    ) -> None:
        self._client, self._pods, self._nodes, self._namespaces = client, pods, nodes, namespaces

    @asynccontextmanager
    async def listening(self, tls: ssl.SSLContext) -> AsyncIterator[int]:
        """Serves on a free port of loopback, which it yields."""
        usage, inside = f"/apis/{RESOURCE_API}", "namespaces/{namespace}"
        routes = {
            "/apis/{group}/{version}": self._discovery,
            f"{usage}/nodes": self._node_usage,
            f"{usage}/nodes/{{name}}": self._node_usage,
            f"{usage}/pods": self._pod_usage,
            f"{usage}/{inside}/pods": self._pod_usage,
            f"{usage}/{inside}/pods/{{name}}": self._pod_usage,
            f"/apis/{CUSTOM_API}/{inside}/pods/{{name}}/{{metric}}": self._pod_metric,
            f"/apis/{CUSTOM_API}/{inside}/metrics/{{metric}}": self._namespace_metric,
            f"/apis/{CUSTOM_API}/{inside}/{{resource}}/{{name}}/{{metric}}": self._object_metric,
            f"/apis/{EXTERNAL_API}/{inside}/{{metric}}": self._external_metric,
        }
        application = web.Application(middlewares=[_errors_as_status])
        application.add_routes(web.get(path, handler) for path, handler in routes.items())
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1, max_line_size=2**16)
        await runner.setup()
        try:
            listener = socket.create_server(("127.0.0.1", 0))
            await web.SockSite(runner, listener, ssl_context=tls).start()
            yield listener.getsockname()[1]
        finally:
            await runner.cleanup()

    async def _discovery(self, request: web.Request) -> web.Response:
        api = "{group}/{version}".format_map(request.match_info)
        if api not in _SERVED:
            raise web.HTTPNotFound
        verbs = ["get", "list"] if api == RESOURCE_API else ["get"]
        resources = [
            {"name": name, "singularName": "", "namespaced": name != "nodes", "kind": kind, "verbs": verbs}
            for name, kind in _SERVED[api].items()
        ]
        return web.json_response(
            {"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api, "resources": resources}
        )

    async def _pod_usage(self, request: web.Request) -> web.Response:
        def sample(pod: Obj) -> Obj:
            used = container_usage(pod).items()
            return {"containers": [{"name": name, "usage": as_quantities(usage)} for name, usage in used]}

        return _usage_response(request, "PodMetrics", self._pods, sample)

    async def _node_usage(self, request: web.Request) -> web.Response:
        pods: dict[str, list[Obj]] = {}
        for pod in self._pods.values():
            pods.setdefault(pod["spec"]["nodeName"], []).append(pod)

        def sample(node: Obj) -> Obj:
            conditions = dig(node, "status", "conditions") or ()
            if not any(found["type"] == "Ready" and found["status"] == "True" for found in conditions):
                raise NoSampleError("it is not Ready")
            return {"usage": as_quantities(node_usage(pods.get(node["metadata"]["name"], ())))}

        return _usage_response(request, "NodeMetrics", self._nodes, sample)

    async def _pod_metric(self, request: web.Request) -> web.Response:
        values, metric = [], request.match_info["metric"]
        cause = NoSampleError(f"no running pod that was asked for has {metric} in {CUSTOM_METRICS}")
        for pod in _selected(request, self._pods):
            try:
                series = _matching(request, series_of(pod, CUSTOM_METRICS), metric)
            except NoSampleError as error:
                cause = error
                continue
            if series and pod["status"]["phase"] == "Running":
                values.append(_value(PODS.type_meta | pick(pod["metadata"], "namespace", "name"), series))
        if not values:
            raise cause
        return _list_response(CUSTOM_API, "MetricValue", values)

    async def _namespace_metric(self, request: web.Request) -> web.Response:
        series = self._on_namespace(request, CUSTOM_METRICS, request.match_info["metric"])
        described = NAMESPACES.type_meta | {"name": request.match_info["namespace"]}
        return _list_response(CUSTOM_API, "MetricValue", [_value(described, _matching(request, series))])

    async def _object_metric(self, request: web.Request) -> web.Response:
        asked = request.match_info
        if not (resource := resource_named(asked["resource"], await discover(self._client))):
            raise NoSampleError(f"this cluster has no resource type {asked['resource']!r}")
        series = self._on_namespace(
            request, CUSTOM_METRICS, f"{resource.plural}/{asked['name']}/{asked['metric']}"
        )
        described = resource.type_meta | {"namespace": asked["namespace"], "name": asked["name"]}
        return _list_response(CUSTOM_API, "MetricValue", [_value(described, _matching(request, series))])

    async def _external_metric(self, request: web.Request) -> web.Response:
        series = self._on_namespace(request, EXTERNAL_METRICS, request.match_info["metric"])
        is_wanted, now = _label_filter(request, "labelSelector"), format_time(utc_now())
        values = [
            {"metricName": name, "metricLabels": labels, "timestamp": now, "value": value}
            for name, labels, value in series
            if is_wanted(labels)
        ]
        return _list_response(EXTERNAL_API, "ExternalMetricValue", values)

    def _on_namespace(self, request: web.Request, annotation: str, name: str) -> list[Series]:
        namespace = request.match_info["namespace"]
        series = series_of(self._namespaces.get(("", namespace), {"metadata": {}}), annotation)
        if not (named := [found for found in series if found.name == name]):
            raise NoSampleError(f"the namespace {namespace} has no {name} in its annotation {annotation}")
        return named


@web.middleware
async def _errors_as_status(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    if request.query.get("watch") in ("true", "1"):
        return failure(405, "metrics cannot be watched")
    try:
        return await handler(request)
    except web.HTTPException as error:
        return failure(
            error.status, f"the simulated metrics APIs do not serve {request.method} {request.path}"
        )
    except NoSampleError as error:
        return failure(404, str(error))
    except NavarchError as error:
        return failure(503 if isinstance(error, KubeError) else 400, str(error))


def _usage_response(
    request: web.Request, kind: str, cache: Informer[Obj], sample: Callable[[Obj], Obj]
) -> web.Response:
    now = format_time(utc_now())

    def described(obj: Obj) -> Obj:
        metadata = pick(obj["metadata"], "namespace", "name", "labels") | {"creationTimestamp": now}
        return {"metadata": metadata, "timestamp": now, "window": f"{_WINDOW_SECONDS}s", **sample(obj)}

    if name := request.match_info.get("name"):
        try:
            if not (found := cache.get((request.match_info.get("namespace", ""), name))):
                raise NoSampleError("it does not exist, or is on no node")
            return web.json_response({"apiVersion": RESOURCE_API, "kind": kind, **described(found)})
        except NoSampleError as error:
            message = f"{cache.resource.kind} {name} has no metrics: {error}"
            return failure(404, message, details={"name": name})
    items = []
    for obj in _selected(request, cache):
        with suppress(NoSampleError):
            items.append(described(obj))
    return _list_response(RESOURCE_API, kind, items)


def _list_response(api: str, kind: str, items: list[Obj]) -> web.Response:
    return web.json_response({"apiVersion": api, "kind": f"{kind}List", "metadata": {}, "items": items})


def _selected(request: web.Request, cache: Informer[Obj]) -> Iterator[Obj]:
    """The objects that the request's path and selectors ask for, by namespace and name."""
    namespace, name = request.match_info.get("namespace"), request.match_info.get("name", "*")
    is_wanted = _label_filter(request, "labelSelector")
    fields = list(field_tests(request.query.get("fieldSelector", ""), GroupKind("", "Metrics")))
    for key in sorted(key for key in cache if namespace in (None, key[0]) and name in ("*", key[1])):
        obj = cache[key]
        if is_wanted(labels_of(obj)) and all(test.passes(dig(obj, *test.path.split("."))) for test in fields):
            yield obj


def _label_filter(request: web.Request, parameter: str) -> Callable[[dict[str, str]], bool]:
    tests = label_tests(request.query.get(parameter, ""))
    return lambda labels: all(test.passes(labels) for test in tests)


def _matching(request: web.Request, series: Iterable[Series], name: str = "") -> list[Series]:
    is_wanted = _label_filter(request, "metricLabelSelector")
    return [found for found in series if name in ("", found.name) and is_wanted(found.labels)]


def _value(described: Obj, series: list[Series]) -> Obj:
    """A custom metric of one object: the sum of its series."""
    if not series:
        raise NoSampleError("no series of the metric has the labels that were asked for")
    return {
        "describedObject": described,
        "metric": {"name": series[0].name.rpartition("/")[2]},
        "timestamp": format_time(utc_now()),
        "windowSeconds": _WINDOW_SECONDS,
        "value": write_decimal(sum((parse_quantity(found.value) for found in series), parse_quantity(0))),
    }
