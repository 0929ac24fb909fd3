"""A first schedule starts from where the template's copies already are, if the template says so."""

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


def beginning_at(text: str, demand: Demand, candidates: Mapping[str, Candidate]) -> Demand:
    """`text` is as `member1=3,member2=2`. Clusters that the placement does not select are left out."""
    present = _parse(text)
    selected = {
        term.name: present.keys() & tiers_of(term, candidates) for term in terms_from(demand.placement, "")
    }
    name = max(selected, key=lambda name: len(selected[name]))
    if not selected[name]:
        return demand
    current = tuple(TargetCluster(name=each, replicas=present[each]) for each in sorted(selected[name]))
    return replace(demand, current=current, affinity_name=name, placement_changed=False)


def _parse(text: str) -> dict[str, int | None]:
    entries = [_ENTRY.fullmatch(each.strip()) for each in text.split(",")]
    if not all(entries):
        raise NavarchError(
            f"the annotation {marks.START_FROM} is {text[:60]!r}, and must be like member1=3,member2=2"
        )
    return {each[1]: int(each[2]) if each[2] else None for each in filter(None, entries)}
