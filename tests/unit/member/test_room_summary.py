"""A member's summary stays small, and what it leaves out never adds room."""

import random

import msgspec
import pytest

from navarch.api.capacity.tables import MAX_PACKED_BYTES, AdmissionTable, for_namespaces, unpack
from navarch.planner.scheduling.room.wording import describe_room
from tests.support.nodes import GPU, asking, candidate, limit_range, needs, node, quota, summary_of


def varied(count, seed=0, labels=lambda _: {}):
    """Nodes of a few types, and a pod on each that leaves it a random amount."""
    chance, nodes, running = random.Random(seed), [], []
    for number in range(count):
        name, cpu = f"ip-10-0-{number // 200}-{number % 200}.internal", chance.choice((8, 16, 64))
        own = {"type": f"m{cpu}", "zone": chance.choice("abc"), **labels(chance)}
        nodes.append(node(name, cpu, labels=own, offers={"memory": f"{4 * cpu}Gi", GPU: str(cpu // 8)}))
        memory = f"{chance.randrange(4096 * cpu)}Mi"
        running.append(asking(f"{chance.randrange(1000 * cpu)}m", {"memory": memory}, nodeName=name))
    return nodes, running


def true_room(nodes, running, millicores):
    used = (int(spec["containers"][0]["resources"]["requests"]["cpu"][:-1]) for spec in running)
    cpus = (int(found["status"]["allocatable"]["cpu"]) for found in nodes)
    return sum((1000 * cpu - taken) // millicores for cpu, taken in zip(cpus, used, strict=True))


def assert_bounded(summary):
    assert max(map(len, (summary.labels, summary.amounts, summary.admission))) <= MAX_PACKED_BYTES


def test_a_hundred_nodes_take_little_space_whatever_their_order():
    nodes, running = varied(100)
    summary = summary_of(*nodes, running=running)
    assert summary == summary_of(*reversed(nodes), running=running)
    assert not summary.coarsened
    assert len(msgspec.json.encode(summary)) < 3000
    assert candidate(summary).room(needs(asking("1500m"))) == true_room(nodes, running, 1500)


@pytest.fixture(scope="module")
def large():
    nodes, running = varied(5000, labels=lambda chance: {"id": f"{chance.getrandbits(128):x}"})
    return nodes, running, summary_of(*nodes, running=running)


def test_five_thousand_nodes_lose_a_little_room_and_gain_none(large):
    nodes, running, summary = large
    assert_bounded(summary)
    assert (summary.nodes, summary.coarsened) == (5000, ("Amounts", "Labels"))
    cluster, exact = candidate(summary), true_room(nodes, running, 1234)
    assert 0.97 * exact < cluster.room(needs(asking("1234m"))) <= exact
    devices = sum(int(found["status"]["allocatable"][GPU]) for found in nodes)
    assert cluster.room(needs(asking(0, {GPU: "1"}))) == devices
    assert "rounds free amounts down" in describe_room(cluster.capacity, needs(asking()), {}, {})[-1]


def test_a_label_that_is_left_out_allows_no_node_and_is_named(large):
    nodes, _, summary = large
    cluster, labels = candidate(summary), nodes[7]["metadata"]["labels"]
    by_name = {"kubernetes.io/hostname": labels["kubernetes.io/hostname"]}
    assert cluster.room(needs(asking(0, nodeSelector=by_name))) == 109
    elsewhere = {"matchExpressions": [{"key": "id", "operator": "DoesNotExist"}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [elsewhere]}}
    wanted = needs(asking(0, affinity={"nodeAffinity": required}))
    assert cluster.room(wanted) == 0
    assert "the summary is too large to hold id" in describe_room(cluster.capacity, wanted, {}, {})[0]


def test_nodes_that_have_nothing_in_common_are_thinned_out():
    nodes = [
        node(
            f"n{n}",
            labels={f"own-{n}": "x"},
            offers={f"a.example/{n}": "1"},
            taints=[{"key": f"k{n}", "effect": "NoSchedule"}],
        )
        for n in range(600)
    ]
    summary = summary_of(*nodes)
    assert_bounded(summary)
    assert {"Nodes", "Resources"} <= set(summary.coarsened)
    assert candidate(summary).room(needs(asking(4, tolerations=[{"operator": "Exists"}]))) == summary.nodes


def test_too_many_quotas_are_merged_into_the_strictest():
    chance = random.Random(0)
    left = {f"{chance.getrandbits(200):x}": chance.randrange(1, 60) for _ in range(1500)}
    quotas = [quota({"pods": "60"}, {"pods": str(60 - n)}, namespace=name) for name, n in left.items()]
    summary = summary_of(node("a"), *quotas)
    assert_bounded(summary)
    assert summary.coarsened == ("Quotas",)
    cluster = candidate(summary)
    rooms = {name: cluster.room(needs(asking(0), name)) for name in left}
    assert all(0 < rooms[name] <= left[name] for name in left)
    assert all(rooms[name] == left[name] for name in left if left[name] < 10)


def test_merged_quotas_keep_their_scopes_and_defaults_and_bind_no_other_namespace():
    chance = random.Random(0)
    names = [f"{chance.getrandbits(200):x}" for _ in range(1500)]
    ban = quota({"pods": "0"}, scopes=["BestEffort"])
    objects = [
        made
        for name in names
        for made in (
            quota({"limits.cpu": "4"}, namespace=name),
            ban | {"metadata": {"namespace": name, "name": "ban"}},
            limit_range(name, default={"cpu": "2"}),
        )
    ]
    summary = summary_of(node("a"), *objects)
    assert summary.coarsened == ("Quotas",)
    for shown in summary, for_namespaces(summary, [max(names), "free"]):
        assert [candidate(shown).room(needs(asking("80m"), name)) for name in (max(names), "free")] == [2, 50]


def test_a_quota_on_other_things_changes_no_summary():
    assert summary_of(node("a"), quota({"secrets": "9"}, {"secrets": "1"})) == summary_of(node("a"))


def test_a_tenant_gets_only_its_own_quotas():
    summary = summary_of(node("a"), quota({"pods": "2"}), quota({"pods": "3"}, namespace="other"))
    shown = for_namespaces(summary, {"team"})
    assert unpack(shown.admission, AdmissionTable).namespaces.keys() == {"team"}
    assert candidate(shown).room(needs(asking())) == 2
