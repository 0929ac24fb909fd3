"""Starts a template's first schedule from the clusters that its start-from annotation names."""

import re
from collections.abc import Mapping
from dataclasses import replace

from navarch.api import marks
from navarch.api.kinds.bindings import TargetCluster
from navarch.errors import NavarchError
from navarch.planner.scheduling import Candidate, Demand
from navarch.planner.scheduling.filters import tiers_of
from navarch.planner.scheduling.placements import terms_from

_ENTRY = re.compile(r"([a-z0-9][-a-z0-9]*)(?:=([0-9]{1,9}))?")


def starting_from(text: str, demand: Demand, candidates: Mapping[str, Candidate]) -> Demand:
    """The demand with `text`, as `member1=3,member2=2`, for its current clusters, if they are selected."""
    present = _parse(text)
    selected = {
        term.name: present.keys() & tiers_of(term, candidates) for term in terms_from(demand.placement, "")
    }
    name = max(selected, key=lambda name: len(selected[name]))
    if not selected[name]:
        return demand
    current = (TargetCluster(name=cluster, replicas=present[cluster]) for cluster in sorted(selected[name]))
    return replace(demand, current=tuple(current), affinity_name=name, placement_changed=False)


def _parse(text: str) -> dict[str, int | None]:
    entries = [_ENTRY.fullmatch(entry.strip()) for entry in text.split(",")]
    if not all(entries):
        raise NavarchError(
            f"the annotation {marks.START_FROM} is {text[:60]!r}, and must be like member1=3,member2=2"
        )
    return {entry[1]: int(entry[2]) if entry[2] else None for entry in filter(None, entries)}
