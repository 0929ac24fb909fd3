"""All that a policy with `together` selects is one release."""

import itertools

import pytest

from navarch.api import marks
from navarch.api.conditions import RETAINED, find_condition
from navarch.api.installation import hub_manifests
from navarch.api.removals import Retention
from navarch.api.served import ENVELOPE
from navarch.objects.identity import Key
from navarch.planner.status.binding import copies_to_aggregate
from navarch.views.rollouts import revision_rows
from tests.support.dialects import binding_policy, subscription
from tests.support.manifests import (
    POLICY_API,
    annotated,
    config_map,
    deployment,
    job,
    namespace_named,
    pod_template,
    propagation_policy,
    resource,
    service,
)
from tests.support.planning import clusters, plan_offline
from tests.support.staged_fleet import StagedFleet, chart, definition_of, rollout_policy, wave

GATED = wave("a"), wave("b", "c", requireApproval=True)


def settings(version, name="settings"):
    return config_map("team", name, {"version": str(version)})


def app(image="shop:1", uses="settings", **spec):
    volumes = [{"name": "settings", "configMap": {"name": uses}}]
    return deployment("team", template=pod_template("shop", image, volumes=volumes), **spec)


def hook(image):
    return annotated(job("team", "migrate", image=image), {"helm.sh/hook": "pre-install, pre-upgrade"})


SHOP, SETTINGS, OLD, NEW = (
    app(),
    settings(1),
    service("team", "old"),
    job("team", "migrate", image="migrate:2"),
)
ALL = SHOP, SETTINGS, OLD, NEW
RELEASE = rollout_policy("team", waves=GATED, together=True)
EVERYTHING = resource(
    POLICY_API,
    "PropagationPolicy",
    "all",
    "team",
    spec={"resourceSelectors": [{"apiVersion": "*", "kind": "*"}]},
)
EVERYTHING["spec"]["placement"] = {}
BEFORE, ON_STAGING, AFTER = "111 111 +++ ---", "211 211 -++ 2--", "222 222 --- 222"


def installed(staged, *others, policy=RELEASE):
    staged.apply(policy, EVERYTHING, SHOP, SETTINGS, OLD, *others).writes()
    return staged


def upgraded(staged, image="shop:2"):
    return staged.apply(app(image), settings(2), NEW, delete=[OLD])


def test_a_first_delivery_is_not_staged(staged):
    assert (installed(staged).versions(*ALL), staged.phase(RELEASE)) == (BEFORE, "Complete")


@pytest.mark.parametrize("namespace", ["team", None])
def test_edits_additions_and_deletions_share_each_wave_and_one_approval(staged, namespace):
    policy = rollout_policy(namespace, *ALL, waves=GATED, together=True)
    upgraded(installed(staged, policy=policy)).wait(60).restart()
    assert (staged.versions(*ALL), staged.writes("b", "c")) == (ON_STAGING, [])
    assert {staged.phase(template) for template in ALL} == {"AwaitingApproval"}
    assert staged.approve(policy).wait(60).versions(*ALL) == AFTER
    assert (staged.phase(policy), staged.binding(OLD)) == ("Complete", None)
    assert staged.rollout(policy).history[-1].changes == (
        "ConfigMap team/settings, Service team/old deleted, Deployment team/shop, Job team/migrate added"
    )


def test_an_undo_brings_back_what_a_complete_release_deleted(staged):
    upgraded(installed(staged)).approve(RELEASE).wait(60).restart()
    assert staged.order(RELEASE, RELEASE, undo=True).wait(60).restart().versions(*ALL) == BEFORE
    assert staged.order(RELEASE, RELEASE, undo=False, retries=1).wait(60).versions(*ALL) == AFTER


@pytest.mark.parametrize(("action", "left"), [("Halt", ON_STAGING), ("Rollback", BEFORE)])
def test_a_bad_workload_keeps_its_settings_and_its_migration_from_production(staged, action, left):
    policy = rollout_policy("team", waves=[wave("a")], together=True, onFailure=action)
    upgraded(installed(staged, policy=policy), "bad:2").wait(700).restart()
    assert (staged.versions(*ALL), staged.writes("b", "c")) == (left, [])
    assert (
        staged.rollout(policy).failure
        == "a not healthy within 600 s (Deployment team/shop: ErrImagePull: bad:2)"
    )
    assert staged.apply(app("shop:3")).wait(60).versions(*ALL) == "333 222 --- 222"


def test_the_halt_of_one_template_names_its_cause(staged):
    installed(staged, policy=rollout_policy("team", waves=GATED)).apply(app("bad:2")).wait(700)
    assert staged.rollout(SHOP).failure == "a not healthy within 600 s (ErrImagePull: bad:2)"


def test_a_halt_tells_no_other_namespace_more_than_a_reason(staged):
    other, policy = config_map("bank", "rates"), rollout_policy(None, waves=GATED, together=True)
    installed(staged, namespace_named("bank"), other, propagation_policy(other), policy=policy)
    failure = staged.apply(app("bad:2")).wait(700).rollout(policy).failure
    assert failure == "a not healthy within 600 s (Deployment team/shop: ErrImagePull)"


def test_taking_a_change_back_needs_no_approval(staged):
    upgraded(installed(staged), "bad:2").wait(700).apply(SHOP, SETTINGS, OLD, delete=[NEW]).wait(60)
    assert (staged.versions(*ALL), staged.phase(RELEASE)) == (BEFORE, "Complete")


def test_a_newer_edit_needs_an_approval_of_its_own(staged):
    policy = rollout_policy(
        "team", waves=[*GATED[:1], wave("b", requireApproval=True, soakSeconds=60)], together=True
    )
    upgraded(installed(staged, policy=policy)).approve(policy).apply(settings(3))
    assert (staged.versions(SHOP, SETTINGS), staged.phase(policy)) == ("221 321", "AwaitingApproval")


def test_a_cluster_that_joins_gets_the_whole_revision_of_its_wave(staged):
    policy = rollout_policy(
        "team", waves=[wave("a", "d"), wave("b", "c", "e", requireApproval=True)], together=True
    )
    upgraded(installed(staged, policy=policy)).join("d", "e")
    assert staged.versions(*ALL) == "21121 21121 -++-+ 2--2-"
    assert sorted(staged.writes("d")) == ["migrate=2", "settings=2", "shop=2"]


@pytest.mark.parametrize("together", [False, True])
def test_a_cluster_that_comes_back_to_its_wave_is_not_rolled_back(staged, together):
    policy = rollout_policy("team", SHOP, waves=GATED, together=together)
    everywhere, fewer = (propagation_policy(SHOP, name="shop", clusters=names) for names in ("abc", "ac"))
    staged.apply(policy, propagation_policy(SETTINGS), everywhere, SHOP, SETTINGS).wait(10)
    staged.silent.add("c")  # So the wave does not end.
    staged.apply(app("shop:2"), settings(2)).wait(10).approve(policy if together else SHOP, policy)
    assert "b" not in staged.apply(fewer).wait(10).binding(SHOP).spec.wanted_clusters()
    staged.restart().writes()
    staged.apply(everywhere)
    assert staged.versions(SHOP, SETTINGS) == "221 221"
    assert set(staged.writes("b")) <= {"shop=2"}


def test_a_cluster_that_joins_the_first_wave_of_a_release_gets_no_earlier_revision(staged):
    policy = rollout_policy("team", waves=[wave("a", "d"), wave("b", "c")], together=True)
    installed(staged, policy=policy).silent.add("a")  # So the wave does not end.
    staged.apply(app("shop:2"), settings(2)).wait(10).join("d")
    assert sorted(staged.writes("d")) == ["old=+", "settings=2", "shop=2"]


def test_a_deleted_workload_is_repaired_at_its_last_size_until_its_wave(staged):
    installed(staged).apply(app(replicas=4)).delete(SHOP).wait(60)
    del staged.members["b"].copies[Key.of(SHOP)]
    assert staged.restart().members["b"].copies[Key.of(SHOP)]["spec"]["replicas"] == 4
    assert staged.versions(SHOP) == "-11"


def test_a_claim_leaves_only_once_no_rollback_can_follow(staged):
    claim = resource("v1", "PersistentVolumeClaim", "data", "team", spec={})
    assert installed(staged, claim).delete(claim).wait(60).versions(claim) == "+++"
    assert staged.approve(RELEASE).wait(60).versions(claim) == "---"


def test_what_a_selected_workload_pulls_along_is_part_of_the_release(staged):
    policy, other = rollout_policy("team", SHOP, waves=GATED, together=True), settings(2, "other")
    staged.apply(policy, propagation_policy(SHOP, propagateDeps=True), SHOP, SETTINGS)
    assert staged.apply(settings(2)).versions(SETTINGS) == "211"
    staged.approve(policy).apply(app("shop:2", uses="other"), other)
    assert staged.versions(SHOP, SETTINGS, other) == "211 -22 2--"
    assert staged.approve(policy).versions(SHOP, SETTINGS, other) == "222 --- 222"
    assert staged.order(policy, policy, undo=True).versions(SHOP, SETTINGS, other) == "111 222 ---"


def test_an_early_hook_answers_from_the_first_wave_and_goes_on_with_the_rest(staged):
    policy = rollout_policy("team", waves=[wave("a")], together=True)
    installed(staged, hook("migrate:1"), policy=policy).delete(NEW).apply(hook("migrate:2"))
    assert (staged.versions(NEW), staged.phase(policy)) == ("211", "Soaking")
    state = staged.hub.state
    copies = copies_to_aggregate(
        state.expected_states[Key.of(NEW)], staged.binding(NEW).status.aggregated_status
    )
    assert [(copy.cluster_name, copy.applied, copy.finished) for copy in copies] == [("a", True, True)]

    staged.apply(app("bad:2"), settings(2), delete=[NEW]).wait(700)  # Helm deletes a hook that has succeeded.
    assert (staged.versions(SHOP, SETTINGS, NEW), staged.writes("b", "c")) == ("211 211 211", [])
    writes = staged.apply(app("shop:3")).writes("b")
    assert writes.index("migrate=2") < writes.index("shop=3")
    assert staged.wait(60).versions(SHOP, NEW) == "333 ---"


def test_a_cluster_that_joins_still_runs_a_hook_that_has_finished_on_the_hub(staged):
    installed(staged).apply(hook("migrate:2"), app("shop:2"))
    complete = {"conditions": [{"type": "Complete", "status": "True"}]}
    staged.overlay.put(staged.overlay.peek(Key.of(NEW)) | {"status": complete})
    assert staged.join("d").approve(RELEASE).versions(SHOP, NEW) == "2222 2222"


def test_an_edit_of_what_only_an_earlier_revision_uses_stalls_nothing(staged):
    policy, other = rollout_policy("team", SHOP, waves=GATED, together=True), settings(2, "other")
    installed(staged, other, policy=policy).apply(app("shop:2", uses="other")).approve(policy)
    assert staged.apply(settings(3)).approve(policy).phase(policy) == "Complete"


def test_a_hook_goes_no_further_once_its_change_is_taken_back(staged):
    installed(staged, hook("migrate:1")).apply(hook("migrate:2"), app("bad:2"), delete=[NEW]).wait(700)
    assert (staged.apply(SHOP).wait(60).phase(RELEASE), staged.versions(NEW)) == ("Complete", "-11")
    assert staged.apply(hook("migrate:3"), app("shop:3"), delete=[NEW]).versions(SHOP, NEW) == "311 311"


def test_an_install_that_begins_with_a_hook_is_a_first_delivery(staged):
    staged.apply(RELEASE, EVERYTHING, hook("migrate:1")).delete(NEW).wait(60).apply(SHOP, SETTINGS)
    assert (staged.versions(SHOP, SETTINGS), staged.phase(RELEASE)) == ("111 111", "Complete")


def test_the_removal_of_a_finished_job_needs_no_approval(staged):
    installed(staged, NEW).delete(NEW).wait(60)
    assert (staged.versions(NEW), staged.phase(RELEASE)) == ("---", "Complete")


def test_rollouts_under_way_carry_on_as_a_release_without_a_write(staged):
    apart = rollout_policy("team", waves=GATED)
    installed(staged, policy=apart).apply(app("bad:2"), settings(2)).approve(SETTINGS, apart).wait(
        700
    ).writes()
    assert (staged.apply(RELEASE).writes(*"abc"), staged.phase(RELEASE)) == ([], "Halted")


@pytest.mark.parametrize(("image", "left"), [("shop:2", AFTER), ("bad:2", "211 211 --- 2--")])
def test_deleting_the_policy_releases_all_but_a_stopped_change(staged, image, left):
    assert upgraded(installed(staged), image).wait(700).delete(RELEASE).wait(60).versions(*ALL) == left


def test_nothing_is_left_of_a_release_that_is_deleted(staged):
    upgraded(installed(staged)).approve(RELEASE).wait(60).delete(RELEASE, SHOP, SETTINGS, NEW).wait(60).wait(
        60
    )
    assert (staged.versions(*ALL), staged.stored_revisions()) == ("--- --- --- ---", [])


def test_a_cluster_policy_stages_wrapped_and_cluster_scoped_templates_and_overrules_a_teams(staged):
    def wrapped(version):
        return resource("navarch.io/v1alpha1", "Envelope", "settings", spec={"object": settings(version)})

    role = resource("rbac.authorization.k8s.io/v1", "ClusterRole", "reader", rules=[])
    policy = rollout_policy(None, role, SETTINGS, waves=GATED, together=True)
    definition = next(
        found for found in hub_manifests("hub") if found["metadata"]["name"] == ENVELOPE.crd_name
    )
    staged.apply(definition, policy, rollout_policy("team"), propagation_policy(role, SETTINGS), wrapped(1))
    assert staged.apply(wrapped(2), role).versions(SETTINGS, role) == "211 +--"
    assert staged.approve(policy).delete(wrapped(2)).wait(60).versions(SETTINGS, role) == "-22 +++"


def test_a_chart_goes_through_the_waves_of_a_cluster_policy(staged):
    policy, paint = rollout_policy(None, chart(1), waves=GATED), chart(1)
    staged.apply(policy, paint, subscription(paint, weights=dict.fromkeys("abc", 1))).writes()
    assert (staged.apply(chart(2)).restart().versions(paint), staged.writes("b", "c")) == ("211", [])
    assert staged.approve(paint, policy).versions(paint) == "222"
    assert staged.order(paint, policy, undo=True).versions(paint) == "111"


def test_a_release_deletes_a_chart_once_it_is_complete_and_brings_it_back(staged):
    policy, paint = rollout_policy(None, chart(1), SETTINGS, waves=GATED, together=True), chart(1)
    definition = definition_of("HelmChart")
    staged.apply(definition, policy, paint, SETTINGS, EVERYTHING, binding_policy(paint, *"abc")).writes()
    assert (staged.delete(paint).wait(60).versions(paint), staged.writes(*"abc")) == ("111", [])
    assert staged.approve(policy).wait(60).versions(paint) == "---"
    assert staged.order(policy, policy, undo=True).versions(paint) == "111"


def test_history_lists_each_revision_with_its_end_and_its_clusters(staged):
    cause = {"kubernetes.io/change-cause": "try 2.0"}
    installed(staged).apply(annotated(app("bad:2"), cause)).wait(700).apply(app("shop:3")).apply(settings(2))
    rows = revision_rows(staged.rollout(RELEASE))
    assert [(row.state, "".join(row.clusters), row.cause) for row in rows] == [
        ("Complete", "bc", ""),
        ("Halted", "", "try 2.0"),
        ("Superseded", "", ""),
        ("AwaitingApproval", "a", ""),
    ]
    assert rows[-1].changes == "ConfigMap team/settings"


def test_a_plan_shows_what_each_wave_of_a_release_waits_for():
    base = [*clusters(*"ab"), RELEASE, EVERYTHING, SHOP, SETTINGS, OLD]
    plans = (
        plan_offline(app("shop:2"), settings(2), NEW, base=base),
        plan_offline(OLD, base=base, delete=True),
    )
    changes = [change for plan in plans for change in plan.changes]
    wanted = {("update", "shop"), ("update", "settings"), ("create", "migrate"), ("delete", "old")}
    for cluster, is_gated in (("a", False), ("b", True)):
        there = [change for change in changes if change.cluster == cluster]
        assert {(change.action, change.name) for change in there} == wanted
        assert {"navarch rollout approve" in change.waits for change in there} == {is_gated}


def database(when_deleted):
    spec = app()["spec"] | {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}
    spec["persistentVolumeClaimRetentionPolicy"] = {"whenDeleted": when_deleted}
    return resource("apps/v1", "StatefulSet", "db", "team", spec=spec)


@pytest.mark.parametrize(("when_deleted", "meanwhile"), [("Retain", "-11"), ("Delete", "111")])
def test_a_wave_removes_nothing_that_takes_its_data_along(staged, when_deleted, meanwhile):
    db = database(when_deleted)
    assert installed(staged, db).delete(db).wait(60).versions(db) == meanwhile
    assert staged.approve(RELEASE).wait(60).versions(db) == "---"


KEPT_BY_AN_UNDO = {
    "what is to be preserved": (deployment("team", "cart"), {"preserveResourcesOnDeletion": True}),
    "what has made claims": (database("Retain"), {}),
}


@pytest.mark.parametrize(("added", "spec"), KEPT_BY_AN_UNDO.values(), ids=KEPT_BY_AN_UNDO)
def test_undoing_an_addition_leaves(staged, added, spec):
    installed(staged).apply(propagation_policy(added, **spec)).apply(added, settings(2))
    assert staged.order(RELEASE, RELEASE, undo=True).versions(added, SETTINGS) == "1-- 111"


def test_under_overwrite_an_undo_leaves_only_what_was_adopted(staged):
    made, adopted = deployment("team", "cart"), deployment("team", "search")
    staged.members["a"].adopted.add(Key.of(adopted))
    installed(staged).apply(propagation_policy(made, adopted, conflictResolution="Overwrite"))
    staged.apply(made, adopted)
    assert staged.versions(made, adopted) == "1-- 1--"
    assert staged.order(RELEASE, RELEASE, undo=True).restart().versions(made, adopted) == "--- 1--"


@pytest.mark.parametrize("ending", ["it returns", "it is deleted", "a person removes the data"])
def test_the_claims_that_an_undo_leaves_are_retained_until(staged, ending):
    policy, paint = rollout_policy(None, chart(1), SETTINGS, waves=GATED, together=True), chart(1)
    staged.apply(definition_of("HelmChart"), policy, SETTINGS, EVERYTHING, binding_policy(paint, *"abc"))
    claims = staged.members["a"].claims = {Key.of(paint): ("data",)}
    assert staged.apply(paint).versions(paint) == "1--"
    binding = staged.order(policy, policy, undo=True).restart().binding(paint)
    assert (staged.versions(paint), binding.spec.retained) == (
        "---",
        (Retention(name="a", claims=("data",)),),
    )
    assert [copy.cluster_name for copy in binding.status.aggregated_status] == list("abc")
    assert "its claims data are retained" in find_condition(binding.status.conditions, RETAINED).message
    if ending == "it returns":
        staged.order(policy, policy, undo=False, retries=1)
        assert (staged.versions(paint), staged.binding(paint).spec.retained) == ("1--", ())
    elif ending == "it is deleted":
        assert staged.delete(paint).wait(60).wait(60).binding(paint) is None
    else:
        spec = staged.annotate_binding(paint, marks.REMOVE_RETAINED, {"a": "remove"}).binding(paint).spec
        assert (claims, spec.retained, spec.leaving, staged.versions(paint)) == ({}, (), (), "---")


def test_an_undo_removes_a_prerequisite_after_what_names_it(staged):
    first = deployment("team", "a-operator")
    second = annotated(settings(1, "z-instance"), {"navarch.io/depends-on": "Deployment/a-operator"})
    installed(staged).apply(first, second).writes()
    assert staged.order(RELEASE, RELEASE, undo=True).writes("a") == ["z-instance=-", "a-operator=-"]


def test_a_config_map_that_running_pods_already_name_is_an_addition(staged):
    staged.apply(RELEASE, propagation_policy(SHOP, propagateDeps=True), SHOP).wait(10).apply(SETTINGS)
    assert staged.versions(SHOP, SETTINGS) == "111 1--"
    assert staged.approve(RELEASE).versions(SETTINGS) == "111"


@pytest.mark.parametrize("together", [True, False])
def test_a_teams_wildcard_holds_back_no_envelope(staged, together):
    def wrapped(version):
        return resource(
            "navarch.io/v1alpha1", "Envelope", "fence", spec={"object": settings(version, "fence")}
        )

    fence = settings(1, "fence")
    placement = propagation_policy(fence) | {
        "kind": "ClusterPropagationPolicy",
        "metadata": {"name": "fence"},
    }
    installed(staged, wrapped(1), placement, policy=rollout_policy("team", waves=GATED, together=together))
    assert (staged.apply(wrapped(2)).versions(fence), staged.rollout(fence)) == ("222", None)


def test_a_team_cannot_hold_up_the_deletion_of_a_role_binding(staged):
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "admin"}
    grant = resource("rbac.authorization.k8s.io/v1", "RoleBinding", "ann", "team", roleRef=role)
    assert installed(staged, grant).order(RELEASE, RELEASE, paused=True).versions(grant) == "+++"
    assert staged.delete(grant).wait(60).order(RELEASE, RELEASE, undo=True).versions(grant) == "---"


def test_a_kill_between_two_writes_keeps_a_release_whole(monkeypatch):
    for writes in itertools.count(1, 5):
        staged = installed(StagedFleet(monkeypatch))
        try:
            change = lambda fleet=staged: (fleet.remove(OLD), fleet.put(app("shop:2"), settings(2), NEW))  # noqa: E731
            was_killed = staged.kill_after(writes, change)
            assert (staged.versions(*ALL), staged.writes("b", "c")) == (ON_STAGING, []), writes
            assert staged.approve(RELEASE).wait(60).versions(*ALL) == AFTER, writes
        finally:
            staged.close()
        if not was_killed:
            break
