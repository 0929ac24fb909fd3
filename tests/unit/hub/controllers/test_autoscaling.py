"""How autoscalers share their queries of a member, and find each other's pods."""

import asyncio
from types import SimpleNamespace

import pytest

from navarch.api.delivery import Action, Report
from navarch.hub.controllers.autoscaling import members, pods
from navarch.hub.controllers.autoscaling.conflicts import AutoscalerConflicts
from navarch.hub.controllers.autoscaling.members import LoadRequest, MemberLoads, Round
from navarch.hub.controllers.autoscaling.metrics import AbsentError, MemberApi
from navarch.hub.controllers.autoscaling.selections import PodQuery, PodSelection, plan_queries
from navarch.hub.controllers.autoscaling.slots import MAX_SLOTS, USUAL_SLOTS, RequestSlots
from navarch.kube import Resource
from navarch.objects.identity import Key
from navarch.objects.selectors import label_tests
from navarch.planner.autoscaling.copies import ScaledCopy
from tests.support.scaling import cluster

MANY = [PodSelection(f"team-{number % 100}", f"app=service-{number},tier=web") for number in range(500)]


def test_a_few_selections_read_only_their_own_pods():
    assert list(plan_queries(MANY[:2]).values()) == [PodQuery(it.namespace, it.selector) for it in MANY[:2]]


def test_many_share_a_few_queries_by_the_label_that_tells_them_apart():
    queries = plan_queries(MANY)
    assert len(set(queries.values())) == 8
    for selection, query in queries.items():
        assert (query.namespace, query.label) == ("", "app")
        assert all(test.passes(selection.required) for test in label_tests(query.selector))


def test_a_few_that_join_many_share_a_query_too():
    assert len(set(plan_queries(MANY[:5], others=20).values())) == 1


def test_one_more_selection_restarts_one_watch():
    before, after = (set(plan_queries(selections).values()) for selections in (MANY[1:], MANY))
    assert len(after - before) == 1


def test_a_selector_with_no_fixed_label_keeps_its_own_query():
    odd = PodSelection("team", "app in (a,b),!canary")
    assert plan_queries([*MANY, odd])[odd] == PodQuery(odd.namespace, odd.selector)


def test_slow_requests_make_room_for_others_up_to_a_limit():
    async def scenario():
        slots, started = RequestSlots(grows=True), []
        is_full, answered = asyncio.Event(), asyncio.Event()

        async def request(answer):
            async with slots.taken():
                started.append(answer)
                if len(started) == MAX_SLOTS:
                    is_full.set()
                await answer.wait()

        async def open_at_once(answer):
            started.clear()
            requests = asyncio.gather(*(request(answer) for _ in range(2 * MAX_SLOTS)))
            await asyncio.sleep(0)
            assert len(started) == USUAL_SLOTS
            return requests

        requests = await open_at_once(answered)
        await is_full.wait()
        assert len(started) == MAX_SLOTS
        answered.set()
        await requests
        requests = await open_at_once(again := asyncio.Event())  # No slot was given back twice.
        again.set()
        await requests

    asyncio.run(asyncio.wait_for(scenario(), 30))


@pytest.mark.parametrize(("digest", "is_needed"), [("", False), ("1f", True)], ids=["no copy", "a copy"])
def test_a_missing_scale_is_partial_data_if_the_cluster_has_a_copy(monkeypatch, digest, is_needed):
    async def not_found(*_):
        raise AbsentError("its API server is not served")

    async def read():
        key, resource = (
            Key("example.com", "Farm", "team", "web"),
            Resource("example.com", "v1", "Farm", "farms"),
        )
        report = Report(key=key, action=Action("apply"), digest=digest)
        loads = MemberLoads(
            {"a": SimpleNamespace(client=None)},
            SimpleNamespace(is_ready=lambda _: True),
            SimpleNamespace(reports=lambda _: {"a": report}, intents=lambda _: {}),
        )
        request = LoadRequest(key=key, resource=resource, metrics=(), holders=(), round=Round())
        return await loads.read(ScaledCopy("a"), request)

    monkeypatch.setattr(MemberApi, "get", not_found)
    assert asyncio.run(read()).copy.is_needed == is_needed


def test_a_scale_is_kept_however_late_a_pass_is_until_its_autoscaler_goes(monkeypatch):
    async def scale(*_):
        gets.append(key)
        return SimpleNamespace(status=SimpleNamespace(replicas=1, selector="app=web"))

    async def no_pods(*_):
        return []

    async def play():
        report = Report(key=key, action=Action("apply"), digest="1f")
        intents = {"a": SimpleNamespace(api_version="")}
        loads = MemberLoads(
            {"a": SimpleNamespace(client=None)},
            SimpleNamespace(is_ready=lambda _: True),
            SimpleNamespace(reports=lambda _: {"a": report}, intents=lambda _: intents),
        )
        resource = Resource("apps", "v1", "Deployment", "deployments")
        request = LoadRequest(key=key, resource=resource, metrics=(), holders=(), round=Round())
        await loads.read(ScaledCopy("a"), request)
        loads.tidy({key})
        await loads.read(ScaledCopy("a"), request)
        assert gets == [key]
        loads.tidy(set())
        assert not loads

    key, gets = Key("apps", "Deployment", "team", "web"), []
    task = SimpleNamespace(cancel=lambda: None)
    monkeypatch.setattr(pods, "PodWatch", lambda _, it: SimpleNamespace(pods=no_pods, query=it, task=task))
    monkeypatch.setattr(members, "_UNUSED_SECONDS", -1)
    monkeypatch.setattr(MemberApi, "get", scale)
    asyncio.run(play())


def test_rivals_share_a_pod_of_one_cluster_and_namespace():
    conflicts = AutoscalerConflicts()
    assert conflicts.for_pods(("team", "web"), [cluster("a", 1, 1)]) == []
    assert conflicts.for_pods(("team", "elsewhere"), [cluster("b", 1)]) == []
    assert conflicts.for_pods(("other", "web"), [cluster("a", 1)]) == []
    assert conflicts.for_pods(("team", "canary"), [cluster("a", 1)]) == ["web"]
    assert conflicts.for_pods(("team", "web"), [cluster("a", 1, 1)]) == ["canary"]
    conflicts.release_pods(("team", "canary"))
    assert conflicts.for_pods(("team", "web"), [cluster("a", 1, 1)]) == []
