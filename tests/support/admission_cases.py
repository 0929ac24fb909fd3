"""Objects of the served kinds: ones that use every field, and ones that the hub must refuse."""

from navarch.api import marks
from tests.support.manifests import POLICY_API, annotated, resource
from tests.support.tenancy import quota

NAMESPACE = "admission"
TIME = "2024-01-02T03:04:05Z"
WEB = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
TAINT = {"key": "example.com/busy", "value": "yes", "effect": "NoExecute"}
LABELS = {
    "matchLabels": {"example.com/tier": "gold"},
    "matchExpressions": [{"key": "site", "operator": "In", "values": ["edge"]}],
}
AFFINITY = {
    "clusterNames": ["one"],
    "exclude": ["two"],
    "labelSelector": LABELS,
    "fieldSelector": {"matchExpressions": [{"key": "zone", "operator": "NotIn", "values": ["a"]}]},
}
TIERED = [{"affinityName": "main", "overflowAffinities": [{"affinityName": "spare"}]}]


def propagation(**spec):
    return resource(
        POLICY_API, "PropagationPolicy", "p", NAMESPACE, spec={"resourceSelectors": [WEB], **spec}
    )


def placed(**placement):
    return propagation(placement=placement)


def spread(*constraints):
    return placed(spreadConstraints=constraints)


def by_label(**requirement):
    return placed(clusterAffinity={"labelSelector": {"matchExpressions": [{"key": "a", **requirement}]}})


def by_field(**requirement):
    valid = {"key": "region", "operator": "In", "values": ["eu"]}
    return placed(clusterAffinity={"fieldSelector": {"matchExpressions": [valid | requirement]}})


def weighed(*weights):
    shares = [{"targetCluster": {"clusterNames": [f"c{at}"]}, "weight": w} for at, w in enumerate(weights)]
    return placed(replicaScheduling={"weightPreference": {"staticWeightList": shares}})


def failing_over(**application):
    return propagation(
        propagateDeps=True, failover={"application": {"decisionConditions": {}, **application}}
    )


def preserving(*rules):
    return propagation(failover={"cluster": {"statePreservation": {"rules": list(rules)}}})


def grouped(together, apart):
    rules = {"affinity": {"groupByLabelKey": together}, "antiAffinity": {"groupByLabelKey": apart}}
    return placed(workloadAffinity=rules)


def ranked(**fields):
    return propagation(
        schedulePriority={"priorityClassSource": "KubePriorityClass", "priorityClassName": "a"} | fields
    )


def noted(key, value):
    return annotated(propagation(), {key: value})


def override(**spec):
    return resource(POLICY_API, "OverridePolicy", "o", NAMESPACE, spec=spec)


def overriding(**overriders):
    return override(overrideRules=[{"overriders": {name: [each] for name, each in overriders.items()}}])


def grade(number, least, most, name="cpu"):
    return {"grade": number, "ranges": [{"name": name, "min": least, "max": most}]}


def member(name="member", **spec):
    return resource("cluster.karmada.io/v1alpha1", "Cluster", name, spec={"syncMode": "Push", **spec})


def tainting(**spec):
    return resource(POLICY_API, "ClusterTaintPolicy", "t", spec={"taints": [TAINT], **spec})


def rebalancer(**spec):
    return resource("apps.karmada.io/v1alpha1", "WorkloadRebalancer", "r", spec={"workloads": [WEB], **spec})


def cluster_scoped(policy):
    metadata = {key: value for key, value in policy["metadata"].items() if key != "namespace"}
    return policy | {"kind": f"Cluster{policy['kind']}", "metadata": metadata}


ADD = {"operator": "add"}
PATCH = ADD | {"subPath": "/a", "value": 1}
IMAGE = ADD | {"component": "Tag", "value": "1"}
ELSEWHERE = [WEB | {"namespace": "other"}]
RULE = {"aliasLabelName": "a", "jsonPath": "{.a}"}
NONE = {"clusterNames": []}
EVERY_CLUSTER = "an empty list would select every cluster"
READY = {"conditionType": "Ready", "operator": "In", "statusValues": ["False"]}

FULL = {
    "PropagationPolicy": propagation(
        resourceSelectors=[WEB | {"namespace": NAMESPACE, "labelSelector": LABELS}],
        priority=-1,
        preemption="Always",
        activationPreference="Lazy",
        association=False,
        dependentOverrides=["o"],
        propagateDeps=True,
        conflictResolution="Overwrite",
        preserveResourcesOnDeletion=True,
        schedulerName="default-scheduler",
        suspension={"dispatching": False, "dispatchingOnClusters": {"clusterNames": ["one"]}},
        failover={
            "application": {"decisionConditions": {"tolerationSeconds": 0}, "gracePeriodSeconds": 1},
            "cluster": {"purgeMode": "Directly", "statePreservation": {"rules": [RULE]}},
        },
        schedulePriority={"priorityClassSource": "KubePriorityClass", "priorityClassName": "high"},
        placement={
            "workloadAffinity": {
                "affinity": {"groupByLabelKey": "a"},
                "antiAffinity": {"groupByLabelKey": "b"},
            },
            "clusterAffinities": [TIERED[0] | AFFINITY],
            "clusterTolerations": [TAINT | {"operator": "Equal", "tolerationSeconds": 30}],
            "spreadConstraints": [{"spreadByField": "zone", "maxGroups": 2}, {}, {"spreadByLabel": "rack"}],
            "replicaScheduling": {
                "replicaDivisionPreference": "Weighted",
                "weightPreference": {
                    "dynamicWeight": "AvailableReplicas",
                    "staticWeightList": [{"targetCluster": {}, "weight": 1}],
                },
            },
        },
    ),
    "OverridePolicy": overriding(
        imageOverrider=IMAGE | {"predicate": {"path": "/spec/image"}},
        commandOverrider=ADD | {"containerName": "app", "value": ["sh"]},
        labelsOverrider=ADD | {"value": {"example.com/a": "b"}},
        annotationsOverrider=ADD | {"value": {"Example.com/a": "any text"}},
        fieldOverrider={"fieldPath": "/data/a~1b", "yaml": [PATCH]},
        plaintext=ADD | {"path": "/spec/a", "value": {"b": [1]}},
    ),
    "Cluster": member(
        "m" * 48,
        id="1",
        apiEndpoint="https://[::1]:6443/prefix",
        secretRef={"namespace": "karmada-cluster", "name": "m"},
        insecureSkipTLSVerification=True,
        proxyURL="http://proxy.example:3128",
        proxyHeader={"X-Route": "a, b"},
        provider="metal",
        region="eu",
        zones=["a"],
        resourceModels=[grade(1, 1, "9223372036854775807"), grade(0, "0", "1000m")],
        taints=[TAINT | {"timeAdded": TIME}, TAINT | {"effect": "NoSchedule"}],
    ),
    "ClusterTaintPolicy": tainting(targetClusters={}, addOnConditions=[READY]),
    "WorkloadRebalancer": rebalancer(ttlSecondsAfterFinished=0),
    "ResourceInterpreterCustomization": resource(
        "config.karmada.io/v1alpha1",
        "ResourceInterpreterCustomization",
        "c",
        spec={
            "target": {"apiVersion": "a/v1", "kind": "A"},
            "customizations": {"retention": {"luaScript": "--"}},
        },
    ),
}

ACCEPTED = {
    "a quota that is all assigned": quota(
        NAMESPACE, {"cpu": "0.3", "pods": "2k"}, a={"cpu": "0.1"}, b={"cpu": "0.2", "pods": 3}
    ),
    "a cluster policy names any namespace": cluster_scoped(propagation(resourceSelectors=ELSEWHERE)),
    "no maxGroups": spread({"minGroups": 3}),
    "maxGroups zero": spread({"minGroups": 3, "maxGroups": 0}),
    "spread by labels alone": spread({"spreadByLabel": "a"}, {"spreadByLabel": "b"}),
    "aggregated tiers": placed(
        clusterAffinities=TIERED, replicaScheduling={"replicaDivisionPreference": "Aggregated"}
    ),
    "the older override form": override(targetCluster=AFFINITY, overriders={"imageOverrider": [IMAGE]}),
    "rules beside empty overriders": override(overrideRules=[{"overriders": {}}], overriders={}),
    "a removed label's value is free": overriding(
        labelsOverrider={"operator": "remove", "value": {"a": "?"}}
    ),
    "a weight for each of 2,000 clusters": weighed(*[1] * 2000),
    "a rule for each of 2,000 clusters": override(
        overrideRules=[{"targetCluster": AFFINITY, **FULL["OverridePolicy"]["spec"]["overrideRules"][0]}]
        * 2000
    ),
    "drift": noted(marks.DRIFT, "report"),
    "status": noted(marks.STATUS_MODE, "per-cluster"),
    "immutable": noted(marks.ON_IMMUTABLE_CHANGE, "recreate"),
    "bare pointers": noted(marks.MEMBER_OWNED_FIELDS, "/spec/replicas, /data/a~1b\n/data/c\n"),
    "an array of pointers": noted(marks.MEMBER_OWNED_FIELDS, ' ["/spec/replicas", "/data/a b,\\"c"] '),
    "no pointers": noted(marks.MEMBER_OWNED_FIELDS, "[]"),
}

# Each with the words that its refusal must hold.
REFUSED = {
    "a quota on no resource": (quota(NAMESPACE, {"cpus": "1"}), "cpus is no resource"),
    "a quota that nothing enforces": (
        quota(NAMESPACE, {"secrets": 3}),
        "secrets is enforced only by members",
    ),
    "an assignment of another key": (
        quota(NAMESPACE, {"cpu": "1"}, a={"memory": "1Gi"}),
        "must be in overall",
    ),
    "half a pod": (quota(NAMESPACE, {"pods": "1500m"}), "pods counts objects"),
    "too much assigned": (
        quota(NAMESPACE, {"memory": "1Gi"}, a={"memory": "1Gi"}, b={"memory": 1024}),
        "memory is less than the sum",
    ),
    "a negative quota": (quota(NAMESPACE, {"cpu": -1}), "greater than or equal to 0"),
    "a quota that is no quantity": (quota(NAMESPACE, {"cpu": "1 core"}), "should match"),
    "no selectors": (propagation(resourceSelectors=[]), "spec.resourceSelectors"),
    "no kind": (propagation(resourceSelectors=[WEB | {"kind": ""}]), "resourceSelectors[0].kind"),
    "another namespace": (propagation(resourceSelectors=ELSEWHERE), "selector's namespace"),
    "overriding another namespace": (override(resourceSelectors=ELSEWHERE), "selector's namespace"),
    "no cluster names": (placed(clusterAffinity=NONE), EVERY_CLUSTER),
    "no names in a group": (placed(clusterAffinities=[NONE | {"affinityName": "a"}]), EVERY_CLUSTER),
    "no names in a weight": (
        placed(
            replicaScheduling={
                "weightPreference": {"staticWeightList": [{"targetCluster": NONE, "weight": 1}]}
            }
        ),
        EVERY_CLUSTER,
    ),
    "no names in a rule": (
        override(overrideRules=[{"overriders": {}, "targetCluster": NONE}]),
        EVERY_CLUSTER,
    ),
    "no names in a wave": (
        resource(
            "navarch.io/v1alpha1",
            "RolloutPolicy",
            "r",
            NAMESPACE,
            spec={"resourceSelectors": [WEB], "waves": [{"clusters": NONE}]},
        ),
        EVERY_CLUSTER,
    ),
    "no names to taint": (tainting(targetClusters=NONE), EVERY_CLUSTER),
    "no names to suspend": (
        propagation(suspension={"dispatchingOnClusters": NONE}),
        "an empty list is refused",
    ),
    "nameless preemption": (
        propagation(preemption="Always", resourceSelectors=[WEB, WEB | {"name": ""}]),
        "preemption: Always",
    ),
    "both affinities": (
        placed(clusterAffinity={}, clusterAffinities=[{"affinityName": "a"}]),
        "clusterAffinity and clusterAffinities",
    ),
    "a repeated affinity": (
        placed(clusterAffinities=[{"affinityName": "a"}] * 2),
        "affinityName is used twice",
    ),
    "a bad affinity name": (placed(clusterAffinities=[{"affinityName": "a b"}]), "[0].affinityName"),
    "tiers when duplicated": (placed(clusterAffinities=TIERED), "overflowAffinities needs"),
    "tiers with equal weights": (
        placed(clusterAffinities=TIERED, replicaScheduling={}),
        "overflowAffinities needs",
    ),
    "an unknown field key": (by_field(key="rack"), "fieldSelector.matchExpressions[0].key"),
    "a field that exists": (by_field(operator="Exists"), "fieldSelector.matchExpressions[0].operator"),
    "a field in nothing": (by_field(values=[]), "fieldSelector.matchExpressions[0].values"),
    "In without values": (by_label(operator="In"), "In and NotIn need values"),
    "Exists with values": (by_label(operator="Exists", values=["b"]), "DoesNotExist take none"),
    "a bad expression key": (by_label(key="-", operator="Exists"), "matchExpressions[0].key"),
    "a bad label key": (
        placed(clusterAffinity={"labelSelector": {"matchLabels": {"a b": "c"}}}),
        "matchLabels",
    ),
    "a bad label value": (
        placed(clusterAffinity={"labelSelector": {"matchLabels": {"a": "b c"}}}),
        "matchLabels.a",
    ),
    "toleration Lt": (placed(clusterTolerations=[{"operator": "Lt"}]), "clusterTolerations[0].operator"),
    "toleration Exists with a value": (
        placed(clusterTolerations=[TAINT | {"operator": "Exists"}]),
        "[0].value",
    ),
    "no weight": (weighed(0), "staticWeightList[0].weight"),
    "too many weights": (weighed(*[1] * 2001), "at most 2000"),
    "field and label": (
        spread({"spreadByField": "cluster", "spreadByLabel": "a"}),
        "spreadByField and spreadByLabel",
    ),
    "negative minGroups": (spread({"minGroups": -1}), "[0].minGroups"),
    "negative maxGroups": (spread({"maxGroups": -1}), "[0].maxGroups"),
    "crossed bounds": (spread({"minGroups": 3, "maxGroups": 2}), "less than minGroups"),
    "a field twice": (spread({"spreadByField": "cluster"}, {}), "spreadByField is used twice"),
    "regions alone": (spread({"spreadByField": "region"}, {"spreadByLabel": "a"}), "spreadByField: cluster"),
    "failover alone": (
        propagation(failover={"application": {"decisionConditions": {}}}),
        "needs propagateDeps",
    ),
    "negative toleration": (failing_over(decisionConditions={"tolerationSeconds": -1}), "tolerationSeconds"),
    "no grace": (failing_over(gracePeriodSeconds=0), "gracePeriodSeconds"),
    "grace when direct": (
        failing_over(gracePeriodSeconds=1, purgeMode="Directly"),
        "gracePeriodSeconds needs",
    ),
    "both suspensions": (
        propagation(suspension={"dispatching": True, "dispatchingOnClusters": {"clusterNames": ["a"]}}),
        "dispatchingOnClusters.clusterNames",
    ),
    "association": (propagation(association=True), "association is not supported"),
    "no class source": (propagation(schedulePriority={"priorityClassName": "a"}), "priorityClassSource"),
    "another class source": (ranked(priorityClassSource="PodPriorityClass"), "priorityClassSource"),
    "no class": (ranked(priorityClassName=""), "priorityClassName"),
    "no group label": (placed(workloadAffinity={"affinity": {}}), "affinity.groupByLabelKey"),
    "a bad group label": (grouped("a", "a b"), "antiAffinity.groupByLabelKey"),
    "one label for both groups": (grouped("a", "a"), "cannot have the same groupByLabelKey"),
    "no state rules": (failing_over(statePreservation={"rules": []}), "application.statePreservation.rules"),
    "a bad alias": (preserving(RULE | {"aliasLabelName": "a b"}), "aliasLabelName"),
    "an alias twice": (preserving(RULE, RULE), "aliasLabelName is used twice"),
    "no path": (preserving({"aliasLabelName": "a"}), "jsonPath"),
    "a path without braces": (preserving(RULE | {"jsonPath": ".a"}), "jsonPath needs an expression"),
    "an open brace": (preserving(RULE | {"jsonPath": "{.a}{.b"}), "jsonPath needs an expression"),
    "another scheduler": (cluster_scoped(propagation(schedulerName="mine")), "spec.schedulerName"),
    "drift": (cluster_scoped(noted(marks.DRIFT, "Repair")), "drift must be one of repair, report, ignore"),
    "status": (noted(marks.STATUS_MODE, ""), marks.STATUS_MODE),
    "immutable": (noted(marks.ON_IMMUTABLE_CHANGE, "delete"), marks.ON_IMMUTABLE_CHANGE),
    "a dotted path": (noted(marks.MEMBER_OWNED_FIELDS, "/a, spec.replicas"), marks.MEMBER_OWNED_FIELDS),
    "a broken array": (noted(marks.MEMBER_OWNED_FIELDS, '["/a",]'), marks.MEMBER_OWNED_FIELDS),
    "rules and a target": (
        override(overrideRules=[{"overriders": {}}], targetCluster={}),
        "spec.overrideRules",
    ),
    "rules and overriders": (
        override(overrideRules=[{"overriders": {}}], overriders={"imageOverrider": [IMAGE]}),
        "spec.overrideRules",
    ),
    "no leading slash": (overriding(plaintext=ADD | {"path": "spec"}), "plaintext[0].path"),
    "a bad escape": (overriding(fieldOverrider={"fieldPath": "/~2", "json": [PATCH]}), "[0].fieldPath"),
    "a bad subPath": (
        overriding(fieldOverrider={"fieldPath": "/a", "json": [ADD | {"subPath": "a"}]}),
        "subPath",
    ),
    "a bad predicate": (overriding(imageOverrider=IMAGE | {"predicate": {"path": ""}}), "predicate.path"),
    "json and yaml": (
        overriding(fieldOverrider={"fieldPath": "/a", "json": [PATCH], "yaml": [PATCH]}),
        "exactly one",
    ),
    "neither json nor yaml": (overriding(fieldOverrider={"fieldPath": "/a"}), "exactly one of json and yaml"),
    "setting a bad label key": (
        overriding(labelsOverrider=ADD | {"value": {"a/": "b"}}),
        "labelsOverrider: each key",
    ),
    "setting a long label": (overriding(labelsOverrider=ADD | {"value": {"a": "b" * 64}}), "each value"),
    "setting a bad annotation key": (
        cluster_scoped(override(overriders={"annotationsOverrider": [ADD | {"value": {"a b": ""}}]})),
        "annotationsOverrider: each key",
    ),
    "a long cluster name": (member("m" * 49), "metadata.name"),
    "a dotted cluster name": (member("a.b"), "metadata.name"),
    "an unknown sync mode": (member(syncMode="Poll"), "spec.syncMode"),
    "plain http": (member(apiEndpoint="http://a.example"), "spec.apiEndpoint"),
    "no host": (member(apiEndpoint="https://:6443"), "spec.apiEndpoint"),
    "socks4": (member(proxyURL="socks4://a.example"), "spec.proxyURL"),
    "a bad header name": (member(proxyHeader={"a: b": "c"}), "spec.proxyHeader"),
    "a header of two lines": (member(proxyHeader={"a": "b\r\nc"}), "spec.proxyHeader.a"),
    "zone and zones": (member(zone="a", zones=["b"]), "zone and zones"),
    "a bad region": (member(region="eu west"), "spec.region"),
    "a soft taint": (member(taints=[TAINT | {"effect": "PreferNoSchedule"}]), "taints[0].effect"),
    "a keyless taint": (member(taints=[TAINT | {"key": ""}]), "taints[0].key"),
    "a taint twice": (member(taints=[TAINT, TAINT | {"value": "no"}]), "same key and effect"),
    "the year zero": (member(taints=[TAINT | {"timeAdded": "0000-01-01T00:00:00Z"}]), "timeAdded"),
    "a grade twice": (member(resourceModels=[{"grade": 0}, {}]), "two resourceModels have the same grade"),
    "an empty range": (member(resourceModels=[grade(0, "1Gi", "1G")]), "min must be below max"),
    "a range of words": (member(resourceModels=[grade(0, "few", "many")]), "must be quantities"),
    "grades of other resources": (
        member(resourceModels=[grade(0, 0, 1), grade(1, 1, 2, "memory")]),
        "every grade must name the same resources",
    ),
    "a gap between grades": (
        member(resourceModels=[grade(0, 0, 1), grade(1, 2, 4)]),
        "min must be the max of the grade before",
    ),
    "no taints": (tainting(taints=[]), "spec.taints"),
    "no statuses": (tainting(addOnConditions=[READY | {"statusValues": []}]), "statusValues"),
    "no workloads": (rebalancer(workloads=[]), "spec.workloads"),
    "a negative TTL": (rebalancer(ttlSecondsAfterFinished=-1), "ttlSecondsAfterFinished"),
}
