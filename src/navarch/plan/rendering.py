"""A template becomes one cluster's copy: prune, set replicas, override, mark."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec

from navarch.api import marks
from navarch.api.bindings import Dependency
from navarch.api.model import Metadata
from navarch.dialects.karmada import ClaimMarks
from navarch.kinds.interpreter import Share
from navarch.objects.digests import digest
from navarch.objects.identity import GroupKind, Obj, annotations_of, clone, labels_of
from navarch.plan.overrides import apply_overrides
from navarch.plan.scheduling import Candidate
from navarch.plan.situation import Situation


@dataclass(frozen=True, kw_only=True)
class Rendered:
    manifest: bytes
    api_version: str
    digest: str
    overrides: Sequence[str] = ()
    uses: Sequence[Dependency] = ()


def version_for(candidate: Candidate, group_kind: GroupKind, versions: Sequence[str]) -> str:
    """If the cluster serves none of them, it is sent the first, and its report says what is wrong."""
    served = candidate.versions.get(group_kind, ())
    return next((version for version in versions if version in served), versions[0])


class Renderer:
    """Renders one template. Clusters that get the same copy share the work and the result."""

    def __init__(self, situation: Situation, template: Obj, binding: Metadata, *, follow: bool) -> None:
        self._situation, self._template, self._follow = situation, template, follow
        self._labels, self._annotations = _copy_marks(situation.hub_id, template, binding)
        self._revised: dict[tuple[str, Share | None], Obj] = {}
        self._plain: dict[int, Rendered] = {}

    def render(self, cluster: str, share: Share | None) -> Rendered:
        """With no share, the copy has the template's own replicas."""
        situation = self._situation
        candidate = situation.candidates[cluster]
        revised = self._revise(version_for(candidate, situation.key.group_kind, situation.versions), share)
        result = apply_overrides(revised, situation.overrides, candidate.cluster)
        if result.applied:
            return self._finish(result.manifest, result.applied)
        if id(revised) not in self._plain:
            self._plain[id(revised)] = self._finish(revised, ())
        return self._plain[id(revised)]

    def _revise(self, version: str, share: Share | None) -> Obj:
        if (version, share) not in self._revised:
            interpreter = self._situation.interpreter
            if share is None:
                manifest = clone(self._situation.conversions.get(version, self._template))
                interpreter.prune(manifest)
                _keep_declared(manifest)
            else:
                manifest = interpreter.revise(clone(self._revise(version, None)), share)
            self._revised[version, share] = manifest
        return self._revised[version, share]

    def _finish(self, manifest: Obj, overrides: Sequence[str]) -> Rendered:
        # Identity and marks come last, so that no script or override can change them.
        key = self._situation.key
        annotations = _unmarked(annotations_of(manifest)) | self._annotations
        metadata = manifest["metadata"] | {"name": key.name, "annotations": annotations}
        metadata["labels"] = _unmarked(labels_of(manifest)) | self._labels
        if key.namespace:
            metadata["namespace"] = key.namespace
        manifest = manifest | {"metadata": metadata}
        annotations[marks.DIGEST] = fingerprint = digest(manifest)
        return Rendered(
            manifest=msgspec.json.encode(manifest),
            api_version=manifest["apiVersion"],
            digest=fingerprint,
            overrides=overrides,
            uses=self._situation.interpreter.dependencies(manifest) if self._follow else (),
        )


def _keep_declared(manifest: Obj) -> None:
    manifest.pop("status", None)
    metadata = manifest["metadata"]
    (metadata.get("annotations") or {}).pop(marks.LAST_APPLIED, None)
    manifest["metadata"] = {name: metadata[name] for name in ("name", "namespace") if name in metadata}
    # Both maps are always there, so that an override can add to them.
    for name in ("labels", "annotations"):
        manifest["metadata"][name] = _unmarked(metadata.get(name) or {})


def _unmarked(entries: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in entries.items() if not marks.is_mark(key)}


def _copy_marks(hub_id: str, template: Obj, binding: Metadata) -> tuple[dict[str, str], dict[str, str]]:
    claim, uid = ClaimMarks.among(binding.labels, binding.annotations), template["metadata"].get("uid", "")
    labels = {**claim.labels, marks.HUB: hub_id, marks.MANAGED: "true"}
    annotations = {**claim.annotations, marks.FORMAT: marks.FORMAT_VERSION, marks.TEMPLATE_UID: uid}
    if generation := template["metadata"].get("generation"):
        annotations[marks.TEMPLATE_GENERATION] = str(generation)
    if binding.namespace:
        labels[marks.BINDING_ID] = uid
        annotations |= {marks.BINDING_NAME: binding.name, marks.BINDING_NAMESPACE: binding.namespace}
    else:
        labels[marks.CLUSTER_BINDING_ID] = uid
        annotations[marks.CLUSTER_BINDING_NAME] = binding.name
    return labels, annotations
