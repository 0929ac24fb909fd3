"""The HelmChart that is made of an orphan's release."""

import asyncio

import pytest

from navarch.api.helm import HELM_CHART, HelmReleaseSpec
from navarch.api.helm_charts import Pin
from navarch.api.model import load
from navarch.objects.identity import Key
from navarch.planner.model.charts import ChartInputs, SecretValues
from navarch.planner.overrides.charts import describe_release
from navarch.planner.status.charts import own_source
from navarch.recovery.adoption import Adoption, adopt, policy_for
from navarch.recovery.charts import chart_from
from navarch.simulator.apiserver.catalogs import default_catalog
from navarch.simulator.apiserver.overlay import Overlay

KEY = Key(*HELM_CHART, "add-ons", "paint")
DEPLOYED = HelmReleaseSpec(
    repo="oci://registry.example/charts",
    plain_http=True,
    chart="paint",
    version="1.2.3",
    digest="sha256:1",
    target_namespace="shop",
    values={"colour": "blue", "db": {"user": "ann", "password": "hunter2"}},
    secret_values=("/db/password",),
    timeout_seconds=60,
    skip_crds=True,
)


def test_it_describes_the_same_release_and_keeps_secret_values_in_a_secret():
    secret, chart = chart_from(KEY, DEPLOYED)
    inputs = ChartInputs(
        pins=(Pin(source=own_source(chart), version="1.2.3", digest="sha256:1"),),
        secrets={secret["metadata"]["name"]: SecretValues(uid="", data=secret["data"])},
    )
    assert load(HelmReleaseSpec, describe_release(chart, inputs, None).manifest["spec"]) == DEPLOYED
    assert "hunter2" not in str(chart)


def test_a_cluster_policy_places_it():
    policy = policy_for(chart_from(KEY, DEPLOYED)[-1], "adopted", ["a"], {})
    assert (policy["kind"], policy["metadata"]) == ("ClusterPropagationPolicy", {"name": "adopted"})
    assert policy["spec"]["resourceSelectors"][0]["namespace"] == "add-ons"


@pytest.mark.parametrize("is_equal", [True, False])
def test_a_retry_accepts_the_secret_only_if_it_is_equal(is_equal):
    hub, (secret, chart) = Overlay(default_catalog()), chart_from(KEY, DEPLOYED)
    hub.put(secret if is_equal else secret | {"data": {"values.yaml": "e30="}})
    refusals = asyncio.run(adopt(hub, Adoption(hub.catalog, {KEY: [secret, chart]})))
    assert (not refusals, hub.peek(KEY) is not None) == (is_equal, is_equal)


def test_a_chart_that_is_refused_leaves_no_secret():
    hub, (secret, chart) = Overlay(default_catalog()), chart_from(KEY, DEPLOYED)
    hub.put(chart)
    refusals = asyncio.run(adopt(hub, Adoption(hub.catalog, {KEY: [secret, chart]})))
    assert (list(refusals), hub.peek(Key.of(secret))) == ([KEY], None)
