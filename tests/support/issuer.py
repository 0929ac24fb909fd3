"""An OpenID Connect provider on loopback, with just enough for an API server to verify its tokens."""

import json
import ssl
import threading
import time
from base64 import urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from navarch.sandbox.pki import Authority


class Issuer(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Pages)
        authority, tls = Authority(folder), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        pair = authority.issue_server()
        tls.load_cert_chain(pair.certificate, pair.key)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url, self.ca = f"https://127.0.0.1:{self.server_port}", authority.pair.certificate.read_text()
        self._key = rsa.generate_private_key(65537, 2048)
        modulus = _encode(self._key.public_key().public_numbers().n.to_bytes(256))
        self.pages = {
            "/.well-known/openid-configuration": {"issuer": self.url, "jwks_uri": f"{self.url}/keys"},
            "/keys": {"keys": [{"kty": "RSA", "n": modulus, "e": "AQAB"}]},
        }
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def token(self, **claims):
        parts = {"alg": "RS256"}, {"iss": self.url, "exp": int(time.time()) + 600, **claims}
        signed = ".".join(_encode(json.dumps(part).encode()) for part in parts)
        return f"{signed}.{_encode(self._key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"


class _Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.pages[self.path]).encode())


def _encode(data):
    return urlsafe_b64encode(data).decode().rstrip("=")
