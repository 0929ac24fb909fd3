"""KubeStellar's kinds."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from navarch.api.conditions import Condition
from navarch.api.fields import FEW, PER_CLUSTER, Name, filled
from navarch.api.kinds.selectors import LabelSelector
from navarch.api.model import Metadata, Model, Rule

MOST_ROWS = 2000

Names = Annotated[tuple[Annotated[str, Meta(max_length=253)], ...], PER_CLUSTER]
Selectors = Annotated[tuple[LabelSelector, ...], Meta(max_length=32)]
Expression = Annotated[str, Meta(max_length=4096)]


def _lists_some(test: str) -> str:
    return f"{filled(f'self.{test}')} && !('*' in self.{test})"


def _selects_some(test: str) -> str:
    narrow = f"{filled('s.matchLabels')} || {filled('s.matchExpressions')}"
    return f"{filled(f'self.{test}')} && self.{test}.all(s, {narrow})"


class DownsyncClause(Model, frozen=True, kw_only=True):
    """Selects the objects that pass all six tests. A test that is left out passes everything."""

    api_group: str | None = None
    """The object's group. The empty string is the core group."""
    resources: Names = ()
    """Lower-case plurals, or *."""
    namespaces: Names = ()
    """Names, or *. Real names leave out cluster-scoped objects."""
    namespace_selectors: Selectors = ()
    """Labels of the object's namespace. A cluster-scoped object passes only an empty selector."""
    object_selectors: Selectors = ()
    """The object's own labels."""
    object_names: Names = ()
    """Exact names, or *."""
    create_only: bool = False
    """Create a missing copy, and never update one."""
    status_collectors: Annotated[tuple[Name, ...], FEW] = ()
    """StatusCollectors to run over the copies."""
    want_singleton_reported_state: bool = False
    """Give the hub's object the whole status of its one copy."""
    want_multi_wec_reported_state: bool = field(default=False, name="wantMultiWECReportedState")
    """Give the hub's object the merged status of its copies."""

    rules = (
        Rule(
            " || ".join(
                [
                    "has(self.apiGroup)",
                    *map(_lists_some, ("resources", "namespaces", "objectNames")),
                    *map(_selects_some, ("namespaceSelectors", "objectSelectors")),
                ]
            ),
            "a downsync clause must restrict something: set apiGroup, resources, namespaces, "
            "namespaceSelectors, objectSelectors or objectNames",
        ),
    )


class BindingPolicySpec(Model, frozen=True, kw_only=True):
    """Which objects go to which clusters."""

    cluster_selectors: Annotated[tuple[LabelSelector, ...], PER_CLUSTER] = ()
    """The clusters. One matching selector is enough, and an empty list picks none."""
    downsync: Annotated[tuple[DownsyncClause, ...], Meta(max_length=128)] = ()
    """The objects. One matching clause is enough."""


class Checked(Model, frozen=True, kw_only=True):
    """What the hub makes of the spec."""

    observed_generation: int = 0
    """The generation that this describes."""
    errors: tuple[str, ...] = ()
    """What is wrong."""


class BindingPolicyStatus(Checked, frozen=True, kw_only=True):
    """How the policy's copies fare."""

    conditions: tuple[Condition, ...] = ()
    """Synced, Ready and StatusCollectorsAvailable."""


class BindingPolicy(Model, frozen=True, kw_only=True):
    """Sends each object that it selects, whole, to each cluster that it selects."""

    metadata: Metadata
    spec: BindingPolicySpec = BindingPolicySpec()
    """Which objects go to which clusters."""
    status: BindingPolicyStatus = BindingPolicyStatus()
    """How the copies fare."""


class CustomTransformSpec(Model, frozen=True, kw_only=True):
    """What to remove, and from which objects."""

    api_group: str
    """The objects' group. The empty string is the core group."""
    resource: Name
    """Their lower-case plural."""
    remove: Annotated[tuple[Annotated[str, Meta(max_length=1024)], ...], Meta(max_length=256)] = ()
    """Paths: $, then steps of the form .name or ["name"]."""


class CustomTransformStatus(Checked, frozen=True, kw_only=True):
    """What the hub makes of the transform."""

    warnings: tuple[str, ...] = ()
    """What may be a mistake."""


class CustomTransform(Model, frozen=True, kw_only=True):
    """Removes fields from every copy of one resource."""

    metadata: Metadata
    spec: CustomTransformSpec
    """What to remove, and from which objects."""
    status: CustomTransformStatus = CustomTransformStatus()
    """What the hub makes of it."""


class NamedExpression(Model, frozen=True, kw_only=True):
    """A column."""

    name: Name
    """Its name."""
    definition: Expression = field(name="def")
    """Its value, in CEL."""


class Aggregate(Model, frozen=True, kw_only=True):
    """A column that sums up a group of rows."""

    name: Name
    """Its name."""
    type: Annotated[str, Meta(max_length=63)]
    """COUNT, SUM, AVG, MIN or MAX."""
    subject: Expression = ""
    """The number to sum up, in CEL. COUNT takes none."""


class StatusCollectorSpec(Model, frozen=True, kw_only=True):
    """A query over one row for each cluster."""

    filter: Expression = ""
    """Keeps the rows for which this CEL is true."""
    select: Annotated[tuple[NamedExpression, ...], FEW] = ()
    """The columns of a result that has a row for each cluster."""
    group_by: Annotated[tuple[NamedExpression, ...], FEW] = ()
    """The columns that form the groups for combinedFields."""
    combined_fields: Annotated[tuple[Aggregate, ...], FEW] = ()
    """The columns of a result that has a row for each group."""
    limit: Annotated[int, Meta(ge=0, le=MOST_ROWS)] = 20
    """The most rows in a result. Zero means the default."""


class StatusCollector(Model, frozen=True, kw_only=True):
    """A query over the copies of an object. BindingPolicies name it, and CombinedStatuses hold the result."""

    metadata: Metadata
    spec: StatusCollectorSpec = StatusCollectorSpec()
    """The query."""
    status: Checked = Checked()
    """What the hub makes of it."""


class ResultCell(Model, frozen=True, kw_only=True):
    """One value."""

    type: Literal["String", "Number", "Bool", "Null", "Object", "Array"]
    """Which of the other fields is set."""
    string: str | None = None
    """A string."""
    number: str | None = field(default=None, name="float")
    """A number, written out."""
    truth: bool | None = field(default=None, name="bool")
    """A boolean."""
    object: Any = None
    """A map."""
    array: Any = None
    """A list."""


class ResultRow(Model, frozen=True, kw_only=True):
    """One cluster, or one group."""

    columns: tuple[ResultCell, ...]
    """In the order of columnNames."""


class Destination(Model, frozen=True, kw_only=True):
    """A cluster."""

    cluster_id: str
    """Its name."""


class ColumnError(Model, frozen=True, kw_only=True):
    """Why a column has no value."""

    column_name: str
    """The column. Empty for the filter, or for the query as a whole."""
    error: str
    """The cause."""


class RowError(ColumnError, frozen=True, kw_only=True):
    """Why a cluster is left out."""

    wec: Destination
    """The cluster."""


class QueryResult(Model, frozen=True, kw_only=True):
    """One StatusCollector's answer."""

    name: str
    """The collector."""
    column_names: tuple[str, ...]
    """Group columns come first."""
    rows: tuple[ResultRow, ...] = ()
    """The values."""
    row_errors: tuple[RowError, ...] = ()
    """Clusters for which an expression failed."""
    aggregation_errors: tuple[ColumnError, ...] = ()
    """Columns that could not be worked out."""


class CombinedStatus(Model, frozen=True, kw_only=True):
    """What one BindingPolicy's StatusCollectors say of one object. The hub writes it."""

    metadata: Metadata
    results: tuple[QueryResult, ...] = ()
    """One for each collector, in order of name."""
