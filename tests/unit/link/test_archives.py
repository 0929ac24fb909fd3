import asyncio
import json
import os
from types import SimpleNamespace

import pytest

from navarch.api.delivery import Action, Intent
from navarch.api.helm import HELM_CHART
from navarch.errors import NavarchError
from navarch.hub.connections import context
from navarch.hub.state.dispatcher import Dispatcher
from navarch.link.archives import ArchiveFetcher, send_archive
from navarch.link.codec import decode, encode, frame
from navarch.link.messages import ArchivePart
from navarch.objects.identity import Key

ARCHIVE = os.urandom(200_000)


@pytest.fixture
def hub():
    """It has placed the archive `ours` on the cluster `a`, and `theirs` on `b`."""

    async def stored(_):
        return ARCHIVE

    key, dispatch = Key(*HELM_CHART, "shop", "paint"), Dispatcher()
    for cluster, digest in (("a", "ours"), ("b", "theirs")):
        spec = {"chart": "paint", "version": "1.0.0", "digest": digest, "targetNamespace": "shop"}
        manifest = json.dumps(
            {"metadata": {"name": "paint"}, "spec": spec | {"timeoutSeconds": 300}}
        ).encode()
        dispatch.send(key, {cluster: Intent(key=key, action=Action.APPLY, manifest=manifest)})
    return SimpleNamespace(archives=SimpleNamespace(get=stored), dispatch=dispatch)


def fetch(hub, digest, *, cut=False):
    async def run():
        fetcher, tasks = ArchiveFetcher(), []

        def deliver(part):
            fetcher.receive(ArchivePart(part.serial - 1, b"the end of an earlier answer"))
            fetcher.receive(*decode(frame([encode(part)])))

        async def deliver_bulk(part):
            deliver(part)
            if cut:
                fetcher.connect(None)

        def ask(query):
            channel = SimpleNamespace(send=deliver, send_bulk=deliver_bulk)
            sending = send_archive(
                channel, query, lambda name: context.SessionContext.archive_for(hub, "a", name)
            )
            tasks.append(asyncio.create_task(sending))

        fetcher.connect(SimpleNamespace(send=ask))
        async with asyncio.timeout(60):
            return await fetcher.get(digest)

    return asyncio.run(run())


def test_an_agent_gets_the_archive_that_its_intent_names_and_no_other(hub):
    assert fetch(hub, "ours") == ARCHIVE
    with pytest.raises(NavarchError, match="waiting for the hub to place this version"):
        fetch(hub, "theirs")


def test_a_link_that_drops_gives_no_part_of_an_archive(hub):
    with pytest.raises(NavarchError, match="waiting for the link"):
        fetch(hub, "ours", cut=True)
