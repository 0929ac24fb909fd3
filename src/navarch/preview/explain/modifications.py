"""What transforms and patches do to each copy, or fail to do, that the rendered copy does not tell."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from navarch.api.kinds.bindings import Patch
from navarch.dialects.kubestellar.transforms import removals
from navarch.errors import NavarchError
from navarch.hub.state.hub_state import HubState
from navarch.interpreters.run import consult
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig, format_pointer
from navarch.planner.model.inputs import Situation
from navarch.planner.overrides.clusternet import apply_patches, unpatched
from navarch.planner.placement.draft import draft

_LATER = "the next change to the template or its placement"


async def alterations(state: HubState, situation: Situation) -> dict[str, list[str]]:
    """By cluster."""
    if (template := situation.template) is None:
        return {}
    removed = list(_removed(state, situation, template))
    patched = await consult(situation.interpreter, lambda: _patched(situation, template))
    return {name: removed + patched.get(name, []) for name in situation.candidates}


def _removed(state: HubState, situation: Situation, template: Obj) -> Iterator[str]:
    resource = state.templates.catalog.preferred(situation.key.group_kind)
    transforms = state.patches.transforming(resource.group, resource.plural) if resource else []
    for transform in sorted(transforms, key=lambda each: each.metadata.name):
        if paths := [format_pointer(p) for p in removals([transform]) if dig(template, *p) is not None]:
            yield f"CustomTransform/{transform.metadata.name} removes {', '.join(paths)}"


def _patched(situation: Situation, template: Obj) -> dict[str, list[str]]:
    plan = draft(situation)
    if plan is None or plan.hold:
        return {}
    notes = {}
    for name in plan.binding.spec.wanted_clusters():
        in_force, present = (
            [patch for patch in patches if patch.clusters.matches(situation.candidates[name].labels)]
            for patches in (plan.patches, situation.patches)
        )
        notes[name] = list(_pending(in_force, present))
        if in_force:
            with suppress(NavarchError):  # The copy's hold tells of that.
                apply_patches(unpatched(situation, template), in_force, notes[name].append)
    return notes


def _pending(in_force: Sequence[Patch], present: Sequence[Patch]) -> Iterator[str]:
    old, new = ({patch.source: patch.edition for patch in patches} for patches in (in_force, present))
    for source in sorted(old.keys() | new.keys()):
        if old.get(source) != new.get(source):
            what = (
                "it waits"
                if source not in old
                else "its edit waits"
                if source in new
                else "its removal waits"
            )
            yield f"{source} is ApplyLater, so {what} for {_LATER}"
