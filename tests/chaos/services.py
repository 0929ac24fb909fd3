"""A shared Service under faults: its moves, what its consumers must never lose, and how it must end.

It has a namespace and a random sequence of its own, so it changes no other step of a seed.
"""

import random
from dataclasses import dataclass

from tests.chaos.model import MEMBERS, PUSH, Place
from tests.support.manifests import deployment, propagation_policy, service
from tests.support.shared_services import (
    endpoint_slice,
    multi_cluster_service,
    ready_addresses,
    relayed_slices,
)

NAMESPACE = "chaos-service"
ON_HUB = Place("hub", "MultiClusterService", "shop")
_RELAYED_BY = "navarch.io/relayed-by"


@dataclass(frozen=True)
class Backends:
    """Puts the Service's pods on one member. Every member provides and consumes it."""

    member: str = PUSH
    replicas: int = 2

    def __str__(self):
        return f"shared Service: {self.replicas} pods on {self.member}"


class ServiceScript:
    def __init__(self, seed):
        self._random = random.Random(f"service {seed}")

    def steps(self):
        """What goes with one fault."""
        if self._random.random() > 0.3:
            return []
        return [Backends(self._random.choice(MEMBERS), self._random.randint(1, 3))]


class ServiceJudge:
    """Rules on each change to an EndpointSlice in the Service's namespace on a member. It does no I/O."""

    def __init__(self):
        self._slices = {member: {} for member in MEMBERS}
        self._published = {member: set() for member in MEMBERS}
        """Every address that each member has ever listed itself."""

    def see(self, place, new, *, is_hub_held=False):
        """Take note of a change, and return the violations in it."""
        member, slices = place.server, self._slices[place.server]
        old = slices.pop(place.name, {})
        if new:
            slices[place.name] = new
        if not _is_relayed(new or old):
            self._published[member] |= _addresses(new or {})
            return []
        violations = []
        if is_hub_held:
            violations.append(f"a restored hub changed endpoints before its release: {place}")
        provider = (new or old)["metadata"]["annotations"]["endpointslice.karmada.io/provision-cluster"]
        if provider == member or _addresses(new or {}) - self._published[provider]:
            violations.append(f"a consumer got endpoints that are not its provider's: {place}")
        if not ready_addresses(slices.values()) and self._own_ready(provider) & ready_addresses([old]):
            violations.append(f"a consumer lost its last endpoints while they were ready: {place}")
        return violations

    def _own_ready(self, member):
        return ready_addresses(found for found in self._slices[member].values() if not _is_relayed(found))


def declare(hub, step):
    shop = deployment(NAMESPACE, replicas=step.replicas)
    policy = propagation_policy(shop, name="shop", clusters=[step.member])
    policy["spec"]["placement"]["clusterTolerations"] = [{"operator": "Exists"}]
    for manifest in (service(NAMESPACE), multi_cluster_service(NAMESPACE), policy, shop):
        hub.apply(manifest, manager="kubectl")


def problems(rig, declared):
    """Every other member can call exactly the pods that there are."""
    listed = rig.servers[declared.member].list(endpoint_slice(NAMESPACE))
    pods = ready_addresses(found for found in listed if not _is_relayed(found))
    if len(pods) != declared.replicas:
        yield f"the shared Service has {len(pods)} ready pods on {declared.member}"
    for member in MEMBERS:
        held = {
            address
            for found in relayed_slices(rig.servers[member], NAMESPACE)
            for address in _addresses(found)
        }
        if held != (expected := set() if member == declared.member else pods):
            yield f"{member} has the endpoints {sorted(held)} of the shared Service, not {sorted(expected)}"
    conditions = rig.hub.get(multi_cluster_service(NAMESPACE)).get("status", {}).get("conditions", ())
    if [found["status"] for found in conditions] != ["True", "True"]:
        yield f"the MultiClusterService says {conditions}"


def _is_relayed(obj):
    return _RELAYED_BY in obj.get("metadata", {}).get("labels", {})


def _addresses(obj):
    return {address for found in obj.get("endpoints") or () for address in found["addresses"]}
