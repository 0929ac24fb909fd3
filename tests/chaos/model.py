"""What the hub is given, and what the members hold once all is over. It shares no code with the planner."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

PUSH, PULL, DUAL = MEMBERS = "member1", "member2", "member3"
EDITION = "example.com/edition"
"""Grows with each edit of a template, so that an older form can be told from a newer."""
CLAIM, VOLUME = STORAGE = "PersistentVolumeClaim", "PersistentVolume"
WORKLOADS = "Deployment", "StatefulSet"
GUARDS = "Service", "NetworkPolicy"
KINDS = {
    **dict.fromkeys(WORKLOADS, "apps/v1"),
    **dict.fromkeys(("ConfigMap", "Secret", "Service", *STORAGE), "v1"),
    "NetworkPolicy": "networking.k8s.io/v1",
    "Widget": "example.com/v1",
}
SETTINGS = {"settings-0": "ConfigMap", "settings-1": "ConfigMap", "keys-0": "Secret", "keys-1": "Secret"}
TEAMS = "east", "west"
# Each sum of weights divides each count, so no share depends on a tie or on the order of the edits.
WEIGHTS = (1,), (1,), (1, 1), (1, 2), (1, 1, 1), (1, 2, 3)
DIVIDED_REPLICAS, WHOLE_REPLICAS = (6, 12), (1, 2)
_POD_CLAIM = re.compile(r"data-(.+)-[0-9]+")


class Place(NamedTuple):
    server: str
    kind: str
    name: str

    def __str__(self):
        return f"{self.kind} {self.name} on {self.server}"

    @property
    def owner(self):
        """The place of the StatefulSet that made this claim. Anything else has a template of its own."""
        made = self.kind == CLAIM and _POD_CLAIM.fullmatch(self.name)
        return Place(self.server, "StatefulSet", made[1]) if made else self


@dataclass(frozen=True, kw_only=True)
class App:
    """A template, its policy and its override."""

    kind: str
    targets: dict[str, int]
    """The weights count only if it is divided."""
    dialect: Literal["Karmada", "KubeStellar", "Clusternet"] = "Karmada"
    divided: bool = False
    movable: bool = False
    """Whether taints and drains move it. Otherwise it tolerates them all."""
    has_backup: bool = False
    """It has one target, and fails over to the next member, also for bad health."""
    staged: bool = False
    uses: tuple[str, ...] = ()
    companions: tuple[str, ...] = ()
    """The kinds of the other templates of its name that go with it."""
    lacks_claim: bool = False
    """Its claim's template is deleted, and has to come back before the app does."""
    team: str = ""
    exists: bool = True
    governed: bool = True
    """Without its policy, the copies are held."""
    edition: int = 1
    replicas: int = 1
    overridden: tuple[str, ...] = ()

    @property
    def backup(self):
        [primary] = self.targets
        return MEMBERS[(MEMBERS.index(primary) + 1) % len(MEMBERS)]

    def share(self, member, replicas):
        weight = self.targets.get(member, 0)
        return replicas * weight // sum(self.targets.values()) if self.divided else replicas * bool(weight)


@dataclass(frozen=True, kw_only=True)
class World:
    namespace: str
    apps: dict[str, App] = field(default_factory=dict)
    settings: dict[str, int] = field(default_factory=dict)
    """The edition of each dependency that exists."""
    teams: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The clusters of each BindingPolicy, which overlaps the propagation policies of its team."""
    foreign: dict[Place, dict[str, str]] = field(default_factory=dict)
    """The labels of each object that is not this hub's."""

    @cached_property
    def claimed(self):
        """Each place that some policy asks for, with its replicas if it is an app's."""
        places = {}
        for name, app in self.apps.items():
            for member in app.targets:
                follows = {CLAIM} if app.dialect == "Karmada" and not app.exists else set()
                places |= {Place(member, kind, name): None for kind in app.companions if kind not in follows}
                if app.exists:
                    places[Place(member, app.kind, name)] = app.share(member, app.replicas)
                    used = self.settings.keys() & app.uses
                    places |= {Place(member, SETTINGS[setting], setting): None for setting in used}
            for member in self.teams.get(app.team, ()) if app.exists else ():
                places[Place(member, app.kind, name)] = app.replicas  # A BindingPolicy pulls nothing along.
        return places

    @cached_property
    def wanted(self):
        return self.claimed.keys() - self.foreign.keys()

    def guarded(self, *, is_tainted):
        """The wanted places that the hub has no reason to leave, on a member with or without a taint."""
        if is_tainted:
            pinned = {name: app for name, app in self.apps.items() if not app.movable}
            return replace(self, apps=pinned, teams={}).wanted
        return replace(self, apps={name: app for name, app in self.apps.items() if not app.has_backup}).wanted

    def placements(self, name):
        """The sets of clusters that an app may run on, each with the policy that asks for it."""
        app = self.apps[name]
        placements = [("own", set(app.targets))]
        placements += [("own", {app.backup})] if app.has_backup else []
        placements += [("team", set(self.teams.get(app.team, ())))] if app.team else []
        return placements

    def least_share(self, place, replicas):
        """The smallest share of these replicas that a policy gives the place, or 0 if none wants it."""
        is_named = any(place.server in clusters for _, clusters in self.placements(place.name))
        return self.apps[place.name].share(place.server, replicas) or replicas * is_named

    def has_template(self, place):
        place = place.owner
        if app := self.apps.get(place.name):
            return app.exists if place.kind == app.kind else place.kind in app.companions
        return place.name in self.settings

    def relies_on(self, name, place):
        """Whether an app's pods use the object or are guarded by it. A team's pods may run without it."""
        app = self.apps.get(name)
        return bool(app) and not app.team and place.name in (name, *app.uses)
