"""A cluster that runs containers: a local control plane, and one node in a virtual machine.

The node has containerd, a kubelet, kube-proxy, CoreDNS and local volumes. Nothing here knows of a hub.
"""

import asyncio
import json
from contextlib import contextmanager
from dataclasses import dataclass, replace
from ipaddress import ip_address

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from navarch.sandbox.credentials import component_kubeconfig, write_credentials
from navarch.sandbox.folder import FleetFolder, create_fleet
from navarch.sandbox.pki import Authority, ensure_key
from navarch.sandbox.processes import Process, running, stop_all
from navarch.sandbox.programs import Programs
from tests.node.images import FILES, STAND_INS
from tests.node.machine import ADDRESS, HOST_ADDRESS, PATIENCE_SECONDS, Machine, booted, free_port
from tests.node.runtime import POD_RANGE, start_containerd, write_disk
from tests.support.fleets import binaries
from tests.support.manifests import annotated, condition_of, resource
from tests.support.server import Server
from tests.support.waits import becomes, eventually

NODE = "localhost"
"""The API server dials a kubelet by its node's name, and a port on loopback leads to this one."""
API_SERVICE_ADDRESS, DNS_ADDRESS = "10.97.0.1", "10.97.0.10"
VOLUMES = 6
_MEMBER = "member1"
_NODE_FLAGS = f"--kubeconfig=/etc/kubernetes/kubeconfig --hostname-override={NODE}"


@dataclass(frozen=True)
class NodeCluster:
    """The cluster's API server, and its node's machine."""

    server: Server
    machine: Machine
    control_plane: FleetFolder

    def fail(self):
        """The node loses power, and the control plane ends."""
        self.machine.power_off()
        asyncio.run(stop_all(running(self.control_plane)))

    def describe(self):
        """What a person would look at after a failure."""
        questions = ("get", "pods", "-A", "-o=wide"), ("events", "-A", "--types=Warning")
        return "\n".join(self.server.kubectl(*question).stdout for question in questions)


def serve_at(fleet, cluster, *addresses):
    """Add addresses to the certificate of an API server that has not started yet."""
    fleet.prepare()
    authority = Authority(fleet.pki(cluster))
    path = authority.issue_server().certificate
    old = x509.load_pem_x509_certificate(path.read_bytes())
    dates = old.not_valid_before_utc, old.not_valid_after_utc
    builder = x509.CertificateBuilder(old.issuer, old.subject, old.public_key(), old.serial_number, *dates)
    for extension in old.extensions:
        value = extension.value
        if isinstance(value, x509.SubjectAlternativeName):
            value = x509.SubjectAlternativeName([*value, *map(x509.IPAddress, map(ip_address, addresses))])
        builder = builder.add_extension(value, extension.critical)
    signed = builder.sign(ensure_key(authority.pair.key), hashes.SHA256())
    path.write_bytes(signed.public_bytes(serialization.Encoding.PEM))


@contextmanager
def node_cluster(
    images,
    names,
    folder,
    *,
    host_ports=(),
    node_ports=None,
    pod_range=POD_RANGE,
    calls_services=True,
    **hardware,
):
    """A cluster whose node has the named images.

    Its pods reach `host_ports` at HOST_ADDRESS. `node_ports` maps ports on loopback to NodePorts. Unless it
    `calls_services`, it has no kube-proxy and no DNS. `hardware` is for `booted`.
    """
    folder.mkdir(exist_ok=True)
    write_disk(images, [STAND_INS["pause"], STAND_INS["coredns"], *names], disk := folder / "disk.qcow2")
    fleet, kubelet_port = create_fleet(folder, members=1, bare=False), free_port()
    host_ports = [fleet.record.ports[_MEMBER], *host_ports]
    guest_ports = {kubelet_port: kubelet_port, **(node_ports or {})}
    try:
        server = _start_control_plane(fleet)
        with booted(
            images, disk, folder / "machine", host_ports=host_ports, guest_ports=guest_ports, **hardware
        ) as machine:
            cluster = NodeCluster(server, machine, fleet)
            start_containerd(machine, pod_range)
            _join(cluster, fleet, kubelet_port)
            _add_volumes(cluster)
            if calls_services:
                machine.start("kube-proxy", f"kube-proxy {_NODE_FLAGS} --cluster-cidr={pod_range}")
                _add_dns(cluster)
            yield cluster
    finally:
        asyncio.run(stop_all(running(fleet)))
        disk.unlink()


def _start_control_plane(fleet):
    """A local fleet's member, without its simulated node."""
    serve_at(fleet, _MEMBER, HOST_ADDRESS, API_SERVICE_ADDRESS)
    write_credentials(fleet)
    programs, pki = Programs(fleet, binaries()), fleet.pki(_MEMBER)
    flags = {
        "advertise-address": HOST_ADDRESS,
        "endpoint-reconciler-type": "lease",
        "kubelet-preferred-address-types": "Hostname",
        "kubelet-certificate-authority": pki / "ca.crt",
        "kubelet-client-certificate": pki / "admin.crt",
        "kubelet-client-key": pki / "admin.key",
    }
    api_server = programs.api_server(_MEMBER)
    # Of a flag that is given twice, the last counts.
    api_server = replace(api_server, command=[*api_server.command, *(f"--{k}={v}" for k, v in flags.items())])
    server = Server(fleet.kubeconfig(_MEMBER), binaries())
    for program in (programs.etcd(), api_server):
        Process(fleet, program.name).start(program)
    becomes(lambda: server.kubectl("get", "--raw=/readyz").stdout, "ok", seconds=PATIENCE_SECONDS)
    for program in (programs.controller_manager(_MEMBER), programs.scheduler(_MEMBER)):
        Process(fleet, program.name).start(program)
    return server


def _join(cluster, fleet, kubelet_port):
    machine, pki = cluster.machine, fleet.pki(_MEMBER)
    for name in ("ca.crt", "server.crt", "server.key"):
        machine.write(f"/etc/kubernetes/{name}", (pki / name).read_text())
    kubeconfig = component_kubeconfig(fleet, _MEMBER, "node").read_text()
    machine.write("/etc/kubernetes/kubeconfig", kubeconfig.replace("//127.0.0.1:", f"//{HOST_ADDRESS}:"))
    settings = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "port": kubelet_port,
        "tlsCertFile": "/etc/kubernetes/server.crt",
        "tlsPrivateKeyFile": "/etc/kubernetes/server.key",
        "authentication": {"x509": {"clientCAFile": "/etc/kubernetes/ca.crt"}},
        "clusterDNS": [DNS_ADDRESS],
        "clusterDomain": "cluster.local",
        "runtimeRequestTimeout": "10m",
        # An image that is collected cannot be pulled again.
        "imageGCHighThresholdPercent": 100,
        "localStorageCapacityIsolation": False,
        "crashLoopBackOff": {"maxContainerRestartPeriod": "60s"},
        "featureGates": {"KubeletCrashLoopBackOffMax": True},
    }
    machine.write("/etc/kubernetes/kubelet.json", json.dumps(settings))
    kubelet = f"--config=/etc/kubernetes/kubelet.json --node-ip={ADDRESS} --housekeeping-interval=1m"
    machine.start("kubelet", f"kubelet {_NODE_FLAGS} {kubelet}")
    node = resource("v1", "Node", NODE)
    becomes(
        lambda: condition_of(cluster.server.get(node), "Ready")["status"], "True", seconds=PATIENCE_SECONDS
    )


def _add_volumes(cluster):
    """A default storage class, with folders that belong to root, as a new disk's does."""
    storage_class = resource(
        "storage.k8s.io/v1",
        "StorageClass",
        "local",
        provisioner="kubernetes.io/no-provisioner",
        volumeBindingMode="WaitForFirstConsumer",
    )
    cluster.server.create(annotated(storage_class, {"storageclass.kubernetes.io/is-default-class": "true"}))
    here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}]}
    paths = [f"/volumes/{number}" for number in range(VOLUMES)]
    cluster.machine.run(f"mkdir -p {' '.join(paths)}")
    for number, path in enumerate(paths):
        spec = {
            "storageClassName": "local",
            "capacity": {"storage": "100Gi"},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": path},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}},
        }
        cluster.server.create(resource("v1", "PersistentVolume", f"local-{number}", spec=spec))


def _add_dns(cluster):
    dns = cluster.server.create(*yaml.safe_load_all((FILES / "dns.yaml").read_text()))
    eventually(lambda: cluster.server.get(dns)["status"]["readyReplicas"], "DNS", seconds=PATIENCE_SECONDS)
