"""Simulates the kubelet of a member."""

import asyncio
from contextlib import suppress
from ipaddress import IPv4Network

import msgspec

from navarch.kube import Client, Informer, Name, NotFoundError, WorkQueue
from navarch.kube.resources import EVENTS, NODES, PODS
from navarch.kube.runtime.signals import Signal
from navarch.objects.clock import format_time, utc_now
from navarch.objects.identity import Obj
from navarch.objects.pointers import pick
from navarch.sandbox.addresses import PodAddresses
from navarch.sandbox.pods import next_status, seconds_until_stopped, warning_for

NODE_NAME = "simulated"
CAPACITY = {"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "2000"}


class SimulatedNode:
    """Keeps one Node registered, and runs its pods and those of any Node that a user adds."""

    def __init__(self, client: Client, pod_range: IPv4Network) -> None:
        self._client, self._addresses = client, PodAddresses(pod_range)
        self._ranges = {"podCIDR": str(pod_range), "podCIDRs": [str(pod_range)]}
        self._pod_queue: WorkQueue[Name] = WorkQueue("pods", self._advance)
        self._node_queue: WorkQueue[str] = WorkQueue("node", self._register, longest_retry=1)
        self.pod_seen: Signal[[Obj]] = Signal()
        self.pods: Informer[Obj] = Informer(client, PODS, dict, self._pod_changed, fields="spec.nodeName!=")
        self.nodes: Informer[Obj] = Informer(client, NODES, dict, lambda *_: self._node_queue.add(NODE_NAME))

    async def run(self) -> None:
        self._node_queue.add(NODE_NAME)
        await asyncio.gather(self.pods.run(), self.nodes.run(), self._pod_queue.run(), self._node_queue.run())

    def _pod_changed(self, name: Name, old: Obj | None, new: Obj | None) -> None:
        if old and not (new and new["metadata"]["uid"] == old["metadata"]["uid"]):
            self._addresses.release(old["metadata"]["uid"])
        if new:
            if address := new["status"].get("podIP"):
                self._addresses.reserve(new["metadata"]["uid"], address)
            self._pod_queue.add(name)
            self.pod_seen(new)

    async def _register(self, name: str) -> None:
        if not (node := await self._client.get(NODES, name)):
            version = (await self._client.call("GET", "/version"))["gitVersion"]
            await self._client.create(NODES, _node(name, version) | {"spec": self._ranges})
        elif not node["spec"].get("podCIDRs"):  # An earlier release made it.
            await self._client.patch(NODES, name, "", {"spec": self._ranges})

    async def _advance(self, name: Name) -> None:
        if not (pod := self.pods.get(name)):
            return
        address = self._addresses.assign(pod["metadata"]["uid"])
        with suppress(NotFoundError):
            if status := next_status(pod, address, format_time(utc_now())):
                await self._client.replace(PODS, pod | {"status": status}, "status")
                if warning := warning_for(pod):
                    await self._client.create(EVENTS, _event(pod, *warning))
            elif pod["metadata"].get("deletionGracePeriodSeconds"):
                if seconds := seconds_until_stopped(pod, utc_now()):
                    self._pod_queue.add_after(name, seconds)
                    return
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
                await self._client.call("DELETE", PODS.path(*name), msgspec.json.encode(options))


def _event(pod: Obj, reason: str, message: str) -> Obj:
    about, now = pick(pod["metadata"], "namespace", "name", "uid"), format_time(utc_now())
    return EVENTS.manifest(
        {"namespace": about["namespace"], "generateName": f"{about['name']}."},
        involvedObject=PODS.type_meta | about,
        type="Warning",
        reason=reason,
        message=message,
        source={"component": "kubelet"},
        firstTimestamp=now,
        lastTimestamp=now,
    )


def _node(name: str, version: str) -> Obj:
    """A Node without an address, so that `kubectl logs` and `exec` fail at once and dial nothing."""
    now = format_time(utc_now())
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "Simulated",
        "message": "This node is simulated, and runs no containers.",
        "lastHeartbeatTime": now,
        "lastTransitionTime": now,
    }
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    info = {"kubeletVersion": version, "operatingSystem": "linux", "architecture": "amd64"}
    status = {"capacity": CAPACITY, "allocatable": CAPACITY, "conditions": [ready], "nodeInfo": info}
    return NODES.manifest({"name": name, "labels": labels}, status=status)
