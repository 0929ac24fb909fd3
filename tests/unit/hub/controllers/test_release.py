"""What the release controller remembers while another replica leads."""

from contextlib import closing
from dataclasses import replace as amend

from msgspec.structs import replace

from navarch.hub.controllers.release import ReleaseController
from tests.support.manifests import config_map, propagation_policy
from tests.support.staged_fleet import StagedFleet, rollout_policy, wave


def test_a_standby_keeps_only_the_latest_deletions(monkeypatch):
    template, name = config_map("team", "settings"), ("team", "waves")
    policy = rollout_policy("team", template, waves=[wave("a"), wave("b", "c", requireApproval=True)])
    with closing(StagedFleet(monkeypatch)) as fleet:
        fleet.apply(policy, propagation_policy(template, clusters=["a", "b", "c"]), template)
        binding, standby = fleet.binding(template), amend(fleet.hub._manager[ReleaseController])
    rollout = replace(binding.spec.rollout, deleted_at="2026-01-01T00:00:00Z", part_of=None)
    for number in range(300):
        resource = replace(binding.spec.resource, name=str(number))
        deleted = replace(binding, spec=replace(binding.spec, rollout=rollout, resource=resource))
        for _ in range(2):
            standby._binding_changed(name, binding, deleted)
    assert [key.name for key in standby._deleted[name]] == [str(number) for number in range(100, 300)]
    standby._policy_changed(name, None, None)
    assert not standby._deleted
