"""The derived Service, which has no selector and gives an import its address and its kube-proxy rules."""

from collections.abc import Sequence
from itertools import count

from msgspec.structs import replace

from navarch.api.model import dump
from navarch.api.services.exports import DERIVED_FROM, ImportedPort, ServiceImportSpec, derived_name
from navarch.objects.identity import Obj
from navarch.objects.pointers import pick
from navarch.planner.services.clustersets.merge import united
from navarch.planner.services.clustersets.observed import SeenService

_DEFAULTS: Obj = {
    "sessionAffinity": "None",
    "sessionAffinityConfig": None,
    "internalTrafficPolicy": "Cluster",
    "trafficDistribution": None,
}
_DEFAULT_AFFINITY_SECONDS = 10800


def derived_ports(ports: Sequence[ImportedPort]) -> tuple[ImportedPort, ...]:
    """The import's ports as a Service may have them. Of several, every one needs a name."""
    taken, named = {port.name for port in ports}, []
    for port in ports:
        protocol, number = port.socket
        plain = f"{protocol.lower()}-{number}"
        free = (name for serial in count() if (name := f"{plain}-{serial}" if serial else plain) not in taken)
        name = port.name or (next(free) if len(ports) > 1 else "")
        named.append(replace(port, name=name, protocol=protocol))
    return united(named)


def port_names(exported: Sequence[ImportedPort], imported: Sequence[ImportedPort]) -> dict[str, str]:
    """The name on the derived Service of each exported port that the import has.

    Ports match as they merge: first by name, and then by protocol and number.
    """
    by_socket = {port.socket: port.name for port in derived_ports(imported)}
    named = {(port.name, port.socket[0]): by_socket.get(port.socket) for port in imported}
    found = {
        port.name: name for port in exported if (name := named.get((port.name, port.socket[0]))) is not None
    }
    for port in exported:
        name = by_socket.get(port.socket)
        if port.name not in found and name is not None and name not in found.values():
            found[port.name] = name
    return found


def derived_service(namespace: str, name: str, spec: ServiceImportSpec, metadata: Obj) -> Obj:
    """The manifest of the named import's Service, with this metadata added."""
    annotations = metadata.get("annotations", {}) | {DERIVED_FROM: name}
    metadata = metadata | {"name": derived_name(name), "namespace": namespace, "annotations": annotations}
    body = {field: value for field, value in (_settings(spec) | _families(spec)).items() if value is not None}
    if spec.is_headless:
        body["clusterIP"] = "None"
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": body}


def serves(live: SeenService, spec: ServiceImportSpec) -> bool:
    """Whether calls to the import get through the Service, which may be one that somebody else wrote."""
    have = {(port.name, port.socket) for port in live.spec.ports}
    return live.spec.type == spec.type and all(
        (it.name, it.socket) in have for it in derived_ports(spec.ports)
    )


def must_replace(live: SeenService, spec: ServiceImportSpec) -> bool:
    """Whether the Service differs in what cannot be changed: being headless, or its first IP family."""
    is_single = len(spec.ip_families) == 1
    return live.spec.type != spec.type or (is_single and live.spec.ip_families[:1] != spec.ip_families)


def service_patch(live: SeenService, spec: ServiceImportSpec) -> Obj | None:
    """The merge patch that brings the Service in line with the import, or None if it is."""
    have = _settings(live.spec)
    change = {field: value for field, value in _settings(spec).items() if value != have[field]}
    if live.has_selector or live.type != "ClusterIP":
        change |= {"type": "ClusterIP", "selector": None}
    families = _families(spec)
    if families and families["ipFamilyPolicy"] != live.family_policy:
        change |= families
        if "ipFamilies" in families:
            change["clusterIPs"] = list(live.spec.ips[:1] or ["None"])
    return {"metadata": {"resourceVersion": live.version}, "spec": change} if change else None


def former_addresses(before: ServiceImportSpec | None, spec: ServiceImportSpec) -> list[str]:
    """The import's addresses that a new Service should ask for, since clients may have them cached."""
    if before is None or spec.is_headless:
        return []
    return [address for address in before.ips if ("IPv6" if ":" in address else "IPv4") in spec.ip_families]


def _settings(spec: ServiceImportSpec) -> Obj:
    """The fields that can be changed in place, with the defaults that an API server would add."""
    settings = _DEFAULTS | pick(dump(spec), *_DEFAULTS)
    config = spec.session_affinity_config
    seconds = (config and config.client_ip and config.client_ip.timeout_seconds) or _DEFAULT_AFFINITY_SECONDS
    is_sticky = spec.session_affinity == "ClientIP"
    settings["sessionAffinityConfig"] = {"clientIP": {"timeoutSeconds": seconds}} if is_sticky else None
    return settings | {"ports": [dump(port) for port in derived_ports(spec.ports)] or None}


def _families(spec: ServiceImportSpec) -> Obj:
    """Of two families, a cluster takes those that it has, in its own order."""
    match spec.ip_families:
        case ():
            return {}
        case (only,):
            return {"ipFamilyPolicy": "SingleStack", "ipFamilies": [only]}
    return {"ipFamilyPolicy": "PreferDualStack"}
