"""The command line of each process in a fleet."""

import os
import platform
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from navarch.admin.api_server import TEMPLATE_FLAGS
from navarch.link.identity import ca_hash
from navarch.sandbox.addresses import service_range
from navarch.sandbox.credentials import AGENT, FRONT_PROXY_USER, component_kubeconfig
from navarch.sandbox.folder import HUB, RECORD_NAME, FleetFolder
from navarch.sandbox.processes import Program

Flags = Mapping[str, object]

HOUSEKEEPING = (
    "bootstrap-signer-controller",
    "certificatesigningrequest-cleaner-controller",
    "certificatesigningrequest-signing-controller",
    "clusterrole-aggregation-controller",
    "garbage-collector-controller",
    "namespace-controller",
    "serviceaccount-token-controller",
    "token-cleaner-controller",
    "ttl-after-finished-controller",
)
BARE_MEMBER = (*HOUSEKEEPING, "root-ca-certificate-publisher-controller", "serviceaccount-controller")
# With nobody to judge heartbeats, the simulated node needs none, and stays Ready while a laptop sleeps.
FULL_MEMBER = ("*", "-node-lifecycle-controller")

# A webhook's or an APIService's simulated pod has an address that may be a real one on the user's network.
# Nothing listens on port 0, and Go sends no request for loopback to a proxy.
_LOOPBACK_ONLY = {"HTTPS_PROXY": "http://127.0.0.1:0", "NO_PROXY": "localhost"}

CONTROLLER_FLAGS: Flags = {
    "secure-port": 0,
    "leader-elect": "false",
    "kube-api-qps": 500,
    "kube-api-burst": 1000,
}


@dataclass(frozen=True)
class Programs:
    """Builds the command lines of a fleet."""

    fleet: FleetFolder
    binaries: Path
    helm: Path | None = None

    def etcd(self) -> Program:
        """The fleet's one etcd, in which each cluster has a prefix."""
        pki, clients, peers = self.fleet.pki("etcd"), self.fleet.url("etcd"), self.fleet.url("etcd-peer")
        tls: Flags = {
            "cert-file": pki / "server.crt",
            "key-file": pki / "server.key",
            "trusted-ca-file": pki / "ca.crt",
            "client-cert-auth": "true",
        }
        flags = {
            "name": "fleet",
            "data-dir": self.fleet.folder / "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"fleet={peers}",
            "quota-backend-bytes": 8 * 2**30,
            # If its first start was cut short, its log may name no member, and it would never have a leader.
            "force-new-cluster": str(not self.fleet.record.joined).lower(),
            **tls,
            **{f"peer-{name}": value for name, value in tls.items()},
        }
        # These are variables because a newer etcd ignores one that it does not know, but not a flag.
        environment = {
            # An API server cannot ask etcd 3.4.16 for progress, so it lists from etcd, and the cache of a
            # quiet kind advances only with these reports. Each round costs CPU; this is kubeadm's interval.
            "ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL": "5s",
            **({"ETCD_UNSUPPORTED_ARCH": "arm64"} if platform.machine() in ("aarch64", "arm64") else {}),
        }
        return Program("etcd", self._command("etcd", flags), environment)

    def api_server(self, cluster: str) -> Program:
        pki, etcd, front_proxy = map(self.fleet.pki, (cluster, "etcd", f"{cluster}-front-proxy"))
        flags = {
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",  # Endpoints may not hold a loopback address.
            "secure-port": self.fleet.record.ports[cluster],
            "tls-cert-file": pki / "server.crt",
            "tls-private-key-file": pki / "server.key",
            **(TEMPLATE_FLAGS if cluster == HUB else self._member_flags(cluster)),
            # Without these, an open watch holds up a shutdown for a minute.
            "shutdown-send-retry-after": "true",
            "shutdown-watch-termination-grace-period": "1s",
            # Storage. A streamed list needs a newer etcd, and a watch with no resourceVersion would be one.
            "feature-gates": "WatchList=false",
            "etcd-servers": self.fleet.url("etcd"),
            "etcd-prefix": f"/{cluster}/registry",
            "etcd-cafile": etcd / "ca.crt",
            "etcd-certfile": etcd / "client.crt",
            "etcd-keyfile": etcd / "client.key",
            # Authentication and authorization.
            "authorization-mode": "RBAC",
            "client-ca-file": pki / "client-cas.crt",
            "enable-bootstrap-token-auth": "true",
            "service-account-issuer": "https://kubernetes.default.svc.cluster.local",
            "service-account-key-file": pki / "service-accounts.key",
            "service-account-signing-key-file": pki / "service-accounts.key",
            # Aggregation.
            "proxy-client-cert-file": front_proxy / "client.crt",
            "proxy-client-key-file": front_proxy / "client.key",
            "requestheader-client-ca-file": front_proxy / "ca.crt",
            "requestheader-allowed-names": FRONT_PROXY_USER,
            "requestheader-username-headers": "X-Remote-User",
            "requestheader-group-headers": "X-Remote-Group",
            "requestheader-extra-headers-prefix": "X-Remote-Extra-",
        }
        environment = {} if cluster == HUB else _LOOPBACK_ONLY
        return Program(f"{cluster}-apiserver", self._command("kube-apiserver", flags), environment)

    def _member_flags(self, member: str) -> Flags:
        return {
            "allow-privileged": "true",
            # Only the node lifecycle controller would take this plugin's taint off again.
            "disable-admission-plugins": "TaintNodesByCondition",
            "service-cluster-ip-range": service_range(self.fleet.clusters.index(member)),
        }

    def controller_manager(self, cluster: str) -> Program:
        pki = self.fleet.pki(cluster)
        member = BARE_MEMBER if self.fleet.record.bare else FULL_MEMBER
        flags = {
            "kubeconfig": component_kubeconfig(self.fleet, cluster, "controller-manager"),
            "controllers": ",".join(HOUSEKEEPING if cluster == HUB else member),
            "root-ca-file": pki / "ca.crt",
            "cluster-signing-cert-file": pki / "ca.crt",
            "cluster-signing-key-file": pki / "ca.key",
            "service-account-private-key-file": pki / "service-accounts.key",
            # The default is under /usr, and would be created there.
            "flex-volume-plugin-dir": self.fleet.folder / "run" / "volume-plugins",
            "feature-gates": "WatchListClient=false",  # Streamed lists need a newer etcd.
            **CONTROLLER_FLAGS,
        }
        return Program(f"{cluster}-controller-manager", self._command("kube-controller-manager", flags))

    def scheduler(self, cluster: str) -> Program:
        flags = {"kubeconfig": component_kubeconfig(self.fleet, cluster, "scheduler"), **CONTROLLER_FLAGS}
        return Program(f"{cluster}-scheduler", self._command("kube-scheduler", flags))

    def nodes(self) -> Program:
        """The one process that simulates the node and the metrics of every member."""
        return Program("nodes", _python("navarch.sandbox.members", str(self.fleet.folder / RECORD_NAME)))

    def hub(self) -> Program:
        kubeconfig = str(component_kubeconfig(self.fleet, HUB, HUB))
        arguments = "--kubeconfig", kubeconfig, *self.fleet.record.hub_args
        return Program(HUB, _python("navarch", "hub", *arguments), self._path_with_helm())

    def agent(self, member: str) -> Program:
        fleet = self.fleet
        flags = {
            "hub": fleet.url(HUB),
            "ca-hash": f"sha256:{ca_hash((fleet.pki(HUB) / 'ca.crt').read_bytes())}",
            "token-file": fleet.token,
            "name": member,
            "cluster-kubeconfig": component_kubeconfig(fleet, member, AGENT),
        }
        arguments = *(f"--{name}={value}" for name, value in flags.items()), *fleet.record.agent_args
        return Program(f"{member}-{AGENT}", _python("navarch", "agent", *arguments), self._path_with_helm())

    def _path_with_helm(self) -> dict[str, str]:
        if not self.helm:
            return {}
        return {"PATH": os.pathsep.join((str(self.helm.parent), *os.get_exec_path()))}

    def _command(self, binary: str, flags: Flags) -> list[str]:
        return [str(self.binaries / binary), *(f"--{name}={value}" for name, value in flags.items())]


def _python(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", module, *arguments]
