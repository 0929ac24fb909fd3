"""What the members report, as it shows on the hub's objects."""

from tests.support.copies import existing, set_image, uid, wait_applied, wait_for_condition
from tests.support.manifests import (
    condition_of,
    custom_resource_definition,
    deployment,
    job,
    override_policy,
    propagation_policy,
    resource,
    unique,
)
from tests.support.waits import becomes, stays


def test_a_rollout_is_done_only_when_every_member_is(hub, members, namespace):
    shop = deployment(namespace, replicas=2)
    hub.create(shop, propagation_policy(shop))

    def rollout_status(seconds):
        return hub.kubectl(
            "-n", namespace, "rollout", "status", "deploy/shop", f"--timeout={seconds}s"
        ).returncode

    assert rollout_status(60) == 0
    assert hub.get(shop)["status"]["readyReplicas"] == 6
    broken = {"component": "Repository", "operator": "replace", "value": "unpullable"}
    override = hub.create(override_policy(shop, clusters=["member3"], imageOverrider=[broken]))
    generation = set_image(hub, shop, "shop:2")["metadata"]["generation"]
    becomes(lambda: hub.get(shop)["status"]["observedGeneration"], generation)
    assert rollout_status(2) != 0
    hub.delete(override)
    assert rollout_status(60) == 0


def test_a_divided_job_completes_once_and_never_runs_again(hub, members, namespace):
    report = job(namespace, parallelism=3, completions=10)
    hub.create(report, propagation_policy(report, weights={"member1": 1, "member3": 2}))
    becomes(lambda: condition_of(hub.get(report), "Complete")["status"], "True")
    specs = [member.get(report)["spec"] for member in (members[0], members[2])]
    assert [(spec["parallelism"], spec["completions"]) for spec in specs] == [(1, 3), (2, 7)]
    members[0].delete(report)
    members[2].delete(report)
    stays(lambda: [member.get(report) for member in members], [None] * 3)
    assert hub.get(report)["status"]["succeeded"] == 10
    wait_applied(hub, report)


def test_a_failing_script_holds_the_last_good_state_and_says_why(hub, members, namespace):
    group = f"{unique('lua')}.example"
    definition, member = custom_resource_definition(group, "Herd"), members[2]
    herd = resource(f"{group}/v1", "Herd", "goats", namespace, spec={"heads": 4})

    def script(body):
        return {"customizations": {"replicaResource": {"luaScript": f"function GetReplicas(o)\n{body}\nend"}}}

    spec = {"target": {"apiVersion": f"{group}/v1", "kind": "Herd"}, **script("return o.spec.heads")}
    lesson = resource("config.karmada.io/v1alpha1", "ResourceInterpreterCustomization", group, spec=spec)
    with existing(member, definition), existing(hub, definition, lesson):
        hub.create(herd, propagation_policy(herd, clusters=[member.name]))
        first = uid(member, herd)
        hub.patch(lesson, {"spec": script("return o.spec.missing.heads")})
        wait_for_condition(hub, herd, "Scheduled", "False", "InterpreterError")
        becomes(lambda: condition_of(hub.get(lesson), "Ready")["status"], "False")
        hub.patch(herd, {"spec": {"heads": 5}})
        stays(lambda: member.get(herd)["spec"], {"heads": 4}, seconds=0.5)
        hub.patch(lesson, {"spec": script("return o.spec.heads")})
        becomes(lambda: member.get(herd)["spec"], {"heads": 5})
        becomes(lambda: condition_of(hub.get(lesson), "Ready")["status"], "True")
        assert uid(member, herd) == first
