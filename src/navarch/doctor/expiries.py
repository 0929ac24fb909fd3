"""Judges how long certificates and tokens will last. Pure."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from navarch.api import marks
from navarch.api.kinds.clusters import Cluster
from navarch.doctor.access import join_command
from navarch.doctor.findings import Check, Finding, Severity
from navarch.objects.clock import format_time

_SERVER = "its API server's certificate", "Renew that certificate."
# A user's token is left out: most last minutes, and a plugin renews them.
ON_THE_HUB = {
    "ca": ("its CA", "Rotate the CA. Agents pin it, so they must then join again."),
    "server": _SERVER,
    "client": ("the certificate in your kubeconfig", "Get a new kubeconfig."),
}
OF_THE_PROCESS = {
    "client": ("the certificate in the hub process's kubeconfig", "Renew it. The hub reads the file again."),
    "gateway": ("its gateway's certificate", "Restart the hub, which then issues a new one."),
}


@dataclass(frozen=True)
class ExpiryCheck:
    """Judges expiry dates against the present time."""

    now: datetime
    notice: timedelta
    """How long before an expiry to warn."""

    def judge_member(self, cluster: Cluster, expiries: Mapping[str, datetime]) -> Iterator[Finding]:
        texts = {
            "ca": ("its CA", f"Rotate the CA, then run {join_command(cluster)}."),
            "server": _SERVER,
            "token": ("the hub's token", f"Run {join_command(cluster)}."),
        }
        yield from self.judge_all(cluster.name, expiries, texts)
        if not cluster.registration:
            return
        if (expiry := _parse(cluster.metadata.annotations.get(marks.AGENT_EXPIRY, ""))) is None:
            message = "the hub has no record of when its agent's certificate expires"
            advice = "Read the agent's metrics. The hub records the date at the next renewal."
            yield Finding(Check.CERTIFICATES, cluster.name, Severity.WARNING, message, advice)
            return
        advice = (
            "An agent renews it by itself, so read the agent's log for why it has not."
            if expiry > self.now
            else f"Run `navarch unjoin {cluster.name} --force`, and give the agent a new token."
        )
        yield self.judge(cluster.name, expiry, "its agent's certificate", advice)

    def judge_all(
        self, subject: str, expiries: Mapping[str, datetime], texts: Mapping[str, tuple[str, str]]
    ) -> list[Finding]:
        return [self.judge(subject, expiries[name], *texts[name]) for name in texts if name in expiries]

    def judge(self, subject: str, expiry: datetime, what: str, advice: str) -> Finding:
        left, when = expiry - self.now, format_time(expiry)
        if left <= timedelta():
            return Finding(Check.CERTIFICATES, subject, Severity.FAILURE, f"{what} expired at {when}", advice)
        if left < self.notice:
            return Finding(Check.CERTIFICATES, subject, Severity.WARNING, f"{what} expires at {when}", advice)
        return Finding(Check.CERTIFICATES, subject, Severity.OK, f"{what} lasts until {when}")


def _parse(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment if moment.tzinfo else None
