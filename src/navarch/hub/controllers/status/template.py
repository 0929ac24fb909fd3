"""Writes a template's status: its copies' added up, or what BindingPolicies ask to have returned."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.delivery import Report
from navarch.api.helm import HELM_CHART
from navarch.api.kinds.copies import CopyStatus
from navarch.api.kinds.envelopes import envelope_of
from navarch.hub.cache.templates import Templates
from navarch.hub.state.dispatcher import Dispatcher
from navarch.interpreters.interpreter import Interpreter, run_interpreter
from navarch.interpreters.registry import Interpreters
from navarch.kube import ApiError, NotFoundError
from navarch.objects.clock import utc_now
from navarch.objects.identity import GroupKind, Key, Obj, labels_of
from navarch.planner.model.results import ExpectedState
from navarch.planner.status.singleton import StatusRequest, returned_status, status_request

_JOB = GroupKind("batch", "Job")


class TemplateStatusWriter:
    """Writes a template's status only when the API server would store something else than it has."""

    def __init__(self, templates: Templates, interpreters: Interpreters, dispatch: Dispatcher) -> None:
        self._templates, self._interpreters, self._dispatch = templates, interpreters, dispatch
        self._written: dict[Key, tuple[str, Obj]] = {}
        """The version that our last write gave a template, and what we sent. The server may store less."""

    def forget(self, key: Key) -> None:
        self._written.pop(key, None)

    async def update(self, key: Key, expected: ExpectedState, copies: Sequence[CopyStatus]) -> bool:
        """Returns whether it wrote."""
        if (template := self._templates.get(key)) is None or key.group_kind == HELM_CHART:
            return False  # A chart's status has controllers of its own.
        if expected.template is None or _edition(expected.template) != _edition(template):
            return False  # The copies say nothing of an edit that is yet to be decided.
        request = status_request(key, expected.claim_schedules)
        try:
            if request or not marks.RETURN_LABELS.isdisjoint(labels_of(template)):
                return await self._write_returned_status(template, expected, copies, request)
            if expected.aggregates and self._templates.has_status(template):
                status = await self._aggregate(key, template, expected, copies)
                return status is not None and await self._write(template, status)
        except NotFoundError:
            pass
        return False

    async def _aggregate(
        self, key: Key, template: Obj, expected: ExpectedState, copies: Sequence[CopyStatus]
    ) -> Obj | None:
        interpreter, reports = self._interpreters.get(key.group_kind), dict(self._dispatch.reports(key))
        schedules = (schedule for schedule in expected.claim_schedules if schedule.claim.whole_status)
        whole = {name for schedule in schedules for name in schedule.shares}

        def aggregate() -> Obj | None:
            items = [
                _reflected(interpreter, template, c, reports) if c.cluster_name in whole else c
                for c in copies
            ]
            return interpreter.aggregate(template, items, per_cluster=expected.per_cluster, now=utc_now())

        return await run_interpreter(interpreter, aggregate)

    async def _write_returned_status(
        self,
        template: Obj,
        expected: ExpectedState,
        copies: Sequence[CopyStatus],
        request: StatusRequest | None,
    ) -> bool:
        """Returns copies' status to the template, or takes it back when no policy asks any more.

        The labels come before the status and go after it, so that a crash leaves none unaccounted for.
        """
        key, generation = Key.of(template), template["metadata"].get("generation", 0)
        if request is None:
            try:
                await self._write(template, {})
            except ApiError as error:
                if error.code != 422:  # Some status, such as a finished Job's, can never be taken back.
                    raise
            await self._label(self._templates.get(key) or template, {})
            return True
        if await self._label(template, request.labels):
            return True  # That change brings the template back here.
        if key.group_kind == _JOB and len(request.sources) > 1:  # The API server would refuse a plain merge.
            sources = [copy for copy in copies if copy.cluster_name in request.sources]
            status = await self._aggregate(key, template, expected, sources)
            return status is not None and await self._write(template, status)
        reports = self._dispatch.reports(key)
        status = returned_status(template, request, expected, reports, generation)
        if status and not self._templates.has_status(template) and status != template.get("status"):
            # The write itself raises the generation.
            status = returned_status(template, request, expected, reports, generation + 1)
        return status is not None and await self._write(template, status, exact=True)

    async def _label(self, template: Obj, wanted: Mapping[str, str]) -> bool:
        labels, version = labels_of(template), template["metadata"]["resourceVersion"]
        change = {k: wanted.get(k) for k in marks.RETURN_LABELS if labels.get(k) != wanted.get(k)}
        if change:
            patch = {"metadata": {"labels": change, "resourceVersion": version}}
            await self._templates.patch(template, patch, announce=True)  # It bears on decisions.
        return bool(change)

    async def _write(self, template: Obj, status: Obj, *, exact: bool = False) -> bool:
        key, present = Key.of(template), template.get("status") or {}
        exact = exact and bool(envelope_of(template) or self._templates.crd_name(key.group_kind))
        if status == present or (not exact and _without_empty(status) == _without_empty(present)):
            return False
        if self._written.get(key) == (template["metadata"]["resourceVersion"], status):
            return False
        try:
            stored = await self._templates.set_status(template, status)
        except ApiError as error:
            if key.group_kind != _JOB or error.code != 422 or (other := with_other_ending(status)) == status:
                raise
            stored = await self._templates.set_status(template, other)
        kept = stored.get("status") or {}
        if kept != status if exact else _without_empty(kept) != _without_empty(status):
            self._written[key] = stored["metadata"]["resourceVersion"], status
        return True


def _reflected(
    interpreter: Interpreter, template: Obj, item: CopyStatus, reports: Mapping[str, Report]
) -> CopyStatus:
    """Reduces a whole status, which a BindingPolicy can ask for, to the form that is added up."""
    if item.status is None:
        return item
    report, metadata = reports.get(item.cluster_name), template["metadata"]
    made_from = {marks.TEMPLATE_GENERATION: str(metadata.get("generation", 0))} if item.applied else {}
    generation = report.generation if report else item.status.get("observedGeneration")
    copy = template | {"metadata": metadata | {"generation": generation, "annotations": made_from}}
    return replace(item, status=interpreter.reflect(copy | {"status": item.status}))


def with_other_ending(job_status: Obj) -> Obj:
    """A finished Job's status as another version of Kubernetes wants it.

    1.30 refuses SuccessCriteriaMet without a successPolicy. From 1.32, a Job must have that or FailureTarget
    before it ends, which one that is returned from an older member lacks.
    """
    conditions = job_status.get("conditions", [])
    by_type = {found["type"]: found for found in conditions}
    if "SuccessCriteriaMet" in by_type:
        kept = [found for found in conditions if found["type"] != "SuccessCriteriaMet"]
        return job_status | {"conditions": kept}
    for end, interim in (("Complete", "SuccessCriteriaMet"), ("Failed", "FailureTarget")):
        if end in by_type and interim not in by_type:
            return job_status | {"conditions": [by_type[end] | {"type": interim}, *conditions]}
    return job_status


def _edition(template: Obj) -> object:
    """What tells edits apart. Late marks can give the same generation as an edit, so they count too."""
    metadata = template["metadata"]
    return metadata["uid"], metadata.get("generation"), marks.CLAIM_LABELS.isdisjoint(labels_of(template))


def _without_empty(value: Any) -> Any:
    """The value without the empty values that Go's types add and drop as they please."""
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := _without_empty(item))}
    return list(map(_without_empty, value)) if isinstance(value, list) else value
