"""Judges the hub's connection to a member, and its permissions there. Pure."""

from collections.abc import Iterator
from functools import partial

from navarch.admin.checkup import Checkup
from navarch.api.conditions import CLUSTER_READY, COMPLETE_API_ENABLEMENTS, find_condition
from navarch.api.kinds.clusters import COPIES_KNOWN, SAME_CLUSTER, Cluster
from navarch.doctor.findings import Check, Finding, Severity


def join_command(cluster: Cluster) -> str:
    return f"`navarch join {cluster.name} --cluster-kubeconfig FILE`"


def judge_connection(cluster: Cluster, checkup: Checkup) -> Finding:
    """Judges a connection by Ready and by the checkup, since Ready trails a failure by some seconds."""
    finding = partial(Finding, Check.CONNECTIONS, cluster.name)
    if checkup.error or not cluster.ready:
        ready = find_condition(cluster.status.conditions, CLUSTER_READY)
        cause = ready.message if ready and not cluster.ready else checkup.error or "it is not Ready yet"
        return finding(Severity.FAILURE, cause, _how_to_reconnect(cluster))
    if (known := find_condition(cluster.status.conditions, COPIES_KNOWN)) and known.status != "True":
        advice = (
            f"Run `navarch orphans remove --all --cluster {cluster.name}`, "
            "after you have adopted or released any that should stay. One that holds data goes only by name."
        )
        return finding(Severity.FAILURE, known.message, advice)
    complete = find_condition(cluster.status.conditions, COMPLETE_API_ENABLEMENTS)
    if complete and complete.status != "True":
        advice = "Fix or delete that APIService on the member. Until then, no namespace is removed there."
        return finding(Severity.WARNING, complete.message, advice)
    return finding(Severity.OK, f"it answers, in {cluster.spec.sync_mode} mode")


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
