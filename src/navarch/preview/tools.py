"""What Helm, Flux and Argo CD do to manifests as they apply them, which their rendered output lacks. Pure."""

from collections.abc import Mapping
from typing import NamedTuple

from navarch.api import marks, served
from navarch.api.helm import (
    ARGO_CD_HOOK,
    RELEASE_NAME,
    RELEASE_NAMESPACE,
    RESOURCE_POLICY,
    hook_events,
    is_test_hook,
)
from navarch.objects.identity import CRD, Key, Obj, annotations_of, labels_of, managed_fields
from navarch.objects.patches import apply_merge_patch
from navarch.objects.pointers import dig, pick
from navarch.objects.text import name_some
from navarch.planner.model.eligibility import is_template_kind
from navarch.preview.files import Proposal
from navarch.simulator.apiserver.applying import HELM

_TRACKING_ID = "argocd.argoproj.io/tracking-id"
_HELM_LABEL = {"app.kubernetes.io/managed-by": "Helm"}
HELM_SELECTOR = "app.kubernetes.io/managed-by=Helm"
_ANNOTATIONS = RELEASE_NAME, RELEASE_NAMESPACE, _TRACKING_ID
_LABELS = (
    *(f"{tool}.toolkit.fluxcd.io/{part}" for tool in ("helm", "kustomize") for part in ("name", "namespace")),
    "applyset.kubernetes.io/part-of",
)
_ARGO_CD, _ARGO_CD_LABEL = "argocd-controller", "app.kubernetes.io/instance"
_NEVER_PRUNED = {
    RESOURCE_POLICY: "keep",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
    "argocd.argoproj.io/sync-options": "Prune=false",
}


class ReleaseName(NamedTuple):
    """A release, as Helm records it on every object that it installs."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def release_of(obj: Obj) -> tuple[str, ...]:
    """What tells the object's Helm release, Flux object or Argo CD application. Empty if it has none."""
    annotations = annotations_of(obj)
    application = annotations.get(_TRACKING_ID, "").partition(":")[0]
    helm = (annotations.get(name, "") for name in (RELEASE_NAME, RELEASE_NAMESPACE))
    found = (*helm, application, *(labels_of(obj).get(name, "") for name in _LABELS))
    return found if any(found) else ()


def helm_release_of(obj: Obj) -> ReleaseName | None:
    annotations = annotations_of(obj)
    name = annotations.get(RELEASE_NAME)
    return ReleaseName(annotations.get(RELEASE_NAMESPACE, ""), name) if name else None


def is_applied_by_kubectl(obj: Obj) -> bool:
    """Argo CD leaves the same annotation."""
    return marks.LAST_APPLIED in annotations_of(obj) and not _is_written_by(_ARGO_CD, obj)


def is_kept_by_tools(obj: Obj) -> bool:
    """Whether Helm, Flux or Argo CD would leave the object when it is gone from the files."""
    marked = labels_of(obj) | annotations_of(obj)
    return bool(hook_events(obj)) or any(word in marked.get(name, "") for name, word in _NEVER_PRUNED.items())


def as_applied(proposal: Proposal, live: Mapping[Key, Obj], *, helm_namespace: str) -> None:
    """Gives the objects the marks that their tool would add again, and leaves out what it would not apply.

    `helm_namespace` is that of the release, if Helm rendered the files.
    """
    hooks, definitions = [], []
    releases = {annotations_of(obj).get(RELEASE_NAME) for obj in live.values()} - {None}
    for key, obj in list(proposal.objects.items()):
        stored = live.get(key)
        if hook_events(obj) and not (stored and is_applied_by_kubectl(stored)):
            del proposal.objects[key]
            is_test = is_test_hook(obj) and not hook_events(obj, [ARGO_CD_HOOK])
            hooks += [] if is_test else [str(key)]
        elif stored is None:
            is_marked = is_template_kind(key.group_kind) or key.group_kind == served.ENVELOPE.group_kind
            if helm_namespace and is_marked:
                name = {RELEASE_NAME: min(map(str, releases))} if len(releases) == 1 else {}
                annotations = {RELEASE_NAMESPACE: helm_namespace, **name}
                proposal.objects[key] = _marked(obj, _HELM_LABEL, annotations)
        elif helm_namespace and _is_installed_once(key, stored):
            del proposal.objects[key]
            definitions.append(key.name)
        else:
            proposal.objects[key] = with_marks_of(stored, obj)
    if hooks:
        proposal.warnings.append(f"hooks are no part of a release, so these are left out: {name_some(hooks)}")
    if definitions:
        proposal.warnings.append(f"Helm never upgrades the CRDs in crds/: {name_some(definitions)}")


def with_marks_of(stored: Obj, obj: Obj) -> Obj:
    """The file's object, with those marks of ownership that it lacks, and a tool put on the stored one."""
    labels, annotations = pick(labels_of(stored), *_LABELS), pick(annotations_of(stored), *_ANNOTATIONS)
    if RELEASE_NAMESPACE in annotations:
        obj = _marked(obj, _HELM_LABEL, {})
    if _is_written_by(_ARGO_CD, stored):
        labels |= pick(labels_of(stored), _ARGO_CD_LABEL)
    labels, annotations = (
        {name: value for name, value in found.items() if dig(obj, "metadata", part, name) is None}
        for part, found in (("labels", labels), ("annotations", annotations))
    )
    return _marked(obj, labels, annotations)


def _marked(obj: Obj, labels: Obj, annotations: Obj) -> Obj:
    parts = {"labels": labels, "annotations": annotations}
    added = {part: found for part, found in parts.items() if found and _is_map(obj["metadata"].get(part))}
    return apply_merge_patch(obj, {"metadata": added}) if added else obj


def _is_map(value: object) -> bool:
    """Anything else is left as it is, for validation to refuse."""
    return isinstance(value, dict | None)


def _is_installed_once(key: Key, stored: Obj) -> bool:
    is_released = RELEASE_NAMESPACE in annotations_of(stored)
    return key.group_kind == CRD and not is_released and _is_written_by(HELM, stored)


def _is_written_by(manager: str, obj: Obj) -> bool:
    return any(entry.get("manager") == manager for entry in managed_fields(obj))
