"""Which hub, if any, a copy is to pass to."""

import re

from navarch.api import marks
from navarch.api.fields import DNS_LABEL
from navarch.objects.identity import annotations_of
from navarch.planner.model.inputs import Hold, Situation

_ID_LENGTH = 40


def heir_of(situation: Situation, cluster: str) -> str | Hold:
    """A hub ignores its own id, so the same annotated template can be given to both."""
    on_cluster = situation.candidates[cluster].cluster.metadata.annotations.get(marks.HAND_OVER_TO, "")
    heir = annotations_of(situation.template or {}).get(marks.HAND_OVER_TO) or on_cluster
    if heir in ("", situation.hub_id):
        return ""
    if len(heir) > _ID_LENGTH or not re.fullmatch(DNS_LABEL, heir):
        return Hold("InvalidAnnotation", f"the annotation {marks.HAND_OVER_TO} must be a hub's id")
    return heir
