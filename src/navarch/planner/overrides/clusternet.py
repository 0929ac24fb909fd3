"""Decides which Globalizations and Localizations are in force on a template, and applies them to a copy."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import jsonpatch
import msgspec
from msgspec.structs import replace

from navarch.api.kinds.bindings import BindingSpec, Patch, PatchRecord
from navarch.api.kinds.clusternet import Override
from navarch.dialects.clusternet import in_order
from navarch.dialects.karmada import declared
from navarch.errors import NavarchError
from navarch.objects.digests import digest
from navarch.objects.documents import dump_yaml, parse_yaml
from navarch.objects.identity import SECRET, Obj, clone
from navarch.objects.patches import apply_merge_patch
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.revisions import declared_manifest
from navarch.planner.overrides.karmada import Overridden, OverrideError, check_overridden
from navarch.planner.overrides.overriders import parse_json, string_at

_MAX_OPERATIONS = 10_000
_MAX_COPIED_BYTES = 3 * 2**20
_MAX_RECORDED_BYTES = 32 * 2**10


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
    manifest, ordered = unpatched(inputs, template), in_order(patches)
    labels = (inputs.candidates[name].labels for name in spec.wanted_clusters())
    selections = {tuple(patch.clusters.matches(cluster) for patch in ordered) for cluster in labels}
    try:
        for selection in selections:
            apply_patches(manifest, list(compress(ordered, selection)))
    except OverrideError:
        return False
    return True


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


def apply_patches(
    manifest: Obj, patches: Sequence[Patch], skipped: Callable[[str], object] = lambda _: None
) -> Overridden:
    """Apply patches to a copy of the manifest. `skipped` is told why an override lacks a path."""
    applied = []
    for patch in patches:
        for at, override in enumerate(patch.overrides or ()):
            name = f"{patch.source}, overrides[{at}]" + (f" ({override.name})" if override.name else "")
            try:
                changed = _overridden(manifest, override)
            except _NoSuchPathError as error:
                skipped(f"{name} is skipped: {error}")
                continue
            except (NavarchError, RecursionError) as error:
                why = "values are nested too deeply" if isinstance(error, RecursionError) else error
                raise OverrideError(f"{name}: {why}") from None
            if msgspec.json.encode(changed) != msgspec.json.encode(manifest):
                manifest = changed
                applied.append(name)
    return Overridden(manifest, tuple(applied))


class _NoSuchPathError(Exception):
    """A path of a JSON patch is missing, so the whole patch is skipped, as in Clusternet."""


def _overridden(manifest: Obj, override: Override) -> Obj:
    if (value := parse_yaml(override.value)) is None:
        return manifest
    change: Callable[[Any, Any], Any] = _json_patched if "JSON" in override.type else _merge_patched
    draft = clone(manifest)
    if override.type.startswith("Field"):
        parent, slot = string_at(draft, "/" + override.field_path.removeprefix("/"))
        if override.field_format == "JSON":
            parent[slot] = msgspec.json.encode(change(parse_json(parent[slot]), value)).decode()
        else:
            parent[slot] = dump_yaml(change(parse_yaml(parent[slot]), value))
    else:
        draft = change(draft, value)
    check_overridden(draft, manifest)
    return draft


def _merge_patched(document: Any, change: Any) -> Any:
    return apply_merge_patch(document, change) if isinstance(change, dict) else change


def _json_patched(document: Any, operations: Any) -> Any:
    if not isinstance(operations, list) or len(operations) > _MAX_OPERATIONS:
        raise NavarchError(f"a JSON patch must be a list of at most {_MAX_OPERATIONS} operations")
    copied = 0
    # Through JSON, since YAML aliases share values. The library's errors quote the document, so none is kept.
    for at, operation in enumerate(msgspec.json.decode(msgspec.json.encode(operations))):
        try:
            step = jsonpatch.JsonPatch([operation])
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError, AttributeError):
            raise NavarchError(f"operation {at} is not valid") from None
        try:
            if operation["op"] == "copy":
                copied += len(msgspec.json.encode(jsonpatch.JsonPointer(operation["from"]).resolve(document)))
            if copied > _MAX_COPIED_BYTES:
                raise NavarchError("the patch copies more than 3 MiB")
            document = step.apply(document, in_place=True)
        except jsonpatch.JsonPatchTestFailed:
            raise NavarchError(f"the test of {operation['path']} failed") from None
        except (jsonpatch.JsonPatchConflict, jsonpatch.JsonPointerException):
            raise _NoSuchPathError(f"operation {at} needs a path that does not exist") from None
        except (jsonpatch.InvalidJsonPatch, LookupError, TypeError, ValueError, AttributeError):
            raise NavarchError(f"operation {at} is not valid") from None
    return document
