"""Real Helm, and the project's charts."""

import asyncio
import json
import subprocess
from base64 import b64decode, b64encode
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from navarch.objects.clock import format_time, utc_now
from navarch.sandbox.binaries import install_packages
from tests.support.gateway import temporarily
from tests.support.manifests import labelled, namespace_named, resource, unique
from tests.support.released import RELEASED
from tests.support.server import Server

CHECKOUT = Path(__file__).parents[2]
HUB_CHART, AGENT_CHART = CHECKOUT / "charts/navarch-hub", CHECKOUT / "charts/navarch-agent"
IMAGE = "--set=image.repository=navarch"
CAS = "ca", "etcd-ca", "front-proxy-ca"
LEAVES = "apiserver", "admin", "hub", "controller-manager", "front-proxy-client", "etcd-client", "etcd"
LEAF_FILES = {f"{name}.{suffix}" for name in LEAVES for suffix in ("crt", "key")}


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

    def templates(self):
        return {name: workload["spec"]["template"] for name, workload in self.workloads().items()}

    def age_certificates(self, release, *names, left, lifetime=timedelta(days=365), manager="helm"):
        """Put back the dates of certificates in the chart's Secret, as if time had passed."""
        files = self.secret(f"{release}-roots") | self.secret(f"{release}-certificates")
        stored = self.host.get(self.named("Secret", f"{release}-certificates"))
        for name in names:
            aged = redated(files, name, utc_now() + left - lifetime, utc_now() + left)
            stored["data"][f"{name}.crt"] = b64encode(aged).decode()
        if "apiserver" in names:
            stored["metadata"]["annotations"]["navarch.io/expires"] = format_time(utc_now() + left)
        del stored["metadata"]["managedFields"]
        self.host.apply(stored, manager=manager)


def redated(files, name, start, end):
    """The certificate NAME.crt with other dates, signed by the CA among the files that issued it."""
    old = x509.load_pem_x509_certificate(files[f"{name}.crt"])
    ca = old.issuer.rfc4514_string().removeprefix("CN=navarch-")
    builder = x509.CertificateBuilder(
        old.issuer,
        old.subject,
        old.public_key(),
        x509.random_serial_number(),
        start,
        end,
        list(old.extensions),
    )
    key = serialization.load_pem_private_key(files[f"{ca}.key"], None)
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def replaced(before, after):
    return {name for name in after if after[name] != before.get(name)}


def released_hub_chart(folder):
    """The hub's chart as it was released, from the repository's history."""
    command = "git", "archive", RELEASED, "charts/navarch-hub"
    archive = subprocess.run(command, cwd=CHECKOUT, capture_output=True, check=True).stdout
    subprocess.run(("tar", "-x", "-C", folder), input=archive, check=True)
    return folder / "charts/navarch-hub"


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
