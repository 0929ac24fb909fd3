"""The renewal job: renews the chart's certificates, restarts the pods, and reports to the hub.

Each step compares what is there with what should be, so the next run finishes one that was killed.
"""

import asyncio
import time
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import structlog
import yaml

from navarch.chart.certificates import CAS, ISSUERS, PREVIOUS_CA, Files, read_certificate, renewed_files
from navarch.chart.report import ChartReport, Renewal, SnapshotStatus, snapshot_status, write_report
from navarch.errors import NavarchError
from navarch.kube import Client, Connection, KubeError, Resource
from navarch.kube.config.expiry import certificate_expiries
from navarch.kube.resources import DEPLOYMENTS, SECRETS, STATEFUL_SETS
from navarch.objects.clock import format_time, utc_now
from navarch.objects.identity import Obj, annotations_of, managed_fields
from navarch.objects.pointers import dig, pick

RENEWED = "navarch.io/renewed"
"""Annotation on the chart's objects.

When the job last renewed the certificates: on their Secret, and on the pods that have started since.
"""
_EXPIRES = "navarch.io/expires"
"""Annotation on the chart's objects. When the certificates in the Secret expire."""
_JOBS = Resource("batch", "v1", "Job", "jobs")
_CRON_JOBS = Resource("batch", "v1", "CronJob", "cronjobs")
_RETRY_PAUSE_SECONDS = 2.0
_ISSUED_BY_CHART = "navarch.io/request"
"""Annotation on the chart's objects. Marks a certificates Secret that the chart issued."""
_GITOPS_MARKS = {"argocd.argoproj.io/tracking-id", "kustomize.toolkit.fluxcd.io/name"}
_GITOPS_MANAGERS = {"argocd-controller", "kustomize-controller"}
log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class RenewalOptions:
    """The flags of `navarch chart renew`."""

    secret: str
    admin_secret: str
    roots: Path
    lifetime: timedelta
    renew: bool
    renew_cas: bool
    deployments: tuple[str, ...]
    stateful_sets: tuple[str, ...]
    hub: str
    snapshot_jobs: str
    snapshot_max_age_hours: int
    wait_seconds: float


class RenewalJob:
    """One run of the job. `host` is a client of the host cluster, in the release's namespace."""

    def __init__(self, host: Client, options: RenewalOptions) -> None:
        self._host, self._options = host, options
        self._namespace = host.transport.connection.namespace
        try:
            self._roots = {path.name: path.read_bytes() for path in options.roots.iterdir() if path.is_file()}
        except OSError as error:
            raise NavarchError(f"cannot read {error.filename}: {error.strerror}") from None

    async def run(self) -> None:
        options, failure = self._options, ""
        if not (secret := await self._host.get(SECRETS, options.secret, self._namespace)):
            raise NavarchError(f"the Secret {self._namespace}/{options.secret} is missing")
        renewal = Renewal.AUTOMATIC if options.renew else Renewal.DISABLED
        if is_user_supplied(secret):
            renewal = Renewal.USER_SUPPLIED
        if renewal is Renewal.AUTOMATIC:
            try:
                secret = await self._renew(secret)
                await self._restart_pods(annotations_of(secret).get(RENEWED))
                await self._update_admin_kubeconfig(self._files(secret))
            except NavarchError as error:
                log.error("cannot renew the certificates", error=(failure := str(error)))
        else:
            log.info("the certificates are left alone", reason=renewal.value)
        if options.hub:
            await self._report(self._files(secret), renewal, failure)
        if failure:
            raise NavarchError(failure)

    def _files(self, secret: Obj) -> Files:
        """The files that the pods use. The roots are immutable, so renewed CAs are in the other Secret."""
        names = (*ISSUERS, *CAS, PREVIOUS_CA) if self._options.renew_cas else tuple(ISSUERS)
        stored = files_of(secret)
        return self._roots | {file: pem for file, pem in stored.items() if Path(file).stem in names}

    async def _renew(self, secret: Obj) -> Obj:
        options, now = self._options, utc_now()
        changed = renewed_files(self._files(secret), options.lifetime, now, renew_cas=options.renew_cas)
        if not changed:
            log.info("no certificate is due")
            return secret
        annotations = {RENEWED: format_time(now), _EXPIRES: format_time(now + options.lifetime)}
        secret = await update_secret(self._host, secret, changed, annotations)
        log.info("renewed the certificates", expires=annotations[_EXPIRES])
        return secret

    async def _restart_pods(self, renewed: str | None) -> None:
        """Start rolling updates, as `kubectl rollout restart` does. etcd reads its CA only at its start."""
        if not renewed:
            return
        options = self._options
        change = {"spec": {"template": {"metadata": {"annotations": {RENEWED: renewed}}}}}
        for resource, names in ((STATEFUL_SETS, options.stateful_sets), (DEPLOYMENTS, options.deployments)):
            for name in names:
                workload = await self._host.get(resource, name, self._namespace)
                if workload and annotations_of(workload["spec"]["template"]).get(RENEWED) != renewed:
                    await self._host.patch(resource, name, self._namespace, change)
                    log.info("restarting pods", kind=resource.kind, name=name)

    async def _update_admin_kubeconfig(self, files: Files) -> None:
        name = self._options.admin_secret
        if not (secret := await self._host.get(SECRETS, name, self._namespace)):
            return
        try:
            kubeconfig = yaml.safe_load(files_of(secret)["kubeconfig"])
            cluster, user = kubeconfig["clusters"][0]["cluster"], kubeconfig["users"][0]["user"]
            fields = (
                (cluster, "certificate-authority-data", files["ca.crt"]),
                (user, "client-certificate-data", files["admin.crt"]),
                (user, "client-key-data", files["admin.key"]),
            )
            if all(b64decode(section[field]) == pem for section, field, pem in fields):
                return
        except (LookupError, TypeError, ValueError, yaml.YAMLError):
            raise NavarchError(f"the Secret {name} does not hold the chart's kubeconfig") from None
        for section, field, pem in fields:
            section[field] = b64encode(pem).decode()
        await update_secret(self._host, secret, {"kubeconfig": yaml.safe_dump(kubeconfig).encode()}, {})
        log.info("updated the admin's kubeconfig", secret=name)

    async def _report(self, files: Files, renewal: Renewal, failure: str) -> None:
        """Write the report, and wait for a hub that is starting or restarting."""
        deadline = time.monotonic() + self._options.wait_seconds
        connection = Connection(
            server=self._options.hub,
            ca=files.get("ca.crt", b""),
            certificate=files.get("hub.crt", b""),
            key=files.get("hub.key", b""),
        )
        async with Client(connection) as hub:
            while True:
                report = ChartReport(
                    time=utc_now(),
                    renewal=renewal,
                    error=failure,
                    expiries=_expiries(files),
                    ca_issued=read_certificate(files, "ca").not_valid_before_utc,
                    snapshots=await self._snapshots(),
                )
                try:
                    return await write_report(hub, report)
                except KubeError as error:
                    if time.monotonic() >= deadline:
                        raise NavarchError(f"cannot report to the hub: {error}") from None
                await asyncio.sleep(_RETRY_PAUSE_SECONDS)

    async def _snapshots(self) -> SnapshotStatus | None:
        if not (selector := self._options.snapshot_jobs):
            return None
        jobs = await self._host.list(_JOBS, self._namespace, labels=selector)
        cron_jobs = await self._host.list(_CRON_JOBS, self._namespace, labels=selector)
        return snapshot_status(jobs, cron_jobs, self._options.snapshot_max_age_hours)


def _expiries(files: Files) -> dict[str, datetime]:
    """When each file expires: a CA bundle with its last certificate, and a chain with its first."""
    return {
        name: (max if name.endswith("ca") else min)(expiries)
        for file, pem in files.items()
        if (name := file.removesuffix(".crt")) != file and (expiries := certificate_expiries(pem))
    }


def files_of(secret: Obj) -> dict[str, bytes]:
    return {name: b64decode(value) for name, value in (secret.get("data") or {}).items()}


def is_user_supplied(secret: Obj) -> bool:
    """Whether the chart did not issue these certificates, or another tool would undo a renewal."""
    metadata = secret["metadata"]
    marked = {*annotations_of(secret), *metadata.get("labels", {})}
    return bool(
        _ISSUED_BY_CHART not in marked
        or secret.get("immutable")
        or metadata.get("ownerReferences")
        or marked & _GITOPS_MARKS
        or {entry["manager"] for entry in managed_fields(secret)} & _GITOPS_MANAGERS
    )


async def update_secret(
    host: Client, secret: Obj, files: Mapping[str, bytes], annotations: Mapping[str, str]
) -> Obj:
    """Change these files and annotations in one write, unless the Secret has changed since it was read.

    If Helm or kubectl applies the Secret on the server, this writes under that field manager's name.
    Fields with another manager would make its next apply of new certificates fail with a conflict.
    """
    metadata = secret["metadata"]
    kept = pick(metadata, "name", "namespace", "labels", "resourceVersion")
    kept["annotations"] = {**annotations_of(secret), **annotations}
    data = secret["data"] | {name: b64encode(content).decode() for name, content in files.items()}
    changed = SECRETS.manifest(kept, data=data)
    appliers = [
        entry["manager"]
        for entry in managed_fields(secret)
        if entry["operation"] == "Apply" and dig(entry, "fieldsV1", "f:data")
    ]
    if not appliers:
        return await host.patch(SECRETS, metadata["name"], metadata["namespace"], changed)
    async with Client(host.transport.connection, manager=appliers[0]) as applier:
        return await applier.apply(SECRETS, changed)
