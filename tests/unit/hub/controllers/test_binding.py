"""The binding and status controllers at work, on the simulator."""

import asyncio

from navarch.api.delivery import Action, Report
from navarch.hub.controllers.status.binding import BindingStatusController
from navarch.hub.controllers.status.policy import (
    BindingPolicyStatusController,
    SubscriptionStatusController,
)
from navarch.objects.identity import Key, clone
from navarch.simulator.apiserver import housekeeping
from navarch.simulator.apiserver.catalogs import default_catalog
from navarch.simulator.apiserver.overlay import Overlay
from navarch.simulator.apiserver.validation import validated
from navarch.simulator.members import SimulatedProgress
from navarch.simulator.simulation import Simulation
from tests.support.dialects import binding_policy, subscription
from tests.support.manifests import config_map, deployment, propagation_policy
from tests.support.planning import clusters

SHOP, SETTINGS = deployment("team"), config_map("team")
KEY = Key.of(SHOP)
ASSUMED = housekeeping.assumed_status(default_catalog(), ())
STATUS = BindingStatusController, BindingPolicyStatusController, SubscriptionStatusController


def simulate(scenario, *also):
    async def run():
        async with asyncio.timeout(20), Simulation.of(Overlay(default_catalog()), "hub", *also) as hub:
            fleet = (
                housekeeping.joined(found | {"spec": {"syncMode": "Push"}}, ASSUMED)
                for found in clusters("a", "b")
            )
            await housekeeping.apply(hub, {Key.of(cluster): cluster for cluster in fleet})
            await scenario(hub)

    asyncio.run(run())


async def apply(hub, *manifests):
    await housekeeping.apply(hub, {Key.of(found): validated(clone(found), None) for found in manifests})


def actions(hub, key=KEY):
    return {cluster: intent.action for cluster, intent in hub.state.dispatch.intents(key).items()}


async def condition_becomes(store, type_, status):
    """Waits until the store's only object has the condition, and returns it."""
    changed = asyncio.Event()
    store.indexed.connect(lambda *_: changed.set())
    while True:
        for found in (found for model in store.values() for found in model.status.conditions):
            if (found.type, found.status) == (type_, status):
                return found
        changed.clear()
        await changed.wait()


def test_a_binding_names_a_cluster_before_its_copy_is_sent_and_until_it_is_removed():
    async def scenario(hub):
        named_when_sent = []
        hub.state.dispatch.changed.connect(lambda: named_when_sent.append(hub.state.bindings.sends(KEY, "a")))
        await apply(hub, SHOP, propagation_policy(SHOP, clusters="a"))
        assert (actions(hub), named_when_sent) == ({"a": Action.APPLY}, [True])

        await housekeeping.delete(hub, [KEY])
        assert (actions(hub), hub.state.bindings.sends(KEY, "a")) == ({"a": Action.REMOVE}, True)
        await hub.advance(SimulatedProgress.APPLIED)
        assert (actions(hub), hub.state.bindings.of(KEY)) == ({}, None)

    simulate(scenario)


def test_a_report_moves_a_waiting_removal_on():
    async def scenario(hub):
        await apply(hub, SHOP, propagation_policy(SHOP, name="own", clusters="a"))
        await hub.advance(SimulatedProgress.HEALTHY)
        await hub.record_statuses()
        await hub.advance(SimulatedProgress.APPLIED)
        await apply(hub, propagation_policy(SHOP, name="own", clusters="b"))
        assert actions(hub).keys() == {"a", "b"}
        await hub.advance(SimulatedProgress.HEALTHY)
        assert actions(hub) == {"b": Action.APPLY}

    simulate(scenario)


def test_an_ordinary_report_leads_to_no_decision():
    async def scenario(hub):
        await apply(hub, SHOP, propagation_policy(SHOP, clusters="a"))
        hub.decided.clear()
        await hub.advance(SimulatedProgress.HEALTHY)
        assert KEY not in hub.decided

    simulate(scenario)


def test_the_status_of_a_binding_follows_the_reports():
    async def scenario(hub):
        bindings = hub.state.bindings
        await apply(hub, SHOP, propagation_policy(SHOP, clusters="ab"))
        await hub.advance(SimulatedProgress.HEALTHY)
        await condition_becomes(bindings.store, "FullyApplied", "True")
        assert [copy.health for copy in bindings.of(KEY).status.aggregated_status] == ["Healthy"] * 2

        hub.state.dispatch.receive("b", Report(key=KEY, action=Action.APPLY, error="no", status_error="boom"))
        assert (await condition_becomes(bindings.store, "StatusAggregated", "False")).message == "boom"
        await condition_becomes(bindings.store, "FullyApplied", "False")

    simulate(scenario, BindingStatusController)


def test_policies_of_other_dialects_get_their_status():
    async def scenario(hub):
        await apply(hub, SHOP, binding_policy(SHOP, "a"), subscription(SHOP, SETTINGS, weights={"b": 1}))
        await hub.advance(SimulatedProgress.HEALTHY)
        await condition_becomes(hub.state.binding_policies.store, "Ready", "True")
        assert (
            "is missing"
            in (await condition_becomes(hub.state.subscriptions.store, "Synced", "False")).message
        )

        await apply(hub, SETTINGS)
        await condition_becomes(hub.state.subscriptions.store, "Ready", "True")

    simulate(scenario, *STATUS)
