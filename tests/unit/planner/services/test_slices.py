"""What a consumer is sent, and when it gives up what it has."""

from dataclasses import replace

import msgspec
import pytest

from navarch.api.model import OwnerReference
from navarch.api.services.sharing import ConsumerState, Origin, ProviderState
from navarch.planner.services.addresses import overlaps, pod_ranges, why_refused
from navarch.planner.services.changes import ConsumerInputs, plan_slices
from navarch.planner.services.outcome import Receipt, describe_route, find_collision
from navarch.planner.services.routes import Consumer, Provider, RouteKey, ServiceRoute
from navarch.planner.services.slices import HeldSlice, ProvidedSlice
from navarch.planner.services.supply import MAX_ENDPOINTS, Offer, SliceBudget, Supply
from tests.support.shared_services import SERVICE_NAME, endpoint, endpoint_slice, ready_addresses

A, B, C, SIX = "10.1.0.1", "10.2.0.1", "10.3.0.1", "fd00::1"
EXPIRED, LOADING = ProviderState.EXPIRED, ProviderState.LOADING
ROUTE = ServiceRoute(
    key=RouteKey(Origin.MULTI_CLUSTER_SERVICE, "", "team", "shop"),
    providers=dict.fromkeys(("a", "b", "here"), Provider()),
    consumers={"here": Consumer()},
    labels={SERVICE_NAME: "shop"},
    joins_local=True,
)


def provided(*endpoints, **options):
    return [ProvidedSlice.read(endpoint_slice("team", *endpoints, **options))]


def offer(*endpoints, state=ProviderState.PUBLISHING, leaving=(), **options):
    return Offer(state=state, slices=provided(*endpoints, **options), leaving=frozenset(leaving))


def pod(address, **fields):
    return endpoint(address, targetRef={"kind": "Pod", "name": "shop-0", "uid": address}, **fields)


class Member(dict):
    """A consumer's slices by name, and the ready addresses that it had after each change."""

    def __init__(self, **offers):
        super().__init__()
        self.history = []
        self.serve(offers)
        self.history.clear()

    def serve(self, offers, *, route=ROUTE, local=(), unsettled=None, excluded=()):
        supply = Supply(offers=offers, local={"here": provided(*local)} if local else {})
        for _ in range(3):
            held = list(map(HeldSlice.read, self.values()))
            changes = plan_slices(
                ConsumerInputs(
                    hub_id="hub",
                    cluster="here",
                    route=route,
                    supply=supply,
                    held=held,
                    unsettled=unsettled or {},
                    excluded=excluded,
                )
            )
            for wanted, _ in changes.writes:
                name = wanted.names[0]
                self[name] = msgspec.json.decode(msgspec.json.encode(wanted.manifest(name)))
                self.history.append(self.ready)
            for old in changes.deletes:
                del self[old.name]
                self.history.append(self.ready)
        assert not (changes.writes or changes.deletes)
        return self

    @property
    def ready(self):
        return ready_addresses(self.values())

    @property
    def endpoints(self):
        return [found for name in sorted(self) for found in self[name]["endpoints"]]


BOTH = {"a": offer(A), "b": offer(B)}
HISTORIES = {
    "nothing changed": (BOTH, BOTH, {}, []),
    "a pod is gone": (BOTH, {**BOTH, "b": offer()}, {}, [{A}]),
    "the pods moved": ({"a": offer(A)}, {"a": offer(), "b": offer(B)}, {}, [{A, B}, {B}]),
    "readiness moved": (
        {"a": offer(A), "b": offer(endpoint(B, ready=False))},
        {"a": offer(endpoint(A, ready=False)), "b": offer(B)},
        {},
        [{A, B}, {B}],
    ),
    "a provider is not read yet": (BOTH, {**BOTH, "b": Offer(state=LOADING)}, {}, []),
    "a provider is unreachable": (BOTH, {**BOTH, "b": Offer(state=ProviderState.UNREACHABLE)}, {}, []),
    "a provider has expired": (BOTH, {**BOTH, "b": offer(B, state=EXPIRED)}, {}, [{A}]),
    "it has, and was never read": (BOTH, {**BOTH, "b": Offer(state=EXPIRED)}, {}, [{A}]),
    "it has the last endpoints": ({"b": offer(B)}, {"a": offer(), "b": Offer(state=EXPIRED)}, {}, []),
    "all have expired": (BOTH, dict.fromkeys("ab", Offer(state=EXPIRED)), {}, []),
    "the others are not ready": (
        {"a": offer(endpoint(A, ready=False)), "b": offer(B)},
        {"a": offer(endpoint(A, ready=False)), "b": Offer(state=EXPIRED)},
        {},
        [],
    ),
    "the consumer has pods of its own": (
        {"b": offer(B)},
        {"b": Offer(state=EXPIRED)},
        {"local": [C]},
        [set()],
    ),
    "an expired one is replaced": (
        {"b": offer(B)},
        {"a": offer(A), "b": Offer(state=EXPIRED)},
        {},
        [{A, B}, {A}],
    ),
    "a new consumer has live ones": ({}, {"a": offer(A), "b": offer(B, state=EXPIRED)}, {}, [{A}]),
    "the live ones go after an expiry": (
        {"a": offer(A)},
        {"a": offer(), "b": offer(B, state=EXPIRED)},
        {},
        [{A, B}, {B}],
    ),
    "a provider is closed": ({"b": offer(B)}, {"b": Offer(state=ProviderState.EXCLUDED)}, {}, [set()]),
    "a provider's successor is loading": ({"a": offer(A)}, {"b": Offer(state=LOADING)}, {}, []),
    "a provider's successor cannot be written": (
        {"a": offer(A)},
        {"b": offer(B)},
        {"route": replace(ROUTE, consumers={"here": Consumer(waiting="no Service")})},
        [],
    ),
    "a provider is succeeded": ({"a": offer(A)}, {"b": offer(B)}, {}, [{A, B}, {B}]),
    "it is closed meanwhile": ({"a": offer(A)}, {"b": Offer(state=LOADING)}, {"excluded": ["a"]}, [set()]),
    "the others are of another family": (
        {"a": offer(A)},
        {"a": Offer(state=EXPIRED), "b": offer(SIX, family="IPv6")},
        {},
        [{A, SIX}],
    ),
    "the others have no shared port": (
        {"a": offer(A)},
        {"a": Offer(state=EXPIRED), "b": replace(offer(B), ports=["web"])},
        {},
        [],
    ),
    "the route is gone": ({"a": offer(A)}, {}, {"route": None}, [set()]),
    "the route may yet be declared": (
        BOTH,
        {},
        {"route": None, "unsettled": dict.fromkeys("ab", LOADING)},
        [],
    ),
    "it may, and one has expired": (
        BOTH,
        {},
        {"route": None, "unsettled": {"a": LOADING, "b": EXPIRED}},
        [{A}],
    ),
    "pods are leaving": (
        {"a": offer(pod(A))},
        {"a": offer(pod(A), leaving=[A]), "b": offer(B)},
        {},
        [{A, B}, {B}],
    ),
    "the last pods are leaving": ({"a": offer(pod(A))}, {"a": offer(pod(A), leaving=[A])}, {}, []),
    "the consumer is the provider": ({}, {"here": offer(C)}, {"local": [C]}, []),
    "the consumer waits": (
        {"a": offer(A)},
        {"a": offer(C), "b": offer(B)},
        {"route": replace(ROUTE, consumers={"here": Consumer(waiting="no Service")})},
        [{C}],
    ),
    "it lacks the family": (
        {},
        BOTH,
        {"route": replace(ROUTE, consumers={"here": Consumer(families={"IPv6"})})},
        [],
    ),
}


@pytest.mark.parametrize(("before", "after", "options", "history"), HISTORIES.values(), ids=HISTORIES)
def test_the_ready_addresses_after_each_write_if(before, after, options, history):
    assert Member(**before).serve(after, **options).history == history


def test_names_of_nodes_and_pods_stay_at_home():
    hints = {"forZones": [{"name": "z"}], "forNodes": [{"name": "n"}]}
    given = pod(A, nodeName="n", zone="z", hints=hints)
    assert Member(a=offer(given)).endpoints == [endpoint(A, zone="z", hints={"forZones": [{"name": "z"}]})]
    assert Member().serve({"here": offer(given)}, route=replace(ROUTE, joins_local=False)).endpoints == [
        given
    ]


def test_a_hostname_ends_in_its_cluster_if_the_route_has_several_providers():
    offers = {"a": offer(endpoint(A, hostname="db-0"))}

    def hostnames(member):
        return [found["hostname"] for found in member.endpoints]

    assert hostnames(Member(**offers)) == ["db-0-a"]
    for route in (replace(ROUTE, keeps_hostnames=True), replace(ROUTE, providers={"a": Provider()})):
        assert hostnames(Member().serve(offers, route=route)) == ["db-0"]
    longest = offer(endpoint(A, hostname="x" * 63))
    assert [len(name) for name in set(hostnames(Member(a=longest, b=longest)))] == [63, 63]


def test_ports_are_picked_and_renamed():
    route = replace(ROUTE, providers={"a": Provider(ports={"http": "web"})})
    [sent] = Member().serve({"a": offer(A, ports=["admin", "http"])}, route=route).values()
    assert sent["ports"] == [{"name": "web", "port": 8081}]


def test_a_waiting_consumer_keeps_its_owner():
    owner = OwnerReference(api_version="v1", kind="Service", name="shop", uid="1")
    member = Member(a=offer(A)).serve(BOTH, route=replace(ROUTE, consumers={"here": Consumer(owner=owner)}))
    member.serve({"a": offer(C)}, route=replace(ROUTE, consumers={"here": Consumer(waiting="loading")}))
    assert (member.ready, member["a-shop-1"]["metadata"]["ownerReferences"][0]["uid"]) == ({C}, "1")


@pytest.mark.parametrize(
    ("address", "kind"),
    [
        ("10.0.0.1", ""),
        ("fd00::1", ""),
        ("127.8.0.1", "loopback"),
        ("::1", "loopback"),
        ("::ffff:127.0.0.1", "loopback"),
        ("169.254.1.1", "link-local"),
        ("fe80::1", "link-local"),
        ("0.0.0.0", "unspecified"),
        ("::", "unspecified"),
        ("239.1.1.1", "multicast"),
        ("ff0e::1", "multicast"),
        ("0177.0.0.1", "non-IP"),
        ("db.example.com", "non-IP"),
    ],
)
def test_an_address_is_refused_by_its_kind(address, kind):
    assert why_refused(address) == kind
    assert Member(a=offer(address, C)).ready == ({C} if kind else {address, C})


OVERLAPS = {
    "apart": ({"a": ["10.1.0.0/16"], "b": ["10.2.0.0/16", "fd00::/64"]}, []),
    "nested": ({"a": ["10.1.5.0/24"], "x": ["10.1.0.0/16"]}, ["a and x overlap in 10.1.5.0/24"]),
    "equal, twice": (dict.fromkeys("ab", ("10.1.0.0/24", "fd00::/64")), ["a and b overlap in 10.1.0.0/24"]),
    "only between consumers": (dict.fromkeys("xy", ("10.1.0.0/16",)), []),
    "within one cluster": ({"a": ["10.1.0.0/16", "10.1.0.0/24", "nonsense"]}, []),
}


@pytest.mark.parametrize(("cidrs", "found"), OVERLAPS.values(), ids=OVERLAPS)
def test_pod_ranges_that_are(cidrs, found):
    ranges = {name: pod_ranges(listed) for name, listed in cidrs.items()}
    assert list(overlaps(ranges, {"a", "b"})) == [f"the pod ranges of {text}" for text in found]


def described(offers):
    return describe_route(ROUTE, Supply(offers=offers), {"here": Receipt(ConsumerState.CURRENT, held=())}, {})


LACKS = {
    "no cluster provides the Service": {},
    "no pod backs the Service": {"a": offer(), "b": offer()},
    "the pods have none of the ports that are shared": {"a": replace(offer(A), ports=["web"])},
    "a: no pod of the Service is ready; b: no pod backs the Service": {
        "a": offer(endpoint(A, ready=False)),
        "b": offer(),
    },
    "every address is refused": {"a": offer("239.1.1.1")},
    "a: it is reserved": {"a": Offer(state=ProviderState.EXCLUDED, message="it is reserved")},
}


@pytest.mark.parametrize(("why", "offers"), LACKS.items(), ids=LACKS)
def test_a_consumer_without_endpoints_is_told_that(why, offers):
    assert described(offers).consumers[0].why_none == why


def test_counts_are_of_the_pods_that_a_consumer_can_call():
    both = Offer(slices=[*provided(A), *provided(SIX, name="six", family="IPv6")])
    assert described({"a": both}).providers[0].ready == 1
    offers = {"b": offer(SIX, family="IPv6")}
    receipt = Receipt(ConsumerState.CURRENT, held=list(map(HeldSlice.read, Member(**offers).values())))
    [consumer] = describe_route(
        ROUTE, Supply(offers=offers, local={"here": provided()}), {"here": receipt}, {}
    ).consumers
    assert (consumer.ready, consumer.why_none) == (
        0,
        "the providers have only IPv6 endpoints, which it cannot use",
    )


def test_only_pods_with_one_address_are_an_overlap():
    assert find_collision(Supply(offers={"a": offer(A), "b": offer(A)})) == ""  # Both lead to one database.
    assert "a and here overlap" in find_collision(
        Supply(offers={"a": offer(pod(A))}, local={"here": provided(pod(A))})
    )


def test_endpoints_past_the_limit_are_not_kept_and_problems_have_no_counts():
    assert described({"a": offer()}).problems == described(BOTH).problems == []
    budget, [full] = SliceBudget(), provided(*[A] * 1000)
    many = described({"a": Offer(slices=[budget.admit(replace(full, name=str(at))) for at in range(11)])})
    assert (many.providers[0].total, "over 10,000 endpoints" in many.problems[0]) == (MAX_ENDPOINTS, True)
    budget.release("0")
    assert budget.admit(full) == full
