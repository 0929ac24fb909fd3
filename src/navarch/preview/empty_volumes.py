"""Finds where a workload that moves will start on an empty volume. Pure."""

from collections.abc import Mapping

import msgspec

from navarch.api.delivery import Action
from navarch.interpreters.volumes import claim_templates, mounted_claims
from navarch.objects.identity import VOLUME_CLAIM, Key
from navarch.objects.text import name_some
from navarch.planner.model.results import Role
from navarch.simulator.outcomes import Outcome, PredictedCopy


def empty_volumes(key: Key, before: Mapping[Key, Outcome], after: Mapping[Key, Outcome]) -> dict[str, str]:
    """A note for each cluster that takes over replicas and lacks their data, which does not move."""
    old, new = before.get(key, Outcome()).copies, after[key].copies
    losing = sorted(name for name, copy in new.items() if _size(copy) < _size(old.get(name)))
    notes = {}
    for name, copy in new.items() if losing else ():
        if _size(copy) <= _size(old.get(name)) or not copy.intent.manifest:
            continue
        manifest = msgspec.json.decode(copy.intent.manifest)
        returns = name in old and bool(old[name].retention)
        claims = [] if returns else [f"{template}-{key.name}-*" for template in claim_templates(manifest)]
        for claim in mounted_claims(manifest):
            if _is_new(Key(*VOLUME_CLAIM, key.namespace, claim), name, before, after):
                claims.append(claim)
        if claims:
            volumes = name_some(claims)
            notes[name] = f"it starts on an empty volume ({volumes}); the data stays on {name_some(losing)}"
    return notes


def _size(copy: PredictedCopy | None) -> int:
    """The replicas that the cluster ends up with. A kind without replicas counts as one."""
    if copy is None or copy.role not in (Role.PLACED, None):
        return 0
    if copy.intent.action in (Action.REMOVE, Action.RELEASE):
        return 0
    return 1 if copy.replicas is None else copy.replicas


def _is_new(claim: Key, cluster: str, before: Mapping[Key, Outcome], after: Mapping[Key, Outcome]) -> bool:
    """Whether the hub sends the claim to the cluster, and it has never been bound there."""
    if cluster not in after.get(claim, Outcome()).copies:
        return False
    old = before.get(claim, Outcome()).copies.get(cluster)
    recorded = old.delivery.recorded if old else None
    return old is None or (recorded is not None and recorded.status is not None and not recorded.bound)
