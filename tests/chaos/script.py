"""The steps of a run. They follow from the seed alone; only their timing is left to the machine."""

import random
from dataclasses import dataclass, replace
from typing import NamedTuple

from tests.chaos.model import (
    DUAL,
    KINDS,
    MEMBERS,
    PULL,
    PUSH,
    REPLICAS,
    SETTINGS,
    TEAMS,
    WEIGHTS,
    App,
    Place,
    World,
)

FAULTS_PER_ROUND = 25
APPS = 16
BRIEF, LONG = (0.2, 2.5), (17.0, 28.0)
"""Seconds. A long fault outlasts the leases and the failure threshold, and most outlast a link's patience."""

HUBS = "leader", "leader", "standby"
AGENTS = f"{PULL}-agent", f"{DUAL}-agent"
SERVERS = tuple(f"{cluster}-apiserver" for cluster in ("hub", *MEMBERS))
LINKS = (
    *(f"{role}>hub" for role in HUBS),
    f"hub>{PUSH}",
    f"hub>{PUSH}",
    *(f"{agent}>{server}" for agent in AGENTS for server in ("hub", agent.removesuffix("-agent"))),
)
STORAGE_LINKS = tuple(f"{server}>etcd" for server in SERVERS)


class Odds(NamedTuple):
    fault: str
    targets: tuple[str, ...]
    brief: int
    long: int = 0


ODDS = (
    Odds("kill", HUBS, 9, 1),
    Odds("kill", AGENTS, 7, 2),
    Odds("kill", SERVERS, 4, 2),
    Odds("kill", ("etcd",), 2),
    Odds("terminate", HUBS + AGENTS, 6),
    Odds("pause", HUBS, 5, 4),
    Odds("pause", AGENTS, 5, 2),
    Odds("pause", SERVERS, 6, 2),
    Odds("pause", ("etcd",), 3, 1),
    Odds("cut", LINKS, 16, 3),
    Odds("cut", STORAGE_LINKS, 2),
    Odds("stall", LINKS, 10, 3),
    Odds("delay", LINKS + STORAGE_LINKS, 12, 1),
    Odds("strand", LINKS, 2),
    Odds("compact", SERVERS, 4),
    Odds("rotate token", (PUSH,), 4),
    Odds("renew certificate", AGENTS, 2),
)


@dataclass(frozen=True)
class Fault:
    name: str
    target: str
    seconds: float

    def __str__(self):
        return f"{self.name} {self.target} ({self.seconds} s)"


@dataclass(frozen=True)
class Edit:
    """Changes one declared object, since the hub may see any state between two writes."""

    name: str
    subject: str
    world: World

    def __str__(self):
        return f"{self.name}: {self.subject}"


@dataclass(frozen=True)
class Drift:
    """Someone on a member changes or deletes a copy."""

    place: Place
    delete: bool

    def __str__(self):
        return f"drift: {'delete' if self.delete else 'change'} {self.place}"


@dataclass(frozen=True)
class Round:
    opening: list[Edit]
    """Made on the settled fleet, since what these lead to depends on what the members hold."""
    steps: list[Fault | Edit | Drift]


class Script:
    def __init__(self, seed, faults, *, brief=False):
        """A brief script has no fault that the fleet can get over only by waiting."""
        self.seed, self._random = seed, random.Random(seed)
        self._editions = iter(range(2, 10**9))
        self._odds = [each for each in ODDS if not (brief and each.fault == "strand")]
        self._brief = brief
        self._world = self.start = self._first_world()
        sizes = (min(FAULTS_PER_ROUND, faults - done) for done in range(0, faults, FAULTS_PER_ROUND))
        self.rounds = list(map(self._round, sizes))

    def _first_world(self):
        apps = {}
        for number in range(APPS):
            is_widget = number % 4 == 3
            apps[f"app-{number}"] = App(
                kind="Widget" if is_widget else "Deployment",
                targets=self._targets(),
                divided=number % 4 == 1,
                uses=() if is_widget else tuple(self._random.sample(list(SETTINGS), number % 3)),
                team=self._random.choice(("", "", *TEAMS)),
            )
        foreign = {Place(member, kind, "local"): {} for member in MEMBERS for kind in KINDS}
        foreign |= {Place(member, "Deployment", f"app-{number}"): {} for number, member in enumerate(MEMBERS)}
        teams = {team: self._some_members() for team in TEAMS}
        settings = dict.fromkeys(SETTINGS, 1)
        return World(namespace="chaos", apps=apps, settings=settings, teams=teams, foreign=foreign)

    def _round(self, size):
        opening = list(filter(None, (self._orphan(), self._plant(), self._uproot())))
        faults = [self._fault("brief") for _ in range(size)]
        if not self._brief:
            faults[self._random.randrange(size // 2 + 1)] = self._fault("long")
        steps = []
        for fault in faults:
            steps += fault, self._change(), self._change()
        return Round(opening, steps)

    def _fault(self, length):
        [odds] = self._random.choices(self._odds, [getattr(each, length) for each in self._odds])
        seconds = round(self._random.uniform(*(LONG if length == "long" else BRIEF)), 1)
        return Fault(odds.fault, self._random.choice(odds.targets), seconds)

    def _change(self):
        """Most move nothing, since a copy that is given up once is unguarded for the rest of the round."""
        odds = {
            self._edit: 12,
            self._scale: 3,
            self._override: 3,
            self._retarget: 6,
            self._delete: 2,
            self._create: 9,
            self._restore_policy: 2,
            self._edit_setting: 4,
            self._delete_setting: 0.5,
            self._move_team: 1,
            self._drift: 6,
        }
        while True:
            [make] = self._random.choices(list(odds), list(odds.values()))
            if step := make():
                return step

    def _edit(self):
        return self._amend("edit", _is_live, edition=next(self._editions))

    def _scale(self):
        return self._amend("scale", _is_live, replicas=self._random.choice(REPLICAS))

    def _override(self):
        return self._amend("override", _is_live, overridden=self._random.choice(((), self._some_members())))

    def _retarget(self):
        return self._amend("retarget", lambda app: app.governed, targets=self._targets())

    def _delete(self):
        return self._amend("delete", lambda app: app.exists, exists=False)

    def _create(self):
        edition = next(self._editions)
        return self._amend(
            "create", lambda app: app.governed and not app.exists, exists=True, edition=edition
        )

    def _orphan(self):
        return self._amend("delete policy", lambda app: _is_live(app) and not app.team, governed=False)

    def _restore_policy(self):
        return self._amend("restore policy", lambda app: not app.governed, governed=True)

    def _edit_setting(self):
        name = self._random.choice(list(SETTINGS))
        return self._become("edit", name, settings=self._world.settings | {name: next(self._editions)})

    def _delete_setting(self):
        name = self._random.choice(list(SETTINGS))
        return self._become("delete", name, settings=_without(self._world.settings, name))

    def _move_team(self):
        team, clusters = self._random.choice(TEAMS), self._random.choice(((), *[self._some_members()] * 3))
        teams = self._world.teams | {team: clusters} if clusters else _without(self._world.teams, team)
        return self._become("overlap", f"{team} {clusters}", teams=teams)

    def _plant(self):
        """A namesake on a member that has no copy yet. Some are another hub's."""
        world, labels = self._world, self._random.choice(({}, {"navarch.io/hub": "another"}))
        places = {Place(member, app.kind, name) for member in MEMBERS for name, app in world.apps.items()}
        if not (vacant := sorted(places - world.claimed().keys() - world.foreign.keys())):
            return None
        place = self._random.choice(vacant)
        return self._become("plant foreign", str(place), foreign=world.foreign | {place: labels})

    def _uproot(self):
        world = self._world
        namesakes = [each for each in world.foreign if each.name in world.apps]
        if not (places := [each for each in namesakes if world.apps[each.name].governed]):
            return None
        place = self._random.choice(places)
        return self._become("remove foreign", str(place), foreign=_without(world.foreign, place))

    def _drift(self):
        held = {name for name, app in self._world.apps.items() if not app.governed}
        places = sorted(each for each in self._world.wanted() if each.name not in held)
        return Drift(self._random.choice(places), self._random.random() < 0.4) if places else None

    def _amend(self, edit, fits, **change):
        apps = self._world.apps
        if not (names := [name for name, app in apps.items() if fits(app)]):
            return None
        name = self._random.choice(names)
        return self._become(edit, f"{name} {change}", apps=apps | {name: replace(apps[name], **change)})

    def _become(self, edit, subject, **change):
        before, self._world = self._world, replace(self._world, **change)
        return Edit(edit, subject, self._world) if self._world.declared() != before.declared() else None

    def _targets(self):
        weights = self._random.choice(WEIGHTS)
        return dict(sorted(zip(self._random.sample(MEMBERS, len(weights)), weights, strict=True)))

    def _some_members(self):
        return tuple(sorted(self._random.sample(MEMBERS, self._random.randint(1, 2))))


def _is_live(app):
    return app.exists and app.governed


def _without(entries, key):
    return {name: value for name, value in entries.items() if name != key}
