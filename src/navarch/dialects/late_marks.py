"""Lets copies go out before their template has its policy's marks.

Only the binding has to be written ahead. But the marks raise a Deployment's generation, and its copies
carry that. So the template is rendered as it will be, and its copies are the same whenever it is marked.
"""

from navarch.api.kinds.envelopes import envelope_of
from navarch.dialects.karmada import ClaimMarks, PolicyMatch
from navarch.objects.identity import GroupKind, Key, Obj, annotations_of, labels_of
from navarch.objects.patches import apply_merge_patch

_DEPLOYMENT = GroupKind("apps", "Deployment")
"""The one kind whose generation counts changes to annotations."""


def may_mark_late(template: Obj, policy_match: PolicyMatch) -> bool:
    """Whether no decision would read the marks. Another policy's, or a Lazy one's, must be written first."""
    policy = policy_match.policy
    if policy is None or policy.spec.activation_preference or envelope_of(template):
        return False
    return _is_unmarked(template)


def as_marked(template: Obj, patch: Obj) -> Obj:
    """The template as the API server will store it after the patch, but for its resourceVersion."""
    marked = apply_merge_patch(template, patch)
    if "generation" in marked["metadata"]:
        marked["metadata"]["generation"] = generation_once_marked(Key.of(template), template)
    return marked


def generation_once_marked(key: Key, template: Obj) -> int:
    generation: int = template["metadata"].get("generation", 0)
    return generation + (key.group_kind == _DEPLOYMENT and _is_unmarked(template))


def _is_unmarked(template: Obj) -> bool:
    return ClaimMarks.among(labels_of(template), annotations_of(template)) == ClaimMarks()
