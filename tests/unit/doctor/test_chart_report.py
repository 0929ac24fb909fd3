from datetime import timedelta

import pytest
from msgspec.structs import replace

from navarch.chart.report import ChartReport, Renewal, SnapshotStatus
from navarch.doctor.chart import ChartCheck
from navarch.doctor.expiries import ExpiryCheck
from tests.support.placing import NOW, cluster

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
RELEASE = ChartCheck("ns", "hub", ExpiryCheck(NOW, 30 * DAY))
SNAPSHOTS = SnapshotStatus(max_age_hours=13, last_success=NOW - 13 * HOUR)
WELL = ChartReport(
    time=NOW, renewal=Renewal.AUTOMATIC, expiries={"etcd": NOW + 99 * DAY}, snapshots=SNAPSHOTS
)


def report(**changes):
    return replace(WELL, **changes)


def snapshots(**changes):
    return report(snapshots=replace(SNAPSHOTS, **changes))


def expiring(name, **changes):
    return report(expiries={name: NOW + DAY}, **changes)


def agent(name, joined):
    found = cluster(name)
    annotations = {"navarch.io/registration": "r"}
    return replace(
        found, metadata=replace(found.metadata, annotations=annotations, creation_timestamp=joined)
    )


SILENT = [
    ("certificates", "warning", "cronjob hub-renewal"),
    ("snapshots", "warning", "could not be checked"),
]
CASES = {
    "all is well": (WELL, []),
    "no snapshots are wanted": (report(snapshots=None), []),
    "no report": (None, SILENT),
    "an old report": (report(time=NOW - 2 * HOUR), SILENT),
    "an old report of a date that has passed": (
        report(time=NOW - DAY, expiries={"etcd": NOW}),
        [*SILENT, ("certificates", "failure", "etcd's certificate (etcd.crt) expired")],
    ),
    "a failed renewal": (report(error="no key"), [("certificates", "warning", "failed: no key")]),
    "renewal is off": (
        expiring("hub", renewal=Renewal.DISABLED),
        [("certificates", "warning", "pki.renewal.enabled=true")],
    ),
    "a user's certificate": (
        expiring("hub", renewal=Renewal.USER_SUPPLIED),
        [("certificates", "warning", "renew it there")],
    ),
    "a CA": (expiring("etcd-ca"), [("certificates", "warning", "with the same key")]),
    "an external etcd": (expiring("external-etcd-client"), [("certificates", "warning", "replace it")]),
    "only the agent that may have joined with the previous CA": (
        expiring("previous-ca", ca_issued=NOW - 1000 * DAY),
        [("certificates", "warning", "unjoin early")],
    ),
    "a stale snapshot": (
        snapshots(last_success=NOW - 14 * HOUR),
        [("snapshots", "warning", "than 13 h ago")],
    ),
    "no snapshot": (snapshots(last_success=None), [("snapshots", "warning", "cronjob hub-snapshot")]),
    "a failed snapshot": (snapshots(failed_job="j"), [("snapshots", "warning", "the Job j failed")]),
}


@pytest.mark.parametrize(("reported", "expected"), CASES.values(), ids=CASES)
def test_what_is_not_well_is_named_with_advice(reported, expected):
    clusters = agent("early", NOW - 990 * DAY), agent("late", NOW - 600 * DAY), cluster("pushed")
    troubles = [finding for finding in RELEASE.judge(reported, clusters) if finding.severity != "ok"]
    for finding, (check, severity, words) in zip(troubles, expected, strict=True):
        assert (finding.check, finding.severity, bool(finding.advice)) == (check, severity, True)
        assert words in f"{finding.message} {finding.advice}"


def test_an_old_report_shows_nothing_as_well():
    assert "ok" not in {finding.severity for finding in RELEASE.judge(report(time=NOW - DAY), [])}
