"""OverridePolicy and its cluster-scoped twin."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from navarch.api.fields import MAX_SELECTORS, PER_CLUSTER, Name, Pointer, filled
from navarch.api.kinds.selectors import ClusterAffinity, ResourceSelector
from navarch.api.model import Metadata, Model, Rule

Operator = Literal["add", "remove", "replace"]

_CHANGES = Meta(max_length=256)


class ImagePredicate(Model, frozen=True, kw_only=True):
    """Points at one image."""

    path: Pointer
    """A JSON pointer to the image string."""


class ImageOverrider(Model, frozen=True, kw_only=True):
    """Changes one part of an image name."""

    component: Literal["Registry", "Repository", "Tag"]
    """The part. Tag stands for the tag or the digest."""
    operator: Operator
    """add appends to the part, replace sets it and remove drops it."""
    value: str = ""
    """The text to append or set."""
    predicate: ImagePredicate | None = None
    """The one image to change. Unset means every container's."""


class CommandOverrider(Model, frozen=True, kw_only=True):
    """Changes a container's command or arguments."""

    container_name: Name
    """The container."""
    operator: Literal["add", "remove"]
    """add appends the values; remove drops every equal item."""
    value: tuple[str, ...] = ()
    """The items."""


class MetadataOverrider(Model, frozen=True, kw_only=True):
    """Changes an object's own labels or annotations."""

    operator: Operator
    """add sets keys; replace and remove touch only keys that exist."""
    value: dict[str, str]
    """The keys and values."""


class EmbeddedPatch(Model, frozen=True, kw_only=True):
    """One change to a document that is held in a string."""

    sub_path: Pointer
    """A JSON pointer into the document."""
    operator: Operator
    """The JSON Patch operation."""
    value: Any = None
    """The value to add or set."""


class FieldOverrider(Model, frozen=True, kw_only=True):
    """Patches a JSON or YAML document that is held in a string."""

    field_path: Pointer
    """A JSON pointer to the string."""
    json: Annotated[tuple[EmbeddedPatch, ...], _CHANGES] = ()
    """Changes, if the string is JSON."""
    yaml: Annotated[tuple[EmbeddedPatch, ...], _CHANGES] = ()
    """Changes, if the string is YAML. Its comments are lost."""

    rules = (Rule(f"{filled('self.json')} != {filled('self.yaml')}", "give exactly one of json and yaml"),)


class PlaintextOverrider(Model, frozen=True, kw_only=True):
    """One JSON Patch operation."""

    path: Pointer
    """A JSON pointer into the object."""
    operator: Operator
    """The operation."""
    value: Any = None
    """The value to add or set."""


class Overriders(Model, frozen=True, kw_only=True):
    """Changes, made in this order: image, command, args, labels, annotations, field, plaintext."""

    image_overrider: Annotated[tuple[ImageOverrider, ...], _CHANGES] = ()
    """Changes to images."""
    command_overrider: Annotated[tuple[CommandOverrider, ...], _CHANGES] = ()
    """Changes to commands."""
    args_overrider: Annotated[tuple[CommandOverrider, ...], _CHANGES] = ()
    """Changes to arguments."""
    labels_overrider: Annotated[tuple[MetadataOverrider, ...], _CHANGES] = ()
    """Changes to labels."""
    annotations_overrider: Annotated[tuple[MetadataOverrider, ...], _CHANGES] = ()
    """Changes to annotations."""
    field_overrider: Annotated[tuple[FieldOverrider, ...], _CHANGES] = ()
    """Changes inside embedded documents."""
    plaintext: Annotated[tuple[PlaintextOverrider, ...], _CHANGES] = ()
    """Changes anywhere."""


# Go clients send `overriders: {}` beside overrideRules, which mixes nothing.
_ANY_CHANGE = " || ".join(filled(f"self.overriders.{name}") for name in Overriders.__struct_encode_fields__)


class OverrideRule(Model, frozen=True, kw_only=True):
    """Changes for some clusters."""

    overriders: Overriders
    """The changes."""
    target_cluster: ClusterAffinity | None = None
    """The clusters. Unset means all."""


class OverrideSpec(Model, frozen=True, kw_only=True):
    """What to change, and where."""

    resource_selectors: Annotated[tuple[ResourceSelector, ...], Meta(max_length=MAX_SELECTORS)] = ()
    """The templates. None means every one."""
    override_rules: Annotated[tuple[OverrideRule, ...], PER_CLUSTER] = ()
    """The rules, applied in order."""
    target_cluster: ClusterAffinity | None = None
    """The clusters of the older, single-rule form."""
    overriders: Overriders | None = None
    """The changes of the older, single-rule form."""

    rules = (
        Rule(
            f"!{filled('self.overrideRules')} || !has(self.targetCluster)"
            f" && !(has(self.overriders) && ({_ANY_CHANGE}))",
            "overrideRules cannot be used together with the older targetCluster and overriders",
            "overrideRules",
        ),
    )


class OverridePolicy(Model, frozen=True, kw_only=True):
    """Makes a template's copies differ from cluster to cluster."""

    metadata: Metadata
    spec: OverrideSpec
    """What to change, and where."""

    @property
    def kind(self) -> str:
        return "OverridePolicy" if self.metadata.namespace else "ClusterOverridePolicy"
