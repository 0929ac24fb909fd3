"""Measures the bytes on a link, for docs/development/link.md.

Run it as `python -m tests.support.link_bytes`.
"""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.agents import Wire
from tests.support.fleets import local_fleet
from tests.support.manifests import deployment, namespace_named, propagation_policy
from tests.support.waits import becomes, eventually

COUNT = 300
QUIET_SECONDS, HEARTBEAT_BYTES = 4, 100


def application(number, image="web:0"):
    manifest = deployment("bench", f"app-{number}", image=image)
    settings = [{"name": f"SETTING_{each}", "value": f"value-{each}"} for each in range(10)]
    manifest["spec"]["template"]["spec"]["containers"][0]["env"] = settings
    return manifest


def settle(wire):
    before = -HEARTBEAT_BYTES
    while wire.carried - before >= HEARTBEAT_BYTES:
        before = wire.carried
        time.sleep(QUIET_SECONDS)


def measure(fleet, wire):
    hub, [member] = fleet.hub, fleet.members

    @contextmanager
    def step(name):
        start, writes = wire.carried, member.writes()
        yield
        settle(wire)
        print(f"{name}: {wire.carried - start} bytes; writes to the member: {dict(member.writes() - writes)}")

    def links():
        return fleet.log("member1-agent").count("the link is up")

    hub.create(namespace_named("bench"), *map(application, range(COUNT)))
    policy = propagation_policy(application(0))
    del policy["spec"]["resourceSelectors"][0]["name"]
    settle(wire)
    with step(f"first sync of {COUNT} Deployments"):
        hub.create(policy)
        becomes(lambda: len(member.list(application(0))), COUNT, seconds=300)
    with step("one edit"):
        hub.patch(application(0), {"spec": application(0, "web:1")["spec"]})
        becomes(lambda: member.get(application(0))["metadata"]["generation"], 2)
    with step("a reconnect"):
        before = links()
        with wire.being("cut"):
            eventually(lambda: "the link is down" in fleet.log("member1-agent"))
        becomes(links, before + 1)
    with step("a restart of the hub, failed attempts included"), fleet.without("hub"):
        pass


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        local_fleet(Path(folder), "--members=1", "--pull=1", "--bare") as started,
        Wire(started.hub.url) as counting,
    ):
        started.restart(f"--agent-arg=--hub={counting.url}")
        measure(started, counting)
