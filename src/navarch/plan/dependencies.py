"""Both ends of `propagateDeps`: what a template pulls along, and who pulls it."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import msgspec
from msgspec.structs import asdict, replace

from navarch.api.bindings import Binding, BindingSpec, Dependency, Dependent, PlacedDependency, TargetCluster
from navarch.dialects.claims import Author
from navarch.dialects.karmada import author_of
from navarch.objects.identity import Key

_MOST_DEPENDENTS = 200


def record_uses(
    previous: Sequence[PlacedDependency], uses: Mapping[str, Sequence[Dependency]], unsettled: Collection[str]
) -> tuple[PlacedDependency, ...]:
    """What each copy uses now, and what it used before, until its new form is healthy or it is gone."""
    found: dict[bytes, tuple[PlacedDependency, set[str]]] = {}

    def note(dependency: PlacedDependency, clusters: Iterable[str]) -> None:
        found.setdefault(msgspec.json.encode(dependency), (dependency, set()))[1].update(clusters)

    for old in previous:
        note(replace(old, clusters=()), (cluster for cluster in old.clusters if cluster in unsettled))
    for cluster, dependencies in uses.items():
        for dependency in dependencies:
            note(PlacedDependency(**asdict(dependency)), (cluster,))
    placed = (found[identity] for identity in sorted(found))
    return tuple(replace(each, clusters=tuple(sorted(clusters))) for each, clusters in placed if clusters)


def needing(
    key: Key, labels: Mapping[str, str], bindings: Iterable[Binding]
) -> list[tuple[Binding, set[str]]]:
    """The bindings that need the object, in order of name, each with the clusters where it does."""
    needs = []
    for binding in sorted(bindings, key=lambda each: (each.metadata.namespace, each.metadata.name)):
        covering = (each for each in binding.spec.dependencies if each.covers(key, labels))
        if clusters := {cluster for dependency in covering for cluster in dependency.clusters}:
            needs.append((binding, clusters))
    return needs


def required_by(needs: Iterable[tuple[Binding, set[str]]]) -> tuple[Dependent, ...]:
    """A widely shared object lists only as many dependents as it takes to name all of its clusters."""
    dependents: list[Dependent] = []
    named: set[str] = set()
    for binding, clusters in needs:
        if clusters and (len(dependents) < _MOST_DEPENDENTS or not clusters <= named):
            named |= clusters
            targets = tuple(TargetCluster(name=name) for name in sorted(clusters))
            metadata = binding.metadata
            dependents.append(Dependent(name=metadata.name, namespace=metadata.namespace, clusters=targets))
    return tuple(dependents)


def authors(needs: Iterable[tuple[Binding, set[str]]], listed: Iterable[Dependent]) -> dict[str, set[Author]]:
    """For each cluster, the policies of the listed dependents that need the object there."""
    policies = {(each.metadata.namespace, each.metadata.name): author_of(each) for each, _ in needs}
    found: dict[str, set[Author]] = {}
    for dependent in listed:
        if policy := policies[dependent.namespace, dependent.name]:
            for target in dependent.clusters:
                found.setdefault(target.name, set()).add(policy)
    return found


def inherit_terms(spec: BindingSpec, dependents: Sequence[Binding]) -> BindingSpec:
    """With no policy of its own, a dependency is adopted or preserved if any dependent's policy says so."""
    overwrite = any(each.spec.conflict_resolution == "Overwrite" for each in dependents)
    return replace(
        spec,
        conflict_resolution="Overwrite" if overwrite else "Abort",
        preserve_resources_on_deletion=any(each.spec.preserve_resources_on_deletion for each in dependents),
    )


def disagree(dependents: Iterable[Binding]) -> bool:
    return (
        len(
            {(each.spec.conflict_resolution, each.spec.preserve_resources_on_deletion) for each in dependents}
        )
        > 1
    )
