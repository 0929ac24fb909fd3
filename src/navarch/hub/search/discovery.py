"""Discovery of the cached kinds."""

from collections.abc import Sequence

from navarch.kube import Resource
from navarch.objects.identity import Obj


def discovery(path: Sequence[str], resources: Sequence[Resource]) -> Obj | None:
    """The document at a path, if there is one."""
    groups = sorted({resource.group for resource in resources} - {""})
    match path:
        case ["api"]:
            return {"kind": "APIVersions", "versions": _versions("", resources)}
        case ["apis"]:
            return _document("APIGroupList", groups=[_group(name, resources) for name in groups])
        case ["apis", name] if name in groups:
            return _document("APIGroup", **_group(name, resources))
        case ["api", _] | ["apis", _, _]:
            api_version = "/".join(path[1:])
            if entries := [_entry(found) for found in resources if found.api_version == api_version]:
                return _document("APIResourceList", groupVersion=api_version, resources=entries)
    return None


def _document(kind: str, **content: object) -> Obj:
    return {"apiVersion": "v1", "kind": kind, **content}


def _versions(group: str, resources: Sequence[Resource]) -> list[str]:
    """Stable ones first, then the newest."""
    versions = {resource.version for resource in resources if resource.group == group}
    return sorted(versions, key=lambda version: (version[1:].isdecimal(), version), reverse=True)


def _group(name: str, resources: Sequence[Resource]) -> Obj:
    versions = [
        {"groupVersion": f"{name}/{version}", "version": version} for version in _versions(name, resources)
    ]
    return {"name": name, "versions": versions, "preferredVersion": versions[0]}


def _entry(resource: Resource) -> Obj:
    return {
        "name": resource.plural,
        "singularName": resource.kind.lower(),
        "shortNames": resource.short_names,
        "kind": resource.kind,
        "namespaced": resource.namespaced,
        "verbs": ["get", "list", "watch"],
    }
