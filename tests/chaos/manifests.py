"""A world as manifests: what users write, and what each copy must contain."""

from base64 import b64encode

from tests.chaos.model import CLAIM, EDITION, KINDS, MEMBERS, SETTINGS, VOLUME, WORKLOADS, Place
from tests.support import dialects, disks, manifests
from tests.support.manifests import annotated, labelled, resource

WIDGETS = manifests.custom_resource_definition("example.com", "Widget")
FAILOVER = resource(
    manifests.POLICY_API,
    "ClusterTaintPolicy",
    "outage",
    spec={
        "addOnConditions": [{"conditionType": "Ready", "operator": "NotIn", "statusValues": ["True"]}],
        "removeOnConditions": [{"conditionType": "Ready", "operator": "In", "statusValues": ["True"]}],
        "taints": [{"key": "example.com/outage", "effect": "NoExecute"}],
    },
)
LOCAL_CLAIM = "local-user"
"""Each member's own claim, which binds the volume that the hub delivers."""
_DELIVERED = {"storageClassName": "delivered"}
_SLOW_TO_STOP = {"simulated.navarch.io/stop-seconds": "2"}
"""So that a pod outlasts its workload, as real ones do."""
_UNHEALTHY_SECONDS = 10


def named(world, kind, name="any"):
    return resource(KINDS[kind], kind, name, None if kind == VOLUME else world.namespace)


def declared(world):
    """What users have written, by place: all on the hub, but for the foreign objects."""
    on_hub = [template(world, SETTINGS[name], name) for name in world.settings]
    for name, app in world.apps.items():
        on_hub += [template(world, kind, name) for kind in app.companions]
        on_hub += [_rollout_policy(world, name)] if app.staged else []
        on_hub += [template(world, app.kind, name)] if app.exists else []
        on_hub += [_POLICIES[app.dialect](world, name)] if app.governed else []
        on_hub += [_override(world, name)] if app.overridden else []
    on_hub += [_team_policy(world, team) for team in world.teams]
    return {Place("hub", obj["kind"], obj["metadata"]["name"]): obj for obj in on_hub} | {
        place: labelled(_manifest(world, place.kind, place.name, 0), labels)
        for place, labels in world.foreign.items()
    }


def copy(world, place):
    """What the copy in a claimed place must contain."""
    if (replicas := world.claimed[place]) is None:
        return template(world, place.kind, place.name)
    site = "overridden" if place.server in world.apps[place.name].overridden else "anywhere"
    return template(world, place.kind, place.name, replicas=replicas, site=site)


def template(world, kind, name, **changes):
    if name in SETTINGS:
        return _manifest(world, kind, name, world.settings[name])
    app = world.apps[name]
    if kind != app.kind:
        return _companion(world, kind, name)
    fields = {"replicas": app.replicas, "uses": app.uses, "mounts": CLAIM in app.companions} | changes
    return labelled(_manifest(world, kind, name, app.edition, **fields), {"team": app.team})


def local_claim(world):
    return _with_spec(disks.claim(world.namespace, LOCAL_CLAIM), _DELIVERED)


def vandalism(kind):
    """A JSON patch that changes what the hub has declared."""
    paths = dict.fromkeys(WORKLOADS, "/spec/template/spec/containers/0/image") | {"Widget": "/spec/model"}
    return [{"op": "replace", "path": paths.get(kind, "/data/value"), "value": _encoded("vandalised")}]


def _manifest(world, kind, name, edition, *, replicas=0, uses=(), mounts=False, site="anywhere"):
    if kind in WORKLOADS:
        manifest = _workload(world.namespace, kind, name, replicas=replicas, image=f"app:{edition}")
        manifest["spec"]["template"]["metadata"]["annotations"] = _SLOW_TO_STOP
        pod = manifest["spec"]["template"]["spec"]
        container = pod["containers"][0]
        container["env"] = [{"name": "SITE", "value": site}]
        if uses:
            references = {"ConfigMap": "configMapRef", "Secret": "secretRef"}
            container["envFrom"] = [{references[SETTINGS[used]]: {"name": used}} for used in uses]
        if mounts:
            pod["volumes"] = [disks.mount(name)]
    elif kind == "Widget":
        manifest = named(world, kind, name) | {"spec": {"model": f"mark {edition}", "site": site}}
    else:
        manifest = named(world, kind, name) | {"data": {"value": _encoded(f"edition {edition}")}}
    return annotated(manifest, {EDITION: str(edition)})


def _workload(namespace, kind, name, **fields):
    """An edit takes no ready pod away, so only the hub can leave an app without one."""
    if kind == "StatefulSet":
        stateful_set = disks.stateful_set(namespace, name, **fields)
        return _with_spec(stateful_set, {"updateStrategy": {"type": "OnDelete"}})
    strategy = {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": "100%"}}
    return manifests.deployment(namespace, name, strategy=strategy, revisionHistoryLimit=0, **fields)


def _companion(world, kind, name):
    fence = {"podSelector": {"matchLabels": {"app": name}}, "policyTypes": ["Ingress"]}
    return {
        "Service": manifests.service(world.namespace, name),
        "NetworkPolicy": named(world, "NetworkPolicy", name) | {"spec": fence},
        CLAIM: disks.claim(world.namespace, name),
        VOLUME: _with_spec(disks.volume(name), _DELIVERED),
    }[kind]


def _selected(world, name):
    app = world.apps[name]
    return [named(world, kind, name) for kind in (app.kind, *app.companions)]


def _propagation_policy(world, name):
    app, selected = world.apps[name], [obj for obj in _selected(world, name) if obj["kind"] != CLAIM]
    where = {"weights" if app.divided else "clusters": app.targets}
    policy = manifests.propagation_policy(*selected, name=name, propagateDeps=True, **where)
    if not app.movable:
        policy["spec"]["placement"]["clusterTolerations"] = [{"operator": "Exists"}]
    if app.has_backup:
        terms = {"primary": list(app.targets), "backup": [app.backup]}
        affinities = [{"affinityName": term, "clusterNames": clusters} for term, clusters in terms.items()]
        failover = {"application": {"decisionConditions": {"tolerationSeconds": _UNHEALTHY_SECONDS}}}
        return _with_spec(policy, {"placement": {"clusterAffinities": affinities}, "failover": failover})
    return policy


def _subscription(world, name):
    dividing = {"schedulingStrategy": "Dividing", "dividingScheduling": {"type": "Static"}}
    return dialects.subscription(
        *_selected(world, name), weights=world.apps[name].targets, name=name, **dividing
    )


def _own_binding_policy(world, name):
    resources = ["deployments", "services", "networkpolicies", "persistentvolumeclaims", "persistentvolumes"]
    return _binding_policy(name, world.apps[name].targets, {"resources": resources, "objectNames": [name]})


def _team_policy(world, team):
    objects = {
        "resources": ["deployments", "widgets"],
        "namespaces": [world.namespace],
        "objectSelectors": [{"matchLabels": {"team": team}}],
    }
    return _binding_policy(team, world.teams[team], objects)


def _binding_policy(name, clusters, objects):
    spec = {"clusterSelectors": [dialects.named(*clusters)], "downsync": [objects]}
    return resource(dialects.KUBESTELLAR, "BindingPolicy", name, spec=spec)


_POLICIES = {"Karmada": _propagation_policy, "KubeStellar": _own_binding_policy, "Clusternet": _subscription}


def _rollout_policy(world, name):
    kind, (first, *rest) = world.apps[name].kind, MEMBERS
    waves = [
        {"clusters": {"clusterNames": [first]}},
        {"clusters": {"clusterNames": rest}, "requireApproval": True},
    ]
    spec = {"resourceSelectors": [{"apiVersion": KINDS[kind], "kind": kind, "name": name}], "waves": waves}
    return resource("navarch.io/v1alpha1", "RolloutPolicy", name, world.namespace, spec=spec)


def _override(world, name):
    app = world.apps[name]
    path = "/spec/site" if app.kind == "Widget" else "/spec/template/spec/containers/0/env/0/value"
    change = {"path": path, "operator": "replace", "value": "overridden"}
    selected = named(world, app.kind, name)
    return manifests.override_policy(selected, name=name, clusters=app.overridden, plaintext=[change])


def _with_spec(manifest, fields):
    return manifest | {"spec": manifest["spec"] | fields}


def _encoded(text):
    return b64encode(text.encode()).decode()
