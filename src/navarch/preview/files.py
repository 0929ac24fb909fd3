"""The objects in the files, each given its kind's resource and its namespace."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from navarch.errors import NavarchError
from navarch.kube import Catalog, Resource
from navarch.objects.built_in import is_built_in
from navarch.objects.identity import CRD, NAMESPACE, SERVER_SET, GroupKind, Key, Obj
from navarch.objects.pointers import dig
from navarch.simulator.apiserver.catalogs import defined_by, guess_resource, preferring, with_resources


@dataclass(frozen=True, kw_only=True)
class Namespaces:
    default: str = "default"
    demanded: bool = False
    """It was given with -n, so no object may name another."""


@dataclass(kw_only=True)
class Proposal:
    catalog: Catalog
    """The hub's, and what the files add to it."""
    objects: dict[Key, Obj] = field(default_factory=dict)
    definitions: dict[GroupKind, Obj] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def namespaces(self) -> set[str]:
        return {key.name if key.group_kind == NAMESPACE else key.namespace for key in self.objects} - {""}

    def learn_kinds(self, objects: Sequence[Obj], *, guess: bool = False) -> None:
        """From the CRDs among the objects. With `guess`, a custom kind that has none is served too."""
        for crd in (each for each in objects if GroupKind.of(each["apiVersion"], each["kind"]) == CRD):
            resources = _defined(crd)
            self.catalog = with_resources(self.catalog, resources)
            self.definitions |= {each.group_kind: crd for each in resources}
        if guess:
            self.catalog = with_resources(self.catalog, list(_guesses(objects, self)))

    def resource(self, obj: Obj) -> Resource:
        if resource := self.catalog.find(obj["apiVersion"], obj["kind"]):
            return resource
        resources = [each for versions in self.catalog.kinds.values() for each in versions]
        kinds = [each.kind.lower() for each in resources]
        close = difflib.get_close_matches(obj["kind"].lower(), kinds, n=1, cutoff=0.85)
        known = [f"{each.kind} in {each.api_version}" for each in resources if each.kind.lower() in close]
        hint = f"there is {' and '.join(known)}" if known else "add its CustomResourceDefinition"
        raise NavarchError(f"the kind {obj['kind']} is not served in {obj['apiVersion']}; {hint}")


def propose(objects: Sequence[Obj], catalog: Catalog, namespaces: Namespaces) -> Proposal:
    proposal = Proposal(catalog=catalog)
    proposal.learn_kinds(objects)
    for obj in objects:
        placed = _located(obj, proposal.resource(obj), namespaces)
        if proposal.objects.get(key := Key.of(placed), placed) != placed:
            proposal.warnings.append(f"{key} is in the files more than once, and the last one counts")
        proposal.objects[key] = placed
    proposal.catalog = preferring(proposal.catalog, _versions(map(proposal.resource, objects)))
    return proposal


def _defined(crd: Obj) -> list[Resource]:
    try:
        resources = list(defined_by(crd))
    except (KeyError, TypeError, AttributeError):
        resources = None
    names = (name for each in resources or () for name in (each.group, each.version, each.kind, each.plural))
    if resources is None or not all(isinstance(name, str) for name in names):
        title = f"{CRD.kind} {dig(crd, 'metadata', 'name')}"
        raise NavarchError(f"{title} is not valid: its spec needs group, scope, names and versions")
    return resources


def _guesses(objects: Iterable[Obj], proposal: Proposal) -> Iterator[Resource]:
    known = {group_kind.group for group_kind in proposal.catalog.kinds}
    for api_version, kind in dict.fromkeys((each["apiVersion"], each["kind"]) for each in objects):
        group_kind = GroupKind.of(api_version, kind)
        if "." in group_kind.group and group_kind.group not in known:
            proposal.warnings.append(
                f"the files have no CRD for {group_kind}, so it is taken to be namespaced"
            )
            yield guess_resource(api_version, kind, namespaced=True)


def _located(obj: Obj, resource: Resource, namespaces: Namespaces) -> Obj:
    metadata = {name: value for name, value in obj.get("metadata", {}).items() if name not in SERVER_SET}
    name, namespace = metadata.get("name"), metadata.pop("namespace", None) or namespaces.default
    if not name or not isinstance(name, str) or not isinstance(namespace, str):
        raise NavarchError(f"a {obj['kind']} needs metadata.name, and its name and namespace must be strings")
    if name in (".", "..") or {"/", "%"} & set(name + namespace):
        raise NavarchError(
            f"{obj['kind']} {name}: a name or namespace may not hold '/' or '%', or be '.' or '..'"
        )
    if resource.namespaced:
        if namespaces.demanded and namespace != namespaces.default:
            raise NavarchError(
                f"{obj['kind']} {name} is in the namespace {namespace}, not {namespaces.default}"
            )
        metadata["namespace"] = namespace
    return obj | {"metadata": metadata}


def _versions(resources: Iterable[Resource]) -> Iterable[Resource]:
    chosen: dict[GroupKind, Resource] = {}
    for resource in resources:
        first = chosen.setdefault(resource.group_kind, resource)
        if first != resource and is_built_in(resource.group):
            raise NavarchError(
                f"the files have {resource.kind} in both {first.api_version} and {resource.api_version}, "
                "and a preview cannot convert; plan each version by itself"
            )
    return chosen.values()
