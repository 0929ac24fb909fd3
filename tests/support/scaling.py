"""Pods, loads and decisions of a FederatedHPA, with no server."""

from datetime import timedelta
from fractions import Fraction

from navarch.api.autoscaling.federated_hpa import FederatedHPA
from navarch.api.model import load
from navarch.objects.quantities import thousandths
from navarch.planner.autoscaling.copies import ScaledCopy, TargetCopies
from navarch.planner.autoscaling.decision import ScalingInputs, decide_scale
from navarch.planner.autoscaling.readings import ClusterLoad, Pod, Reading, Sample
from tests.support.federated_hpas import AT_ONCE, federated_hpa, of_resource, utilization
from tests.support.manifests import deployment
from tests.support.placing import NOW

HALF_CPU = of_resource("cpu", utilization(50))
LONG_AGO = NOW - timedelta(hours=1)
_RUNNING = Pod("", {}, {"main": {"cpu": 100}}, started_at=LONG_AGO, ready="True", ready_changed_at=LONG_AGO)


def ago(seconds):
    return NOW - timedelta(seconds=seconds)


def using(percent, **fields):
    """A pod that uses so much of its 100m, or has no sample."""
    return _RUNNING._replace(**fields), None if percent is None else Sample(percent, ago(15))


def cluster(name, *pods, weight=1, value=None, **copy):
    """Every cluster has a pod-0, as with a StatefulSet. A number stands for `using` it."""
    pods = [pod if isinstance(pod, tuple) else using(pod) for pod in pods]
    named = {f"pod-{number}": pod for number, pod in enumerate(pods)}
    samples = {name: sample for name, (_, sample) in named.items() if sample}
    return ClusterLoad(
        copy=ScaledCopy(name, Fraction(weight), **copy),
        replicas=len(pods),
        pods=[pod._replace(name=name) for name, (pod, _) in named.items()],
        readings=[Reading(samples=samples, value=None if value is None else thousandths(value))],
    )


def silent(name, weight=1, **copy):
    return ClusterLoad(copy=ScaledCopy(name, Fraction(weight), **copy), error="it is not ready")


def autoscaler(*metrics, **spec):
    manifest = federated_hpa(deployment("store"), *metrics or [HALF_CPU], **{"behavior": AT_ONCE} | spec)
    return load(FederatedHPA, manifest)


def decided(current, *loads, by=None, fixed=(), **inputs):
    inputs = {
        "copies": TargetCopies(scaled=[found.copy for found in loads], fixed=fixed),
        "now": NOW,
    } | inputs
    return decide_scale(ScalingInputs(spec=(by or autoscaler()).spec, current=current, loads=loads, **inputs))


def reasons(decision):
    return {found.type: found.reason for found in decision.conditions}
