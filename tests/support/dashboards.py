"""Running the dashboard for tests: as a command, over generated data, and behind a link that can be cut."""

import asyncio
import subprocess
import sys
import threading
from contextlib import AsyncExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import yaml

from navarch.api.kinds.bindings import Binding
from navarch.api.model import load
from tests.support.manifests import resource, unique


@contextmanager
def dashboard(kubeconfig, *options):
    """The link that `navarch ui` prints."""
    command = [sys.executable, "-m", "navarch", "ui", "--kubeconfig", kubeconfig, *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            link = process.stdout.readline().strip()
            assert link, "navarch ui printed no link"
            yield link
        finally:
            process.terminate()
    assert process.returncode == 0


def kubeconfig_like(hub, folder, *, server=None, user=None):
    config = yaml.safe_load(hub.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] = server or hub.url
    config["users"][0]["user"] = user or config["users"][0]["user"]
    path = folder / unique("kubeconfig")
    path.write_text(yaml.safe_dump(config))
    return path


def tenant_kubeconfig(hub, namespace, folder):
    """For a user who may read the bindings of one namespace, and nothing else."""
    account = hub.create(resource("v1", "ServiceAccount", "tenant", namespace))
    for command in (
        "create role tenant --verb=get,list,watch --resource=resourcebindings.work.karmada.io",
        f"create rolebinding tenant --role=tenant --serviceaccount={namespace}:tenant",
    ):
        hub.kubectl("-n", namespace, *command.split()).check_returncode()
    token = hub.request("POST", f"{hub.path(account)}/token", {"spec": {}})["status"]["token"]
    return kubeconfig_like(hub, folder, user={"token": token})


def binding(name, copies, *, namespace="shop", spec=None, **status):
    """Of a Deployment with two replicas a cluster. `copies` holds how each differs from a healthy one."""
    healthy = {"applied": True, "health": "Healthy", "status": {"replicas": 2, "readyReplicas": 2}}
    reports = [{"clusterName": cluster, **healthy, **copy} for cluster, copy in copies.items()]
    stored = {
        "metadata": {"name": f"{name}-deployment", "namespace": namespace},
        "spec": {
            "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": namespace, "name": name},
            "clusters": [{"name": cluster, "replicas": 2} for cluster in copies],
            "replicas": 2,
            **(spec or {}),
        },
        "status": {"aggregatedStatus": reports, **status},
    }
    return load(Binding, stored)


class Background:
    """An event loop in a thread, for servers that a blocking test talks to."""

    def __enter__(self):
        self._loop, self._stack = asyncio.new_event_loop(), AsyncExitStack()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.run(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def enter(self, context):
        return self.run(self._stack.enter_async_context(context))

    def call(self, function, *arguments):
        self._loop.call_soon_threadsafe(function, *arguments)


class Relay:
    """A way to one of the test's own servers, at another port. `url` is the target's, by that way."""

    def __init__(self, target):
        self._target, self._carrying, self._is_cut = urlsplit(target), set(), False

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._carry, "127.0.0.1", 0)
        port = self._server.sockets[0].getsockname()[1]
        self.url = self._target._replace(netloc=f"127.0.0.1:{port}").geturl()
        return self

    async def __aexit__(self, *_):
        self._server.close()
        await self.cut()

    async def cut(self):
        self._is_cut = True
        for task in self._carrying:
            task.cancel()
        await asyncio.gather(*self._carrying)

    async def mend(self):
        self._is_cut = False

    async def _carry(self, near_reader, near_writer):
        self._carrying.add(asyncio.current_task())
        with suppress(OSError, asyncio.CancelledError):
            if not self._is_cut:
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target.port)
                await asyncio.gather(_pour(near_reader, far_writer), _pour(far_reader, near_writer))
        near_writer.close()


async def _pour(reader, writer):
    try:
        while data := await reader.read(65536):
            writer.write(data)
    finally:
        writer.close()
