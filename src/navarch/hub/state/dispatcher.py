"""The intents that the hub has given out, and the latest report on each."""

import time
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate
from typing import Protocol

from msgspec.structs import replace

from navarch.api.delivery import Intent, Report
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import GroupKind, Key

_MIN_CLUSTERS_TO_SHARE, _MAX_RECENT_REPORTS = 10, 4


class IntentSender(Protocol):
    """Carries intents to one member. It reports only on the latest intent that it was given for a key."""

    @property
    def backlog(self) -> int: ...

    def want(self, intent: Intent, *, urgent: bool = False) -> None: ...

    def forget(self, key: Key) -> None: ...

    def reinterpret(self, group_kind: GroupKind) -> None: ...


class Dispatcher:
    """Passes each changed intent to its cluster's sender, and keeps only reports that answer the latest."""

    def __init__(self, complete: Callable[[str, Intent], Intent] = lambda _, intent: intent) -> None:
        """`complete` gives the form in which an intent goes to a cluster."""
        self._complete = complete
        self._lost: dict[str, str] = {}
        self.changed = Signal[[]]()
        """Some intents of one template are about to change."""
        self.received = Signal[[str, Report]]()
        """A cluster's report has changed. Its listeners need not look at every other cluster's."""
        self.reported = Signal[[Key]]()
        self.delivered = Signal[[float]]()
        """A new form of a copy took this many seconds to arrive."""
        self._sent_at: dict[Key, dict[str, float]] = {}
        self._intents: dict[Key, dict[str, Intent]] = {}
        self._reports: dict[Key, dict[str, Report]] = {}
        self._recent_reports: dict[Key, tuple[Report, ...]] = {}
        self._senders: dict[str, IntentSender] = {}

    @property
    def backlog(self) -> int:
        return sum(sender.backlog for sender in self._senders.values())

    def backlog_exceeds(self, limit: int) -> bool:
        """Whether `backlog` is above the limit. It asks no more senders than it must, of thousands."""
        backlogs = (sender.backlog for sender in self._senders.values())
        return any(total > limit for total in accumulate(backlogs, initial=0))

    def intents(self, key: Key) -> Mapping[str, Intent]:
        return self._intents.get(key, {})

    def of_kind(self, cluster: str, group_kind: GroupKind) -> list[Intent]:
        """One cluster's intents for one kind. This looks at every template."""
        given = (given for key, given in self._intents.items() if key.group_kind == group_kind)
        return [intents[cluster] for intents in given if cluster in intents]

    def breadth(self, key: Key) -> int:
        """How many clusters have an intent for it."""
        return len(self.intents(key))

    def reports(self, key: Key) -> Mapping[str, Report]:
        return self._reports.get(key, {})

    def last_report(self, cluster: str, key: Key) -> Report | None:
        return self.reports(key).get(cluster)

    def send(self, key: Key, intents: Mapping[str, Intent], *, urgent: bool = False) -> None:
        is_news, now, shared = False, time.monotonic(), None
        for cluster, decided in intents.items():
            given, intent = self._intents.setdefault(key, {}), self._complete(cluster, decided)
            if (previous := given.get(cluster)) == intent:
                shared = previous
                continue
            intent = shared = given[cluster] = shared if shared == intent else intent
            if not is_news:
                is_news = True
                self.changed()
            if previous and previous.action is not intent.action:
                # An old "it is gone" must never be taken for the answer to a later removal.
                self._reports.get(key, {}).pop(cluster, None)
            if intent.digest and intent.digest != (previous and previous.digest):
                self._sent_at.setdefault(key, {})[cluster] = now
            if sender := self._senders.get(cluster):
                sender.want(intent, urgent=urgent)
            if cluster in self._lost:
                self.receive(cluster, Report(key=key, action=intent.action))

    def keep_only(self, key: Key, clusters: Iterable[str]) -> None:
        for cluster in self.intents(key).keys() - clusters:
            del self._intents[key][cluster]
            self._take_sent_at(key, cluster)
            self._reports.get(key, {}).pop(cluster, None)
            if sender := self._senders.get(cluster):
                sender.forget(key)
        if not self.intents(key):
            self._intents.pop(key, None)
            self._reports.pop(key, None)
            self._recent_reports.pop(key, None)

    def receive(self, cluster: str, report: Report) -> None:
        intent = self.intents(report.key).get(cluster)
        if cluster in self._lost:
            report = Report(key=report.key, action=report.action, error=self._lost[cluster])
        if intent and intent.action is report.action and report != self.reports(report.key).get(cluster):
            self._reports.setdefault(intent.key, {})[cluster] = self._shared(report, intent)
            if report.digest == intent.digest and (sent := self._take_sent_at(report.key, cluster)):
                self.delivered(time.monotonic() - sent)
            self.received(cluster, report)
            self.reported(intent.key)

    def _shared(self, report: Report, intent: Intent) -> Report:
        """An equal report that is kept already, if there is one. Most clusters say the same of a template."""
        if self.breadth(intent.key) < _MIN_CLUSTERS_TO_SHARE:
            return report
        recent = self._recent_reports.get(intent.key, ())
        if report in recent:
            return recent[recent.index(report)]
        report = replace(report, key=intent.key)
        self._recent_reports[intent.key] = report, *recent[: _MAX_RECENT_REPORTS - 1]
        return report

    def _take_sent_at(self, key: Key, cluster: str) -> float | None:
        sent_at = self._sent_at.get(key, {})
        sent = sent_at.pop(cluster, None)
        if not sent_at:
            self._sent_at.pop(key, None)
        return sent

    def set_lost(self, cluster: str, why: str) -> None:
        """Replaces all of the cluster's reports with the error `why`, until that is empty again."""
        if why == self._lost.get(cluster, ""):
            return
        if why:
            self._lost[cluster] = why
        else:
            del self._lost[cluster]
        for intent in [given[cluster] for given in self._intents.values() if cluster in given]:
            if why:
                self.receive(cluster, Report(key=intent.key, action=intent.action))
            elif sender := self._senders.get(cluster):
                sender.want(intent)

    def attach(self, cluster: str, sender: IntentSender) -> None:
        self._senders[cluster] = sender
        for given in self._intents.values():
            if intent := given.get(cluster):
                sender.want(intent)

    def detach(self, cluster: str, sender: IntentSender) -> None:
        if self._senders.get(cluster) is sender:
            del self._senders[cluster]

    def reinterpret(self, group_kind: GroupKind) -> None:
        for sender in self._senders.values():
            sender.reinterpret(group_kind)
