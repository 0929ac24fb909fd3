"""Large and costly objects, all of which a namespace's admin may write."""

import secrets
from collections.abc import Sequence

from benchmarks.workloads import workload
from navarch.objects.identity import Obj

_CONFIG_MAPS = {"apiVersion": "v1", "kind": "ConfigMap"}
_MAX_ENTRIES = 2000


def config_map(namespace: str, number: int, text: str = "") -> Obj:
    metadata = {"name": f"config-{number}", "namespace": namespace, "labels": {"number": str(number)}}
    return _CONFIG_MAPS | {"metadata": metadata, "data": {"document": text}}


def policy_of(kind: str, namespace: str, name: str, **spec: object) -> Obj:
    metadata = {"name": name, "namespace": namespace}
    spec = {"resourceSelectors": [_CONFIG_MAPS], **spec}
    return {"apiVersion": "policy.karmada.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def placing(namespace: str, name: str = "all", **spec: object) -> Obj:
    return policy_of("PropagationPolicy", namespace, name, **{"placement": {}} | spec)


def overriding(namespace: str, rules: Sequence[Obj]) -> list[Obj]:
    """As many policies as the rules need."""
    return [
        policy_of("OverridePolicy", namespace, f"rules-{at}", overrideRules=rules[at : at + _MAX_ENTRIES])
        for at in range(0, len(rules), _MAX_ENTRIES)
    ]


def document(entries: int) -> str:
    """YAML of about 22 bytes for each entry."""
    return "".join(f"key{n}: {{a: {n}, b: x}}\n" for n in range(entries))


def document_rule(number: int, value: object = -1) -> Obj:
    change = {"subPath": f"/key{number}/a", "operator": "replace", "value": value}
    return {"overriders": {"fieldOverrider": [{"fieldPath": "/data/document", "yaml": [change]}]}}


def embedded(namespace: str, scale: int = 1, objects: int = 1) -> list[Obj]:
    """100 rules on a document of 110 KB. At ten times that, the document is the 1 MB that fits."""
    text = document(min(5000 * scale, 42_000))
    templates = (config_map(namespace, number, text) for number in range(objects))
    rules = [document_rule(number) for number in range(100 * scale)]
    return [*overriding(namespace, rules), *templates, placing(namespace)]


def many_rules(namespace: str, scale: int = 1) -> list[Obj]:
    """2,000 rules on 10 small objects."""
    changes = ({"path": f"/data/key{n}", "operator": "add", "value": "x"} for n in range(2000 * scale))
    rules = [{"overriders": {"plaintext": [change]}} for change in changes]
    return [*overriding(namespace, rules), *(config_map(namespace, n) for n in range(10)), placing(namespace)]


def many_selectors(namespace: str, scale: int = 1) -> list[Obj]:
    """2,000 selectors by name, and 2,000 objects."""
    templates = [config_map(namespace, number) for number in range(_MAX_ENTRIES * scale)]
    selectors = [_CONFIG_MAPS | {"name": template["metadata"]["name"]} for template in templates]
    policies = (
        placing(namespace, f"named-{at}", resourceSelectors=selectors[at : at + _MAX_ENTRIES])
        for at in range(0, len(selectors), _MAX_ENTRIES)
    )
    return [*templates, *policies]


def megabytes(namespace: str, scale: int = 1, objects: int = 50) -> list[Obj]:
    """Objects of 1 MB."""
    texts = ("".join(f"{number:9}{n:90}\n" for n in range(10_000)) for number in range(objects * scale))
    return [placing(namespace), *(config_map(namespace, n, text) for n, text in enumerate(texts))]


def random_config_maps(namespace: str, count: int, size: int) -> list[Obj]:
    """Objects of about `size` bytes, which do not compress."""
    return [config_map(namespace, number, secrets.token_urlsafe(size * 3 // 4)) for number in range(count)]


def many_policies(namespace: str) -> list[Obj]:
    """1,000 policies that all select the same 100 objects."""
    templates = (config_map(namespace, number) for number in range(100))
    return [*templates, *(placing(namespace, f"policy-{number}") for number in range(1000))]


def unindexed_selectors(namespace: str) -> list[Obj]:
    """10 policies of 2,000 selectors, each of which must be tried on each of 100 objects."""
    tests = [{"key": key, "operator": "DoesNotExist"} for key in ("a", "b", "c", "number")]
    selectors = [_CONFIG_MAPS | {"labelSelector": {"matchExpressions": tests}}] * _MAX_ENTRIES
    policies = (placing(namespace, f"policy-{number}", resourceSelectors=selectors) for number in range(10))
    return [*(config_map(namespace, number) for number in range(100)), *policies]


def heavy_placement(namespace: str) -> list[Obj]:
    """2,000 weights and 2,000 tolerations, for 50 workloads."""
    weights = [{"targetCluster": {"exclude": [f"c{n}"]}, "weight": n + 1} for n in range(_MAX_ENTRIES)]
    placement = {
        "clusterTolerations": [{"key": f"k{n}", "operator": "Exists"} for n in range(_MAX_ENTRIES)],
        "replicaScheduling": {"weightPreference": {"staticWeightList": weights}},
    }
    selectors = [{"apiVersion": "apps/v1", "kind": "Deployment"}]
    templates = (workload(namespace, number) for number in range(50))
    return [*templates, placing(namespace, resourceSelectors=selectors, placement=placement)]
