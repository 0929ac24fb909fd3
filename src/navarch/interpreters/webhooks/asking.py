"""Chooses the webhook for an operation, and gives its answer: from the cache, or from an earlier round."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import replace

from navarch.api.webhooks.calls import (
    MAX_CALL_BYTES,
    WebhookArguments,
    WebhookCall,
    WebhookCaller,
    WebhookRef,
    WebhookResult,
)
from navarch.api.webhooks.configuration import ANY
from navarch.errors import NavarchError
from navarch.interpreters.custom import operations
from navarch.interpreters.custom.operations import Operation
from navarch.interpreters.interpreter import InterpreterError
from navarch.interpreters.replies import ReplyCache
from navarch.interpreters.webhooks.responses import Response, decode_response, read_response
from navarch.interpreters.webhooks.rounds import answer_to, note_outage
from navarch.objects.identity import SECRET, GroupKind, Key, Obj

T = TypeVar("T")

_MAX_MESSAGE_LENGTH = 300
_NOT_IMPLEMENTED = (400, 404, 405, 501)


class Webhooks:
    """The webhooks that a program knows of, and the answers that they have given."""

    def __init__(self) -> None:
        self.caller: WebhookCaller = _call_nothing
        self.answers = ReplyCache()
        self.outages: dict[str, str] = {}
        """By webhook, why the last call that got no answer got none."""
        self._refs: list[WebhookRef] = []

    def configure(self, refs: Iterable[WebhookRef]) -> None:
        self._refs = sorted(refs, key=lambda ref: ref.name)

    def of_kind(self, group_kind: GroupKind) -> list[WebhookRef]:
        """In order of precedence."""
        return [ref for ref in self._refs if ref.covers_kind(group_kind)]

    def handler(self, refs: Sequence[WebhookRef], operation: Operation[T], obj: Obj) -> "Asker[T] | None":
        for ref in refs:
            if rule := ref.rule_for(operation.name, obj.get("apiVersion", ""), obj.get("kind", "")):
                return Asker(self, ref, operation, is_named=ANY not in rule.operations)
        return None

    def warnings(self) -> list[str]:
        """For a preview, which shows as held whatever needed an answer that it did not get."""
        outages = sorted(self.outages.items())
        return [
            f"what depends on webhook {name} is not known, and is shown as held: {why}"
            for name, why in outages
        ]


async def _call_nothing(_: WebhookCall) -> WebhookResult:
    return WebhookResult(error="not asked, since nothing is called offline")


@dataclass(frozen=True)
class Asker(Generic[T]):
    """Runs one operation on one webhook, with the arguments that a script would get. It never waits."""

    webhooks: Webhooks
    ref: WebhookRef
    operation: Operation[T]
    is_named: bool
    """The rule names the operation, and does not just cover it with a wildcard."""

    def run(self, obj: Obj, *extra: Any) -> T:
        call = self._call(obj, *extra)
        origin = msgspec.json.encode((self.ref.edition, replace(call, arguments=b"")))
        key = hashlib.blake2b(origin + call.arguments, digest_size=20).digest()
        if known := self.webhooks.answers.get(key):
            result: WebhookResult | None = WebhookResult(response=known)
        elif len(call.arguments) > MAX_CALL_BYTES:
            raise self._error(f"the request would be larger than {MAX_CALL_BYTES // 2**20} MiB")
        else:
            result = answer_to(key, partial(self.webhooks.caller, call))
        if result is None:
            raise self._error("waiting for its answer")
        if result.error:
            raise self._outage(result.error)
        try:
            response = self._with_fallback(decode_response(result.response))
            if response.successful:
                value = read_response(self.operation, response, obj)
                self.webhooks.answers.put(key, result.response)
                return value
        except NavarchError as error:
            raise self._error(str(error)) from None
        raise self._refusal(response, obj)

    def _call(self, obj: Obj, *extra: Any) -> WebhookCall:
        names: dict[Operation[Any], str] = {
            operations.RETAIN: "observed_object",
            operations.REVISE: "replicas",
            operations.AGGREGATE: "aggregated_status",
        }
        arguments = WebhookArguments(object=obj, **({names[self.operation]: extra[0]} if extra else {}))
        encoded = msgspec.json.encode(arguments, order="sorted")
        name, target = self.ref.name, self.ref.target
        return WebhookCall(webhook=name, operation=self.operation.name, arguments=encoded, target=target)

    def _with_fallback(self, response: Response) -> Response:
        """A webhook from before InterpretComponent may ask for every operation. Its kinds have none."""
        is_unknown = not response.successful and response.status and response.status.code in _NOT_IMPLEMENTED
        if is_unknown and self.operation is operations.COMPONENTS and not self.is_named:
            return Response(successful=True)
        return response

    def _refusal(self, response: Response, obj: Obj) -> InterpreterError:
        assert response.status
        code, message = response.status.code, " ".join(response.status.message.split())
        if Key.of(obj).group_kind == SECRET:
            message = ""  # It could quote a value.
        cause = f"it refused with code {code}" + (message and f": {message[:_MAX_MESSAGE_LENGTH]}")
        return self._outage(cause) if code >= HTTPStatus.INTERNAL_SERVER_ERROR else self._error(cause)

    def _outage(self, cause: str) -> InterpreterError:
        self.webhooks.outages[self.ref.name] = cause
        note_outage(str(error := self._error(cause)))
        return error

    def _error(self, cause: str) -> InterpreterError:
        return InterpreterError(f"webhook {self.ref.name}, {self.operation.name}: {cause}")
