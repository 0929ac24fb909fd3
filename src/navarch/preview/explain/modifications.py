"""What transforms and patches do to found copy, or fail to do, that the rendered copy does not tell."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from navarch.api.kinds.bindings import Patch
from navarch.api.kinds.kubestellar import CustomTransform
from navarch.dialects.kubestellar.transforms import removals
from navarch.errors import NavarchError
from navarch.hub.cache.kubestellar import Transforms
from navarch.interpreters.interpreter import run_interpreter
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig, format_pointer
from navarch.planner.model.inputs import Inputs
from navarch.planner.overrides.clusternet import apply_patches, unpatched
from navarch.planner.placement.draft import make_draft

_LATER = "the next change to the template or its placement"


async def modifications(transforms: Transforms, inputs: Inputs) -> dict[str, list[str]]:
    """One line for found, by cluster."""
    if (template := inputs.template) is None:
        return {}
    removed = list(_removed(transforms.of_kind(inputs.key.group_kind), template))
    patched = await run_interpreter(inputs.interpreter, lambda: _patched(inputs, template))
    return {name: removed + patched.get(name, []) for name in inputs.candidates}


def _removed(transforms: Sequence[CustomTransform], template: Obj) -> Iterator[str]:
    for transform in sorted(transforms, key=lambda found: found.metadata.name):
        if paths := [format_pointer(p) for p in removals([transform]) if dig(template, *p) is not None]:
            yield f"CustomTransform/{transform.metadata.name} removes {', '.join(paths)}"


def _patched(inputs: Inputs, template: Obj) -> dict[str, list[str]]:
    plan = make_draft(inputs)
    if plan is None or plan.hold:
        return {}
    notes = {}
    for name in plan.binding.spec.wanted_clusters():
        in_force, present = (
            [patch for patch in patches if patch.clusters.matches(inputs.candidates[name].labels)]
            for patches in (plan.patches, inputs.patches)
        )
        notes[name] = list(_pending(in_force, present))
        if in_force:
            with suppress(NavarchError):  # The copy's hold tells of that.
                apply_patches(unpatched(inputs, template), in_force, notes[name].append)
    return notes


def _pending(in_force: Sequence[Patch], present: Sequence[Patch]) -> Iterator[str]:
    old, new = ({patch.source: patch.edition for patch in patches} for patches in (in_force, present))
    for source in sorted(old.keys() | new.keys()):
        if old.get(source) != new.get(source):
            what = "it" if source not in old else "its edit" if source in new else "its removal"
            yield f"{source} is ApplyLater, so {what} waits for {_LATER}"
