"""Judges whether the hub can work with a member: its connection, its permissions and their versions. Pure."""

import re
from collections.abc import Iterator
from functools import partial

from navarch.admin.checkup import Build, Checkup
from navarch.api.conditions import CLUSTER_READY, COMPLETE_API_ENABLEMENTS, find_condition
from navarch.api.kinds.clusters import COPIES_KNOWN, OWN_ENDPOINT, SAME_CLUSTER, Cluster
from navarch.doctor.findings import HUB, Check, Finding, Severity

_MIN_HUB_MINOR, _MIN_MEMBER_MINOR, _MAX_SKEW = 30, 25, 3


def join_command(cluster: Cluster) -> str:
    has_own = OWN_ENDPOINT in cluster.metadata.annotations
    endpoint = f" --cluster-api-endpoint {cluster.spec.api_endpoint}" if has_own else ""
    return f"`navarch join {cluster.name} --cluster-kubeconfig FILE{endpoint}`"


def judge_connection(cluster: Cluster, checkup: Checkup) -> Finding:
    """Judges a connection by Ready and by the checkup, since Ready trails a failure by some seconds."""
    finding = partial(Finding, Check.CONNECTIONS, cluster.name)
    if checkup.error or not cluster.ready:
        ready = find_condition(cluster.status.conditions, CLUSTER_READY)
        cause = ready.message if ready and not cluster.ready else checkup.error or "it is not Ready yet"
        return finding(Severity.FAILURE, cause, _how_to_reconnect(cluster))
    complete = find_condition(cluster.status.conditions, COMPLETE_API_ENABLEMENTS)
    if complete and complete.status != "True":
        advice = "Fix or delete that APIService on the member. Until then, no namespace is removed there."
        return finding(Severity.WARNING, complete.message, advice)
    return finding(Severity.OK, f"it answers, in {cluster.spec.sync_mode} mode")


def judge_returned_copies(cluster: Cluster) -> Finding | None:
    """The orphans that the hub has found on a member which was restored, or joined again."""
    if (known := find_condition(cluster.status.conditions, COPIES_KNOWN)) is None or known.status == "True":
        return None
    advice = (
        f"Run `navarch orphans remove --all --cluster {cluster.name}`, "
        "after you have adopted or released any that should stay. One that holds data goes only by name."
    )
    return Finding(Check.ORPHANS, cluster.name, Severity.FAILURE, known.message, advice)


def _how_to_reconnect(cluster: Cluster) -> str:
    same = find_condition(cluster.status.conditions, SAME_CLUSTER)
    if cluster.registration:
        rejoin = (
            f"run `navarch unjoin {cluster.name} --force`, "
            "and start its agent again with a token from `navarch token create`."
        )
        if same and same.status == "False":
            return f"Its agent is in another cluster now. To put that one in its place, {rejoin}"
        return f"Check that its agent runs, and read the agent's log. If the cluster was rebuilt, {rejoin}"
    if cluster.spec.sync_mode != "Push":
        return (
            "No agent has joined under this name. Set spec.syncMode to Push, or unjoin it and start an agent."
        )
    if same and same.status != "True":
        return f"Run {join_command(cluster)}. A cluster that was rebuilt then gets all of its copies again."
    return (
        f"Check that the hub can reach {cluster.spec.api_endpoint or 'its API server'}. "
        f"If its address, CA or token has changed, run {join_command(cluster)}. "
        "Add --replace if it was rebuilt at another address."
    )


def judge_rights(cluster: Cluster, checkup: Checkup) -> Iterator[Finding]:
    if checkup.error:
        return
    finding = partial(Finding, Check.PERMISSIONS, cluster.name)
    account, advice = (
        ("its agent", "Bind the agent's account to cluster-admin on the member.")
        if cluster.registration
        else ("the hub's account", f"Run {join_command(cluster)}, which restores its roles.")
    )
    if checkup.denied_verbs:
        verbs = ", ".join(checkup.denied_verbs)
        yield finding(Severity.FAILURE, f"{account} may not {verbs} every kind", advice)
    if not checkup.can_impersonate:
        message = f"{account} cannot impersonate, so the proxy, restore plans and orphans do not work"
        yield finding(Severity.WARNING, message, advice)
    if checkup.can_impersonate and not checkup.denied_verbs:
        yield finding(Severity.OK, f"{account} has all that it needs")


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
    if theirs is not None and theirs < _MIN_MEMBER_MINOR:
        advice = f"Upgrade it to 1.{_MIN_MEMBER_MINOR} or later."
        yield finding(Severity.WARNING, f"Kubernetes {version} is older than any that is supported", advice)
    elif ours is not None and theirs is not None and abs(ours - theirs) > _MAX_SKEW:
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
