"""Reads of a stored binding only what the decisions about other templates can depend on. Pure.

Those decisions find a binding by its name, by an object that it uses, or through an index of all bindings.
An index either needs each binding, as a quota's sum does, or only asks whether any is of some sort, or which
is the first. Bindings that only the second kind of index reads are of one sort if they differ just in names.
"""

from collections.abc import Hashable
from typing import NamedTuple

from msgspec import Raw, Struct, json

from navarch.api import marks
from navarch.api.kinds.bindings import Dependency, ObjectReference
from navarch.objects.identity import Key

_COMPARED = frozenset(
    [
        "affinityName",
        "claims",
        "clusters",
        "components",
        "conflictResolution",
        "deleteData",
        "failover",
        "placement",
        "policyUid",
        "preserveResourcesOnDeletion",
        "propagateDeps",
        "replicas",
        "schedulePriority",
        "suspension",
        "unscheduled",
    ]
)
_OWN = {"replicaRequirements", "rescheduleTriggeredAt", "rescheduledFor"}
"""No other template's decision reads these."""
_ORDINARY = _COMPARED | _OWN | {"resource", "dependencies", "requiredBy"}
"""A binding with any other field in its spec is like no other. That goes for a field that is added later."""
_OWN_MARKS = marks.BINDING_ID, marks.DEPENDED_BY, marks.DEPENDENCIES


class _Part(Struct, frozen=True, rename="camel", gc=False):
    """Decoding skips the fields that a part does not have."""


class _Metadata(_Part, frozen=True):
    name: str
    namespace: str
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    deletion_timestamp: str | None = None


class _Condition(_Part, frozen=True):
    type: str
    status: str
    reason: str = ""


class _Copy(_Part, frozen=True):
    cluster_name: str
    finished: bool = False


class _Ledger(_Part, frozen=True):
    copies: str


class _Summary(_Part, frozen=True):
    ledger: _Ledger


class _Status(_Part, frozen=True):
    conditions: tuple[_Condition, ...] = ()
    aggregated_status: tuple[_Copy, ...] = ()
    summary: _Summary | None = None


class _Binding(_Part, frozen=True):
    metadata: _Metadata
    spec: dict[str, Raw]
    status: _Status = _Status()


class _Use(_Part, frozen=True):
    api_version: str
    kind: str
    clusters: tuple[str, ...] = ()
    cluster_mask: str = ""
    propagate: bool = True
    revision: str = ""


class _Target(_Part, frozen=True):
    name: str


class _User(_Part, frozen=True):
    clusters: tuple[_Target, ...] = ()
    cluster_mask: str = ""


_BINDING, _RESOURCE = json.Decoder(_Binding), json.Decoder(ObjectReference)
_DEPENDENCIES = json.Decoder(tuple[Dependency, ...])
_USES, _USERS = json.Decoder(tuple[_Use, ...]), json.Decoder(tuple[_User, ...])


class Outline(NamedTuple):
    """One ResourceBinding, not yet decoded."""

    name: tuple[str, str]
    template: Key
    uses: tuple[Key, ...]
    """The scopes of its dependencies."""
    sort: Hashable
    """Equal for bindings that can stand for each other."""
    stored: Raw


def outline_of(stored: Raw) -> Outline:
    binding = _BINDING.decode(stored)
    metadata, spec = binding.metadata, binding.spec
    name, template = (metadata.namespace, metadata.name), _RESOURCE.decode(spec["resource"]).key
    if metadata.deletion_timestamp or not _ORDINARY.issuperset(spec):
        return Outline(name, template, (), name, stored)
    uses, users = spec.get("dependencies"), spec.get("requiredBy")
    sort = (
        template[:3],
        metadata.namespace,
        _shared(metadata.labels),
        _shared(metadata.annotations),
        tuple([(field, bytes(value)) for field, value in spec.items() if field in _COMPARED]),
        uses and frozenset(_USES.decode(uses)),
        users and frozenset(_USERS.decode(users)),
        binding.status,
    )
    scopes = tuple(use.scope for use in _DEPENDENCIES.decode(uses)) if uses else ()
    return Outline(name, template, scopes, sort, stored)


def _shared(pairs: dict[str, str]) -> Hashable:
    return tuple([pair for pair in pairs.items() if not pair[0].startswith(_OWN_MARKS)])
