"""Orders rows for `--sort-by` as kubectl does: numbers and quantities by size, and web-2 before web-10."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from navarch.errors import NavarchError
from navarch.interpreters.jsonpath import JsonPath, value_text
from navarch.kube.tables import TableRow
from navarch.objects.quantities import parse_quantity


class RowOrder:
    """Rows that lack the field come first, and equal ones keep their order. With no path, all do."""

    def __init__(self, path: str) -> None:
        self._text, self._path = path, JsonPath.relaxed(path)

    def sort(self, groups: Sequence[Sequence[TableRow]]) -> list[list[TableRow]]:
        """Sorts each group. Raises if no row has the field, since it is then likely to be misspelt."""
        if not self._text:
            return [list(rows) for rows in groups]
        if any(groups) and not any(self._key(row) for rows in groups for row in rows):
            raise NavarchError(f"--sort-by: no object has the field {self._text}")
        return [sorted(rows, key=self._key) for rows in groups]

    def _key(self, row: TableRow) -> tuple[Any, ...]:
        value = next(iter(self._path.select(row.obj)), None)
        if value is None:
            return ()
        if isinstance(value, dict | list):
            raise NavarchError(f"--sort-by: {self._text} is a map or a list; name one value in it")
        text = value_text(value)
        with suppress(NavarchError):
            return 0, parse_quantity(text)
        parts = re.split(r"([0-9]{1,30})", text)
        return 1, [int(part) if index % 2 else part for index, part in enumerate(parts)]
