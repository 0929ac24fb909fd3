"""A client of the fleet's one etcd, which holds the changes to all four clusters in a single order."""

import json
import ssl
from base64 import b64decode, b64encode
from typing import NamedTuple

import urllib3

_WRITES_AT_ONCE = 100


class Change(NamedTuple):
    revision: int
    key: str
    value: bytes | None
    """None for a deletion."""


class HistoryLostError(Exception):
    """etcd has compacted changes that a watch had yet to deliver."""


class Store:
    def __init__(self, fleet):
        pki = fleet.pki("etcd")
        tls = ssl.create_default_context(cafile=pki / "ca.crt")
        tls.load_cert_chain(pki / "client.crt", pki / "client.key")
        self._url = f"{fleet.url('etcd')}/v3"
        self._pool = urllib3.PoolManager(ssl_context=tls, maxsize=4, timeout=60, retries=False)

    def tick(self):
        """Write a key that belongs to no cluster, and return its revision."""
        return int(self._call("put", key=_encoded("/tick"))["header"]["revision"])

    def compact(self, revision):
        self._call("compaction", revision=revision)

    def changes_after(self, revision):
        """Yield each later change, until the connection breaks."""
        request = {"create_request": _range("/") | {"start_revision": revision + 1}}
        reply = self._pool.request("POST", f"{self._url}/watch", json=request, preload_content=False)
        try:
            for line in reply:
                result = json.loads(line).get("result", {})
                if "compact_revision" in result:
                    raise HistoryLostError(f"etcd no longer has the changes after revision {revision}")
                for event in result.get("events", ()):
                    pair = event["kv"]
                    value = None if event.get("type") == "DELETE" else b64decode(pair.get("value", ""))
                    yield Change(int(pair["mod_revision"]), b64decode(pair["key"]).decode(), value)
        finally:
            reply.close()
            reply.release_conn()

    def snapshot(self, cluster):
        """One cluster's keys, less those that expire. A snapshot of etcd would hold every cluster."""
        pairs = self._call("range", **_range(f"/{cluster}/"))["kvs"]
        return {pair["key"]: pair.get("value", "") for pair in pairs if "lease" not in pair}

    def restore(self, cluster, snapshot):
        present = self.snapshot(cluster)
        writes = [{"request_delete_range": {"key": key}} for key in present.keys() - snapshot.keys()]
        writes += [{"request_put": {"key": k, "value": v}} for k, v in snapshot.items() - present.items()]
        for start in range(0, len(writes), _WRITES_AT_ONCE):
            self._call("txn", success=writes[start : start + _WRITES_AT_ONCE])

    def _call(self, verb, **body):
        reply = self._pool.request("POST", f"{self._url}/kv/{verb}", json=body)
        if reply.status != 200:
            raise urllib3.exceptions.HTTPError(f"etcd answers {verb} with {reply.data.decode()}")
        return reply.json()


def _range(prefix):
    """The keys below a prefix that ends with a slash, which `0` follows in ASCII."""
    return {"key": _encoded(prefix), "range_end": _encoded(f"{prefix[:-1]}0")}


def _encoded(text):
    return b64encode(text.encode()).decode()
