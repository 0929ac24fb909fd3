"""Works out the kinds that only members serve, from the Envelopes that hold objects of them."""

from collections.abc import Iterable
from dataclasses import replace

import msgspec

from navarch.api.kinds.clusters import Cluster
from navarch.interpreters.custom.definitions import Definition
from navarch.kube import Catalog, Resource
from navarch.objects.built_in import plural_of
from navarch.objects.identity import CRD, GroupKind, Key, Obj


class _Names(msgspec.Struct, rename="camel"):
    kind: str
    plural: str
    short_names: tuple[str, ...] | None = None


class _Version(msgspec.Struct):
    name: str
    served: bool
    subresources: dict[str, Obj | None] | None = None


class _CrdSpec(msgspec.Struct):
    group: str
    scope: str
    names: _Names
    versions: list[_Version]


def is_readable_crd(crd: Obj) -> bool:
    """Whether a CRD that no API server has checked has the fields that define a kind."""
    try:
        msgspec.convert(crd.get("spec"), _CrdSpec)
        Definition.of(crd)
    except (AttributeError, TypeError, ValueError):
        return False
    return True


def with_wrapped_kinds(served: Catalog, templates: Iterable[Obj], clusters: Iterable[Cluster]) -> Catalog:
    """The catalog with these templates' kinds and versions, after those that the hub serves.

    A kind's names come from the hub, a wrapped CRD or a member. Until one has them, its plural is a guess.
    """
    if not (templates := list(templates)):
        return served
    clusters, kinds = list(clusters), dict(served.kinds)
    crds = (found for found in templates if Key.of(found).group_kind == CRD)
    defined = {found.group_kind: found for found in map(_defined_by, filter(is_readable_crd, crds))}
    for template in templates:
        key, version = Key.of(template), template["apiVersion"].rpartition("/")[2]
        versions = kinds.get(key.group_kind, ())
        if all(resource.version != version for resource in versions):
            known = next(iter(versions), None) or defined.get(key.group_kind) or _from_members(key, clusters)
            kinds[key.group_kind] = (*versions, replace(known, version=version))
    return Catalog(kinds, served.failed)


def _defined_by(crd: Obj) -> Resource:
    spec = msgspec.convert(crd["spec"], _CrdSpec)
    names, namespaced = spec.names, spec.scope == "Namespaced"
    return Resource(spec.group, "", names.kind, names.plural, namespaced, short_names=names.short_names or ())


def _from_members(key: Key, clusters: Iterable[Cluster]) -> Resource:
    plurals = (
        resource.name
        for cluster in clusters
        for api in cluster.status.api_enablements
        if GroupKind.of(api.group_version, "").group == key.group
        for resource in api.resources
        if resource.kind == key.kind
    )
    return Resource(key.group, "", key.kind, next(plurals, "") or plural_of(key.kind), bool(key.namespace))
