"""Builds the dashboard's panel for one object, reading the hub on each request."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from navarch.admin.discovery import binding_resource, resource_of
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.envelopes import envelope_named_by
from navarch.api.model import Metadata, load
from navarch.api.served import ENVELOPE, FEDERATED_RESOURCE_QUOTA, SERVED
from navarch.errors import NavarchError
from navarch.kube import Client, Resource
from navarch.objects.identity import Key, Obj
from navarch.preview.render import read_copies
from navarch.preview.services.sharing import explain_with_sharing
from navarch.views.copies import CellState, cells_of
from navarch.views.events import EventEntry, read_events
from navarch.views.findings import findings_of, policy_findings
from navarch.views.quotas import quota_row
from navarch.views.rollouts import current_wave
from navarch.web.server import View
from navarch.web.variants import Variant, variants_of

T = TypeVar("T", bound=Hashable)

_RESOURCES = {kind.kind: resource_of(kind) for kind in SERVED}


def views_of(client: Client) -> dict[str, View]:
    views = {
        "status": _status,
        "explanation": _explanation,
        "copies": _copies,
        "policy": _policy,
        "events": _events,
    }
    return {name: partial(view, client) for name, view in views.items()}


def _stored_as(row: str) -> tuple[Resource, str, str]:
    """The resource, name and namespace behind a row. Only a binding's row has no kind in its name."""
    *kind, namespace, name = row.split("/")
    return _RESOURCES[kind[0]] if kind else binding_resource(namespace), name, namespace


async def _read(client: Client, row: str) -> Obj:
    resource, name, namespace = _stored_as(row)
    if (stored := await client.get(resource, name, namespace)) is None:
        raise NavarchError(f"the hub no longer has the {resource.kind} {name}")
    return stored


async def _status(client: Client, row: str, _: Key) -> Obj:
    return status_of(load(Binding, await _read(client, row)))


async def _policy(client: Client, row: str, _: Key) -> Obj:
    stored = await _read(client, row)
    is_quota = Key.of(stored).group_kind == FEDERATED_RESOURCE_QUOTA.group_kind
    return {
        "findings": policy_findings(stored),
        "assignments": quota_row(stored).clusters if is_quota else {},
    }


async def _events(client: Client, row: str, key: Key) -> list[EventEntry]:
    resource, name, namespace = _stored_as(row)
    keys = {key, Key(*resource.group_kind, namespace, name)}
    stored = await _read(client, row)
    if envelope := envelope_named_by(load(Metadata, stored["metadata"])):
        keys.add(Key(*ENVELOPE.group_kind, "", envelope))
    return await read_events(client, keys)


def status_of(binding: Binding) -> Obj:
    cells = cells_of(binding)
    groups = _group_equal(cells)
    worst_first = sorted(groups, key=lambda cell: (list(CellState).index(cell.state), not cell.drift))
    return {
        "findings": findings_of(binding, cells),
        "envelope": envelope_named_by(binding.metadata),
        "rollout": binding.status.rollout,
        "wave": current_wave(binding),
        "copies": [{"clusters": groups[cell], "cell": cell} for cell in worst_first],
    }


async def _explanation(client: Client, _: str, key: Key) -> Obj:
    found = await explain_with_sharing(client, key)
    verdicts = {cluster.name: (cluster.placed, tuple(cluster.reasons)) for cluster in found.clusters}
    groups = _group_equal(verdicts)
    reasons = {reason for cluster in found.clusters for reason in cluster.reasons}
    unsaid = (problem for problem in found.problems if not any(reason in problem for reason in reasons))
    return {
        "summary": found.summary,
        "warnings": list(dict.fromkeys((*found.warnings, *unsaid))),
        "policies": found.policies
        + [replace(miss, verdict=f"does not select it: {miss.verdict}") for miss in found.near_misses],
        "verdicts": [
            {"clusters": groups[placed, reasons], "placed": placed, "reasons": reasons}
            for placed, reasons in sorted(groups, key=lambda verdict: not verdict[0])
        ],
    }


async def _copies(client: Client, row: str, key: Key) -> list[Variant]:
    copies = await read_copies(client, key)
    return variants_of(copies, cells_of(load(Binding, await _read(client, row))))


def _group_equal(by_cluster: Mapping[str, T]) -> dict[T, list[str]]:
    groups: dict[T, list[str]] = {}
    for cluster, value in by_cluster.items():
        groups.setdefault(value, []).append(cluster)
    return groups
