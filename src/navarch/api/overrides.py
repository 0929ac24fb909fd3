"""OverridePolicy and its cluster-scoped twin."""

from typing import Any, Literal

from navarch.api.model import Metadata, Model
from navarch.api.selectors import ClusterAffinity, ResourceSelector

Operator = Literal["add", "remove", "replace"]


class ImagePredicate(Model, frozen=True, kw_only=True):
    """Points at one image."""

    path: str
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

    container_name: str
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

    sub_path: str
    """A JSON pointer into the document."""
    operator: Operator
    """The JSON Patch operation."""
    value: Any = None
    """The value to add or set."""


class FieldOverrider(Model, frozen=True, kw_only=True):
    """Patches a JSON or YAML document that is held in a string."""

    field_path: str
    """A JSON pointer to the string."""
    json: tuple[EmbeddedPatch, ...] = ()
    """Changes, if the string is JSON."""
    yaml: tuple[EmbeddedPatch, ...] = ()
    """Changes, if the string is YAML. Its comments are lost."""


class PlaintextOverrider(Model, frozen=True, kw_only=True):
    """One JSON Patch operation."""

    path: str
    """A JSON pointer into the object."""
    operator: Operator
    """The operation."""
    value: Any = None
    """The value to add or set."""


class Overriders(Model, frozen=True, kw_only=True):
    """Changes, made in this order: image, command, args, labels, annotations, field, plaintext."""

    image_overrider: tuple[ImageOverrider, ...] = ()
    """Changes to images."""
    command_overrider: tuple[CommandOverrider, ...] = ()
    """Changes to commands."""
    args_overrider: tuple[CommandOverrider, ...] = ()
    """Changes to arguments."""
    labels_overrider: tuple[MetadataOverrider, ...] = ()
    """Changes to labels."""
    annotations_overrider: tuple[MetadataOverrider, ...] = ()
    """Changes to annotations."""
    field_overrider: tuple[FieldOverrider, ...] = ()
    """Changes inside embedded documents."""
    plaintext: tuple[PlaintextOverrider, ...] = ()
    """Changes anywhere."""


class OverrideRule(Model, frozen=True, kw_only=True):
    """Changes for some clusters."""

    overriders: Overriders
    """The changes."""
    target_cluster: ClusterAffinity | None = None
    """The clusters. Unset means all."""


class OverrideSpec(Model, frozen=True, kw_only=True):
    """What to change, and where."""

    resource_selectors: tuple[ResourceSelector, ...] = ()
    """The templates. None means every one."""
    override_rules: tuple[OverrideRule, ...] = ()
    """The rules, applied in order."""
    target_cluster: ClusterAffinity | None = None
    """The clusters of the older, single-rule form."""
    overriders: Overriders | None = None
    """The changes of the older, single-rule form."""


class OverridePolicy(Model, frozen=True, kw_only=True):
    """Makes a template's copies differ from cluster to cluster."""

    metadata: Metadata
    spec: OverrideSpec
    """What to change, and where."""

    @property
    def kind(self) -> str:
        return "OverridePolicy" if self.metadata.namespace else "ClusterOverridePolicy"
