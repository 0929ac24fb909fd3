"""Keeps the diagnosis of each copy that is not known to work."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Sequence

from navarch.api.kinds.copies import Blockage, Cause, Health
from navarch.interpreters.causes.built_in import with_earlier_runs
from navarch.interpreters.causes.diagnosis import GRACE_SECONDS, Case, Diagnosis, diagnose
from navarch.interpreters.causes.pods import failure_of
from navarch.interpreters.causes.symptoms import Symptoms, last_change
from navarch.kube import Catalog, Client, KubeError
from navarch.kube.resources import PODS
from navarch.member.status.blockages import find_blockage
from navarch.member.status.events import EventIndex
from navarch.member.status.pods import PodIndex
from navarch.objects.built_in import is_built_in
from navarch.objects.identity import Key, Obj
from navarch.planner.model.workloads import JOB

_REVIEW_SECONDS, _LOAD_TIMEOUT_SECONDS = 1.0, 10.0
_NO_SYMPTOMS = Symptoms(deadline=None)


class Diagnoser:
    """Diagnoses a copy when it changes, and reviews all cases each second for what pods, events and time add.

    A review reads only memory, and wakes the syncer only for a diagnosis that has changed.
    """

    def __init__(self, client: Client, tasks: asyncio.TaskGroup, changed: Callable[[Key], None]) -> None:
        self.pods, self.catalog = PodIndex(client), Catalog()
        self._client, self._events, self._changed = client, EventIndex(client, tasks), changed
        self._cases: dict[Key, Case] = {}
        self._custom: set[Key] = set()
        """The copies of custom kinds. Any may own pods, and look healthy while those fail."""
        self._first_trace = asyncio.Lock()
        self._has_work = asyncio.Event()

    async def diagnose(self, key: Key, live: Obj, health: Health, symptoms: Symptoms | None) -> Diagnosis:
        """It waits for pods and events to load, so that a restart reports the same causes as before."""
        if not is_built_in(key.group) and key not in self._custom:
            await self._add_custom(key)
        if symptoms is None and not (key in self._custom and self.pods.pods_of(key)):
            self._cases.pop(key, None)
            return Diagnosis()
        await self.pods.loaded.wait()
        symptoms, old = symptoms or _NO_SYMPTOMS, self._cases.get(key)
        symptoms = with_earlier_runs(symptoms, old.symptoms) if old else symptoms
        is_known = old is not None and old.symptoms.failed_pods == symptoms.failed_pods
        case = self._cases[key] = Case(
            uid=live["metadata"]["uid"],
            is_healthy=health == "Healthy",
            symptoms=symptoms,
            since=symptoms.since or last_change(live) or time.time(),
            failed_pods=old.failed_pods if old and is_known else await self._failed_pods(key, symptoms),
            previous=old.previous if old else Diagnosis(),
        )
        self._has_work.set()
        diagnosis = self._judge(key, case)
        case.previous = self._judge(key, case) if await self._events.load() else diagnosis
        return case.previous

    async def blockage(self, key: Key, live: Obj, causes: Sequence[Cause]) -> Blockage | None:
        return await find_blockage(self._client, self.pods, key, live, causes)

    def forget(self, key: Key) -> None:
        self._cases.pop(key, None)
        self._custom.discard(key)

    async def run(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LOAD_TIMEOUT_SECONDS):
                await self.pods.loaded.wait()
        self.pods.loaded.set()
        while True:
            if not (self._cases or self._custom or self._events.is_watching):
                self._has_work.clear()
                await self._has_work.wait()
            await asyncio.sleep(_REVIEW_SECONDS)
            if self._custom:
                await self._trace_pods()
            self._review()
            self._events.stop_idle()

    def _review(self) -> None:
        owners, now = self.pods.owners, time.time()
        for key in (owners & self._custom) - self._cases.keys():
            self._cases[key] = Case(uid="", is_healthy=True, symptoms=_NO_SYMPTOMS, since=0)
        for key, case in list(self._cases.items()):
            may_differ = key in owners or case.may_change_by(now)
            if may_differ and (diagnosis := self._judge(key, case)) != case.previous:
                case.previous = diagnosis
                self._changed(key)
            elif case.symptoms is _NO_SYMPTOMS and not case.pods:
                del self._cases[key]

    def _judge(self, key: Key, case: Case) -> Diagnosis:
        case.pods = self.pods.pods_of(key)
        if jobs := case.symptoms.jobs:
            case.job_pods = {uid: self.pods.pods_of(Key(*JOB, key.namespace, name)) for name, uid in jobs}
        return diagnose(case, self._events.find, time.time())

    async def _add_custom(self, key: Key) -> None:
        await self.pods.loaded.wait()
        async with self._first_trace:
            if not self._custom:
                await self._trace_pods()
            self._custom.add(key)
        self._has_work.set()

    async def _trace_pods(self) -> None:
        await self.pods.trace(self.catalog, self._is_copy, time.time() - GRACE_SECONDS)

    def _is_copy(self, key: Key) -> bool:
        return key in self._custom or key in self._cases

    async def _failed_pods(self, key: Key, symptoms: Symptoms) -> list[Cause]:
        """Why a Job's pods failed, from the first page of them. Empty if they cannot be read."""
        if symptoms.failed_pods:
            pages = self._client.pages(
                PODS, key.namespace, labels=symptoms.failed_pods[0], fields="status.phase=Failed"
            )
            with contextlib.suppress(KubeError):
                async for page in pages:
                    return list(map(failure_of, page["items"]))
        return []
