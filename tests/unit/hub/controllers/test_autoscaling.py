"""How autoscalers share their queries of a member, and find each other's pods."""

from navarch.hub.controllers.autoscaling.rivals import Rivals
from navarch.hub.controllers.autoscaling.selections import PodQuery, PodSelection, plan_queries
from navarch.hub.search.selectors import label_tests
from tests.support.scaling import cluster

MANY = [PodSelection(f"team-{number % 100}", f"app=service-{number},tier=web") for number in range(500)]


def test_a_few_selections_read_only_their_own_pods():
    assert list(plan_queries(MANY[:2]).values()) == [PodQuery(it.namespace, it.selector) for it in MANY[:2]]


def test_many_share_a_few_queries_by_the_label_that_tells_them_apart():
    queries = plan_queries(MANY)
    assert len(set(queries.values())) == 8
    for selection, query in queries.items():
        assert (query.namespace, query.label) == ("", "app")
        assert all(test.passes(selection.required) for test in label_tests(query.selector))


def test_a_few_that_join_many_share_a_query_too():
    assert len(set(plan_queries(MANY[:5], others=20).values())) == 1


def test_one_more_selection_restarts_one_watch():
    before, after = (set(plan_queries(selections).values()) for selections in (MANY[1:], MANY))
    assert len(after - before) == 1


def test_a_selector_with_no_fixed_label_keeps_its_own_query():
    odd = PodSelection("team", "app in (a,b),!canary")
    assert plan_queries([*MANY, odd])[odd] == PodQuery(odd.namespace, odd.selector)


def test_rivals_share_a_pod_of_one_cluster_and_namespace():
    rivals = Rivals()
    assert rivals.for_pods(("team", "web"), [cluster("a", 1, 1)]) == []
    assert rivals.for_pods(("team", "elsewhere"), [cluster("b", 1)]) == []
    assert rivals.for_pods(("other", "web"), [cluster("a", 1)]) == []
    assert rivals.for_pods(("team", "canary"), [cluster("a", 1)]) == ["web"]
    assert rivals.for_pods(("team", "web"), [cluster("a", 1, 1)]) == ["canary"]
    rivals.release_pods(("team", "canary"))
    assert rivals.for_pods(("team", "web"), [cluster("a", 1, 1)]) == []
