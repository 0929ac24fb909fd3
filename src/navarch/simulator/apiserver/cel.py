"""The models' own CEL rules, run here as the API server would run them."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import msgspec

from navarch.objects.identity import Obj

if TYPE_CHECKING:
    import celpy

_OPTIONAL = re.compile(r"(\w+(?:\.\w+)*)((?:\.\?\w+)+)\.(?:hasValue\(\)|orValue\(([^()]*)\))")


def broken_rules(value: Any, schema: Obj, path: str = "") -> Iterator[str]:
    for rule in schema.get("x-kubernetes-validations", ()):
        if not _holds(rule["rule"], msgspec.json.encode(value)):
            place = (path + rule.get("fieldPath", "")).lstrip(".")
            yield f"{place}: {rule['message']}" if place else rule["message"]
    if isinstance(value, list):
        for position, item in enumerate(value):
            yield from broken_rules(item, schema.get("items", {}), f"{path}[{position}]")
    elif isinstance(value, dict):
        for name, field in value.items():
            if inner := schema.get("properties", {}).get(name, schema.get("additionalProperties")):
                yield from broken_rules(field, inner, f"{path}.{name}")


@lru_cache(maxsize=4096)
def _holds(rule: str, value: bytes) -> bool:
    from celpy.adapter import json_to_cel

    return bool(_program(rule).evaluate({"self": json_to_cel(msgspec.json.decode(value))}))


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
