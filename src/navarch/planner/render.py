"""Turns a revision into one cluster's copy: patch, set replicas, override, expand, mark."""

import base64
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from navarch.api import marks
from navarch.api.helm import HELM_CHART
from navarch.api.kinds.bindings import Binding
from navarch.dialects.karmada import ClaimMarks
from navarch.errors import NavarchError
from navarch.interpreters.interpreter import Share
from navarch.interpreters.volumes import keeping_scaled_claims
from navarch.objects.digests import digest
from navarch.objects.identity import SECRET, GroupKind, Obj, annotations_of, labels_of
from navarch.objects.nesting import MAX_JSON_DEPTH, TOO_DEEP
from navarch.objects.work import BYTES_PER_UNIT, spend
from navarch.planner.model.charts import ChartInputs
from navarch.planner.model.eligibility import check_overridden
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.results import Rendered
from navarch.planner.model.revisions import Revision, unmarked
from navarch.planner.overrides.charts import describe_release
from navarch.planner.overrides.variants import RENDERING, Variants
from navarch.planner.placement.overlap import CopySettings
from navarch.planner.scheduling import Candidate
from navarch.planner.status.scheduling import is_label_value

_ANY_SHARE = Share(0)


class ConversionError(NavarchError):
    """The template is not available in the version that a cluster needs."""


def version_for(candidate: Candidate, group_kind: GroupKind, versions: Sequence[str]) -> str:
    """The best version that the cluster serves. With none it is the first, and its report says why."""
    served = candidate.versions.get(group_kind, ())
    return next((version for version in versions if version in served), versions[0])


class Renderer:
    """Renders one revision. Clusters that get the same copy share the work and the result."""

    def __init__(
        self,
        inputs: Inputs,
        revision: Revision,
        binding: Binding,
        *,
        generation: int | None,
        whole: Share | None,
        track: bool,
    ) -> None:
        """`follow` propagates dependencies, and `track` only records them. `whole` is for a copy with no
        share, if the template was scaled since the revision."""
        self._inputs, self._revision, self._whole = inputs, revision, whole
        self._track, self._keeps_claims = track, not binding.spec.delete_data
        self._claim = ClaimMarks.on(binding)
        self._follow = binding.spec.propagate_deps and bool(inputs.key.namespace and self._claim)
        self._labels, self._annotations = _copy_marks(inputs.hub_id, binding, generation)
        self._variants = Variants(inputs, revision)
        self._finished: dict[tuple[int, tuple[str, ...], CopySettings], Rendered] = {}

    def render(self, cluster: str, settings: CopySettings) -> Rendered:
        inputs, share = self._inputs, settings.share or self._whole
        version = version_for(inputs.candidates[cluster], inputs.key.group_kind, inputs.versions)
        if version not in self._revision.manifests:
            raise ConversionError(f"the hub has not been able to convert the template to version {version}")
        declared = self._revision.manifests[version]
        variant = self._variants.of(declared, cluster, share, claimed=settings.claimed)
        if variant.manifest is not declared:
            check_overridden(inputs.key, declared, variant.manifest)
        if settings.share:
            settings = replace(settings, share=_ANY_SHARE)  # The manifest has its count by now.
        if (alike := (id(variant.manifest), variant.applied, settings)) not in self._finished:
            self._finished[alike] = self._finish(variant.manifest, variant.applied, settings)
        return self._finished[alike]

    def _finish(self, manifest: Obj, overrides: Sequence[str], settings: CopySettings) -> Rendered:
        # Identity and marks come last, so that no script or override can change them.
        key, (own_labels, own_annotations) = self._inputs.key, self._marks(settings)
        if key.group_kind == SECRET:
            manifest = fold_string_data(manifest)
        salt = ""
        if key.group_kind == HELM_CHART:
            chart = self._revision.chart or ChartInputs()
            manifest, salt = describe_release(manifest, chart, self._inputs.template)
        if settings.share and self._keeps_claims:
            manifest = keeping_scaled_claims(key, manifest)
        labels, annotations = labels_of(manifest), annotations_of(manifest)
        if settings.state:
            labels = {**labels, **{name: value for name, value in settings.state if is_label_value(value)}}
            annotations = {
                **annotations,
                **{k: value for k, value in settings.state if not is_label_value(value)},
            }
        annotations = unmarked(annotations) | own_annotations
        metadata = manifest["metadata"] | {"name": key.name, "annotations": annotations}
        metadata["labels"] = unmarked(labels) | own_labels
        if key.namespace:
            metadata["namespace"] = key.namespace
        manifest = manifest | {"metadata": metadata}
        # Only its marks are ever changed in a copy that is create-only.
        fingerprint = digest((own_labels, own_annotations) if settings.handling.create_only else manifest)
        if salt:
            fingerprint = digest((fingerprint, salt))
        annotations[marks.DIGEST] = fingerprint
        if f'"{TOO_DEEP}":'.encode() in (encoded := msgspec.json.encode(manifest)):
            raise NavarchError(f"the template is nested more than {MAX_JSON_DEPTH} levels deep")
        spend(len(encoded) // BYTES_PER_UNIT + 2 * encoded.count(b'{"'), RENDERING)
        follow = self._follow and settings.propagated
        references = self._inputs.interpreter.dependencies(manifest) if follow or self._track else ()
        return Rendered(
            manifest=encoded,
            api_version=manifest["apiVersion"],
            digest=fingerprint,
            overrides=overrides,
            uses=references if follow else (),
            references=references,
        )

    def _marks(self, settings: CopySettings) -> tuple[dict[str, str], dict[str, str]]:
        claim = self._claim if settings.governed else ClaimMarks()
        labels, annotations = {**claim.labels, **self._labels}, {**claim.annotations, **self._annotations}
        if settings.propagated:
            annotations[marks.CONFLICT_RESOLUTION] = "overwrite" if settings.handling.adopt else "abort"
        if authors := settings.authors:
            labels |= {marks.PLACED_BY_PREFIX + author.uid: "true" for author in authors if author.uid}
            annotations[marks.PLACED_BY] = ",".join(author.source for author in authors)
        if settings.handling.create_only:
            annotations[marks.CREATE_ONLY] = "true"
            annotations.pop(marks.TEMPLATE_GENERATION, None)
        return labels, annotations


def _copy_marks(
    hub_id: str, binding: Binding, generation: int | None
) -> tuple[dict[str, str], dict[str, str]]:
    uid, name, namespace = binding.spec.resource.uid, binding.metadata.name, binding.metadata.namespace
    labels = {marks.HUB: hub_id, marks.MANAGED: "true"}
    annotations = {marks.FORMAT: marks.FORMAT_VERSION, marks.TEMPLATE_UID: uid}
    if generation:
        annotations[marks.TEMPLATE_GENERATION] = str(generation)
    if namespace:
        labels[marks.BINDING_ID] = uid
        annotations |= {marks.BINDING_NAME: name, marks.BINDING_NAMESPACE: namespace}
    else:
        labels[marks.CLUSTER_BINDING_ID] = uid
        annotations[marks.CLUSTER_BINDING_NAME] = name
    return labels, annotations


def fold_string_data(secret: Obj) -> Obj:
    """Return the Secret with its `stringData` merged into `data`, as an API server stores it.

    Server-side apply records no owner for a key that came by `stringData`, and so never removes it.
    """
    if "stringData" not in secret:
        return secret
    texts, data = secret["stringData"] or {}, secret.get("data") or {}
    if not isinstance(texts, dict) or not isinstance(data, dict):
        raise NavarchError("a Secret's data and stringData must be maps")
    encoded = {}
    for key, text in texts.items():
        if not isinstance(text, str | None):
            raise NavarchError(f"the value of {key!r} in stringData must be a string")
        encoded[key] = base64.b64encode((text or "").encode()).decode()
    rest = {field: value for field, value in secret.items() if field != "stringData"}
    return rest | {"data": data | encoded} if encoded else rest
