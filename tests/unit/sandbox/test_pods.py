from datetime import datetime

import pytest

from navarch.sandbox.pods import STOP_SECONDS, next_phase, next_status, seconds_until_stopped

NOW = "2030-01-01T00:00:00Z"
LATER = "2030-01-01T00:05:00Z"
ADDRESS = "10.1.0.7"
IN_JOB = {"ownerReferences": [{"kind": "Job"}]}
DELETED = {"deletionTimestamp": NOW}


def pod(image="app", phase="Pending", init_image=None, **metadata):
    spec = {"containers": [{"name": "main", "image": image}]}
    if init_image:
        spec["initContainers"] = [{"name": "setup", "image": init_image}]
    scheduled = {"type": "PodScheduled", "status": "True"}
    status = {"phase": phase, "conditions": [scheduled]}
    return {"metadata": {"uid": "1", **metadata}, "spec": spec, "status": status}


PHASES = {
    "a pod starts": (pod(), "Running"),
    "and keeps running": (pod(phase="Running"), "Running"),
    "an unpullable image never starts": (pod("example.com/unpullable:1"), "Pending"),
    "nor does an unpullable init container": (pod(init_image="unpullable"), "Pending"),
    "nor an unpullable Job": (pod("unpullable", **IN_JOB), "Pending"),
    "a Job's pod runs first": (pod(**IN_JOB), "Running"),
    "and then succeeds": (pod(phase="Running", **IN_JOB), "Succeeded"),
    "unless its image says to fail": (pod("failing:1", "Running", **IN_JOB), "Failed"),
    "or it is being deleted": (pod("unpullable", **IN_JOB, **DELETED), "Failed"),
    "only a Job's pod fails": (pod("failing:1", "Running"), "Running"),
}


@pytest.mark.parametrize(("given", "expected"), PHASES.values(), ids=PHASES)
def test_next_phase(given, expected):
    assert next_phase(given) == expected


@pytest.mark.parametrize("given", [given for given, _ in PHASES.values()], ids=PHASES)
def test_every_pod_comes_to_rest_and_is_ready_only_if_running(given):
    for _ in range(2):
        given = given | {"status": next_status(given, ADDRESS, NOW) or given["status"]}
    assert next_status(given, ADDRESS, LATER) is None
    conditions = {each["type"]: each["status"] for each in given["status"]["conditions"]}
    assert conditions["PodScheduled"] == "True"
    assert conditions["Ready"] == str(given["status"]["phase"] == "Running")


def test_an_image_changed_in_place_is_reported_and_the_pod_keeps_its_start():
    before = next_status(pod("app:1"), ADDRESS, NOW)
    after = next_status(pod("app:2") | {"status": before}, ADDRESS, LATER)
    assert after["containerStatuses"][0]["image"] == "app:2"
    assert (after["startTime"], after["podIP"]) == (NOW, ADDRESS)


STOPS = {
    "a pod stops at once": (None, "Running", 0),
    "or takes the time that it asks for": ("10", "Running", 6),
    "which may be over": ("3", "Running", 0),
    "but no more than its grace period": ("600", "Running", 26),
    "one that never started has nothing to stop": ("10", "Pending", 0),
    "anything but a whole number counts as zero": ("soon", "Running", 0),
}


@pytest.mark.parametrize(("asked", "phase", "left"), STOPS.values(), ids=STOPS)
def test_the_time_left_to_a_pod_that_was_deleted_four_seconds_ago(asked, phase, left):
    deletion = {"deletionTimestamp": "2030-01-01T00:00:26Z", "deletionGracePeriodSeconds": 30}
    deleted = pod(phase=phase, annotations={STOP_SECONDS: asked} if asked else {}, **deletion)
    assert seconds_until_stopped(deleted, datetime.fromisoformat(NOW)) == left
