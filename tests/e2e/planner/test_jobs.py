"""A divided Job does exactly its completions."""

from tests.support.copies import tainted, uid, wait_for_condition
from tests.support.manifests import condition_of, job, override_policy, placement, propagation_policy
from tests.support.waits import becomes


def parts(members, template):
    specs = {member.name: copy["spec"] for member in members if (copy := member.get(template))}
    return {name: (spec["parallelism"], spec["completions"]) for name, spec in specs.items()}


def test_neither_more_parallelism_nor_a_move_adds_completions(hub, members, namespace):
    report = job(namespace, image="unpullable", parallelism=1, completions=6)
    policy = hub.create(report, propagation_policy(report, weights={"member1": 2, "member2": 1}))
    becomes(lambda: parts(members, report), {"member1": (1, 6)})
    hub.patch(report, {"spec": {"parallelism": 3}})
    becomes(lambda: parts(members, report), {"member1": (3, 6)})
    hub.patch(policy, {"spec": {"placement": placement(weights={"member2": 1, "member3": 2})}})
    becomes(lambda: parts(members, report), {"member2": (1, 2), "member3": (2, 4)})


def test_a_cluster_that_has_finished_takes_over_from_one_that_is_evicted(hub, members, namespace):
    report = job(namespace, parallelism=2, completions=4)
    stuck = [{"component": "Repository", "operator": "replace", "value": "unpullable"}]
    hub.create(override_policy(report, clusters=["member2"], imageOverrider=stuck))
    hub.create(report, propagation_policy(report, weights={"member1": 1, "member2": 1}))
    becomes(lambda: hub.get(report)["status"]["succeeded"], 2)
    first = uid(members[0], report)
    with tainted(hub, "member2"):
        becomes(lambda: condition_of(hub.get(report), "Complete")["status"], "True")
        becomes(lambda: parts(members, report), {"member1": (2, 2)})
    assert (hub.get(report)["status"]["succeeded"], uid(members[0], report) != first) == (4, True)
    wait_for_condition(hub, report, "FullyApplied", "True")
