"""Makes every call to a webhook, and only those that its rules allow."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from functools import partial

from navarch.admin.webhooks.https import WebhookClient
from navarch.api.webhooks.calls import WebhookCall, WebhookRef, WebhookResult, refs_of
from navarch.api.webhooks.configuration import WebhookConfiguration, WebhookService
from navarch.errors import NavarchError
from navarch.interpreters.custom.operations import OPERATIONS
from navarch.kube import Client, KubeError
from navarch.kube.resources import SERVICES
from navarch.objects.identity import Key, Obj

_OPERATION_NAMES = {operation.name for operation in OPERATIONS}
_MAX_CONCURRENT = 16
_TIMEOUT_THRESHOLD, _MAX_REMEMBERED, _COOLDOWN_SECONDS = 3, 1000, 5.0
_UNKNOWN = "not asked, since the hub has no such webhook for this kind; a preview calls no other"


class TimeoutBreaker:
    """Limits the calls to one webhook, and fails them at once while it hangs.

    Once calls about `_TIMEOUT_THRESHOLD` objects in a row have timed out, one call at a time tries again.
    An object that has timed out itself waits for a cooldown, so that it does not keep others from trying.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._slots = clock, asyncio.Semaphore(_MAX_CONCURRENT)
        self._timed_out: set[Key] = set()
        self._is_probing, self._failed_at = False, 0.0

    @property
    def is_closed(self) -> bool:
        return not self._timed_out

    async def run(self, key: Key, call: Callable[[], Awaitable[bytes]]) -> bytes:
        async with self._slots:
            if is_probe := len(self._timed_out) >= _TIMEOUT_THRESHOLD:
                is_cooling = key in self._timed_out and self._clock() < self._failed_at + _COOLDOWN_SECONDS
                if self._is_probing or is_cooling:
                    raise TimeoutError
                self._is_probing = True
            try:
                response = await call()
            except TimeoutError:
                self._failed_at = self._clock()
                if len(self._timed_out) < _MAX_REMEMBERED:
                    self._timed_out.add(key)
                raise
            except NavarchError:
                self._timed_out.clear()  # It fails quickly now.
                raise
            finally:
                self._is_probing &= not is_probe
            self._timed_out.clear()
            return response


@dataclass
class _Endpoint:
    ref: WebhookRef
    client: WebhookClient
    breakers: defaultdict[str, TimeoutBreaker] = field(default_factory=lambda: defaultdict(TimeoutBreaker))
    calls: int = 0


class WebhookEndpoints:
    """The configured webhooks, with their addresses. `hub` is where their Services are looked up."""

    def __init__(self, hub: Client | None = None) -> None:
        self._hub = hub
        self._endpoints: dict[str, _Endpoint] = {}
        self._retired: list[_Endpoint] = []
        self.command_bytes = Counter[str]()
        """By namespace, the size of the calls from commands that the gateway is serving."""

    def configure(self, configurations: Collection[WebhookConfiguration]) -> None:
        webhooks = {name: hook for found in configurations for name, hook in found.by_name().items()}
        before, self._endpoints = self._endpoints, {}
        for ref in refs_of(configurations):
            if (known := before.get(ref.name)) and (known.ref, known.client.webhook) == (
                ref,
                webhooks[ref.name],
            ):
                self._endpoints[ref.name] = before.pop(ref.name)
            else:
                self._endpoints[ref.name] = _Endpoint(ref, WebhookClient(webhooks[ref.name], self._service))
        self._retired += before.values()

    async def call(
        self,
        call: WebhookCall,
        *,
        origin: str = "",
        authorize: Callable[[Key], Awaitable[None]] | None = None,
    ) -> WebhookResult:
        """This is a `WebhookCaller`. Each `origin` has its own limits, so that none can stop another's calls.

        `authorize` raises a NavarchError if the origin may not ask about the object.
        """
        await self._close_retired()
        try:
            key, arguments = call.read()
            if authorize:
                await authorize(key)
            endpoint = self._endpoint_for(call, arguments.object)
            endpoint.calls += 1
            try:
                post = partial(endpoint.client.post, call.operation, key, arguments)
                return WebhookResult(response=await endpoint.breakers[origin].run(key, post))
            except TimeoutError:
                return WebhookResult(
                    error=f"it does not answer within {endpoint.client.webhook.timeout_seconds} s"
                )
            finally:
                endpoint.calls -= 1
                if not endpoint.calls:
                    for idle in [name for name, breaker in endpoint.breakers.items() if breaker.is_closed]:
                        del endpoint.breakers[idle]
        except NavarchError as error:
            return WebhookResult(error=str(error))

    async def close(self) -> None:
        for endpoint in (*self._endpoints.values(), *self._retired):
            await endpoint.client.close()

    def _endpoint_for(self, call: WebhookCall, obj: Obj) -> _Endpoint:
        endpoint = self._endpoints.get(call.webhook)
        if endpoint is None or call.target not in ("", endpoint.ref.target):
            raise NavarchError(_UNKNOWN)
        if call.operation not in _OPERATION_NAMES or not endpoint.ref.rule_for(
            call.operation, obj["apiVersion"], obj["kind"]
        ):
            raise NavarchError(_UNKNOWN)
        return endpoint

    async def _close_retired(self) -> None:
        idle = [endpoint for endpoint in self._retired if not endpoint.calls]
        self._retired = [endpoint for endpoint in self._retired if endpoint.calls]
        for endpoint in idle:
            await endpoint.client.close()

    async def _service(self, service: WebhookService) -> Obj | None:
        try:
            return await self._hub.get(SERVICES, service.name, service.namespace) if self._hub else None
        except KubeError:
            raise NavarchError("its Service cannot be looked up on the hub") from None
