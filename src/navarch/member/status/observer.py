"""Builds the report on a copy from the copy itself."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.delivery import Intent, Report
from navarch.errors import PendingError
from navarch.interpreters.interpreter import RETRY_SECONDS, Interpreter, InterpreterError, run_interpreter
from navarch.interpreters.registry import Interpreters
from navarch.interpreters.volumes import is_stateful_set
from navarch.kube import KubeError
from navarch.member.status.diagnoser import Diagnoser
from navarch.objects.built_in import is_built_in
from navarch.objects.identity import Key, Obj, annotations_of


class Observer:
    """Reports a copy's digest, status and health, and why it does not work."""

    def __init__(
        self,
        interpreters: Interpreters,
        diagnoser: Diagnoser,
        sync_after: Callable[[Key, float], None],
        *,
        asks_webhooks: bool = True,
    ) -> None:
        self._interpreter_of = interpreters.get if asks_webhooks else interpreters.without_webhooks
        self._diagnoser, self._sync_after = diagnoser, sync_after

    async def observe(self, intent: Intent, live: Obj | None) -> Report:
        report = Report(key=intent.key, action=intent.action)
        if live is None:
            self._diagnoser.forget(intent.key)
            return report
        digest = annotations_of(live).get(marks.DIGEST, "")
        report = replace(
            report,
            digest=digest,
            lacks_digest=not digest,
            created=intent.handling.adopt and marks.ADOPTED not in annotations_of(live),
            can_keep_claims=is_stateful_set(intent.key),
        )
        interpreter = self._interpreter_of(intent.key.group_kind)
        # Neither needs a script or a webhook, and a copy that is not known to have finished would run again.
        report = replace(report, wanted=interpreter.wanted(live), finished=interpreter.finished(live))
        try:
            report = await run_interpreter(interpreter, partial(_with_status, report, interpreter, live))
        except InterpreterError as error:
            self._sync_after(intent.key, RETRY_SECONDS)
            return replace(report, status_error=str(error))
        symptoms = interpreter.symptoms(live, report.health)
        progressing, causes = await self._diagnoser.diagnose(intent.key, live, report.health, symptoms)
        report = replace(report, progressing=progressing, causes=causes)
        if _may_be_blocked(report, interpreter):
            try:
                report = replace(report, blockage=await self._diagnoser.blockage(intent.key, live, causes))
            except (KubeError, PendingError):
                self._sync_after(intent.key, RETRY_SECONDS)
        if intent.handling.whole_status:
            status = live["status"] if isinstance(live.get("status"), dict) else None
            return replace(report, status=status, generation=live["metadata"].get("generation", 0))
        return report


def _may_be_blocked(report: Report, interpreter: Interpreter) -> bool:
    if is_built_in(report.key.group):
        return bool(report.causes and interpreter.replica_field)
    return bool(report.causes) or report.health != "Healthy"


def _with_status(report: Report, interpreter: Interpreter, live: Obj) -> Report:
    return replace(report, status=interpreter.reflect(live), health=interpreter.health(live))
