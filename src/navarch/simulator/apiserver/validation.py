"""Defaults and validation where no API server can give them: offline, or for a CRD that is only in a file."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain
from typing import Any

from msgspec import ValidationError

from navarch.api.model import load
from navarch.api.schema import object_schema
from navarch.api.served import ENVELOPE, SERVED
from navarch.errors import NavarchError
from navarch.objects.built_in import is_built_in
from navarch.objects.identity import NAMESPACE, SECRET, Key, Obj, labels_of
from navarch.objects.pointers import dig, without_nulls
from navarch.simulator.apiserver.admission import refusals
from navarch.simulator.apiserver.built_in import BuiltIn, check_type
from navarch.simulator.apiserver.rules import broken_rules
from navarch.simulator.apiserver.schemas import Schemas, kind_name, shipped_schemas

_SERVED = {kind.group_kind: kind for kind in SERVED}
_schema_of = cache(object_schema)
_IDENTITY = ("apiVersion", "kind", "metadata")


def validated(obj: Obj, definition: Obj | None, schemas: Schemas | None = None) -> Obj:
    """The object as a server would store it, so far as its model, its CRD or the `schemas` tell."""
    key, reader = Key.of(obj), BuiltIn(shipped_schemas() | schemas if schemas else shipped_schemas())
    with _refusing(key):
        obj = obj | {"metadata": reader.metadata(obj)}
        if key.group_kind == NAMESPACE:
            obj["metadata"]["labels"] = {**labels_of(obj), "kubernetes.io/metadata.name": key.name}
        if served := _SERVED.get(key.group_kind):
            if served.hub_written:
                raise ValidationError("only the hub writes these")
            obj = _conforming(obj, _schema_of(served.model))
            load(served.model, obj)
            if broken := next(chain(broken_rules(obj, _schema_of(served.model)), refusals(obj)), ""):
                raise ValidationError(broken)
            check_wrapped(obj)
            return obj
        if definition:
            return _conforming(obj, _version_schema(definition, obj["apiVersion"]))
        if (schema := reader.schemas.get(kind_name(obj))) is None:
            return dict(without_nulls(obj))
        if not is_built_in(key.group):
            return _conforming(obj, schema)
        return _stored_secret(reader.stored(obj)) if key.group_kind == SECRET else reader.stored(obj)


def check_wrapped(obj: Obj) -> None:
    """Refuses an Envelope whose manifest the hub would store, and no member take."""
    if Key.of(obj).group_kind == ENVELOPE.group_kind:
        normalised(obj["spec"]["object"])


def normalised(obj: Obj) -> Obj:
    """An object as a member would store it, which may know more fields than Navarch's schemas have."""
    reader = BuiltIn(shipped_schemas(), strict=False)
    with _refusing(Key.of(obj)):
        return reader.stored(obj) if kind_name(obj) in reader.schemas else obj


@contextmanager
def _refusing(key: Key) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise NavarchError(f"{key} is not valid: {str(error).replace('$.', '')}") from None


def _version_schema(definition: Obj, api_version: str) -> Obj:
    version = next(v for v in definition["spec"]["versions"] if api_version.endswith(f"/{v['name']}"))
    return dig(version, "schema", "openAPIV3Schema") or {"x-kubernetes-preserve-unknown-fields": True}


def _conforming(obj: Obj, schema: Obj) -> Obj:
    body = {name: value for name, value in obj.items() if name not in _IDENTITY}
    root = schema | {"required": [name for name in schema.get("required") or () if name not in _IDENTITY]}
    return {name: obj[name] for name in _IDENTITY} | _conform_object(body, root, "")


def _conform(value: Any, schema: Any, path: str) -> Any:
    if not isinstance(schema, dict) or value is None:
        return value
    check_type(value, schema, path)
    if isinstance(value, list):
        return [_conform(item, schema.get("items"), f"{path}[{at}]") for at, item in enumerate(value)]
    return _conform_object(value, schema, f"{path}.") if isinstance(value, dict) else value


def _conform_object(value: Obj, schema: Obj, prefix: str) -> Obj:
    properties, rest = schema.get("properties") or {}, schema.get("additionalProperties")
    is_open = rest or schema.get("x-kubernetes-preserve-unknown-fields")
    given = {
        name: field
        for name, field in value.items()
        if field is not None or dig(properties, name, "nullable") or (name not in properties and not rest)
    }
    defaults = {name: dig(field, "default") for name, field in properties.items()}
    fields = {name: default for name, default in defaults.items() if default is not None} | given
    for name in fields:
        is_embedded = schema.get("x-kubernetes-embedded-resource") and name in _IDENTITY
        if name not in properties and not is_open and not is_embedded:
            raise ValidationError(f"unknown field {prefix}{name}")
    for name in schema.get("required") or ():
        if name not in fields:
            raise ValidationError(f"{prefix}{name} is required")
    return {name: _conform(fields[name], properties.get(name, rest), prefix + name) for name in fields}


def _stored_secret(secret: Obj) -> Obj:
    stored: Obj = {"type": "Opaque"} | secret
    data, texts = stored.pop("data", {}), stored.pop("stringData", {})
    data = data | {name: base64.b64encode(text.encode()).decode() for name, text in texts.items()}
    return stored | {"data": data} if data else stored
