"""A healthy spell that no status write caught still restarts the failover timer."""

import asyncio

from msgspec.structs import replace

from navarch.api.delivery import Report
from navarch.api.kinds.bindings import BindingStatus
from navarch.api.kinds.copies import CopyStatus
from navarch.hub.state.hub_state import HubState
from navarch.objects.clock import utc_now
from navarch.planner.status.binding import binding_status
from navarch.simulator.apiserver.catalogs import default_catalog
from navarch.simulator.apiserver.overlay import Overlay
from tests.support.dialects import OneTemplateHub
from tests.support.manifests import deployment, propagation_policy
from tests.support.placing import at

SHOP = deployment("team")
FAILOVER = {"application": {"decisionConditions": {"tolerationSeconds": 30}}}
POLICY = propagation_policy(SHOP, clusters="a", failover=FAILOVER)


def unhealthy_since_after(*healths):
    async def run():
        decision = OneTemplateHub(SHOP).settle(POLICY).decision
        state, intent = HubState(Overlay(default_catalog()), "hub"), decision.intents["a"]
        await state.bindings.save(decision.binding)
        state.dispatch.send(intent.key, decision.intents)
        for health in healths:
            state.dispatch.receive("a", Report(key=intent.key, action=intent.action, health=health))
        return state.health.unhealthy_since(intent.key)

    return asyncio.run(run())


def test_only_the_end_of_a_healthy_spell_is_noted():
    started = utc_now()
    assert unhealthy_since_after("Unhealthy", "Unknown", "Unhealthy") == {}
    assert unhealthy_since_after("Unhealthy", "Healthy", "Unhealthy")["a"] >= started


def test_the_stored_time_gives_way_to_a_later_loss_of_health():
    decision = OneTemplateHub(SHOP).settle(POLICY).decision
    intent = decision.intents["a"]
    stored = CopyStatus(cluster_name="a", health="Unhealthy", unhealthy_since=at(-99))
    binding = replace(decision.binding, status=BindingStatus(aggregated_status=(stored,)))
    reports = {"a": Report(key=intent.key, action=intent.action, digest=intent.digest, health="Unhealthy")}

    def since(seen):
        status = binding_status(binding, decision.expected, reports, lambda _: True, at(0), seen)
        return status.aggregated_status[0].unhealthy_since

    assert [since({}), since({"a": at(-200)}), since({"a": at(-2)})] == [at(-99), at(-99), at(-2)]
