"""What can stand in front of a member's API server, on loopback."""

import ssl
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import urllib3
import yaml

from navarch.sandbox.pki import Authority
from tests.support.dashboards import Background
from tests.support.proxies import forward_proxy


def kubeconfig_with(server, path, /, *, user=None, **cluster):
    """The server's kubeconfig, with other fields for its cluster, or another user."""
    config = yaml.safe_load(server.kubeconfig.read_text())
    config["clusters"][0]["cluster"] |= {name.replace("_", "-"): value for name, value in cluster.items()}
    config["users"][0]["user"] = user or config["users"][0]["user"]
    path.write_text(yaml.safe_dump(config))
    return path


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, code, body=b"", media="text/plain"):
        self.send_response(code)
        self.send_header("Content-Type", media)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def _serving(handler, tls):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def bastion(member, host, admits=lambda: True):
    """The URL of an HTTP proxy that wants a password, and alone knows the member as `host`."""

    def route(target):
        return urlsplit(member.url).port if target == f"{host}:443" and admits() else None

    with Background() as background:
        proxy = background.enter(forward_proxy("http", ("ann", "open@sesame"), route=route))
        yield f"http://ann:open%40sesame@127.0.0.1:{proxy.port}"


@contextmanager
def authenticating_proxy(member, folder):
    """A kubeconfig for a proxy like Rancher's, and the paths that it is asked for.

    It has its own CA and a path for the cluster, and takes no token but its own.
    """
    authority, prefix, paths = Authority(folder / "proxy"), "/k8s/clusters/c-1", []
    pair, tls = authority.issue_server(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pair.certificate, pair.key)
    pki = member.kubeconfig.parent / "pki" / member.name
    files = {"ca_certs": pki / "ca.crt", "cert_file": pki / "admin.crt", "key_file": pki / "admin.key"}
    upstream = urllib3.PoolManager(maxsize=32, **{name: str(path) for name, path in files.items()})

    class Handler(_Handler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            if self.headers["Authorization"] != "Bearer proxy-token":
                return self.answer(401, b'{"message": "must authenticate"}', "application/json")
            paths.append(path := self.path.removeprefix(prefix))
            headers = {
                name: self.headers[name] for name in ("Accept", "Content-Type") if name in self.headers
            }
            reply = upstream.request(self.command, member.url + path, body=body or None, headers=headers)
            return self.answer(reply.status, reply.data, reply.headers["Content-Type"])

        do_POST = do_PUT = do_PATCH = do_DELETE = do_GET  # noqa: N815

    with _serving(Handler, tls) as address:
        ca = b64encode(authority.pair.certificate.read_bytes()).decode()
        cluster = {"server": f"https://{address}{prefix}", "certificate_authority_data": ca}
        yield kubeconfig_with(member, folder / "proxied", user={"token": "proxy-token"}, **cluster), paths
