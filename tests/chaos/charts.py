"""HelmCharts under faults: their edits, what must never happen to their releases, and how they must end.

They have a namespace and a random sequence of their own, so they change no other step of a seed.
"""

import random
from dataclasses import dataclass, replace

from tests.chaos.administrator import condition
from tests.chaos.model import CLAIM, MEMBERS, Place
from tests.support import dialects, disks
from tests.support.helm_charts import revisions
from tests.support.manifests import binding_of, config_map, secret
from tests.support.repositories import helm_chart

NAMESPACE = "chaos-charts"
VERSIONS = "1.0.0", "1.1.0"
_STATEFUL = "ledger"
"""This chart has a Deployment, a claim, and a hook that runs a Job."""


@dataclass(frozen=True)
class Chart:
    targets: tuple[str, ...]
    version: str = VERSIONS[0]
    edition: int = 1
    exists: bool = True
    was_deleted: bool = False
    """If so, it may have left a claim that no binding lists."""


@dataclass(frozen=True)
class ChartEdit:
    """Changes one declared object."""

    name: str
    subject: str
    charts: dict[str, Chart]

    def __str__(self):
        return f"{self.name}: {self.subject} {self.charts[self.subject]}"


@dataclass(frozen=True)
class ChartDrift:
    """Someone on a member deletes a release's Secret, which holds a random value."""

    place: Place

    def __str__(self):
        return f"chart drift: delete {self.place}"


class ChartScript:
    def __init__(self, seed):
        self._random = random.Random(f"charts {seed}")
        self._charts = self.start = {"paint": Chart(MEMBERS), _STATEFUL: Chart(self._targets())}

    def step(self):
        name = self._random.choice(list(self._charts))
        chart = self._charts[name]
        edits = {
            "chart values": (5, {"edition": chart.edition + 1}),
            "chart version": (3, {"version": next(other for other in VERSIONS if other != chart.version)}),
            "chart retarget": (3, {"targets": self._targets()}),
            "chart delete": (1, {"exists": False, "was_deleted": True}),
            "chart drift": (2, {}),
        }
        if not chart.exists:
            edits = {"chart create": (1, {"exists": True})}
        [edit] = self._random.choices(list(edits), [odds for odds, _ in edits.values()])
        if edit == "chart drift":
            return ChartDrift(Place(self._random.choice(chart.targets), "Secret", name))
        self._charts = self._charts | {name: replace(chart, **edits[edit][1])}
        return ChartEdit(edit, name, self._charts)

    def _targets(self):
        return tuple(sorted(self._random.sample(MEMBERS, self._random.randint(1, 2))))


def declared(charts, repository):
    """What users have written on the hub, by place. Values come before their chart."""
    on_hub = []
    for name, chart in charts.items():
        template = helm_chart(NAMESPACE, repository, name, version=chart.version, timeoutSeconds=30)
        values = {"colour": str(chart.edition)}
        if name == _STATEFUL:
            values |= {
                "image": "app:1",
                "migration": {"suspend": False},
                "extra": [disks.claim(NAMESPACE, name)],
            }
        on_hub.append(dialects.globalization(template, dialects.override(values, "Helm"), name=name))
        on_hub.append(dialects.subscription(template, weights=dict.fromkeys(chart.targets, 1), name=name))
        on_hub += [template] if chart.exists else []
    return {Place("hub", obj["kind"], obj["metadata"]["name"]): obj for obj in on_hub}


class ChartJudge:
    """Rules on each change in the charts' namespace on a member. It does no I/O."""

    def __init__(self):
        self._declared, self._held = [], {}

    def settle(self):
        del self._declared[:-1]

    def declare(self, charts):
        self._declared.append(charts)

    def see(self, place, new, *, is_hub_held, tainted=()):
        """Take note of a change, and return the violations in it. A taint may evict a release."""
        old, self._held[place] = self._held.get(place), new
        found = self._violations(place, old, new, is_hub_held, place.server in tainted)
        return [f"{violation}: {place}" for violation in found]

    def _violations(self, place, old, new, is_hub_held, is_tainted):
        if is_hub_held and place.name.startswith("sh.helm.release."):
            yield "a restored hub ran Helm before it was released"
        past = [charts[place.name] for charts in self._declared if place.name in charts]
        if not (past and _is_living(old)):
            return
        always_wanted = not is_tainted and all(it.exists and place.server in it.targets for it in past)
        if _is_living(new):
            if place.kind == "ConfigMap" and int(new["data"]["colour"]) < int(old["data"]["colour"]):
                yield "a release went back to older values"
        elif place.kind == CLAIM and old["status"]["phase"] == "Bound":
            yield "a release's bound claim was deleted"
        elif place.kind != "Secret" and always_wanted:
            yield "a wanted release was uninstalled"


def problems(rig, charts):
    """How the members and the bindings differ from what is declared."""
    for name, chart in charts.items():
        binding = rig.hub.get(binding_of(helm_chart(NAMESPACE, "", name)))
        retained = {entry["name"] for entry in binding["spec"].get("retained", ())} if binding else set()
        for member in MEMBERS:
            found = _problems_on(rig.servers[member], name, chart, is_retained=member in retained)
            yield from (f"the release {name} on {member} {problem}" for problem in found)
        if not chart.exists:
            yield from [f"the deleted HelmChart {name} has a binding"] if binding else []
        elif (
            not binding
            or binding["spec"].get("leaving")
            or condition(binding, "FullyApplied").get("status") != "True"
        ):
            yield f"the HelmChart {name} is moving, or not applied: {binding and binding.get('status')}"


def is_braked(rig):
    bindings = rig.hub.list(binding_of(config_map(NAMESPACE)))
    return any(condition(binding, "RemovalHeld").get("status") == "True" for binding in bindings)


def _problems_on(member, name, chart, *, is_retained):
    history, settings = (
        list(revisions(member, NAMESPACE, name).values()),
        member.get(config_map(NAMESPACE, name)),
    )
    if chart.exists and member.name in chart.targets:
        if history[-1:] != ["deployed"]:
            yield f"has the revisions {history}"
        elif not (settings and member.get(secret(NAMESPACE, name))):
            yield "lacks an object"
        elif (settings["data"]["colour"], settings["data"]["version"]) != (str(chart.edition), chart.version):
            yield f"has {settings['data']}"
        return
    if history or settings:
        yield "should not be there"
    record = secret("navarch-system", f"navarch.release.{NAMESPACE}.{name}")
    left = [bool(member.get(obj)) for obj in (disks.claim(NAMESPACE, name), record)]
    if left != [is_retained] * 2 and not (chart.was_deleted and all(left)):
        yield f"is {'' if is_retained else 'not '}retained, and has left [claim, record]: {left}"


def _is_living(obj):
    return obj is not None and "deletionTimestamp" not in obj["metadata"]
