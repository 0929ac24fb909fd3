"""The judge, on histories that are written out: for each rule, some that keep it and some that break it."""

from dataclasses import replace

import pytest

from tests.chaos.invariants import Judge
from tests.chaos.model import CLAIM, GUARDS, MEMBERS, App, Place, World

ONE, TWO, THREE = MEMBERS
EARLY, NOWHERE = "before its replacement was healthy", "no ready pod anywhere else"
DATA_LOST, UNGUARDED = "bound storage was deleted", "lost what they use or are guarded by"


class History:
    """It begins with the app `web` settled on member1, with two ready pods and a bound claim."""

    def __init__(self, **traits):
        app = App(kind="Deployment", targets={ONE: 1}, replicas=2, movable=True, companions=(CLAIM, *GUARDS))
        self._world = World(namespace="test", apps={"web": replace(app, **traits)}, teams={"east": (ONE,)})
        self._judge, self.violations = Judge(self._world), []
        self.ready(ONE, 2).put(ONE, CLAIM, status={"phase": "Bound"}).put(ONE, "NetworkPolicy")
        self.put(ONE, "Pod", status={"phase": "Running"})
        self._judge.settle(self._world)

    def declare(self, **change):
        return self.become(apps={"web": replace(self._world.apps["web"], **change)})

    def become(self, **change):
        self._world = replace(self._world, **change)
        self._judge.declare(self._world)
        return self

    def move(self, *members):
        return self.declare(targets=dict.fromkeys(members, 1))

    def ready(self, member, pods, *, of=2):
        kind = self._world.apps["web"].kind
        return self.put(member, kind, spec={"replicas": of}, status={"readyReplicas": pods})

    def taint(self, member):
        return self.put("hub", "Cluster", member, spec={"taints": [{"key": "any"}]})

    def put(self, server, kind, name="web", *, metadata=None, **fields):
        metadata = {"name": name, "uid": f"{server} {kind} {name}", "labels": {"app": name}} | (
            metadata or {}
        )
        return self._see(Place(server, kind, name), {"kind": kind, "metadata": metadata, **fields})

    def remove(self, member, kind="Deployment", name="web"):
        return self._see(Place(member, kind, name), None)

    def order(self, member, kind):
        self._judge.excuse(self._judge.held[Place(member, kind, "web")])
        return self

    def settle(self):
        self._judge.settle(self._world)
        return self

    def restore(self):
        self._judge.is_hub_held = True
        return self

    def _see(self, place, obj):
        self.violations += self._judge.see(place, obj)
        return self


def moved(**traits):
    """The app runs on member2, and has left member1."""
    history = History(**traits).move(TWO).ready(TWO, 2)
    return history.remove(ONE, traits.get("kind", "Deployment")).remove(ONE, "Pod")


def with_pod_claim(history):
    return history.put(ONE, CLAIM, "data-web-0", status={"phase": "Bound"})


SOUND = {
    "a move that waits": moved(),
    "guards that leave after the pods": moved().remove(ONE, "NetworkPolicy"),
    "a set of clusters that shrinks": History().move(ONE, TWO).ready(TWO, 2).move(TWO).remove(ONE),
    "a move on an earlier order": History().move(TWO).ready(TWO, 2).move(THREE).remove(ONE),
    "a copy that serves nothing": History().ready(ONE, 0).move(TWO).remove(ONE),
    "a move that a person finishes": History().move(TWO).order(ONE, "Deployment").remove(ONE),
    "a deleted template": History().declare(exists=False).remove(ONE),
    "a deleted BindingPolicy": History(team="east").move(TWO).become(teams={}).remove(ONE),
    "a tainted cluster is passed over": History().move(TWO, THREE).taint(THREE).ready(TWO, 2).remove(ONE),
    "a failover to the backup": History(has_backup=True).ready(TWO, 2).remove(ONE),
    "scaling down": History().declare(replicas=1).ready(ONE, 1, of=1),
    "a share that is divided anew": History(divided=True).move(ONE, TWO).ready(ONE, 1, of=1),
    "a claim goes with its template": moved().declare(companions=GUARDS).remove(ONE, CLAIM),
    "or on an order": moved().order(ONE, CLAIM).remove(ONE, CLAIM),
    "or if it was never bound": moved().put(THREE, CLAIM, status={"phase": "Pending"}).remove(THREE, CLAIM),
    "a pod's claim goes with its StatefulSet's template": with_pod_claim(History(kind="StatefulSet"))
    .declare(exists=False)
    .remove(ONE, CLAIM, "data-web-0"),
}
BROKEN = {
    "no replacement": (History().move(TWO).remove(ONE), EARLY),
    "a replacement with no ready pod": (History().move(TWO).ready(TWO, 0).remove(ONE), EARLY),
    "or with too few": (History().move(TWO).ready(TWO, 1).remove(ONE), EARLY),
    "only one of two is healthy": (History().move(TWO, THREE).ready(TWO, 2).remove(ONE), EARLY),
    "an earlier home is no replacement": (History().move(TWO).ready(TWO, 2).move(THREE).remove(TWO), EARLY),
    "the old copy shrinks while it waits": (History().move(TWO).ready(ONE, 2, of=1), EARLY),
    "an eviction with nowhere to go": (History().taint(ONE).remove(ONE), EARLY),
    "a replacement that has failed since": (
        History().move(TWO).ready(TWO, 2).ready(TWO, 0).remove(ONE),
        NOWHERE,
    ),
    "an order from before the fleet settled": (
        History().order(ONE, "Deployment").settle().move(TWO).remove(ONE),
        EARLY,
    ),
    "a guard leaves first": (History().move(TWO).remove(ONE, "NetworkPolicy"), UNGUARDED),
    "a claim is left with its workload": (moved().remove(ONE, CLAIM), DATA_LOST),
    "or only marked for deletion": (
        moved().put(ONE, CLAIM, metadata={"deletionTimestamp": "now"}),
        DATA_LOST,
    ),
    "a claim was bound once": (
        moved().put(ONE, CLAIM, status={"phase": "Lost"}).remove(ONE, CLAIM),
        DATA_LOST,
    ),
    "a claim goes with its workload's template": (
        History().declare(exists=False).remove(ONE, CLAIM),
        DATA_LOST,
    ),
    "a moved StatefulSet's claim": (
        with_pod_claim(moved(kind="StatefulSet")).remove(ONE, CLAIM, "data-web-0"),
        DATA_LOST,
    ),
    "a restored hub scales": (History().declare(replicas=1).restore().ready(ONE, 1, of=1), "restored hub"),
    "or creates": (History().restore().ready(TWO, 0), "restored hub"),
}


@pytest.mark.parametrize("history", SOUND.values(), ids=SOUND)
def test_a_sound_history_passes(history):
    assert history.violations == []


@pytest.mark.parametrize(("history", "words"), BROKEN.values(), ids=BROKEN)
def test_a_broken_invariant_is_named(history, words):
    [violation] = history.violations
    assert words in violation
