import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from navarch.hub.search.queries import Query
from navarch.hub.search.responses import transition
from navarch.hub.search.views import Table
from navarch.hub.search.watch_cache import HISTORY_CHANGES, ExpiredError, FullError, Place, Room, Shelf
from navarch.kube.tables import PLAIN_COLUMNS, Row
from navarch.objects.identity import GroupKind

STEPS = st.lists(
    st.tuples(st.sampled_from("xy"), st.sampled_from("abc"), st.sampled_from(["web", "db", None]))
)


def row(name, version, app="web", **fields):
    metadata = {"name": name, "resourceVersion": str(version), "labels": {"app": app}}
    return Row(PLAIN_COLUMNS, [name, None], {"metadata": metadata, **fields})


def play(steps):
    """The shelf, and what it held at each version."""
    shelf = Shelf(Room(2**20))
    past = {shelf.version: {}}
    for version, (cluster, name, app) in enumerate(steps):
        if app:
            shelf.put(cluster, row(name, version, app))
        else:
            shelf.remove(Place(cluster, "", name))
        past[shelf.version] = dict(shelf.entries)
    return shelf, past


@settings(derandomize=True, deadline=None)
@given(STEPS)
def test_a_page_sees_the_shelf_as_it_was(steps):
    shelf, past = play(steps)
    for version, entries in past.items():
        assert shelf.at(version) == [entries[place] for place in sorted(entries)]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(STEPS)
def test_a_list_and_a_watch_from_its_version_add_up_to_the_present(steps):
    shelf, past = play(steps)
    query = Query.parse({"labelSelector": "app=web"}, GroupKind("", "Pod"), "", "")
    for version, entries in past.items():
        seen = {place: entry for place, entry in entries.items() if query.selects(entry)}
        for change in shelf.since(version):
            if event := transition(change, query):
                assert (event[0] == "ADDED") == (seen.pop(change.place, None) is None)
                assert json.loads(event[1].json)["metadata"]["resourceVersion"] == str(change.version)
                if event[0] != "DELETED":
                    seen[change.place] = event[1]
        assert seen == {place: entry for place, entry in shelf.entries.items() if query.selects(entry)}


def test_reading_a_member_again_is_no_change():
    shelf = Shelf(Room(2**20))
    shelf.put("x", row("a", 1))
    version = shelf.version
    shelf.put("x", row("a", 1))
    assert shelf.version == version


@pytest.mark.parametrize(("changes", "size"), [(HISTORY_CHANGES + 1, 1), (20, 2**20)], ids=["many", "large"])
def test_a_slow_watcher_loses_its_place(changes, size):
    shelf = Shelf(Room(2**21))
    start = shelf.version
    for version in range(changes):
        shelf.put("x", row("a", version, data="x" * size))
    assert len(shelf.since(shelf.version - 5)) == 5
    with pytest.raises(ExpiredError):
        shelf.since(start)


def test_one_member_of_several_leaves_room_for_the_others():
    shelf = Shelf(Room(2**20, members=2))
    shelf.put("x", row("a", 1, data="x" * 400_000))
    with pytest.raises(FullError, match="half"):
        shelf.put("x", row("b", 1, data="x" * 400_000))
    shelf.put("y", row("a", 1, data="x" * 400_000))
    shelf.remove(Place("x", "", "a"))
    shelf.put("x", row("b", 1, data="x" * 400_000))
    assert shelf.entries.keys() == {("x", "", "b"), ("y", "", "a")}


@pytest.mark.parametrize("created", ["yesterday", "2020-01-01T00:00:00", 7, None])
def test_a_bad_timestamp_leaves_the_members_own_age(created):
    shelf = Shelf(Room(2**20))
    shelf.put("x", Row(PLAIN_COLUMNS, ["a", "5m"], {"metadata": {"name": "a", "creationTimestamp": created}}))
    [entry] = shelf.entries.values()
    assert Table(PLAIN_COLUMNS, "None").item(entry)["cells"] == ["a", "x", "5m"]


def test_a_full_cache_refuses_more_and_a_closed_shelf_makes_room():
    room = Room(2**20)
    first, second, large = Shelf(room), Shelf(room), row("a", 1, data="x" * 600_000)
    first.put("x", large)
    with pytest.raises(FullError):
        second.put("x", large)
    first.close()
    second.put("x", large)
    with pytest.raises(ExpiredError):
        first.since(first.version)
