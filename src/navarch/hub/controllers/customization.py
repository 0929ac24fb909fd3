"""Puts ResourceInterpreterCustomizations into effect, and says on each whether its scripts work."""

import asyncio
import contextlib

from msgspec.structs import replace

from navarch.api import served
from navarch.api.conditions import CUSTOMIZATION_READY, condition, set_transition_times
from navarch.api.kinds.customizations import Customization, CustomizationStatus
from navarch.hub.cache.store import Store
from navarch.hub.state.hub_state import HubState
from navarch.kube import KubeError, Name
from navarch.objects.clock import utc_now
from navarch.objects.identity import Key

_REPORT_EVERY = 1.0


class CustomizationController:
    def __init__(self, state: HubState) -> None:
        self.store = Store(state.client, served.CUSTOMIZATION)
        self._state = state
        self._edited = asyncio.Event()
        self._failing: set[Key] = set()
        self.store.indexed.connect(self._changed)
        state.dispatch.reported.connect(self._note_report)

    def _note_report(self, key: Key) -> None:
        if self.store and self._members_errors(key):
            self._failing.add(key)

    def _members_errors(self, key: Key) -> list[str]:
        """An agent runs some of the scripts itself, and its reports are the only word of that."""
        reports = self._state.dispatch.reports(key).values()
        return [
            e for each in reports for e in (each.error, each.status_error) if e.startswith("customization ")
        ]

    def _problem(self, name: str) -> str | None:
        self._failing = set(filter(self._members_errors, self._failing))
        reported = (e for key in sorted(self._failing) for e in self._members_errors(key))
        theirs = next((each for each in reported if each.startswith(f"customization {name},")), None)
        return self._state.interpreters.problems().get(name) or theirs

    def _changed(self, _: Name, old: Customization | None, new: Customization | None) -> None:
        if old and new and old.spec == new.spec:
            return
        self._edited.set()
        for group_kind in self._state.interpreters.set_customizations(self.store.values()):
            self._state.templates.kind_changed(group_kind)

    async def report(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._edited.wait(), _REPORT_EVERY if self.store else None)
            if self._edited.is_set():
                self._edited.clear()
                await asyncio.to_thread(self._state.interpreters.check)
            for customization in list(self.store.values()):
                if not self._edited.is_set():
                    with contextlib.suppress(KubeError):  # The next round tries again.
                        await self._update_status(customization)

    async def _update_status(self, customization: Customization) -> None:
        problem = self._problem(customization.metadata.name)
        ready = condition(
            CUSTOMIZATION_READY, not problem, "ScriptFailed" if problem else "ScriptsLoaded", problem or ""
        )
        ready = replace(ready, observed_generation=customization.metadata.generation)
        status = CustomizationStatus(
            conditions=set_transition_times([ready], customization.status.conditions, utc_now())
        )
        if status != customization.status:
            await self.store.save(replace(customization, status=status), "status")
