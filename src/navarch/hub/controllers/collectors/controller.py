"""Checks StatusCollectors, and runs their queries."""

import asyncio
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from navarch.api import served
from navarch.api.kinds.kubestellar import QueryResult, StatusCollector, ValidationStatus
from navarch.dialects.kubestellar.cel import MAX_REPLY_BYTES, Evaluation, EvaluationResult
from navarch.dialects.kubestellar.queries import expressions, failed_query, form_errors, run_query
from navarch.errors import NavarchError
from navarch.hub.cache.store import Store
from navarch.hub.controllers.base import Controller
from navarch.kube import Client, Name, WorkQueue
from navarch.objects.identity import Key, Obj

_TIMEOUT_SECONDS = 120
"""The worker enforces the time limit itself. This is for one that was stopped, or never started."""
_MAX_OVERRUNS = 3
_STOPPED = (
    f"the query passed its cost limit {_MAX_OVERRUNS} times in a row, "
    "and is not run on this object until the collector is edited"
)


class CollectorController(Controller):
    """Writes each StatusCollector's errors to its status, and stops one that keeps costing too much."""

    def __init__(self, client: Client) -> None:
        self.store = Store(client, served.STATUS_COLLECTOR)
        self._evaluator = Evaluator()
        self._queue = WorkQueue[Name]("collectors", self._check, workers=1)
        self.caches, self.queues = (self.store,), (self._queue,)
        self._overruns: dict[str, dict[Key, int]] = {}
        """For each collector, the objects on which its last runs cost too much, and how many did."""

    def subscribe(self) -> None:
        self.store.indexed.connect(self._changed)

    async def run(self) -> None:
        try:
            await self._queue.run()
        finally:
            await self._evaluator.close()

    def unusable(self, names: Iterable[str]) -> list[str]:
        """What is wrong with any of these collectors."""
        found = {name: self.store.get(("", name)) for name in sorted(set(names))}
        return [
            f"the StatusCollector {name} {'has errors' if collector else 'is missing'}"
            for name, collector in found.items()
            if collector is None or collector.status.errors
        ]

    async def query(self, collector: StatusCollector, obj: Obj, rows: dict[str, Obj]) -> QueryResult:
        key, overruns = Key.of(obj), self._overruns.setdefault(collector.metadata.name, {})
        if overruns.get(key, 0) >= _MAX_OVERRUNS:
            return failed_query(collector, _STOPPED)
        if error := next(form_errors(collector.spec), ""):
            return failed_query(collector, error)
        texts = tuple(expressions(collector.spec).values())
        answer = await self._evaluator.evaluate(Evaluation(expressions=texts, obj=obj, rows=rows))
        earlier = overruns.pop(key, 0)
        if answer.error:
            overruns[key] = earlier + 1
        if error := answer.error or next(iter(answer.invalid.values()), ""):
            return failed_query(collector, error)
        return run_query(collector, answer.values)

    def forget(self, key: Key) -> None:
        """Drops the counts of an object from which nothing is collected any more."""
        for overruns in self._overruns.values():
            overruns.pop(key, None)

    def _changed(self, name: Name, old: StatusCollector | None, new: StatusCollector | None) -> None:
        if not (old and new and old.spec == new.spec):
            self._overruns.pop(name[1], None)
        self._queue.add(name)

    async def _check(self, name: Name) -> None:
        if (collector := self.store.get(name)) is None:
            return
        places = expressions(collector.spec)
        answer = await self._evaluator.evaluate(Evaluation(expressions=tuple(places.values())))
        errors = (
            *form_errors(collector.spec),
            *(f"{place}: {answer.invalid[text]}" for place, text in places.items() if text in answer.invalid),
            answer.error,
        )
        status = ValidationStatus(
            observed_generation=collector.metadata.generation, errors=tuple(filter(None, errors))
        )
        await self.store.update_status(collector, status)


class Evaluator:
    """Sends the CEL worker one evaluation at a time. It starts when first needed, and again if it dies."""

    def __init__(self) -> None:
        self._process: Process | None = None
        self._lock = asyncio.Lock()

    async def evaluate(self, evaluation: Evaluation) -> EvaluationResult:
        async with self._lock:
            try:
                async with asyncio.timeout(_TIMEOUT_SECONDS):
                    reply = await self._ask(msgspec.json.encode(evaluation))
                    return msgspec.json.decode(reply, type=EvaluationResult)
            except (OSError, EOFError):
                await self.close()
                raise NavarchError("the process that evaluates CEL has ended or does not answer") from None

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _ask(self, request: bytes) -> bytes:
        if self._process is None or self._process.returncode is not None:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "navarch.dialects.kubestellar.cel.worker"),
                stdin=PIPE,
                stdout=PIPE,
                limit=2 * MAX_REPLY_BYTES,
                start_new_session=True,  # Ctrl-C is for the parent.
            )
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(request + b"\n")
        return await self._process.stdout.readuntil()
