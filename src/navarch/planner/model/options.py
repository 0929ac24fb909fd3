"""Reads the annotations that say how copies are treated. A template's own win over its policy's."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as amend

import msgspec
from msgspec.structs import replace

from navarch.api import marks
from navarch.api.delivery import ANNOTATION_CHOICES, PER_CLUSTER_STATUS, RECREATE, DriftMode, Handling
from navarch.api.kinds.bindings import BindingSpec
from navarch.dialects.claims import Claim
from navarch.errors import NavarchError
from navarch.interpreters.aggregation import is_managed_by_tool
from navarch.interpreters.interpreter import Interpreter
from navarch.objects.identity import Key, Obj, annotations_of, labels_of
from navarch.objects.pointers import Path, parse_pointer
from navarch.objects.rbac import ROLE, ROLE_BINDING

_MAX_POINTERS = 256
_RIGHTS = {ROLE: "rules", ROLE_BINDING: "roleRef"}


@dataclass(frozen=True, kw_only=True)
class CopyOptions:
    """How a template's copies are treated, and how their status is returned."""

    handling: Handling = field(default_factory=Handling)
    per_cluster_status: bool = False


def read_options(
    template: Obj,
    policy_annotations: Mapping[str, str],
    interpreter: Interpreter,
    *,
    overwrite: bool,
    claims: Sequence[Claim] = (),
) -> CopyOptions:
    annotations = {**policy_annotations, **annotations_of(template)}
    member_fields = _pointers(annotations.get(marks.MEMBER_OWNED_FIELDS, ""))
    _check_rights_stay_the_hubs(template, member_fields)
    if labels_of(template).get(marks.RETAIN_REPLICAS) == "true":
        member_fields += (replica_field(interpreter),)
    _choice(annotations, marks.RETAIN_DATA)
    conflicts = annotations_of(template).get(marks.CONFLICT_RESOLUTION, "")
    handling = Handling(
        drift=DriftMode(_choice(annotations, marks.DRIFT)),
        member_fields=member_fields,
        adopt={"overwrite": True, "abort": False}.get(conflicts, overwrite),
        recreate=_choice(annotations, marks.ON_IMMUTABLE_CHANGE) == RECREATE,
    )
    votes = (annotations, *({**claim.annotations, **annotations_of(template)} for claim in claims))
    modes = {_choice(source, marks.STATUS_MODE) for source in votes if marks.STATUS_MODE in source}
    per_cluster = PER_CLUSTER_STATUS in modes if modes else is_managed_by_tool(template)
    return CopyOptions(handling=handling, per_cluster_status=per_cluster)


def _check_rights_stay_the_hubs(template: Obj, member_fields: Sequence[Path]) -> None:
    """Refuses to keep a member's rules or roleRef, which a tenant could otherwise adopt and bind."""
    guarded = _RIGHTS.get(Key.of(template).group_kind) if member_fields else None
    if any(path[0] == guarded for path in member_fields):
        raise NavarchError(
            f"the annotation {marks.MEMBER_OWNED_FIELDS} is not valid: "
            f"/{guarded} of a {template['kind']} cannot be left to a member"
        )


def replica_field(interpreter: Interpreter) -> Path:
    return interpreter.replica_field or ("spec", "replicas")


def claim_handling(template: Obj, claim: Claim, interpreter: Interpreter) -> Handling:
    handling = read_options(template, claim.annotations, interpreter, overwrite=False).handling
    return replace(handling, create_only=claim.create_only, whole_status=claim.whole_status)


def validated_claim(claim: Claim) -> Claim:
    """Make a claim with an invalid annotation wait, so that it stops no other claim."""
    valid, fault = validate_annotations(claim.annotations)
    return amend(claim, annotations=valid, waiting=fault) if fault else claim


def validate_annotations(annotations: Mapping[str, str]) -> tuple[dict[str, str], str]:
    """The annotations that are valid, and what is wrong with any others."""
    faults = {}
    for name in sorted(annotations.keys() & {*ANNOTATION_CHOICES, marks.MEMBER_OWNED_FIELDS}):
        try:
            if name in ANNOTATION_CHOICES:
                _choice(annotations, name)
            else:
                _pointers(annotations[name])
        except NavarchError as error:
            faults[name] = str(error)
    valid = {name: value for name, value in annotations.items() if name not in faults}
    return valid, "; ".join(faults.values())


def _choice(annotations: Mapping[str, str], name: str) -> str:
    choices = ANNOTATION_CHOICES[name]
    value = annotations.get(name, choices[0])
    if value not in choices:
        raise NavarchError(
            f"the annotation {name} is {value[:60]!r}, and must be one of {', '.join(choices)}"
        )
    return value


def _pointers(text: str) -> tuple[Path, ...]:
    try:
        is_array = text.lstrip().startswith("[")
        pointers = msgspec.json.decode(text, type=list[str]) if is_array else re.findall(r"[^,\s]+", text)
        if len(pointers) > _MAX_POINTERS:
            raise NavarchError(f"it lists more than {_MAX_POINTERS} fields")
        return tuple(_member_field(pointer) for pointer in pointers)
    except (NavarchError, ValueError) as error:
        raise NavarchError(f"the annotation {marks.MEMBER_OWNED_FIELDS} is not valid: {error}") from None


def _member_field(pointer: str) -> Path:
    path = parse_pointer(pointer)
    is_bookkeeping = path[0] == "metadata" and (len(path) != 3 or marks.is_mark(path[2]))
    if is_bookkeeping or path[0] in ("apiVersion", "kind"):
        raise NavarchError(f"{pointer} cannot be left to a member")
    return path


def opts_out(annotations: Mapping[str, str]) -> bool:
    return annotations.get(marks.RETAIN_DATA) == "false"


def with_opt_out(spec: BindingSpec, template: Obj, votes: Sequence[bool]) -> BindingSpec:
    """Records whether data may go: as the template says, or else if all that want the template agree.

    It is recorded because a policy may be gone by the time that the copy leaves.
    """
    own = annotations_of(template)
    delete = opts_out(own) if marks.RETAIN_DATA in own else all(votes) if votes else spec.delete_data
    return spec if delete == spec.delete_data else replace(spec, delete_data=delete)
