"""What must never happen on a member, not even for a moment. The judge does no I/O.

The hub may act on any past state. So a change is sound if anything that was declared since the fleet last
settled accounts for it.
"""

from collections import Counter
from dataclasses import dataclass, field

from tests.chaos.model import EDITION, MEMBERS, STORAGE, WORKLOADS, World

_WRITTEN_BY_MEMBERS = "deployment.kubernetes.io/revision"


@dataclass
class _Period:
    """A declared world, and the best and the worst that has been seen since it was declared."""

    world: World
    most_ready: Counter = field(default_factory=Counter)
    """Ready pods, by the place of their workload."""
    tainted: set[str] = field(default_factory=set)


class Judge:
    def __init__(self, world):
        self.held = {}
        """What the members hold, and the hub's Clusters."""
        self.judged = Counter()
        """How often each rule had something to rule on."""
        self.is_hub_held = False
        """Whether the hub has to be in restore mode."""
        self._foreign, self._bound = set(), set()
        self.settle(world)

    def settle(self, world):
        """The fleet is as this world declares, so nothing earlier accounts for a change any more."""
        self._periods, self._excused, self._disturbed = [], set(), set()
        self._settled = {place for place in self.held if place.kind in WORKLOADS}
        self.declare(world)

    def declare(self, world):
        """Call this before the hub can know of the world."""
        self._periods.append(period := _Period(world))
        for place, obj in self.held.items():
            _record(period, place, obj)

    def protect(self, foreign):
        self._foreign.add(foreign["metadata"]["uid"])

    def excuse(self, obj):
        """A person is about to delete this, or to order its removal."""
        self._excused.add(obj["metadata"]["uid"])
        self._disturbed.add(obj["metadata"]["name"])

    def was_tainted(self):
        return bool(self.tainted)

    @property
    def tainted(self):
        """The members that have had a taint since the fleet settled."""
        return self._periods[0].tainted

    def see(self, place, new):
        """Take note of a change, and return the violations in it."""
        old = self.held.pop(place, None)
        if new:
            self.held[place] = new
            for period in self._periods:
                _record(period, place, new)
            if place.kind in STORAGE and new.get("status", {}).get("phase") == "Bound":
                self._bound.add(new["metadata"]["uid"])
        if old is None:
            self._settled.discard(place)
        if place.kind in ("Cluster", "Pod") or (old and old["metadata"]["uid"] in self._excused):
            return []
        return [f"{violation}: {place}" for violation in self._violations(place, old, new)]

    def _violations(self, place, old, new):
        if self.is_hub_held and _content(old) != _content(new):
            yield "a restored hub changed a member before it was released"
        if not _is_living(old):
            return
        if old["metadata"]["uid"] in self._foreign:
            if _content(old) != _content(new):
                yield f"a foreign object was {'changed' if _is_living(new) else 'deleted'}"
            return
        if not _is_living(new):
            if self._was_always_wanted(place):
                yield "a wanted copy was deleted"
            if old["metadata"]["uid"] in self._bound and self._always_had_template(place):
                yield "bound storage was deleted while its template exists"
            if users := self._running_users(place):
                yield f"the running pods of {', '.join(users)} lost what they use or are guarded by"
        elif edition_of(new) < edition_of(old):
            yield f"a copy went back from edition {edition_of(old)} to {edition_of(new)}"
        if self._stops_serving(place, old, new):
            yield from self._early_removal(place)

    @property
    def _worlds(self):
        return [period.world for period in self._periods]

    def _was_always_wanted(self, place):
        is_tainted = place.server in self.tainted
        return all(place in world.guarded(is_tainted=is_tainted) for world in self._worlds)

    def _always_had_template(self, place):
        return all(world.has_template(place) for world in self._worlds)

    def _running_users(self, place):
        """Only workloads that were there all along count: a newcomer may cross a removal on its way."""
        if place.kind in WORKLOADS or not self._always_had_template(place):
            return []
        world = self._worlds[-1]
        users = {
            workload.name
            for workload in self._settled
            if workload.server == place.server
            and world.relies_on(workload.name, place)
            and self._always_had_template(workload)
        }
        self.judged["removals of what a workload relied on"] += bool(users)
        running = {
            pod["metadata"]["labels"]["app"]
            for where, pod in self.held.items()
            if where[:2] == (place.server, "Pod") and pod["status"]["phase"] == "Running"
        }
        return sorted(users & running)

    def _stops_serving(self, place, old, new):
        """Whether a copy with ready pods goes, or shrinks below any share that was declared for it."""
        if place.kind not in WORKLOADS or not ready_pods(old) or not self._always_had_template(place):
            return False
        if not _is_living(new):
            return True
        replicas = self._least_replicas(place.name)
        shares = [world.least_share(place, replicas) for world in self._worlds]
        return new["spec"]["replicas"] < min([old["spec"]["replicas"], *filter(None, shares)])

    def _early_removal(self, place):
        self.judged["removals of a serving workload"] += 1
        later = list(self._later_placements(place))
        if any(not clusters for _, clusters in later):
            return  # Its BindingPolicy was deleted, which is no move.
        if not any(self._has_replaced(place, period, clusters) for period, clusters in later):
            yield "a serving workload left before its replacement was healthy"
        elif place.name not in self._disturbed and not any(
            ready_pods(self.held.get(place._replace(server=member)))
            for member in MEMBERS
            if member != place.server
        ):
            yield "a serving workload left, and has no ready pod anywhere else"

    def _later_placements(self, place):
        """Each set of clusters that a policy has asked for since it first asked for this one."""
        policies = set()
        for period in self._periods:
            placements = period.world.placements(place.name)
            policies |= {policy for policy, clusters in placements if place.server in clusters}
            yield from ((period, clusters) for policy, clusters in placements if policy in policies)

    def _has_replaced(self, place, period, clusters):
        """Whether all the other clusters served, with enough pods. The hub may pass over a tainted one."""
        if place.server in clusters - period.tainted:
            return False
        others = {place._replace(server=member) for member in clusters - {place.server}}
        blocked = {other for other in others if any(other in world.foreign for world in self._worlds)}
        awaited = {other for other in others - blocked if other.server not in period.tainted}
        needed = 1 if blocked else self._least_replicas(place.name)
        ready = period.most_ready
        return all(ready[other] for other in awaited) and sum(ready[other] for other in others) >= needed

    def _least_replicas(self, name):
        return min(world.apps[name].replicas for world in self._worlds)


def edition_of(obj):
    return int(obj["metadata"].get("annotations", {}).get(EDITION, 0))


def ready_pods(workload):
    return workload.get("status", {}).get("readyReplicas", 0) if _is_living(workload) else 0


def _record(period, place, obj):
    if place.kind == "Cluster" and obj["spec"].get("taints"):
        period.tainted.add(place.name)
    elif place.kind in WORKLOADS:
        period.most_ready[place] = max(period.most_ready[place], ready_pods(obj))


def _is_living(obj):
    return obj is not None and "deletionTimestamp" not in obj["metadata"]


def _content(obj):
    """An object, less what a member's own controllers write. Of storage they write too much to tell."""
    if not _is_living(obj):
        return None
    metadata = obj["metadata"]
    if obj["kind"] in STORAGE:
        return metadata["uid"], metadata.get("labels")
    annotations = {k: v for k, v in metadata.get("annotations", {}).items() if k != _WRITTEN_BY_MEMBERS}
    return metadata["uid"], metadata.get("labels"), annotations, obj.get("spec"), obj.get("data")
