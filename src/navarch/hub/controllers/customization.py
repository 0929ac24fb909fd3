"""Says on each ResourceInterpreterCustomization whether its scripts work."""

import asyncio
import contextlib

from msgspec.structs import replace

from navarch.api.conditions import CUSTOMIZATION_READY, condition, set_transition_times
from navarch.api.delivery import Report
from navarch.api.kinds.customizations import Customization, CustomizationStatus
from navarch.hub.cache.store import Store
from navarch.hub.controllers.base import Controller
from navarch.hub.state.dispatcher import Dispatcher
from navarch.interpreters.custom.scripts import failed_customization
from navarch.interpreters.registry import Interpreters
from navarch.kube import KubeError, Name
from navarch.objects.clock import utc_now
from navarch.objects.identity import Key

_POLL_SECONDS = 1.0


class CustomizationController(Controller):
    """Keeps the condition Ready, from the errors that scripts have had in the hub and in agents."""

    def __init__(self, store: Store[Customization], interpreters: Interpreters, dispatch: Dispatcher) -> None:
        self._store, self._interpreters, self._dispatch = store, interpreters, dispatch
        self._edited = asyncio.Event()
        self._failing: set[Key] = set()

    def subscribe(self) -> None:
        self._store.indexed.connect(self._changed)
        self._dispatch.received.connect(self._note_report)

    async def run(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS if self._store else None):
                    await self._edited.wait()
            if self._edited.is_set():
                self._edited.clear()
                await asyncio.to_thread(self._interpreters.check)
            for customization in list(self._store.values()):
                if not self._edited.is_set():
                    with contextlib.suppress(KubeError):  # The next round tries again.
                        await self._update_status(customization)

    def _changed(self, _: Name, old: Customization | None, new: Customization | None) -> None:
        if not (old and new and old.spec == new.spec):
            self._edited.set()

    def _note_report(self, _: str, report: Report) -> None:
        if any(error and failed_customization(error) for error in (report.status_error, report.error)):
            self._failing.add(report.key)

    def _reported_errors(self, key: Key) -> dict[str, str]:
        """By customization. An agent runs some scripts itself, and only its reports tell how that went."""
        reports = reversed(list(self._dispatch.reports(key).values()))
        errors = (error for report in reports for error in (report.status_error, report.error))
        return {name: error for error in errors if (name := failed_customization(error))}

    def _problem(self, name: str) -> str:
        self._failing = set(filter(self._reported_errors, self._failing))
        reported = (self._reported_errors(key).get(name) for key in sorted(self._failing))
        return self._interpreters.problems().get(name) or next(filter(None, reported), "")

    async def _update_status(self, customization: Customization) -> None:
        problem = self._problem(customization.metadata.name)
        reason = "ScriptFailed" if problem else "ScriptsLoaded"
        ready = condition(CUSTOMIZATION_READY, not problem, reason, problem)
        ready = replace(ready, observed_generation=customization.metadata.generation)
        conditions = set_transition_times([ready], customization.status.conditions, utc_now())
        await self._store.update_status(customization, CustomizationStatus(conditions=conditions))
