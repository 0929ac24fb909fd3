"""Finds the bindings that use a template, and what it inherits from them."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set

from msgspec.structs import replace

from navarch.api.kinds.bindings import (
    Binding,
    BindingSpec,
    Dependency,
    Dependent,
    PlacedDependency,
    TargetCluster,
)
from navarch.dialects.claims import Author
from navarch.dialects.karmada import author_of
from navarch.objects.identity import CONFIG_MAP, SECRET, Key

_MAX_DEPENDENTS = 200


def unplaced(dependency: Dependency) -> Dependency:
    """The dependency without the record of where and how it is used."""
    return Dependency(**{field: getattr(dependency, field) for field in Dependency.__struct_fields__})


def needing(
    key: Key, labels: Mapping[str, str], bindings: Iterable[Binding]
) -> list[tuple[Binding, set[str]]]:
    """The bindings that pull the object along, in order of name, each with the clusters where it does."""
    return _users(bindings, lambda use: use.clusters if use.propagate and use.covers(key, labels) else ())


def pinning(key: Key, bindings: Iterable[Binding], allowed: Set[str]) -> list[tuple[Binding, set[str]]]:
    """The bindings that still need an object whose template is deleted, each with the clusters where.

    One that does not pull the object along can have it only on the clusters that are `allowed`.
    """

    def clusters(use: PlacedDependency) -> Iterable[str]:
        if not use.pinned or use.scope != key:
            return ()
        return use.clusters if use.propagate else allowed & set(use.clusters)

    return _users(bindings, clusters)


def pinned_by(key: Key, cluster: str, bindings: Iterable[Binding]) -> Key | None:
    """A template whose waiting wave, old pods or active Job use the object on the cluster."""
    users = pinning(key, bindings, {cluster})
    return next((user.spec.resource.key for user, clusters in users if cluster in clusters), None)


def is_used(key: Key, cluster: str, bindings: Iterable[Binding]) -> bool:
    """Whether the object is a ConfigMap or a Secret that some copy on the cluster refers to."""
    uses = (use for binding in bindings for use in binding.spec.dependencies)
    return is_config(key) and any(use.scope == key and cluster in use.clusters for use in uses)


def is_in_a_revision(key: Key, bindings: Iterable[Binding]) -> bool:
    """Whether a revision that some rollout can return to refers to the object."""
    return any(use.revision and use.scope == key for binding in bindings for use in binding.spec.dependencies)


def is_config(key: Key) -> bool:
    return key.group_kind in (CONFIG_MAP, SECRET) and bool(key.name)


def _users(
    bindings: Iterable[Binding], clusters_of: Callable[[PlacedDependency], Iterable[str]]
) -> list[tuple[Binding, set[str]]]:
    users = []
    for binding in sorted(bindings, key=lambda user: (user.metadata.namespace, user.metadata.name)):
        if clusters := {cluster for use in binding.spec.dependencies for cluster in clusters_of(use)}:
            users.append((binding, clusters))
    return users


def required_by(needs: Iterable[tuple[Binding, set[str]]]) -> tuple[Dependent, ...]:
    """Build `requiredBy`. A widely shared object lists only enough dependents to name all its clusters."""
    dependents: list[Dependent] = []
    named: set[str] = set()
    for binding, clusters in needs:
        if clusters and (len(dependents) < _MAX_DEPENDENTS or not clusters <= named):
            named |= clusters
            targets = tuple(TargetCluster(name=name) for name in sorted(clusters))
            metadata = binding.metadata
            dependents.append(Dependent(name=metadata.name, namespace=metadata.namespace, clusters=targets))
    return tuple(dependents)


def authors(needs: Iterable[tuple[Binding, set[str]]], listed: Iterable[Dependent]) -> dict[str, set[Author]]:
    """For each cluster, the policies of the listed dependents that need the object there."""
    policies = {(user.metadata.namespace, user.metadata.name): author_of(user) for user, _ in needs}
    found: dict[str, set[Author]] = {}
    for dependent in listed:
        if policy := policies[dependent.namespace, dependent.name]:
            for target in dependent.clusters:
                found.setdefault(target.name, set()).add(policy)
    return found


def inherit_settings(spec: BindingSpec, dependents: Sequence[Binding]) -> BindingSpec:
    """Adopt or preserve a dependency that has no policy of its own if any dependent's policy says so."""
    specs = [dependent.spec for dependent in dependents]
    conflicts = "Overwrite" if any(user.conflict_resolution == "Overwrite" for user in specs) else "Abort"
    preserve = any(user.preserve_resources_on_deletion for user in specs)
    return replace(spec, conflict_resolution=conflicts, preserve_resources_on_deletion=preserve)


def disagree(dependents: Iterable[Binding]) -> bool:
    specs = (dependent.spec for dependent in dependents)
    return len({(spec.conflict_resolution, spec.preserve_resources_on_deletion) for spec in specs}) > 1
