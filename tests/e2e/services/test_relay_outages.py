"""The relay while the hub is away, and while providers fail or leave. That takes a fleet of its own."""

from tests.support.fleets import local_fleet
from tests.support.manifests import condition_of, namespace_named, service
from tests.support.shared_services import endpoint_slice, multi_cluster_service, relayed, relayed_slices
from tests.support.tenancy import access_policy
from tests.support.waits import becomes, eventually

TEAM, ONE, TWO, THREE = "team", "192.0.2.1", "192.0.2.2", "192.0.2.3"
HASTE = "--hub-arg=--endpoint-timeout=1", "--hub-arg=--cluster-failure-threshold=60"


def watches_slices(member):
    lines = member.request("GET", "/metrics").splitlines()
    watches = (line for line in lines if line.startswith("apiserver_longrunning_requests{"))
    return sum(int(line.split()[-1]) for line in watches if '"endpointslices"' in line)


def test_endpoints_outlast_the_hub_and_go_with_their_provider(tmp_path):
    with local_fleet(tmp_path, "--bare", "--pull", 1, *HASTE) as fleet:
        hub, (first, second, third) = fleet.hub, fleet.members
        unused = watches_slices(first)
        shared = {name: multi_cluster_service(TEAM, name) for name in ("shop", "last", "doomed")}
        hub.create(namespace_named(TEAM), *(service(TEAM, name) for name in shared), *shared.values())
        for member, address, names in ((first, ONE, ["shop"]), (second, TWO, shared)):
            member.wait_for(namespace_named(TEAM))
            member.create(*(endpoint_slice(TEAM, address, service=name) for name in names))
        becomes(lambda: [relayed(third, TEAM, name) for name in shared], [{ONE, TWO}, {TWO}, {TWO}])
        assert watches_slices(first) > unused

        hub.create(reserved := access_policy("reserved", ["member1"], tier="gold"))
        becomes(lambda: (relayed(third, TEAM), relayed(first, TEAM)), ({TWO}, set()))
        becomes(lambda: watches_slices(first), unused)
        hub.delete(reserved)
        becomes(lambda: (relayed(third, TEAM), relayed(first, TEAM)), ({ONE, TWO}, {TWO}))

        kept = relayed_slices(third, TEAM), relayed_slices(third, TEAM, "last")
        with fleet.without("hub"):
            hub.delete(shared["doomed"])
            first.create(endpoint_slice(TEAM, THREE, service="last"))
        becomes(lambda: [relayed(third, TEAM, name) for name in ("last", "doomed")], [{TWO, THREE}, set()])
        assert (relayed_slices(third, TEAM), relayed_slices(third, TEAM, "last")[1:]) == kept

        first.delete(endpoint_slice(TEAM, service="last"))
        becomes(lambda: relayed(third, TEAM, "last"), {TWO})
        fleet.kill("member2-apiserver")
        becomes(lambda: relayed(third, TEAM), {ONE})
        eventually(
            lambda: "withdrawn" in condition_of(hub.get(shared["last"]), "EndpointSliceDispatched")["message"]
        )
        assert relayed(third, TEAM, "last") == {TWO}

        assert fleet.navarch("unjoin", "member1").returncode == 0
        assert relayed_slices(first, TEAM, "last") == []
        becomes(lambda: relayed(third, TEAM), {TWO})
