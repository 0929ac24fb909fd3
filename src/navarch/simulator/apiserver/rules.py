"""Runs the CEL rules of Navarch's own kinds, as the API server would. celpy takes a millisecond for each."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from msgspec import json

from navarch.objects.identity import Obj

if TYPE_CHECKING:
    import celpy

_OPTIONAL = re.compile(r"(\w+(?:\.\w+)*)((?:\.\?\w+)+)\.(?:hasValue\(\)|orValue\(([^()]*)\))")
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|[()\[\]{}]|\|\|| \? """)
_READ = re.compile(r"\bself\b(?:\.\??([A-Za-z0-9]+)\b(?!\())?")
"""The field of `self` that is read, or nothing if all of it is."""
_OVER_KEYS = re.compile(r"self\.all\(")


def broken_rules(value: Any, schema: Obj, path: str = "") -> Iterator[str]:
    """The message of each rule that the value breaks, with its place."""
    for rule in schema.get("x-kubernetes-validations", ()):
        if not any(_holds(part, _read_by(part, value)) for part in _alternatives(rule["rule"])):
            place = (path + rule.get("fieldPath", "")).lstrip(".")
            yield f"{place}: {rule['message']}" if place else rule["message"]
    if isinstance(value, list):
        for position, item in enumerate(value):
            yield from broken_rules(item, schema.get("items", {}), f"{path}[{position}]")
    elif isinstance(value, dict):
        for name, field in value.items():
            if inner := schema.get("properties", {}).get(name, schema.get("additionalProperties")):
                yield from broken_rules(field, inner, f"{path}.{name}")


@cache
def _alternatives(rule: str) -> list[str]:
    """The operands of a rule's outermost `||`. celpy would evaluate them all."""
    depth, parts, start = 0, [], 0
    for token in _TOKEN.finditer(rule):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth == 0 and token[0] == " ? ":
            return [rule]
        if depth == 0 and token[0] == "||":
            parts.append(rule[start : token.start()])
            start = token.end()
    return [*parts, rule[start:]]


def _read_by(rule: str, value: Any) -> bytes:
    """Only so much of the value as the rule reads, so that more results are found in the cache."""
    if isinstance(value, dict):
        fields = set(_READ.findall(rule))
        if _OVER_KEYS.match(rule) and rule.count("self") == 1:
            value = dict.fromkeys(value, "")
        elif "" not in fields:
            value = {name: item for name, item in value.items() if name in fields}
    return json.encode(value)


@lru_cache(maxsize=4096)
def _holds(rule: str, value: bytes) -> bool:
    from celpy.adapter import json_to_cel
    from celpy.evaluation import CELEvalError

    try:
        return bool(_program(rule).evaluate({"self": json_to_cel(json.decode(value))}))
    except (CELEvalError, OSError):  # To celpy, the time zone `America` is a folder that it cannot open.
        return False


@cache
def _program(rule: str) -> "celpy.Runner":
    """Compiles a rule. celpy is imported late, since it is slow to load and only an offline plan needs it."""
    import celpy
    from celpy.celtypes import BoolType, StringType

    functions: dict[str, Any] = {
        "isURL": lambda text: BoolType(bool(_url_part(text, "scheme"))),
        "url": StringType,
        "getScheme": lambda url: StringType(_url_part(url, "scheme")),
        "getHostname": lambda url: StringType(_url_part(url, "hostname")),
    }
    environment = celpy.Environment()
    return environment.program(environment.compile(_OPTIONAL.sub(_with_has, rule)), functions)


def _with_has(optional: re.Match[str]) -> str:
    """Rewrites an optional field, such as `self.?a.orValue(1)`, with `has`, since celpy lacks them."""
    path, tests = optional[1], []
    for step in optional[2].split(".?")[1:]:
        path += f".{step}"
        tests.append(f"has({path})")
    is_there = " && ".join(tests)
    return f"({is_there})" if optional[3] is None else f"({is_there} ? {path} : {optional[3]})"


def _url_part(url: str, part: str) -> str:
    try:
        return getattr(urlsplit(url), part) or ""
    except ValueError:
        return ""
