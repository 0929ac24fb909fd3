"""Lists the commands, so that `navarch --help` has to import none of them."""

from typing import NamedTuple


class Entry(NamedTuple):
    """Where a command is, and what it does."""

    module: str
    """Under `navarch.cli`."""
    summary: str
    """The first sentence of its help. A test keeps the two the same."""


COMMANDS = {
    "demo": Entry(
        "programs.fleet",
        "Start a local fleet, spread an application over it, and watch a deleted copy come back.",
    ),
    "up": Entry("programs.fleet", "Start a local fleet, or whichever of its processes are not running."),
    "down": Entry("programs.fleet", "Stop a local fleet."),
    "hub": Entry("programs.hub", "Run the control plane against a dedicated API server."),
    "join": Entry("clusters.members", "Add a cluster that the hub can reach."),
    "unjoin": Entry("clusters.members", "Take a cluster out of the fleet."),
    "agent": Entry("programs.agent", "Join a cluster to a hub by dialling out, and keep its copies in sync."),
    "token": Entry("clusters.join_requests", "Manage the bootstrap tokens with which agents ask to join."),
    "requests": Entry(
        "clusters.join_requests", "List the clusters that have asked to join, with what each says of itself."
    ),
    "approve": Entry("clusters.join_requests", "Let a cluster join, with the labels that it asked for."),
    "deny": Entry("clusters.join_requests", "Refuse a cluster's request to join."),
    "cordon": Entry("clusters.maintenance", "Keep new templates and more replicas off a cluster."),
    "uncordon": Entry("clusters.maintenance", "Undo a cordon or a drain, or karmadactl's cordon."),
    "drain": Entry(
        "clusters.maintenance", "Move the workloads off a cluster, each once its replacement is healthy."
    ),
    "rebalance": Entry("workloads.rebalance", "Schedule workloads afresh, as after a drain."),
    "moves": Entry(
        "workloads.orders",
        "List the copies that wait before they leave a cluster or shrink, or end their wait.",
    ),
    "retained": Entry(
        "workloads.orders", "List the claims and volumes that clusters retain for their data, or remove them."
    ),
    "wrap": Entry(
        "workloads.wrap", "Print an Envelope for each manifest, so that it does nothing on the hub."
    ),
    "promote": Entry("workloads.promote", "Make a member's live object a template, placed where it is."),
    "plan": Entry("inspect.plan", "Show what applying files would do to each cluster."),
    "explain": Entry(
        "inspect.explain", "Say which policies claim an object, and why it is or is not on each cluster."
    ),
    "render": Entry(
        "inspect.explain",
        "Print the exact copy of an object that a cluster is sent, "
        "or the objects that Helm makes of a chart.",
    ),
    "status": Entry("inspect.status", "Show clusters, objects, quotas and autoscalers, problems first."),
    "rollout": Entry("workloads.rollouts", "Follow and steer a staged rollout."),
    "brake": Entry("workloads.orders", "List the removals that the deletion brake holds, or release them."),
    "doctor": Entry("inspect.doctor", "Check the fleet, and say what to do."),
    "restore": Entry("workloads.restore", "Hold, review and release writes to members."),
    "export": Entry(
        "workloads.restore",
        "Print a Navarch or Karmada hub's policies and placed templates, Secrets included, for another hub.",
    ),
    "orphans": Entry(
        "workloads.orphans",
        "List the copies that carry this hub's id but that it does not know, or adopt or remove them.",
    ),
    "get": Entry("live.get", "List objects from every member, in one table for each kind."),
    "events": Entry("live.get", "List the members' events, oldest first."),
    "describe": Entry("live.describe", "Describe objects on every cluster that has them."),
    "top": Entry("live.top", "Show what pods or nodes use, on every member."),
    "logs": Entry(
        "live.logs",
        "Print the logs of a pod, of a workload's pods or of selected pods, "
        "from every cluster that has them.",
    ),
    "exec": Entry("live.execute", "Run a command in one pod on every cluster that has the pod or workload."),
    "kubeconfig": Entry(
        "clusters.access",
        "Print a kubeconfig that reaches a member through the hub, with your hub credentials.",
    ),
    "credential": Entry("clusters.access", "Print your hub token as an exec plugin does."),
    "ui": Entry("programs.dashboard", "Serve a live, read-only page of the fleet on this machine."),
    "interpret": Entry("inspect.interpret", "Check or try out an interpreter, with no cluster."),
    "chart": Entry("programs.chart", "The jobs that the hub's Helm chart runs on its host."),
}
