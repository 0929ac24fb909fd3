"""containerd in the machine, and a cached disk on which it already has the images.

Under emulation, containerd takes in about 3 MB a second, so it is given a layer only once.
"""

import json
import tempfile
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from filelock import FileLock

from tests.node.images import FILES, run
from tests.node.machine import HOST_ADDRESS, booted

POD_RANGE = "10.244.0.0/24"
_CTR = "ctr --namespace k8s.io"


def start_containerd(machine, pod_range=POD_RANGE):
    machine.write("/etc/containerd/config.toml", (FILES / "containerd.toml").read_text())
    network = (FILES / "pods.conflist").read_text().replace(POD_RANGE, pod_range)
    machine.write("/etc/cni/net.d/pods.conflist", network)
    machine.run("modprobe --all overlay br_netfilter; echo 1 > /proc/sys/net/ipv4/ip_forward")
    machine.start("containerd", "containerd")
    machine.run("until ctr version; do sleep 1; done")


def write_disk(images, names, disk):
    """Write a disk that has these images, by way of a cached one that has all that were ever asked for."""
    cached, record = images.folder / "loaded.qcow2", images.folder / "loaded.json"
    with FileLock(f"{images.folder}.lock"):
        loaded = json.loads(record.read_text()) if cached.exists() else {}
        if cached.exists():
            run("cp", "--reflink=auto", cached, disk)
        else:
            run("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", images.folder / "disk", disk)
        wanted = {name: images.id(name) for name in names}
        if missing := [name for name in names if loaded.get(name) != wanted[name]]:
            _load(images, missing, disk)
            run("cp", "--reflink=auto", disk, cached.with_suffix(".draft"))
            record.write_text("{}")  # Neither disk may be taken for the other, if we are killed here.
            cached.with_suffix(".draft").replace(cached)
            record.write_text(json.dumps(loaded | wanted))


def _load(images, names, disk):
    with (
        tempfile.TemporaryDirectory() as scratch,
        registry(Path(scratch, "blobs")) as port,
        booted(images, disk, disk.parent / "loading", host_ports=[port]) as machine,
    ):
        start_containerd(machine)
        for name in names:
            pull(machine, port, name, images.export(name, Path(scratch, "blobs")))
        # Make the file system read-only, so that it is whole when the power goes.
        machine.run(
            "sync; echo u > /proc/sysrq-trigger; until grep -q ' / ext4 ro' /proc/mounts; do sleep 1; done"
        )


def pull(machine, port, name, digest):
    source = f"{HOST_ADDRESS}:{port}/image@{digest}"
    machine.run(f"{_CTR} images pull --plain-http {source} > /dev/null")
    machine.run(f"{_CTR} images tag --force {source} {name}; {_CTR} images remove {source}")


@contextmanager
def registry(folder):
    """The port of as much of a registry as a pull by digest needs."""

    class Blobs(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return str(folder / Path(path.rpartition(":")[2]).name)

        def guess_type(self, _):
            is_manifest = "/manifests/" in self.path
            return "application/vnd.oci.image.manifest.v1+json" if is_manifest else "application/octet-stream"

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Blobs) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
