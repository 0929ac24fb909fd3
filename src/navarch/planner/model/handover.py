"""Finds the hub, if any, that a copy is to be handed over to."""

import re

from navarch.api import marks
from navarch.api.fields import DNS_LABEL
from navarch.objects.identity import annotations_of
from navarch.planner.model.inputs import Hold, Inputs

_ID_LENGTH = 40


def heir_of(inputs: Inputs, cluster: str) -> str | Hold:
    """The id of the next hub. A hub ignores its own, so both can be given the same annotated template."""
    on_cluster = inputs.candidates[cluster].cluster.metadata.annotations.get(marks.HAND_OVER_TO, "")
    heir = annotations_of(inputs.template or {}).get(marks.HAND_OVER_TO) or on_cluster
    if heir in ("", inputs.hub_id):
        return ""
    if len(heir) > _ID_LENGTH or not re.fullmatch(DNS_LABEL, heir):
        return Hold("InvalidAnnotation", f"the annotation {marks.HAND_OVER_TO} must be a hub's id")
    return heir
