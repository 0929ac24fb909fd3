"""What a staged workload uses moves with it, and a template that is created again is an update."""

import pytest

from navarch.objects.identity import Key
from tests.support.dialects import binding_policy, subscription
from tests.support.manifests import config_map, deployment, job, pod_template, propagation_policy, resource
from tests.support.staged_fleet import rollout_policy, wave

GATED = wave("a"), wave("b", "c", requireApproval=True)


def settings(version, name="settings", **fields):
    return config_map("team", name, {"version": str(version)}) | fields


def app(name="shop", image="shop:1", uses="settings"):
    volumes = [{"name": "settings", "configMap": {"name": uses}}]
    return deployment("team", name, template=pod_template(name, image, volumes=volumes))


SHOP, CART, SETTINGS = app(), app("cart"), settings(1)
WAVES = rollout_policy("team", SHOP, CART, waves=GATED)
PLACEMENTS = {
    "pulled along": [propagation_policy(SHOP, propagateDeps=True)],
    "by a policy of its own": [propagation_policy(SHOP), propagation_policy(SETTINGS)],
    "by BindingPolicies": [binding_policy(SHOP, *"abcd"), binding_policy(SETTINGS, *"abcd")],
    "by a Subscription": [subscription(SHOP, SETTINGS, weights=dict.fromkeys("abcd", 1))],
}


def installed(staged, *others, waves=WAVES):
    staged.apply(waves, SHOP, SETTINGS, *(others or PLACEMENTS["pulled along"])).writes()
    return staged


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_an_edit_of_a_dependency_takes_its_workloads_waves_and_approval(staged, placement):
    installed(staged, *PLACEMENTS[placement]).apply(settings(2))
    assert (staged.versions(SETTINGS), staged.phase(SETTINGS)) == ("211", "AwaitingApproval")
    assert sorted(staged.restart().join("d").writes("b", "c", "d")) == ["settings=1", "shop=1"]
    assert staged.versions(SETTINGS) == "2111"
    assert staged.approve(SHOP, WAVES).versions(SETTINGS) == "2222"
    assert (staged.phase(SHOP), staged.phase(SETTINGS)) == ("Complete", "Complete")
    assert staged.order(SHOP, WAVES, undo=True).versions(SETTINGS) == "1111"


def test_a_pruned_dependency_leaves_each_cluster_that_no_longer_uses_it(staged):
    renamed = settings(2, "renamed")
    installed(staged, propagation_policy(SHOP, SETTINGS, renamed)).apply(renamed, app(uses="renamed"))
    assert staged.delete(SETTINGS).wait(30).versions(SETTINGS) == "-11"
    assert staged.order(SHOP, WAVES, undo=True).wait(30).versions(SETTINGS) == "111"


def test_a_policy_can_skip_dependencies(staged):
    skipping = rollout_policy("team", SHOP, waves=GATED, skipDependencies=True)
    assert installed(staged, waves=skipping).apply(settings(2)).versions(SETTINGS) == "222"
    assert staged.rollout(SETTINGS) is None
    assert staged.apply(WAVES).apply(settings(3)).versions(SETTINGS) == "322"


def test_new_pods_find_the_settings_that_came_with_them(staged):
    installed(staged).apply(app(image="shop:2"), settings(2)).writes()
    assert staged.approve(SHOP, WAVES).writes("b") == ["settings=2", "shop=2"]


def test_a_bad_workload_takes_its_settings_back_with_it(staged):
    waves = rollout_policy("team", SHOP, waves=[wave("a")], onFailure="Rollback")
    assert installed(staged, waves=waves).apply(app(image="bad:2"), settings(2)).versions(SETTINGS) == "211"
    assert staged.wait(700).versions(SHOP, SETTINGS) == "111 111"
    assert staged.writes("b", "c") == []


def test_settings_that_come_first_wait_for_the_bad_workload_that_follows(staged):
    installed(staged, waves=rollout_policy("team", SHOP, waves=[wave("a")])).apply(settings(2))
    assert staged.wait(2).apply(app(image="bad:2")).wait(60).versions(SHOP, SETTINGS) == "211 211"
    assert staged.apply(SHOP).wait(10).versions(SHOP, SETTINGS) == "111 222"


def test_a_dependency_that_is_refused_halts_its_workload(staged):
    installed(staged).apply(settings(1, immutable=True)).approve(SHOP, WAVES)
    staged.apply(settings(2, immutable=True)).wait(700)
    assert (
        staged.rollout(SHOP).failure
        == "a not healthy within 600 s (ConfigMap team/settings: NotApplied: field is immutable)"
    )


def test_restoring_a_dependency_needs_no_approval(staged):
    installed(staged).apply(settings(2)).apply(settings(1))
    assert (staged.versions(SETTINGS), staged.phase(SHOP)) == ("111", "Complete")


def test_a_shared_dependency_waits_for_every_staged_user(staged):
    installed(staged, CART, propagation_policy(SHOP, CART, propagateDeps=True)).apply(settings(2))
    assert (staged.approve(SHOP, WAVES).versions(SETTINGS), staged.phase(SHOP)) == ("211", "Complete")
    assert staged.approve(CART, WAVES).versions(SETTINGS) == "222"
    assert staged.order(SHOP, WAVES, undo=True).versions(SETTINGS) == "111"


def test_a_user_that_is_not_staged_gets_the_change_last(staged):
    placements = [
        propagation_policy(SHOP, clusters="ab", propagateDeps=True),
        propagation_policy(app("other"), propagateDeps=True),
    ]
    assert installed(staged, app("other"), *placements).apply(settings(2)).versions(SETTINGS) == "211"
    assert staged.approve(SHOP, WAVES).versions(SETTINGS) == "222"


def test_a_dependency_does_not_go_back_where_its_workload_leaves(staged):
    waves = rollout_policy("team", SHOP, waves=[wave("a", "b"), wave("c", requireApproval=True)])
    installed(staged, propagation_policy(SHOP, name="own"), propagation_policy(SETTINGS), waves=waves)
    staged.apply(settings(2)).apply(propagation_policy(SHOP, name="own", clusters="bc")).wait(60)
    assert staged.versions(SHOP, SETTINGS) == "-11 221"


def test_a_new_user_neither_hurries_a_shared_change_nor_takes_it_back(staged):
    installed(staged, propagation_policy(SHOP, CART, propagateDeps=True)).apply(settings(2)).apply(CART)
    assert (staged.versions(CART, SETTINGS), staged.phase(CART)) == ("111 211", "Complete")


@pytest.mark.parametrize("pulled", [True, False])
def test_each_wave_has_the_dependency_that_its_revision_names(staged, pulled):
    new = settings(2, "settings-2")
    placement = propagation_policy(*([SHOP] if pulled else [SHOP, SETTINGS, new]), propagateDeps=pulled)
    installed(staged, placement).apply(new, app(image="shop:2", uses="settings-2"), delete=[SETTINGS])
    assert staged.wait(60).restart().versions(SHOP, SETTINGS)[:3] == "211"
    assert staged.versions(SETTINGS)[1:] == "11"
    assert staged.approve(SHOP, WAVES).wait(60).wait(60).versions(SHOP, SETTINGS, new) == "222 --- 222"
    assert staged.order(SHOP, WAVES, undo=True).versions(SHOP, SETTINGS) == "111 111"


def test_deleting_a_dependency_that_is_in_use_is_staged(staged):
    assert installed(staged).delete(SETTINGS).wait(60).versions(SETTINGS) == "-11"
    assert staged.approve(SHOP, WAVES).wait(60).wait(60).versions(SETTINGS) == "---"
    assert staged.apply(settings(2)).versions(SETTINGS) == "2--"


def test_a_dependency_that_was_missing_is_a_first_delivery(staged):
    staged.apply(WAVES, SHOP, *PLACEMENTS["pulled along"]).apply(SETTINGS)
    assert (staged.versions(SETTINGS), staged.phase(SHOP)) == ("111", "Complete")


def test_deleting_everything_leaves_nothing(staged):
    installed(staged).apply(settings(2)).delete(SHOP, SETTINGS).wait(60).wait(60)
    assert (staged.versions(SHOP, SETTINGS), staged.stored_revisions()) == ("--- ---", [])


def test_a_stopped_workload_keeps_its_dependency_back_when_the_policy_goes(staged):
    installed(staged).apply(app(image="bad:2"), settings(2)).wait(700).delete(WAVES)
    assert staged.versions(SHOP, SETTINGS) == "211 211"
    assert staged.apply(app(image="shop:3")).versions(SHOP, SETTINGS) == "333 222"


def test_an_upgrade_from_a_hub_that_staged_no_dependencies_moves_nothing(staged):
    installed(staged).apply(app(image="shop:2")).writes()

    def as_released(new_fields=("policy", "pinned", "history")):
        for template in (SHOP, SETTINGS):
            binding = staged.overlay.peek(Key("work.karmada.io", "ResourceBinding", "team", _name(template)))
            rollout = binding["spec"].pop("rollout")
            if template is SHOP:
                binding["spec"]["rollout"] = {k: v for k, v in rollout.items() if k not in new_fields}

    serial = staged.rollout(SHOP).serial
    assert staged.restart(as_released).writes(*"abc") == []
    assert staged.rollout(SHOP).serial == serial
    assert staged.apply(settings(2)).versions(SETTINGS) == "211"


def _name(template):
    return f"{template['metadata']['name']}-{template['kind']}".lower()


def test_a_team_cannot_hold_back_what_only_admins_write(staged):
    wrapped = resource("navarch.io/v1alpha1", "Envelope", "settings", spec={"object": SETTINGS})
    everywhere = propagation_policy(SETTINGS) | {
        "kind": "ClusterPropagationPolicy",
        "metadata": {"name": "all"},
    }
    staged.apply(WAVES, SHOP, wrapped, propagation_policy(SHOP), everywhere)
    assert staged.apply(wrapped | {"spec": {"object": settings(2)}}).versions(SETTINGS) == "222"


@pytest.mark.parametrize("gap", ["unseen", "seen"])
def test_a_replaced_workload_is_an_update_that_leaves_later_waves_alone(staged, gap):
    installed(staged)
    if gap == "seen":
        staged.delete(SHOP).apply(app(image="shop:2"))
    else:
        staged.apply(app(image="shop:2"), delete=[SHOP])
    assert (staged.restart().versions(SHOP, SETTINGS), staged.writes("b", "c")) == ("211 111", [])
    assert staged.approve(SHOP, WAVES).versions(SHOP) == "222"


def test_a_replaced_immutable_dependency_is_made_again_in_its_wave(staged):
    staged.apply(WAVES, SHOP, settings(1, immutable=True), *PLACEMENTS["pulled along"]).writes()
    staged.delete(SETTINGS).apply(settings(2, immutable=True))
    assert (staged.versions(SETTINGS), staged.writes("b", "c")) == ("211", [])
    assert staged.approve(SHOP, WAVES).versions(SETTINGS) == "222"
    assert staged.order(SHOP, WAVES, undo=True).versions(SETTINGS) == "111"


MIGRATE = job("team", "migrate", image="migrate:1")
JOB_WAVES = rollout_policy("team", MIGRATE, waves=GATED)


@pytest.mark.parametrize("version", "12")
def test_a_job_that_is_created_again_runs_again_wave_by_wave(staged, version):
    staged.apply(JOB_WAVES, MIGRATE, propagation_policy(MIGRATE)).writes()
    staged.delete(MIGRATE).apply(job("team", "migrate", image=f"migrate:{version}"))
    assert staged.log == [("a", "migrate", "-"), ("a", "migrate", version)]
    assert staged.approve(MIGRATE, JOB_WAVES).writes("b") == ["migrate=-", f"migrate={version}"]


def test_a_name_that_was_staged_is_remembered_after_its_copies_are_gone(staged):
    staged.apply(JOB_WAVES, MIGRATE, propagation_policy(MIGRATE)).delete(MIGRATE).wait(60).restart()
    assert (staged.versions(MIGRATE), staged.binding(MIGRATE)) == ("---", None)
    assert staged.apply(job("team", "migrate", image="migrate:2")).versions(MIGRATE) == "2--"
    assert staged.approve(MIGRATE, JOB_WAVES).versions(MIGRATE) == "222"


@pytest.mark.parametrize("image", ["bad:2", "slow:2"])
def test_a_wave_waits_for_its_job_and_a_rollback_does_not_run_the_old_one(staged, image):
    waves = rollout_policy("team", MIGRATE, waves=[wave("a")], onFailure="Rollback")
    staged.apply(waves, MIGRATE, propagation_policy(MIGRATE)).writes()
    staged.apply(job("team", "migrate", image=image), delete=[MIGRATE]).wait(700)
    assert (staged.phase(MIGRATE), staged.versions(MIGRATE)) == ("RolledBack", "-11")


def test_a_job_that_waited_still_runs_when_the_policy_goes(staged):
    staged.apply(JOB_WAVES, MIGRATE, propagation_policy(MIGRATE))
    staged.apply(job("team", "migrate", image="migrate:2"), delete=[MIGRATE]).delete(JOB_WAVES)
    assert (staged.versions(MIGRATE), staged.rollout(MIGRATE)) == ("222", None)
