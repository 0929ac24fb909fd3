"""Reads the bindings that a command is about."""

from collections.abc import Sequence

from navarch.admin.discovery import find_binding, list_bindings, template_keys
from navarch.admin.tenants import OVERVIEW_READS, Reads, for_caller, tenant_namespace
from navarch.api.compaction.masks import unmasked
from navarch.api.kinds.bindings import Binding
from navarch.errors import NavarchError
from navarch.kube import Client


async def read_bindings(
    hub: Client, namespace: str | None, names: Sequence[str] | None = None
) -> list[Binding]:
    """The bindings of the named templates, or with no names, all those in the namespace or on the hub."""
    if not names:
        reader = await for_caller(hub, Reads(OVERVIEW_READS.needed), [namespace or ""])
        return list(map(unmasked, await list_bindings(reader, namespace or tenant_namespace(reader))))
    home, bindings = namespace or hub.transport.connection.namespace, []
    for key in dict.fromkeys(await template_keys(hub, ([name] for name in names), home)):
        if (binding := await find_binding(hub, key)) is None:
            raise NavarchError(f"{key} is not placed on any cluster")
        bindings.append(unmasked(binding))
    return bindings
