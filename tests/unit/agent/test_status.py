import asyncio
from types import SimpleNamespace

import pytest

from navarch.agent.status import StatusReporter
from navarch.api.conditions import condition
from navarch.api.kinds.clusters import ClusterStatus

CASES = {
    "with its lease it passes on the probed status": (True, True, "True", "probed"),
    "without it a ready cluster is not ready": (False, True, "False", "cannot renew the Lease home/agent"),
    "the cluster's own trouble comes first": (False, False, "False", "probed"),
}


@pytest.mark.parametrize(("leads", "is_ready", "status", "message"), CASES.values(), ids=CASES)
def test_readiness(leads, is_ready, status, message):
    leading, sent = asyncio.Event(), []
    if leads:
        leading.set()
    status_reporter = StatusReporter(SimpleNamespace(namespace="home", prefix="agent"), leading)
    status_reporter.connect(SimpleNamespace(send=sent.append), ())
    status_reporter.probed(ClusterStatus(conditions=(condition("Ready", is_ready, "Any", "probed"),)))
    [ready] = sent[-1].status.conditions
    assert ready.status == status
    assert message in ready.message
