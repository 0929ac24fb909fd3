"""How far a StatefulSet with blocked replicas can be scaled down."""

import pytest

from navarch.member.status.blockages import pinned_replicas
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
