"""Generates the structural OpenAPI schema of a CRD from a model.

Nothing but free-form values is nullable, so the API server drops an explicit null before the hub sees it.
"""

import ast
import inspect
import sys
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

from msgspec import inspect as types

from navarch.api.conditions import Condition
from navarch.api.model import Model, Rule, Unsupported
from navarch.objects.identity import Obj

_RULES = "x-kubernetes-validations"
_FREE_FORM = {"x-kubernetes-preserve-unknown-fields": True}
# A CRD has no such type. Each bound ignores values of other types, so only those can meet all of them.
_NUMBER_OR_STRING: Obj = {**_FREE_FORM, "not": {"minLength": 1, "maxLength": 0, "minimum": 1, "maximum": 0}}
# The date-time format alone lets through times that Python cannot read, such as the year 0.
_TIME = r"^[12]\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$"


def object_schema(model: type[Model], *, lean: bool = False) -> Obj:
    """The schema of a whole object.

    A lean schema is for kinds that only the hub writes, and writes often. It has no rules to run and only
    explicit defaults, and each field of spec and status is owned whole, which keeps managedFields small.
    """
    root = types.type_info(model)
    assert isinstance(root, types.StructType)
    schema = _Translator(lean).struct(root, skip="metadata")
    if lean:
        for part in schema["properties"].values():
            for field in part.get("properties", {}).values():
                if field["type"] == "object":
                    field["x-kubernetes-map-type"] = "atomic"
    text = {"type": "string"}
    schema["properties"] |= {"apiVersion": text, "kind": text, "metadata": {"type": "object"}}
    return schema


@dataclass(frozen=True)
class _Translator:
    lean: bool

    def struct(self, info: types.StructType, skip: str = "") -> Obj:
        docs = _field_docs(info.cls)
        fields = [field for field in info.fields if field.name != skip]
        properties = {field.encode_name: self.field(field, docs.get(field.name)) for field in fields}
        rules = []
        if not self.lean:
            properties |= {field.name: _refusal(field) for field in _inherited(info.cls, "unsupported")}
            rules = [rule.validation for rule in _inherited(info.cls, "rules")]
        return _present(
            type="object",
            description=_unwrap(info.cls.__doc__ or ""),
            properties=properties,
            required=[field.encode_name for field in fields if field.required] or None,
            **{_RULES: rules or None},
        )

    def field(self, field: types.Field, doc: str | None) -> Obj:
        schema = self.value(field.type) | _present(description=doc)
        if self.lean:
            schema.pop(_RULES, None)
        elif isinstance(field.default, str | int) and field.default:
            schema["default"] = field.default
        return schema

    def value(self, info: types.Type) -> Obj:
        match info:
            case types.Metadata():
                return self.value(info.type) | (info.extra_json_schema or {})
            case types.StructType():
                return self.struct(info)
            case types.UnionType():
                return self.union(info)
            case types.VarTupleType():
                return self.array(info)
            case types.DictType(value_type=types.AnyType()):
                return {"type": "object", **_FREE_FORM}
            case types.DictType():
                values = self.value(info.value_type)
                sizes = _present(minProperties=info.min_length, maxProperties=info.max_length)
                return {"type": "object", "additionalProperties": values, **sizes}
        return _scalar(info)

    def union(self, info: types.UnionType) -> Obj:
        match [option for option in info.types if not isinstance(option, types.NoneType)]:
            case [only]:
                return self.value(only)
            case [types.StrType() as text, types.IntType() as number] | [
                types.IntType() as number,
                types.StrType() as text,
            ]:
                return {"x-kubernetes-int-or-string": True} | _present(
                    pattern=text.pattern, minimum=number.ge
                )
            case [types.StrType() as text, types.FloatType() as number]:
                return _NUMBER_OR_STRING | _present(pattern=text.pattern, minimum=number.ge)
        raise TypeError(f"a CRD cannot describe {info}")

    def array(self, info: types.VarTupleType) -> Obj:
        items = info.item_type
        schema = _present(
            type="array", items=self.value(items), minItems=info.min_length, maxItems=info.max_length
        )
        if self.lean:
            schema["x-kubernetes-list-type"] = "atomic"
        elif isinstance(items, types.StructType) and items.cls is Condition:
            schema |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
        return schema


def _scalar(info: types.Type) -> Obj:
    match info:
        case types.StrType():
            return _present(
                type="string", minLength=info.min_length, maxLength=info.max_length, pattern=info.pattern
            )
        case types.LiteralType():
            return {"type": "string", "enum": list(info.values)}
        case types.IntType():
            return _present(type="integer", format="int64", minimum=info.ge, maximum=info.le)
        case types.BytesType():
            return {"type": "string", "format": "byte"}
        case types.BoolType():
            return {"type": "boolean"}
        case types.DateTimeType():
            return {"type": "string", "format": "date-time", "pattern": _TIME}
        case types.AnyType():
            return {"nullable": True, **_FREE_FORM}
    raise TypeError(f"a CRD cannot describe {info}")


def _refusal(field: Unsupported) -> Obj:
    """The schema of an unsupported field, which accepts only a value that asks for nothing."""
    free_form = {"type": "object", **_FREE_FORM}
    shapes: dict[str, tuple[Obj, str]] = {
        "object": (free_form, "false"),
        "array": ({"type": "array", "items": free_form}, "size(self) == 0"),
        "boolean": ({"type": "boolean"}, "!self"),
        "integer": ({"type": "integer"}, "self == 0"),
    }
    shape, harmless = shapes[field.type]
    rule = Rule(harmless, f"{field.name} is not supported: {field.advice}")
    return {**shape, "description": f"Not supported: {field.advice}.", _RULES: [rule.validation]}


def _field_docs(model: type) -> dict[str, str]:
    """The docstring of each field, inherited ones included. Python keeps these only in the source."""
    models = [base for base in reversed(model.__mro__) if issubclass(base, Model)]
    return dict(item for base in models for item in _module_docs(base.__module__)[base.__name__].items())


@cache
def _module_docs(module: str) -> dict[str, dict[str, str]]:
    docs: dict[str, dict[str, str]] = defaultdict(dict)
    for node in ast.parse(inspect.getsource(sys.modules[module])).body:
        if isinstance(node, ast.ClassDef):
            for pair in pairwise(node.body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(doc))):
                        docs[node.name][name] = _unwrap(doc)
    return docs


def _unwrap(doc: str) -> str:
    return " ".join(doc.split())


def _inherited(model: type, attribute: str) -> list[Any]:
    return [entry for base in reversed(model.__mro__) for entry in vars(base).get(attribute, ())]


def _present(**entries: Any) -> Obj:
    return {key: value for key, value in entries.items() if value is not None}
