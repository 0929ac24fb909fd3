"""Running agents by hand, and a wire between an agent and its hub that a test can cut."""

import select
import shlex
import socket
import socketserver
import subprocess
import sys
import threading
from base64 import b64decode
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import msgspec

from tests.support.manifests import resource
from tests.support.waits import eventually

SECRETS = resource("v1", "Secret", "any", "navarch-system")


def join_command(fleet, *options):
    """The arguments that `navarch token create` prints."""
    result = fleet.navarch("token", "create", *options)
    assert result.returncode == 0, result.stderr
    return shlex.split(result.stdout)[1:]


def stored(member, part):
    """The agent's Secrets with this in their name."""
    return [each for each in member.list(SECRETS) if f"-{part}" in each["metadata"]["name"]]


def agent_credentials(member):
    [secret] = stored(member, "credentials")
    return msgspec.json.decode(b64decode(secret["data"]["passport"]))


class Agent:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def log(self):
        return self._log.read_text()

    def says(self, words):
        def said():
            ended = self.process.poll() is not None
            assert words in self.log or not ended, self.log
            return words in self.log

        eventually(said, f"the agent to say {words!r}")

    def error(self):
        """The one line with which it gives up."""
        assert self.process.wait(120) == 1, self.log
        assert "Traceback" not in self.log
        return self.log.splitlines()[-1]


@contextmanager
def agent(log, member, *arguments, **options):
    command = [sys.executable, "-m", "navarch", *arguments, "--cluster-kubeconfig", member.kubeconfig]
    with log.open("w") as output, subprocess.Popen(command, stderr=output, **options) as process:
        try:
            yield Agent(process, log)
        finally:
            process.terminate()


class Wire(socketserver.ThreadingTCPServer):
    """Passes connections on to a server of the test's own, and counts their bytes."""

    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"https://127.0.0.1:{self.server_address[1]}"
        self.carried = 0
        self.state = "whole"
        """Or `cut`, which closes connections, or `silent`, which keeps them open and passes nothing."""
        self._port = urlsplit(url).port
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.state = "cut"
        self.shutdown()
        self.server_close()

    @contextmanager
    def being(self, state):
        self.state = state
        try:
            yield
        finally:
            self.state = "whole"

    def finish_request(self, near, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as far:
            while self.state != "cut":
                for source in select.select([near, far] if self.state == "whole" else [], [], [], 0.02)[0]:
                    if self.state != "whole":
                        break
                    if not (data := source.recv(2**16)):
                        return
                    self.carried += len(data)
                    (far if source is near else near).sendall(data)
