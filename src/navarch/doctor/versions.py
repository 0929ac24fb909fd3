"""Judges whether the versions in a fleet are compatible. Pure."""

import re
from collections.abc import Iterator
from functools import partial

from navarch.admin.checkup import Build, Checkup
from navarch.api.kinds.clusters import Cluster
from navarch.doctor.findings import HUB, Check, Finding, Severity

_MIN_HUB_MINOR, _MAX_SKEW = 30, 3


def judge_hub_kubernetes(version: str) -> Finding:
    finding, minor = partial(Finding, Check.VERSIONS, HUB), _minor(version)
    if minor is not None and minor < _MIN_HUB_MINOR:
        advice = f"Upgrade its API server to 1.{_MIN_HUB_MINOR} or later."
        return finding(Severity.FAILURE, f"Kubernetes {version} has no ValidatingAdmissionPolicy", advice)
    return finding(Severity.OK, f"Kubernetes {version}")


def judge_hub_release(hub: Build, own: Build) -> Finding:
    finding = partial(Finding, Check.VERSIONS, HUB)
    if hub.version != own.version:
        advice = f"Use the command of {hub.version}, so that plans match what the hub then does."
        return finding(Severity.WARNING, f"it runs Navarch {hub.version}, and this is {own.version}", advice)
    return finding(Severity.OK, f"Navarch {hub.version}")


def judge_member_versions(cluster: Cluster, checkup: Checkup, hub_kubernetes: str) -> Iterator[Finding]:
    finding, version = partial(Finding, Check.VERSIONS, cluster.name), cluster.status.kubernetes_version
    ours, theirs = _minor(hub_kubernetes), _minor(version)
    if ours is not None and theirs is not None and abs(ours - theirs) > _MAX_SKEW:
        yield finding(
            Severity.WARNING,
            f"Kubernetes {version} is {abs(ours - theirs)} minor versions from the hub's {hub_kubernetes}",
            "Upgrade the older one. It may not know kinds and fields that the other uses.",
        )
    elif version:
        yield finding(Severity.OK, f"Kubernetes {version}")
    if (agent := checkup.agent) is None:
        return
    hub, advice = checkup.hub, f"Run the agent of Navarch {checkup.hub.version}."
    if agent.link != hub.link:
        yield finding(Severity.FAILURE, f"its agent speaks link version {agent.link}, not {hub.link}", advice)
    elif agent.version != hub.version:
        release = agent.version or "of no known version"
        yield finding(Severity.WARNING, f"its agent is Navarch {release}", advice)
    else:
        yield finding(Severity.OK, f"its agent is Navarch {agent.version}")


def _minor(version: str) -> int | None:
    found = re.match(r"v?1\.([0-9]{1,4})\b", version)
    return int(found[1]) if found else None
