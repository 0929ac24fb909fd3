"""Writes a fleet's certificates and kubeconfigs."""

import ssl
from base64 import b64encode
from pathlib import Path

import yaml

from navarch.kube.config.kubeconfig import single_context
from navarch.sandbox.folder import HUB, FleetFolder, write_private
from navarch.sandbox.metrics.registration import HOSTNAME
from navarch.sandbox.pki import Authority, KeyPair, ensure_key

ADMIN = "navarch-admin"
AGENT = "agent"
HUB_USER = "navarch:hub"
FRONT_PROXY_USER = "front-proxy-client"
METRICS = "metrics"
MASTERS = "system:masters"
COMPONENTS = {
    "controller-manager": "system:kube-controller-manager",
    "scheduler": "system:kube-scheduler",
    "node": "navarch:simulated-node",
}


def component_kubeconfig(fleet: FleetFolder, cluster: str, component: str) -> Path:
    return fleet.pki(cluster) / f"{component}.kubeconfig"


def metrics_tls(fleet: FleetFolder, member: str) -> ssl.SSLContext:
    """How a member's metrics server proves itself. It accepts only that member's aggregation layer."""
    pair, context = KeyPair(fleet.pki(member), METRICS), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pair.certificate, pair.key)
    context.load_verify_locations(fleet.pki(f"{member}-front-proxy") / "ca.crt")
    context.verify_mode = ssl.CERT_REQUIRED
    return context


def write_credentials(fleet: FleetFolder) -> None:
    """Make whichever keys, certificates and kubeconfigs are missing."""
    etcd = Authority(fleet.pki("etcd"))
    etcd.issue_server()
    etcd.issue_client("client", "kube-apiserver")
    # Every cluster trusts this CA, which signs nothing else. Trusting the hub's own instead would let in
    # whoever gets a certificate from the hub.
    fleet_admin = Authority(fleet.pki("admin")).issue_client("admin", ADMIN, MASTERS)
    for cluster in fleet.clusters:
        _write_cluster(fleet, cluster, fleet_admin)


def _write_cluster(fleet: FleetFolder, cluster: str, fleet_admin: KeyPair) -> None:
    folder = fleet.pki(cluster)
    authority = Authority(folder)
    authority.issue_server()
    if cluster != HUB:
        authority.issue_backend(METRICS, HOSTNAME)
    Authority(fleet.pki(f"{cluster}-front-proxy")).issue_client("client", FRONT_PROXY_USER)
    ensure_key(folder / "service-accounts.key")
    trusted = authority.pair, KeyPair(fleet_admin.folder, "ca")
    _write_once(folder / "client-cas.crt", b"".join(ca.certificate.read_bytes() for ca in trusted))

    admin = fleet_admin if cluster == HUB else authority.issue_client("admin", ADMIN, MASTERS)
    _write_once(fleet.kubeconfig(cluster), _kubeconfig(fleet, cluster, admin))
    users = COMPONENTS | ({HUB: HUB_USER} if cluster == HUB else {AGENT: "navarch:agent"})
    for component, user in users.items():
        client = authority.issue_client(component, user, MASTERS)
        _write_once(component_kubeconfig(fleet, cluster, component), _kubeconfig(fleet, cluster, client))


def _write_once(path: Path, content: bytes) -> None:
    if not path.exists():
        write_private(path, content)


def _kubeconfig(fleet: FleetFolder, cluster: str, client: KeyPair) -> bytes:
    def embed(path: Path) -> str:
        return b64encode(path.read_bytes()).decode()

    # Names differ between clusters, so that the files can be merged in KUBECONFIG.
    user = f"{cluster}-{client.name}"
    server = {
        "server": fleet.url(cluster),
        "certificate-authority-data": embed(fleet.pki(cluster) / "ca.crt"),
    }
    identity = {"client-certificate-data": embed(client.certificate), "client-key-data": embed(client.key)}
    return yaml.safe_dump(single_context(cluster, server, user, identity), sort_keys=False).encode()
