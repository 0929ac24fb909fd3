from datetime import timedelta

import pytest
from msgspec.structs import replace

from navarch.admin.checkup import Build, Checkup
from navarch.doctor.access import (
    judge_connection,
    judge_hub_kubernetes,
    judge_hub_release,
    judge_member_versions,
    judge_returned_copies,
    judge_rights,
)
from navarch.doctor.expiries import ExpiryCheck
from navarch.doctor.findings import Check
from tests.support.placing import NOW, cluster

BUILD = Build("1.2.0", "1")
WELL = Checkup(hub=BUILD)
EXPIRY_CHECK = ExpiryCheck(NOW, timedelta(days=30))
READY = {"type": "Ready", "status": "True"}


def member(*conditions, version="", annotations=None, **spec):
    found = cluster("a", conditions=conditions, **spec)
    metadata = replace(found.metadata, annotations=annotations or {})
    return replace(found, metadata=metadata, status=replace(found.status, kubernetes_version=version))


def with_agent(*conditions, expires=None):
    expiry = {"navarch.io/agent-certificate-expires": expires} if expires else {}
    return member(*conditions, annotations={"navarch.io/registration": "r", **expiry})


def versions(version="v1.34.3", agent=None):
    return list(judge_member_versions(member(version=version), replace(WELL, agent=agent), "v1.34.0"))[-1]


def lasting(**span):
    return next(EXPIRY_CHECK.judge_member(member(), {"token": NOW + timedelta(**span)}))


def agents_certificate(expires):
    return next(EXPIRY_CHECK.judge_member(with_agent(expires=expires), {}))


DOWN = READY | {"status": "False", "message": "no route"}
PARTIAL = {"type": "CompleteAPIEnablements", "status": "False", "message": "no answer from metrics"}
CASES = {
    "a member that answers": (judge_connection(member(READY), WELL), "ok", "Push"),
    "still Ready, but silent": (
        judge_connection(member(READY), replace(WELL, error="x")),
        "failure",
        "join a",
    ),
    "not Ready": (judge_connection(member(DOWN), WELL), "failure", "no route"),
    "never surveyed": (judge_connection(member(), WELL), "failure", "not Ready yet"),
    "an agent that is away": (judge_connection(with_agent(DOWN), WELL), "failure", "agent's log"),
    "Pull with no agent": (judge_connection(member(syncMode="Pull"), WELL), "failure", "No agent has joined"),
    "partial discovery": (judge_connection(member(READY, PARTIAL), WELL), "warning", "metrics"),
    "an agent's rights": (
        next(judge_rights(with_agent(), replace(WELL, denied_verbs=("delete",)))),
        "failure",
        "cluster-admin",
    ),
    "the oldest hub": (judge_hub_kubernetes("v1.30.0"), "ok", "1.30"),
    "too old a hub": (judge_hub_kubernetes("v1.29.9-eks-1"), "failure", "Upgrade"),
    "another release": (judge_hub_release(BUILD, Build("1.3.0", "1")), "warning", "command of 1.2.0"),
    "three minors behind": (versions("v1.31.2+k3s1"), "ok", "k3s"),
    "four behind": (versions("v1.30.0"), "warning", "4 minor versions"),
    "the oldest member": (versions("v1.25.0"), "warning", "9 minor versions"),
    "too old a member": (versions("v1.24.17"), "warning", "1.25 or later"),
    "an endpoint of its own": (
        judge_connection(
            member(DOWN, annotations={"navarch.io/own-endpoint": "true"}, apiEndpoint="https://a.example"),
            WELL,
        ),
        "failure",
        "FILE --cluster-api-endpoint https://a.example`",
    ),
    "four ahead": (versions("v1.38.0"), "warning", "4 minor versions"),
    "a version of no known form": (versions("unknown"), "ok", "unknown"),
    "an older agent": (versions(agent=Build("1.1.0", "1")), "warning", "agent of Navarch 1.2.0"),
    "another link": (versions(agent=Build("1.2.0", "2")), "failure", "link version 2"),
    "just enough notice": (lasting(days=30), "ok", "2030-01-31"),
    "a second less": (lasting(days=30, seconds=-1), "warning", "expires at"),
    "expired this moment": (lasting(days=0), "failure", "expired at"),
    "an agent that has not renewed": (agents_certificate("2030-01-02T00:00:00Z"), "warning", "agent's log"),
    "an agent that no longer can": (agents_certificate("2029-01-02T00:00:00Z"), "failure", "new token"),
    "no record": (agents_certificate(None), "warning", "no record"),
    "a record with no zone": (agents_certificate("2031-01-01"), "warning", "no record"),
}


@pytest.mark.parametrize(("finding", "severity", "words"), CASES.values(), ids=CASES)
def test_a_finding_has_advice_unless_all_is_well(finding, severity, words):
    assert (finding.severity, bool(finding.advice)) == (severity, severity != "ok")
    assert words in f"{finding.message} {finding.advice}"


def test_rights_are_not_vouched_for_on_a_member_that_did_not_answer():
    assert list(judge_rights(member(), replace(WELL, error="refused"))) == []


def test_a_restored_members_orphans_are_no_fault_of_its_connection():
    restored = member(READY, {"type": "CopiesKnown", "status": "False", "message": "it went back in time"})
    found = judge_returned_copies(restored)
    assert (found.check, found.severity, found.message) == (Check.ORPHANS, "failure", "it went back in time")
    assert (judge_connection(restored, WELL).severity, judge_returned_copies(member(READY))) == ("ok", None)
