"""An interpreter webhook on loopback, over real TLS. By default it answers as the example's does."""

import json
import runpy
import ssl
import threading
from base64 import b64encode
from contextlib import contextmanager, suppress
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from navarch.objects.clock import utc_now
from navarch.sandbox.pki import ensure_key
from tests.support.manifests import resource

EXAMPLE = Path(__file__).parents[2] / "examples" / "webhook"
example_answer = runpy.run_path(str(EXAMPLE / "server.py"))["answer"]
KIND = "config.karmada.io/v1alpha1", "ResourceInterpreterWebhookConfiguration"


class RawReply(NamedTuple):
    status: int = 200
    body: bytes = b""
    location: str = ""


def rule(groups="*", kinds="*", operations="*", versions="*"):
    lists = {"apiGroups": groups, "kinds": kinds, "operations": operations, "apiVersions": versions}
    return {field: values.split(",") for field, values in lists.items()}


def webhook(client_config, *rules, name="hook.example.com", **fields):
    versions = {"interpreterContextVersions": ["v1alpha1"]}
    return {"name": name, "clientConfig": client_config, "rules": list(rules), **versions, **fields}


def configuration(name, *webhooks):
    return resource(*KIND, name, webhooks=list(webhooks))


def farm(namespace, name="farm", *, group="example.com", workers=6):
    container = {"name": "render", "image": "render:1", "envFrom": [{"configMapRef": {"name": "scenes"}}]}
    spec = {"workers": workers, "worker": {"spec": {"containers": [container]}}}
    return resource(f"{group}/v1", "RenderFarm", name, namespace, spec=spec)


def self_signed(folder, *hosts):
    """The paths of a certificate for these names, and of its key."""
    folder.mkdir(exist_ok=True)
    key, subject = ensure_key(folder / "tls.key"), x509.Name.from_rfc4514_string("CN=webhook")
    times = utc_now() - timedelta(hours=1), utc_now() + timedelta(days=1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number(), *times)
    names = x509.SubjectAlternativeName([x509.DNSName(host) for host in hosts])
    certificate = builder.add_extension(names, critical=False).sign(key, hashes.SHA256())
    (folder / "tls.crt").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    return folder / "tls.crt", folder / "tls.key"


class WebhookServer(ThreadingHTTPServer):
    """`answer` is given each request, and returns the fields of the response or a `RawReply`."""

    request_queue_size = 64

    def __init__(self, folder, hosts):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.certificate, key = self_signed(folder, *hosts)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.certificate, key)
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.answer, self.requests, self.paths = example_answer, [], []
        self.is_answering = threading.Event()
        self.is_answering.set()
        self.ca_bundle = b64encode(self.certificate.read_bytes()).decode()
        self.client_config = {"url": f"https://localhost:{self.server_port}/hook", "caBundle": self.ca_bundle}

    def handle_error(self, *_):
        """A client that distrusts the certificate, or has given up, breaks its connection."""


@contextmanager
def webhook_server(folder, hosts=("localhost",)):
    with WebhookServer(folder, hosts) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.is_answering.set()
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        context = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request := context.pop("request"))
        self.server.paths.append(self.path)
        self.server.is_answering.wait()
        if not isinstance(reply := self.server.answer(request), RawReply):
            response = {"uid": request["uid"], "successful": True} | reply
            reply = RawReply(body=json.dumps(context | {"response": response}).encode())
        with suppress(OSError):
            self.send_response(reply.status)
            self.send_header("Content-Length", str(len(reply.body)))
            if reply.location:
                self.send_header("Location", reply.location)
            self.end_headers()
            self.wfile.write(reply.body)

    def log_message(self, *_):
        pass


_URL = {"url": "https://hook.example.com/path"}
_SERVICE = {"namespace": "system", "name": "hook"}


def _one(client_config=_URL, *rules, **fields):
    return configuration("c", webhook(client_config, *rules, **fields))


ACCEPTED = {
    "a URL": _one(_URL | {"caBundle": "UEVN"}, rule("", "Secret,Pod", "Retain", "v1"), timeoutSeconds=30),
    "a Service": _one({"service": _SERVICE | {"path": "/a/b", "port": 8443}}, rule()),
    "more versions": _one(interpreterContextVersions=["v2", "v1alpha1"]),
}
REFUSED = {
    "no webhooks": (resource(*KIND, "c"), "webhooks"),
    "a name of one segment": (_one(name="hook"), "webhooks[0].name"),
    "a name twice": (configuration("c", webhook(_URL), webhook(_URL)), "a name is used twice"),
    "no address": (_one({}), "exactly one of url and service"),
    "two addresses": (_one(_URL | {"service": _SERVICE}), "exactly one of url and service"),
    "plain HTTP": (_one({"url": "http://hook.example.com"}), "clientConfig.url"),
    "no host": (_one({"url": "https:///path"}), "clientConfig.url"),
    "a user": (_one({"url": "https://me@hook.example.com"}), "must not have a user"),
    "a query": (_one({"url": "https://hook.example.com/?a=b"}), "must not have a query"),
    "a fragment": (_one({"url": "https://hook.example.com/#a"}), "must not have a query or a fragment"),
    "a caBundle that is not base64": (_one(_URL | {"caBundle": "?"}), "caBundle"),
    "a Service without a name": (_one({"service": {"namespace": "system"}}), "name"),
    "port 0": (_one({"service": _SERVICE | {"port": 0}}), "port"),
    "a relative path": (_one({"service": _SERVICE | {"path": "hook"}}), "service.path"),
    "an unknown operation": (_one(_URL, rule(operations="Prune")), "operations"),
    **{f"no {field}": (_one(_URL, rule() | {field: []}), field) for field in rule()},
    **{f"more than * in {field}": (_one(_URL, rule() | {field: ["*", "Retain"]}), field) for field in rule()},
    "an empty kind": (_one(_URL, rule(kinds="")), "kinds"),
    "a version with its group": (_one(_URL, rule(versions="apps/v1")), "apiVersions"),
    "charts": (_one(_URL, rule("apps.clusternet.io", "HelmChart")), "no webhook is asked about the kind"),
    "a timeout of 0": (_one(timeoutSeconds=0), "timeoutSeconds"),
    "a timeout of 31": (_one(timeoutSeconds=31), "timeoutSeconds"),
    "no known version": (_one(interpreterContextVersions=["v2"]), "must include v1alpha1"),
    "a version twice": (_one(interpreterContextVersions=["v1alpha1"] * 2), "listed twice"),
    "a bad version": (_one(interpreterContextVersions=["v1alpha1", "1x"]), "interpreterContextVersions"),
}
