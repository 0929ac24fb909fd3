"""Covers the pods of many autoscalers on one member with few queries.

A query for each would cost a watch, and a request in every pass. A query for all pods would cost as much as
the member is large. So selectors that test the same label share one, such as `app in (web,api)`.
"""

import zlib
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from navarch.objects.selectors import LabelTest, label_tests

SHARING_THRESHOLD = 8
_SELECTIONS_PER_QUERY = 64


@dataclass(frozen=True)
class PodSelection:
    """The pods of one copy."""

    namespace: str
    selector: str

    @cached_property
    def tests(self) -> list[LabelTest]:
        """Raises NavarchError if the selector is malformed."""
        return label_tests(self.selector)

    @cached_property
    def required(self) -> dict[str, str]:
        """The labels that all of the pods have."""
        exact = (test for test in self.tests if test.operator == "in" and len(test.values) == 1)
        return {test.key: value for test in exact for value in test.values if value}


class PodQuery(NamedTuple):
    """A list or watch of pods, or of their metrics. An empty namespace stands for all."""

    namespace: str
    selector: str
    label: str = ""
    """The label whose value tells the selections of a shared query apart."""


def plan_queries(selections: Collection[PodSelection], others: int = 0) -> dict[PodSelection, PodQuery]:
    """The query for each selection, on a member that has so many `others` already.

    One more selection seldom changes any query but its own.
    """
    queries = {it: PodQuery(it.namespace, it.selector) for it in selections}
    if len(selections) + others <= SHARING_THRESHOLD:
        return queries
    values = defaultdict[str, set[str]](set)
    for selection in selections:
        for label, value in selection.required.items():
            values[label].add(value)
    by_label = defaultdict[str, list[PodSelection]](list)
    for selection in selections:
        if selection.required:  # The label with the most values is the least likely to select others' pods.
            by_label[max(selection.required, key=lambda label: (len(values[label]), label))].append(selection)
    for label, alike in by_label.items():
        for group in _groups(label, alike):
            if len(group) > 1:
                queries |= dict.fromkeys(group, _shared_query(label, group))
    return queries


def _groups(label: str, selections: Collection[PodSelection]) -> Collection[list[PodSelection]]:
    count = 2 ** ((len(selections) - 1) // _SELECTIONS_PER_QUERY).bit_length()
    groups = defaultdict[int, list[PodSelection]](list)
    for selection in selections:
        groups[zlib.crc32(selection.required[label].encode()) % count].append(selection)
    return groups.values()


def _shared_query(label: str, group: Collection[PodSelection]) -> PodQuery:
    namespaces, values = {it.namespace for it in group}, {it.required[label] for it in group}
    namespace = min(namespaces) if len(namespaces) == 1 else ""
    return PodQuery(namespace, f"{label} in ({','.join(sorted(values))})", label)
