"""Tells from an object's metadata whether the hub needs the rest of it."""

from collections.abc import Iterable

from navarch.api import marks
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.sources import PolicySource
from navarch.objects.identity import Key, Obj, annotations_of, labels_of
from navarch.objects.work import Budget, OverBudgetError, metered

_MAX_UNITS = 1000
_MARKS = frozenset({*marks.CLAIM_ANNOTATIONS, marks.AWAITING_ACTIVATION})


def is_wanted(key: Key, template: Obj, bindings: Bindings, sources: Iterable[PolicySource]) -> bool:
    """False only if a decision about the object would do nothing, and no other decision reads it.

    It is asked as objects arrive, so where policies are costly to match, the answer is simply yes.
    """
    labels = labels_of(template)
    if bindings.of(key) or not marks.CLAIM_LABELS.isdisjoint(labels):
        return True
    if not _MARKS.isdisjoint(annotations_of(template)):
        return True
    uses = (use for user in bindings.dependents(key) for use in user.spec.dependencies)
    if any(use.propagate and use.covers(key, labels) for use in uses):
        return True
    try:
        with metered(Budget(_MAX_UNITS)):
            return any(source.wants(key, template) for source in sources)
    except OverBudgetError:
        return True
