"""The clusters that are ahead of a rollout's record, since that was restored from a backup.

`navarch restore release` names them on the binding. Their copies are only held, so the mark takes nothing
past a wave. It outlasts a later edit, because the record is just as wrong about them then.
"""

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.rollouts import Rollout
from navarch.api.model import Metadata
from navarch.planner.rollout.waves import revision_by_cluster


def marked_ahead(binding: Metadata) -> set[str]:
    return set(filter(None, binding.annotations.get(marks.AHEAD, "").split(",")))


def still_ahead(stored: Binding | None, rollout: Rollout | None) -> set[str]:
    """The marked clusters that have yet to be given the latest revision. A new rollback takes them along."""
    if stored is None or rollout is None or marks.AHEAD not in stored.metadata.annotations:
        return set()
    before = stored.spec.rollout
    if rollout.phase == "RolledBack" and not (before and before.phase == "RolledBack"):
        return set()
    marked, have = marked_ahead(stored.metadata), revision_by_cluster(rollout)
    if rollout.deleted_at:  # Every revision of a deleted template is an earlier one.
        return marked
    # A dependency is placed on a cluster only after its workload is.
    unplaced = rollout.target if rollout.phase == "Complete" else None
    return {name for name in marked if have.get(name, unplaced) != rollout.target}


def with_ahead(metadata: Metadata, clusters: set[str]) -> Metadata:
    annotations = {key: value for key, value in metadata.annotations.items() if key != marks.AHEAD}
    if clusters:
        annotations[marks.AHEAD] = ",".join(sorted(clusters))
    return replace(metadata, annotations=annotations)
