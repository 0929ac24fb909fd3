"""Follows every change to the members, in the order in which etcd stored them, and has each one judged.

A watch on each API server would give no order between members, and would miss changes while a server is down.
"""

import json
import threading
from contextlib import contextmanager, suppress

import urllib3

from tests.chaos import charts, releases, services
from tests.chaos.invariants import Judge, edition_of, ready_pods
from tests.chaos.model import CLAIM, KINDS, Place
from tests.support.shared_services import ready_addresses
from tests.support.waits import eventually

_JUDGED_KINDS = {*KINDS, "Pod"}
_CHART_KINDS = {f"{kind.lower()}s": kind for kind in ("ConfigMap", "Secret", "Deployment", CLAIM)}


class Watcher:
    def __init__(self, rig, world, note):
        self.violations = []
        self.changes = 0
        self._rig, self._note, self._namespace = rig, note, world.namespace
        self._judge, self._lock = Judge(world), threading.Lock()
        self._places = {}
        self.charts, self.release = charts.ChartJudge(), releases.ReleaseJudge()
        self.service = services.ServiceJudge()
        """To be used, like the judge, only while that is held."""
        self._revision = rig.store.tick()
        threading.Thread(target=self._follow, daemon=True).start()

    @contextmanager
    def judge(self):
        """The judge, which sees no change while the block runs."""
        with self._lock:
            yield self._judge

    def catch_up(self):
        """Wait until all that has happened so far is judged, and return that revision."""
        revision = self._rig.persist(self._rig.store.tick)
        eventually(
            lambda: self._rig.closed.is_set() or self.violations or self._revision >= revision,
            "the watcher to catch up",
        )
        return revision

    def _follow(self):
        try:
            while not self._rig.closed.wait(0.1):
                with suppress(urllib3.exceptions.HTTPError):
                    for change in self._rig.store.changes_after(self._revision):
                        self._read(change)
                        self._revision = change.revision
        except Exception as error:  # Or the run would go on unwatched.
            self.violations.append(f"the watcher failed: {error!r}")
            raise

    def _read(self, change):
        if f"/{charts.NAMESPACE}/" in change.key and not change.key.startswith("/hub/"):
            self._read_chart_change(change)
        elif f"/{releases.NAMESPACE}/" in change.key and not change.key.startswith("/hub/"):
            self._read_release_change(change)
        elif f"/endpointslices/{services.NAMESPACE}/" in change.key and not change.key.startswith("/hub/"):
            self._read_slice_change(change)
        elif change.value is None:
            if place := self._places.pop(change.key, None):
                self._see(place, None)
        elif self._may_matter(change.key):
            server, found = change.key.split("/")[1], json.loads(change.value)
            if found["kind"] in ({"Cluster"} if server == "hub" else _JUDGED_KINDS):
                place = self._places[change.key] = Place(server, found["kind"], found["metadata"]["name"])
                self._see(place, found)

    def _read_chart_change(self, change):
        _, server, *_, plural, _, name = change.key.split("/")
        if kind := _CHART_KINDS.get(plural):
            place, new = Place(server, kind, name), change.value and json.loads(change.value)
            phase = new and new["metadata"].get("labels", {}).get("status")
            self._note(f"  saw {place}: {phase or _brief(new)}")
            with self.judge() as judge:
                self.violations += self.charts.see(
                    place, new, is_hub_held=judge.is_hub_held, tainted=judge.tainted
                )

    def _read_release_change(self, change):
        _, server, *_, plural, _, name = change.key.split("/")
        if kind := releases.KINDS.get(plural):
            with self.judge():
                new = change.value and json.loads(change.value)
                self.violations += self.release.see(Place(server, kind, name), new)

    def _read_slice_change(self, change):
        _, server, *_, name = change.key.split("/")
        place, new = Place(server, "EndpointSlice", name), change.value and json.loads(change.value)
        self._note(f"  saw {place}: {sorted(ready_addresses([new])) if new else 'nothing'}")
        with self.judge() as judge:
            self.violations += self.service.see(place, new, is_hub_held=judge.is_hub_held)

    def _may_matter(self, key):
        folders = ("clusters",) if key.startswith("/hub/") else (self._namespace, "persistentvolumes")
        return key.split("/")[-2] in folders

    def _see(self, place, new):
        with self.judge() as judge:
            before, after = _brief(judge.held.get(place)), _brief(new)
            if before != after:
                self.changes += 1
                self._note(f"  saw {place}: {before} -> {after}")
            self.violations += judge.see(place, new)


def _brief(obj):
    if obj is None:
        return "nothing"
    metadata, spec = obj["metadata"], obj.get("spec", {})
    words = (
        metadata["uid"][:8],
        edition_of(obj) and f"edition {edition_of(obj)}",
        "replicas" in spec and f"{ready_pods(obj)}/{spec['replicas']} ready",
        obj.get("status", {}).get("phase"),
        *(taint["key"] for taint in spec.get("taints", ())),
        "deletionTimestamp" in metadata and "terminating",
    )
    return " ".join(filter(None, words))
