"""Runs a StatusCollector's query, given the values of its expressions."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from navarch.api.kinds.kubestellar import (
    ColumnError,
    Destination,
    QueryResult,
    ResultCell,
    ResultRow,
    RowError,
    StatusCollector,
    StatusCollectorSpec,
)
from navarch.dialects.kubestellar.cel import Value
from navarch.objects.clock import format_time
from navarch.objects.digests import digest
from navarch.objects.identity import Obj

_DEFAULT_LIMIT = 20
_MAX_ERRORS = 20
_NON_FINITE = {"inf": "+Inf", "-inf": "-Inf", "nan": "NaN"}
_AGGREGATES: Mapping[str, Callable[[Sequence[float]], float]] = {
    "COUNT": sum,
    "SUM": sum,
    "AVG": lambda numbers: sum(numbers) / len(numbers) if numbers else math.nan,
    "MIN": lambda numbers: min(numbers, default=math.inf),
    "MAX": lambda numbers: max(numbers, default=-math.inf),
}


class _Record(NamedTuple):
    cells: tuple[ResultCell, ...]
    subjects: tuple[float, ...]


class _RowFailedError(Exception):
    """An expression failed for one row. The arguments are the column and the cause."""


def expressions(spec: StatusCollectorSpec) -> dict[str, str]:
    found = {"filter": spec.filter} if spec.filter else {}
    found |= {f"select[{at}].def": column.definition for at, column in enumerate(spec.select)}
    found |= {f"groupBy[{at}].def": column.definition for at, column in enumerate(spec.group_by)}
    subjects = enumerate(column.subject for column in spec.combined_fields)
    return found | {f"combinedFields[{at}].subject": subject for at, subject in subjects if subject}


def form_errors(spec: StatusCollectorSpec) -> Iterator[str]:
    if spec.select and (spec.combined_fields or spec.group_by):
        yield "select cannot be used together with combinedFields or groupBy"
    elif not spec.select and not spec.combined_fields:
        yield "either select or combinedFields is needed"
    for at, column in enumerate(spec.combined_fields):
        if column.type not in _AGGREGATES:
            yield f"combinedFields[{at}].type must be one of {', '.join(_AGGREGATES)}"
        elif (column.type == "COUNT") == bool(column.subject):
            yield f"combinedFields[{at}]: {column.type} {'takes no' if column.subject else 'needs a'} subject"


def failed_query(collector: StatusCollector, cause: str) -> QueryResult:
    return _result(collector, (), aggregation_errors=(ColumnError(column_name="", error=cause),))


def run_query(collector: StatusCollector, values: Mapping[str, Mapping[str, Value]]) -> QueryResult:
    """Build the result. `values` has, for each cluster, the value of each expression by its text."""
    spec, records, errors = collector.spec, [], []
    for cluster in sorted(values):
        try:
            if _passes(spec, values[cluster]):
                records.append(_record(spec, values[cluster]))
        except _RowFailedError as failure:
            column, cause = failure.args
            errors.append(RowError(column_name=column, error=cause, wec=Destination(cluster_id=cluster)))
    rows = [ResultRow(columns=row.cells) for row in records] if spec.select else _grouped(spec, records)
    return _result(collector, rows[: spec.limit or _DEFAULT_LIMIT], row_errors=tuple(errors[:_MAX_ERRORS]))


def _result(collector: StatusCollector, rows: Sequence[ResultRow], **errors: Any) -> QueryResult:
    spec = collector.spec
    names = [column.name for column in spec.select or spec.group_by]
    names += [column.name for column in spec.combined_fields]
    return QueryResult(name=collector.metadata.name, column_names=tuple(names), rows=tuple(rows), **errors)


def _passes(spec: StatusCollectorSpec, values: Mapping[str, Value]) -> bool:
    verdict = _value("", values[spec.filter]) if spec.filter else True
    if not isinstance(verdict, bool | None):
        raise _RowFailedError("", "the filter must give true, false or null")
    return bool(verdict)


def _record(spec: StatusCollectorSpec, values: Mapping[str, Value]) -> _Record:
    cells = (_cell(_value(column.name, values[column.definition])) for column in spec.select or spec.group_by)
    subjects = (
        _number(field.name, values[field.subject]) if field.subject else 1 for field in spec.combined_fields
    )
    return _Record(tuple(cells), tuple(subjects))


def _value(column: str, value: Value) -> Any:
    if value.error:
        raise _RowFailedError(column, value.error)
    return value.json


def _number(column: str, value: Value) -> float:
    if type(found := _value(column, value)) in (int, float, str):
        with suppress(ValueError):
            return float(found)
    raise _RowFailedError(column, "the subject is not a number")


def _grouped(spec: StatusCollectorSpec, records: Sequence[_Record]) -> list[ResultRow]:
    groups: dict[bytes, list[_Record]] = {} if spec.group_by else {b"[]": []}
    for record in records:
        groups.setdefault(msgspec.json.encode(record.cells, order="sorted"), []).append(record)
    rows = []
    for _, members in sorted(groups.items()):
        cells = list(members[0].cells if members else ())
        for at, column in enumerate(spec.combined_fields):
            aggregate = _AGGREGATES.get(column.type, sum)
            cells.append(_cell(aggregate([record.subjects[at] for record in members])))
        rows.append(ResultRow(columns=tuple(cells)))
    return rows


def _cell(value: Any) -> ResultCell:
    match value:
        case bool():
            return ResultCell(type="Bool", truth=value)
        case int() | float():
            text = str(value).removesuffix(".0")
            return ResultCell(type="Number", number=_NON_FINITE.get(text, text))
        case str():
            return ResultCell(type="String", string=value)
        case dict():
            return ResultCell(type="Object", object=value)
        case list():
            return ResultCell(type="Array", array=value)
    return ResultCell(type="Null")


RETURNED_AT = "navarch.io/returned-at"
"""Annotation on a CombinedStatus. When the hub first collected each cluster's present status."""


def dated_rows(statuses: Mapping[str, Obj], record: str, now: datetime) -> tuple[dict[str, Obj], str]:
    """The rows for a query, and the record as it should be now."""
    try:
        known = msgspec.json.decode(record, type=dict[str, tuple[str, datetime]])
    except ValueError:
        known = {}
    rows, dates = {}, {}
    for name, status in statuses.items():
        fingerprint = digest(status)
        seen, since = known.get(name, ("", now))
        updated = format_time(since if seen == fingerprint else now)
        rows[name], dates[name] = {"status": status, "updated": updated}, (fingerprint, updated)
    return rows, msgspec.json.encode(dates, order="sorted").decode()
