"""Runs installed workloads as processes, in place of a kubelet, a Service proxy and DNS.

A process gets its container's command, arguments, variables and mounted files, and nothing else. Only paths,
hosts and ports are rewritten, to a folder and to loopback. A Service leads to its workload's last replica.
"""

import random
import re
import socket
import ssl
import subprocess
import sys
from base64 import b64decode
from collections import defaultdict
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

import yaml

from navarch.objects.clock import format_time, utc_now
from tests.support.fleets import binaries
from tests.support.manifests import unique
from tests.support.waits import eventually

_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_UNVERIFIED = ssl._create_unverified_context()
_NAVARCH = """
from navarch.cli.main import main
from navarch.kube.config import kubeconfig
kubeconfig.SERVICE_ACCOUNT = kubeconfig.SERVICE_ACCOUNT.relative_to("/")
main()
"""


class Pods(ExitStack):
    """A pod is named WORKLOAD-INDEX, and keeps its ports and its claimed volume when it is replaced."""

    def __init__(self, site):
        super().__init__()
        self.site = site
        self.dialled = set()
        """The Services' DNS names that were rewritten."""
        self._ports = defaultdict(self._reserve_port)
        self._running = {}

    def __getitem__(self, name):
        return self._running[name]

    def start(self, *names):
        """From what is installed now, in place of any that run. Returns when their probes succeed."""
        workloads = self.site.workloads()
        for name in names:
            if name in self._running:
                self._running[name].kill()
            self._running[name] = pod = Pod(self, name, workloads[name.rpartition("-")[0]]["spec"])
            self.callback(pod.kill)
        for name in names:
            self._running[name].wait_ready()

    def run_job(self, cron_job, *more_arguments):
        """Run a CronJob once and record how its Job ended, as their controllers would. Returns the pod."""
        host = self.site.host
        template = host.get(self.site.named("CronJob", cron_job, "batch/v1"))["spec"]["jobTemplate"]
        job = self.site.named("Job", unique(cron_job), "batch/v1")
        host.create(job | {"metadata": template["metadata"] | job["metadata"], "spec": template["spec"]})
        return self.finish_job(job, *more_arguments)

    def finish_job(self, job, *more_arguments):
        """Run the pod of a Job that exists, and record how it ended."""
        spec, started = self.site.host.get(job)["spec"], format_time(utc_now())
        spec["template"]["spec"]["containers"][0]["args"] += more_arguments
        pod = Pod(self, job["metadata"]["name"], spec)
        self.callback(pod.kill)
        failed, ended = pod.process.wait(120), format_time(utc_now())
        outcomes = ("FailureTarget", "Failed") if failed else ("SuccessCriteriaMet", "Complete")
        conditions = [{"type": name, "status": "True", "lastTransitionTime": ended} for name in outcomes]
        status = {"startTime": started, "completionTime": None if failed else ended, "conditions": conditions}
        self.site.host.patch(job, {"status": status}, "status")
        return pod

    def claim(self, name):
        """The folder that stands for a PersistentVolumeClaim."""
        assert self.site.host.get(self.site.named("PersistentVolumeClaim", name))
        (folder := self.site.folder / "claims" / name).mkdir(parents=True, exist_ok=True)
        return folder

    def port(self, pod, container_port):
        return self._ports[pod, int(container_port)]

    def behind(self, service, port, pod=None):
        """The loopback port that stands for this port of a Service."""
        spec = self.site.host.get(self.site.named("Service", service))["spec"]
        [(name, workload)] = (
            (name, each["spec"])
            for name, each in self.site.workloads().items()
            if spec["selector"].items() <= each["spec"]["template"]["metadata"]["labels"].items()
        )
        [target] = (each["targetPort"] for each in spec["ports"] if each["port"] == int(port))
        return self.port(pod or f"{name}-{workload['replicas'] - 1}", _ports(workload)[target])

    def resolve(self, text):
        def loopback(found):
            self.dialled.add(found["host"])
            # An ExternalName Service cannot hold an address.
            host = "127.0.0.1" if found["pod"] else "localhost"
            return f"{host}:{self.behind(found['service'], found['port'], found['pod'])}"

        host = rf"(?:(?P<pod>[-\w]+)\.)?(?P<service>[-\w]+)\.{self.site.namespace}\.svc"
        text = re.sub(rf"(?P<host>{host}):(?P<port>\d+)", loopback, text)
        assert not re.search(r"\.svc:", text), f"{text} would leave this machine"
        return text

    def _reserve_port(self):
        """From below the ephemeral range, where no outgoing connection takes it while its pod is down."""
        while True:
            port = random.randrange(10_000, 20_000)
            with suppress(OSError), socket.create_server(("127.0.0.1", port)):
                if port not in self._ports.values():
                    return port


class Pod:
    def __init__(self, pods, name, workload):
        self._pods, self._name, self._site = pods, name, pods.site
        self._spec, self._ports = workload["template"]["spec"], _ports(workload)
        [self._container] = self._spec["containers"]
        self.root = self._site.folder / name
        self._log = self._site.folder / f"{name}.log"
        self.mount_volumes()
        environment = self._environment()
        [program], arguments = self._container["command"], self._container["args"]
        arguments = [expanded(each, environment) for each in arguments]
        command = [sys.executable, "-c", _NAVARCH] if program == "navarch" else [binaries() / program]
        command += [self._localise(each) for each in arguments]
        command += ["--bind-address=127.0.0.1"] if program.startswith("kube-") else []
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, env=environment, cwd=self.root, stdout=log, stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def fetch(self, port, path, scheme="HTTP"):
        """As a kubelet asks: with no credentials, and verifying nothing. None unless it succeeds."""
        url = f"{scheme.lower()}://127.0.0.1:{self._pods.port(self._name, self._ports[port])}{path}"
        opener = build_opener(ProxyHandler({}), HTTPSHandler(context=_UNVERIFIED))
        with suppress(OSError), opener.open(url, timeout=10) as reply:
            return reply.read().decode()
        return None

    def wait_ready(self):
        def passes(probe):
            assert self.process.poll() is None, self.log[-4000:]
            return self.fetch(**self._container[probe]["httpGet"])

        startup = self._container["startupProbe"]
        allowed = startup["periodSeconds"] * startup["failureThreshold"]
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            eventually(partial(passes, probe), f"the {probe} of {self._name}", seconds=allowed)

    def _environment(self):
        fields = {"status.podIP": "127.0.0.1", "metadata.name": self._name}
        environment = {"HOME": str(self.root), "TMPDIR": str(self.root / "tmp")}
        for each in self._container["env"]:
            environment[each["name"]] = (
                each.get("value") or fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
            )
        if self._spec.get("automountServiceAccountToken", True):
            self._mount_account()
            port = str(urlsplit(self._site.host.url).port)
            environment |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": port}
        return environment

    def _localise(self, text):
        mounts = "|".join(mount["mountPath"] for mount in self._container["volumeMounts"])
        text = re.sub(rf"(?<=[= ])(?=({mounts})/)", str(self.root), text)
        listener = r"(0\.0\.0\.0:|\[127\.0\.0\.1\]:|--secure-port=)(\d+)"
        text = re.sub(listener, lambda found: f"{found[1]}{self._pods.port(self._name, found[2])}", text)
        return self._pods.resolve(text.replace("0.0.0.0:", "127.0.0.1:"))

    def mount_volumes(self):
        """Also for a pod that runs, as a kubelet updates its files when a Secret changes."""
        volumes = {each["name"]: each for each in self._spec["volumes"]}
        for mount in self._container["volumeMounts"]:
            volume = volumes.get(mount["name"], {})
            if claim := volume.get("persistentVolumeClaim"):
                self.root.mkdir(exist_ok=True)
                (self.root / mount["mountPath"].lstrip("/")).symlink_to(self._pods.claim(claim["claimName"]))
            else:
                self._write(mount["mountPath"], dict(self._files(volume)))

    def _files(self, volume):
        if source := volume.get("configMap"):
            data = self._site.host.get(self._site.named("ConfigMap", source["name"]))["data"]
            yield from ((key, self._localise(text).encode()) for key, text in data.items())
        for projection in volume.get("projected", {}).get("sources", ()):
            if source := projection.get("configMap"):
                texts = self._site.host.get(self._site.named("ConfigMap", source["name"]))["data"]
                data = {key: text.encode() for key, text in texts.items()}
            else:
                source = projection["secret"]
                data = self._site.secret(source["name"])
            paths = {item["key"]: item["path"] for item in source.get("items", ())} or {
                key: key for key in data
            }
            required = not source.get("optional")
            yield from ((path, data[key]) for key, path in paths.items() if required or key in data)

    def _mount_account(self):
        host = self._site.host
        account = host.path(self._site.named("ServiceAccount", self._spec["serviceAccountName"]))
        token = host.request("POST", f"{account}/token", {"spec": {}})["status"]["token"]
        ca = yaml.safe_load(host.kubeconfig.read_text())["clusters"][0]["cluster"][
            "certificate-authority-data"
        ]
        files = {"token": token.encode(), "ca.crt": b64decode(ca), "namespace": self._site.namespace.encode()}
        self._write(_ACCOUNT, files)

    def _write(self, path, files):
        folder = self.root / path.lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        for stale in filter(Path.is_file, folder.iterdir()):
            if stale.name not in files:
                stale.unlink()
        for name, content in files.items():
            (new := folder / f".{name}").write_bytes(content)
            new.replace(folder / name)


def expanded(argument, environment):
    """As a kubelet does it, but an unknown variable is an error."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: environment[found[1]] if found[1] else "$", argument)


def _ports(workload):
    [container] = workload["template"]["spec"]["containers"]
    return {each["name"]: each["containerPort"] for each in container.get("ports", ())}
