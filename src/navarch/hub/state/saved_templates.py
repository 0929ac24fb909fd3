"""Saves the ConfigMaps and Secrets that stored revisions refer to, so that a rollback can bring them back.

They are saved ahead, since a release may prune them while the hub is down.
"""

from dataclasses import replace
from http import HTTPStatus

from msgspec import structs

from navarch.api.kinds.bindings import Binding, ObjectReference
from navarch.hub.state.revisions import SAVED, Revisions, saved_reference
from navarch.kube import ApiError
from navarch.planner.model.inputs import Situation
from navarch.planner.model.revisions import Revision, declared_manifest, for_storage
from navarch.planner.placement import dependencies


class SavedTemplates:
    def __init__(self, revisions: Revisions) -> None:
        self._revisions = revisions

    async def in_place_of_deleted(self, situation: Situation) -> Situation:
        """The situation with the saved template, if the real one is deleted and some cluster needs it."""
        key, users = situation.key, situation.dependents
        if not situation.is_deleted or situation.doomed or not dependencies.is_in_a_revision(key, users):
            return situation
        saved = await self._read(saved_reference(key))
        if saved is None or not dependencies.pinning(key, users, allowed := frozenset(saved.clusters)):
            return situation
        return replace(
            situation,
            template=saved.manifests["v1"],
            versions=["v1"],
            pruned=allowed,
            overrides=saved.overrides,
            patches=saved.patches,
            rollout_policies=(),
        )

    async def update(self, situation: Situation, binding: Binding | None) -> None:
        """Saves the template while a revision refers to it, and deletes what was saved once none does."""
        key, template = situation.key, situation.template
        if not dependencies.is_config(key):
            return
        reference = saved_reference(key)
        is_preserved = binding is not None and binding.spec.preserve_resources_on_deletion
        if is_preserved or not dependencies.is_in_a_revision(key, situation.dependents):
            await self._revisions.discard(reference)
            return
        old = await self._read(reference)
        if template is None or binding is None or situation.is_deleted:
            return
        manifest = declared_manifest(template, situation.interpreter, ())
        manifest["metadata"]["uid"] = template["metadata"]["uid"]
        new = Revision(
            manifests={"v1": manifest}, overrides=tuple(situation.overrides), patches=tuple(situation.patches)
        )
        clusters = tuple(sorted(binding.spec.wanted_clusters().union(old.clusters if old else ())))
        new = structs.replace(for_storage(new, situation.interpreter), clusters=clusters)
        if old is None or (old.fingerprint, old.clusters) != (new.fingerprint, new.clusters):
            await self._revisions.save(reference, {SAVED: new})

    async def _read(self, reference: ObjectReference) -> Revision | None:
        try:
            return await self._revisions.get(reference, SAVED)
        except ApiError as error:
            if error.code != HTTPStatus.FORBIDDEN:  # Someone who runs `navarch plan` may not read it.
                raise
            return None
