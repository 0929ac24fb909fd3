"""Finds the intents that take a workload's pods off one cluster after others have taken over."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from msgspec import ValidationError, convert

from navarch.api.delivery import Action, Intent
from navarch.api.helm import HELM_CHART, RELEASE_NAME
from navarch.api.kinds.bindings import BindingSpec
from navarch.api.kinds.copies import CopyStatus
from navarch.api.kinds.selectors import LabelSelector
from navarch.interpreters.status import count
from navarch.objects.identity import Key, Obj, annotations_of, labels_of
from navarch.objects.pointers import dig
from navarch.planner.model.results import Target
from navarch.planner.model.workloads import is_workload


def moving_off(
    spec: BindingSpec,
    intents: Mapping[str, Intent],
    targets: Iterable[Target],
    copies: Mapping[str, CopyStatus],
) -> list[str]:
    """The clusters that are now told to stop every pod of a workload or chart which goes on elsewhere.

    With purgeMode Directly the new pods start only afterwards, so there is nothing to shift to.
    """
    if not (is_workload(spec) or spec.resource.key.group_kind == HELM_CHART):
        return []
    leaving = spec.leaving if spec.leaving and spec.wanted_clusters() else ()
    emptied = (
        target.cluster
        for target in targets
        if spec.replicas and target.replicas == 0 and not target.autoscaled
    )
    return [
        *(it.name for it in leaving if not it.direct and intents[it.name].action is Action.REMOVE),
        *(
            name
            for name in emptied
            if intents[name].action is Action.APPLY and count(copies[name].status, "replicas")
        ),
    ]


def pod_namespace(key: Key, template: Obj) -> str:
    return dig(template, "spec", "targetNamespace") or "" if key.group_kind == HELM_CHART else key.namespace


def is_of_release(workload: Obj, chart: Key) -> bool:
    return annotations_of(workload).get(RELEASE_NAME) == chart.name


def pod_selector(template: Obj) -> LabelSelector | None:
    """What selects the workload's pods: its selector, or else the labels that it gives them."""
    pod = template if template.get("kind") == "Pod" else dig(template, "spec", "template")
    labels = labels_of(pod) if isinstance(pod, dict) else {}
    for written in (dig(template, "spec", "selector"), {"matchLabels": labels}):
        with suppress(ValidationError):
            if (selector := convert(written, LabelSelector)) != LabelSelector():
                return selector
    return None
