"""Merges the claims on one cluster into one copy's settings. No rule depends on their order."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from navarch.api.delivery import DriftMode, Handling
from navarch.api.kinds.bindings import BindingSpec, JobDivision
from navarch.dialects.claims import Author
from navarch.dialects.karmada import author_of
from navarch.interpreters.interpreter import Share
from navarch.objects.apportion import Split
from navarch.planner.placement.draft import Draft
from navarch.planner.placement.eviction import is_direct
from navarch.planner.scheduling import divides

_DRIFT_PRECEDENCE = (DriftMode.REPORT, DriftMode.IGNORE, DriftMode.REPAIR)
_OPTIONS = {
    "drift": "the drift mode",
    "adopt": "adopting a local object",
    "recreate": "re-creating the copy",
    "create_only": "createOnly",
}


class CopySettings(Struct, frozen=True, kw_only=True, cache_hash=True):
    """The share, handling and authors of one cluster's copy."""

    share: Share | None
    """With no share, the copy has the template's own replicas."""
    handling: Handling
    authors: tuple[Author, ...] = ()
    """The policies that put it there, in order."""
    governed: bool = False
    """The template's own propagation policy is among them."""
    propagated: bool = True
    """Something besides BindingPolicies and Subscriptions wants it there."""
    claimed: bool = False
    """A BindingPolicy or a Subscription wants it there."""
    disagreement: str = ""
    state: tuple[tuple[str, str], ...] = ()
    """The values that it carries from the status of an evicted copy, with their keys."""


def merge_settings(draft: Draft) -> dict[str, CopySettings]:
    spec, policy = draft.binding.spec, author_of(draft.binding)
    own = _own_shares(spec)
    pulled = {target.name for dependent in spec.required_by for target in dependent.clusters}
    states = {name: tuple(it.values.items()) for it in spec.preserved_state for name in it.clusters}
    own_authors: tuple[Author, ...] = (policy,) if policy else ()
    settings = {}
    for name, share in shares(spec).items():
        authors = own_authors if name in own else ()
        governed = bool(authors)
        if name in draft.pulled_by:
            authors = tuple(sorted({*draft.pulled_by[name], *authors}))
        settings[name] = CopySettings(
            share=share,
            handling=draft.options.handling,
            authors=authors,
            governed=governed,
            propagated=governed or name in pulled,
            state=states.get(name, ()),
        )
    if not draft.claim_schedules:
        return settings
    return {name: _with_claims(draft, name, common, own) for name, common in settings.items()}


def shares(spec: BindingSpec) -> dict[str, Share | None]:
    """Each cluster's share: the largest that anything asks for. None is a whole copy."""
    largest = _own_shares(spec)
    for target in spec.added_targets():
        other = largest.get(target.name, Share(-1))
        if target.replicas is None:
            largest[target.name] = None
        elif other is not None and other.replicas < target.replicas:
            largest[target.name] = Share(target.replicas, target.name)
    for kept in spec.kept_shares:
        if (share := largest.get(kept.name)) and share.replicas < (kept.replicas or 0):
            largest[kept.name] = Share(kept.replicas or 0, kept.name)
    return largest


def share_sizes(spec: BindingSpec) -> dict[str, int | None]:
    """The replicas of each cluster's share. None is a whole copy."""
    return {name: share.replicas if share else None for name, share in shares(spec).items()}


def placed_sizes(spec: BindingSpec) -> dict[str, int | None]:
    """The same once every move is over."""
    return share_sizes(replace(spec, graceful_eviction_tasks=(), kept_shares=()))


def _own_shares(spec: BindingSpec) -> dict[str, Share | None]:
    if spec.job and spec.clusters:
        return _job_shares(spec, spec.job)
    divided = spec.placement is not None and divides(spec.placement)
    weights = {target.name: target.replicas or 0 for target in spec.clusters} if divided else {}
    split = Split(weights) if weights else None
    tasks = (task for task in spec.graceful_eviction_tasks if not is_direct(task))
    counts = {task.from_cluster: task.replicas if divided else None for task in tasks}
    counts |= {target.name: target.replicas for target in spec.clusters}
    return {
        name: None
        if count is None or (count == spec.replicas and len(weights) < 2)
        else Share(count, name, split)
        for name, count in counts.items()
    }


def _job_shares(spec: BindingSpec, job: JobDivision) -> dict[str, Share | None]:
    parts = {part.name: part.completions for part in job.parts}
    is_alone = len(spec.clusters) == 1 and [*parts.values()] == [job.completions]
    return {
        target.name: None
        if is_alone and target.replicas == spec.replicas
        else Share(target.replicas or 0, target.name, completions=parts.get(target.name))
        for target in spec.clusters
    }


def _with_claims(
    draft: Draft, cluster: str, settings: CopySettings, own: Mapping[str, Share | None]
) -> CopySettings:
    claim_schedules = [schedule for schedule in draft.claim_schedules if cluster in schedule.shares]
    if not claim_schedules:
        return settings
    counts = {schedule.record.source: schedule.shares[cluster] for schedule in claim_schedules}
    deciding = [schedule.record.source for schedule in claim_schedules if not schedule.claim.yields]
    voters = deciding if deciding or settings.propagated else counts
    handlings = {source: draft.claim_handling[source] for source in voters}
    if settings.propagated:
        source = ", ".join(author.source for author in settings.authors) or "a held dependent"
        handlings[source] = settings.handling
        counts[source] = share.replicas if (share := own.get(cluster)) else None
    handling = _most_careful(list(handlings.values()))
    if any(count is not None for count in counts.values()):
        counts = {source: draft.binding.spec.replicas if n is None else n for source, n in counts.items()}
    return replace(
        settings,
        handling=handling,
        authors=tuple(sorted([*settings.authors, *(schedule.claim.author for schedule in claim_schedules)])),
        claimed=True,
        disagreement=", and ".join(_disagreements(counts, handlings, handling)),
    )


def _most_careful(handlings: Sequence[Handling]) -> Handling:
    return replace(
        handlings[0],
        drift=min((handling.drift for handling in handlings), key=_DRIFT_PRECEDENCE.index),
        member_fields=tuple(sorted({path for handling in handlings for path in handling.member_fields})),
        adopt=all(handling.adopt for handling in handlings),
        recreate=all(handling.recreate for handling in handlings),
        create_only=any(handling.create_only for handling in handlings),
        whole_status=any(handling.whole_status for handling in handlings),
    )


def _disagreements(
    counts: Mapping[str, int | None], handlings: Mapping[str, Handling], merged: Handling
) -> Iterator[str]:
    if len(set(counts.values())) > 1:
        asked = ", ".join(f"{source} asks for {counts[source]}" for source in sorted(counts))
        yield f"claims disagree on replicas ({asked}), so the largest count applies"
    for option, subject in _OPTIONS.items():
        overruled = [s for s in sorted(handlings) if getattr(handlings[s], option) != getattr(merged, option)]
        if overruled:
            careful = ", ".join(source for source in sorted(handlings) if source not in overruled)
            yield f"claims disagree on {subject}, so the careful {careful} overrules {', '.join(overruled)}"


def is_divided(spec: BindingSpec) -> bool:
    shared = any(target.replicas is not None for claim in spec.claims for target in claim.clusters)
    return shared or (spec.placement is not None and divides(spec.placement))
