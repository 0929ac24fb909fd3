"""CronFederatedHPAs for tests, and those that the hub must accept or refuse."""

from tests.support.manifests import deployment, resource

AUTOSCALING = "autoscaling.karmada.io/v1alpha1"


def reference(target):
    return {"apiVersion": target["apiVersion"], "kind": target["kind"], "name": target["metadata"]["name"]}


def rule(name="morning", schedule="0 8 * * *", replicas=None, *, low=None, high=None, **fields):
    counts = {"targetReplicas": replicas, "targetMinReplicas": low, "targetMaxReplicas": high}
    return {
        "name": name,
        "schedule": schedule,
        **{k: v for k, v in counts.items() if v is not None},
        **fields,
    }


def cron(target, *rules, name="daily"):
    spec = {"scaleTargetRef": reference(target), "rules": list(rules)}
    return resource(AUTOSCALING, "CronFederatedHPA", name, target["metadata"]["namespace"], spec=spec)


def bounded(target, low=2, high=10):
    spec = {"scaleTargetRef": reference(target), "minReplicas": low, "maxReplicas": high}
    metadata = target["metadata"]
    return resource(AUTOSCALING, "FederatedHPA", metadata["name"], metadata["namespace"], spec=spec)


WORKLOAD = deployment("default")
AUTOSCALER = bounded(WORKLOAD)


def scheduled(schedule="0 8 * * *", **fields):
    return cron(WORKLOAD, rule(schedule=schedule, replicas=1) | fields)


SCHEDULES = [
    "* * * * *",
    " 0,30  8-18/2 1-15 jan-Mar,12 MON-FRI ",
    "*/15 00 ? * ?",
    "5/10 23 31 * 7",
    "9-10 1-1 10-29 oct-dec sat-7",
    "0 0 29 2 *",
    "0 0 31 2 fri",
    "@hourly",
    "@annually",
]
ACCEPTED = {
    **{schedule: scheduled(schedule) for schedule in SCHEDULES},
    **{
        f"in {zone!r}": scheduled(timeZone=zone)
        for zone in ("", "UTC", "Etc/GMT+5", "America/Port-au-Prince")
    },
    "to zero": scheduled(targetReplicas=0, suspend=True, successfulHistoryLimit=32, failedHistoryLimit=0),
    "bounds": cron(AUTOSCALER, rule("a", low=1), rule("b", high=1), rule("c", low=3, high=3)),
}
_BAD_SCHEDULES = {
    "": "five fields",
    "* * * *": "five fields",
    "0 0 8 * * *": "five fields",
    "0 0 8 * * * 2030": "five fields",
    "@every 5m": "five fields",
    "@reboot": "five fields",
    "TZ=UTC 0 8 * * *": "five fields",
    "60 * * * *": "the minute",
    "*/0 * * * *": "the minute",
    "0, * * * *": "the minute",
    "0 24 * * *": "the hour",
    "0 0 0 * *": "the day of the month",
    "0 0 L * *": "the day of the month",
    "0 0 * 13 *": "the month",
    "0 0 * * 8": "the day of the week",
    "0 0 * * MONDAY": "the day of the week",
    "0 22-2 * * *": "must not end before it starts",
    "45-41/2 * * * *": "must not end before it starts",
    "0 0 * * SAT-SUN": "must not end before it starts",
    "0 0 * 1,nov-feb *": "must not end before it starts",
    "0 0 30 2 *": "no such day",
    "0 0 31 APR *": "no such day",
}
REFUSED = {
    **{repr(text): (scheduled(text), "rules[0].schedule", words) for text, words in _BAD_SCHEDULES.items()},
    **{
        f"in {zone}": (scheduled(timeZone=zone), "rules[0].timeZone", "IANA name")
        for zone in ("Mars/Olympus", "Local", "+09:00", "asia/tokyo", "../etc/passwd", "America")
    },
    "no name": (scheduled(name=""), "rules[0].name", ""),
    "a long name": (scheduled(name="x" * 33), "rules[0].name", "32"),
    "a name twice": (cron(WORKLOAD, rule(replicas=1), rule(replicas=2)), "spec.rules", "name must be unique"),
    "negative replicas": (scheduled(targetReplicas=-1), "rules[0].targetReplicas", "0"),
    "no replicas": (cron(WORKLOAD, rule()), "spec.rules", "needs targetReplicas"),
    "bounds for a workload": (scheduled(targetMaxReplicas=2), "spec.rules", "targetMaxReplicas are only for"),
    "no bounds": (cron(AUTOSCALER, rule()), "spec.rules", "needs targetMinReplicas or"),
    "replicas for an autoscaler": (
        cron(AUTOSCALER, rule(replicas=1, low=1)),
        "spec.rules",
        "targetReplicas is",
    ),
    "a minimum of zero": (cron(AUTOSCALER, rule(low=0)), "rules[0].targetMinReplicas", "1"),
    "crossed bounds": (cron(AUTOSCALER, rule(low=3, high=2)), "rules[0].targetMaxReplicas", "at least"),
    "no successes kept": (scheduled(successfulHistoryLimit=0), "rules[0].successfulHistoryLimit", "1"),
    "too many failures kept": (scheduled(failedHistoryLimit=33), "rules[0].failedHistoryLimit", "32"),
    "another kind of its group": (cron(scheduled(), rule(low=1)), "scaleTargetRef.kind", "only FederatedHPA"),
    "an autoscaler of another group": (
        cron(AUTOSCALER | {"apiVersion": "autoscaling/v2"}, rule(low=1)),
        "scaleTargetRef.apiVersion",
        AUTOSCALING,
    ),
}
