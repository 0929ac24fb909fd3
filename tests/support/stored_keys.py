"""One API server's keys in the etcd that a fleet shares. Putting old keys back raises their versions."""

import ssl
from base64 import b64encode

import urllib3


class StoredKeys:
    def __init__(self, fleet, cluster):
        """`fleet` is the sandbox's own record of it."""
        pki = fleet.pki("etcd")
        tls = ssl.create_default_context(cafile=pki / "ca.crt")
        tls.load_cert_chain(pki / "client.crt", pki / "client.key")
        self._pool, self._url = urllib3.PoolManager(ssl_context=tls, timeout=60), fleet.url("etcd")
        first, end = (b64encode(f"/{cluster}{last}".encode()).decode() for last in "/0")
        self._range = {"key": first, "range_end": end}

    def snapshot(self):
        return {
            pair["key"]: pair.get("value", "") for pair in self._call("range", self._range).get("kvs", ())
        }

    def restore(self, snapshot):
        """In one transaction, as far as etcd's limit on its size allows."""
        present = self.snapshot()
        steps = [{"request_delete_range": {"key": key}} for key in present.keys() - snapshot.keys()]
        steps += [
            {"request_put": {"key": key, "value": value}} for key, value in snapshot.items() - present.items()
        ]
        for start in range(0, len(steps), 128):
            self._call("txn", {"success": steps[start : start + 128]})

    def erase(self):
        self._call("deleterange", self._range)

    def _call(self, verb, body):
        reply = self._pool.request("POST", f"{self._url}/v3/kv/{verb}", json=body)
        assert reply.status == 200, reply.data
        return reply.json()
