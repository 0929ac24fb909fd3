"""Explains a ClusterSet, and warns in a plan of the clusters that would join or leave one."""

from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from navarch.admin.discovery import resource_of
from navarch.api import served
from navarch.api.model import load
from navarch.api.services.cluster_sets import ClusterSet, SetMemberState
from navarch.api.services.sharing import Origin
from navarch.kube import Client
from navarch.objects.identity import Key
from navarch.objects.text import name_some
from navarch.planner.services.clustersets.membership import assign, set_problems
from navarch.preview.changes import Remark
from navarch.preview.explain import ClusterVerdict, Explanation
from navarch.simulator.apiserver.overlay import Overlay
from navarch.simulator.simulation import Simulation
from navarch.views.services import read_sharing

_SETS, _KIND = resource_of(served.CLUSTER_SET), served.CLUSTER_SET.group_kind


async def with_members(client: Client, key: Key, found: Explanation) -> Explanation:
    """The explanation of a ClusterSet, which is about its members and not about a placement."""
    if key.group_kind != _KIND or (stored := await client.get(_SETS, key.name)) is None:
        return found
    members = load(ClusterSet, stored).status.members
    verdicts = [
        ClusterVerdict(
            name=member.name,
            placed=member.state != SetMemberState.LEAVING,
            reasons=[": ".join(filter(None, (member.state, member.message)))],
            applied=(is_active := member.state == SetMemberState.ACTIVE),
            health="Healthy" if is_active else "Unknown",
        )
        for member in members
    ]
    sharing = [verdict.name for verdict in verdicts if verdict.placed]
    summary = f"it shares Services between {name_some(sharing)}" if sharing else "it has no members"
    return replace(found, summary=summary, clusters=verdicts)


async def set_remarks(changed: Simulation, keys: Collection[Key], hub: Overlay) -> list[Remark]:
    """For a change that writes or deletes these objects. `hub` is as it was before."""
    if not (touched := {key.name for key in keys if key.group_kind == _KIND}):
        return []
    candidates = changed.state.fleet.candidates
    old, new = [[load(ClusterSet, obj) for obj in await side.list(_SETS)] for side in (hub, changed.overlay)]
    before, after = assign(old, candidates), assign(new, candidates)
    remarks = [
        Remark(problem.message, Key(*_KIND, "", found.metadata.name))
        for found in new
        if found.metadata.name in touched
        for problem in set_problems(found, after, candidates)
    ]
    leaving = dict(_only_in(before, after))
    rows = (await read_sharing(hub.reader.client)).rows if hub.reader and leaving else ()
    for name, clusters in leaving.items():
        shared = [f"{row.namespace}/{row.name}" for row in rows if row.via == f"{Origin.CLUSTER_SET} {name}"]
        what = name_some(sorted(shared)) or "its Services"
        message = f"{name_some(clusters)} would leave it, and no longer export or import {what}"
        remarks.append(Remark(message, Key(*_KIND, "", name)))
    for name, clusters in _only_in(after, before):
        message = f"{name_some(clusters)} would join it, and get the imports of its Services"
        remarks.append(Remark(message, Key(*_KIND, "", name)))
    return remarks


def _only_in(one: Mapping[str, str], other: Mapping[str, str]) -> Iterator[tuple[str, list[str]]]:
    """Each set, with the clusters that it has by one assignment and not by the other."""
    for name in sorted(set(one.values())):
        if clusters := sorted(cluster for cluster in one if one[cluster] == name != other.get(cluster)):
            yield name, clusters
