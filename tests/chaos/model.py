"""What the hub is given, and what the members should then hold. It shares no code with the planner."""

from base64 import b64encode
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.support import manifests
from tests.support.manifests import annotated, labelled, resource

PUSH, PULL, DUAL = MEMBERS = "member1", "member2", "member3"
EDITION = "example.com/edition"
"""Grows with each edit of a template, so that an older form can be told from a newer."""
WIDGETS = manifests.custom_resource_definition("example.com", "Widget")
KINDS = {"Deployment": "apps/v1", "Widget": "example.com/v1", "ConfigMap": "v1", "Secret": "v1"}
SETTINGS = {"settings-0": "ConfigMap", "settings-1": "ConfigMap", "keys-0": "Secret", "keys-1": "Secret"}
TEAMS = "east", "west"
# Each sum of weights divides each count, so no share depends on a tie or on the order of the edits.
WEIGHTS = (1,), (1, 1), (1, 2), (1, 3), (1, 1, 1), (1, 1, 2), (1, 2, 3)
REPLICAS = 12, 24, 36
_OUTAGES = [
    {"key": f"cluster.karmada.io/{taint}", "operator": "Exists", "effect": "NoSchedule"}
    for taint in ("not-ready", "unreachable")
]


class Place(NamedTuple):
    server: str
    kind: str
    name: str

    def __str__(self):
        return f"{self.kind} {self.name} on {self.server}"


@dataclass(frozen=True, kw_only=True)
class App:
    """A template, its propagation policy and its override."""

    kind: str
    targets: dict[str, int]
    """The weights count only if it is divided."""
    divided: bool = False
    uses: tuple[str, ...] = ()
    team: str = ""
    exists: bool = True
    governed: bool = True
    """Without its policy, the copies are held."""
    edition: int = 1
    replicas: int = REPLICAS[0]
    overridden: tuple[str, ...] = ()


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

    def declared(self):
        """What users have written, by place: all on the hub, but for the foreign objects."""
        on_hub = [self.template(name) for name in self.settings]
        for name, app in self.apps.items():
            on_hub += [self.template(name)] if app.exists else []
            on_hub += [self._policy(name)] if app.governed else []
            on_hub += [self._override(name)] if app.overridden else []
        on_hub += map(self._binding_policy, self.teams)
        return {Place("hub", each["kind"], each["metadata"]["name"]): each for each in on_hub} | {
            place: labelled(self._manifest(place.kind, place.name, 0), labels)
            for place, labels in self.foreign.items()
        }

    def claimed(self):
        """Each place that some policy asks for, with what its copy must contain."""
        copies = {}
        for name, app in self.apps.items():
            for member, replicas in self._shares(app).items():
                site = "overridden" if member in app.overridden else "anywhere"
                copies[Place(member, app.kind, name)] = self.template(name, replicas=replicas, site=site)
                if member in app.targets:  # A BindingPolicy pulls nothing along.
                    for used in self.settings.keys() & app.uses:
                        copies[Place(member, SETTINGS[used], used)] = self.template(used)
        return copies

    def wanted(self):
        return {place: copy for place, copy in self.claimed().items() if place not in self.foreign}

    def template(self, name, **changes):
        if name in SETTINGS:
            return self._manifest(SETTINGS[name], name, self.settings[name])
        app = self.apps[name]
        fields = {"replicas": app.replicas, "uses": app.uses} | changes
        return labelled(self._manifest(app.kind, name, app.edition, **fields), {"team": app.team})

    def named(self, kind, name="any"):
        return resource(KINDS[kind], kind, name, self.namespace)

    def _shares(self, app):
        if not app.exists:
            return {}
        whole = sum(app.targets.values())
        own = {
            member: app.replicas * weight // whole if app.divided else app.replicas
            for member, weight in app.targets.items()
        }
        return own | dict.fromkeys(self.teams.get(app.team, ()), app.replicas)

    def _manifest(self, kind, name, edition, *, replicas=1, uses=(), site="anywhere"):
        if kind == "Deployment":
            manifest = manifests.deployment(self.namespace, name, replicas=replicas, image=f"app:{edition}")
            container = manifest["spec"]["template"]["spec"]["containers"][0]
            container["env"] = [{"name": "SITE", "value": site}]
            if uses:
                references = {"ConfigMap": "configMapRef", "Secret": "secretRef"}
                container["envFrom"] = [{references[SETTINGS[used]]: {"name": used}} for used in uses]
        elif kind == "Widget":
            manifest = self.named(kind, name) | {"spec": {"model": f"mark {edition}", "site": site}}
        else:
            manifest = self.named(kind, name) | {"data": {"value": _encoded(f"edition {edition}")}}
        return annotated(manifest, {EDITION: str(edition)})

    def _policy(self, name):
        app = self.apps[name]
        where = {"weights" if app.divided else "clusters": app.targets}
        policy = manifests.propagation_policy(self.template(name), name=name, propagateDeps=True, **where)
        if app.divided:  # Shares that avoid a member during its outage would stay away from it afterwards.
            policy["spec"]["placement"]["clusterTolerations"] = _OUTAGES
        return policy

    def _override(self, name):
        app = self.apps[name]
        path = "/spec/site" if app.kind == "Widget" else "/spec/template/spec/containers/0/env/0/value"
        change = {"path": path, "operator": "replace", "value": "overridden"}
        template = self.template(name)
        return manifests.override_policy(template, name=name, clusters=app.overridden, plaintext=[change])

    def _binding_policy(self, team):
        clusters = {"matchExpressions": [{"key": "name", "operator": "In", "values": list(self.teams[team])}]}
        objects = {
            "resources": ["deployments", "widgets"],
            "namespaces": [self.namespace],
            "objectSelectors": [{"matchLabels": {"team": team}}],
        }
        spec = {"clusterSelectors": [clusters], "downsync": [objects]}
        return resource("control.kubestellar.io/v1alpha1", "BindingPolicy", team, spec=spec)


def vandalism(kind):
    """A JSON patch that changes what the hub has declared."""
    paths = {"Deployment": "/spec/template/spec/containers/0/image", "Widget": "/spec/model"}
    return [{"op": "replace", "path": paths.get(kind, "/data/value"), "value": _encoded("vandalised")}]


def differences(expected, found, path=""):
    """Where an object departs from a manifest. A server's defaults and the hub's marks are no departure."""
    if isinstance(expected, dict) and isinstance(found, dict | None):
        for key, value in expected.items():
            yield from differences(value, (found or {}).get(key), f"{path}/{key}")
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        for index, pair in enumerate(zip(expected, found, strict=True)):
            yield from differences(*pair, f"{path}/{index}")
    elif expected != found:
        yield f"{path} is {found!r}, not {expected!r}"


def _encoded(text):
    return b64encode(text.encode()).decode()
