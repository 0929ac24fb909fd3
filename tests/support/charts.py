"""Real Helm, and the project's charts."""

import asyncio
import json
import subprocess
from base64 import b64decode
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from navarch.sandbox.binaries import install_packages
from tests.support.gateway import temporarily
from tests.support.manifests import labelled, namespace_named, resource, unique
from tests.support.server import Server

CHECKOUT = Path(__file__).parents[2]
HUB_CHART, AGENT_CHART = CHECKOUT / "charts/navarch-hub", CHECKOUT / "charts/navarch-agent"
IMAGE = "--set=image.repository=navarch"


class HelmError(Exception):
    pass


@cache
def helm_program():
    return asyncio.run(install_packages(["kubernetes-helm==4.2.0"])) / "helm"


def helm(home, *arguments, values=None):
    """What it prints. It sees no kubeconfig but one in the arguments."""
    result = subprocess.run(
        [helm_program(), *arguments, *(["--values=-"] if values else [])],
        input=json.dumps(values),
        env={"HOME": str(home)},
        cwd=CHECKOUT,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    if result.returncode:
        raise HelmError(result.stdout + result.stderr)
    return result.stdout


@dataclass
class Site:
    """A namespace on a host cluster."""

    host: Server
    namespace: str
    folder: Path

    def helm(self, *arguments, values=None):
        where = "--kubeconfig", self.host.kubeconfig, "--namespace", self.namespace
        return helm(self.folder, *arguments, *where, values=values)

    def deploy(self, release, chart, **values):
        """Install or upgrade. Server-side apply refuses unknown fields, so Helm need not check."""
        self.helm("upgrade", "-i", "--disable-openapi-validation", release, chart, IMAGE, values=values)

    def named(self, kind, name, api_version="v1"):
        return resource(api_version, kind, name, self.namespace)

    def secret(self, name):
        data = self.host.get(self.named("Secret", name)).get("data", {})
        return {key: b64decode(value) for key, value in data.items()}

    def workloads(self):
        likes = (self.named(kind, "any", "apps/v1") for kind in ("Deployment", "StatefulSet"))
        return {each["metadata"]["name"]: each for like in likes for each in self.host.list(like)}


@contextmanager
def restricted_site(host, folder):
    name = unique("charts")
    namespace = labelled(namespace_named(name), {"pod-security.kubernetes.io/enforce": "restricted"})
    site = Site(host, name, folder)
    with temporarily(host, namespace):
        try:
            yield site
        finally:
            if releases := site.helm("list", "--short").split():
                site.helm("uninstall", *releases)
