"""How policies point at objects and at clusters."""

from collections.abc import Mapping
from typing import Annotated, Literal

from navarch.api.fields import (
    FEW,
    LABEL_KEY,
    PER_CLUSTER,
    ClusterList,
    LabelKey,
    LabelValue,
    Name,
    checked,
    filled,
)
from navarch.api.model import Model, Rule
from navarch.objects.identity import GroupKind, Key

_LABEL_KEYS = checked(f"self.all(key, key.matches('{LABEL_KEY}'))", "each key must be a valid label key")


class LabelRequirement(Model, frozen=True, kw_only=True):
    """One test of one label."""

    key: LabelKey
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """The test."""
    values: Annotated[tuple[LabelValue, ...], PER_CLUSTER] = ()
    """The values for In and NotIn."""

    rules = (
        Rule(
            f"(self.operator in ['In', 'NotIn']) == {filled('self.values')}",
            "In and NotIn need values; Exists and DoesNotExist take none",
            "values",
        ),
    )

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("In", "NotIn"):
            return (labels.get(self.key) in self.values) == (self.operator == "In")
        return (self.key in labels) == (self.operator == "Exists")


class LabelSelector(Model, frozen=True, kw_only=True):
    """Tests of labels, which must all pass. An empty selector matches everything."""

    match_labels: Annotated[dict[str, LabelValue], FEW, _LABEL_KEYS] = {}
    """Labels that must have exactly these values."""
    match_expressions: Annotated[tuple[LabelRequirement, ...], FEW] = ()
    """Further tests."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )


class ResourceSelector(Model, frozen=True, kw_only=True):
    """Selects objects of one kind."""

    api_version: Name
    """The kind's group and any version of it that the hub serves."""
    kind: Name
    """The kind."""
    namespace: str = ""
    """Only objects in this namespace. A namespaced policy sees its own namespace alone."""
    name: str = ""
    """Only the object of this name. With a name, labelSelector is not consulted."""
    label_selector: LabelSelector | None = None
    """Only objects with these labels."""

    @property
    def group_kind(self) -> GroupKind:
        return GroupKind.of(self.api_version, self.kind)

    def scope(self, policy_namespace: str) -> Key:
        """Bounds what this can select. An empty namespace or name stands for any."""
        return Key(*self.group_kind, policy_namespace or self.namespace, self.name)

    def precision(self, key: Key, labels: Mapping[str, str]) -> int:
        """Karmada's implicit priority: 3 by name, 2 by labels, 1 by kind alone, 0 for no match."""
        if self.kind != key.kind or self.group_kind.group != key.group:
            return 0
        if self.namespace and self.namespace != key.namespace:
            return 0
        if self.name:
            return 3 if self.name == key.name else 0
        if self.label_selector is not None:
            return 2 if self.label_selector.matches(labels) else 0
        return 1


class FieldRequirement(Model, frozen=True, kw_only=True):
    """One test of where a cluster is."""

    key: Literal["provider", "region", "zone"]
    """The field of the Cluster."""
    operator: Literal["In", "NotIn"]
    """The test. A field that is not set fails In and passes NotIn."""
    values: Annotated[tuple[str, ...], PER_CLUSTER] = ()
    """The values to look for."""

    rules = (Rule(filled("self.values"), "In and NotIn need values", "values"),)


class FieldSelector(Model, frozen=True, kw_only=True):
    """Tests of where a cluster is, which must all pass."""

    match_expressions: Annotated[tuple[FieldRequirement, ...], FEW] = ()
    """The tests."""


class ClusterAffinity(Model, frozen=True, kw_only=True):
    """Selects clusters. Each part that is set must match; with none set, every cluster does."""

    cluster_names: ClusterList = ()
    """Only these clusters."""
    exclude: ClusterList = ()
    """Never these clusters."""
    label_selector: LabelSelector | None = None
    """Only clusters with these labels."""
    field_selector: FieldSelector | None = None
    """Only clusters with this provider, region or zone."""
