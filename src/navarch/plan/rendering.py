"""A template becomes one cluster's copy: prune, transform, patch, set replicas, override, expand, mark."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec

from navarch.api import marks
from navarch.api.bindings import Dependency, Patch
from navarch.api.model import Metadata
from navarch.dialects.expansion import expand, wants_expansion
from navarch.dialects.karmada import ClaimMarks
from navarch.dialects.transforms import keep_node_ports
from navarch.kinds.interpreter import Share
from navarch.objects.digests import digest
from navarch.objects.identity import GroupKind, Obj, annotations_of, clone, labels_of
from navarch.objects.pointers import drop
from navarch.plan.overlap import Terms
from navarch.plan.overrides import Overridden, apply_overrides
from navarch.plan.patching import apply_patches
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

    def __init__(
        self,
        situation: Situation,
        template: Obj,
        binding: Metadata,
        patches: Sequence[Patch],
        *,
        follow: bool,
    ) -> None:
        self._situation, self._template, self._patches, self._follow = situation, template, patches, follow
        self._claim = ClaimMarks.among(binding.labels, binding.annotations)
        self._labels, self._annotations = _copy_marks(situation.hub_id, template, binding)
        self._revised: dict[tuple[str, Share | None], Obj] = {}
        self._plain: dict[object, Rendered] = {}

    def render(self, cluster: str, terms: Terms) -> Rendered:
        situation = self._situation
        candidate = situation.candidates[cluster]
        version = version_for(candidate, situation.key.group_kind, situation.versions)
        patched = self._patch(version, candidate, terms.share)
        result = apply_overrides(patched.manifest, situation.overrides, candidate.cluster)
        manifest, applied = result.manifest, patched.applied + result.applied
        if wants_expansion(self._template):
            # A namespace's own policies must not reach the ConfigMaps, which are outside it.
            stored = situation.properties.get(cluster, {}) if terms.claimed else {}
            return self._finish(expand(manifest, candidate.cluster, stored), applied, terms)
        if applied:
            return self._finish(manifest, applied, terms)
        alike = (
            version,
            terms.share,
            terms.authors,
            terms.governed,
            terms.propagated,
            terms.handling.create_only,
        )
        if alike not in self._plain:
            self._plain[alike] = self._finish(manifest, (), terms)
        return self._plain[alike]

    def _patch(self, version: str, candidate: Candidate, share: Share | None) -> Overridden:
        """A share is set after the patches, and so wins over them."""
        patches = [patch for patch in self._patches if patch.clusters.matches(candidate.labels)]
        if not patches:
            return Overridden(self._revise(version, share))
        result = apply_patches(self._revise(version, None), patches)
        if share is None:
            return result
        return Overridden(self._situation.interpreter.revise(clone(result.manifest), share), result.applied)

    def _revise(self, version: str, share: Share | None) -> Obj:
        if (version, share) not in self._revised:
            if share is None:
                manifest = self._pruned(self._situation.conversions.get(version, self._template))
            else:
                manifest = self._situation.interpreter.revise(clone(self._revise(version, None)), share)
            self._revised[version, share] = manifest
        return self._revised[version, share]

    def _pruned(self, template: Obj) -> Obj:
        manifest = clone(template)
        self._situation.interpreter.prune(manifest)
        keep_node_ports(manifest, template)
        for path in self._situation.removals:
            drop(manifest, *path)
        _keep_declared(manifest)
        return manifest

    def _finish(self, manifest: Obj, overrides: Sequence[str], terms: Terms) -> Rendered:
        # Identity and marks come last, so that no script or override can change them.
        key, (own_labels, own_annotations) = self._situation.key, self._marks(terms)
        annotations = _unmarked(annotations_of(manifest)) | own_annotations
        metadata = manifest["metadata"] | {"name": key.name, "annotations": annotations}
        metadata["labels"] = _unmarked(labels_of(manifest)) | own_labels
        if key.namespace:
            metadata["namespace"] = key.namespace
        manifest = manifest | {"metadata": metadata}
        # Only its marks are ever changed in a copy that is create-only.
        fingerprint = digest((own_labels, own_annotations) if terms.handling.create_only else manifest)
        annotations[marks.DIGEST] = fingerprint
        follow = self._follow and terms.propagated
        return Rendered(
            manifest=msgspec.json.encode(manifest),
            api_version=manifest["apiVersion"],
            digest=fingerprint,
            overrides=overrides,
            uses=self._situation.interpreter.dependencies(manifest) if follow else (),
        )

    def _marks(self, terms: Terms) -> tuple[dict[str, str], dict[str, str]]:
        claim = self._claim if terms.governed else ClaimMarks()
        labels, annotations = {**claim.labels, **self._labels}, {**claim.annotations, **self._annotations}
        if terms.authors:
            labels |= {marks.PLACED_BY_PREFIX + author.uid: "true" for author in terms.authors if author.uid}
            annotations[marks.PLACED_BY] = ",".join(author.source for author in terms.authors)
        if terms.handling.create_only:
            annotations[marks.CREATE_ONLY] = "true"
            annotations.pop(marks.TEMPLATE_GENERATION, None)
        return labels, annotations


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
    uid = template["metadata"].get("uid", "")
    labels = {marks.HUB: hub_id, marks.MANAGED: "true"}
    annotations = {marks.FORMAT: marks.FORMAT_VERSION, marks.TEMPLATE_UID: uid}
    if generation := template["metadata"].get("generation"):
        annotations[marks.TEMPLATE_GENERATION] = str(generation)
    if binding.namespace:
        labels[marks.BINDING_ID] = uid
        annotations |= {marks.BINDING_NAME: binding.name, marks.BINDING_NAMESPACE: binding.namespace}
    else:
        labels[marks.CLUSTER_BINDING_ID] = uid
        annotations[marks.CLUSTER_BINDING_NAME] = binding.name
    return labels, annotations
