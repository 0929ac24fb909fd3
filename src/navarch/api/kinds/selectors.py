"""The selectors with which policies match objects and clusters."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Annotated, Literal

from msgspec import Meta

from navarch.api import fields
from navarch.api.model import Model, Rule
from navarch.objects.identity import EVERY_KIND, GroupKind, Key

WILDCARD = "*"

_TERMS = {
    "In": "{key} in ({values})",
    "NotIn": "{key} notin ({values})",
    "Exists": "{key}",
    "DoesNotExist": "!{key}",
}
_LABEL_KEYS = fields.checked(
    f"self.all(key, key.matches('{fields.LABEL_KEY}'))", "each key must be a valid label key"
)
_SOME_CLUSTERS = fields.checked(
    "size(self) > 0", "an empty list would select every cluster: name one, or leave clusterNames out"
)


class LabelRequirement(Model, frozen=True, kw_only=True):
    """LabelRequirement relates a label key to a set of values."""

    key: fields.LabelKey
    """Label key that the requirement applies to."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """Relation of the label to the values."""
    values: Annotated[tuple[fields.LabelValue, ...], fields.PER_CLUSTER] = ()
    """Label values. Required for In and NotIn, and not allowed for Exists and DoesNotExist."""

    rules = (
        Rule(
            f"(self.operator in ['In', 'NotIn']) == {fields.filled('self.values')}",
            "In and NotIn need values; Exists and DoesNotExist take none",
            "values",
        ),
    )

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("In", "NotIn"):
            return (labels.get(self.key) in self.values) == (self.operator == "In")
        return (self.key in labels) == (self.operator == "Exists")


class LabelSelector(Model, frozen=True, kw_only=True):
    """LabelSelector matches labels that meet all its requirements. An empty one matches everything."""

    match_labels: Annotated[dict[str, fields.LabelValue], fields.SHORT, _LABEL_KEYS] = {}
    """Labels that must be present with exactly these values."""
    match_expressions: Annotated[tuple[LabelRequirement, ...], fields.SHORT] = ()
    """Label requirements, which must all be met."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )

    def as_text(self) -> str:
        """As it is written in a URL."""
        terms = [f"{key}={value}" for key, value in self.match_labels.items()]
        for term in self.match_expressions:
            terms.append(_TERMS[term.operator].format(key=term.key, values=",".join(term.values)))
        return ",".join(terms)


class Precision(IntEnum):
    """How exactly a selector matches an object. It is Karmada's implicit priority, with wildcards below."""

    NONE = 0
    ANY_KIND = 1
    ANY_KIND_WITH_LABELS = 2
    KIND = 3
    LABELS = 4
    NAME = 5


class ResourceSelector(Model, frozen=True, kw_only=True):
    """ResourceSelector selects objects on the hub, of one kind or of every kind."""

    api_version: fields.Name
    """API group of the objects, with any version that the hub serves. "*" if kind is "*"."""
    kind: fields.Name
    """Kind of the objects, or "*" for every kind, without what the hub generates or Helm records."""
    namespace: str = ""
    """Namespace of the objects. A namespaced policy selects only in its own namespace."""
    name: str = ""
    """Name of the one object to select. If it is set, labelSelector is ignored."""
    label_selector: LabelSelector | None = None
    """Label selector for the objects."""

    rules = (
        Rule(
            "(self.apiVersion == '*') == (self.kind == '*')",
            'apiVersion and kind must both be "*", or neither',
            "kind",
        ),
        Rule(
            f"self.kind != '*' || !{fields.filled('self.name')}",
            'with kind "*", select by labels or by namespace, not by name',
            "name",
        ),
    )

    @property
    def is_wildcard(self) -> bool:
        return self.kind == WILDCARD and self.api_version == WILDCARD and not self.name

    @property
    def group_kind(self) -> GroupKind:
        """`EVERY_KIND` for a wildcard."""
        return EVERY_KIND if self.is_wildcard else GroupKind.of(self.api_version, self.kind)

    def covers_kind(self, key: Key) -> bool:
        return self.group_kind.group == key.group if self.kind == key.kind else self.is_wildcard

    def scope(self, policy_namespace: str) -> Key:
        """The key that bounds what this can select. An empty part stands for any."""
        return Key(*self.group_kind, policy_namespace or self.namespace, self.name)

    def precision(self, key: Key, labels: Mapping[str, str]) -> Precision:
        if not self.covers_kind(key) or self.namespace not in ("", key.namespace):
            return Precision.NONE
        if self.name:
            return Precision.NAME if self.name == key.name else Precision.NONE
        if self.label_selector is None:
            return Precision.KIND if self.kind == key.kind else Precision.ANY_KIND
        if not self.label_selector.matches(labels):
            return Precision.NONE
        return Precision.LABELS if self.kind == key.kind else Precision.ANY_KIND_WITH_LABELS


ResourceSelectors = Annotated[
    tuple[ResourceSelector, ...], Meta(min_length=1, max_length=fields.MAX_SELECTORS)
]


class FieldRequirement(Model, frozen=True, kw_only=True):
    """FieldRequirement relates a cluster's provider, region or zone to a set of values."""

    key: Literal["provider", "region", "zone"]
    """Field of the Cluster that the requirement applies to."""
    operator: Literal["In", "NotIn"]
    """Relation of the field to the values. An unset field fails In and passes NotIn."""
    values: Annotated[tuple[str, ...], fields.PER_CLUSTER] = ()
    """Values to compare the field with."""

    rules = (Rule(fields.filled("self.values"), "In and NotIn need values", "values"),)


class FieldSelector(Model, frozen=True, kw_only=True):
    """FieldSelector matches clusters by provider, region and zone."""

    match_expressions: Annotated[tuple[FieldRequirement, ...], fields.SHORT] = ()
    """Field requirements, which must all be met."""


class ClusterAffinity(Model, frozen=True, kw_only=True):
    """ClusterAffinity selects the clusters that match every field that is set, or all if none is."""

    cluster_names: Annotated[fields.ClusterList, _SOME_CLUSTERS] = ()
    """Names of the clusters that may be selected. Unset means any, and an empty list is refused."""
    exclude: fields.ClusterList = ()
    """Names of the clusters that are never selected."""
    label_selector: LabelSelector | None = None
    """Label selector for the clusters."""
    field_selector: FieldSelector | None = None
    """Selector for the clusters' provider, region and zone."""
