"""Which hub, if any, a copy is to pass to."""

from navarch.api import marks
from navarch.objects.identity import annotations_of
from navarch.plan.situation import Situation


def heir_of(situation: Situation, cluster: str) -> str:
    """A hub ignores its own id, so the same annotated template can be given to both."""
    on_template = annotations_of(situation.template or {}).get(marks.HAND_OVER_TO)
    heir = on_template or situation.candidates[cluster].cluster.metadata.annotations.get(
        marks.HAND_OVER_TO, ""
    )
    return "" if heir == situation.hub_id else heir
