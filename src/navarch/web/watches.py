"""Keeps the board current from the hub, with the user's own credentials."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from navarch.admin.discovery import resource_of
from navarch.api.model import Model, load
from navarch.api.served import CLUSTER, CLUSTER_RESOURCE_BINDING, RESOURCE_BINDING, ServedKind
from navarch.errors import NavarchError
from navarch.kube import ApiError, Client, Informer, NotFoundError
from navarch.views.clusters import Card, card_of
from navarch.views.findings import MatrixRow, row_of
from navarch.web.board import Board, Table

M = TypeVar("M", bound=Model)

_REPORT_SECONDS, _PROBE_SECONDS, _PROBE_TIMEOUT_SECONDS = 0.2, 2.0, 10.0


async def check_access(client: Client, namespace: str) -> None:
    """Fails unless bindings can be listed. Any other refusal only leaves a gap in the page."""
    try:
        await client.call("GET", resource_of(RESOURCE_BINDING).path(namespace), query={"limit": "1"})
    except NotFoundError:
        server = client.transport.connection.server
        raise NavarchError(f"{server} is not a Navarch hub: it serves no ResourceBindings") from None
    except ApiError as error:
        if error.code != 403 or namespace:
            raise
        raise NavarchError(f"{error}; to see one namespace, pass -n NAMESPACE") from None


class Watches:
    """The informers that fill the board, and a probe that notices when the hub stops answering."""

    def __init__(self, client: Client, board: Board) -> None:
        self._client, self._board = client, board
        self._probe_error = ""
        self._informers = [self._informer(CLUSTER, "cards", card_of)]
        for kind in (RESOURCE_BINDING, CLUSTER_RESOURCE_BINDING):
            if kind.namespaced or not board.source.namespace:
                self._informers.append(self._informer(kind, "rows", partial(row_of, number=board.number)))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._report())
            while True:
                watching = [tasks.create_task(informer.run()) for informer in self._informers]
                await self._probe_until(answers=False)
                # Restart the watches: on a dead connection they would hang for minutes after its repair.
                for task in watching:
                    task.cancel()
                await self._probe_until(answers=True)

    def _informer(
        self, kind: ServedKind[M], table: Table, summarise: Callable[[M], Card | MatrixRow]
    ) -> Informer[Card | MatrixRow]:
        return Informer(
            self._client,
            resource_of(kind),
            lambda obj: summarise(load(kind.model, obj)),
            lambda name, _, entry: self._board.put(table, "/".join(name), entry),
            namespace=self._board.source.namespace,
        )

    async def _probe_until(self, *, answers: bool) -> None:
        while answers == bool(self._probe_error):
            await asyncio.sleep(_PROBE_SECONDS)
            try:
                with suppress(ApiError):  # A refusal is an answer too.
                    await self._client.read("/version", seconds=_PROBE_TIMEOUT_SECONDS)
                self._probe_error = ""
            except NavarchError as error:
                self._probe_error = str(error)

    async def _report(self) -> None:
        while True:
            errors = [informer.error for informer in self._informers if informer.error]
            refusals = tuple(watch.error for watch in self._informers if watch.error and watch.is_forbidden)
            source = replace(
                self._board.source,
                loading=not all(watch.synced.is_set() or watch.error for watch in self._informers),
                lost=self._probe_error or next((error for error in errors if error not in refusals), ""),
                refusals=refusals,
            )
            self._board.describe(source)
            await asyncio.sleep(_REPORT_SECONDS)
