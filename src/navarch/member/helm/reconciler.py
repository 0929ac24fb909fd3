"""Carries out the intents for HelmCharts on one member."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.delivery import Action, DriftMode, Drop, Handling, Intent, Report
from navarch.api.helm import ArchiveSource, HelmRelease
from navarch.interpreters.registry import Interpreters
from navarch.kube import Client, ConflictError, Informer, Name
from navarch.kube.resources import SECRETS
from navarch.member.copies import DROPPED_RECHECK_SECONDS
from navarch.member.helm import steps
from navarch.member.helm.claiming import ChartRequest, check_namespace, claim
from navarch.member.helm.commands import HelmCommands
from navarch.member.helm.disposal import Disposal
from navarch.member.helm.drops import AWAITS_BRAKE, DropGate, is_allowed
from navarch.member.helm.health import describe_failures, is_made_since, summarise
from navarch.member.helm.history import INPUTS, Phase, StoredRelease, StoredRevision
from navarch.member.helm.objects import ReleaseObjects
from navarch.member.helm.records import CHART, Record, Records, current_record, known_objects, release_of
from navarch.member.helm.removal import finish_removal, pass_on, pass_on_survivors
from navarch.member.helm.retained import still_retained
from navarch.member.helm.runs import HelmRun
from navarch.member.helm.slots import STARTING_SECONDS
from navarch.member.helm.steps import UNINSTALL, Step
from navarch.member.status.diagnoser import Diagnoser
from navarch.objects.identity import Key, Obj
from navarch.planner.model.options import opts_out

_DEFER_SECONDS, _POLL_SECONDS, _RETRY_SECONDS, _RECHECK_SECONDS = 0.25, 2.0, 3.0, 15.0


@dataclass
class HelmReconciler:
    """Decides anew each time from the member's records and Helm's history, so it may stop at any moment."""

    client: Client
    hub_id: str
    interpreters: Interpreters
    diagnoser: Diagnoser
    archives: ArchiveSource
    tasks: asyncio.TaskGroup
    wake: Callable[[Key, float], None]
    """Has a chart's intent looked at again after so many seconds."""
    permit: asyncio.Event | None
    _runs: dict[Key, HelmRun] = field(default_factory=dict)
    _refusals: dict[Key, str] = field(default_factory=dict)
    """Why a chart's last run could not start."""
    _dry_runs: dict[Key, tuple[str, tuple[Key, ...]]] = field(default_factory=dict)
    """The goal of a chart's last dry run, and the objects that it rendered."""
    _drops: dict[Key, Drop] = field(default_factory=dict)
    """What a chart's last run was stopped from taking out of the release."""
    _charts: dict[Key, set[str]] = field(default_factory=dict)
    """For each chart, the namespaces that it has or wants a release in."""
    _watches: list[tuple[Informer[str], asyncio.Task[None]]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._records = Records(self.client, self.hub_id)
        self.objects = ReleaseObjects(self.client, self.interpreters, self.diagnoser, self.tasks, self.wake)

    async def reconcile(
        self,
        intent: Intent,
        allow: Callable[[Obj | None], Awaitable[None]],
        check: Callable[[], None],
        *,
        from_checkpoint: bool,
    ) -> Report:
        """`allow` waits until a record may change, and `check` raises once the intent is withdrawn.

        An intent `from_checkpoint` may be out of date, so it only repairs objects.
        """
        request = ChartRequest.of(intent, allow, check)
        namespaces = self._charts.setdefault(intent.key, set())
        namespaces.update([request.wanted.spec.target_namespace] if request.wanted else ())
        await self._watch_storage()
        if report := await self._follow_run(request, from_checkpoint):
            return report
        records = await self._records.of(intent.key)
        namespaces.update(record.state.namespace for record in records)
        if intent.action is Action.RELEASE:
            return await self._stop_managing(request, records)
        if intent.action is Action.REMOVE:
            return await self._remove(request, records)
        if request.wanted is None or from_checkpoint:
            record = current_record(records)
            is_met = record is not None and record.digest == intent.digest and not record.state.attempt
            return await self._observe(request, record, repair=is_met and request.wanted is not None)
        return await self._apply(request, request.wanted, records)

    def forget(self, key: Key) -> None:
        if (run := self._runs.pop(key, None)) and run.task:
            run.task.cancel()
        for by_chart in (self._dry_runs, self._refusals, self._drops, self._charts):
            by_chart.pop(key, None)
        self.objects.forget(key)
        while self._watches and not self._charts:
            self._watches.pop()[1].cancel()

    async def stop_runs(self) -> None:
        for run in list(self._runs.values()):
            await run.stop()

    async def _watch_storage(self) -> None:
        """Watches the records and Helm's Secrets. A chart with no known namespace heeds all of its name."""

        def changed(secret: Name, *_: object) -> None:
            namespace, name = release_of(secret)
            for chart, namespaces in self._charts.items():
                if chart.name == name and (namespace in namespaces or not namespaces):
                    self.wake(chart, 0)

        for label in () if self._watches else (f"{CHART},{marks.HUB}={self.hub_id}", INPUTS):
            watch = Informer(self.client, SECRETS, lambda _: "", changed, labels=label)
            self._watches.append((watch, self.tasks.create_task(watch.run())))
        for watch, _ in list(self._watches):
            await watch.current()

    async def _follow_run(self, request: ChartRequest, from_checkpoint: bool) -> Report | None:
        """The report while Helm runs, or could not be started a moment ago."""
        key, action = request.key, request.intent.action
        if (run := self._runs.get(key)) is None or run.task is None:
            return None
        if not run.task.done() and run.yields_to(Action.HOLD if from_checkpoint else action, request.goal):
            await run.stop()
        if action is Action.APPLY and run.defers_status(request.goal):
            self.wake(key, _DEFER_SECONDS)
            return replace(run.report, action=action)
        if run.task.done():
            self._runs.pop(key, None)
            if run.succeeded and run.is_dry_run:
                self._dry_runs[key] = run.goal, run.dry_run_objects
            if not run.refusal:
                return None
            self._refusals[key] = run.refusal
            self.wake(key, _RETRY_SECONDS)
            return replace(run.report, action=action, error=run.refusal)
        self.wake(key, _POLL_SECONDS)
        if run.seconds > STARTING_SECONDS and run.wanted and not run.is_dry_run:
            seen = await self._observe(request, run.record, waits=steps.waits(run.step, run.wanted.spec))
            failures = (
                describe_failures(seen) if seen.status and Phase(seen.status["phase"]).is_pending else ""
            )
            run.is_stuck = bool(failures)
            waits = f"waiting for Helm to {run.verb} the release: {failures}" if failures else ""
            run.report = replace(seen, error=run.last_error or waits)
        if action in (Action.REMOVE, Action.RELEASE):
            return Report(key=key, action=action, error=run.report.error or "waiting for Helm to finish")
        return replace(run.report, action=action)

    async def _apply(self, request: ChartRequest, wanted: HelmRelease, records: list[Record]) -> Report:
        spec, intent = wanted.spec, request.intent
        release = StoredRelease(self.client, spec.target_namespace, request.key.name)
        history = await release.history()
        if not history:
            await check_namespace(self.client, spec)
        former = [record for record in records if record.state.namespace != release.namespace]
        record = next((record for record in records if record not in former), None)
        if record is None or not steps.is_ours(record.state, history):
            record = await claim(self._records, request, wanted, record, history)
        state, checksum = record.state, ""
        if history and history[-1].phase is Phase.DEPLOYED:
            checksum = (
                await self.objects.load(request.key, release, history[-1], state.secret_values)
            ).checksum
        inputs, now = steps.inputs_of(spec), time.time()
        step = steps.next_step(state, history, inputs, intent.handling, now, checksum=checksum)
        if step is Step.RECOVER:
            await request.allow(record.live)
            await release.mark_failed(history[-1])
            return await self._apply(request, wanted, await self._records.of(request.key))
        if step is Step.WAIT:
            self.wake(request.key, _POLL_SECONDS)
            waits = f"waiting for another Helm, which has left the release {history[-1].phase}"
            return replace(await self._observe(request, record), error=waits)
        for old in (old for old in former if not old.state.removed):
            report = await self._leave_namespace(request, old, record, step)
            return report or await self._apply(request, wanted, await self._records.of(request.key))
        drop = self._drops.pop(request.key, None)
        if step in (Step.INSTALL, Step.UPGRADE):
            if drop and drop.digest == intent.digest and not is_allowed(intent, drop):
                self._drops[request.key] = drop
                return await self._await_brake(request, record, drop)
            return await self._start(request, step, record, seen=record if history else None)
        if record.state.attempt or (record.digest, record.state.adopted) != (intent.digest, False):
            record = await self._settle(request, wanted, record, history, step)
        report = await self._observe(request, record, repair=True, former=former)
        if step is Step.TOLERATE and intent.handling.drift is DriftMode.REPORT:
            return replace(report, drift=(f"revision {history[-1].number} of the release", *report.drift))
        return report

    async def _leave_namespace(
        self, request: ChartRequest, old: Record, new: Record, step: Step
    ) -> Report | None:
        """Uninstalls the release of an earlier targetNamespace, once the new one is known to render.

        The old goes first, since the two would claim the same cluster-scoped objects.
        """
        disposal = self._disposal(request, old)
        history = await disposal.release.history()
        goal, rendered = self._dry_runs.get(request.key, ("", ()))
        if history and steps.is_ours(old.state, history):
            if step is Step.INSTALL and goal != request.goal:
                return await self._start(request, step, new, seen=old, former=disposal.release)
            drop = await DropGate(disposal, old.state, request.intent, self._drops).of_uninstall()
            if not is_allowed(request.intent, drop):
                return await self._await_brake(request, old, drop)
            if not (request.intent.may_drop and request.intent.may_drop.keep):
                return await self._start(request, Step.UNINSTALL, old, seen=old)
        await request.allow(old.live)
        if not history:
            await pass_on_survivors(self._records, old, new, disposal)
        elif goal == request.goal and steps.is_ours(old.state, history):  # It is kept, beside the new one.
            await pass_on(self._records, rendered, disposal.release, new)
        await finish_removal(self._records, old, disposal, history, wait=True)
        return None

    async def _await_brake(self, request: ChartRequest, record: Record, drop: Drop) -> Report:
        return replace(await self._observe(request, record, repair=True), error=AWAITS_BRAKE, drop=drop)

    async def _settle(
        self,
        request: ChartRequest,
        wanted: HelmRelease,
        record: Record,
        history: list[StoredRevision],
        step: Step,
    ) -> Record:
        """Records that the intent is met, after deleting what the release no longer contains."""
        await request.allow(record.live)
        self._refusals.pop(request.key, None)
        spec, disposal = wanted.spec, self._disposal(request, record)
        state = replace(record.state, attempt=None, wait=spec.wait, timeout_seconds=spec.timeout_seconds)
        if step is Step.NOTHING:
            *earlier, last = history
            current = (await self.objects.load(request.key, disposal.release, last, state.secret_values)).keys
            known = await known_objects(disposal.release, state, earlier)
            left = await disposal.sweep(known, current, wait=False)
            state = replace(
                state,
                inputs=last.inputs,
                adopted=False,
                removed=False,
                secret_values=spec.secret_values,
                spec=replace(spec, values={}),
                objects=tuple(sorted({*current, *left.objects})),
                retained=tuple(sorted(left.data)),
            )
        return await self._records.save(record, state, wanted.metadata, request.intent.digest)

    async def _stop_managing(self, request: ChartRequest, records: list[Record]) -> Report:
        for record in records:
            await request.allow(record.live)
            release = self._stored(record)
            for last in (await release.history())[-1:]:
                if last.phase.is_pending and last.inputs:  # Nobody would end it.
                    await release.mark_failed(last)
            await self._records.release(record, request.intent)
        self.objects.forget(request.key)
        return Report(key=request.key, action=Action.RELEASE)

    async def _remove(self, request: ChartRequest, records: list[Record]) -> Report:
        handling, claims = request.intent.handling, list[str]()
        self.objects.forget(request.key)
        for record in records:
            disposal = self._disposal(request, record)
            history = await disposal.release.history()
            if history and steps.is_ours(record.state, history) and not record.state.removed:
                report = await self._start(request, Step.UNINSTALL, record, seen=None)
                return replace(report, error=report.error or "waiting for Helm to finish")
            await request.allow(record.live)
            wait = record.state.wait or handling.foreground
            claims += await finish_removal(self._records, record, disposal, history, wait=wait)
        if claims:
            self.wake(request.key, _RECHECK_SECONDS)
        kept = tuple(sorted(claims)) if handling.keep_data else None
        return Report(key=request.key, action=Action.REMOVE, claims=kept)

    async def _start(
        self,
        request: ChartRequest,
        step: Step,
        record: Record,
        *,
        seen: Record | None,
        former: StoredRelease | None = None,
    ) -> Report:
        """Starts Helm on the record's release, unless its last failure is too recent."""
        key, attempt = request.key, record.state.attempt
        wanted, goal = (None, UNINSTALL) if step is Step.UNINSTALL else (request.wanted, request.goal)
        wait = steps.seconds_to_wait(attempt, goal, time.time())
        report = await self._observe(request, seen, repair=bool(wait) and step is not Step.UNINSTALL)
        error = attempt.error if attempt and attempt.goal == goal else ""
        error = "; ".join(filter(None, (error, describe_failures(report)))) if error else ""
        report = replace(report, error=self._refusals.pop(key, error))
        if wait:
            self.wake(key, wait)
            return report
        timeout = wanted.spec.timeout_seconds if wanted else record.state.timeout_seconds
        disposal = self._disposal(request, record)
        run = self._runs[key] = HelmRun(
            step=step,
            goal=goal,
            intent_goal=request.goal,
            record=record,
            records=self._records,
            commands=HelmCommands(
                disposal=disposal,
                admit=DropGate(disposal, record.state, request.intent, self._drops).admit,
                timeout_seconds=timeout,
                checksum=record.state.checksum,
                permit=self.permit,
            ),
            archives=self.archives,
            allow=partial(request.allow, record.live),
            report=report,
            wanted=wanted,
            adopt=request.intent.handling.adopt,
            former=former,
            last_error=error,
        )
        run.task = self.tasks.create_task(run.run())
        run.task.add_done_callback(lambda _: self.wake(key, 0))
        self.wake(key, _POLL_SECONDS)
        return report

    async def _observe(
        self,
        request: ChartRequest,
        record: Record | None,
        *,
        repair: bool = False,
        waits: bool = True,
        former: Sequence[Record] = (),
    ) -> Report:
        """The report on a record's release. Only a deployed revision is whole, and so repaired.

        The `former` records are those of earlier namespaces, whose data is listed too.
        """
        key, intent = request.key, request.intent
        report = Report(key=key, action=intent.action)
        history = await self._stored(record).history() if record else []
        if record is None or not history or not steps.is_ours(record.state, history):
            self.objects.forget(key)
            return report
        release, last, state = self._stored(record), history[-1], record.state

        async def confirm() -> None:
            if (await release.history())[-1:] != [last]:
                raise ConflictError(409, {"message": "the release has changed"})
            request.check()

        contents = await self.objects.load(key, release, last, state.secret_values)
        is_intact = last.phase is Phase.DEPLOYED and contents.checksum == state.checksum
        handling = intent.handling if repair and is_intact else None
        findings = await self.objects.examine(contents, handling, confirm)
        if not all(finding.is_watched for finding in findings):
            self.wake(key, _RETRY_SECONDS)
        elif any(finding.dropped for finding in findings):
            self.wake(key, DROPPED_RECHECK_SECONDS)
        status: Obj = {"namespace": release.namespace, "version": contents.chart_version}
        states = state, *(old.state for old in former)
        if retained := await still_retained(self.client, states, release.namespace):
            status["retained"] = retained
            self.wake(key, _RECHECK_SECONDS)  # No watch shows their deletion.
        created = intent.handling.adopt and not state.adopted
        created = created and is_made_since(findings, record.live["metadata"]["creationTimestamp"])
        report = replace(report, digest=record.digest, status=status, created=created)
        return summarise(report, last, findings, contents.mask, waits=waits)

    def _stored(self, record: Record) -> StoredRelease:
        return StoredRelease(self.client, record.state.namespace, record.chart.name)

    def _disposal(self, request: ChartRequest, record: Record) -> Disposal:
        """A removal says what becomes of data. Anything else keeps it, unless the HelmChart opts out."""
        handling = request.intent.handling
        if request.wanted:
            handling = Handling(keep_data=not opts_out(request.wanted.metadata.annotations))
        return Disposal(
            self._stored(record), self.hub_id, handling.keep_data, handling.delete_claims, handling.foreground
        )
