"""One template on thousands of clusters, decided and reported on with no server."""

from dataclasses import replace as amend

from msgspec.structs import replace

from navarch.api.delivery import Report
from navarch.api.kinds.rollouts import RolloutPolicy
from navarch.api.model import load
from navarch.objects.digests import digest
from navarch.planner.status.binding import binding_status, summarised
from tests.support.dialects import OneTemplateHub
from tests.support.manifests import deployment, pod_template, propagation_policy, resource
from tests.support.placing import NOW, cluster, fleet

REGIONS = ("eu-central-1", "us-east-2", "ap-southeast-3", "sa-east-1")


def names(count):
    """From 32 to 37 characters, of which six are random."""
    return sorted(f"prod-{REGIONS[n % 4]}-store-{n:04}-{digest(n, 6)}" for n in range(count))


def healthy(intent, **fields):
    counts = dict.fromkeys(("replicas", "readyReplicas", "updatedReplicas", "availableReplicas"), 2)
    status = {**counts, "generation": 1, "observedGeneration": 1}
    report = Report(
        key=intent.key, action=intent.action, digest=intent.digest, status=status, health="Healthy"
    )
    return replace(report, **fields)


def laden(namespace, count):
    """A Deployment with ten dependencies and a rollout in waves, on every cluster."""
    volumes = [{"name": f"v{n}", "configMap": {"name": f"settings-{n}"}} for n in range(10)]
    template = deployment(namespace, replicas=2, template=pod_template("shop", volumes=volumes))
    policy = propagation_policy(template, name="everywhere", propagateDeps=True)
    waves = [{"clusters": {"clusterNames": names(count)[:2]}}]
    spec = {"resourceSelectors": policy["spec"]["resourceSelectors"], "waves": waves}
    staging = load(
        RolloutPolicy, resource("navarch.io/v1alpha1", "RolloutPolicy", "waves", namespace, spec=spec)
    )
    ready = [{"type": "Ready", "status": "True"}]
    candidates = fleet(*(cluster(name, conditions=ready) for name in names(count)))
    [revision] = (
        OneTemplateHub(template).settle(policy, rollout_policies=[staging]).decision.revisions.values()
    )
    simulation = OneTemplateHub(template, candidates)
    return simulation.settle(policy, rollout_policies=[staging], revisions={"1": revision}).decision


def reports_on(decision, say=lambda _, intent: healthy(intent)):
    return {name: say(name, intent) for name, intent in decision.intents.items()}


def reported(decision, reports, *, lost=(), now=NOW):
    """The decision with the status that the hub would store, and that status before it is summarised."""
    whole = binding_status(decision.binding, decision.expected, reports, lambda name: name not in lost, now)
    return amend(decision, binding=replace(decision.binding, status=summarised(whole))), whole


def all_amiss(name, intent):
    """Every cluster has a form of its own, and fails in words of its own."""
    noise = "".join(digest((name, n), 64) for n in range(8))
    report = healthy(intent, digest=digest(name), error=noise, drift=(noise[:40],), health="Unhealthy")
    return replace(report, status=report.status | {"note": noise[::-1]})
