"""How far a copy with blocked replicas can be scaled down."""

import asyncio

import pytest

from navarch.member.status.blockages import find_blockage, pinned_replicas
from navarch.member.status.pods import PodIndex, owned_pod
from navarch.objects.identity import Key
from tests.support.manifests import pod, resource
from tests.support.stateful import stateful_set

SHARED = {"template": {"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "shared"}}]}}}


@pytest.mark.parametrize(
    ("spec", "scheduled", "bound", "pinned"),
    [
        pytest.param({}, "", "", 0, id="nothing has started"),
        pytest.param({}, "store-0 store-1", "data-store-0 data-store-1", 2, id="the last are pending"),
        pytest.param({}, "store-0 store-3", "", 4, id="one in the middle is pending"),
        pytest.param({}, "store-0", "data-store-2", 3, id="a pending one has data"),
        pytest.param({}, "store-0", "data-store-7", 1, id="data beyond its replicas"),
        pytest.param({}, "store-x-3", "logs-store-3 data-other-3", 0, id="another set's"),
        pytest.param({"ordinals": {"start": 10}}, "store-10 store-11", "", 2, id="a first ordinal"),
        pytest.param(SHARED, "store-0", "shared", None, id="a shared claim"),
        pytest.param(SHARED, "", "", 0, id="a shared claim that is not bound"),
    ],
)
def test_it_keeps_all_up_to_the_last_with_a_node_or_data(spec, scheduled, bound, pinned):
    store = stateful_set("team", replicas=4)
    store["spec"] |= spec
    assert pinned_replicas(store, set(scheduled.split()), set(bound.split())) == pinned


@pytest.mark.parametrize(
    ("status", "running", "immovable"),
    [({"phase": "Updating"}, 0, True), ({"replicas": 4}, 3, False), ({"readyReplicas": 2}, 2, False)],
)
def test_a_custom_kind_has_to_say_how_many_replicas_it_has(status, running, immovable):
    app, waiting, index = (
        resource("x.io/v1", "App", "app", "team", status=status),
        pod("team"),
        PodIndex(None),
    )
    waiting["metadata"]["ownerReferences"] = [{"apiVersion": "x.io/v1", "kind": "App", "name": "app"}]
    waiting["status"] = {
        "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
    }
    index.update(("team", "shop"), None, owned_pod(waiting))
    found = asyncio.run(find_blockage(None, index, Key.of(app), app, ()))
    assert (found.unschedulable, found.running, found.immovable) == (1, running, immovable)
