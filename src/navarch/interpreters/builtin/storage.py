"""Volumes and claims, which each member binds itself."""

from navarch.interpreters.aggregation import CopySet
from navarch.interpreters.custom.described import Described, annotation, filled_in
from navarch.interpreters.custom.rules import Phases, phase_in
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig, drop, pick

_BOUND_BY_CONTROLLER = annotation("pv.kubernetes.io/bound-by-controller")


class VolumeClaim(Described):
    def prune(self, template: Obj) -> None:
        if dig(template, *_BOUND_BY_CONTROLLER):
            drop(template, "spec", "volumeName")
        super().prune(template)


class Volume(Described):
    def prune(self, template: Obj) -> None:
        if dig(template, *_BOUND_BY_CONTROLLER):
            drop(template, "spec", "claimRef")
        super().prune(template)

    def complete(self, status: Obj, fleet: CopySet) -> Obj:
        # The API server dates a change of phase itself.
        unchanged = status["phase"] == fleet.old.get("phase")
        return status | pick(fleet.old, "lastPhaseTransitionTime") if unchanged else status


CLAIM = VolumeClaim(
    generated=(
        _BOUND_BY_CONTROLLER,
        annotation("pv.kubernetes.io/bind-completed"),
        annotation("volume.kubernetes.io/selected-node"),
        annotation("volume.kubernetes.io/storage-provisioner"),
        annotation("volume.beta.kubernetes.io/storage-provisioner"),
    ),
    defaulted=(("spec", "storageClassName"),),
    member_fields=tuple(map(filled_in, ("volumeName", "storageClassName", "volumeAttributesClassName"))),
    carried=("accessModes", "capacity"),
    phases=Phases(("Lost", "Pending", "Bound"), unreported="Pending"),
    healthy=(phase_in("Bound"),),
)
VOLUME = Volume(
    generated=(_BOUND_BY_CONTROLLER, ("spec", "claimRef", "uid"), ("spec", "claimRef", "resourceVersion")),
    member_fields=(filled_in("claimRef"),),
    phases=Phases(("Failed", "Pending", "Available", "Bound", "Released"), unreported="Pending"),
)
