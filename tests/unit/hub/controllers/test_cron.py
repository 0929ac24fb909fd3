"""A hub that is killed, or loses a write's answer, at each moment of a tick."""

import asyncio
from contextlib import asynccontextmanager
from datetime import datetime

import pytest

from navarch.api import served
from navarch.hub.cache.store import Store
from navarch.hub.controllers.autoscaling.cron import CronController
from navarch.hub.controllers.autoscaling.cron_targets import CronTargets
from navarch.hub.controllers.autoscaling.scaler import Scaler
from navarch.hub.controllers.status.events import EventRecorder
from navarch.hub.state.hub_state import HubState
from navarch.kube import ApiError, ConflictError, UnreachableError
from navarch.objects.identity import Key
from navarch.simulator.apiserver.catalogs import default_catalog
from navarch.simulator.apiserver.overlay import Overlay
from tests.support.cron_cases import AUTOSCALER, WORKLOAD, cron, rule
from tests.support.manifests import condition_of

EARLIER = cron(WORKLOAD, rule(schedule="0 7 * * *", replicas=0), name="z")
LATER = cron(WORKLOAD, rule(schedule="0 8 * * *", replicas=6), name="a")
WRITES = 4  # The record of the write, the write, and each object's result.


class Faulty(Overlay):
    """Fails one write, before or after it lands. With no error it never answers, as for a killed hub."""

    def __init__(self, number, *, lands=False, error=None):
        super().__init__(default_catalog())
        self.left, self.lands, self.error = number, lands, error
        self.reached, self.scaled = False, []
        self.put(WORKLOAD)
        for manifest in (EARLIER, LATER):
            self.put(
                manifest | {"metadata": manifest["metadata"] | {"creationTimestamp": "2030-01-01T00:00:00Z"}}
            )

    async def replace(self, *arguments):
        return await self._write(lambda: Overlay.replace(self, *arguments))

    async def patch(self, *arguments):
        async def scale():
            written = await Overlay.patch(self, *arguments)
            self.scaled.append(written["spec"]["replicas"])
            return written

        return await self._write(scale)

    def as_manager(self, manager):
        return self

    async def _write(self, request):
        self.left -= 1
        if self.left:
            return await request()
        if self.lands:
            await request()
        self.reached = True
        raise self.error or await asyncio.Future()

    def histories(self):
        statuses = [self.peek(Key.of(manifest)).get("status", {}) for manifest in (EARLIER, LATER)]
        found = [history for status in statuses for history in status.get("executionHistories", ())]
        is_done = [it["nextExecutionTime"][:10] for it in found] == ["2030-01-02"] * 2
        return found if is_done and not any("pendingWrite" in status for status in statuses) else None


@asynccontextmanager
async def hub(overlay):
    state = HubState(overlay, "hub")
    targets = CronTargets(overlay, Scaler(overlay, state.templates, state.definitions), state.admin_role)
    autoscalers, events = Store(overlay, served.FEDERATED_HPA), EventRecorder(overlay, state.fleet.store)
    now = datetime.fromisoformat("2030-01-01T09:00:00Z")
    controller = CronController(overlay, targets, state.templates, autoscalers, events, lambda: now)
    controller.subscribe()
    caches = state.templates, autoscalers, *controller.caches
    tasks = [asyncio.create_task(cache.run()) for cache in caches]
    try:
        for cache in caches:
            await cache.synced()
        tasks.append(asyncio.create_task(controller.run()))
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def run_until(overlay, holds):
    async with asyncio.timeout(30), hub(overlay):
        while not holds():  # noqa: ASYNC110
            await asyncio.sleep(0.002)


def assert_ran_once(overlay):
    assert overlay.scaled == [6]
    assert [(len(it["successfulExecutions"]), it.get("failedExecutions")) for it in overlay.histories()] == [
        (1, None)
    ] * 2


@pytest.mark.parametrize("lands", [False, True])
@pytest.mark.parametrize("number", range(1, WRITES + 1))
def test_a_kill_at_any_write_neither_loses_nor_repeats_the_tick(number, lands):
    async def scenario():
        overlay = Faulty(number, lands=lands)
        await run_until(overlay, lambda: overlay.reached)
        await run_until(overlay, overlay.histories)
        assert_ran_once(overlay)

    asyncio.run(scenario())


@pytest.mark.parametrize("number", range(2, WRITES + 1))
def test_a_count_that_someone_sets_after_the_tick_stands(number):
    async def scenario():
        overlay = Faulty(number, lands=True)
        await run_until(overlay, lambda: overlay.reached)
        overlay.put(WORKLOAD)
        await run_until(overlay, overlay.histories)
        assert (overlay.scaled, overlay.peek(Key.of(WORKLOAD))["spec"]["replicas"]) == ([6], 1)

    asyncio.run(scenario())


ERRORS = {
    "a lost request": (UnreachableError("reset"), False),
    "a lost answer": (UnreachableError("reset"), True),
    "a conflict": (ConflictError(409, {}), False),
    "a webhook that is down": (ApiError(500, {}), False),
}


@pytest.mark.parametrize(("error", "lands"), ERRORS.values(), ids=ERRORS)
@pytest.mark.parametrize("number", range(1, WRITES + 1))
def test_a_passing_error_at_any_write_is_retried(number, error, lands):
    async def scenario():
        overlay = Faulty(number, lands=lands, error=error)
        await run_until(overlay, overlay.histories)
        assert overlay.reached
        assert_ran_once(overlay)

    asyncio.run(scenario())


def test_a_refused_write_is_a_failure_and_is_not_retried():
    async def scenario():
        overlay = Faulty(2, error=ApiError(422, {"message": "at most 5 replicas"}))
        await run_until(overlay, overlay.histories)
        assert (overlay.scaled, overlay.histories()[1]["failedExecutions"][0]["message"]) == (
            [],
            "at most 5 replicas",
        )
        assert condition_of(overlay.peek(Key.of(LATER)), "LastTickSucceeded")["status"] == "False"

    asyncio.run(scenario())


def test_the_status_names_an_autoscaler_that_undoes_the_ticks():
    async def scenario():
        overlay = Faulty(0)
        overlay.put(AUTOSCALER)
        overlay.put(cron(WORKLOAD, rule(schedule="0 7 * * *", replicas=3), name="z"))
        await run_until(overlay, lambda: overlay.peek(Key.of(LATER)).get("status", {}).get("conditions"))
        assert condition_of(overlay.peek(Key.of(LATER)), "Ready")["reason"] == "AutoscalerConflict"

    asyncio.run(scenario())
