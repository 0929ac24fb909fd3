"""An export or an import in a workload's policy goes where the workload goes."""

from dataclasses import replace

import pytest

from navarch.objects.identity import GroupKind
from tests.support.cluster_sets import MCS_GROUP
from tests.support.manifests import deployment, propagation_policy, resource
from tests.support.model_hub import ModelHub
from tests.support.placing import terms

KINDS = {"ServiceExport": True, "ServiceImport": True, "Widget": False}


class WithCustomKinds(ModelHub):
    """Its members serve the kinds, and a CRD defines them."""

    def _claims(self, *_):
        return ()

    def _inputs(self, key):
        served = {GroupKind(MCS_GROUP, kind): frozenset({"v1"}) for kind in KINDS}
        candidates = {
            name: replace(it, versions={**it.versions, **served}) for name, it in self.candidates.items()
        }
        return replace(
            super()._inputs(key), candidates=candidates, defined_by="crd" if key.kind in KINDS else ""
        )


@pytest.mark.parametrize(("kind", "follows"), KINDS.items())
def test_it_follows_a_workload_that_fails_over_alone(kind, follows):
    shop, custom = deployment("team"), resource(f"{MCS_GROUP}/v1", kind, "web", "team")
    failover = {"application": {"decisionConditions": {"tolerationSeconds": 5}}}
    placement = terms(first="a", second="b")
    hub = WithCustomKinds(
        shop, custom, propagation_policy(shop, custom, placement=placement, failover=failover)
    )
    hub.broken.add(("a", "shop"))
    assert hub.settle().holders(shop) == "b"
    assert hub.holders(custom) == ("ab" if follows else "a")
