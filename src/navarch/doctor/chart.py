"""Judges the report of the chart's renewal job: the certificates on the host, and the snapshots. Pure."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from navarch.api.kinds.clusters import Cluster
from navarch.chart.certificates import CAS, ISSUERS, PREVIOUS_CA
from navarch.chart.report import ChartReport, Renewal, SnapshotStatus
from navarch.doctor.expiries import ExpiryCheck
from navarch.doctor.findings import HUB, Check, Finding, Severity
from navarch.objects.clock import format_time

_MAX_REPORT_AGE = timedelta(hours=1)
"""The job runs every 15 minutes."""
_MAX_KUBECONFIG_AGE = timedelta(days=365)
"""`navarch token create` passes on the CA in its kubeconfig, which may be from before the CA's renewal."""
_DESCRIPTIONS = {
    "ca": "the CA of its API server",
    "etcd-ca": "etcd's CA",
    "front-proxy-ca": "the front proxy's CA",
    "apiserver": "the API server's serving certificate",
    "admin": "the admin's certificate",
    "hub": "the hub process's certificate",
    "controller-manager": "the controller manager's certificate",
    "front-proxy-client": "the API server's certificate for the gateway",
    "etcd-client": "the API server's certificate for etcd",
    "etcd": "etcd's certificate",
    "external-etcd-ca": "the external etcd's CA",
    "external-etcd-client": "the API server's certificate for the external etcd",
    "oidc-ca": "the OIDC provider's CA",
}
_certificates = partial(Finding, Check.CERTIFICATES, HUB)
_snapshots = partial(Finding, Check.SNAPSHOTS, HUB)


@dataclass(frozen=True)
class ChartCheck:
    """Judges the Helm release that runs the hub. `name` is the prefix of its objects' names."""

    namespace: str
    name: str
    expiry_check: ExpiryCheck

    def judge(self, report: ChartReport | None, clusters: Iterable[Cluster]) -> Iterator[Finding]:
        advice = self._how_to_inspect("renewal")
        if report is None or self.expiry_check.now - report.time > _MAX_REPORT_AGE:
            since = f"not reported since {format_time(report.time)}" if report else "never reported"
            overdue = f"the renewal job has {since}"
            yield _certificates(Severity.WARNING, overdue, advice)
            yield _snapshots(Severity.WARNING, f"they could not be checked: {overdue}", advice)
            if report:  # Old dates cannot show that all is well, but they do say how urgent this is.
                dated = self._judge_expiries(report, clusters)
                yield from (finding for finding in dated if finding.severity is not Severity.OK)
            return
        if report.error:
            yield _certificates(Severity.WARNING, f"the renewal job failed: {report.error}", advice)
        yield from self._judge_expiries(report, clusters)
        yield self._judge_snapshots(report.snapshots)

    def _judge_expiries(self, report: ChartReport, clusters: Iterable[Cluster]) -> Iterator[Finding]:
        for name, description in _DESCRIPTIONS.items():
            if expiry := report.expiries.get(name):
                advice = self._how_to_renew(name, report.renewal)
                yield self.expiry_check.judge(HUB, expiry, f"{description} ({name}.crt)", advice)
        if (expiry := report.expiries.get(PREVIOUS_CA)) and report.ca_issued:
            safe_from = report.ca_issued + _MAX_KUBECONFIG_AGE
            for cluster in clusters:
                joined = cluster.metadata.creation_timestamp
                if cluster.registration and (joined is None or joined < safe_from):
                    advice = f"Run `navarch unjoin {cluster.name}`, and give the agent a new token."
                    what = "its agent's copy of the hub's CA"
                    yield self.expiry_check.judge(cluster.name, expiry, what, advice)

    def _how_to_renew(self, name: str, renewal: Renewal) -> str:
        inspect = self._how_to_inspect("renewal")
        if name in CAS:
            return f"If the CA is your own, issue it again with the same key. Else: {inspect}"
        if name not in ISSUERS:
            return "It is your own, so replace it, and restart the API server."
        return {
            Renewal.AUTOMATIC: f"It is renewed in the last third of its life. {inspect}",
            Renewal.DISABLED: "Upgrade the chart with pki.renewal.enabled=true, or a higher pki.generation.",
            Renewal.USER_SUPPLIED: "Its Secret is your own, so renew it there, and raise pki.generation.",
        }[renewal]

    def _judge_snapshots(self, status: SnapshotStatus | None) -> Finding:
        if status is None:
            return _snapshots(Severity.OK, "the chart is set to take none")
        advice, taken = self._how_to_inspect("snapshot"), status.last_success
        last = f"the last was taken at {format_time(taken)}" if taken else "none has been taken"
        if status.failed_job:
            return _snapshots(Severity.WARNING, f"the Job {status.failed_job} failed, and {last}", advice)
        if taken is None:
            return _snapshots(Severity.WARNING, f"{last} yet", advice)
        if self.expiry_check.now - taken > timedelta(hours=status.max_age_hours):
            return _snapshots(Severity.WARNING, f"{last}, more than {status.max_age_hours} h ago", advice)
        return _snapshots(Severity.OK, last)

    def _how_to_inspect(self, job: str) -> str:
        return (
            f"On the host, run `kubectl -n {self.namespace} describe cronjob {self.name}-{job}`, "
            "and read the events and logs of its pods."
        )
