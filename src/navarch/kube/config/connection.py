"""The address of an API server, and the credentials for it."""

import socket
import ssl
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from navarch.errors import NavarchError


@dataclass(frozen=True, kw_only=True)
class Connection:
    """What a client needs to connect to one API server. Certificates and keys are PEM."""

    server: str
    ca: bytes = field(default=b"", repr=False)
    certificate: bytes = field(default=b"", repr=False)
    key: bytes = field(default=b"", repr=False)
    token: str = field(default="", repr=False)
    insecure: bool = False
    server_name: str = ""
    proxy: str = field(default="", repr=False)
    proxy_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    namespace: str = "default"
    renew: Callable[[], Awaitable["Connection"]] | None = field(default=None, repr=False, compare=False)
    """Reads the credentials again from wherever they came."""
    dial: Callable[[], Awaitable[socket.socket]] | None = field(default=None, repr=False, compare=False)
    """Opens a stream to the server through a tunnel. It carries plain HTTP, and `server` is only a name."""

    def tls(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cadata=self.ca.decode() or None)
        except (ssl.SSLError, ValueError, TypeError):
            raise NavarchError(f"the CA for {self.server} is not a PEM certificate") from None
        # Python 3.13 wants extensions that the certificates of many working clusters lack.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if not self.certificate:
            return context
        # OpenSSL reads keys from files only. This one is private, and gone in a moment.
        with tempfile.NamedTemporaryFile() as pem:
            pem.write(self.certificate + b"\n" + self.key)
            pem.flush()
            try:
                context.load_cert_chain(pem.name, password="")
            except ssl.SSLError:
                raise NavarchError(
                    f"the client certificate and key for {self.server} are not a matching PEM pair"
                ) from None
        return context
