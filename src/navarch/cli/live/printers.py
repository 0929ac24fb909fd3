"""Prints objects from several clusters in kubectl's output formats."""

import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len

from navarch.admin.live.listing import cluster_of
from navarch.cli.output import show_data
from navarch.errors import NavarchError
from navarch.interpreters.jsonpath import JsonPath, JsonPathTemplate, value_text
from navarch.kube.tables import Columns, TableRow, align
from navarch.objects.identity import Key, Obj

FORMATS = "wide, name, json, yaml, jsonpath=TEMPLATE or custom-columns=HEADING:PATH,..."


class PrintOptions(NamedTuple):
    """What the command line says of the output, besides its format."""

    no_headers: bool = False
    with_namespace: bool = False
    with_kind: bool = False
    with_change: bool = False
    """Whether a watch says ADDED, MODIFIED or DELETED."""
    is_one_object: bool = False
    is_one_cluster: bool = False
    label_columns: Sequence[str] = ()
    with_labels: bool = False


class Printer(ABC):
    """Prints a listing at once, or the changes of a watch as they come."""

    def __init__(self, options: PrintOptions) -> None:
        self._options = options

    @abstractmethod
    def print_list(self, groups: Sequence[Sequence[TableRow]], namespace: str) -> None:
        """Each group has the rows of one kind. `namespace` is where they were looked for, if in one."""

    @abstractmethod
    def print_changes(self, change: str, rows: Sequence[TableRow]) -> None: ...

    def _event(self, change: str, row: TableRow) -> Obj:
        return {"type": change, "object": row.obj} if self._options.with_change else row.obj


def printer_for(output: str, options: PrintOptions) -> Printer:
    if (options.label_columns or options.with_labels) and output not in ("", "wide"):
        raise NavarchError("--show-labels and --label-columns are for the default output and for -o wide")
    match output.partition("="):
        case ("" | "wide", "", ""):
            return _ServerColumns(options, is_wide=bool(output))
        case ("name", "", ""):
            return _Names(options._replace(no_headers=True))
        case ("json" | "yaml", "", ""):
            return _Manifests(options, output)
        case ("jsonpath", _, template) if template:
            return _Templated(options, JsonPathTemplate(template))
        case ("custom-columns", _, columns) if columns:
            return _CustomColumns(options, columns)
    raise NavarchError(f"--output must be {FORMATS}, not {output!r}")


def _as_list(groups: Sequence[Sequence[TableRow]]) -> Obj:
    return {"apiVersion": "v1", "kind": "List", "items": [row.obj for rows in groups for row in rows]}


class _Manifests(Printer):
    def __init__(self, options: PrintOptions, language: str) -> None:
        super().__init__(options)
        self._language = language

    def print_list(self, groups: Sequence[Sequence[TableRow]], namespace: str) -> None:
        show_data(_as_list(groups), self._language)

    def print_changes(self, change: str, rows: Sequence[TableRow]) -> None:
        for row in rows:
            if self._language == "yaml":
                print("---")
            show_data(self._event(change, row), self._language)


class _Templated(Printer):
    """A template for a List sees what `-o json` prints. One for an object is filled for each cluster's."""

    def __init__(self, options: PrintOptions, template: JsonPathTemplate) -> None:
        super().__init__(options)
        self._template = template

    def print_list(self, groups: Sequence[Sequence[TableRow]], namespace: str) -> None:
        if self._options.is_one_object and not self._template.reads_items:
            self.print_changes("", [row for rows in groups for row in rows])
        else:
            print(self._template.render(_as_list(groups)), end="", flush=True)

    def print_changes(self, change: str, rows: Sequence[TableRow]) -> None:
        for row in rows:
            text = self._template.render(self._event(change, row))
            if not self._options.is_one_cluster:
                text = "".join(
                    f"[{cluster_of(row)}] {part}\n" for part in text.removesuffix("\n").split("\n")
                )
            print(text, end="", flush=True)


class _Table(Printer):
    """Columns only ever widen, so that a watch's later rows line up with the earlier ones."""

    def __init__(self, options: PrintOptions) -> None:
        super().__init__(options)
        self._widths: list[int] = []

    def _headings(self, rows: Sequence[TableRow]) -> list[str]:
        """Called before the first `_cells` of a table."""
        return []

    @abstractmethod
    def _cells(self, row: TableRow) -> list[object]: ...

    def print_list(self, groups: Sequence[Sequence[TableRow]], namespace: str) -> None:
        if not any(groups):
            print_none_found(namespace)
        self._print_groups([rows for rows in groups if rows])

    def _print_groups(self, groups: Sequence[Sequence[TableRow]]) -> None:
        self.print_changes("", [row for rows in groups for row in rows])

    def print_changes(self, change: str, rows: Sequence[TableRow]) -> None:
        if not rows:
            return
        skipped, lines = 0 if self._options.with_change else 1, list[Sequence[object]]()
        if not self._widths:
            headings = ["EVENT", "CLUSTER", *self._headings(rows)]
            lines += [] if self._options.no_headers else [headings]
        lines += ([change, cluster_of(row), *self._cells(row)] for row in rows)
        texts = [[as_text(cell) for cell in cells[skipped:]] for cells in lines]
        for cells in texts:
            self._widths = list(map(max, zip_longest(self._widths, map(cell_len, cells), fillvalue=0)))
        for cells in texts:
            padded = (
                text + " " * (width - cell_len(text))
                for text, width in zip(cells, self._widths, strict=False)
            )
            sys.stdout.write("   ".join(padded).rstrip() + "\n")
        sys.stdout.flush()


class _Names(_Table):
    def _cells(self, row: TableRow) -> list[object]:
        return [_qualified_name(row)]


class _ServerColumns(_Table):
    def __init__(self, options: PrintOptions, *, is_wide: bool) -> None:
        super().__init__(options)
        self._is_wide = is_wide
        self._columns: Columns = ()
        self._place: list[str] = []

    def _print_groups(self, groups: Sequence[Sequence[TableRow]]) -> None:
        for index, rows in enumerate(groups):
            if index and not self._options.no_headers:
                print()
            self._widths = []
            self.print_changes("", rows)

    def _headings(self, rows: Sequence[TableRow]) -> list[str]:
        layouts = dict.fromkeys(row.columns for row in rows)
        by_name = {column.name: column for columns in layouts for column in columns}
        self._columns = tuple(column for column in by_name.values() if self._is_wide or not column.priority)
        is_placed = self._options.with_namespace and "namespace" in rows[0].obj["metadata"]
        self._place = ["namespace"] if is_placed else []
        labels = [key.rpartition("/")[2] for key in self._options.label_columns]
        labels += ["labels"] if self._options.with_labels else []
        return [
            title.upper() for title in (*self._place, *(column.name for column in self._columns), *labels)
        ]

    def _cells(self, row: TableRow) -> list[object]:
        cells = align(row.cells, row.columns, self._columns)
        if self._options.with_kind:
            pairs = zip(self._columns, cells, strict=False)
            cells = [_qualified_name(row) if column.format == "name" else cell for column, cell in pairs]
        labels = row.obj["metadata"].get("labels") or {}
        cells += (labels.get(key) for key in self._options.label_columns)
        if self._options.with_labels:
            cells.append(",".join(f"{key}={value}" for key, value in sorted(labels.items())) or "<none>")
        return [*(row.obj["metadata"].get(key) for key in self._place), *cells]


class _CustomColumns(_Table):
    def __init__(self, options: PrintOptions, columns: str) -> None:
        super().__init__(options)
        self._columns: list[tuple[str, JsonPath]] = []
        for column in columns.split(","):
            heading, _, path = column.partition(":")
            if not path:
                raise NavarchError(
                    f"a custom column is HEADING:PATH, such as NAME:.metadata.name, not {column!r}"
                )
            self._columns.append((heading, JsonPath.relaxed(path)))

    def _headings(self, rows: Sequence[TableRow]) -> list[str]:
        return [heading for heading, _ in self._columns]

    def _cells(self, row: TableRow) -> list[object]:
        selections = (path.select(row.obj) for _, path in self._columns)
        return [",".join(map(value_text, values)) if values else "<none>" for values in selections]


def _qualified_name(row: TableRow) -> str:
    key = Key.of(row.obj)
    return f"{str(key.group_kind).lower()}/{key.name}"


def as_text(cell: object) -> str:
    """A cell or message from a member as text, with spaces for what could control the terminal."""
    text = "" if cell is None else cell if isinstance(cell, str) else json.dumps(cell)
    return "".join(character if character.isprintable() else " " for character in text)


def print_none_found(namespace: str) -> None:
    print(
        f"No resources found in {namespace} namespace." if namespace else "No resources found",
        file=sys.stderr,
    )


def print_warning(message: str) -> None:
    print(f"Warning: {as_text(message)}", file=sys.stderr)


def print_error(message: str) -> None:
    print(f"error: {as_text(message)}", file=sys.stderr)
