"""A summary tells what selectors ask, and passes for nothing else."""

from contextlib import suppress

import pytest

from navarch.dialects.karmada import declared
from navarch.errors import PendingError
from navarch.hub.cache.summaries.summary import Summary, pack, require_whole
from navarch.hub.cache.templates import only_status_changed
from navarch.objects.pointers import dig, pick
from navarch.planner.model.eligibility import ineligibility
from tests.support.manifests import annotated, config_map, secret

READS = {
    "a field": lambda obj: obj["data"],
    "an optional field": lambda obj: obj.get("data"),
    "a path": lambda obj: dig(obj, "data", "greeting"),
    "some fields": lambda obj: pick(obj, "kind", "data"),
    "a test for a field": lambda obj: "status" in obj,
    "a copy": dict,
    "a merge": lambda obj: {} | obj,
    "what was declared": declared,
}


def summary(obj, fetch=lambda: None):
    return Summary(pack(obj), fetch)


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_reading_beyond_the_metadata_starts_a_fetch_and_raises(read):
    fetches = []
    with pytest.raises(PendingError, match="team/config is being read"):
        read(summary(config_map("team"), lambda: fetches.append(1)))
    assert fetches == [1]


def test_all_that_are_required_are_fetched_together():
    fetched = set()
    summaries = [summary(config_map("team", name), lambda name=name: fetched.add(name)) for name in "ab"]
    with suppress(PendingError):
        require_whole(None, config_map("team"), *summaries)
    assert fetched == {"a", "b"}


def test_only_the_long_annotations_of_others_are_emptied():
    kept = {"navarch.io/prerequisite-for": "team," * 100, "owner": "me"}
    found = summary(annotated(config_map("team"), kept | {"example.com/last-applied": "x" * 1000}))
    assert found["metadata"]["annotations"] == kept | {"example.com/last-applied": ""}


def test_a_summary_is_as_eligible_as_its_object():
    record = secret("team") | {"type": "helm.sh/release.v1"}
    assert "Helm's record" in ineligibility(summary(record))
    assert ineligibility(summary(secret("team"))) == ""


def test_an_edit_never_passes_for_a_change_of_status():
    old, new = (config_map("team", data={"greeting": text}) for text in ("old", "new"))
    assert not only_status_changed(summary(old), summary(new))
    assert not only_status_changed(summary(new), new)


def test_a_bootstrap_token_is_known_without_its_type():
    token = secret("kube-system", "bootstrap-token-abcdef")
    assert ineligibility(summary(token)) == "every cluster generates its own"
