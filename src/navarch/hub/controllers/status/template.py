"""Writes a template's status: its copies' added up, or what BindingPolicies ask to have returned."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.delivery import Report
from navarch.api.kinds.bindings import CopyStatus
from navarch.hub.state.hub_state import HubState
from navarch.interpreters.interpreter import Interpreter
from navarch.interpreters.run import run_interpreter
from navarch.kube import ApiError, NotFoundError, Resource
from navarch.objects.clock import utc_now
from navarch.objects.identity import GroupKind, Key, Obj, labels_of
from navarch.planner.model.results import ExpectedState
from navarch.planner.status.singleton import Request, returned_status, status_request

_JOB = GroupKind("batch", "Job")


class TemplateStatusWriter:
    def __init__(self, state: HubState) -> None:
        self._state = state
        self._written: dict[Key, tuple[str, Obj]] = {}
        """The version that our last write gave a template, and what we sent. The server may store less."""
        state.templates.changed.connect(lambda key, _, new: new is None and self._written.pop(key, None))

    async def update(self, key: Key, expected: ExpectedState, copies: Sequence[CopyStatus]) -> bool:
        """Returns whether it wrote."""
        template, cache = self._state.templates.get(key), self._state.templates.cache(key.group_kind)
        if template is None or cache is None:
            return False
        if expected.template is None or _edition(expected.template) != _edition(template):
            return False  # The copies say nothing of an edit that is yet to be decided.
        request = status_request(key, expected.claim_schedules)
        try:
            if request or not marks.RETURN_LABELS.isdisjoint(labels_of(template)):
                return await self._return(cache.resource, template, expected, copies, request)
            if expected.aggregates and "status" in cache.resource.subresources:
                status = await self._aggregate(key, template, expected, copies)
                return status is not None and await self._write(cache.resource, template, status)
        except NotFoundError:
            pass
        return False

    async def _aggregate(
        self, key: Key, template: Obj, expected: ExpectedState, copies: Sequence[CopyStatus]
    ) -> Obj | None:
        interpreter, reports = (
            self._state.interpreters.get(key.group_kind),
            dict(self._state.dispatch.reports(key)),
        )
        whole = {name for each in expected.claim_schedules if each.claim.whole_status for name in each.shares}

        def aggregate() -> Obj | None:
            items = [
                _reflected(interpreter, template, c, reports) if c.cluster_name in whole else c
                for c in copies
            ]
            return interpreter.aggregate(template, items, per_cluster=expected.per_cluster, now=utc_now())

        return await run_interpreter(interpreter, aggregate)

    async def _return(
        self,
        resource: Resource,
        template: Obj,
        expected: ExpectedState,
        copies: Sequence[CopyStatus],
        request: Request | None,
    ) -> bool:
        """The labels come before the status and go after it, so that a crash leaves none unaccounted for."""
        key, generation = Key.of(template), template["metadata"].get("generation", 0)
        if request is None:
            try:
                await self._write(resource, template, {})
            except ApiError as error:
                if error.code != 422:  # Some status, such as a finished Job's, can never be taken back.
                    raise
            await self._label(resource, self._state.templates.get(key) or template, {})
            return True
        if await self._label(resource, template, request.labels):
            return True  # That change brings the template back here.
        if key.group_kind == _JOB and len(request.sources) > 1:  # The API server would refuse a plain merge.
            status = await self._aggregate(
                key, template, expected, [c for c in copies if c.cluster_name in request.sources]
            )
            return status is not None and await self._write(resource, template, status)
        reports = self._state.dispatch.reports(key)
        status = returned_status(template, request, expected, reports, generation)
        if status and "status" not in resource.subresources and status != template.get("status"):
            status = returned_status(
                template, request, expected, reports, generation + 1
            )  # The write raises it.
        return status is not None and await self._write(resource, template, status, exact=True)

    async def _label(self, resource: Resource, template: Obj, wanted: Mapping[str, str]) -> bool:
        key, labels = Key.of(template), labels_of(template)
        change = {
            each: wanted.get(each) for each in marks.RETURN_LABELS if labels.get(each) != wanted.get(each)
        }
        if change:
            patch = {
                "metadata": {"labels": change, "resourceVersion": template["metadata"]["resourceVersion"]}
            }
            self._announce(template, await self._state.client.patch(resource, key.name, key.namespace, patch))
        return bool(change)

    async def _write(self, resource: Resource, template: Obj, status: Obj, *, exact: bool = False) -> bool:
        key, present = Key.of(template), template.get("status") or {}
        exact = exact and bool(self._state.templates.definition(key.group_kind))
        if status == present or (not exact and _essence(status) == _essence(present)):
            return False
        if self._written.get(key) == (template["metadata"]["resourceVersion"], status):
            return False
        subresource = "status" if "status" in resource.subresources else ""
        cleared = {name: value for name, value in template.items() if name != "status"}
        request = self._state.client.replace(
            resource, cleared | {"status": status} if status else cleared, subresource
        )
        stored = await self._state.templates.own_writes.write(key, request)
        kept = stored.get("status") or {}
        if kept != status if exact else _essence(kept) != _essence(status):
            self._written[key] = stored["metadata"]["resourceVersion"], status
        if subresource:
            self._state.templates.absorb(stored)
        else:
            self._announce(template, stored)
        return True

    def _announce(self, old: Obj, written: Obj) -> None:
        """The cache keeps quiet about the hub's own writes, but these bear on decisions."""
        self._state.templates.changed(Key.of(old), old, self._state.templates.absorb(written))


def _reflected(
    interpreter: Interpreter, template: Obj, item: CopyStatus, reports: Mapping[str, Report]
) -> CopyStatus:
    """A BindingPolicy can have the member send a whole status, which is not the form that is added up."""
    if item.status is None:
        return item
    report, metadata = reports.get(item.cluster_name), template["metadata"]
    made_from = {marks.TEMPLATE_GENERATION: str(metadata.get("generation", 0))} if item.applied else {}
    generation = report.generation if report else item.status.get("observedGeneration")
    copy = template | {"metadata": metadata | {"generation": generation, "annotations": made_from}}
    return replace(item, status=interpreter.reflect(copy | {"status": item.status}))


def _edition(template: Obj) -> tuple[str, int | None]:
    return template["metadata"]["uid"], template["metadata"].get("generation")


def _essence(value: Any) -> Any:
    """Without the empty values that Go's types add and drop as they please."""
    if isinstance(value, dict):
        return {key: kept for key, each in value.items() if (kept := _essence(each))}
    return [_essence(each) for each in value] if isinstance(value, list) else value
