"""Credentials from exec plugins and OIDC, through `kubernetes_asyncio`."""

import asyncio
from dataclasses import replace
from typing import Any

from navarch.errors import NavarchError
from navarch.kube.config.connection import Connection
from navarch.objects.identity import Obj

_LOGIN_TIMEOUT_SECONDS = 300  # Long enough for a person to log in with a browser.


async def plugin_credentials(
    connection: Connection, exec_plugin: Obj | None, auth_provider: Obj | None
) -> Connection:
    try:
        async with asyncio.timeout(_LOGIN_TIMEOUT_SECONDS):
            if exec_plugin:
                return await _run_plugin(connection, exec_plugin)
            return await _ask_provider(connection, auth_provider or {})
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

    config = {
        "current-context": "only",
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {"server": connection.server}}],
        "users": [{"name": "only", "user": {"auth-provider": provider}}],
    }
    loader = KubeConfigLoader(config)
    await loader.load_and_set(Configuration())
    return replace(connection, token=loader.token.removeprefix("Bearer "))
