"""Which Globalizations and Localizations are in force on a template, and what they make of a copy."""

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

_MOST_OPERATIONS = 10_000
_MOST_COPIED = 3 * 2**20
_MOST_RECORDED = 32 * 2**10


def patches_in_force(
    inputs: Inputs, spec: BindingSpec, template: Obj
) -> tuple[tuple[Patch, ...], PatchRecord | None]:
    """ApplyLater patches stay as the binding recorded them, until something else has the template rendered.

    Recorded patches that cannot be rendered give way at once, so that a correction takes effect.
    """
    record, patches = spec.deferred_patches, inputs.patches
    deferred = [patch for patch in patches if patch.deferred]
    # A feed's occasion is recorded in advance, so that an edit is noticed even along with a first patch.
    is_feed = any(claim.source.startswith("Subscription/") for claim in spec.claims)
    if not (is_feed or deferred or (record and record.patches)):
        return tuple(patches), None
    prompt = [patch for patch in patches if not patch.deferred]
    placement = spec.clusters, spec.claims, sorted(spec.wanted_clusters())
    occasion = digest((_version_of(spec, template), *placement, [patch.edition for patch in prompt]))
    placed = inputs.binding is not None and bool(inputs.binding.spec.wanted_clusters())
    if placed and (record is None or record.occasion == occasion):
        restored = _restored(record.patches if record else (), deferred)
        differs = restored != deferred
        if restored is not None and differs and _can_render(inputs, spec, template, [*prompt, *restored]):
            deferred = restored
    recorded = tuple(_for_the_record(spec, patch) for patch in deferred)
    return in_order([*prompt, *deferred]), PatchRecord(occasion=occasion, patches=recorded)


def _can_render(inputs: Inputs, spec: BindingSpec, template: Obj, patches: Sequence[Patch]) -> bool:
    manifest, ordered = unpatched(inputs, template), in_order(patches)
    labels = (inputs.candidates[name].labels for name in spec.wanted_clusters())
    selections = {tuple(patch.clusters.matches(each) for patch in ordered) for each in labels}
    try:
        for selection in selections:
            apply_patches(manifest, list(compress(ordered, selection)))
    except OverrideError:
        return False
    return True


def unpatched(inputs: Inputs, template: Obj) -> Obj:
    """What the patches start from, in the template's best version."""
    best = inputs.conversions.get(inputs.versions[0], template)
    return declared_manifest(best, inputs.interpreter, inputs.removals)


def _version_of(spec: BindingSpec, template: Obj) -> object:
    """Anyone who reads the binding could test guesses against a hash of a Secret."""
    is_secret = spec.resource.key.group_kind == SECRET
    return template["metadata"].get("resourceVersion") if is_secret else declared(template)


def _for_the_record(spec: BindingSpec, patch: Patch) -> Patch:
    large = sum(len(each.value) for each in patch.overrides or ()) > _MOST_RECORDED
    return replace(patch, overrides=None) if large or spec.resource.key.group_kind == SECRET else patch


def _restored(recorded: Sequence[Patch], present: Sequence[Patch]) -> list[Patch] | None:
    """None if a patch that was recorded without its overrides has changed since."""
    editions = {patch.edition: patch for patch in present}
    patches = [editions.get(patch.edition, patch) for patch in recorded]
    return None if any(patch.overrides is None for patch in patches) else patches


def apply_patches(
    manifest: Obj, patches: Sequence[Patch], skipped: Callable[[str], object] = lambda _: None
) -> Overridden:
    """The manifest itself is left as it is. `skipped` is told of each override that lacks a path, and why."""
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
    """Clusternet skips a whole JSON patch if one of its paths is missing."""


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
    if not isinstance(operations, list) or len(operations) > _MOST_OPERATIONS:
        raise NavarchError(f"a JSON patch must be a list of at most {_MOST_OPERATIONS} operations")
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
            if copied > _MOST_COPIED:
                raise NavarchError("the patch copies more than 3 MiB")
            document = step.apply(document, in_place=True)
        except jsonpatch.JsonPatchTestFailed:
            raise NavarchError(f"the test of {operation['path']} failed") from None
        except (jsonpatch.JsonPatchConflict, jsonpatch.JsonPointerException):
            raise _NoSuchPathError(f"operation {at} needs a path that does not exist") from None
        except (jsonpatch.InvalidJsonPatch, LookupError, TypeError, ValueError, AttributeError):
            raise NavarchError(f"operation {at} is not valid") from None
    return document
