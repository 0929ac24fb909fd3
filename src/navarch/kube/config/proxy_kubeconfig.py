"""A kubeconfig for a member's proxy, made from the caller's own for the hub."""

from base64 import b64encode
from pathlib import Path

from navarch.kube import Connection
from navarch.kube.config.kubeconfig import context_user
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
    """The caller's credentials, for any folder. A plugin or token file stays one, so it goes on renewing."""
    user = context_user(source, context)
    if user.exec:
        return {"exec": user.exec}
    if user.auth_provider:
        return {"auth-provider": user.auth_provider}
    token = {"tokenFile": user.token_file} if user.token_file else {"token": hub.token}
    pair = {"client-certificate-data": hub.certificate, "client-key-data": hub.key}
    return _filled(token | {key: b64encode(pem).decode() for key, pem in pair.items()})


def _filled(fields: Obj) -> Obj:
    return {key: value for key, value in fields.items() if value}
