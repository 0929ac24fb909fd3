"""A real syncer in a thread, to which a test gives intents as a hub of its own would."""

import asyncio
import json
import threading
from contextlib import contextmanager, suppress

from navarch.api import marks
from navarch.api.delivery import Action, Drop, Handling, Intent
from navarch.api.epochs import EpochReply
from navarch.api.helm import HELM_CHART, archive_digest
from navarch.interpreters.registry import Interpreters
from navarch.kube import Client
from navarch.kube.config.kubeconfig import load_kubeconfig
from navarch.member.epochs.guard import EpochGuard
from navarch.member.ownership import manager_name
from navarch.member.prober import ClusterProber
from navarch.member.syncer import Syncer
from navarch.objects.digests import digest
from navarch.objects.identity import Key
from tests.support.helm_charts import chart_archive
from tests.support.waits import eventually

_API_VERSION = HELM_CHART.api_version("v1alpha1")


class ChartSyncer:
    def __init__(self, member, hub_id):
        self.member, self.hub_id = member, hub_id
        self.reports, self.intents, self.archives = {}, {}, {}
        self.fetches = 0
        """How often an archive was asked for, which is how often Helm has installed or upgraded."""

    def start(self):
        started = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._run(started)], daemon=True)
        self._thread.start()
        assert started.wait(30)
        self.reports.clear()
        for intent in self.intents.values():
            self._loop.call_soon_threadsafe(self._syncer.want, intent)

    def stop(self):
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()

    def apply(self, namespace, name="paint", *, archive=None, handling=None, values=None, drop=None, **spec):
        """Returns the key. The edit may drop up to 99 objects, unless `drop` has other fields of a Drop."""
        key, archive = Key(*HELM_CHART, namespace, name), archive or chart_archive()
        self.archives[archive_digest(archive)] = archive
        pinned = {"chart": "paint", "version": "1.0.0", "digest": archive_digest(archive)}
        spec = pinned | {"targetNamespace": namespace, "values": values or {}, "timeoutSeconds": 300} | spec
        annotations = {marks.DIGEST: digest(spec), marks.TEMPLATE_UID: name}
        metadata = {"name": name, "namespace": namespace, "labels": {marks.HUB: self.hub_id}}
        manifest = json.dumps({"metadata": metadata | {"annotations": annotations}, "spec": spec}).encode()
        may_drop = Drop(digest=digest(spec), **drop or {"objects": 99, "workloads": 99})
        fields = {"manifest": manifest, "digest": digest(spec), "handling": handling or Handling()}
        self.send(key, Action.APPLY, **fields, may_drop=may_drop)
        return key

    def send(self, key, action, **fields):
        intent = self.intents[key] = Intent(key=key, action=action, api_version=_API_VERSION, **fields)

        async def want():
            self.reports.pop(key, None)
            self._syncer.want(intent)

        asyncio.run_coroutine_threadsafe(want(), self._loop).result()

    def report(self, key, accept):
        __tracebackhide__ = True
        try:
            return eventually(lambda: accept(report := self.reports[key]) and report)
        except AssertionError:
            raise AssertionError(f"the last report was {self.reports.get(key)}") from None

    def applied(self, key):
        __tracebackhide__ = True
        return self.report(key, lambda report: report.digest == self.intents[key].digest and not report.error)

    def failed(self, key, words):
        __tracebackhide__ = True
        return self.report(key, lambda report: words in report.error)

    def withdraw(self, key, action=Action.REMOVE, *, new_hub_id="", unjoining=False, **handling):
        __tracebackhide__ = True
        self.send(key, action, handling=Handling(**handling), new_hub_id=new_hub_id, unjoining=unjoining)
        return self.report(key, lambda report: report.departed)

    async def _run(self, started):
        async def accept_any_epoch(_):
            return EpochReply()

        async def archive(wanted):
            self.fetches += 1
            return self.archives[wanted]

        def receive(report):
            self.reports[report.key] = report

        self._loop, self._task = asyncio.get_running_loop(), asyncio.current_task()
        connection = await load_kubeconfig(self.member.kubeconfig)
        async with Client(connection, manager=manager_name(self.hub_id)) as client:
            guard = EpochGuard(client, self.hub_id, "", accept_any_epoch)
            self._syncer = Syncer(client, self.hub_id, Interpreters(), receive, guard, archive)
            with suppress(asyncio.CancelledError):
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._syncer.run())
                    tasks.create_task(ClusterProber(client, "", self._syncer, lambda _: None).run())
                    started.set()


@contextmanager
def chart_syncer(member, hub_id):
    syncer = ChartSyncer(member, hub_id)
    syncer.start()
    try:
        yield syncer
    finally:
        syncer.stop()
