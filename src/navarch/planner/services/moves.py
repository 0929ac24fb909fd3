"""Finds the removals that take a workload's pods off one cluster after others have taken over."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec import ValidationError, convert

from navarch.api.delivery import Action, Intent
from navarch.api.kinds.bindings import BindingSpec
from navarch.api.kinds.selectors import LabelSelector
from navarch.objects.identity import Obj, labels_of
from navarch.objects.pointers import dig
from navarch.planner.model.workloads import is_workload


def moving_off(spec: BindingSpec, intents: Mapping[str, Intent]) -> list[str]:
    """The clusters that are now told to remove a workload which goes on elsewhere.

    With purgeMode Directly the new pods start only afterwards, so there is nothing to shift to.
    """
    if not (spec.leaving and is_workload(spec) and spec.wanted_clusters()):
        return []
    graceful = (removal.name for removal in spec.leaving if not removal.direct)
    return [name for name in graceful if intents[name].action is Action.REMOVE]


def pod_selector(template: Obj) -> LabelSelector | None:
    """What selects the workload's pods: its selector, or else the labels that it gives them."""
    pod = template if template.get("kind") == "Pod" else dig(template, "spec", "template")
    labels = labels_of(pod) if isinstance(pod, dict) else {}
    for written in (dig(template, "spec", "selector"), {"matchLabels": labels}):
        with suppress(ValidationError):
            if (selector := convert(written, LabelSelector)) != LabelSelector():
                return selector
    return None
