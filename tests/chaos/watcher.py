"""Watches the members for what must never happen, not even for a moment."""

import json
import threading
from contextlib import suppress
from urllib.parse import urlencode

from tests.chaos.model import EDITION, KINDS, MEMBERS, Place
from tests.chaos.rig import OUTAGE
from tests.support.server import Server

_WATCH_SECONDS = 30


class Watcher:
    """No step touches its links. What a broken watch hides, the next list shows by UID and version."""

    def __init__(self, rig, world, note):
        self.violations = []
        self.changes = 0
        self._rig, self._note = rig, note
        self._lock = threading.Lock()
        self._seen = {}
        self._guarded, self._foreign, self._excused = set(), {}, set()
        for member in MEMBERS:
            server = _Watchable(rig.servers[member].kubeconfig, rig.binaries)
            server.url = rig.network.lay(f"watcher>{member}", server.url)
            for kind in KINDS:
                path = server.collection_path(world.named(kind))
                threading.Thread(target=self._follow, args=(server, kind, path), daemon=True).start()

    def guard(self, places):
        """The copies in these places must not be deleted."""
        with self._lock:
            self._guarded = set(places)

    def guard_only(self, places):
        """The hub may act on any past state, so a place that is given up stays so until the fleet settles."""
        with self._lock:
            self._guarded.intersection_update(places)

    @property
    def guarded(self):
        return len(self._guarded)

    def protect(self, place, foreign):
        with self._lock:
            self._foreign[place] = _stamp(foreign)

    def excuse(self, obj):
        """The runner itself is about to delete this."""
        with self._lock:
            self._excused.add(obj["metadata"]["uid"])

    def has_seen(self, objects):
        with self._lock:
            return _stamps(self._seen) == _stamps(objects)

    def _follow(self, server, kind, path):
        member = server.name
        while not self._rig.closed.wait(0.2):
            with suppress(*OUTAGE):
                listed = server.request("GET", path)
                found = {Place(member, kind, each["metadata"]["name"]): each for each in listed["items"]}
                with self._lock:
                    known = {place for place in self._seen if place[:2] == (member, kind)}
                for place in known | found.keys():
                    self._see(place, found.get(place))
                for event in server.watch(path, listed["metadata"]["resourceVersion"]):
                    place = Place(member, kind, event["object"]["metadata"]["name"])
                    self._see(place, None if event["type"] == "DELETED" else event["object"])

    def _see(self, place, new):
        with self._lock:
            old = self._seen.pop(place, None)
            if new:
                self._seen[place] = new
            if _stamp(old) == _stamp(new):
                return
            self.changes += 1
            self._note(f"  saw {place}: {_brief(old)} -> {_brief(new)}")
            if old and (violation := self._judge(place, old, new)):
                self.violations.append(violation)

    def _judge(self, place, old, new):
        uid = old["metadata"]["uid"]
        is_gone = new is None or new["metadata"]["uid"] != uid or "deletionTimestamp" in new["metadata"]
        if uid in self._excused:
            return None
        if place in self._foreign and self._foreign[place][0] == uid:
            return f"a foreign object was {'deleted' if is_gone else 'changed'}: {place}"
        if is_gone:
            return f"a wanted copy was deleted: {place}" if place in self._guarded else None
        if _edition(new) < _edition(old):
            return f"a copy went back from edition {_edition(old)} to {_edition(new)}: {place}"
        return None


class _Watchable(Server):
    def watch(self, path, version):
        query = urlencode({"watch": 1, "resourceVersion": version, "timeoutSeconds": _WATCH_SECONDS})
        reply = self._pool.request("GET", f"{self.url}{path}?{query}", preload_content=False, retries=False)
        try:
            pending = b""
            for chunk in reply.stream() if reply.status == 200 else ():
                *lines, pending = (pending + chunk).split(b"\n")
                for event in map(json.loads, lines):
                    if event["type"] == "ERROR":
                        return
                    yield event
        finally:
            reply.close()
            reply.release_conn()


def _stamp(obj):
    return obj and (obj["metadata"]["uid"], obj["metadata"]["resourceVersion"])


def _stamps(objects):
    return {place: _stamp(each) for place, each in objects.items()}


def _edition(obj):
    return int(obj["metadata"].get("annotations", {}).get(EDITION, 0))


def _brief(obj):
    return f"{obj['metadata']['uid'][:8]} edition {_edition(obj)}" if obj else "nothing"
