"""Explains why each cluster is or is not in a schedule."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from navarch.planner.scheduling.affinity import objections
from navarch.planner.scheduling.attempt import AttemptResult
from navarch.planner.scheduling.model import UnplacedError
from navarch.planner.scheduling.placements import Method, Term, method_of, terms_from
from navarch.planner.scheduling.problem import Problem
from navarch.planner.scheduling.spread import groups_of, subject
from navarch.planner.scheduling.taints import describe


@dataclass(eq=False)
class Verdicts(Mapping[str, tuple[str, ...]]):
    """The reasons for each cluster, by name. They are put into words only when they are read."""

    problem: Problem
    term: Term
    """The term that was used, or the first that was tried if all failed."""
    outcome: AttemptResult
    failures: Mapping[str, UnplacedError]
    settled: bool = False

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self.problem.candidates))

    def __len__(self) -> int:
        return len(self.problem.candidates)

    def __getitem__(self, name: str) -> tuple[str, ...]:
        if name not in self.problem.candidates:
            raise KeyError(name)
        reasons = tuple(self._present(name) if name in self.outcome.shares else self._absent(name))
        return (*reasons, *self.problem.describe_room(name)) if self._goes_by_room(name) else reasons

    def _goes_by_room(self, name: str) -> bool:
        problem = self.problem
        if not (problem.method.needs_room or problem.fits_components) or name in problem.limits:
            return False
        return name in self.outcome.shares or (name in self._tiers and not any(problem.obstacles(name)))

    @property
    def _is_divided(self) -> bool:
        return self.problem.demand.replicas is not None or self.problem.fits_components

    @cached_property
    def _tiers(self) -> dict[str, int]:
        return self.problem.tiers(self.term)

    @cached_property
    def _other_terms(self) -> list[tuple[str, dict[str, int]]]:
        others = terms_from(self.problem.demand.placement, self.term.name)[1:]
        return [(term.name, self.problem.tiers(term)) for term in others]

    @cached_property
    def _weights(self) -> dict[str, int]:
        return self.problem.weights(self._tiers.keys() | self.outcome.shares.keys())

    def _present(self, name: str) -> Iterator[str]:
        if self.term.name in self.failures:
            yield f"it keeps its copy, since scheduling failed: {self.failures[self.term.name].message}"
        elif name not in self._tiers:
            yield "it no longer matches the affinity, but divided replicas stay until they are next scheduled"
        else:
            affinity = f"affinity {self.term.name}" if self.term.name else "the placement's affinity"
            tier = self._tiers[name]
            yield f"it is in overflow tier {tier} of {affinity}" if tier else f"it matches {affinity}"
        yield self._share(name)
        if self.problem.method is Method.WHOLE and (taint := self.problem.taints.get(name)):
            yield f"its taint {describe(taint)} bars only new copies, so this one follows the template"

    def _share(self, name: str) -> str:
        share, problem = self.outcome.shares[name], self.problem
        if share.basis or share.replicas is None:
            return str(share)
        if problem.method is Method.WHOLE:
            return f"{share}: Duplicated gives each cluster the full count"
        if name in problem.limits:
            return f"{share} of {problem.total}"
        if problem.method is Method.STATIC:
            whole = sum(self._weights[cluster] for cluster in self.outcome.shares)
            return f"{share} of {problem.total}, by a weight of {self._weights[name]} in {whole}"
        room = problem.room([name])[name]
        return f"{share} of {problem.total}, divided by free capacity; it has room for {room} more"

    def _absent(self, name: str) -> Iterator[str]:
        reasons = list(self.problem.obstacles(name))
        if name not in self._tiers:
            prefix = f"affinity {self.term.name}: " if self.term.name else ""
            cluster = self.problem.candidates[name].cluster
            yield from (prefix + reason for reason in objections(self.term.tiers[0], cluster))
            yield from self._elsewhere(name)
        elif not reasons:
            reasons.append(self._left_out(name))
        yield from reasons

    def _elsewhere(self, name: str) -> Iterator[str]:
        for term, tiers in self._other_terms:
            if name in tiers:
                failure = self.failures.get(term)
                state = f"failed: {failure.message}" if failure else "is not in use"
                yield f"it matches affinity {term}, which {state}"

    def _left_out(self, name: str) -> str:
        """Why a cluster that passed every filter has no copy."""
        problem = self.problem
        if problem.method.needs_room and not problem.room([name])[name]:
            return "it has no room for a replica"
        if problem.fits_components and not problem.capacity([name])[name]:
            return "it has no room for all the components"
        if self.term.name in self.failures:
            return f"it fits, but scheduling failed: {self.failures[self.term.name].message}"
        if (
            method_of(problem.demand.placement) is Method.STATIC
            and self._is_divided
            and not self._weights[name]
        ):
            return "no entry of staticWeightList matches it"
        if problem.fits_components:
            return "it has room for all the components, but they go whole to another cluster"
        if self.settled or (not problem.total and problem.method.needs_room):
            return "it fits, but the replicas are all placed, and stay until they are next scheduled"
        share = self.outcome.passed_over.get(name)
        if share is None:
            groups = self._groups(name)
            own = f" (it has {groups})" if groups else ""
            return f"it fits, but spreadConstraints are met by clusters that rank higher{own}"
        if share.basis:
            return str(share)
        return f"it has room for {problem.room([name])[name]} replicas, but is not needed"

    def _groups(self, name: str) -> str:
        cluster = self.problem.candidates[name].cluster
        return "; ".join(
            f"{subject(constraint)} {', '.join(groups_of(constraint, cluster))}"
            for constraint in self.problem.demand.placement.spread_constraints
            if subject(constraint) != "cluster"
        )
