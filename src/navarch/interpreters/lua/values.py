"""Converts JSON to Lua values and back.

Lua has no null, no integers, and one empty table for both `{}` and `[]`. So each table remembers the value
that it was made from, and what a script left alone comes back from there.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from lupa.lua51 import lua_type

from navarch.errors import NavarchError
from navarch.interpreters.lua.protocol import MAX_RESULT_BYTES, MAX_RESULT_DEPTH

_EXACT = 2**53
_VALUE_BYTES = 4
_DROPPED = object()
_Steps = tuple[str, ...]
"""A path through maps. List indices are left out."""


class Converter:
    """Converts the values of one call, and remembers the origin of each table."""

    def __init__(self, runtime: Any) -> None:
        self._runtime = runtime
        self._numbers = runtime.table()
        """Each table that was made from JSON, to its place in `_origins`."""
        self._origins: list[Any] = []
        self._rounded: dict[float, int] = {}

    def to_lua(self, value: Any) -> Any:
        if isinstance(value, str):
            return value.encode()
        if isinstance(value, int) and abs(value) > _EXACT:
            self._rounded[float(value)] = value
            return float(value)
        if isinstance(value, dict):
            table = self._runtime.table_from({key.encode(): self.to_lua(item) for key, item in value.items()})
        elif isinstance(value, list):
            table = self._runtime.table_from([self.to_lua(item) for item in value if item is not None])
        else:
            return value
        self._numbers[table] = len(self._origins)
        self._origins.append(value)
        return table

    def to_json(self, value: Any, models: Iterable[Any] = ()) -> Any:
        """Convert a Lua value. A new empty table is dropped, unless a model is empty at the same path."""
        empties: dict[_Steps, Any] = {}
        for model in models:
            for steps, empty in _empties(model, ()):
                empties[steps] = {} if empties.get(steps) == {} else empty
        result = _Reader(self, self._runtime.table(), empties).value(value, None, (), 0)
        return {} if result is _DROPPED else result

    def origin(self, table: Any) -> Any:
        number = self._numbers[table]
        return None if number is None else self._origins[number]

    def number(self, value: float, before: Any) -> float:
        if not math.isfinite(value):
            raise NavarchError("the result holds infinity or NaN")
        if isinstance(before, int | float) and not isinstance(before, bool) and float(before) == value:
            return before
        if value in self._rounded:
            return self._rounded[value]
        return int(value) if value == int(value) and abs(value) < 2**63 else value


def _empties(value: Any, steps: _Steps) -> Iterator[tuple[_Steps, Any]]:
    if value in ({}, []):
        yield steps, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _empties(item, (*steps, key))
    elif isinstance(value, list):
        for item in value:
            yield from _empties(item, steps)


class _Reader:
    """Converts one Lua value to JSON, within the limits of size and depth."""

    def __init__(self, converter: Converter, seen: Any, empties: dict[_Steps, Any]) -> None:
        self._converter = converter
        self._seen = seen
        self._empties = empties
        self._bytes_left = MAX_RESULT_BYTES

    def value(self, value: Any, before: Any, steps: _Steps, depth: int) -> Any:
        self._spend(_VALUE_BYTES)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, bytes):
            return self._text(value)
        if isinstance(value, int | float):
            return self._converter.number(value, before)
        if lua_type(value) != "table":
            raise NavarchError(f"the result holds a {lua_type(value)}")
        if depth >= MAX_RESULT_DEPTH:
            raise NavarchError(f"the result is nested more than {MAX_RESULT_DEPTH} deep")
        if self._seen[value]:
            raise NavarchError("the result holds the same table twice")
        self._seen[value] = True
        return self._table(value, steps, depth + 1)

    def _table(self, table: Any, steps: _Steps, depth: int) -> Any:
        origin, keys = self._converter.origin(table), list(table.keys())
        if not keys:
            items = origin.values() if isinstance(origin, dict) else origin
            was_empty = origin is not None and all(item is None for item in items)
            return origin if was_empty else self._empties.get(steps, _DROPPED)
        if all(isinstance(key, bytes) for key in keys):
            return self._map(table, origin if isinstance(origin, dict) else {}, steps, depth)
        if all(type(key) is int for key in keys) and min(keys) == 1 and max(keys) == len(keys):
            return self._list(table, origin if isinstance(origin, list) else [], steps, depth)
        raise NavarchError("the result holds a table that is neither a map with string keys nor a full list")

    def _map(self, table: Any, origin: dict[str, Any], steps: _Steps, depth: int) -> dict[str, Any]:
        entries = {key: None for key, item in origin.items() if item is None}
        for raw_key, item in table.items():
            key = self._text(raw_key)
            entries[key] = self.value(item, origin.get(key), (*steps, key), depth)
        order = [key for key in origin if key in entries] + sorted(entries.keys() - origin.keys())
        return {key: entries[key] for key in order if entries[key] is not _DROPPED}

    def _list(self, table: Any, origin: list[Any], steps: _Steps, depth: int) -> list[Any]:
        given = dict(enumerate((item for item in origin if item is not None), start=1))
        read = (self.value(table[at], given.get(at), steps, depth) for at in range(1, len(table) + 1))
        items = [item for item in read if item is not _DROPPED]
        if len(items) != len(given):
            return items
        rest = iter(items)
        return [None if item is None else next(rest) for item in origin]

    def _text(self, raw: bytes) -> str:
        self._spend(len(raw))
        try:
            return raw.decode()
        except UnicodeDecodeError:
            raise NavarchError("the result holds a string that is not UTF-8") from None

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise NavarchError(f"the result is larger than {MAX_RESULT_BYTES // 2**20} MiB")
