"""Says which of a member's objects are not to become templates, and why. Pure."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from navarch.api.helm import hook_events
from navarch.api.kinds.envelopes import envelope_of
from navarch.interpreters.aggregation import is_managed_by_tool
from navarch.interpreters.builtin import BUILT_IN
from navarch.interpreters.references import collect
from navarch.interpreters.volumes import claim_templates, is_stateful_set
from navarch.member.karmada_takeover import is_karmadas
from navarch.member.ownership import is_copy, owner_of
from navarch.objects.identity import (
    CONFIG_MAP,
    SECRET,
    VOLUME_CLAIM,
    GroupKind,
    Key,
    Obj,
    annotations_of,
    labels_of,
)
from navarch.planner.model.eligibility import ineligibility
from navarch.planner.model.wildcards import why_passed_over
from navarch.preview.tools import helm_release_of

_ENDPOINTS, _SERVICE = GroupKind("", "Endpoints"), GroupKind("", "Service")
_INJECTED_CONFIG_MAPS = ("istio-ca-root-cert", "openshift-service-ca.crt")
_ISSUER_ANNOTATIONS = {
    "kubernetes.io/service-account.name",
    "cert-manager.io/certificate-name",
    "service.beta.openshift.io/originating-service-name",
    "openshift.io/internal-registry-auth-token.service-account",
}
"""A Secret with one of these is issued and renewed on its cluster."""
_ENDPOINTS_MANAGER = "endpoints.kubernetes.io/managed-by"
_LEADER_RECORD = "control-plane.alpha.kubernetes.io/leader"


class Exclusion(NamedTuple):
    """Why an object stays the member's own."""

    message: str
    is_routine: bool = False
    """Nobody would expect it to be promoted, so it is only counted."""


def exclusion(obj: Obj, *, include_managed: bool, chart: Key | None = None) -> Exclusion | None:
    """What keeps the object from being promoted, even by name. `chart` is the one whose release has it."""
    key, metadata = Key.of(obj), obj["metadata"]
    if metadata.get("deletionTimestamp"):
        return Exclusion("it is being deleted", is_routine=True)
    if owners := metadata.get("ownerReferences"):
        return Exclusion(f"it belongs to the {owners[0]['kind']} {owners[0]['name']}", is_routine=True)
    if _is_issued(key, obj):
        return Exclusion("the member issues it, and would renew it", is_routine=key.group_kind != SECRET)
    wrapped = obj | {"metadata": metadata | {"envelope": envelope_of(obj) or "any"}}
    if why := ineligibility(wrapped) or why_passed_over(key, obj):
        return Exclusion(why, is_routine=True)
    if is_karmadas(obj):
        return Exclusion("Karmada manages it; move its template over with `navarch export`")
    if (hub := owner_of(obj)) and is_copy(obj):
        return Exclusion(
            f"it is a copy of the hub {hub}, and this hub has no template for it; see `navarch orphans`"
        )
    if chart:
        return Exclusion(f"it is part of {chart}, which a hub manages already; edit that chart's values")
    if not include_managed and (tool := installer_of(obj)):
        return Exclusion(
            f"{tool} manages it, and the two would undo each other's changes; see --include-managed"
        )
    return None


def installer_of(obj: Obj) -> str:
    """The tool on the member that installed the object. Empty if none did."""
    if release := helm_release_of(obj):
        return f"the Helm release {release}"
    if hook_events(obj):
        return "a hook of Helm or Argo CD"
    # `helm template | kubectl apply` leaves Helm's label, and no release.
    labels = {k: v for k, v in labels_of(obj).items() if v != "Helm"}
    is_tracked = is_managed_by_tool(obj | {"metadata": obj["metadata"] | {"labels": labels}})
    return "Flux or Argo CD" if is_tracked else ""


def _is_issued(key: Key, obj: Obj) -> bool:
    annotations = annotations_of(obj)
    if key.group_kind == SECRET:
        return not _ISSUER_ANNOTATIONS.isdisjoint(annotations)
    if key.group_kind == _ENDPOINTS and _ENDPOINTS_MANAGER in labels_of(obj):
        return True
    return _LEADER_RECORD in annotations or (
        key.group_kind == CONFIG_MAP and key.name in _INJECTED_CONFIG_MAPS
    )


def by_products(objects: Iterable[Obj]) -> dict[Key, Exclusion]:
    """Those of a namespace's objects that others in it have made without owning them, and finished work."""
    by_key = {Key.of(obj): obj for obj in objects}
    claims = [
        (key, re.compile(rf"{re.escape(f'{name}-{key.name}')}-\d+"))
        for key, obj in by_key.items()
        for name in (claim_templates(obj) if is_stateful_set(key) else ())
    ]
    found = {}
    for key, obj in by_key.items():
        if key.group_kind == VOLUME_CLAIM:
            if maker := next((maker for maker, names in claims if names.fullmatch(key.name)), None):
                found[key] = Exclusion(f"it belongs to the {maker.kind} {maker.name}", is_routine=True)
        elif key.group_kind == _ENDPOINTS:
            if any(collect(by_key.get(Key(*_SERVICE, *key[2:]), {}), "spec.selector")):
                found[key] = Exclusion(f"it belongs to the Service {key.name}", is_routine=True)
        elif key.group_kind in BUILT_IN and BUILT_IN[key.group_kind].finished(obj):
            found[key] = Exclusion("it has finished, and would run again on any cluster that it went to")
    return found
