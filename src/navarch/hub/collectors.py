"""Checks StatusCollectors, and runs their queries."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from navarch.api import served
from navarch.api.kubestellar import Checked, QueryResult, StatusCollector
from navarch.dialects.cel import Evaluation
from navarch.dialects.queries import expressions, failed_query, form_errors, run_query
from navarch.hub.cel import Evaluator
from navarch.hub.store import Store
from navarch.kube import Client, Name, WorkQueue
from navarch.objects.identity import Obj

_MOST_OVERRUNS = 3
_STOPPED = (
    f"the query passed its cost limit {_MOST_OVERRUNS} times in a row, and is not run until it is edited"
)


class Collectors:
    def __init__(self, client: Client) -> None:
        self.store = Store(client, served.STATUS_COLLECTOR)
        self._evaluator = Evaluator()
        self._queue = WorkQueue[Name]("collectors", self._check, workers=1)
        self._overruns = Counter[Name]()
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
        name = "", collector.metadata.name
        if self._overruns[name] >= _MOST_OVERRUNS:
            return failed_query(collector, _STOPPED)
        if error := next(form_errors(collector.spec), ""):
            return failed_query(collector, error)
        texts = tuple(expressions(collector.spec).values())
        answer = await self._evaluator.evaluate(Evaluation(expressions=texts, obj=obj, rows=rows))
        self._overruns[name] = self._overruns[name] + 1 if answer.error else 0
        if self._overruns[name] >= _MOST_OVERRUNS:
            self._queue.add(name)
        if error := answer.error or next(iter(answer.invalid.values()), ""):
            return failed_query(collector, error)
        return run_query(collector, answer.values)

    def _changed(self, name: Name, old: StatusCollector | None, new: StatusCollector | None) -> None:
        if not (old and new and old.spec == new.spec):
            del self._overruns[name]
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
            _STOPPED if self._overruns[name] >= _MOST_OVERRUNS else "",
        )
        status = Checked(
            observed_generation=collector.metadata.generation, errors=tuple(filter(None, errors))
        )
        if status != collector.status:
            await self.store.save(replace(collector, status=status), "status")
