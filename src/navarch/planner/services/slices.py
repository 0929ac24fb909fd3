"""EndpointSlices in three forms: as provided, as wanted, and as a consumer has them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import msgspec
from msgspec.structs import replace

from navarch.api import marks
from navarch.api.model import Metadata, OwnerReference, load
from navarch.api.services import slices as api
from navarch.api.services.sharing import Origin
from navarch.api.services.slices import Endpoint, EndpointConditions, EndpointPort, Hints, SliceBody
from navarch.objects.digests import digest
from navarch.objects.identity import Obj, annotations_of, labels_of
from navarch.planner.services.addresses import why_refused
from navarch.planner.services.routes import RouteKey

_MAX_NAME, _MAX_HOSTNAME, _HASH = 253, 63, 8
_TERMINATING = EndpointConditions(ready=False, serving=True, terminating=True)


class EndpointList(NamedTuple):
    """Endpoints as they are sent. They are encoded once for all consumers."""

    json: bytes
    digest: str
    ready: int

    @classmethod
    def of(cls, endpoints: Iterable[Endpoint]) -> Self:
        listed = tuple(endpoints)
        encoded = msgspec.json.encode(listed)
        return cls(encoded, digest(msgspec.Raw(encoded)), sum(endpoint.is_ready for endpoint in listed))


@dataclass(frozen=True, kw_only=True)
class ProvidedSlice:
    """A member's own slice, without the endpoints that are refused."""

    service: str
    name: str
    address_type: str
    ports: tuple[EndpointPort, ...] = ()
    endpoints: tuple[Endpoint, ...] = ()
    refused: frozenset[str] = frozenset()
    """The kinds of address that were left out."""
    is_headless: bool = False
    is_over_limit: bool = False
    """All its endpoints were left out."""

    @classmethod
    def read(cls, obj: Obj) -> Self:
        body, kept, refused = load(SliceBody, obj), [], set[str]()
        for endpoint in body.endpoints or ():
            if faults := set(filter(None, map(why_refused, endpoint.addresses))):
                refused |= faults
            else:
                kept.append(endpoint)
        return cls(
            service=labels_of(obj)[api.SERVICE_NAME_KEY],
            name=obj["metadata"]["name"],
            address_type=body.address_type,
            ports=body.ports or (),
            endpoints=tuple(kept),
            refused=frozenset(refused),
            is_headless="service.kubernetes.io/headless" in labels_of(obj),
        )

    @cached_property
    def ready(self) -> int:
        return sum(endpoint.is_ready for endpoint in self.endpoints)

    def sent(self, *, at_home: bool, suffix: str, leaving: Collection[str]) -> EndpointList:
        """The endpoints for one consumer. `suffix` is for hostnames, and `leaving` has the UIDs of pods."""
        if at_home or leaving:
            return self._encode(at_home, suffix, leaving)
        if suffix not in self._abroad:
            self._abroad[suffix] = self._encode(at_home, suffix, leaving)
        return self._abroad[suffix]

    @cached_property
    def _abroad(self) -> dict[str, EndpointList]:
        return {}

    def _encode(self, at_home: bool, suffix: str, leaving: Collection[str]) -> EndpointList:
        endpoints = []
        for endpoint in self.endpoints:
            changed = endpoint if at_home else _without_local_names(endpoint)
            if endpoint.hostname and suffix:
                changed = replace(
                    changed, hostname=_shortened(f"{endpoint.hostname}-{suffix}", _MAX_HOSTNAME)
                )
            if endpoint.is_ready and endpoint.pod_uid in leaving:
                changed = replace(changed, conditions=_TERMINATING)
            endpoints.append(changed)
        return EndpointList.of(endpoints)


def _without_local_names(endpoint: Endpoint) -> Endpoint:
    """Drops the names of nodes and pods, which mean others on a consumer. A zone's name holds everywhere."""
    zones = endpoint.hints.for_zones if endpoint.hints else ()
    return replace(endpoint, node_name="", target_ref=None, hints=Hints(for_zones=zones) if zones else None)


class SliceSource(NamedTuple):
    """The provider's slice that a consumer's is made from. An address type cannot change, so it is part."""

    provider: str
    name: str
    address_type: str


class HeldSlice(NamedTuple):
    """What is remembered of a slice that the hub wrote on a consumer. Its endpoints are not."""

    name: str
    uid: str
    version: str
    key: RouteKey | None
    """Its route's key without the cluster set. None if the annotation that says so is damaged."""
    source: SliceSource
    owners: tuple[OwnerReference, ...]
    fingerprint: str
    ready: int

    @classmethod
    def read(cls, obj: Obj) -> Self:
        metadata, body = load(Metadata, obj["metadata"]), load(SliceBody, obj)
        key, provider, source = None, "", ""
        match annotations_of(obj).get(api.RELAYED_FROM, "").split("/"):
            case origin, service, provider, source if origin in tuple(Origin):
                key = RouteKey(Origin(origin), "", metadata.namespace, service)
        endpoints = EndpointList.of(body.endpoints or ())
        return cls(
            name=metadata.name,
            uid=metadata.uid,
            version=metadata.resource_version,
            key=key,
            source=SliceSource(provider, source, body.address_type),
            owners=metadata.owner_references,
            fingerprint=digest((metadata.labels, body.ports or (), endpoints.digest)),
            ready=endpoints.ready,
        )


@dataclass(frozen=True, kw_only=True)
class WantedSlice:
    """A slice as a consumer should have it."""

    key: RouteKey
    source: SliceSource
    name_prefix: str
    labels: Mapping[str, str]
    owners: tuple[OwnerReference, ...]
    ports: tuple[EndpointPort, ...]
    endpoints: EndpointList

    @cached_property
    def fingerprint(self) -> str:
        return digest((self.labels, self.ports, self.endpoints.digest))

    @property
    def names(self) -> tuple[str, str]:
        """Its name, and another for when that is taken: a dash may be part of a cluster's name too."""
        plain = f"{self.name_prefix}{self.source.provider}-{self.source.name}"
        unique = f"{plain}-{digest((self._relayed_from, self.source, self.labels[api.RELAYED_BY]), _HASH)}"
        return _shortened(plain, _MAX_NAME), _shortened(unique, _MAX_NAME)

    def may_replace(self, obj: Obj) -> bool:
        """Whether an object of its name is its own earlier form, perhaps damaged, or Karmada's."""
        labels, hub_id = labels_of(obj), self.labels[api.RELAYED_BY]
        if obj["addressType"] != self.source.address_type or labels.get(api.RELAYED_BY, hub_id) != hub_id:
            return False
        if relayed_from := annotations_of(obj).get(api.RELAYED_FROM):
            return relayed_from == self._relayed_from
        if marks.HUB in labels:  # A template's copy is its syncer's to remove.
            return False
        is_for_service = labels.get(api.SERVICE_NAME_KEY) == self.labels.get(api.SERVICE_NAME_KEY)
        return is_for_service and labels.get(api.MANAGED_BY_KEY) in api.KARMADA_MANAGERS

    def manifest(self, name: str, version: str = "") -> Obj:
        """The object to create, or with a `version`, to replace that version with."""
        metadata = {
            "namespace": self.key.namespace,
            "name": name,
            "resourceVersion": version,
            "labels": self.labels,
            "annotations": {
                api.RELAYED_FROM: self._relayed_from,
                api.PROVISION_CLUSTER: self.source.provider,
            },
            "ownerReferences": self.owners,
        }
        return {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": metadata,
            "addressType": self.source.address_type,
            "ports": self.ports,
            "endpoints": msgspec.Raw(self.endpoints.json),
        }

    @property
    def _relayed_from(self) -> str:
        return f"{self.key.origin}/{self.key.name}/{self.source.provider}/{self.source.name}"


def _shortened(name: str, limit: int) -> str:
    if len(name) <= limit:
        return name
    return f"{name[: limit - _HASH - 1].rstrip('-.')}-{digest(name, _HASH)}"
