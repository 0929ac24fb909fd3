"""Finding and reading kubeconfigs as kubectl does."""

import asyncio
import os
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from navarch.errors import NavarchError
from navarch.kube.config.connection import Connection
from navarch.objects.documents import decode_text, parse_documents
from navarch.objects.identity import Obj

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_MAX_BYTES = 16 * 2**20
_LOGIN_TIMEOUT_SECONDS = 300  # Long enough for a person to log in with a browser.


class _Section(msgspec.Struct, rename="kebab"):
    """A part of a kubeconfig, whose keys are in kebab case."""


class _Cluster(_Section):
    server: str = ""
    certificate_authority: str | None = None
    certificate_authority_data: str | None = None
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""


class User(_Section):
    """A user entry of a kubeconfig."""

    client_certificate: str | None = None
    client_certificate_data: str | None = None
    client_key: str | None = None
    client_key_data: str | None = None
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    exec: dict[str, Any] | None = None
    auth_provider: dict[str, Any] | None = None
    impersonate: str = msgspec.field(default="", name="as")


class _Context(_Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(_Section):
    name: str
    cluster: _Cluster | None = None
    user: User | None = None
    context: _Context | None = None


class _File(_Section):
    clusters: list[_Entry] | None = None
    users: list[_Entry] | None = None
    contexts: list[_Entry] | None = None
    current_context: str | None = None


async def load_kubeconfig(path: Path | None = None, context: str | None = None) -> Connection:
    """Loads the path, else `KUBECONFIG`, else `~/.kube/config`, else the pod's service account."""
    if files := _load_files(path):
        connection = await _from_files(files, context)
    elif "KUBERNETES_SERVICE_HOST" in os.environ:
        connection = _in_cluster()
    else:
        tried = ", ".join(map(str, _default_paths()))
        raise NavarchError(f"no kubeconfig at {tried}; pass --kubeconfig or set KUBECONFIG")
    return replace(connection, renew=partial(load_kubeconfig, path, context))


def _load_files(path: Path | None) -> dict[Path, _File]:
    paths = [path] if path else filter(Path.exists, _default_paths())
    return {found: _parse(found) for found in paths}


def _default_paths() -> list[Path]:
    listed = [Path(part) for part in os.environ.get("KUBECONFIG", "").split(os.pathsep) if part]
    return listed or [Path.home() / ".kube" / "config"]


def _in_cluster() -> Connection:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    return Connection(
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        ca=_read(SERVICE_ACCOUNT / "ca.crt"),
        token=_read_text(SERVICE_ACCOUNT / "token"),
        namespace=_read_text(SERVICE_ACCOUNT / "namespace"),
    )


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise NavarchError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > _MAX_BYTES:
        raise NavarchError(f"{path} is larger than {_MAX_BYTES // 2**20} MiB")
    return data


def _read_text(path: Path) -> str:
    return decode_text(_read(path), str(path)).strip()


def _parse(path: Path) -> _File:
    documents = parse_documents(_read(path), str(path))
    try:
        return msgspec.convert(documents[0], _File) if documents else _File()
    except msgspec.ValidationError as error:
        raise NavarchError(f"{path} is not a kubeconfig: {error}") from None


def _find(files: Mapping[Path, _File], section: str, name: str) -> tuple[_Entry, Path]:
    """An entry and the folder that its relative paths start from. The first file to define a name wins."""
    for path, file in files.items():
        for entry in getattr(file, f"{section}s") or ():
            if entry.name == name:
                return entry, path.absolute().parent
    raise NavarchError(f"{', '.join(map(str, files))} has no {section} named {name!r}")


def _context(files: Mapping[Path, _File], name: str | None) -> _Context:
    name = name or next((file.current_context for file in files.values() if file.current_context), None)
    if not name:
        raise NavarchError(f"{', '.join(map(str, files))} has no current context; pass --context")
    return _find(files, "context", name)[0].context or _Context()


def _user(files: Mapping[Path, _File], context: _Context) -> User:
    """The context's user, with its paths made absolute."""
    if not context.user:
        return User()
    entry, folder = _find(files, "user", context.user)
    user = entry.user or User()
    for field in ("client_certificate", "client_key", "token_file"):
        if file := getattr(user, field):
            setattr(user, field, str(folder / file))
    if user.exec and os.sep in (command := str(user.exec.get("command"))):
        user.exec["command"] = str(folder / command)
    return user


async def _from_files(files: Mapping[Path, _File], name: str | None) -> Connection:
    context = _context(files, name)
    entry, folder = _find(files, "cluster", context.cluster)
    cluster = entry.cluster or _Cluster()
    connection = Connection(
        server=_server_url(cluster.server, context.cluster),
        ca=_pem(cluster.certificate_authority_data, cluster.certificate_authority, folder),
        insecure=cluster.insecure_skip_tls_verify,
        server_name=cluster.tls_server_name,
        proxy=cluster.proxy_url,
        namespace=context.namespace or "default",
    )
    user = _user(files, context)
    if user.impersonate:
        raise NavarchError("kubeconfig users that impersonate another (`as`) are not supported")
    connection = replace(
        connection,
        certificate=_pem(user.client_certificate_data, user.client_certificate),
        key=_pem(user.client_key_data, user.client_key),
        token=_read_text(Path(user.token_file)) if user.token_file else user.token.strip(),
    )
    if user.exec or user.auth_provider:
        return await _plugin_credentials(connection, user)
    return connection


def _server_url(server: str, cluster: str) -> str:
    url = server if "://" in server else f"https://{server}"
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise NavarchError(f"the server of cluster {cluster!r} in the kubeconfig is not an http(s) URL")
    return url.rstrip("/")


def _pem(data: str | None, file: str | None, folder: Path = Path()) -> bytes:
    if not data:
        return _read(folder / file) if file else b""
    try:
        return b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise NavarchError("a certificate or key in the kubeconfig is not base64") from None


def proxy_kubeconfig(hub: Connection, user: Obj, cluster: str, path: str, namespace: str) -> Obj:
    name = f"navarch-{cluster}"
    server = {
        "server": hub.server + path,
        "certificate-authority-data": b64encode(hub.ca).decode(),
        "insecure-skip-tls-verify": hub.insecure,
        "tls-server-name": hub.server_name,
        "proxy-url": hub.proxy,
    }
    return single_context(name, _filled(server), name, user, namespace=namespace or hub.namespace)


def single_context(name: str, cluster: Obj, user_name: str, user: Obj, **context: str) -> Obj:
    """A kubeconfig with one context, which is named after its cluster."""
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": user_name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": user_name, **context}}],
        "current-context": name,
    }


def hub_user(hub: Connection, source: Path | None, context: str | None) -> Obj:
    """The caller's credentials, for any folder. A plugin or token file stays one, so it goes on renewing."""
    files = _load_files(source)
    user = _user(files, _context(files, context)) if files else User()  # A pod has no kubeconfig.
    if user.exec:
        return {"exec": user.exec}
    if user.auth_provider:
        return {"auth-provider": user.auth_provider}
    token = {"tokenFile": user.token_file} if user.token_file else {"token": hub.token}
    pair = {"client-certificate-data": hub.certificate, "client-key-data": hub.key}
    return _filled(token | {key: b64encode(pem).decode() for key, pem in pair.items()})


def _filled(fields: Obj) -> Obj:
    return {key: value for key, value in fields.items() if value}


async def _plugin_credentials(connection: Connection, user: User) -> Connection:
    """Gets credentials from an exec plugin or by OIDC, through `kubernetes_asyncio`."""
    try:
        async with asyncio.timeout(_LOGIN_TIMEOUT_SECONDS):
            if user.exec:
                return await _run_plugin(connection, user.exec)
            return await _ask_provider(connection, user.auth_provider or {})
    except Exception as error:  # The library lets through whatever the plugin or the issuer caused.
        cause = str(error) or type(error).__name__
        raise NavarchError(f"the credential plugin for {connection.server} failed: {cause}") from None


async def _run_plugin(connection: Connection, plugin: Obj) -> Connection:
    # Imported late: the library costs 40 MiB, and most kubeconfigs have no plugin.
    from kubernetes_asyncio.config.exec_provider import ExecProvider
    from kubernetes_asyncio.config.kube_config import ConfigNode

    status: Any = await ExecProvider(ConfigNode("exec", plugin)).run()
    if "token" in status:
        return replace(connection, token=status["token"])
    certificate, key = status["clientCertificateData"], status["clientKeyData"]
    return replace(connection, certificate=certificate.encode(), key=key.encode())


async def _ask_provider(connection: Connection, provider: Obj) -> Connection:
    from kubernetes_asyncio.client import Configuration
    from kubernetes_asyncio.config.kube_config import KubeConfigLoader

    config = single_context("only", {"server": connection.server}, "only", {"auth-provider": provider})
    loader = KubeConfigLoader(config)
    await loader.load_and_set(Configuration())
    return replace(connection, token=loader.token.removeprefix("Bearer "))
