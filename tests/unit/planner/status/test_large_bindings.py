from dataclasses import replace as amend
from functools import cache

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from navarch.api.compaction.ledger import copies_of
from navarch.api.compaction.masks import masked, unmasked
from navarch.api.kinds.bindings import Binding, Dependent, PlacedClaim, TargetCluster
from navarch.api.kinds.propagation import Failover
from navarch.api.model import dump, load
from navarch.api.removals import PendingRemoval
from navarch.planner.status.binding import MAX_IN_TROUBLE
from navarch.views.copies import cells_of
from navarch.views.drain import drain_progress
from navarch.views.overview import object_row
from tests.support.large_fleets import all_amiss, healthy, laden, names, reported, reports_on
from tests.support.placing import NOW, at

NAMES = names(300)


@cache
def placed(count=300):
    return laden("shop", count)


def stored(binding):
    return load(Binding, dump(masked(binding)))


def mixed(name, intent):
    faults = {
        NAMES[290]: {"error": "quota exceeded"},
        NAMES[280]: {"health": "Unhealthy"},
        NAMES[260]: {"drift": ("spec.replicas",)},
        NAMES[250]: {"finished": True},
    }
    return healthy(intent, **faults.get(name, {"digest": "older"} if name in NAMES[:50] else {}))


@pytest.mark.parametrize(("count", "listed"), [(100, 100), (101, 0)])
def test_copies_are_listed_up_to_a_hundred(count, listed):
    status = reported(placed(count), reports_on(placed(count)))[0].binding.status
    assert (len(status.aggregated_status), status.summary is None) == (listed, bool(listed))
    assert len(copies_of(status)) == count


def test_a_few_huge_statuses_are_summarised_too():
    reports = reports_on(placed(60), lambda _, intent: healthy(intent, status={"log": "x" * 30_000}))
    decision, whole = reported(placed(60), reports)
    assert len(msgspec.json.encode(decision.binding)) < 64 * 2**10
    assert tuple(copies_of(decision.binding.status).values()) == whole.aggregated_status


def test_a_summary_counts_all_and_lists_the_worst_first():
    decision, whole = reported(placed(), reports_on(placed(), mixed), lost=[NAMES[270]])
    status = stored(decision.binding).status
    totals = {"clusters": 300, "applied": 249, "healthy": 247, "unhealthy": 1, "stale": 1, "drifted": 1}
    assert dump(status.summary).items() >= (totals | {"inTrouble": 54}).items()
    listed = [item.cluster_name for item in status.aggregated_status]
    assert listed == [NAMES[290], NAMES[280], NAMES[270], NAMES[260], *NAMES[: MAX_IN_TROUBLE - 4]]
    assert tuple(copies_of(status).values()) == whole.aggregated_status
    assert [wave.counts for wave in status.rollout.waves] == [wave.counts for wave in whole.rollout.waves]
    assert [len(wave.clusters) for wave in status.rollout.waves] == [2, 0]


def test_readers_of_a_summary_see_what_a_list_would_show():
    decision, whole = reported(placed(), reports_on(placed(), mixed), lost=[NAMES[270]])
    assert cells_of(stored(decision.binding)) == cells_of(replace(decision.binding, status=whole))
    assert drain_progress(NAMES[250], [stored(decision.binding)]).staying == [
        "Deployment shop/shop: it has finished"
    ]
    row = object_row(dump(masked(decision.binding)))
    assert (len(row.clusters), row.applied, row.healthy) == (300, 249, 247)
    assert f"out of reach on {NAMES[270]}" in row.problems


@pytest.mark.parametrize("heard", [0, 150, 299])
def test_a_restarted_hub_has_nothing_to_write_whoever_has_yet_to_report(heard):
    reports = reports_on(placed(), mixed)
    before, _ = reported(placed(), reports, lost=[NAMES[270]])
    restarted = amend(before, binding=unmasked(stored(before.binding)))
    after, _ = reported(restarted, {n: reports[n] for n in NAMES[:heard]}, lost=[NAMES[270]], now=at(60))
    assert after.binding == before.binding


def test_a_ledger_that_sheds_keeps_what_no_member_says_again():
    spec = replace(
        placed().binding.spec, failover=load(Failover, {"application": {"decisionConditions": {}}})
    )
    decision = amend(placed(), binding=replace(placed().binding, spec=spec))
    reports = reports_on(decision, all_amiss)
    for name in NAMES[200:202]:
        reports[name] = healthy(decision.intents[name], health="Unhealthy", finished=name == NAMES[200])
    before, _ = reported(decision, reports)
    assert before.binding.status.summary.ledger.omits == ("status", "details")
    assert reported(before, reports, now=at(60))[0].binding == before.binding
    copies = copies_of(before.binding.status)
    assert (copies[NAMES[200]].finished, copies[NAMES[201]].unhealthy_since) == (True, NOW)


@pytest.mark.parametrize("change", [{"version": 2}, {"copies": b"not zlib"}])
def test_an_unreadable_ledger_leaves_the_copies_unknown(change):
    status = reported(placed(), reports_on(placed()))[0].binding.status
    summary = replace(status.summary, ledger=replace(status.summary.ledger, **change))
    assert copies_of(replace(status, summary=summary)) == {}


def test_two_hundred_dependents_on_two_thousand_clusters_fit():
    everyone = tuple(TargetCluster(name=name) for name in names(2000))
    users = tuple(Dependent(name=f"user-{n}", clusters=everyone[:: 1 + n % 7]) for n in range(200))
    spec = replace(placed().binding.spec, clusters=(), dependencies=(), rollout=None, required_by=users)
    binding = replace(placed().binding, spec=spec)
    assert len(msgspec.json.encode(masked(binding))) < 128 * 2**10
    assert unmasked(stored(binding)) == binding


subsets = st.tuples(st.integers(0, 300), st.integers(0, 150), st.integers(1, 2)).map(
    lambda cut: tuple(NAMES[cut[1] : cut[1] + cut[0] : cut[2]])
)
wishes = st.tuples(subsets, st.sampled_from([None, None, 3])).map(
    lambda wish: tuple(TargetCluster(name=name, replicas=wish[1]) for name in wish[0])
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(wishes, st.lists(wishes, max_size=3), st.lists(wishes, max_size=3), subsets, subsets)
def test_masks_lose_nothing_and_hide_no_cluster(own, claims, dependents, used, leaving):
    spec = placed().binding.spec
    spec = replace(
        spec,
        clusters=own,
        claims=tuple(PlacedClaim(source="policy", clusters=targets) for targets in claims),
        required_by=tuple(Dependent(name="user", clusters=targets) for targets in dependents),
        dependencies=(replace(spec.dependencies[0], clusters=used),),
        leaving=tuple(PendingRemoval(name=name) for name in leaving),
    )
    binding = replace(placed().binding, spec=spec)
    assert stored(binding).spec.named_clusters() == spec.named_clusters()
    assert unmasked(stored(binding)) == binding
