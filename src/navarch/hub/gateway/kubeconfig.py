"""A kubeconfig for a member's proxy, made from the caller's own for the hub."""

import os
from base64 import b64encode
from pathlib import Path

from navarch.kube.kubeconfig import selected_entries
from navarch.objects.identity import Obj


def proxy_kubeconfig(source: Path | None, context: str | None, name: str, path: str, namespace: str) -> Obj:
    """It stands alone wherever it is saved. A plugin stays a plugin, so the credentials go on renewing."""
    cluster, user = selected_entries(source, context)
    entry = f"navarch-{name}"
    joined = {"cluster": entry, "user": entry} | ({"namespace": namespace} if namespace else {})
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": entry, "cluster": cluster | {"server": cluster["server"] + path}}],
        "users": [{"name": entry, "user": user}],
        "contexts": [{"name": entry, "context": joined}],
        "current-context": entry,
    }
