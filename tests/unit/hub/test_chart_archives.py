"""The hub's own fetcher and collector, with real Helm, in a simulation."""

import asyncio
import json
import os
from datetime import timedelta

import pytest

from navarch.admin.archives import Archives, MissingArchiveError, archive_id
from navarch.api.helm import archive_digest
from navarch.hub.controllers import all_controllers
from navarch.hub.controllers.base import ControllerOptions
from navarch.hub.controllers.charts import collector
from navarch.hub.controllers.charts.status import ChartStatusController
from navarch.kube.discovery import Catalog
from navarch.objects.identity import Key
from navarch.objects.rbac import ROLE_BINDING
from navarch.simulator.apiserver import housekeeping
from navarch.simulator.apiserver.catalogs import default_catalog
from navarch.simulator.apiserver.overlay import Overlay
from navarch.simulator.apiserver.validation import validated
from navarch.simulator.outcomes import play_out
from navarch.simulator.simulation import Simulation
from tests.support.dialects import subscription
from tests.support.helm_charts import chart_archive
from tests.support.manifests import annotated, cluster, namespace_named, resource
from tests.support.repositories import helm_chart, http_repository, put_helm_on_path

OLD, NEW = (archive_id(archive_digest(chart_archive(version))) for version in ("1.0.0", "1.1.0"))


@pytest.fixture(autouse=True)
def _prompt_collector(monkeypatch):
    put_helm_on_path(monkeypatch)
    monkeypatch.setattr(collector, "_MIN_AGE", timedelta())
    monkeypatch.setattr(collector, "_DEBOUNCE_SECONDS", 0)


async def store(simulation, *manifests):
    """Returns the archives that the hub keeps once it has come to rest."""
    await housekeeping.apply(simulation, {Key.of(obj): obj for obj in manifests})
    await play_out(simulation)
    return set(await Archives(simulation.overlay).stored())


def simulated_hub(*also, catalog=None):
    overlay = Overlay(catalog or default_catalog())
    overlay.put(validated(namespace_named("store"), None))
    for name in ("east", "west"):
        joining = cluster(name) | {"spec": {"syncMode": "Push"}}
        overlay.put(housekeeping.joined(joining, housekeeping.assumed_status(overlay.catalog, [])))
    return Simulation.of(overlay, "hub", collector.ArchiveCollector, *also)


def test_an_archive_stays_while_a_wave_needs_it_and_no_longer():
    async def run(chart):
        waves = [
            {"clusters": {"clusterNames": ["east"]}},
            {"clusters": {"clusterNames": ["west"]}, "requireApproval": True},
        ]
        spec = {
            "resourceSelectors": [{"apiVersion": chart["apiVersion"], "kind": "HelmChart"}],
            "waves": waves,
        }
        staging = validated(
            resource("navarch.io/v1alpha1", "RolloutPolicy", "waves", "store", spec=spec), None
        )
        async with simulated_hub() as hub:
            placing = validated(subscription(chart, weights={"east": 1, "west": 1}), None)
            assert await store(hub, staging, placing, chart) == {OLD}
            stored = hub.overlay.peek(Key.of(chart))
            assert await store(hub, stored | {"spec": chart["spec"] | {"version": "1.1.0"}}) == {OLD, NEW}
            await housekeeping.delete(hub, [Key.of(staging)])
            assert await store(hub) == {NEW}
            await housekeeping.delete(hub, [Key.of(chart)])
            assert await store(hub) == set()

    with http_repository("1.0.0", "1.1.0") as repository:
        asyncio.run(run(helm_chart("store", repository.url)))


@pytest.mark.parametrize("is_republished", [False, True])
def test_an_exported_pin_gets_that_very_archive_or_none(is_republished):
    async def run(chart):
        async with simulated_hub() as hub:
            await store(hub, chart)
            return hub.overlay.peek(Key.of(chart))["status"]

    with http_repository("1.0.0", "1.1.0") as repository:
        if is_republished:
            repository.archives["1.0.0"] = chart_archive(files={"README.md": "changed"})
        source = f'{{"repo": "{repository.url}", "chart": "paint", "version": "^1"}}'
        pins = f'[{{"source": {source}, "version": "1.0.0", "digest": "{archive_digest(chart_archive())}"}}]'
        status = asyncio.run(
            run(annotated(helm_chart("store", repository.url, version="^1"), {"navarch.io/pins": pins}))
        )
    assert (status["version"], repository.downloads) == ("1.0.0", ["1.0.0"])
    assert status["phase"] == ("NotFound" if is_republished else "Found")


def test_an_imported_archive_stays_before_its_chart_is_decided():
    async def run():
        async with simulated_hub() as hub:
            await Archives(hub.overlay).put(chart_archive())
            digest = archive_digest(chart_archive())
            source = {"repo": "http://127.0.0.1:1", "chart": "paint", "version": "1.0.0"}
            pins = json.dumps([{"source": source, "version": "1.0.0", "digest": digest}])
            chart = annotated(helm_chart("store", source["repo"]), {"navarch.io/pins": pins})
            chart["metadata"] |= {
                "finalizers": ["example.com/hold"],
                "deletionTimestamp": "2026-01-01T00:00:00Z",
            }
            assert await store(hub, chart) == {OLD}  # The hub decides nothing about a terminating chart.
            assert "status" not in hub.overlay.peek(Key.of(chart))

    asyncio.run(run())


def test_a_held_chart_says_why():
    async def run():
        kinds = {kind: served for kind, served in default_catalog().kinds.items() if kind != ROLE_BINDING}
        chart = helm_chart("store", "http://127.0.0.1:1", valuesFrom=[{"secretName": "vault"}])
        async with simulated_hub(ChartStatusController, catalog=Catalog(kinds)) as hub, asyncio.timeout(20):
            await store(hub, chart)
            while "status" not in (stored := hub.overlay.peek(Key.of(chart))):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            return stored["status"]["conditions"]

    [ready] = asyncio.run(run())
    assert (ready["status"], ready["reason"]) == ("False", "TemplateUnknown")
    assert "RoleBindings" in ready["message"]


def test_metrics_count_failed_fetches_releases_and_endpoint_writes():
    async def run():
        async with simulated_hub() as hub:
            return {it.metric_label for it in all_controllers(hub.state, ControllerOptions(), paced=True)}

    assert asyncio.run(run()) >= {"charts", "releases", "endpoints"}


def test_a_large_archive_is_stored_in_parts_and_never_read_in_part():
    async def run():
        overlay, archive = Overlay(default_catalog()), os.urandom(2 * 2**20)
        archives, digest = Archives(overlay), archive_digest(archive)
        await archives.put(archive)
        first, second = await asyncio.gather(archives.get(digest), archives.get(digest))
        assert first == archive and second is first
        [stored] = (await archives.stored()).values()
        overlay.erase(Key.of(stored.parts[1]))
        assert not (await archives.stored())[archive_id(digest)].is_whole
        with pytest.raises(MissingArchiveError):
            await Archives(overlay).get(digest)

    asyncio.run(run())
