"""Works out the status that the simulated node reports for a pod. No container runs."""

from datetime import datetime

from navarch.objects.identity import Obj, annotations_of

HOST_IP = "192.0.2.1"
FINISHED = ("Succeeded", "Failed")
STOP_SECONDS = "simulated.navarch.io/stop-seconds"
"""Annotation on simulated pods.

The whole seconds that a deleted pod takes to stop, up to its grace period.
"""


def _crash_loop(reason: str, code: int) -> Obj:
    state = {"waiting": {"reason": "CrashLoopBackOff"}}
    last = {"terminated": {"reason": reason, "exitCode": code}}
    return {"ready": False, "started": False, "restartCount": 3, "state": state, "lastState": last}


_FAULTS: dict[str, Obj] = {
    "crashing": _crash_loop("Error", 1),
    "out-of-memory": _crash_loop("OOMKilled", 137),
    "unready": {"ready": False},
    "unmountable": {"state": {"waiting": {"reason": "ContainerCreating"}}},
}
_WARNINGS = {
    "unpullable": ("Failed", "Failed to pull image: it does not exist"),
    "crashing": ("BackOff", "Back-off restarting failed container"),
    "unready": ("Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503"),
    "unmountable": (
        "FailedMount",
        'MountVolume.SetUp failed for volume "simulated" : secret "simulated" not found',
    ),
}


def next_status(pod: Obj, address: str, now: str) -> Obj | None:
    """The status to report, or None if the one that the pod has stands."""
    status: Obj = pod["status"]
    phase = next_phase(pod)
    images = [container["image"] for container in pod["spec"]["containers"]]
    reported = [container["image"] for container in status.get("containerStatuses", ())]
    if status["phase"] in FINISHED or (phase == status["phase"] and images == reported):
        return None
    fault = _fault(pod, phase)
    started = status.get("startTime", now)
    return status | {
        "phase": phase,
        "startTime": started,
        "hostIP": HOST_IP,
        "hostIPs": [{"ip": HOST_IP}],
        "podIP": address,
        "podIPs": [{"ip": address}],
        "conditions": _conditions(status.get("conditions", []), phase, now, is_ready=not fault),
        "containerStatuses": [
            _container(spec, phase, started, now) | fault for spec in pod["spec"]["containers"]
        ],
    }


def _fault(pod: Obj, phase: str) -> Obj:
    """What the name of an image changes in the status of every container."""
    named = (fault for word, fault in _FAULTS.items() if word in _images(pod))
    return {} if phase in FINISHED else next(named, {})


def warning_for(pod: Obj) -> tuple[str, str] | None:
    """The reason and message of the event that a kubelet would raise for the pod."""
    return next((warning for word, warning in _WARNINGS.items() if word in _images(pod)), None)


def _images(pod: Obj) -> str:
    spec = pod["spec"]
    return " ".join(item["image"] for item in (*spec.get("initContainers", ()), *spec["containers"]))


def next_phase(pod: Obj) -> str:
    metadata, images = pod["metadata"], _images(pod)
    in_job = any(owner["kind"] == "Job" for owner in metadata.get("ownerReferences", ()))
    if in_job and "deletionTimestamp" in metadata:
        return "Failed"  # A Job may wait for this before it replaces the pod.
    if "unpullable" in images or "unmountable" in images:
        return "Pending"
    if in_job and pod["status"]["phase"] == "Running" and not _fault(pod, "Running"):
        return "Failed" if "failing" in images else "Succeeded"
    return "Running"


def seconds_until_stopped(pod: Obj, now: datetime) -> float:
    """How much longer a deleted pod runs. Its annotation gives the whole time, up to its grace period."""
    metadata = pod["metadata"]
    asked, grace = annotations_of(pod).get(STOP_SECONDS, ""), metadata["deletionGracePeriodSeconds"]
    if not asked.isdecimal() or pod["status"]["phase"] != "Running":
        return 0
    until_killed = (datetime.fromisoformat(metadata["deletionTimestamp"]) - now).total_seconds()
    return max(0.0, until_killed - max(0.0, float(grace) - float(asked)))


def _conditions(present: list[Obj], phase: str, now: str, *, is_ready: bool) -> list[Obj]:
    ready = {"status": "True"}
    if phase != "Running" or not is_ready:
        ready = {"status": "False", "reason": "PodCompleted" if phase in FINISHED else "ContainersNotReady"}
    ours = {"Initialized": {"status": "True"}, "ContainersReady": ready, "Ready": ready}
    others = [found for found in present if found["type"] not in ours]
    return [*others, *({"type": name, "lastTransitionTime": now, **state} for name, state in ours.items())]


def _container(container: Obj, phase: str, started: str, now: str) -> Obj:
    ended = {"startedAt": started, "finishedAt": now}
    waiting = {"reason": "ImagePullBackOff", "message": "the image is simulated as missing"}
    states = {
        "Pending": {"waiting": waiting},
        "Running": {"running": {"startedAt": started}},
        "Succeeded": {"terminated": {"reason": "Completed", "exitCode": 0, **ended}},
        "Failed": {"terminated": {"reason": "Error", "exitCode": 1, **ended}},
    }
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "state": states[phase],
        "ready": phase == "Running",
        "started": phase == "Running",
        "restartCount": 0,
    }
