"""The one reader of YAML and JSON. It gives the values that kubectl would send.

Errors name the source and the line, but never quote the text, which may be a Secret.
"""

import base64
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

from navarch.errors import NavarchError
from navarch.objects.identity import Obj
from navarch.objects.slips import find_slip

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 200
MAX_ALIASED_BYTES = 16 * 2**20
"""How much the aliases of one source may add to it, counting each value as at least `_VALUE_BYTES`."""

_VALUE_BYTES = 16
_TYPE_FIELDS = "apiVersion", "kind"
_TAG = "tag:yaml.org,2002:"
_MERGE = object()
_NO_KEY = object()
_TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep"
_CLEARER_PROBLEMS = (
    ("nesting depth", _TOO_DEEP),  # The scanner reads ahead, and may reach its own, higher limit first.
    ("cannot start any token", "a tab is used to indent, or an unquoted value starts with one of ` @ %"),
)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_BLANK = re.compile(r"[ \t\r\n]*")
_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), ("~ null", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_NOT_FINITE = re.compile(r"[+-]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"[+-]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[+-]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][+-]?[0-9]+)?")


class _RefusedError(Exception):
    """A fault in the text, raised before its line is known."""


def decode_text(data: bytes, source: str) -> str:
    """The text of a file in UTF-8 or UTF-16, without its byte order mark, decoded as `json.loads` does."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise NavarchError(f"{source}: not UTF-8 or UTF-16 text, at byte {error.start + 1}") from None


def parse_yaml(text: str) -> Any:
    """The one document in the text, or None if it is empty."""
    documents = parse_documents(text.encode(), "YAML")
    if len(documents) > 1:
        raise NavarchError(f"YAML: expected one document, but there are {len(documents)}")
    return documents[0] if documents else None


def parse_documents(data: bytes, source: str) -> list[Any]:
    """Every document that is not empty."""
    return [value for _, value in _documents(data, source)]


def parse_objects(data: bytes, source: str) -> list[Obj]:
    """Every Kubernetes object, with each List replaced by its items."""
    documents = _documents(data, source, for_manifests=True)
    return [obj for line, value in documents for obj in _flatten(value, f"{source}, line {line}")]


def objects_of(document: Any) -> Iterator[Obj]:
    """The objects in one parsed document, as `parse_objects` finds them. What it refuses is passed over."""
    if _is_list(document):
        for item in _typed_items(document) if isinstance(document.get("items"), list) else ():
            yield from objects_of(item)
    elif isinstance(document, dict) and all(_has_text(document, field) for field in _TYPE_FIELDS):
        yield document


def dump_yaml(value: Any) -> str:
    """Block-style YAML, in the order given, that reads back as the same value."""
    text = yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text


def _flatten(value: Any, place: str) -> Iterator[Obj]:
    if not isinstance(value, dict):
        raise NavarchError(f"{place}: expected a Kubernetes object, which is a map")
    for field in _TYPE_FIELDS:
        if not _has_text(value, field):
            raise NavarchError(f"{place}: the object has no {field}")
    if not isinstance(value.get("metadata", {}), dict):
        raise NavarchError(f"{place}: the object's metadata is not a map")
    if not _is_list(value):
        yield value
        return
    if not isinstance(value.get("items") or [], list):
        raise NavarchError(f"{place}: the items of a List must be a list")
    for number, item in enumerate(_typed_items(value), start=1):
        yield from _flatten(item, f"{place}, item {number}")


def _has_text(obj: Obj, field: str) -> bool:
    return isinstance(obj.get(field), str) and bool(obj[field])


def _is_list(value: Any) -> bool:
    kind = value["kind"] if isinstance(value, dict) and _has_text(value, "kind") else ""
    return kind == "List" or (kind.endswith("List") and "items" in value)


def _typed_items(listing: Obj) -> Iterator[Any]:
    """The items of a typed list, as an API server returns it, do not repeat their type."""
    item_type = {"apiVersion": listing.get("apiVersion"), "kind": listing["kind"].removesuffix("List")}
    for item in listing.get("items") or ():
        yield item_type | item if item_type["kind"] and isinstance(item, dict) else item


def _documents(data: bytes, source: str, *, for_manifests: bool = False) -> list[tuple[int, Any]]:
    if len(data) > MAX_BYTES:
        raise NavarchError(f"{source}: larger than the limit of {MAX_BYTES // 2**20} MiB")
    text = decode_text(data, source)
    if not (documents := _json_documents(text)):
        if for_manifests and (slip := find_slip(text)):
            raise NavarchError(f"{source}, line {slip.line}: {slip.message}")
        documents = _yaml_documents(text, source)
    return [(line, value) for line, value in documents if value is not None]


def _json_documents(text: str) -> list[tuple[int, Any]] | None:
    """Reads a stream of JSON values, or returns None to leave the text to the YAML parser.

    kubectl reads JSON that is not YAML: objects in a row, tabs, and escaped surrogate pairs.
    """
    decoder = json.JSONDecoder(parse_float=_json_float, parse_constant=_json_float)
    documents, line, end = [], 1, 0
    while (blank := _BLANK.match(text, end)) and (start := blank.end()) < len(text):
        if text[start] not in "{[":
            return None
        line += text.count("\n", end, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            return None
        if _is_too_deep(value) or (_SURROGATE.search(text, start, end) and _has_half_a_character(value)):
            return None
        documents.append((line, value))
        line += text.count("\n", start, end)
    return documents


def _has_half_a_character(value: Any) -> bool:
    """Whether an escaped surrogate lacks its pair. No encoding has a form for that."""
    return re.search("[\ud800-\udfff]", json.dumps(value, ensure_ascii=False)) is not None


def _json_float(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError
    return number


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        children = (item for node in level for item in (node.values() if isinstance(node, dict) else node))
        if not (level := [item for item in children if isinstance(item, dict | list)]):
            return False
    return True


def _yaml_documents(text: str, source: str) -> list[tuple[int, Any]]:
    builder, line = _Builder(), 1
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):
            line = event.start_mark.line + 1 if event.start_mark else line
            builder.take(event, line)
    except _RefusedError as error:
        raise NavarchError(f"{source}, line {line}: {error}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else line
        clearer = (ours for text, ours in _CLEARER_PROBLEMS if text in str(error.problem))
        problem = next(clearer, error.problem)
        raise NavarchError(f"{source}, line {line}: not valid YAML or JSON: {problem}") from None
    except yaml.YAMLError:
        raise NavarchError(f"{source}: control characters are not allowed in YAML") from None
    return builder.documents


class _Node(NamedTuple):
    """A finished value, with the size and depth that an alias of it would add."""

    value: Any
    size: int = _VALUE_BYTES
    height: int = 0


@dataclass
class _OpenCollection:
    """A map or list that is still being read."""

    value: Any
    anchor: str | None
    line: int
    size: int = _VALUE_BYTES
    height: int = 1
    key: Any = _NO_KEY

    def add(self, node: _Node) -> None:
        self.size += node.size
        self.height = max(self.height, node.height + 1)
        if isinstance(self.value, list):
            self.value.append(_unmerged(node.value))
        elif self.key is _NO_KEY:
            self.key = _key(node.value)
        else:
            self.value |= _merged(node.value) if self.key is _MERGE else {self.key: _unmerged(node.value)}
            self.key = _NO_KEY


class _Builder:
    """Turns parser events into values, without recursion, and measures aliases before expanding them."""

    def __init__(self) -> None:
        self.documents: list[tuple[int, Any]] = []
        self._open: list[_OpenCollection] = []
        self._anchors: dict[str, _Node] = {}
        self._aliased = 0

    def take(self, event: yaml.Event, line: int) -> None:
        if isinstance(event, yaml.ScalarEvent):
            self._finish(_Node(_scalar(event), _VALUE_BYTES + len(event.value)), event.anchor, line)
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(self._open) == MAX_DEPTH:
                raise _RefusedError(_TOO_DEEP)
            is_map = isinstance(event, yaml.MappingStartEvent)
            self._open.append(_OpenCollection({} if is_map else [], event.anchor, line))
        elif isinstance(event, yaml.CollectionEndEvent):
            done = self._open.pop()
            self._finish(_Node(done.value, done.size, done.height), done.anchor, done.line)
        elif isinstance(event, yaml.AliasEvent):
            self._finish(self._expand(event.anchor or ""), None, line)
        elif isinstance(event, yaml.DocumentEndEvent):
            self._anchors.clear()

    def _expand(self, anchor: str) -> _Node:
        if (node := self._anchors.get(anchor)) is None:
            raise _RefusedError("an alias names no anchor that ends before it")
        self._aliased += node.size
        if self._aliased > MAX_ALIASED_BYTES:
            raise _RefusedError(f"aliases expand to more than {MAX_ALIASED_BYTES // 2**20} MiB")
        if len(self._open) + node.height > MAX_DEPTH:
            raise _RefusedError(_TOO_DEEP)
        return node._replace(value=json.loads(json.dumps(node.value))) if node.height else node

    def _finish(self, node: _Node, anchor: str | None, line: int) -> None:
        if anchor:
            self._anchors[anchor] = node
        if self._open:
            self._open[-1].add(node)
        else:
            self.documents.append((line, _unmerged(node.value)))


def _scalar(event: yaml.ScalarEvent) -> Any:
    tag = (event.tag or "").removeprefix(_TAG)
    try:
        if tag == "binary":
            return base64.b64decode(event.value).decode()
        if tag in ("int", "float", "bool", "null") or not (tag or event.style):
            return _MERGE if event.value == "<<" else resolve_plain(event.value)
    except UnicodeDecodeError:
        raise _RefusedError("a !!binary value is not UTF-8 text; write it as a base64 string") from None
    except ValueError:
        raise _RefusedError("a value has no JSON form") from None
    return event.value


def _key(value: Any) -> Any:
    if value is None or isinstance(value, dict | list):
        raise _RefusedError("a key must be a string, a number or a boolean")
    return value if value is _MERGE or isinstance(value, str) else json.dumps(value)


def _unmerged(value: Any) -> Any:
    return "<<" if value is _MERGE else value


def _merged(value: Any) -> Obj:
    maps = value if isinstance(value, list) else [value]
    if not all(isinstance(item, dict) for item in maps):
        raise _RefusedError("only maps can be merged with <<")
    return {key: item for entries in reversed(maps) for key, item in entries.items()}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        try:
            ambiguous = resolve_plain(text) != text
        except ValueError:
            ambiguous = True
        if ambiguous or re.search("[\x85\u2028\u2029]", text):
            return self.represent_scalar(_TAG + "str", text, style='"')
        return self.represent_scalar(_TAG + "str", text, style="|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(str, lambda dumper, text: dumper.represent_text(str(text)))


def resolve_plain(word: str) -> str | float | bool | None:
    """Resolves an unquoted scalar as kubectl does, which follows neither YAML 1.1 nor 1.2 exactly.

    Dates stay strings. Raises ValueError for infinity and NaN, which JSON lacks.
    """
    if word in _WORDS:
        return _WORDS[word]
    if word[0] not in "+-.0123456789":
        return word
    if _NOT_FINITE.fullmatch(word):
        raise ValueError
    digits = word.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if match["octal"] else 0)
        if -(2**63) <= integer < 2**64:
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return word
