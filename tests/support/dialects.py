"""KubeStellar's and Clusternet's manifests, and decisions about them with no server."""

import json
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from navarch.api.conditions import condition
from navarch.api.delivery import Report
from navarch.api.kinds.clusternet import Globalization, Subscription
from navarch.api.kinds.kubestellar import BindingPolicy
from navarch.api.kinds.propagation import PropagationPolicy
from navarch.api.model import load
from navarch.dialects import clusternet
from navarch.dialects.karmada import match_policy
from navarch.dialects.kubestellar import claims as kubestellar
from navarch.interpreters.registry import Interpreters
from navarch.objects.identity import Key, labels_of
from navarch.planner.decide import decide
from navarch.planner.model.inputs import Inputs
from navarch.planner.scheduling import Candidate
from tests.support.manifests import resource, unique
from tests.support.placing import NOW, fleet

KUBESTELLAR, CLUSTERNET = "control.kubestellar.io/v1alpha1", "apps.clusternet.io/v1alpha1"
_EXAMPLES = Path(__file__).parents[2] / "examples"
_INTERPRETERS = Interpreters()


def named(*clusters):
    return {"matchExpressions": [{"key": "name", "operator": "In", "values": list(clusters)}]}


def binding_policy(template, *clusters, name=None, **clause):
    metadata = template["metadata"]
    tests = {"resources": [f"{template['kind'].lower()}s"], "objectNames": [metadata["name"]]}
    tests["namespaces"] = [metadata.get("namespace", "*")]
    spec = {"clusterSelectors": [named(*clusters)] if clusters else [], "downsync": [tests | clause]}
    return resource(KUBESTELLAR, "BindingPolicy", name or unique("policy"), spec=spec)


def feed(template):
    return {"apiVersion": template["apiVersion"], "kind": template["kind"]} | {
        field: template["metadata"][field] for field in ("name", "namespace")
    }


def subscription(*templates, weights, name=None, **spec):
    subscribers = [{"clusterAffinity": named(each), "weight": weight} for each, weight in weights.items()]
    spec = {"feeds": list(map(feed, templates)), "subscribers": subscribers, **spec}
    namespace = templates[0]["metadata"]["namespace"]
    return resource(CLUSTERNET, "Subscription", name or unique("subscription"), namespace, spec=spec)


def override(value, type_="MergePatch", **fields):
    return {"type": type_, "value": value if isinstance(value, str) else json.dumps(value), **fields}


def globalization(template, *overrides, name=None, **spec):
    spec = {"feed": feed(template), "overrides": list(overrides), "overridePolicy": "ApplyNow", **spec}
    return resource(CLUSTERNET, "Globalization", name or unique("patch"), spec=spec)


def collector(name=None, **spec):
    return resource(KUBESTELLAR, "StatusCollector", name or unique("collector"), spec=spec)


def placed_by(copy):
    """The UIDs in a copy's labels, and the names in its annotation."""
    labels = (key.partition("/") for key in labels_of(copy))
    uids = {uid for prefix, _, uid in labels if prefix == "placed-by.navarch.io"}
    return uids, copy["metadata"].get("annotations", {}).get("navarch.io/placed-by")


@contextmanager
def example(hub, name, *flags):
    applied = hub.kubectl("apply", "-f", _EXAMPLES / name, *flags)
    try:
        assert applied.returncode == 0, applied.stderr
        yield
    finally:
        hub.kubectl("delete", "-f", _EXAMPLES / name, "--wait=false", *flags)


class OneTemplateHub:
    """One template on a hub whose members do at once what they are told."""

    health = "Healthy"

    def __init__(self, template, candidates=None):
        self.template = _stored(template)
        self.candidates = candidates or fleet(a=100, b=100, c=100)
        self.binding, self.copies, self.actions, self.decision = None, {}, [], None

    def settle(self, *policies, **inputs):
        reports = {}
        for _ in range(4):
            self.decision = decide(self._inputs(list(map(_stored, policies)), reports, inputs))
            self.binding, reports = self.decision.binding, {}
            for cluster, intent in self.decision.intents.items():
                self.actions.append((cluster, intent.action))
                reports[cluster] = Report(
                    key=intent.key, action=intent.action, digest=intent.digest, health=self.health
                )
                if intent.action == "apply":
                    self.copies[cluster] = json.loads(intent.manifest)
                elif intent.action == "remove":
                    self.copies.pop(cluster, None)
        return self

    @property
    def replicas(self):
        return {cluster: copy["spec"]["replicas"] for cluster, copy in self.copies.items()}

    def _inputs(self, policies, reports, fields):
        def of(model):
            return [load(model, each) for each in policies if each["kind"] == model.__name__]

        key = Key.of(self.template)
        subject = kubestellar.Subject(key, f"{key.kind.lower()}s", labels_of(self.template), {})
        claims = [kubestellar.claim_of(each, subject) for each in of(BindingPolicy)]
        claims += [clusternet.claim_of(each, key.group_kind) for each in of(Subscription)]
        return Inputs(
            key=key,
            now=NOW,
            hub_id="hub",
            interpreter=_INTERPRETERS.get(key.group_kind),
            candidates={name: _ready(each) for name, each in self.candidates.items()},
            versions=["v1"],
            binding=self.binding,
            policy_match=match_policy(self.template, self.binding, of(PropagationPolicy)),
            patches=clusternet.patches_of(of(Globalization), ()),
            reports=reports,
            **{"template": self.template, "claims": list(filter(None, claims))} | fields,
        )


def _ready(candidate):
    status = replace(candidate.cluster.status, conditions=(condition("Ready", True, "ClusterReady"),))
    return (
        candidate
        if candidate.cluster.status.conditions
        else Candidate.of(replace(candidate.cluster, status=status))
    )


def _stored(manifest):
    return manifest | {"metadata": {"uid": f"uid-{manifest['metadata']['name']}"} | manifest["metadata"]}
