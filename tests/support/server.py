"""A blocking client that shares no code with the product. A manifest names the object that it describes."""

import json
import re
import ssl
import subprocess
import tempfile
from base64 import b64decode
from collections import Counter
from pathlib import Path
from urllib.parse import quote, urlencode

import urllib3
import yaml

from tests.support.waits import becomes, eventually

WRITE_VERBS = {"APPLY", "DELETE", "PATCH", "POST", "PUT"}


class Refused(Exception):  # noqa: N818
    """An answer other than success. Use with `pytest.raises(Refused, match=...)`."""

    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status


class Server:
    def __init__(self, kubeconfig: Path, binaries: Path):
        self.name = kubeconfig.stem
        self.kubeconfig = kubeconfig
        self._kubectl = binaries / "kubectl"
        config = yaml.safe_load(kubeconfig.read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self.url = cluster["server"]
        self._pool = urllib3.PoolManager(ssl_context=_tls(cluster, user), maxsize=16, timeout=60)
        self._resources = {}

    def request(self, method, path, body=None, *, headers=None, **query):
        """Parsed JSON, or text for any other answer. Raises Refused."""
        reply = self._pool.request(
            method,
            f"{self.url}{path}?{urlencode(query)}",
            body=None if body is None else json.dumps(body),
            headers={"Content-Type": "application/json", **(headers or {})},
        )
        is_json = reply.headers.get("Content-Type", "").startswith("application/json")
        content = reply.json() if is_json else reply.data.decode()
        if reply.status >= 400:
            raise Refused(reply.status, content.get("message") if is_json else content)
        return content

    def create(self, *manifests, **query):
        """Create each in turn, and return the last as stored."""
        return [self.request("POST", self.collection_path(each), each, **query) for each in manifests][-1]

    def apply(self, manifest, manager="tests"):
        headers = {"Content-Type": "application/apply-patch+yaml"}
        path = self.path(manifest)
        return self.request("PATCH", path, manifest, headers=headers, fieldManager=manager, force="true")

    def get(self, manifest):
        """None if it does not exist."""
        return self._unless_absent("GET", manifest)

    def list(self, like, **query):
        """All of the manifest's kind in its namespace, or in all namespaces if it has none."""
        return self.request("GET", self.collection_path(like), **query)["items"]

    def patch(self, manifest, change, subresource=None):
        """A dict is a merge patch, and a list a JSON patch."""
        style = "json" if isinstance(change, list) else "merge"
        path = self.path(manifest) + (f"/{subresource}" if subresource else "")
        return self.request(
            "PATCH", path, change, headers={"Content-Type": f"application/{style}-patch+json"}
        )

    def delete(self, *manifests):
        """Ask for deletion, with children. What is gone already is no error."""
        for manifest in manifests:
            self._unless_absent("DELETE", manifest, propagationPolicy="Background")

    def wait_for(self, manifest):
        __tracebackhide__ = True
        return eventually(lambda: self.get(manifest), f"{self.path(manifest)} on {self.name}")

    def wait_gone(self, manifest):
        __tracebackhide__ = True
        becomes(lambda: self.get(manifest), None)

    def kubectl(self, *arguments, stdin=None):
        command = [self._kubectl, "--kubeconfig", self.kubeconfig, *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120, check=False)

    def writes(self) -> Counter:
        """Write requests since the API server started, by resource. Subtract two to see what happened."""
        counts = Counter()
        metrics = self.request("GET", "/metrics")
        for text, count in re.findall(r"^apiserver_request_total{(.*)} (.*)$", metrics, re.MULTILINE):
            labels = dict(re.findall(r'(\w+)="(.*?)"', text))
            resource = labels["resource"]
            stores_nothing = labels["dry_run"] or resource.endswith("reviews")
            if labels["verb"] in WRITE_VERBS and resource != "leases" and not stores_nothing:
                counts[f"{resource}/{labels['subresource']}".rstrip("/")] += int(float(count))
        return counts

    def path(self, manifest):
        return f"{self.collection_path(manifest)}/{quote(manifest['metadata']['name'], safe='')}"

    def collection_path(self, manifest):
        version, namespace = manifest["apiVersion"], manifest.get("metadata", {}).get("namespace")
        prefix = _prefix(version)
        key = prefix, manifest["kind"]
        if key not in self._resources:  # Waiting covers a CRD that was only just created.
            self._resources[key] = eventually(lambda: self._discover(*key), f"{self.name} to serve {key}")
        resource = self._resources[key]
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        return f"{prefix}{scope}/{resource['name']}"

    def serves(self, version, kind):
        return bool(self._discover(_prefix(version), kind))

    def _discover(self, prefix, kind):
        try:
            served = self.request("GET", prefix)["resources"]
        except Refused:
            return None
        return {each["kind"]: each for each in served if "/" not in each["name"]}.get(kind)

    def _unless_absent(self, method, manifest, **query):
        try:
            return self.request(method, self.path(manifest), **query)
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None


def _prefix(version):
    return f"/apis/{version}" if "/" in version else f"/api/{version}"


def _tls(cluster, user):
    context = ssl.create_default_context(cadata=b64decode(cluster["certificate-authority-data"]).decode())
    with tempfile.TemporaryDirectory() as folder:
        certificate, key = Path(folder, "crt"), Path(folder, "key")
        certificate.write_bytes(b64decode(user["client-certificate-data"]))
        key.write_bytes(b64decode(user["client-key-data"]))
        context.load_cert_chain(certificate, key)
    return context
