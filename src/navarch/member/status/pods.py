"""Indexes a member's pods that are not ready, by the objects that own them.

It is fed by the watch that sums up the member's capacity, so it costs no request, and keeps nothing of a
ready pod but a Job's.
"""

import asyncio
import contextlib
from collections.abc import Callable
from typing import NamedTuple

from navarch.interpreters.causes.pods import IMAGE_PULL, PodStage, PodState, pod_state
from navarch.kube import Catalog, Client, KubeError, Name
from navarch.kube.errors import is_forbidden
from navarch.objects.built_in import is_built_in
from navarch.objects.identity import GroupKind, Key, Obj, labels_of
from navarch.planner.model.workloads import JOB

_POD, _REPLICA_SET = GroupKind("", "Pod"), GroupKind("apps", "ReplicaSet")
_MAX_DEPTH, _MAX_READS = 4, 20


class OwnedPod(NamedTuple):
    """A pod's state, and the owners that the pod itself tells of, the nearest first."""

    owners: tuple[Key, ...]
    state: PodState


def owned_pod(pod: Obj) -> OwnedPod | None:
    """What the index keeps of a pod. A pod without a controller is its own owner."""
    metadata = pod["metadata"]
    owner, state = _controller_of(pod), pod_state(pod)
    if metadata.get("deletionTimestamp") or (
        state.stage is PodStage.READY and not (owner and owner.group_kind == JOB)
    ):
        return None
    if owner is None:
        return OwnedPod((Key(*_POD, metadata["namespace"], metadata["name"]),), state)
    suffix = f"-{labels_of(pod).get('pod-template-hash')}"
    if owner.group_kind == _REPLICA_SET and owner.name.endswith(suffix):
        return OwnedPod(
            (owner, owner._replace(kind="Deployment", name=owner.name.removesuffix(suffix))), state
        )
    return OwnedPod((owner,), state)


def _controller_of(obj: Obj) -> Key | None:
    metadata = obj["metadata"]
    references = sorted(metadata.get("ownerReferences") or (), key=lambda owner: not owner.get("controller"))
    if not references:
        return None
    kind = GroupKind.of(references[0]["apiVersion"], references[0]["kind"])
    return Key(*kind, metadata.get("namespace", ""), references[0]["name"])


class PodIndex:
    """The pods that are not ready under each workload, also through the objects that an operator makes."""

    def __init__(self, client: Client) -> None:
        self.loaded = asyncio.Event()
        """Set once the pods are listed, or cannot be."""
        self._client = client
        self._pods: dict[Key, dict[Name, OwnedPod]] = {}
        self._parents: dict[Key, Key | None] = {}
        self._descendants: dict[Key, list[Key]] = {}

    @property
    def owners(self) -> set[Key]:
        return self._pods.keys() | self._descendants.keys()

    def pods_of(self, owner: Key) -> list[PodState]:
        return [pod.state for pod in self.owned_by(owner)]

    def owned_by(self, owner: Key) -> list[OwnedPod]:
        owners = owner, *self._descendants.get(owner, ())
        return [pod for key in owners for pod in self._pods.get(key, {}).values()]

    def update(self, name: Name, old: OwnedPod | None, new: OwnedPod | None) -> None:
        for owner in old.owners if old else ():
            known = self._pods[owner].pop(name)
            if new and _says_less(new.state, known.state):
                new = new._replace(state=new.state._replace(cause=known.state.cause))
            if not self._pods[owner]:
                del self._pods[owner]
        if new:
            for owner in new.owners:
                self._pods.setdefault(owner, {})[name] = new

    async def trace(self, catalog: Catalog, is_copy: Callable[[Key], bool], before: float) -> None:
        """Follows owner references up to a copy, for the pods that have failed or waited since `before`.

        Each owner is read once for as long as it has such pods, and only a few in one call.
        """
        stuck = {
            pod.owners[-1]
            for pods in self._pods.values()
            for pod in pods.values()
            if pod.state.stage is not PodStage.READY and (pod.state.cause or pod.state.since <= before)
        }
        parents: dict[Key, Key | None] = {}
        descendants: dict[Key, list[Key]] = {}
        reads = 0
        for owner in sorted(stuck):
            key = owner
            for _ in range(_MAX_DEPTH):
                if is_copy(key) or key.group_kind == _POD:
                    break
                if key not in self._parents and (reads := reads + 1) <= _MAX_READS:
                    with contextlib.suppress(KubeError):  # The next call tries again.
                        self._parents[key] = await self._read_parent(catalog, key)
                if key not in self._parents:
                    break
                parent = parents[key] = self._parents[key]
                if parent is None:
                    break
                if not is_built_in(parent.group):  # It may be a copy that has yet to be synced.
                    descendants.setdefault(parent, []).append(owner)
                key = parent
        self._parents, self._descendants = parents, descendants

    async def _read_parent(self, catalog: Catalog, key: Key) -> Key | None:
        if (resource := catalog.preferred(key.group_kind)) is None:
            return None
        if key.namespace and not resource.namespaced:
            return key._replace(namespace="")  # A reference does not say that its owner is cluster-scoped.
        try:
            owner = await self._client.get(resource, key.name, key.namespace)
        except KubeError as error:
            if is_forbidden(error):
                return None
            raise
        return _controller_of(owner) if owner else None


def _says_less(new: PodState, old: PodState) -> bool:
    """Whether a back-off has replaced the error of the pull before it, as it does after every attempt."""
    if not (new.cause and old.cause and new.cause.reason == old.cause.reason == IMAGE_PULL):
        return False
    return old.cause.message.startswith(f"{new.cause.message}: ")
