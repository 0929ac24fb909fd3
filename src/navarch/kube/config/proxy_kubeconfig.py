"""A kubeconfig for a member's proxy, made from the caller's own for the hub."""

import os
from base64 import b64encode
from pathlib import Path

from navarch.kube import Connection
from navarch.objects.documents import parse_documents
from navarch.objects.identity import Obj


def proxy_kubeconfig(hub: Connection, user: Obj, cluster: str, path: str, namespace: str) -> Obj:
    name = f"navarch-{cluster}"
    server = {
        "server": hub.server + path,
        "certificate-authority-data": b64encode(hub.ca).decode(),
        "insecure-skip-tls-verify": hub.insecure,
        "tls-server-name": hub.server_name,
        "proxy-url": hub.proxy,
    }
    context = {"cluster": name, "user": name, "namespace": namespace or hub.namespace}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": _filled(server)}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": context}],
        "current-context": name,
    }


def hub_user(hub: Connection, source: Path | None, context: str | None) -> Obj:
    """Credentials that work from any folder. A plugin or token file stays one, and so goes on renewing.

    `hub` was loaded from the same files, which are therefore known to be sound.
    """
    listed = [Path(part) for part in os.environ.get("KUBECONFIG", "").split(os.pathsep) if part]
    paths = [source] if source else listed or [Path.home() / ".kube" / "config"]
    files = [
        (path, file)
        for path in paths
        if path.exists()
        for file in parse_documents(path.read_bytes(), str(path))
    ]

    def find(section: str, name: str | None) -> tuple[Obj, Path]:
        entries = ((entry, path) for path, file in files for entry in file.get(f"{section}s") or ())
        found = (
            (entry.get(section) or {}, path.absolute().parent)
            for entry, path in entries
            if entry["name"] == name
        )
        return next(found, ({}, Path()))

    current = next(filter(None, (file.get("current-context") for _, file in files)), None)
    user, folder = find("user", find("context", context or current)[0].get("user"))
    if plugin := user.get("exec"):
        return {
            "exec": plugin
            | ({"command": str(folder / plugin["command"])} if os.sep in plugin["command"] else {})
        }
    if provider := user.get("auth-provider"):
        return {"auth-provider": provider}
    token = {"tokenFile": str(folder / user["tokenFile"])} if user.get("tokenFile") else {"token": hub.token}
    pair = {"client-certificate-data": hub.certificate, "client-key-data": hub.key}
    return _filled(token | {key: b64encode(pem).decode() for key, pem in pair.items()})


def _filled(fields: Obj) -> Obj:
    return {key: value for key, value in fields.items() if value}
