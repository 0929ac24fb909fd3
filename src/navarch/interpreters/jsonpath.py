"""kubectl's JSONPath templates. Libraries implement RFC 9535, which has no `range` and no `\\.` in a key."""

import json
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from navarch.errors import NavarchError
from navarch.objects.work import BYTES_PER_UNIT, spend

_Step = Callable[[Any], Iterable[Any]]

_EVALUATING = "evaluating a JSONPath"

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_KEY = r"(?:[^\s.,\[\]$@{}()=!<>\\]|\\.)+"
_ACTION = re.compile(rf"""\{{((?:{_STRING}|[^{{}}"'])*)\}}""")
_STEP = re.compile(
    rf"""(?P<descend>\.(?=\.))|\.(?P<key>{_KEY})?"""
    rf"""|\[\?\((?P<test>(?:{_STRING}|[^)"'])*)\)\]|\[(?P<union>(?:{_STRING}|[^\]"'])+)\]"""
)
_COMPARISON = re.compile(r"([^=!<>]+)(==|!=|<=|>=|<|>)(.+)", re.DOTALL)
_OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class JsonPath:
    """One expression, such as `.items[*].metadata.name`. A key that is missing selects nothing."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._steps: list[_Step] = []
        rest = re.sub(r"^[$@]", "", text.strip())
        while rest:
            if not (found := _STEP.match(rest)):
                raise NavarchError(f"cannot read the JSONPath {text!r} from {rest!r} on")
            self._steps.append(_step(found))
            rest = rest[found.end() :]

    def __str__(self) -> str:
        return self._text

    @classmethod
    def relaxed(cls, text: str) -> "JsonPath":
        """As a flag may give it: with or without braces and the first dot."""
        return cls("." + text.strip("{}").removeprefix("."))

    def select(self, root: Any) -> list[Any]:
        values = [root]
        for step in self._steps:
            values = [selected for value in values for selected in _counted(step(value))]
        return values


def _counted(selected: Iterable[Any]) -> list[Any]:
    """Counts a step's work, since a short path such as `..*..*..*` can select millions of values."""
    values = list(selected)
    spend(1 + len(values), _EVALUATING)
    return values


def _step(found: re.Match[str]) -> _Step:
    if found["descend"]:
        return _descendants
    if found["test"] is not None:
        test = _test(found["test"])
        return lambda value: filter(test, value) if isinstance(value, list) else ()
    if found["union"]:
        steps = [_subscript(part.strip()) for part in re.findall(rf"(?:{_STRING}|[^,])+", found["union"])]
        return lambda value: [selected for step in steps for selected in step(value)]
    if not found["key"]:
        return lambda value: [value]
    return _children if found["key"] == "*" else partial(_field, re.sub(r"\\(.)", r"\1", found["key"]))


def _subscript(text: str) -> _Step:
    if text == "*":
        return _children
    if re.fullmatch(_STRING, text):
        key = text[1:-1]  # To kubectl it is a path. A key with dots in it is tried first.
        path = JsonPath(f".{key}") if re.fullmatch(rf"{_KEY}(\.{_KEY})*", key) else None
        return lambda value: _field(key, value) or (path.select(value) if path else ())
    if re.fullmatch(r"-?\d{1,9}", text):
        return partial(_item, int(text))
    if re.fullmatch(r"(-?\d{1,9})?:(-?\d{1,9})?(:([1-9]\d{0,8})?)?", text):
        part = slice(*(int(bound) if bound else None for bound in text.split(":")))
        return lambda value: value[part] if isinstance(value, list) else ()
    raise NavarchError(f"cannot read the JSONPath subscript [{text}]")


def _field(key: str, value: Any) -> list[Any]:
    return [value[key]] if isinstance(value, dict) and key in value else []


def _item(index: int, value: Any) -> list[Any]:
    if not isinstance(value, list):
        return []
    if not -len(value) <= index < len(value):
        raise NavarchError(f"the JSONPath index {index} is out of bounds: the list has {len(value)} items")
    return [value[index]]


def _children(value: Any) -> list[Any]:
    return list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []


def _descendants(value: Any) -> Iterator[Any]:
    pending = [value]
    while pending:
        yield (value := pending.pop())
        pending += reversed(_children(value))


def _test(text: str) -> Callable[[Any], bool]:
    if not (found := _COMPARISON.fullmatch(text)):
        path = JsonPath(text)
        return lambda item: bool(path.select(item))
    left, compare, right = _operand(found[1]), _OPERATORS[found[2]], _operand(found[3])

    def holds(item: Any) -> bool:
        try:
            return any(compare(one, other) for one in left(item) for other in right(item))
        except TypeError:
            raise NavarchError(f"the JSONPath filter {text!r} compares values of different types") from None

    return holds


def _operand(text: str) -> _Step:
    text = text.strip()
    with suppress(ValueError):
        constant = _unquoted(text) if re.fullmatch(_STRING, text) else json.loads(text)
        return lambda _: [constant]
    return JsonPath(text).select


def _unquoted(text: str) -> str:
    escapes = {"n": "\n", "t": "\t", "r": "\r"}
    return re.sub(r"\\(.)", lambda found: escapes.get(found[1], found[1]), text[1:-1])


def value_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)


@dataclass(frozen=True)
class _Range:
    path: JsonPath
    body: "list[str | JsonPath | _Range]"


class JsonPathTemplate:
    """Text with `{EXPRESSION}`, `{"text"}` and `{range EXPRESSION}...{end}` in it."""

    def __init__(self, text: str) -> None:
        self._parts: list[str | JsonPath | _Range] = []
        self.reads_items = bool(re.search(r"\{\s*(range\s+)?\$?(\.items\b|\['items'\])", text))
        """Whether it was written for a List."""
        bodies = [self._parts]
        for index, piece in enumerate(_ACTION.split(text)):
            action = piece.strip()
            if index % 2 == 0:
                if "{" in piece:
                    raise NavarchError(f"the JSONPath template has an unclosed brace or quote in {piece!r}")
                bodies[-1].append(piece)
            elif action == "end":
                if len(bodies) == 1:
                    raise NavarchError("the JSONPath template has an {end} with no {range}")
                bodies.pop()
            elif action.startswith("range "):
                bodies[-1].append(loop := _Range(JsonPath(action.removeprefix("range ")), []))
                bodies.append(loop.body)
            else:
                bodies[-1].append(_unquoted(action) if re.fullmatch(_STRING, action) else JsonPath(action))

    def render(self, root: Any, *, strict: bool = False) -> str:
        """If `strict`, an expression that selects nothing, or null, is an error."""
        return "".join(_rendered(self._parts, root, strict))


def _rendered(parts: list[str | JsonPath | _Range], root: Any, strict: bool) -> Iterator[str]:
    for part in parts:
        if isinstance(part, _Range):
            for item in part.path.select(root):
                yield from _rendered(part.body, item, strict)
        else:
            values = [part] if isinstance(part, str) else part.select(root)
            if strict and all(value is None for value in values):
                raise NavarchError(f"nothing is at {part}")
            for index, value in enumerate(values):
                text = value_text(value)
                spend(1 + len(text) // BYTES_PER_UNIT, _EVALUATING)
                yield f" {text}" if index else text
