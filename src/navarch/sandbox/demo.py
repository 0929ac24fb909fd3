"""`navarch demo`: spreads an application, deletes a copy, and waits for it to come back."""

import asyncio
import shlex
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from navarch.errors import NavarchError
from navarch.kube import Client, KubeError, Resource
from navarch.kube.resources import DEPLOYMENTS, NAMESPACES, SERVICES
from navarch.objects.identity import Obj
from navarch.sandbox.folder import HUB, FleetFolder
from navarch.sandbox.programs import Programs
from navarch.sandbox.startup import admin_clients

NAMESPACE = "demo"
APP = "storefront"
POLICIES = Resource("policy.karmada.io", "v1alpha1", "PropagationPolicy", "propagationpolicies")
TIMEOUT_SECONDS = 60
POLL_SECONDS = 0.02


async def run_demo(fleet: FleetFolder, say: Callable[[str], None]) -> None:
    if fleet.record.bare or not fleet.members:
        raise NavarchError(f"the fleet in {fleet.folder} has no member that runs pods; use another --dir")
    first = fleet.members[0]
    weights = {name: 2 if name == first else 1 for name in fleet.members}
    replicas = sum(weights.values())
    async with admin_clients(fleet) as clients:
        say("\n1. Applying a Deployment, a Service and a PropagationPolicy to the hub.")
        say(f"   The policy divides {replicas} replicas {':'.join(map(str, weights.values()))}.")
        for resource, obj in _application(weights):
            await clients[HUB].apply(resource, obj)
        copies = {}
        for name, share in [*weights.items(), (HUB, replicas)]:
            copies[name] = await _wait_for(clients[name], f"became ready on {name}", share)
            note = ", added up from the members" if name == HUB else ""
            say(f"   {name:<9} {share}/{share} ready{note}")

        lost = copies[first]["metadata"]["uid"]
        say(f"\n2. Deleting the copy on {first} (uid {lost}), behind the hub's back.")
        await clients[first].delete(DEPLOYMENTS, APP, NAMESPACE, uid=lost)
        restored = await _wait_for(clients[first], "came back", weights[first], lost_uid=lost)
        say(f"   The hub restored it (uid {restored['metadata']['uid']}), and its pods are ready again.")


def next_steps(programs: Programs) -> list[str]:
    """Commands that work as printed, in any shell, whether or not the machine has kubectl."""
    fleet = programs.fleet
    kubectl = "kubectl" if shutil.which("kubectl") else str(programs.binaries / "kubectl")
    hub, member = (
        [kubectl, "--kubeconfig", str(fleet.kubeconfig(name)), "-n", NAMESPACE] for name in fleet.clusters[:2]
    )
    commands = (
        [*hub, "get", "clusters"],
        [*hub, "get", "deployments,resourcebindings"],
        [*hub, "scale", "deployment", APP, "--replicas=12"],
        [*member, "get", "pods"],
    )
    return [shlex.join(command) for command in commands]


def stop_command(folder: Path) -> str:
    navarch = ["navarch"] if shutil.which("navarch") else [sys.executable, "-m", "navarch"]
    return shlex.join([*navarch, "down", "--dir", str(folder)])


def _has_ready(deployment: Obj, replicas: int) -> bool:
    status = deployment["status"]
    counts = deployment["spec"]["replicas"], status.get("replicas"), status.get("readyReplicas")
    return all(count == replicas for count in counts)


async def _wait_for(client: Client, goal: str, replicas: int, lost_uid: str = "") -> Obj:
    with suppress(TimeoutError):
        async with asyncio.timeout(TIMEOUT_SECONDS):
            while True:
                with suppress(KubeError):
                    found = await client.get(DEPLOYMENTS, APP, NAMESPACE)
                    if found and found["metadata"]["uid"] != lost_uid and _has_ready(found, replicas):
                        return found
                await asyncio.sleep(POLL_SECONDS)
    raise NavarchError(
        f"Deployment {APP} never {goal}; see its ResourceBinding in the hub's namespace {NAMESPACE}"
    )


def _application(weights: dict[str, int]) -> list[tuple[Resource, Obj]]:
    labels = {"app": APP}
    container = {"name": "web", "image": "nginx:1.27", "resources": {"requests": {"cpu": "100m"}}}
    deployment = {
        "replicas": sum(weights.values()),
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
    }
    shares = [{"targetCluster": {"clusterNames": [name]}, "weight": weights[name]} for name in weights]
    divided = {
        "replicaSchedulingType": "Divided",
        "replicaDivisionPreference": "Weighted",
        "weightPreference": {"staticWeightList": shares},
    }
    specs = {
        DEPLOYMENTS: deployment,
        SERVICES: {"selector": labels, "ports": [{"port": 80}]},
        POLICIES: {
            "resourceSelectors": [kind.type_meta | {"name": APP} for kind in (DEPLOYMENTS, SERVICES)],
            "placement": {"clusterAffinity": {"clusterNames": list(weights)}, "replicaScheduling": divided},
        },
    }
    metadata = {"name": APP, "namespace": NAMESPACE}
    return [
        (NAMESPACES, NAMESPACES.manifest({"name": NAMESPACE})),
        *((kind, kind.manifest(metadata, spec=spec)) for kind, spec in specs.items()),
    ]
