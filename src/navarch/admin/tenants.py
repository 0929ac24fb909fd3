"""Lets a command run for a tenant: a user who has rights in some namespaces only.

Commands read cluster-scoped objects that name and hold other tenants' things. A tenant's client takes those
from the gateway, which cuts them down to what bears on the tenant's namespaces.
"""

import re
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus

from navarch.admin.discovery import resource_of
from navarch.api import gateway, marks, served
from navarch.api.fields import DNS_LABEL
from navarch.api.installation import RESTORE_RECORD
from navarch.errors import NavarchError
from navarch.kube import ApiError, Client, KubeError, NotFoundError, Resource
from navarch.kube.resources import CLUSTER_ROLES, CONFIG_MAPS, CRDS, NAMESPACES, SECRETS
from navarch.kube.rights import Right, lacking, may, may_by_name
from navarch.objects.identity import Obj
from navarch.objects.rbac import ADMIN_ROLE

_SHARED_KINDS = {kind.group_kind for kind in served.SERVED if kind.restricted or not kind.namespaced}
_SHARED_KINDS |= {NAMESPACES.group_kind, CRDS.group_kind}
_SHARED_KINDS -= {served.HELM_CHART.group_kind}  # It is a template, which is held if it cannot be read.
_NOT_PREVIEWED = (
    served.CLUSTER_TAINT_POLICY,
    served.RESOURCE_REGISTRY,
    served.CLUSTER_SET,
    served.STATUS_COLLECTOR,
    served.COMBINED_STATUS,
    served.HELM_CHART,
    served.FEDERATED_HPA,
    served.CRON_FEDERATED_HPA,
)
_PREVIEWED = [kind for kind in served.SERVED if kind not in _NOT_PREVIEWED]


@dataclass(frozen=True)
class Reads:
    """The kinds that a command lists on the hub."""

    needed: tuple[Resource, ...]
    optional: tuple[Resource, ...] = ()
    """Those without which it only shows less."""
    by_name: tuple[Right, ...] = ()
    """The rights to single objects that it needs."""


PREVIEW_READS = Reads(
    (*map(resource_of, _PREVIEWED), NAMESPACES, CRDS),
    by_name=(Right.to_list(CLUSTER_ROLES)._replace(name=ADMIN_ROLE),),
)
OVERVIEW_READS = Reads((resource_of(served.RESOURCE_BINDING),), (resource_of(served.CLUSTER),))


class GatewayDownError(KubeError):
    """A tenant's read found no gateway."""


class TenantClient(Client):
    """A client to which the hub looks as if it had no other tenants."""

    def __init__(self, hub: Client, namespaces: Sequence[str]) -> None:
        self.transport, self.manager = hub.transport, hub.manager
        self.namespaces = namespaces

    async def get(self, resource: Resource, name: str, namespace: str = "") -> Obj | None:
        with _explaining_outage(_is_viewed(resource, namespace, name)):
            return await super().get(resource, name, namespace)

    async def pages(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
    ) -> AsyncIterator[Obj]:
        with _explaining_outage(_is_viewed(resource, namespace, _pinned_name(fields))):
            for scope in self._scopes(resource, namespace):
                async for page in super().pages(
                    resource, scope, labels=labels, fields=fields, metadata_only=metadata_only
                ):
                    yield page

    async def watch(
        self, resource: Resource, version: str, namespace: str = "", *, labels: str = "", fields: str = ""
    ) -> AsyncIterator[tuple[str, Obj]]:
        scope, *others = self._scopes(resource, namespace)
        if others:
            raise KubeError(f"cannot watch {resource.plural} in several namespaces at once")
        with _explaining_outage(_is_viewed(resource, namespace, _pinned_name(fields))):
            async for event in super().watch(resource, version, scope, labels=labels, fields=fields):
                yield event

    def _scopes(self, resource: Resource, namespace: str) -> Sequence[str]:
        is_everywhere = resource.namespaced and not namespace and not _is_viewed(resource)
        return self.namespaces if is_everywhere else [namespace]

    def _read_path(self, resource: Resource, namespace: str, name: str = "", fields: str = "") -> str:
        is_viewed = _is_viewed(resource, namespace, name or _pinned_name(fields))
        return (gateway.view_path(self.namespaces) if is_viewed else "") + resource.path(namespace, name)


def tenant_namespace(hub: Client) -> str:
    """The namespace that the client is confined to. Empty if it is not a tenant's."""
    return hub.namespaces[0] if isinstance(hub, TenantClient) else ""


async def for_caller(
    hub: Client, reads: Reads, namespaces: Collection[str] = (), *, also: Iterable[Resource] = ()
) -> Client:
    """A client with which the caller can list these kinds, or one error that names every missing right.

    With no namespaces it is for all of them, or for a tenant the one of the kubeconfig's context.
    """
    if isinstance(hub, TenantClient) or await may(hub, Right("list", "*", "*")):
        return hub
    needed, named = [*reads.needed, *also], sorted(set(namespaces) - {""})
    essential = [*_to_list(needed, named or [""]), *reads.by_name]
    if not (missing := await lacking(hub, [*essential, *_to_list(reads.optional, named or [""])])):
        return hub
    own = _checked(named or [hub.transport.connection.namespace])
    views = [Right("get", gateway.GROUP, gateway.VIEW_PROXY, namespace) for namespace in own]
    unviewed = (resource for resource in needed if not _is_viewed(resource))
    if not (missing_as_tenant := await lacking(hub, [*views, *_to_list(unviewed, own)])):
        return TenantClient(hub, own)
    if missing := [right for right in missing if right in essential]:
        raise _refusal(hub, missing_as_tenant, missing)
    return hub


async def for_members(hub: Client, namespace: str) -> Client:
    """A client with which the caller can reach members, or one error that names every missing right."""
    proxy = Right("get", gateway.GROUP, gateway.CLUSTER_PROXY)
    search = Right("get", gateway.GROUP, gateway.SEARCH_PROXY, name="cache")
    if isinstance(hub, TenantClient) or await may(hub, proxy) or await may(hub, search):
        return hub
    if await may_by_name(hub, proxy, marks.SYSTEM_NAMESPACE):
        return hub
    if not namespace:
        raise NavarchError(f"all namespaces need the right to {proxy} on the hub; pass -n NAMESPACE")
    own = _checked([namespace])
    wanted = (gateway.VIEW_PROXY, gateway.MEMBER_PROXY)
    if missing := await lacking(hub, (Right("get", gateway.GROUP, name, namespace) for name in wanted)):
        clusters = await lacking(hub, [Right.to_list(resource_of(served.CLUSTER))])
        raise _refusal(hub, missing, [proxy, *clusters])
    return TenantClient(hub, own)


def _is_viewed(resource: Resource, namespace: str = "", name: str = "") -> bool:
    """Whether a tenant reads this from the gateway's view, and not from the API server."""
    if resource.group_kind == CLUSTER_ROLES.group_kind:
        return name == ADMIN_ROLE
    if resource.group_kind in (CONFIG_MAPS.group_kind, SECRETS.group_kind):
        return namespace in (marks.SYSTEM_NAMESPACE, marks.PROPERTY_NAMESPACE) and name != RESTORE_RECORD
    return resource.group_kind in _SHARED_KINDS


def _pinned_name(fields: str) -> str:
    return fields.removeprefix("metadata.name=") if fields.startswith("metadata.name=") else ""


@contextmanager
def _explaining_outage(is_viewed: bool) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if is_viewed and (error.code == HTTPStatus.SERVICE_UNAVAILABLE or isinstance(error, NotFoundError)):
            raise GatewayDownError(
                "the hub's gateway does not answer, and with rights in a namespace only you need it to read "
                f"clusters and cluster-wide policies; is the hub running? ({error})"
            ) from None
        raise


def _checked(namespaces: list[str]) -> list[str]:
    if len(namespaces) > gateway.MAX_VIEWED_NAMESPACES:
        limit = gateway.MAX_VIEWED_NAMESPACES
        raise NavarchError(f"without cluster-wide rights, a command takes at most {limit} namespaces")
    if odd := [name for name in namespaces if not re.fullmatch(DNS_LABEL, name)]:
        raise NavarchError(f"{odd[0]!r} is not the name of a namespace")
    return namespaces


def _to_list(resources: Iterable[Resource], namespaces: Sequence[str]) -> list[Right]:
    return [Right.to_list(resource, namespace) for resource in resources for namespace in namespaces]


def _refusal(hub: Client, as_tenant: Sequence[Right], directly: Sequence[Right]) -> NavarchError:
    lines = ["you lack these rights on the hub:", *_by_place(as_tenant)]
    if namespaces := {right.namespace for right in as_tenant if right.resource == gateway.VIEW_PROXY}:
        lines.append("A RoleBinding to the ClusterRole view, edit or admin gives what a tenant needs.")
        if hub.transport.connection.namespace in namespaces:
            lines.append("For another namespace than your context's, pass -n NAMESPACE.")
        if others := set(directly) - set(as_tenant):
            lines += [f"Without the rights in {gateway.GROUP} above, you would need:", *_by_place(others)]
    return NavarchError("\n".join(lines))


def _by_place(rights: Iterable[Right]) -> list[str]:
    targets: dict[tuple[str, str], list[str]] = {}
    for right in sorted(rights, key=lambda right: (right.namespace, right.verb, right.target)):
        place = f"in {right.namespace}" if right.namespace else "cluster-wide"
        targets.setdefault((place, right.verb), []).append(f"{right.target} {right.name}".rstrip())
    return [f"  {place}: {verb} {', '.join(names)}" for (place, verb), names in targets.items()]
