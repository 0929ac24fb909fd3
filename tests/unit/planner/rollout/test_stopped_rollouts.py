"""A rollout that has stopped stays stopped when no RolloutPolicy selects its template any more."""

import json

import pytest
from msgspec.structs import replace

from navarch.api.kinds.overrides import OverridePolicy
from navarch.api.kinds.rollouts import RolloutPolicy
from navarch.api.model import load
from navarch.planner.rollout import waves
from tests.support.dialects import OneTemplateHub, binding_policy, subscription
from tests.support.manifests import annotated, deployment, override_policy, propagation_policy

SHOP = deployment("team")
POLICY = propagation_policy(SHOP, clusters="ab")
SELECTORS = [{"apiVersion": "apps/v1", "kind": "Deployment"}]
WAVES = load(
    RolloutPolicy,
    {
        "metadata": {"name": "waves", "namespace": "team"},
        "spec": {"resourceSelectors": SELECTORS, "waves": [{"clusters": {"clusterNames": ["a"]}}]},
    },
)


def retagging(tag):
    overrider = [{"component": "Tag", "operator": "replace", "value": tag}]
    return [load(OverridePolicy, override_policy(SHOP, name="tag", imageOverrider=overrider))]


class Staging(OneTemplateHub):
    """Stores revisions as the hub does. No copy ever turns healthy, so a change gets to the first wave."""

    health = "Unknown"

    def __init__(self, phase, policy=POLICY, image="shop:2", overrides=()):
        super().__init__(SHOP)
        self.policy, self.revisions = policy, {}
        self.step(WAVES)
        self.edit(image=image).step(WAVES, overrides=overrides)
        rollout = replace(self.binding.spec.rollout, phase="Halted", failure="a is not healthy")
        if phase == "RolledBack":
            rollout = waves._undone(rollout)
        elif phase != "Halted":
            return
        self.binding = replace(self.binding, spec=replace(self.binding.spec, rollout=rollout))

    def _inputs(self, policies, reports, fields):
        self.revisions |= self.decision.revisions if self.decision else {}
        return super()._inputs(policies, reports, fields | {"revisions": self.revisions})

    def step(self, *policies, **inputs):
        return self.settle(self.policy, rollout_policies=policies, **inputs)

    def edit(self, **fields):
        self.template = self.template | {"spec": deployment("team", **fields)["spec"]}
        return self

    def order(self, **fields):
        orders = json.dumps({"serial": self.binding.spec.rollout.serial, **fields})
        self.template = annotated(self.template, {"rollout.navarch.io/uid-shop": orders})
        return self

    @property
    def tags(self):
        pods = (self.copies[name]["spec"]["template"]["spec"] for name in "ab")
        return "".join(pod["containers"][0]["image"][-1] for pod in pods)


DIALECTS = [POLICY, binding_policy(SHOP, *"ab"), subscription(SHOP, weights={"a": 1, "b": 1})]


@pytest.mark.parametrize("policy", DIALECTS, ids=lambda policy: policy["kind"])
@pytest.mark.parametrize(("phase", "tags"), [("RolledBack", "11"), ("Halted", "21"), ("Progressing", "22")])
def test_only_a_rollout_that_has_not_stopped_is_released(policy, phase, tags):
    hub = Staging(phase, policy).step()
    assert hub.tags == tags
    assert (hub.edit(image="shop:2", replicas=5).step().tags, hub.replicas) == (tags, {"a": 5, "b": 5})
    assert hub.edit(image="shop:3").step().tags == "33"
    assert hub.binding.spec.rollout is None


def test_the_status_names_a_way_out_that_works():
    hub = Staging("RolledBack").step()
    assert "navarch rollout resume deployment.apps/shop -n team" in hub.decision.expected.rollout.message
    assert hub.order(retries=1).step().tags == "22"
    assert "rollout.navarch.io" not in json.dumps(hub.copies)


def test_a_halted_rollout_can_still_be_undone():
    hub = Staging("Halted").step().order(undo=True).step()
    assert (hub.tags, hub.decision.expected.rollout.phase) == ("11", "RolledBack")


def test_a_new_policy_finds_it_stopped():
    assert Staging("RolledBack").step().step(WAVES).tags == "11"


def test_an_override_releases_only_a_change_of_overrides():
    assert Staging("Halted").step(overrides=retagging("3")).tags == "21"
    hub = Staging("Halted", image="shop:1", overrides=retagging("2"))
    assert hub.step(overrides=retagging("2")).tags == "21"
    assert hub.step(overrides=retagging("3")).tags == "33"
