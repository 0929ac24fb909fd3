"""What the hub remembers between two runs of a StatusCollector."""

import asyncio

from navarch.api.kinds.kubestellar import StatusCollector
from navarch.api.model import dump, load
from navarch.dialects.kubestellar.queries import dated_rows
from navarch.hub.controllers.collectors.controller import CollectorController
from navarch.kube import Catalog
from navarch.simulator.apiserver.overlay import Overlay
from tests.support.dialects import collector
from tests.support.manifests import config_map
from tests.support.placing import at


def test_a_costly_object_stops_a_collector_for_itself_alone():
    query = load(StatusCollector, collector(select=[{"name": "text", "def": "obj.data.text"}]))
    large, small = (config_map("team", f"of-{size}", data={"text": "x" * size}) for size in (2**19, 1))
    rows, _ = dated_rows({"a": {}}, "", at(0))

    async def run():
        collectors = CollectorController(Overlay(Catalog()))
        running = asyncio.create_task(collectors.run())
        results = [dump(await collectors.query(query, obj, rows)) for obj in [large] * 4 + [small]]
        running.cancel()
        await asyncio.wait([running])
        return results

    *_, stopped, other = asyncio.run(run())
    assert "is not run on this object" in str(stopped["aggregationErrors"])
    assert other["rows"] == [{"columns": [{"type": "String", "string": "x"}]}]


def test_a_status_keeps_its_time_until_it_changes():
    first, record = dated_rows({"a": {"n": 1}, "b": {"n": 1}}, "not a record", at(0))
    assert dated_rows({"b": {"n": 1}, "a": {"n": 1}}, record, at(5)) == (first, record)
    rows, _ = dated_rows({"a": {"n": 1}, "b": {"n": 2}}, record, at(9))
    assert [row["updated"] for row in rows.values()] == ["2030-01-01T00:00:00Z", "2030-01-01T00:00:09Z"]
