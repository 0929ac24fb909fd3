"""Saves the ConfigMaps and Secrets that stored revisions refer to, so that a rollback can bring them back.

They are saved ahead, since a release may prune them while the hub is down.
"""

from dataclasses import replace
from http import HTTPStatus

from msgspec import structs

from navarch.api.kinds.bindings import Binding, ObjectReference
from navarch.hub.state.revisions import SAVED, Revisions, saved_reference
from navarch.kube import ApiError
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.revisions import Revision, declared_manifest, for_storage
from navarch.planner.placement import dependencies


async def with_saved_template(revisions: Revisions, inputs: Inputs) -> Inputs:
    """The inputs with the saved template, if the real one is deleted and some cluster needs it."""
    key, users = inputs.key, inputs.dependents
    if not inputs.is_deleted or inputs.is_parent_terminating or not dependencies.is_in_a_revision(key, users):
        return inputs
    saved = await _read(revisions, saved_reference(key))
    if saved is None or not dependencies.pinning(key, users, allowed := frozenset(saved.clusters)):
        return inputs
    return replace(
        inputs,
        template=saved.manifests["v1"],
        versions=["v1"],
        pruned=allowed,
        overrides=saved.overrides,
        patches=saved.patches,
        rollout_policies=(),
    )


async def update_saved_template(revisions: Revisions, inputs: Inputs, binding: Binding | None) -> None:
    """Saves the template while a revision refers to it, and deletes what was saved once none does."""
    key, template = inputs.key, inputs.template
    if not dependencies.is_config(key):
        return
    reference = saved_reference(key)
    is_preserved = binding is not None and binding.spec.preserve_resources_on_deletion
    if is_preserved or not dependencies.is_in_a_revision(key, inputs.dependents):
        await revisions.discard(reference)
        return
    old = await _read(revisions, reference)
    if template is None or binding is None or inputs.is_deleted:
        return
    manifest = declared_manifest(template, inputs.interpreter, ())
    manifest["metadata"]["uid"] = template["metadata"]["uid"]
    new = Revision(
        manifests={"v1": manifest}, overrides=tuple(inputs.overrides), patches=tuple(inputs.patches)
    )
    clusters = tuple(sorted(binding.spec.wanted_clusters().union(old.clusters if old else ())))
    new = structs.replace(for_storage(new, inputs.interpreter), clusters=clusters)
    if old is None or (old.fingerprint, old.clusters) != (new.fingerprint, new.clusters):
        await revisions.save(reference, {SAVED: new})


async def _read(revisions: Revisions, reference: ObjectReference) -> Revision | None:
    try:
        return await revisions.get(reference, SAVED)
    except ApiError as error:
        if error.code != HTTPStatus.FORBIDDEN:  # Someone who runs `navarch plan` may not read it.
            raise
        return None
