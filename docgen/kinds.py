"""The reference of kinds, from the schemas of the CRDs that the hub installs."""

from collections.abc import Iterator

from docgen.markdown import codes, inline, table
from navarch.api.model import Model
from navarch.api.schema import object_schema
from navarch.api.served import SERVED
from navarch.api.served_kind import ServedKind
from navarch.objects.identity import Obj

_INTRODUCTION = """\
These are the kinds that the hub serves. `kubectl explain` shows the same descriptions. In a path, `[]` is an
item of a list and `*` a value of a map. A *rule* is the message with which admission refuses an object."""
_STANDARD_FIELDS = ("apiVersion", "kind", "metadata")
_REFUSED = "Not supported"
_BOUNDS = {
    "minimum": "at least {:,}",
    "maximum": "at most {:,}",
    "minItems": "{:,} or more items",
    "maxItems": "up to {:,} items",
    "minProperties": "{:,} or more keys",
    "maxProperties": "up to {:,} keys",
    "maxLength": "up to {:,} characters",
}


def page() -> Iterator[str]:
    first_of_model: dict[type[Model], ServedKind[Model]] = {}
    for kind in SERVED:
        first_of_model.setdefault(kind.model, kind)
    yield "# Kinds"
    yield _INTRODUCTION
    yield table(
        ("Kind", "API version", "Scope", "Short names"),
        (
            (
                _link(kind.kind, first_of_model[kind.model].kind),
                f"`{kind.api_version}`",
                "Namespace" if kind.namespaced else "Cluster",
                codes(kind.short_names),
            )
            for kind in SERVED
        ),
    )
    fields = _FieldLister()
    for model, kind in first_of_model.items():
        schema = object_schema(model, lean=kind.hub_written)
        twins = [other.kind for other in SERVED if other.model is model and other is not kind]
        yield f"## {kind.kind}"
        yield " ".join((_prose(schema), *(f"{twin} has the same fields." for twin in twins)))
        own = {name: field for name, field in schema["properties"].items() if name not in _STANDARD_FIELDS}
        yield "\n".join(fields.lines(kind.kind, "", schema | {"properties": own}))


class _FieldLister:
    """Lists each set of fields once, and refers to that place wherever the set comes again."""

    def __init__(self) -> None:
        self._listed: dict[str, str] = {}

    def lines(self, kind: str, prefix: str, parent: Obj) -> Iterator[str]:
        for name, field in parent["properties"].items():
            suffix, element = _element(field)
            facts = [_type(field), *(["required"] if name in parent.get("required", ()) else [])]
            facts += [f"default `{field['default']}`"] if "default" in field else []
            line = f"- `{prefix}{name}` ({', '.join((*facts, *_bounds(field, element)))}): {_prose(field)}"
            if element is not field:
                line += _rules(element)
            path, identity = f"{prefix}{name}{suffix}", _identity(element)
            if "properties" not in element:
                yield line
            elif identity in self._listed:
                yield f"{line} Fields as {self._listed[identity]}."
            else:
                self._listed[identity] = f"`{path}` of {_link(kind, kind)}"
                yield line
                yield from self.lines(kind, f"{path}.", element)


def _identity(schema: Obj) -> str:
    """Equal for the schemas of one model, although a binding's have no rules, defaults or refused fields."""
    described = ((name, field.get("description", "")) for name, field in schema.get("properties", {}).items())
    return repr([(name, text) for name, text in described if not text.startswith(_REFUSED)])


def _element(field: Obj) -> tuple[str, Obj]:
    """The schema inside any lists and maps, and the steps of a path that lead to it."""
    for keyword, step in (("items", "[]"), ("additionalProperties", ".*")):
        if keyword in field:
            steps, element = _element(field[keyword])
            return step + steps, element
    return "", field


def _type(field: Obj) -> str:
    if "items" in field:
        return f"list of {_type(field['items'])}"
    if "additionalProperties" in field:
        return f"map of {_type(field['additionalProperties'])}"
    if "enum" in field:
        return codes((value or '""' for value in field["enum"]), " or ")
    if field.get("format") == "date-time":
        return "time"
    return str(field.get("type", "integer or string" if "x-kubernetes-int-or-string" in field else "any"))


def _bounds(field: Obj, element: Obj) -> Iterator[str]:
    yield from (words.format(field[key]) for key, words in _BOUNDS.items() if key in field)
    if element is not field:
        yield from (f"each {words.format(element[key])}" for key, words in _BOUNDS.items() if key in element)


def _prose(field: Obj) -> str:
    description = inline(field.get("description", ""))
    return description if description.startswith(_REFUSED) else description + _rules(field)


def _rules(field: Obj) -> str:
    return "".join(
        f" *Rule:* {inline(rule['message'])}." for rule in field.get("x-kubernetes-validations", ())
    )


def _link(text: str, kind: str) -> str:
    return f"[{text}](#{kind.lower()})"
