"""API resources, and the built-in ones that Navarch uses."""

from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import quote

from navarch.objects.identity import GroupKind, Obj


@dataclass(frozen=True)
class Resource:
    """A served kind in one version, and its URLs."""

    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool = True
    verbs: frozenset[str] = field(default=frozenset(), compare=False)
    subresources: frozenset[str] = field(default=frozenset(), hash=False)
    short_names: tuple[str, ...] = field(default=(), compare=False)
    categories: tuple[str, ...] = field(default=(), compare=False)

    @property
    def group_kind(self) -> GroupKind:
        return GroupKind(self.group, self.kind)

    @property
    def api_version(self) -> str:
        return self.group_kind.api_version(self.version)

    @property
    def type_meta(self) -> Obj:
        return {"apiVersion": self.api_version, "kind": self.kind}

    def manifest(self, metadata: Obj, **body: object) -> Obj:
        return {**self.type_meta, "metadata": metadata, **body}

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        path = _collection_path(self.group, self.version, self.plural, namespace if self.namespaced else "")
        return "/".join(filter(None, (path, quote(name, safe=":@"), subresource)))


@lru_cache(maxsize=1024)
def _collection_path(group: str, version: str, plural: str, namespace: str) -> str:
    root = f"/apis/{group}" if group else "/api"
    within = f"namespaces/{quote(namespace, safe='')}" if namespace else ""
    return "/".join(filter(None, (root, version, within, plural)))


CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps")
EVENTS = Resource("", "v1", "Event", "events")
NAMESPACES = Resource("", "v1", "Namespace", "namespaces", namespaced=False)
NODES = Resource("", "v1", "Node", "nodes", namespaced=False)
PODS = Resource("", "v1", "Pod", "pods")
SECRETS = Resource("", "v1", "Secret", "secrets")
RESOURCE_QUOTAS = Resource("", "v1", "ResourceQuota", "resourcequotas")
SERVICES = Resource("", "v1", "Service", "services")
SERVICE_ACCOUNTS = Resource("", "v1", "ServiceAccount", "serviceaccounts")
VOLUME_CLAIMS = Resource("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims")
DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments")
STATEFUL_SETS = Resource("apps", "v1", "StatefulSet", "statefulsets")
ENDPOINT_SLICES = Resource("discovery.k8s.io", "v1", "EndpointSlice", "endpointslices")
LEASES = Resource("coordination.k8s.io", "v1", "Lease", "leases")
ROLE_BINDINGS = Resource("rbac.authorization.k8s.io", "v1", "RoleBinding", "rolebindings")
CLUSTER_ROLES = Resource("rbac.authorization.k8s.io", "v1", "ClusterRole", "clusterroles", namespaced=False)
CLUSTER_ROLE_BINDINGS = Resource(
    "rbac.authorization.k8s.io", "v1", "ClusterRoleBinding", "clusterrolebindings", namespaced=False
)
CRDS = Resource(
    "apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions", namespaced=False
)
