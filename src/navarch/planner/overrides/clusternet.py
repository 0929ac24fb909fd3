"""Decides which Globalizations and Localizations are in force on a template, and applies them to a copy."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from navarch.api.helm import HELM_CHART
from navarch.api.kinds.bindings import BindingSpec, Patch, PatchRecord
from navarch.api.kinds.clusternet import Override
from navarch.dialects.clusternet import in_order
from navarch.dialects.karmada import declared
from navarch.errors import NavarchError
from navarch.objects.digests import digest
from navarch.objects.identity import SECRET, Key, Obj
from navarch.objects.pointers import pick
from navarch.objects.work import OverBudgetError, spend
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.revisions import declared_manifest
from navarch.planner.overrides.charts import chart_spec, pin_for
from navarch.planner.overrides.documents import Codec
from navarch.planner.overrides.edit import (
    APPLYING,
    Edit,
    Overridden,
    OverrideError,
    SharedResults,
    is_same,
)
from navarch.planner.overrides.json_patch import UNITS_PER_OPERATION, NoSuchPathError, json_patched
from navarch.planner.overrides.overriders import string_at
from navarch.planner.overrides.targeting import LabelIndex

_MAX_RECORDED_BYTES = 32 * 2**10
_FIXED_CHART_FIELDS = ("chart", "targetNamespace")


def patches_in_force(
    inputs: Inputs, spec: BindingSpec, template: Obj
) -> tuple[tuple[Patch, ...], PatchRecord | None]:
    """The patches to apply, and the record of the deferred ones for the binding.

    ApplyLater patches stay as the binding recorded them, until something else has the template rendered.
    Recorded patches that cannot be rendered give way at once, so that a correction takes effect.
    """
    record, patches = spec.deferred_patches, inputs.patches
    deferred = [patch for patch in patches if patch.deferred]
    # A feed's hash is recorded in advance, so that an edit is noticed even along with a first patch.
    is_feed = any(claim.source.startswith("Subscription/") for claim in spec.claims)
    if not (is_feed or deferred or (record and record.patches)):
        return tuple(patches), None
    immediate = [patch for patch in patches if not patch.deferred]
    placement = spec.clusters, spec.claims, sorted(spec.wanted_clusters())
    occasion = digest((_version_of(spec, template), *placement, [patch.edition for patch in immediate]))
    placed = inputs.binding is not None and bool(inputs.binding.spec.wanted_clusters())
    if placed and (record is None or record.occasion == occasion):
        restored = _restored(record.patches if record else (), deferred)
        differs = restored != deferred
        if restored is not None and differs and _can_render(inputs, spec, template, [*immediate, *restored]):
            deferred = restored
    recorded = tuple(_recordable(spec, patch) for patch in deferred)
    return in_order([*immediate, *deferred]), PatchRecord(occasion=occasion, patches=recorded)


def _can_render(inputs: Inputs, spec: BindingSpec, template: Obj, patches: Sequence[Patch]) -> bool:
    manifest, patcher = unpatched(inputs, template), Patcher(in_order(patches))
    try:
        for name in sorted(spec.wanted_clusters()):
            patched = patcher.apply(manifest, inputs.candidates[name].labels).manifest
            if inputs.chart and not inputs.overrides:  # Karmada's overrides might yet mend it.
                pin_for(chart_spec(patched), inputs.chart, None)
    except OverBudgetError:
        raise
    except NavarchError:
        return False
    return True


def possible_patches(inputs: Inputs) -> Iterator[tuple[Patch, ...]]:
    """What `patches_in_force` may choose: the present patches, or the deferred ones as they were recorded."""
    yield tuple(inputs.patches)
    record = inputs.binding.spec.deferred_patches if inputs.binding else None
    deferred = [patch for patch in inputs.patches if patch.deferred]
    restored = _restored(record.patches if record else (), deferred)
    if inputs.binding and restored is not None and restored != deferred:
        yield in_order([*(patch for patch in inputs.patches if not patch.deferred), *restored])


def unpatched(inputs: Inputs, template: Obj) -> Obj:
    """The manifest that the patches start from, in the template's best version."""
    best = inputs.conversions.get(inputs.versions[0], template)
    return declared_manifest(best, inputs.interpreter, inputs.removals)


def _version_of(spec: BindingSpec, template: Obj) -> object:
    """The template's content or, for a Secret, its version, since a hash could confirm guesses at it."""
    is_secret = spec.resource.key.group_kind == SECRET
    return template["metadata"].get("resourceVersion") if is_secret else declared(template)


def _recordable(spec: BindingSpec, patch: Patch) -> Patch:
    large = sum(len(override.value) for override in patch.overrides or ()) > _MAX_RECORDED_BYTES
    return replace(patch, overrides=None) if large or spec.resource.key.group_kind == SECRET else patch


def _restored(recorded: Sequence[Patch], present: Sequence[Patch]) -> list[Patch] | None:
    """The recorded patches with their overrides, or None if one recorded without them has changed since."""
    editions = {patch.edition: patch for patch in present}
    patches = [editions.get(patch.edition, patch) for patch in recorded]
    return None if any(patch.overrides is None for patch in patches) else patches


class Patcher:
    """Applies patches to one template's manifests. Clusters that get the same patches share the result."""

    def __init__(self, patches: Sequence[Patch]) -> None:
        self._patches, self._codec = patches, Codec()
        self._targets = LabelIndex(patch.clusters for patch in patches)
        self._results = SharedResults()

    def apply(self, manifest: Obj, labels: Mapping[str, str]) -> Overridden:
        """The manifest for a cluster with these labels, which is the same object if nothing changes it."""
        return self._results.get(manifest, self._targets.selecting(labels), self._apply)

    def _apply(self, manifest: Obj, numbers: Sequence[int]) -> Overridden:
        return apply_patches(manifest, [self._patches[number] for number in numbers], codec=self._codec)


def apply_patches(
    manifest: Obj,
    patches: Sequence[Patch],
    skipped: Callable[[str], object] = lambda _: None,
    codec: Codec | None = None,
) -> Overridden:
    """Apply patches to a copy of the manifest. `skipped` is told why an override lacks a path."""
    edit = Edit(manifest, codec := codec or Codec())
    apply = _apply_to_chart if Key.of(manifest).group_kind == HELM_CHART else _apply_override
    for patch in patches:
        for at, override in enumerate(patch.overrides or ()):
            name = f"{patch.source}, overrides[{at}]" + (f" ({override.name})" if override.name else "")
            try:
                edit.count_written(len(override.value))
                if apply(edit, override, codec.parse(override.value, "YAML")):
                    edit.applied.append(name)
            except NoSuchPathError as error:
                skipped(f"{name} is skipped: {error}")
            except (NavarchError, RecursionError) as error:
                raise OverrideError.at(name, error) from None
    return edit.result()


def _apply_override(edit: Edit, override: Override, value: Any) -> bool:
    """Returns whether it changed anything."""
    spend(UNITS_PER_OPERATION, APPLYING)
    if value is None:
        return False
    edit.manifest, changed = _patched(edit, edit.manifest, override, value)
    edit.check()
    return changed


def _apply_to_chart(edit: Edit, override: Override, value: Any) -> bool:
    """Patches a HelmChart's values, or with overrideChart the rest of it."""
    spend(UNITS_PER_OPERATION, APPLYING)
    if value is None:
        return False
    if "JSON" not in override.type and "Field" not in override.type and not isinstance(value, dict):
        raise NavarchError("the value must be a map")
    if override.override_chart:
        before = pick(edit.manifest["spec"], *_FIXED_CHART_FIELDS)
        changed = _apply_override(edit, override, value)
        if not isinstance(edit.manifest.get("spec"), dict):
            raise NavarchError("spec must be a map")
        for field, fixed in before.items():
            if edit.manifest["spec"].get(field) != fixed:
                raise NavarchError(f"overrideChart cannot change spec.{field}; a ClusterOverridePolicy can")
        return changed
    spec = edit.manifest["spec"]
    if not (values := spec.get("values") or {}) and override.type == "JSONPatch":
        raise NoSuchPathError("there are no values yet")
    if override.type == "Helm" or (override.type == "MergePatch" and not values):
        spec["values"], changed = _values_merged(values, value)
    else:
        spec["values"], changed = _patched(edit, values, override, value)
    if not isinstance(spec["values"], dict):
        raise NavarchError("the values must stay a map")
    return changed


def _values_merged(values: Any, patch: Any) -> tuple[Any, bool]:
    """As `_merge_patched`, but a null that has nothing to remove stays, and removes the chart's default."""
    if not (isinstance(values, dict) and isinstance(patch, dict)):
        return patch, not is_same(values, patch)
    spend(len(patch), APPLYING)
    changed = False
    for key, value in patch.items():
        if key not in values:
            values[key], changed = value, True
        elif value is not None:
            values[key], differs = _values_merged(values[key], value)
            changed |= differs
        elif values[key] is not None:
            del values[key]
            changed = True
    return values, changed


def _patched(edit: Edit, target: Any, override: Override, value: Any) -> tuple[Any, bool]:
    """The manifest or values after one override, and whether they differ."""
    change = json_patched if "JSON" in override.type else _merge_patched
    if override.type.startswith("Field"):
        parent, slot = string_at(target, "/" + override.field_path.removeprefix("/"))
        document = edit.open(parent, slot, "JSON" if override.field_format == "JSON" else "YAML")
        document.value, changed = change(document.value, value)
        return target, document.rewrite(changed=changed)
    return change(target, value)


def _merge_patched(target: Any, patch: Any) -> tuple[Any, bool]:
    """The target after a JSON merge patch, which changes it in place, and whether it differs."""
    if not isinstance(patch, dict):
        return patch, not is_same(target, patch)
    spend(len(patch), APPLYING)
    merged, changed = (target, False) if isinstance(target, dict) else ({}, True)
    for key, value in patch.items():
        if value is not None:
            merged[key], differs = _merge_patched(merged.get(key), value)
            changed |= differs
        elif key in merged:
            del merged[key]
            changed = True
    return merged, changed
