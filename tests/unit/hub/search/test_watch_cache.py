import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from navarch.hub.search.queries import SearchQuery
from navarch.hub.search.responses import transition
from navarch.hub.search.views import Table
from navarch.hub.search.watch_cache import (
    HISTORY_CHANGES,
    ExpiredError,
    FullError,
    MemoryBudget,
    Place,
    WatchCache,
)
from navarch.kube.tables import PLAIN_COLUMNS, TableRow
from navarch.objects.identity import GroupKind

STEPS = st.lists(
    st.tuples(st.sampled_from("xy"), st.sampled_from("abc"), st.sampled_from(["web", "db", None]))
)


def row(name, version, app="web", **fields):
    metadata = {"name": name, "resourceVersion": str(version), "labels": {"app": app}}
    return TableRow(PLAIN_COLUMNS, [name, None], {"metadata": metadata, **fields})


def play(steps):
    """The cache, and what it held at each version."""
    watch_cache = WatchCache(MemoryBudget(2**20))
    past = {watch_cache.version: {}}
    for version, (cluster, name, app) in enumerate(steps):
        if app:
            watch_cache.put(cluster, row(name, version, app))
        else:
            watch_cache.remove(Place(cluster, "", name))
        past[watch_cache.version] = dict(watch_cache.entries)
    return watch_cache, past


@settings(derandomize=True, deadline=None)
@given(STEPS)
def test_a_page_sees_the_cache_as_it_was(steps):
    watch_cache, past = play(steps)
    for version, entries in past.items():
        assert watch_cache.at(version) == [entries[place] for place in sorted(entries)]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(STEPS)
def test_a_list_and_a_watch_from_its_version_add_up_to_the_present(steps):
    watch_cache, past = play(steps)
    query = SearchQuery.parse({"labelSelector": "app=web"}, GroupKind("", "Pod"), "", "")
    for version, entries in past.items():
        seen = {place: entry for place, entry in entries.items() if query.selects(entry)}
        for change in watch_cache.since(version):
            if event := transition(change, query):
                assert (event[0] == "ADDED") == (seen.pop(change.place, None) is None)
                assert json.loads(event[1].json)["metadata"]["resourceVersion"] == str(change.version)
                if event[0] != "DELETED":
                    seen[change.place] = event[1]
        assert seen == {place: entry for place, entry in watch_cache.entries.items() if query.selects(entry)}


def test_reading_a_member_again_is_no_change():
    watch_cache = WatchCache(MemoryBudget(2**20))
    watch_cache.put("x", row("a", 1))
    version = watch_cache.version
    watch_cache.put("x", row("a", 1))
    assert watch_cache.version == version


@pytest.mark.parametrize(("changes", "size"), [(HISTORY_CHANGES + 1, 1), (20, 2**20)], ids=["many", "large"])
def test_a_slow_watcher_loses_its_place(changes, size):
    watch_cache = WatchCache(MemoryBudget(2**21))
    start = watch_cache.version
    for version in range(changes):
        watch_cache.put("x", row("a", version, data="x" * size))
    assert len(watch_cache.since(watch_cache.version - 5)) == 5
    with pytest.raises(ExpiredError):
        watch_cache.since(start)


def test_one_member_of_several_leaves_room_for_the_others():
    watch_cache = WatchCache(MemoryBudget(2**20, members=2))
    watch_cache.put("x", row("a", 1, data="x" * 400_000))
    with pytest.raises(FullError, match="half"):
        watch_cache.put("x", row("b", 1, data="x" * 400_000))
    watch_cache.put("y", row("a", 1, data="x" * 400_000))
    watch_cache.remove(Place("x", "", "a"))
    watch_cache.put("x", row("b", 1, data="x" * 400_000))
    assert watch_cache.entries.keys() == {("x", "", "b"), ("y", "", "a")}


@pytest.mark.parametrize("created", ["yesterday", "2020-01-01T00:00:00", 7, None])
def test_a_bad_timestamp_leaves_the_members_own_age(created):
    watch_cache = WatchCache(MemoryBudget(2**20))
    watch_cache.put(
        "x", TableRow(PLAIN_COLUMNS, ["a", "5m"], {"metadata": {"name": "a", "creationTimestamp": created}})
    )
    [entry] = watch_cache.entries.values()
    assert Table(PLAIN_COLUMNS, "None").item(entry)["cells"] == ["a", "x", "5m"]


def test_a_full_cache_refuses_more_and_a_closed_one_makes_room():
    room = MemoryBudget(2**20)
    first, second, large = WatchCache(room), WatchCache(room), row("a", 1, data="x" * 600_000)
    first.put("x", large)
    with pytest.raises(FullError):
        second.put("x", large)
    first.close()
    second.put("x", large)
    with pytest.raises(ExpiredError):
        first.since(first.version)
