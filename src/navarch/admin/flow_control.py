"""Takes the hub and its agents' links out of the API server's queues.

Both would share the 49 seats of `global-default` with every person. A link is no long-running request to the
API server, so it keeps its seat, and a fleet that reconnects would hold up the hub's lease.
"""

from navarch.link.identity import AGENTS, LINK_RULE
from navarch.objects.identity import Obj

# After Kubernetes' own `exempt` and `probes`, and leaving room for an administrator's.
_PRECEDENCE = 50


def exemptions(hub_user: str) -> list[Obj]:
    resources = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": True}
    everything = {
        "subjects": [{"kind": "User", "user": {"name": hub_user}}],
        "resourceRules": [resources | {"namespaces": ["*"]}],
        "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}],
    }
    links = {
        "subjects": [{"kind": "Group", "group": {"name": AGENTS}}],
        "resourceRules": [LINK_RULE | {"clusterScope": True}],
    }
    return [_exempt("navarch-hub", everything), _exempt("navarch-links", links)]


def _exempt(name: str, rule: Obj) -> Obj:
    return {
        "apiVersion": "flowcontrol.apiserver.k8s.io/v1",
        "kind": "FlowSchema",
        "metadata": {"name": name},
        "spec": {
            "priorityLevelConfiguration": {"name": "exempt"},
            "matchingPrecedence": _PRECEDENCE,
            "rules": [rule],
        },
    }
