"""The base of every served kind. Docstrings here become `kubectl explain` text."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Literal, TypeVar

import msgspec

from navarch.objects.identity import Obj


@dataclass(frozen=True)
class Rule:
    """A CEL check that the API server runs on a model, and the words it refuses with."""

    expression: str
    message: str
    field: str = ""
    """The field to blame, such as `failover.application`. Empty blames the whole model."""

    @property
    def validation(self) -> Obj:
        """As an entry of x-kubernetes-validations."""
        entry = {"rule": self.expression, "message": self.message}
        return {**entry, "fieldPath": f".{self.field}"} if self.field else entry


@dataclass(frozen=True)
class Unsupported:
    """A peer's field that Navarch does not act on. Left out of the schema, it would vanish unremarked."""

    name: str
    advice: str
    type: Literal["object", "array", "boolean", "integer"] = "object"


class Model(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    rules: ClassVar[tuple[Rule, ...]] = ()
    unsupported: ClassVar[tuple[Unsupported, ...]] = ()


class OwnerReference(Model, frozen=True, kw_only=True):
    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool = False
    block_owner_deletion: bool = False


class Metadata(Model, frozen=True, kw_only=True):
    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[OwnerReference, ...] = ()


M = TypeVar("M", bound=Model)


def load(model: type[M], obj: Obj) -> M:
    return msgspec.convert(obj, model)


def dump(model: Model) -> Obj:
    """Plain JSON values: lists where the model has tuples, strings where it has times."""
    obj: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(model))
    return obj
