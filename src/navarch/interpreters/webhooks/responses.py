"""Reads a webhook's response, in the form of ResourceInterpreterContext, into an operation's result."""

import re
from typing import Any, TypeVar

import jsonpatch
import msgspec
from msgspec import Struct

from navarch.api.fields import LABEL_KEY
from navarch.api.kinds.selectors import LabelSelector
from navarch.errors import NavarchError
from navarch.interpreters.custom import operations
from navarch.interpreters.custom.operations import Operation
from navarch.objects.identity import Obj, clone
from navarch.objects.pointers import dig, parse_pointer

T = TypeVar("T")

_MAX_PATCH_OPERATIONS, _MAX_COPIED_BYTES = 10_000, 3 * 2**20


class ResponseStatus(Struct, frozen=True):
    """Why a webhook has refused."""

    code: int = 0
    message: str = ""


class Response(Struct, frozen=True, rename="camel"):
    """A webhook's answer. Each operation reads its own fields."""

    successful: bool
    status: ResponseStatus | None = None
    patch: bytes | None = None
    patch_type: str | None = None
    replicas: int | None = None
    replica_requirements: dict[str, Any] | None = None
    components: list[dict[str, Any]] | None = None
    raw_status: dict[str, Any] | None = None
    healthy: bool | None = None
    dependencies: list[dict[str, Any]] | None = None


def decode_response(encoded: bytes) -> Response:
    try:
        response = msgspec.json.decode(encoded, type=Response)
    except (msgspec.DecodeError, RecursionError) as error:
        raise NavarchError(f"its response is not valid: {error}") from None
    if not response.successful and response.status is None:
        raise NavarchError("its response is not successful, and has no status to say why")
    return response


def read_response(operation: Operation[T], response: Response, obj: Obj) -> T:
    """The result of a successful response about the object, checked as a script's would be."""
    match operation:
        case operations.REPLICAS:
            return operation.read(_required(response.replicas, "replicas"), response.replica_requirements)
        case operations.COMPONENTS:
            return operation.read([{"name": ""} | component for component in response.components or ()])
        case operations.REFLECT:
            return operation.read(_required(response.raw_status, "rawStatus"))
        case operations.HEALTH:
            return operation.read(_required(response.healthy, "healthy"))
        case operations.DEPENDENCIES:
            for dependency in response.dependencies or ():
                _check_selector(dependency.get("labelSelector"))
            return operation.read(response.dependencies or [])
    return operation.read(_patched(obj, response))


def _required(value: T | None, field: str) -> T:
    if value is None:
        raise NavarchError(f"its response lacks {field}")
    return value


def _check_selector(value: Any) -> None:
    try:
        selector = msgspec.convert(value or {}, LabelSelector)
    except msgspec.ValidationError as error:
        raise NavarchError(f"a dependency's labelSelector is not valid: {error}") from None
    if not all(re.match(LABEL_KEY, key) for key in selector.match_labels):
        raise NavarchError("a dependency's labelSelector has a key that is not a label key")
    if any((need.operator in ("In", "NotIn")) != bool(need.values) for need in selector.match_expressions):
        raise NavarchError(
            "in a dependency's labelSelector, In and NotIn need values, and no other takes any"
        )


def _patched(obj: Obj, response: Response) -> Obj:
    """The object after the response's patch. No error quotes a value."""
    if not (response.patch or response.patch_type):
        return obj
    if not response.patch or response.patch_type != "JSONPatch":
        raise NavarchError("its response needs both a patch and patchType: JSONPatch, or neither")
    try:
        steps = msgspec.json.decode(response.patch, type=list[dict[str, Any]] | None) or []
    except (msgspec.DecodeError, RecursionError):
        raise NavarchError("its patch is not the base64 of a JSON array of operations") from None
    if len(steps) > _MAX_PATCH_OPERATIONS:
        raise NavarchError(f"its patch has more than {_MAX_PATCH_OPERATIONS} operations")
    patched, copied = clone(obj), 0
    for index, step in enumerate(steps):
        try:
            if step.get("op") == "copy":  # Each one can double the object.
                source = dig(patched, *parse_pointer(step["from"])) if step["from"] else patched
                copied += len(msgspec.json.encode(source))
            if copied <= _MAX_COPIED_BYTES:
                patched = jsonpatch.apply_patch(patched, [step], in_place=True)
        except Exception:  # The library raises many kinds for bad input.
            raise NavarchError(f"operation {index} of its patch does not apply to the object") from None
    if copied > _MAX_COPIED_BYTES:
        raise NavarchError(f"its patch copies more than {_MAX_COPIED_BYTES // 2**20} MiB")
    if any(
        dig(patched, *path) != dig(obj, *path) for path in (["apiVersion"], ["kind"], ["metadata", "name"])
    ):
        raise NavarchError("its patch changes the object's apiVersion, kind or name")
    return patched
