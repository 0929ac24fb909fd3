"""Finds the hub, if any, that a copy is to be handed over to."""

import re

from navarch.api import marks
from navarch.api.fields import DNS_LABEL
from navarch.objects.identity import annotations_of
from navarch.planner.model.inputs import Hold, Inputs

_ID_LENGTH = 40


def new_hub_for(inputs: Inputs, cluster: str) -> str | Hold:
    """The id of the next hub. A hub ignores its own, so both can be given the same annotated template."""
    on_cluster = inputs.candidates[cluster].cluster.metadata.annotations.get(marks.HAND_OVER_TO, "")
    new_hub_id = annotations_of(inputs.template or {}).get(marks.HAND_OVER_TO) or on_cluster
    if new_hub_id in ("", inputs.hub_id):
        return ""
    if len(new_hub_id) > _ID_LENGTH or not re.fullmatch(DNS_LABEL, new_hub_id):
        return Hold("InvalidAnnotation", f"the annotation {marks.HAND_OVER_TO} must be a hub's id")
    return new_hub_id
