"""Installs the CRDs in a chart's `crds/`."""

import asyncio

from navarch.api.helm import HELM_MANAGER
from navarch.errors import NavarchError
from navarch.interpreters.custom.definitions import defined_kind
from navarch.kube import Client, discover
from navarch.kube.resources import CRDS
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig

_SERVE_TIMEOUT_SECONDS, _POLL_SECONDS = 60.0, 0.1


def served_versions(crd: Obj | None) -> list[str]:
    return [dig(version, "name") for version in dig(crd, "spec", "versions") or () if dig(version, "served")]


async def write_crd(client: Client, crd: Obj) -> Obj:
    """Applies a CRD of a chart's `crds/`, and waits until the member serves its kind."""
    stored = await client.as_manager(HELM_MANAGER).apply(CRDS, crd)
    served, kind = served_versions(stored), defined_kind(stored)
    try:
        async with asyncio.timeout(_SERVE_TIMEOUT_SECONDS):
            while served and not (await discover(client)).find(kind.api_version(served[-1]), kind.kind):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
    except TimeoutError:
        raise NavarchError(f"the member has not begun to serve {kind}") from None
    return stored
