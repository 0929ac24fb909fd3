"""Keeps one CombinedStatus for each template and each BindingPolicy that names collectors for it."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from navarch.api import marks, served
from navarch.api.fields import LABEL_VALUE
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.kubestellar import CombinedStatus
from navarch.api.model import Metadata, OwnerReference
from navarch.dialects.claims import Claim
from navarch.dialects.kubestellar.queries import expressions
from navarch.dialects.kubestellar.timestamps import RETURNED_AT, dated_rows
from navarch.hub.cache.store import Store
from navarch.hub.controllers.binding.controller import BindingController
from navarch.hub.controllers.binding.inputs import claims_on
from navarch.hub.controllers.collectors.controller import CollectorController
from navarch.hub.controllers.status.claims import claim_status
from navarch.hub.state.hub_state import HubState
from navarch.hub.state.pacing import pause_for
from navarch.kube import Name, WorkQueue
from navarch.kube.resources import NAMESPACES
from navarch.objects.clock import utc_now
from navarch.objects.identity import NAMESPACE, SECRET, GroupKind, Key, Obj
from navarch.planner.status.policy import ClaimStatus

_GATHER = 0.3


class CombinedStatusController:
    def __init__(
        self, state: HubState, binding_controller: BindingController, collectors: CollectorController
    ) -> None:
        self.store = Store(state.client, served.COMBINED_STATUS)
        self.queue = WorkQueue[Key]("combined status", self._update, workers=4)
        self._state, self._collectors = state, collectors
        self._written: dict[Key, set[Name]] = {}
        self.store.indexed.connect(self._index)
        binding_controller.decided.connect(self._refresh)
        state.dispatch.reported.connect(self._refresh)
        state.templates.changed.connect(lambda key, *_: self._refresh(key))
        state.bindings.store.indexed.connect(self._binding_changed)
        collectors.store.changed.connect(lambda *_: self._refresh(*state.expected_states))

    def _refresh(self, *keys: Key) -> None:
        for key in keys:
            expected = self._state.expected_states.get(key)
            if key in self._written or (
                expected and any(each.claim.collectors for each in expected.claim_schedules)
            ):
                self.queue.add_after(key, _GATHER + pause_for(len(expected.targets) if expected else 0))

    def _binding_changed(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if old and new is None:
            self._refresh(old.spec.resource.key)

    def _index(self, name: Name, old: CombinedStatus | None, new: CombinedStatus | None) -> None:
        for key in _subject(old):
            self._written[key].discard(name)
            if not self._written[key]:
                del self._written[key]
            self._refresh(key)
        for key in _subject(new):
            self._written.setdefault(key, set()).add(name)
            self._refresh(key)

    async def _update(self, key: Key) -> None:
        state, wanted = self._state, set()
        template, cache = state.templates.get(key), state.templates.cache(key.group_kind)
        if cache is not None and not cache.synced.is_set():
            return  # The template is decided again once its kind has loaded.
        for claim in claims_on(state, key, template) if template else ():
            if claim.collectors and template and cache is not None:
                metadata = _metadata(template, cache.resource.plural, claim)
                wanted.add((metadata.namespace, metadata.name))
                if (found := claim_status(state, key, claim)).claim_schedule:
                    await self._write(metadata, template, claim, found)
        for name in self._written.get(key, set()) - wanted:
            if stale := self.store.get(name):
                await self.store.delete(name, uid=stale.metadata.uid)
        if not wanted:
            self._collectors.forget(key)

    async def _write(self, metadata: Metadata, template: Obj, claim: Claim, found: ClaimStatus) -> None:
        collectors = [each for name in claim.collectors if (each := self._collectors.store.get(("", name)))]
        name = metadata.namespace, metadata.name
        record = self.store[name].metadata.annotations.get(RETURNED_AT, "") if name in self.store else ""
        statuses = {c: copy.status or {} for c, copy in found.copies.items() if copy.applied or copy.digest}
        rows, record = dated_rows(statuses, record, utc_now())
        results = tuple([await self._collectors.query(each, _visible(template), rows) for each in collectors])
        stored = self.store.get(name)
        wanted = stored or CombinedStatus(metadata=metadata)
        annotations = {key: value for key, value in wanted.metadata.annotations.items() if key != RETURNED_AT}
        # The record changes with every status, so it is written only for a query that can read it.
        if any("propagation" in text for each in collectors for text in expressions(each.spec).values()):
            annotations[RETURNED_AT] = record
        wanted = replace(wanted, metadata=replace(wanted.metadata, annotations=annotations), results=results)
        if stored is None:
            await self._make_room(metadata.namespace)
        if wanted != stored:
            await self.store.save(wanted)

    async def _make_room(self, namespace: str) -> None:
        if namespace == marks.REPORT_NAMESPACE and not self._state.templates.get(
            Key(*NAMESPACE, "", namespace)
        ):
            manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}
            await self._state.client.apply(NAMESPACES, manifest)


def _metadata(template: Obj, plural: str, claim: Claim) -> Metadata:
    key, uid = Key.of(template), template["metadata"]["uid"]
    labels = {
        "api-group": key.group,
        "resource": plural,
        "namespace": key.namespace,
        "name": key.name,
        "binding-policy": claim.author.source.partition("/")[2],
    }
    return Metadata(
        name=f"{uid}.{claim.author.uid}",
        namespace=key.namespace or marks.REPORT_NAMESPACE,
        labels={
            marks.COMBINED_PREFIX + k: value for k, value in labels.items() if re.match(LABEL_VALUE, value)
        },
        annotations={marks.FORMAT: marks.FORMAT_VERSION},
        owner_references=(
            OwnerReference(api_version=template["apiVersion"], kind=key.kind, name=key.name, uid=uid),
        ),
    )


def _subject(status: CombinedStatus | None) -> Iterator[Key]:
    """The template that owns it. One with no owner is not the hub's."""
    if status:
        namespace = status.metadata.namespace
        for owner in status.metadata.owner_references[:1]:
            kind = GroupKind.of(owner.api_version, owner.kind)
            yield Key(*kind, "" if namespace == marks.REPORT_NAMESPACE else namespace, owner.name)


def _visible(template: Obj) -> Obj:
    """A CombinedStatus has more readers than a Secret."""
    if Key.of(template).group_kind != SECRET:
        return template
    return template | {"data": {}, "metadata": template["metadata"] | {"annotations": {}}}
