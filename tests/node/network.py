"""Three clusters with one real node each, whose pods can reach each other, and a hub that they have joined.

The caller's node has a cable to each of the other two, and static routes. The hub and the four control planes
run on the host.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tests.node.cluster import NodeCluster, node_cluster
from tests.node.images import cached_images
from tests.node.machine import cable
from tests.node.rig import output
from tests.support.fleets import LocalFleet, local_fleet

CALLER, FIRST, SECOND = "caller", "first", "second"
POD_RANGES = {CALLER: "10.244.0.0/24", FIRST: "10.244.1.0/24", SECOND: "10.244.2.0/24"}


@dataclass(frozen=True)
class Network:
    """The hub's fleet, and the clusters by name."""

    fleet: LocalFleet
    clusters: dict[str, NodeCluster]


@contextmanager
def routed_clusters(folder):
    images, (to_first, at_first), (to_second, at_second) = cached_images(), cable(), cable()
    cables = {CALLER: [to_first, to_second], FIRST: [at_first], SECOND: [at_second]}
    with ExitStack() as stack:

        def start(name):
            options = {"pod_range": POD_RANGES[name], "cables": cables[name], "memory": "1G"}
            return stack.enter_context(
                node_cluster(images, [], folder / name, calls_services=name == CALLER, **options)
            )

        fleet = stack.enter_context(local_fleet(folder / "fleet", "--members", 0))
        with ThreadPoolExecutor() as threads:
            clusters = dict(zip(cables, threads.map(start, cables), strict=True))
        for number, name in enumerate((FIRST, SECOND), start=1):
            near, far = f"192.168.{number}.1", f"192.168.{number}.2"
            _route(clusters[CALLER], f"eth{number}", near, far, POD_RANGES[name])
            _route(clusters[name], "eth1", far, near, POD_RANGES[CALLER])
        for name, cluster in clusters.items():
            output(fleet.navarch("join", name, "--cluster-kubeconfig", cluster.server.kubeconfig))
        yield Network(fleet, clusters)


def _route(cluster, device, own, peer, pods):
    cluster.machine.run(
        f"ip link set {device} up; ip address add {own}/30 dev {device}; ip route add {pods} via {peer}"
    )
