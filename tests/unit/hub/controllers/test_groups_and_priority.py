"""Affinity groups and priorities, with the hub's own indexes and queue, on the simulator."""

import asyncio

from navarch.objects.clock import format_time, utc_now
from navarch.objects.identity import Key, clone
from navarch.preview.explain import explain_in
from navarch.simulator.apiserver import housekeeping
from navarch.simulator.apiserver.catalogs import default_catalog
from navarch.simulator.apiserver.overlay import Overlay
from navarch.simulator.apiserver.validation import validated
from navarch.simulator.members import SimulatedProgress
from navarch.simulator.simulation import Simulation
from tests.support.envelopes import envelope
from tests.support.manifests import cluster, config_map, labelled, propagation_policy, resource
from tests.support.placing import DYNAMIC, on, spread, terms
from tests.support.stateful import stateful_set
from tests.support.tenancy import quota, sized

ASSUMED = housekeeping.assumed_status(default_catalog(), ())
ONE = spread(cluster=(1, 1))
TOGETHER, APART = (
    {"workloadAffinity": {rule: {"groupByLabelKey": "g"}}} for rule in ("affinity", "antiAffinity")
)
DOWN = [{"key": "down", "effect": "NoExecute"}]


class Hub:
    def __init__(self, simulation):
        self.simulation, self.state = simulation, simulation.state

    async def join(self, name, cpus=100, labels=None, **spec):
        summary = {"allocatable": {"cpu": str(cpus), "pods": "1000"}}
        found = housekeeping.joined(
            labelled(cluster(name), labels or {}) | {"spec": {"syncMode": "Push", **spec}}, ASSUMED
        )
        found["status"] = found["status"] | {"resourceSummary": summary}
        await housekeeping.apply(self.simulation, {Key.of(found): found})

    async def apply(self, *manifests):
        await housekeeping.apply(
            self.simulation, {Key.of(it): validated(clone(it), None) for it in manifests}
        )

    async def delete(self, *manifests):
        await housekeeping.delete(self.simulation, list(map(Key.of, manifests)))

    async def rebalance(self, *templates):
        for template in templates:
            binding = self.state.bindings.of(Key.of(template))
            change = {"spec": {"rescheduleTriggeredAt": format_time(utc_now())}}
            await self.state.bindings.store.patch(binding.metadata, change)
            await self.simulation.consider([Key.of(template)])
        while any(self.spec(it).is_rebalanced for it in templates):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        await self.simulation.settle()

    def spec(self, template):
        return self.state.bindings.of(Key.of(template)).spec

    def places(self, *templates):
        return ["".join(target.name for target in self.spec(it).clusters) for it in templates]

    def scheduled(self, template):
        return self.state.expected_states[Key.of(template)].scheduled


def scenario(**cpus):
    """Runs the test on a simulated hub with clusters of these sizes."""

    def decorate(test):
        async def run():
            async with asyncio.timeout(30), Simulation.of(Overlay(default_catalog()), "hub") as simulation:
                hub = Hub(simulation)
                for name, size in cpus.items():
                    await hub.join(name, size)
                await simulation.advance(SimulatedProgress.HEALTHY)
                await test(hub)

        return lambda: asyncio.run(run())

    return decorate


def group(count, value="x", namespace="team", **options):
    return [labelled(sized(namespace, f"{value}{at}", **options), {"g": value}) for at in range(count)]


def policy(templates, placement, name="p", **spec):
    return propagation_policy(*templates, name=name, placement=placement, **spec)


@scenario(a=100, b=100, c=100)
async def test_members_that_come_at_once_see_each_other(hub):
    near, far = [*group(5), labelled(config_map("team"), {"g": "x"})], group(4, "y")
    await hub.apply(*near, *far, policy(near, ONE | TOGETHER), policy(far, ONE | APART, "q"))
    assert len(set(hub.places(*near))) == 1
    assert sorted(hub.places(*far)) == ["", "a", "b", "c"]
    waiting = far[hub.places(*far).index("")]
    assert "of the same anti-affinity group g=y" in hub.scheduled(waiting).message
    await hub.delete(far[hub.places(*far).index("b")])
    assert hub.places(waiting) == ["b"]


@scenario(a=100, b=100)
async def test_a_group_is_of_one_namespace_or_of_none(hub):
    here, there = group(1), group(1, namespace="other")
    classes = [labelled(priority_class(name, 1), {"g": "x"}) for name in ("one", "two")]
    placement = on("a") | APART
    await hub.apply(*here, *there, *classes, policy(here, placement), policy(there, placement))
    await hub.apply(policy(classes, ONE | APART))
    assert (hub.places(*here, *there), sorted(hub.places(*classes))) == (["a", "a"], ["a", "b"])


@scenario(a=100)
async def test_explain_says_that_a_template_lacks_the_label(hub):
    app = sized("team")
    await hub.apply(app, policy([app], TOGETHER))
    (verdict,) = (await explain_in(hub.simulation, Key.of(app))).clusters
    assert "the template has no label g, so it is in no affinity group" in verdict.reasons


@scenario(a=3, b=10)
async def test_the_first_member_goes_where_the_others_fit(hub):
    apps = group(3, replicas=2)
    await hub.apply(*apps)
    await hub.apply(policy(apps, terms(first="a", second="b") | DYNAMIC | TOGETHER))
    assert hub.places(*apps) == ["b"] * 3


@scenario(a=100, b=100, c=100)
async def test_a_member_that_is_evicted_alone_is_not_pinned(hub):
    stays, leaves = group(2)
    tolerant = {"clusterTolerations": [{"operator": "Exists"}]}
    await hub.apply(stays, policy([stays], on("a") | tolerant | TOGETHER))
    await hub.apply(leaves, policy([leaves], ONE | TOGETHER, "q"))
    assert hub.places(stays, leaves) == ["a", "a"]
    await hub.join("a", taints=DOWN)
    assert hub.places(stays, leaves) in (["a", "b"], ["a", "c"])


@scenario(a=100, b=90, c=80, d=70)
async def test_a_group_leaves_a_cluster_together(hub):
    single, double = group(3), group(3, "y")
    await hub.apply(*single, policy(single, ONE | TOGETHER))
    await hub.apply(*double, policy(double, spread(cluster=(2, 2)) | TOGETHER, "q"))
    await hub.join("a", taints=DOWN)
    assert (hub.places(*single), hub.places(*double)) == (["b"] * 3, ["bc"] * 3)


@scenario(a=100, b=90, c=80)
async def test_a_group_on_several_clusters_gets_a_replacement(hub):
    apps = group(2)
    await hub.apply(*apps, policy(apps, spread(cluster=(1, 2)) | TOGETHER))
    await hub.join("a", taints=DOWN)
    assert hub.places(*apps) == ["bc"] * 2


@scenario(a=100, b=90)
async def test_a_group_leaves_a_cluster_that_is_no_longer_selected(hub):
    apps, current = group(2), {"matchExpressions": [{"key": "retired", "operator": "DoesNotExist"}]}
    await hub.apply(*apps, policy(apps, ONE | TOGETHER | {"clusterAffinity": {"labelSelector": current}}))
    assert hub.places(*apps) == ["a"] * 2
    await hub.join("a", labels={"retired": "true"})
    assert hub.places(*apps) == ["b"] * 2


@scenario(a=100, b=100, c=100)
async def test_a_group_follows_an_edit_of_its_placement(hub):
    apps = group(3)
    await hub.apply(*apps, policy(apps, on("a") | TOGETHER))
    await hub.apply(policy(apps, on("b", "c") | TOGETHER))
    assert hub.places(*apps) == ["bc"] * 3


@scenario(a=100, b=100)
async def test_a_new_rule_moves_nothing_until_a_rebalance(hub):
    apps = group(2)
    await hub.apply(*apps, policy(apps, terms(first="a", second="b")))
    await hub.apply(policy(apps, terms(first="a", second="b") | APART))
    assert hub.places(*apps) == ["a", "a"]
    await hub.rebalance(apps[1])
    assert hub.places(*apps) == ["a", "b"]


@scenario(b=100)
async def test_a_whole_group_can_be_rebalanced(hub):
    apps = group(3)
    await hub.apply(*apps, policy(apps, terms(first="a", second="b") | TOGETHER))
    await hub.join("a")
    await hub.rebalance(*apps)
    assert hub.places(*apps) == ["a"] * 3


@scenario(a=100, b=100)
async def test_a_copy_under_eviction_keeps_its_group_away(hub):
    old, new = group(2)
    await hub.apply(old, policy([old], on("a") | APART))
    await hub.join("a", taints=DOWN)
    await hub.apply(
        new, policy([new], on("a") | APART | {"clusterTolerations": [{"operator": "Exists"}]}, "q")
    )
    assert (hub.spec(old).evicting_clusters(), hub.places(old, new)) == ({"a"}, ["", ""])


def priority_class(name, value):
    return resource("scheduling.k8s.io/v1", "PriorityClass", name, value=value)


def ranked(templates, class_name, placement=DYNAMIC):
    wanted = {"priorityClassSource": "KubePriorityClass", "priorityClassName": class_name}
    return policy(templates, placement, class_name, schedulePriority=wanted)


def large_set(namespace):
    store = stateful_set(namespace, replicas=4)
    store["spec"]["template"] = sized(namespace, "store")["spec"]["template"]
    return store


@scenario(a=4)
async def test_room_goes_to_the_higher_of_another_kind_and_namespace(hub):
    await hub.simulation.advance(SimulatedProgress.NONE)
    low, high = group(40, replicas=4), large_set("other")
    await hub.apply(priority_class("high", 10), policy(low, DYNAMIC), ranked([high], "high"))
    await hub.apply(*low, high)
    assert hub.places(high, *low) == ["a"] + [""] * 40


@scenario(a=0)
async def test_room_that_appears_goes_to_the_highest_that_waits(hub):
    apps = group(12, replicas=4)
    await hub.apply(*(priority_class(f"c{at}", at - 20) for at in range(12)), *apps)
    await hub.apply(*(ranked([app], f"c{at}") for at, app in enumerate(apps)))
    await hub.apply(priority_class("c5", 99))
    await hub.join("a", 4)
    await hub.simulation.consider([Key.of(apps[0])])
    assert hub.places(*apps) == [""] * 5 + ["a"] + [""] * 6


@scenario(a=100)
async def test_freed_quota_goes_to_the_higher(hub):
    first, *low, high = group(20)
    await hub.apply(
        quota("team", {"cpu": "1"}), envelope(priority_class("high", 10)), first, policy([first], {})
    )
    await hub.apply(*low, high, policy(low, {}, "q"), ranked([high], "high", {}))
    assert hub.spec(high).schedule_priority.priority == 10
    await hub.delete(first)
    assert hub.places(high, *low) == ["a"] + [""] * 18


@scenario(a=100)
async def test_a_missing_class_stops_only_a_first_placement(hub):
    (app,), high = group(1), priority_class("high", 10)
    await hub.apply(app, wanting := ranked([app], "high"))
    assert (hub.places(app), hub.scheduled(app).reason) == ([""], "UnknownPriorityClass")
    assert [it.reason for it in hub.state.reviewer.problems(Key.of(wanting))] == ["UnknownPriorityClass"]
    await hub.apply(priority_class("hihg", 1))
    assert hub.state.reviewer.problems(Key.of(wanting))[0].message.endswith("did you mean hihg?")
    await hub.apply(high)
    assert hub.state.reviewer.problems(Key.of(wanting)) == ()
    await hub.delete(high)
    await hub.apply(*group(1, replicas=3))
    assert (hub.spec(app).clusters[0].replicas, hub.spec(app).schedule_priority.priority) == (3, 10)
