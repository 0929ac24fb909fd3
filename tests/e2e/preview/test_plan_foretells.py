"""Random changes to a real fleet do exactly what `plan` said that they would."""

import random
from contextlib import contextmanager

from navarch.api.marks import LAST_APPLIED
from navarch.preview.diffs.objects import diff
from tests.support.manifests import (
    binding_of,
    config_map,
    deployment,
    labelled,
    override_policy,
    pod_template,
    propagation_policy,
    secret,
    service,
    unique,
)
from tests.support.manifests import cluster as cluster_named
from tests.support.planning import binding_policy, copies_in, edits, kubectl, plan, subscription
from tests.support.waits import becomes, stays

SEED, ROUNDS = 7, 2
NAMES = ["member1", "member2", "member3"]


class Author:
    """Each move returns a kubectl verb and its objects."""

    def __init__(self, namespace, label):
        self.namespace, self.label, self.random = namespace, label, random.Random(SEED)
        self.extras = [service(namespace), deployment(namespace, "api"), config_map(namespace, "shared")]
        self.moves = [getattr(self, name) for name in dir(self) if name.startswith("move_")]

    def some_clusters(self):
        return sorted(self.random.sample(NAMES, self.random.randint(1, 3)))

    def web(self):
        pick = self.random.choice
        template = pod_template("web", pick(["web:1", "web:2"]))
        sources = [{"configMapRef": {"name": pick(["red", "blue"])}}, {"secretRef": {"name": "credentials"}}]
        template["spec"]["containers"][0]["envFrom"] = sources[: pick([1, 2])]
        optional = pick(
            [{}, {"minReadySeconds": 0, "revisionHistoryLimit": 2}, {"strategy": {"type": "Recreate"}}]
        )
        return deployment(self.namespace, "web", replicas=pick([0, 1, 3, 4]), template=template, **optional)

    def move_edit_the_workload(self):
        return "apply", self.web()

    def move_place_the_workload(self):
        weights = {name: self.random.randint(1, 3) for name in self.some_clusters()}
        where = self.random.choice([{"weights": weights}, {"weights": weights}, {"clusters": list(weights)}])
        return "apply", propagation_policy(self.web(), name="web", propagateDeps=True, **where)

    def move_edit_and_place_at_once(self):
        return *self.move_edit_the_workload(), self.move_place_the_workload()[1]

    def move_edit_its_dependencies(self):
        data = {self.random.choice("ab"): str(self.random.randint(1, 3))}
        maps = [config_map(self.namespace, name, data) for name in ("red", "blue")]
        return "apply", *maps, secret(self.namespace, data=data)

    def move_override(self):
        change = {"operator": "add", "value": {"tier": self.random.choice(["gold", "tin"])}}
        selected = self.web(), *self.extras
        policy = override_policy(
            *selected, name="tier", clusters=self.some_clusters(), labelsOverrider=[change]
        )
        return self.random.choice(["apply", "apply", "delete"]), policy

    def move_make_or_delete_templates(self):
        chosen = [labelled(each, {"app": "extra"}) for each in self.random.sample(self.extras, 2)]
        return self.random.choice(["apply", "delete"]), *chosen

    def move_place_by_labels(self):
        chosen = {"labelSelector": {"matchLabels": {self.label: self.random.choice(["on", "off"])}}}
        return "apply", propagation_policy(*self.extras, name="extras", placement={"clusterAffinity": chosen})

    def move_bind_as_kubestellar(self):
        resources = self.random.sample(["deployments", "services"], self.random.randint(1, 2))
        policy = binding_policy(self.namespace, self.namespace, *self.some_clusters(), resources=resources)
        return self.random.choice(["apply", "apply", "delete"]), policy

    def move_subscribe_as_clusternet(self):
        weights = {name: self.random.randint(1, 3) for name in self.some_clusters()}
        feeds = [self.web(), self.random.choice(self.extras)]
        return self.random.choice(["apply", "apply", "delete"]), subscription(
            "feeds", feeds, weights, divided=True
        )

    def move_relabel_a_cluster(self):
        labels = {self.label: self.random.choice(["on", "off"])}
        return "apply", labelled(cluster_named(self.random.choice(NAMES)), labels)

    def opening(self):
        labels = [labelled(cluster_named(n), {self.label: "off" if n == NAMES[0] else "on"}) for n in NAMES]
        extras = [labelled(each, {"app": "extra"}) for each in self.extras]
        return [
            ("apply", *labels, self.web()),
            self.move_edit_its_dependencies(),
            self.move_place_the_workload(),
            (*self.move_place_by_labels(), *extras),
        ]


def happened(before, after):
    def what(at):
        if at not in before or at not in after:
            return "create" if at in after else "delete", replicas(after.get(at))
        return "update", edits(diff(before[at], after[at]))

    return {at: what(at) for at in before.keys() | after.keys() if before.get(at) != after.get(at)}


def replicas(copy):
    return copy and copy.get("spec", {}).get("replicas")


def foretold(forecast, namespace):
    def what(change):
        if change.action == "update":
            return edits(change.diff)
        return change.replicas.after if change.replicas else None

    ours = (change for change in forecast.changes if change.namespace == namespace)
    return {(each.cluster, each.kind, each.name): (each.action, what(each)) for each in ours}


def unsettled(hub, namespace):
    bindings = hub.list(binding_of(deployment(namespace)))
    copies = [copy for binding in bindings for copy in binding["status"].get("aggregatedStatus", ())]
    return [copy for copy in copies if not copy.get("applied") or copy["health"] != "Healthy"]


def test_plan_foretells_exactly_what_random_changes_do(hub, members, namespace):
    author, seen = Author(namespace, unique("zone")), []
    moves = [move for _ in range(ROUNDS) for move in author.random.sample(author.moves, len(author.moves))]
    steps = [*author.opening(), *(move() for move in moves)]
    before = {}
    with tidied_afterwards(hub, author):
        for verb, *objects in steps:
            expected = foretold(plan(hub, *objects, delete=verb == "delete"), namespace)
            assert copies_in(namespace, members) == before, "planning, or an earlier step, changed something"
            kubectl(hub, verb, *objects, flags=["--ignore-not-found"] if verb == "delete" else [])
            becomes(lambda: happened(before, copies_in(namespace, members)), expected)  # noqa: B023
            becomes(lambda: unsettled(hub, namespace), [])
            after = copies_in(namespace, members)
            assert happened(before, after) == expected
            before, seen = after, seen + [action for action, _ in expected.values()]
        stays(lambda: copies_in(namespace, members), before, seconds=0.5)
    assert all(seen.count(action) >= 5 for action in ("create", "update", "delete")), seen


@contextmanager
def tidied_afterwards(hub, author):
    try:
        yield
    finally:
        hub.delete(binding_policy(author.namespace, author.namespace))
        for name in NAMES:
            hub.patch(
                cluster_named(name),
                {"metadata": {"labels": {author.label: None}, "annotations": {LAST_APPLIED: None}}},
            )
