"""What only a person can do once the faults are over, such as approving a wave or undoing a failover."""

from tests.chaos import manifests
from tests.chaos.model import MEMBERS, VOLUME, Place
from tests.support import disks
from tests.support.manifests import binding_of, cluster, config_map, unique

SPARE_VOLUME = "spare"
_SPARES_PER_MEMBER = 8
_ROLLOUT_ORDERS = {"AwaitingApproval": "approve", "Halted": "resume"}


class Administrator:
    """Each order needs a reason that the manual gives, so that none hides a fault of the hub's."""

    def __init__(self, rig, watcher, note):
        self._rig, self._watcher, self._note = rig, watcher, note

    def give(self, *words):
        """Run a command once, and tell whether it succeeded."""
        self._note(f"navarch {' '.join(words)}")
        result = self._rig.navarch(*words)
        self._note(f"  navarch {words[0]} exits with {result.returncode}: {result.stderr.strip()}")
        return result.returncode == 0

    def supply_volumes(self, world):
        """The members have no provisioner."""
        for member in map(self._rig.servers.get, MEMBERS):
            volumes = member.list(manifests.named(world, VOLUME))
            spare = sum("claimRef" not in volume["spec"] for volume in volumes)
            for _ in range(_SPARES_PER_MEMBER - spare):
                member.create(disks.volume(unique(SPARE_VOLUME)))

    def tidy(self, world):
        self.supply_volumes(world)
        found = bindings(self._rig.hub, world)
        if any(condition(binding, "RemovalHeld").get("status") == "True" for binding in found.values()):
            self.give("brake", "release")
        for name, app in world.apps.items():
            if app.exists and (binding := found.get((app.kind, name))):
                self._tidy_app(world, name, binding)

    def remove_a_retained_copy(self, world):
        """Returns whether there was one."""
        for (kind, name), binding in sorted(bindings(self._rig.hub, world).items()):
            for entry in binding["spec"].get("retained", ()) if kind != VOLUME else ():
                removed = self._excuse(Place(entry["name"], kind, name))
                where = "--cluster", entry["name"], "-n", world.namespace
                assert self.give("retained", "remove", f"{kind}/{name}", *where, "--yes"), "the order failed"
                for place in removed:
                    self._rig.servers[place.server].wait_gone(manifests.named(world, *place[1:]))
                return True
        return False

    def _tidy_app(self, world, name, binding):
        app, spec = world.apps[name], binding["spec"]
        subject = f"{app.kind}/{name}", "-n", world.namespace
        if verb := _ROLLOUT_ORDERS.get(condition(binding, "RolledOut").get("reason")):
            self.give("rollout", verb, *subject)
        if waiting := awaiting_replacement(binding):
            # Where a foreign object has its name, a replacement never becomes healthy.
            if any(place[1:] == (app.kind, name) for place in world.claimed.keys() & world.foreign):
                for member in waiting:
                    self._excuse(Place(member, app.kind, name))
                self.give("moves", "finish", *subject)
        elif app.dialect == "Karmada" and self._may_have_failed_over(app):
            shares = {target["name"]: target.get("replicas") for target in spec.get("clusters", ())}
            if shares != {member: app.share(member, app.replicas) for member in app.targets}:
                self.give("rebalance", *subject)

    def _may_have_failed_over(self, app):
        """Shares and affinity terms that have moved do not come back by themselves."""
        if any(self._rig.hub.get(cluster(member))["spec"].get("taints") for member in MEMBERS):
            return False
        with self._watcher.judge() as judge:
            return app.has_backup or (app.movable and app.divided and judge.was_tainted())

    def _excuse(self, place):
        """Tell the judge that the copy may go, with any claims that it made. Returns their places."""
        self._watcher.catch_up()
        with self._watcher.judge() as judge:
            excused = [held for held in judge.held if held.owner == place]
            for held in excused:
                judge.excuse(judge.held[held])
        return excused


def bindings(hub, world):
    """The bindings of the world's templates, by kind and name."""
    volumes = hub.list(binding_of(manifests.named(world, VOLUME)))
    found = [binding for binding in volumes if binding["spec"]["resource"]["kind"] == VOLUME]
    found += hub.list(binding_of(config_map(world.namespace)))
    return {
        (binding["spec"]["resource"]["kind"], binding["spec"]["resource"]["name"]): binding
        for binding in found
    }


def awaiting_replacement(binding):
    """The clusters that keep a copy, or its old share, until others are healthy."""
    spec = binding["spec"]
    evicted = {task["fromCluster"] for task in spec.get("gracefulEvictionTasks", ())}
    shrinking = {share["name"] for share in spec.get("keptShares", ())}
    leaving = {entry["name"] for entry in spec.get("leaving", ()) if entry.get("waitingFor") == "Replacement"}
    return evicted | shrinking | leaving


def condition(obj, type_):
    """Empty if there is none."""
    conditions = obj.get("status", {}).get("conditions", ())
    return next((found for found in conditions if found["type"] == type_), {})
