"""Checks that the hub's API server stores any template as it is, and that all of its APIs answer.

An API server does not publish its flags, so they are told from its metrics and from what it refuses.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import partial

from prometheus_client.parser import text_string_to_metric_families

from navarch.admin.api_server import NODE_PORTS, OPTIONAL_PLUGINS, PLUGINS_OFF, TEMPLATE_FLAGS
from navarch.api import gateway, marks
from navarch.doctor.findings import HUB, Check, Finding, Severity
from navarch.interpreters.status import conditions_of, status_of
from navarch.kube import ApiError, Client, KubeError, Resource, discover
from navarch.kube.resources import CRDS, SERVICES
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig

_API_SERVICES = Resource("apiregistration.k8s.io", "v1", "APIService", "apiservices", namespaced=False)
_POD_TEMPLATES = Resource("", "v1", "PodTemplate", "podtemplates")
_PLUGIN_CALLS = "apiserver_admission_controller_admission_duration_seconds_count"
_POLICY_PLUGIN = "ValidatingAdmissionPolicy"
_PROBE = {"generateName": "navarch-doctor-", "namespace": marks.SYSTEM_NAMESPACE}
_UPGRADE = "For the chart, upgrade it. For a local fleet, run `navarch down` and `navarch up`."
_finding = partial(Finding, Check.API_SERVER, HUB)


async def check_flags(hub: Client) -> list[Finding]:
    """Stores nothing: two requests are dry runs, and the third is for a Service that cannot be valid."""
    refusals = {
        "allow-privileged": ("privileged containers", await _refuses_privileged(hub)),
        "service-cluster-ip-range": ("dual-stack Services", await _refuses_dual_stack(hub)),
        "service-node-port-range": ("some node ports", await _refuses_node_ports(hub)),
    }
    findings = [
        _finding(Severity.WARNING, f"it refuses {what}, which a member may take", _set_flag(flag))
        for flag, (what, is_refused) in refusals.items()
        if is_refused
    ]
    # Every plugin has been called by now: on a create just above, and on an update for the hub's Lease.
    findings += judge_plugins(plugins_in((await hub.read("/metrics")).decode()))
    return findings or [_finding(Severity.OK, "it neither judges nor fills templates")]


def _set_flag(flag: str) -> str:
    return f"Start its API server with --{flag}={TEMPLATE_FLAGS[flag]}. {_UPGRADE}"


async def _refuses_privileged(hub: Client) -> bool:
    container = {"name": "probe", "image": "probe", "securityContext": {"privileged": True}}
    probe = _POD_TEMPLATES.manifest(_PROBE, template={"spec": {"containers": [container]}})
    return bool(await _objection(hub, _POD_TEMPLATES, probe, "privileged"))


async def _refuses_dual_stack(hub: Client) -> bool:
    probe = SERVICES.manifest(_PROBE, spec={"ipFamilyPolicy": "RequireDualStack", "ports": [{"port": 80}]})
    return bool(await _objection(hub, SERVICES, probe, "ipFamilyPolicy"))


async def _refuses_node_ports(hub: Client) -> bool:
    """A dry run skips the range. The refusal of a port beyond every range names it, and allocates nothing."""
    spec = {"type": "NodePort", "clusterIP": "None", "ports": [{"port": 80, "nodePort": 2**16}]}
    objection = await _objection(
        hub, SERVICES, SERVICES.manifest(_PROBE, spec=spec), "nodePort", dry_run=False
    )
    return NODE_PORTS not in objection.split()


async def _objection(hub: Client, resource: Resource, probe: Obj, field: str, *, dry_run: bool = True) -> str:
    """What the server has against this field of the probe. A refusal for any other reason is raised."""
    try:
        await hub.create(resource, probe, dry_run=dry_run)
    except ApiError as error:
        for cause in error.causes:
            if cause.get("field", "").endswith(f".{field}"):
                return cause["message"]
        raise
    return ""


def plugins_in(metrics: str) -> set[str]:
    """The admission plugins that have been called, by an API server's metrics."""
    lines = "\n".join(line for line in metrics.splitlines() if line.startswith(_PLUGIN_CALLS))
    families = text_string_to_metric_families(lines)
    if not (plugins := {sample.labels["name"] for family in families for sample in family.samples}):
        raise KubeError("its metrics name no admission plugin")
    return plugins


def judge_plugins(enabled: Collection[str]) -> Iterator[Finding]:
    if _POLICY_PLUGIN not in enabled:
        message = f"the admission plugin {_POLICY_PLUGIN} is off, so Navarch's own rules are not enforced"
        yield _finding(Severity.FAILURE, message, "Take it out of --disable-admission-plugins.")
    if unwanted := [f"{name} {effect}" for name, effect in PLUGINS_OFF.items() if name in enabled]:
        message = f"admission plugins act on templates: {'; '.join(unwanted)}"
        yield _finding(Severity.WARNING, message, _set_flag("disable-admission-plugins"))
    if optional := sorted(OPTIONAL_PLUGINS.intersection(enabled)):
        message = f"optional admission plugins act on templates: {', '.join(optional)}"
        yield _finding(Severity.WARNING, message, "Take them out of --enable-admission-plugins.")


async def check_api_services(hub: Client) -> list[Finding]:
    failures = judge_api_services(await hub.list(_API_SERVICES), (await discover(hub)).failed)
    return list(failures) or [_finding(Severity.OK, "all of its APIServices answer")]


async def has_aggregator_routing(hub: Client) -> bool:
    """Whether the API server routes to endpoints. Only its refusal of the gateway's Service shows that."""
    gateway_api = await hub.get(_API_SERVICES, f"{gateway.VERSION}.{gateway.GROUP}")
    available = conditions_of(status_of(gateway_api or {})).get("Available")
    return 'unsupported service type "ExternalName"' in (dig(available, "message") or "")


async def check_conversions(hub: Client) -> list[Finding]:
    return list(judge_conversions(await hub.list(CRDS)))


def judge_conversions(crds: Iterable[Obj]) -> Iterator[Finding]:
    """A Service on the hub has no pods. A webhook at a URL is taken to be one that was set up for the hub."""
    for crd in crds:
        versions = crd["spec"]["versions"]
        stored = next(version["name"] for version in versions if version["storage"])
        others = [version["name"] for version in versions if version["served"] and not version["storage"]]
        if others and dig(crd, "spec", "conversion", "webhook", "clientConfig", "service"):
            yield _finding(
                Severity.WARNING,
                f"the CRD {crd['metadata']['name']} has a conversion webhook, and none runs on the hub, "
                f"so its objects work only in {stored}, and not in {', '.join(others)}",
                f"Write templates in {stored} and stop serving the other versions on the hub, "
                "or store the CRD and its objects inert with `navarch wrap`.",
            )


def judge_api_services(api_services: Iterable[Obj], undiscovered: Collection[str]) -> Iterator[Finding]:
    """Kubernetes deletes no namespace while it cannot list every kind. The gateway has a check of its own."""
    for api_service in api_services:
        name, spec = api_service["metadata"]["name"], api_service["spec"]
        if not spec.get("service") or spec["group"] == gateway.GROUP:
            continue
        available = conditions_of(status_of(api_service)).get("Available")
        if dig(available, "status") != "True":
            trouble = f"is unavailable ({dig(available, 'message') or 'it has not answered yet'})"
        elif f"{spec['group']}/{spec['version']}" in undiscovered:
            trouble = "does not list its kinds"
        else:
            continue
        yield _finding(
            Severity.FAILURE,
            f"the APIService {name} {trouble}, so no namespace on the hub can be deleted",
            "If it is meant for members, store it inert with `navarch wrap`. "
            f"Then, or if you cannot mend its backend, run `kubectl delete apiservice {name}`.",
        )
