"""The renewal job's report, which is stored on the hub so that `doctor` needs no access to the host."""

from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum

import msgspec

from navarch.api import marks
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.kube.resources import CONFIG_MAPS
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig

_NAME, _FORMAT = "navarch-chart", "1"


class Renewal(StrEnum):
    """Whether the job renews the certificates."""

    AUTOMATIC = "Automatic"
    DISABLED = "Disabled"
    USER_SUPPLIED = "UserSupplied"
    """The chart did not issue the certificates, or another tool would undo a change to their Secret."""


class SnapshotStatus(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """The results of the snapshot Jobs."""

    max_age_hours: int
    last_success: datetime | None = None
    failed_job: str = ""
    """The last Job to finish, if it failed."""


class ChartReport(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """The state of the chart's certificates and snapshots at one run of the job."""

    time: datetime
    renewal: Renewal
    error: str = ""
    """Why this run could not renew the certificates or restart the pods."""
    expiries: dict[str, datetime] = {}
    """By the certificate's file name, without `.crt`."""
    ca_issued: datetime | None = None
    snapshots: SnapshotStatus | None = None
    """None if the chart takes none."""


def snapshot_status(jobs: Iterable[Obj], cron_jobs: Iterable[Obj], max_age_hours: int) -> SnapshotStatus:
    """Summarise the snapshot Jobs. Their status also shows a pod that never started, which no pod could."""
    finished = sorted(
        (datetime.fromisoformat(condition["lastTransitionTime"]), condition["type"], job["metadata"]["name"])
        for job in jobs
        for condition in dig(job, "status", "conditions") or ()
        if condition["type"] in ("Complete", "Failed") and condition["status"] == "True"
    )
    successes = [time for time, outcome, _ in finished if outcome == "Complete"]
    # Some clusters delete finished Jobs.
    recorded = (dig(cron_job, "status", "lastSuccessfulTime") for cron_job in cron_jobs)
    successes += [datetime.fromisoformat(time) for time in recorded if time]
    last_success = max(successes, default=None)
    recent = (entry for entry in reversed(finished) if not last_success or entry[0] >= last_success)
    failed = (name for _, outcome, name in recent if outcome == "Failed")
    return SnapshotStatus(max_age_hours=max_age_hours, last_success=last_success, failed_job=next(failed, ""))


async def write_report(hub: Client, report: ChartReport) -> None:
    metadata = {"name": _NAME, "namespace": marks.SYSTEM_NAMESPACE, "labels": {marks.SYSTEM: "true"}}
    data = {"format": _FORMAT, "report": msgspec.json.encode(report).decode()}
    await hub.apply(CONFIG_MAPS, CONFIG_MAPS.manifest(metadata, data=data))


async def read_report(hub: Client) -> ChartReport | None:
    if not (data := dig(await hub.get(CONFIG_MAPS, _NAME, marks.SYSTEM_NAMESPACE), "data")):
        return None
    where = f"the ConfigMap {marks.SYSTEM_NAMESPACE}/{_NAME}"
    if data.get("format") != _FORMAT:
        raise NavarchError(f"{where} needs a newer Navarch")
    try:
        return msgspec.json.decode(data.get("report", ""), type=ChartReport)
    except msgspec.DecodeError as error:
        raise NavarchError(f"{where} is damaged: {error}") from None
