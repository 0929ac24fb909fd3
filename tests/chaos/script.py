"""The steps of a run. They follow from the seed alone; only their timing is left to the machine."""

import random
from dataclasses import dataclass, replace
from typing import NamedTuple

from tests.chaos.charts import ChartDrift, ChartEdit, ChartScript
from tests.chaos.manifests import declared
from tests.chaos.model import (
    CLAIM,
    DIVIDED_REPLICAS,
    DUAL,
    GUARDS,
    MEMBERS,
    PULL,
    PUSH,
    SETTINGS,
    TEAMS,
    VOLUME,
    WEIGHTS,
    WHOLE_REPLICAS,
    App,
    Place,
    World,
)
from tests.chaos.releases import ReleaseScript, Upgrade
from tests.chaos.services import Backends, ServiceScript

FAULTS_PER_ROUND = 25
ROUNDS_PER_RESTORE = 3
PINNED_APPS = 12
BRIEF, LONG = (0.2, 2.5), (17.0, 28.0)
"""Seconds. A long fault outlasts the leases and the failure threshold, and most a link's timeout."""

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
MEMBER_LINKS = f"hub>{PUSH}", *(f"{agent}>hub" for agent in AGENTS)
NODES = tuple(f"{member}-node" for member in MEMBERS)

_STATEFUL = CLAIM, *GUARDS
MOVABLE_APPS = {
    "database": {"companions": _STATEFUL, "uses": ("keys-0",)},
    "shards": {"companions": _STATEFUL, "uses": ("settings-0",), "divided": True},
    "store": {"companions": GUARDS, "kind": "StatefulSet"},
    "standby": {"companions": (CLAIM,), "has_backup": True},
    "staged": {"companions": GUARDS, "uses": ("settings-1",), "staged": True},
    "bound": {"companions": (*_STATEFUL, VOLUME), "dialect": "KubeStellar"},
    "subscribed": {"companions": _STATEFUL, "dialect": "Clusternet", "divided": True},
}
_PLAIN_KINDS = "Deployment", "Widget", "ConfigMap", "Secret"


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
    Odds("drain", MEMBERS, 6),
    Odds("evict", MEMBERS, 5),
    Odds("fail over", MEMBER_LINKS, 3),
    Odds("starve", NODES, 10, 1),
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
class Order:
    """A command that may well fail, as when no wave is waiting or the hub is away."""

    words: tuple[str, ...]

    def __str__(self):
        return f"order: {' '.join(self.words)}"


@dataclass(frozen=True)
class Restore:
    """The hub's store goes back to a snapshot from before these edits."""

    edits: list[Edit]

    def __str__(self):
        return f"restore the hub to before: {'; '.join(map(str, self.edits))}"


@dataclass(frozen=True)
class StalledMove:
    """Apps move to a member where no pod can start, until the move is called off.

    Elsewhere a replacement is ready so soon that a hub which does not wait for it would seldom be caught.
    """

    member: str
    apps: tuple[str, ...]

    def __str__(self):
        return f"stalled move: {', '.join(self.apps)} to {self.member}"


@dataclass(frozen=True)
class Round:
    opening: list[Restore | StalledMove | Edit]
    """Made on the settled fleet, since what these lead to depends on what the members hold."""
    steps: list[Fault | Edit | Drift | Order | ChartEdit | ChartDrift | Upgrade | Backends]


class Script:
    def __init__(self, seed, faults, *, brief=False):
        """A brief script has no fault that the fleet can get over only by waiting."""
        self.seed, self._random = seed, random.Random(seed)
        self._editions = iter(range(2, 10**9))
        self._odds = [odds for odds in ODDS if not (brief and odds.fault in ("strand", "fail over"))]
        self._brief, self._spared = brief, set()
        self.charts, self._whole_release = ChartScript(seed), ReleaseScript(seed)
        self._shared_service = ServiceScript(seed)
        self._world = self.start = self._first_world()
        sizes = (min(FAULTS_PER_ROUND, faults - done) for done in range(0, faults, FAULTS_PER_ROUND))
        self.rounds = [self._round(number, size) for number, size in enumerate(sizes)]

    def _first_world(self):
        apps = {}
        for number in range(PINNED_APPS):
            is_widget, divided = number % 3 == 2, number % 6 == 1
            apps[f"app-{number}"] = App(
                kind="Widget" if is_widget else "Deployment",
                targets=self._targets(),
                divided=divided,
                replicas=_replicas(divided)[0],
                uses=() if is_widget else tuple(self._random.sample(list(SETTINGS), number // 3 % 3)),
                team=self._random.choice(("", "", *TEAMS)),
            )
        for name, traits in MOVABLE_APPS.items():
            app = App(**{"kind": "Deployment"} | traits, movable=True, targets={})
            apps[name] = replace(app, targets=self._targets(app), replicas=_replicas(app.divided)[0])
        foreign = {Place(member, kind, "local"): {} for member in MEMBERS for kind in _PLAIN_KINDS}
        foreign |= {Place(member, "Deployment", f"app-{3 * n}"): {} for n, member in enumerate(MEMBERS)}
        teams = {team: self._some_members() for team in TEAMS}
        settings = dict.fromkeys(SETTINGS, 1)
        return World(namespace="chaos", apps=apps, settings=settings, teams=teams, foreign=foreign)

    def _round(self, number, size):
        opening = [] if number % ROUNDS_PER_RESTORE else [self._restore()]
        opening += filter(
            None, (self._stalled_move(), self._orphan(), self._create_foreign(), self._delete_foreign())
        )
        faults = [self._fault("brief") for _ in range(size)]
        if not self._brief:
            faults[self._random.randrange(size // 2 + 1)] = self._fault("long")
        steps = []
        for fault in faults:
            steps += fault, self._change(), self._change(), self.charts.step(), *self._whole_release.steps()
            steps += self._shared_service.steps()
        return Round(opening, steps)

    def _restore(self):
        """Each edit is to another app, and only the setting may be staged. Declaring them changes no copy."""
        edits, spared = [self._edit_setting()], {name for name, app in self._world.apps.items() if app.staged}
        for make in self._edit, self._scale, self._move, self._delete:
            before, self._spared = self._world.apps, spared
            edits.append(make())
            spared |= {name for name, app in self._world.apps.items() if app != before[name]}
        self._spared = set()
        return Restore(list(filter(None, edits)))

    def _stalled_move(self):
        """The move is to the member that lacks the most apps. One with a backup would fail over."""
        apps = {name: app for name, app in self._world.apps.items() if app.movable and not app.has_backup}
        lacking = {
            member: tuple(name for name, app in apps.items() if app.exists and member not in app.targets)
            for member in MEMBERS
        }
        member = max(MEMBERS, key=lambda name: len(lacking[name]))
        return StalledMove(member, lacking[member]) if lacking[member] else None

    def _fault(self, length):
        [odds] = self._random.choices(self._odds, [getattr(row, length) for row in self._odds])
        seconds = round(self._random.uniform(*(LONG if length == "long" else BRIEF)), 1)
        return Fault(odds.fault, self._random.choice(odds.targets), seconds)

    def _change(self):
        """Most move nothing, since a copy that is given up once is unguarded for the rest of the round."""
        odds = {
            self._edit: 12,
            self._scale: 3,
            self._override: 3,
            self._retarget: 4,
            self._move: 10,
            self._release: 2,
            self._order: 2,
            self._delete_claim: 3,
            self._create_claim: 6,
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

    def _release(self):
        return self._amend("release", lambda app: app.exists and app.staged, edition=next(self._editions))

    def _scale(self):
        return self._amend(
            "scale", _is_live, replicas=lambda app: self._random.choice(_replicas(app.divided))
        )

    def _override(self):
        clusters = self._random.choice(((), self._some_members()))
        return self._amend("override", lambda app: _is_live(app) and _is_karmadas(app), overridden=clusters)

    def _retarget(self):
        return self._amend("retarget", lambda app: app.governed and not app.movable, targets=self._targets)

    def _move(self):
        return self._amend("retarget", lambda app: app.movable, targets=self._targets)

    def _delete(self):
        """A Subscription that misses a feed would hold the others."""
        return self._amend("delete", lambda app: app.exists and _is_karmadas(app), exists=False)

    def _create(self):
        def fits(app):
            return app.governed and not app.exists and not app.lacks_claim

        return self._amend("create", fits, exists=True, edition=next(self._editions))

    def _delete_claim(self):
        """Kubernetes keeps a claim for as long as a pod uses it, so its app goes first."""
        return self._amend(
            "delete claim",
            lambda app: CLAIM in app.companions and not app.exists,
            companions=lambda app: tuple(kind for kind in app.companions if kind != CLAIM),
            lacks_claim=True,
        )

    def _create_claim(self):
        return self._amend(
            "create claim",
            lambda app: app.lacks_claim,
            companions=lambda app: (CLAIM, *app.companions),
            lacks_claim=False,
        )

    def _order(self):
        world = self._world
        name = self._random.choice(
            [name for name, app in world.apps.items() if app.movable and _is_karmadas(app)]
        )
        verb = ("rollout", "approve") if world.apps[name].staged else ("rebalance",)
        return Order((*verb, f"{world.apps[name].kind}/{name}", "-n", world.namespace))

    def _orphan(self):
        return self._amend(
            "delete policy", lambda app: _is_live(app) and not (app.team or app.movable), governed=False
        )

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

    def _create_foreign(self):
        """A foreign object with an app's name, where there is no copy yet. Some are another hub's."""
        world, labels = self._world, self._random.choice(({}, {"navarch.io/hub": "another"}))
        pinned = {name: app for name, app in world.apps.items() if not app.movable}
        places = {Place(member, app.kind, name) for member in MEMBERS for name, app in pinned.items()}
        if not (vacant := sorted(places - world.claimed.keys() - world.foreign.keys())):
            return None
        place = self._random.choice(vacant)
        return self._become("create foreign", str(place), foreign=world.foreign | {place: labels})

    def _delete_foreign(self):
        world = self._world
        clashing = [place for place in world.foreign if place.name in world.apps]
        if not (places := [place for place in clashing if world.apps[place.name].governed]):
            return None
        place = self._random.choice(places)
        return self._become("remove foreign", str(place), foreign=_without(world.foreign, place))

    def _drift(self):
        held = {name for name, app in self._world.apps.items() if not app.governed}
        places = sorted(
            place for place in self._world.wanted if place.kind in _PLAIN_KINDS and place.name not in held
        )
        return Drift(self._random.choice(places), self._random.random() < 0.4) if places else None

    def _amend(self, edit, fits, **change):
        """Change one of the apps that fit. A value that is a function is called with that app."""
        apps = self._world.apps
        if not (names := [name for name, app in apps.items() if fits(app) and name not in self._spared]):
            return None
        name = self._random.choice(names)
        change = {field: value(apps[name]) if callable(value) else value for field, value in change.items()}
        return self._become(edit, f"{name} {change}", apps=apps | {name: replace(apps[name], **change)})

    def _become(self, edit, subject, **change):
        before, self._world = self._world, replace(self._world, **change)
        return Edit(edit, subject, self._world) if declared(self._world) != declared(before) else None

    def _targets(self, app=None):
        weights = (1,) if app and app.has_backup else self._random.choice(WEIGHTS)
        return dict(sorted(zip(self._random.sample(MEMBERS, len(weights)), weights, strict=True)))

    def _some_members(self):
        return tuple(sorted(self._random.sample(MEMBERS, self._random.randint(1, 2))))


def _is_live(app):
    return app.exists and app.governed


def _is_karmadas(app):
    return app.dialect == "Karmada"


def _replicas(divided):
    return DIVIDED_REPLICAS if divided else WHOLE_REPLICAS


def _without(entries, key):
    return {name: value for name, value in entries.items() if name != key}
