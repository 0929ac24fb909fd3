"""Workloads whose pods change their size, and those with several pod templates."""

from collections.abc import Mapping
from dataclasses import replace as amend

import pytest
from msgspec.structs import replace

from navarch.api.kinds.bindings import Component, TargetCluster
from navarch.api.kinds.copies import Cause
from navarch.interpreters.interpreter import Interpreter, Workload
from navarch.interpreters.pods import pod_requirements
from navarch.objects.identity import GroupKind, Key
from navarch.planner.scheduling import Pods
from tests.support.manifests import POLICY_API, deployment, propagation_policy, resource
from tests.support.model_hub import ModelHub
from tests.support.nodes import TEAM, asking, candidate, needs, node, summary_of
from tests.support.placing import AGGREGATED, DYNAMIC, EQUAL, NOW, on, spread, taint, weighted

TRAINING = GroupKind("kubeflow.org", "PyTorchJob")


class TrainingInterpreter(Interpreter):
    def workload(self, template):
        return Workload.of_components(
            Component(
                name=name,
                replicas=part["replicas"],
                replica_requirements=pod_requirements(part["template"]["spec"]),
            )
            for name, part in template["spec"]["pytorchReplicaSpecs"].items()
        )


class TrainingHub(ModelHub):
    """A hub that also has a kind with components, and only Karmada's policies."""

    causes: Mapping[str, tuple[Cause, ...]] = {}

    assumed: Mapping[str, Pods] = {}

    def _sync(self, name, intent):
        return replace(super()._sync(name, intent), causes=self.causes.get(name, ()))

    def _claims(self, *_):
        return []

    def _inputs(self, key):
        inputs = amend(super()._inputs(key), assumed=self.assumed)
        return amend(inputs, interpreter=TrainingInterpreter()) if key.group_kind == TRAINING else inputs


def member(name, *cpus, running=(), **options):
    """A cluster with nodes of so many CPUs, and on the first, pods of so many."""
    nodes = (node(f"node-{index}", cpu) for index, cpu in enumerate(cpus))
    summary = summary_of(*nodes, running=[asking(cpu, nodeName="node-0") for cpu in running])
    found = candidate(summary, name, **options)
    return {name: amend(found, versions={**found.versions, TRAINING: frozenset({"v1"})})}


def hub_with(template, placement, *members):
    hub = TrainingHub()
    hub.candidates = {name: found for one in members for name, found in one.items()}
    return hub.apply(template, propagation_policy(template, name="policy", placement=placement))


def edit_binding(hub, template, **spec):
    binding = hub.binding(template)
    hub.bindings[Key.of(template)] = replace(binding, spec=replace(binding.spec, **spec))
    return hub.settle()


def shop(replicas, cpu):
    manifest = deployment(TEAM, replicas=replicas)
    manifest["spec"]["template"]["spec"] = asking(cpu)
    return manifest


def full_of_small_pods():
    """Four replicas of one CPU fill a, whose copy never gets further. Then b joins."""
    hub = hub_with(shop(4, 1), AGGREGATED, member("a", 4))
    hub.candidates = member("a", 4, running=[1] * 4) | member("b", 4)
    hub.broken = {("a", "shop")}
    return hub


def test_a_rebalance_counts_a_share_at_todays_requests():
    hub = full_of_small_pods().apply(shop(4, 2))
    assert hub.replicas(shop(4, 2)) == {"a": 4}
    edit_binding(hub, shop(4, 2), reschedule_triggered_at=NOW)
    assert [target.replicas for target in hub.binding(shop(4, 2)).spec.clusters] == [2, 2]


def test_a_rebalance_ranks_clusters_for_a_whole_copy_at_todays_requests():
    hub = hub_with(shop(4, 1), spread(cluster=(1, 1)), member("a", 4))
    hub.candidates, hub.broken = member("a", 4, running=[1] * 4) | member("b", 6), {("a", "shop")}
    edit_binding(hub.apply(shop(4, 2)), shop(4, 2), reschedule_triggered_at=NOW)
    assert hub.binding(shop(4, 2)).spec.wanted_clusters() == {"b"}


def test_a_workloads_own_larger_pods_are_not_counted_against_it():
    hub = hub_with(shop(4, 1), AGGREGATED, member("a", 10))
    hub.candidates, hub.broken = member("a", 10, running=[1] * 4), {("a", "shop")}
    hub.apply(shop(4, 2)).assumed = {"a": needs(asking(2)).pods(4)}
    assert hub.apply(shop(5, 2)).replicas(shop(5, 2)) == {"a": 5}


OBSTACLES = {
    "a selector": (asking(nodeSelector={"gpu": "yes"}), ": no node matches its nodeSelector (gpu=yes)"),
    "a taint": (
        asking(nodeSelector={"pool": "ml"}),
        ": every node that it selects has a taint that it does not tolerate",
    ),
    "its size": (asking(500), ": no node that it may run on offers cpu 500"),
    "only other pods": (asking(), ""),
}


@pytest.mark.parametrize(("spec", "cause"), OBSTACLES.values(), ids=OBSTACLES)
def test_a_failure_names_what_no_free_capacity_would_cure(spec, cause):
    reserved = node("n", labels={"pool": "ml"}, taints=[{"key": "ml", "effect": "NoSchedule"}])
    template = shop(1, 1)
    template["spec"]["template"]["spec"] = spec
    others = {"b": candidate(summary_of(reserved), "b")}
    hub = hub_with(template, DYNAMIC, member("a", 1, running=[1]), others)
    assert hub.scheduled(template).message == f"not enough free capacity for 1 replica{cause}"
    assert hub.decisions[Key.of(template)].verdicts["a"][0] == "it has no room for a replica"


def test_replicas_that_are_about_to_grow_leave_no_room_for_more():
    hub = hub_with(shop(4, 1), AGGREGATED, member("a", 10))
    hub.candidates = member("a", 10, running=[1] * 4) | member("b", 4)
    assert hub.apply(shop(7, 2)).replicas(shop(7, 2)) == {"a": 5, "b": 2}


def test_the_previous_size_is_forgotten_once_the_copies_are_healthy():
    hub = full_of_small_pods().apply(shop(4, "500m"))
    assert hub.binding(shop(4, 1)).spec.previous_components
    assert not hub.heal().binding(shop(4, 1)).spec.previous_components


def test_an_upgrade_moves_no_replica_and_is_no_change_of_size():
    hub = full_of_small_pods()
    hub.candidates |= member("a")
    released = replace(hub.binding(shop(4, 1)).spec.replica_requirements, pod_spec=None)
    edit_binding(hub, shop(4, 1), replica_requirements=released)
    assert hub.replicas(shop(4, 1)) == {"a": 4}
    assert hub.scheduled(shop(4, 1)).status == "True"
    assert not hub.binding(shop(4, 1)).spec.previous_components


def training(workers=2, master_cpu=4):
    parts = {"Master": (1, master_cpu), "Worker": (workers, 2)}
    specs = {name: {"replicas": n, "template": {"spec": asking(cpu)}} for name, (n, cpu) in parts.items()}
    return resource("kubeflow.org/v1", "PyTorchJob", "train", TEAM, spec={"pytorchReplicaSpecs": specs})


def workers(hub, cluster):
    return hub.copies[cluster, Key.of(training())]["spec"]["pytorchReplicaSpecs"]["Worker"]["replicas"]


# The first has the most CPUs and no node for the master. The last has a node for it, and too little beside.
FLEET = member("a", *[3] * 9), member("b", 8), member("c", 16), member("d", 6)
PLACEMENTS = {
    "aggregated": (AGGREGATED, "c"),
    "by dynamic weight": (DYNAMIC | on("a", "b", "d"), "b"),
    "by equal weights": (EQUAL | on("a", "b", "d"), "b"),
    "the heaviest that has room": (weighted(a=9, b=2, c=1), "b"),
    "as many as a spread needs": (AGGREGATED | spread(cluster=(2, 3)), "bc"),
    "and no more": (AGGREGATED | spread(cluster=(1, 3)), "c"),
    "duplicated to a choice of clusters": (spread(cluster=(1, 3)), "bc"),
    "duplicated to all, with no choice": ({}, "abcd"),
    "no cluster has room": (AGGREGATED | on("a", "d"), ""),
    "too few have": (spread(cluster=(3, 3)), ""),
}


@pytest.mark.parametrize(("placement", "expected"), PLACEMENTS.values(), ids=PLACEMENTS)
def test_components_go_whole_to_clusters_that_hold_them(placement, expected):
    hub = hub_with(training(), placement, *FLEET)
    spec = hub.binding(training()).spec
    assert hub.holders(training()) == expected
    assert hub.scheduled(training()).reason == ("Success" if expected else "Unschedulable")
    assert [part.replicas for part in spec.components] == [1, 2]
    assert {spec.replicas, spec.replica_requirements, *(target.replicas for target in spec.clusters)} == {
        None
    }
    assert all(workers(hub, cluster) == 2 for cluster in expected)


def running_on_a(cpus, *others, placement=AGGREGATED):
    hub = hub_with(training(), placement, member("a", cpus))
    hub.candidates = {
        name: found for one in (member("a", cpus, running=[4, 2, 2]), *others) for name, found in one.items()
    }
    return hub.settle()


GROWTH = {
    "no change, on a cluster that it fills": (8, training(), "a"),
    "less": (8, training(workers=1, master_cpu=3), "a"),
    "more, in the room that is left": (10, training(workers=3), "a"),
    "more than that": (10, training(workers=4), "b"),
    "a larger pod, in place of the old": (10, training(master_cpu=6), "a"),
    "too large a pod": (10, training(master_cpu=7), "b"),
}


@pytest.mark.parametrize("placement", [AGGREGATED, spread(cluster=(1, 1))], ids=["divided", "duplicated"])
@pytest.mark.parametrize(("cpus", "edited", "expected"), GROWTH.values(), ids=GROWTH)
def test_components_move_only_if_they_outgrow_their_cluster(cpus, edited, expected, placement):
    hub = running_on_a(cpus, member("b", 64), placement=placement).apply(edited)
    assert hub.holders(edited) == expected
    assert not hub.binding(edited).spec.previous_components


@pytest.mark.parametrize(("causes", "expected"), [((), "a"), ((Cause(reason="Unschedulable", pods=3),), "b")])
def test_a_rebalance_does_not_count_pending_components_as_room(causes, expected):
    hub = running_on_a(8, member("b", 8), placement=weighted(a=9, b=1))
    hub.causes = {"a": causes}
    edit_binding(hub.settle(), training(), reschedule_triggered_at=NOW)
    assert hub.holders(training()) == expected


def test_growth_that_fits_nowhere_waits_for_room():
    hub = running_on_a(10).apply(training(workers=4))
    assert workers(hub, "a") == 2
    assert hub.scheduled(training()).message == "no cluster has room for its components as they have grown"
    hub.candidates = member("a", 10, 2, running=[4, 2, 2])
    assert workers(hub.settle(), "a") == 4
    assert hub.scheduled(training()).status == "True"


def test_growth_that_is_taken_back_ends_the_wait():
    hub = running_on_a(10).apply(training(workers=4)).apply(training(workers=3))
    assert workers(hub, "a") == 3


def test_an_evicted_workload_goes_to_one_other_cluster_and_stays_there():
    hub = running_on_a(10, member("b", 64), member("c", 32))
    hub.candidates |= member("a", 10, taints=[taint()])
    assert hub.settle().holders(training()) == "b"
    hub.candidates |= member("a", 99)
    assert hub.settle().holders(training()) == "b"


def test_copies_from_before_it_had_components_stay():
    hub = hub_with(training(), AGGREGATED, *FLEET)
    everywhere = tuple(TargetCluster(name=name) for name in "abcd")
    assert edit_binding(hub, training(), components=(), clusters=everywhere).holders(training()) == "abcd"


def test_one_that_was_divided_is_held_until_it_is_rebalanced():
    hub = hub_with(training(), AGGREGATED, *FLEET)
    shares = tuple(TargetCluster(name=name, replicas=1) for name in "bc")
    edit_binding(hub, training(), components=(), replicas=2, clusters=shares)
    assert hub.scheduled(training()).reason == "CannotDivide"
    assert hub.binding(training()).spec.clusters == shares
    edit_binding(hub, training(), reschedule_triggered_at=NOW)
    assert hub.binding(training()).spec.clusters == (TargetCluster(name="c"),)


def test_a_federated_quota_counts_every_component_and_refuses_growth():
    hub = hub_with(training(), on("b", "c"), *FLEET)
    hub.apply(resource(POLICY_API, "FederatedResourceQuota", "budget", TEAM, spec={"overall": {"cpu": "17"}}))
    total = hub.binding(training()).spec.usage.total
    assert (total["requests.cpu"], total["pods"]) == ("16", "6")
    assert hub.apply(training(workers=3)).scheduled(training()).reason == "QuotaExceeded"
    assert workers(hub, "b") == 2


def test_explanations_name_the_component_that_does_not_fit():
    verdicts = hub_with(training(), AGGREGATED, *FLEET).decisions[Key.of(training())].verdicts
    assert verdicts["a"][0] == "it has no room for all the components"
    assert (
        "its nodes have room for 0 pods (cpu 4); of 9 Ready and schedulable, 9 short of cpu"
        in verdicts["a"][1]
    )
    assert verdicts["d"][-1] == "these pods do not fit together"
