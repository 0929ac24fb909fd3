"""What an API server keeps of a binding with 2,000 clusters. No hub process runs."""

import asyncio
import json

import pytest
from msgspec.structs import replace

from navarch.api.installation import hub_manifests
from navarch.hub.cache.bindings import Bindings
from navarch.kube import Client, load_kubeconfig
from tests.support.large_fleets import all_amiss, laden, reported, reports_on
from tests.support.manifests import binding_of, deployment, namespace_named, unique


@pytest.fixture
def namespace(api_server):
    for manifest in hub_manifests("hub"):
        if manifest["metadata"]["name"].endswith("resourcebindings.work.karmada.io"):
            api_server.apply(manifest)
    return api_server.create(namespace_named(unique("size")))["metadata"]["name"]


async def store(server, binding):
    """Write it as the hub does, and return it as the hub then has it."""
    async with Client(await load_kubeconfig(server.kubeconfig)) as client:
        bindings, key = Bindings(client), binding.spec.resource.key
        await bindings.save(binding)
        await bindings.store.save(replace(bindings.of(key), status=binding.status), "status")
        return bindings.of(key)


def test_a_binding_stays_under_256_kib_at_2000_clusters_that_are_all_in_trouble(api_server, namespace):
    decision, named = laden(namespace, 2000), binding_of(deployment(namespace))
    binding = reported(decision, reports_on(decision, all_amiss))[0].binding
    binding = replace(binding, metadata=replace(binding.metadata, owner_references=(), finalizers=()))
    assert api_server.get(named) is None  # This waits until the kind is served.

    read_back = asyncio.run(store(api_server, binding))
    stored = api_server.get(named)
    api_server.delete(named)

    assert (read_back.spec, read_back.status) == (binding.spec, binding.status)
    assert [len(use.clusters) for use in read_back.spec.dependencies if not use.revision] == [2000] * 10
    assert stored["status"]["summary"]["inTrouble"] == 2000
    assert len(stored["metadata"]["managedFields"]) == 2
    assert len(json.dumps(stored, separators=(",", ":"))) < 256 * 2**10
