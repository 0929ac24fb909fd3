"""Keeps the board current from the hub, with the user's own credentials."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from msgspec.structs import replace

from navarch.admin.discovery import resource_of
from navarch.api import served
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.clusters import Cluster
from navarch.api.model import Model, load
from navarch.api.served_kind import ServedKind
from navarch.kube import Client, Informer
from navarch.objects.identity import Obj
from navarch.views.clusters import Card, card_of
from navarch.views.findings import MatrixRow, policy_matrix_row, row_of
from navarch.views.policies import POLICY_KINDS
from navarch.views.services import follow_sharing
from navarch.views.watches import Watches, is_in_scope
from navarch.web.board import Board, Table

_REPORT_SECONDS = 0.2


async def fill_board(client: Client, board: Board) -> NoReturn:
    namespace = board.source.namespace
    informers = []

    def watch(
        kind: ServedKind[Model],
        table: Table,
        read: Callable[[Obj], Card | MatrixRow | None],
        prefix: str = "",
    ) -> None:
        def put(name: tuple[str, str], _: object, entry: Card | MatrixRow | None) -> None:
            # An Envelope is cluster-scoped, and belongs to its manifest's namespace.
            is_elsewhere = namespace and isinstance(entry, MatrixRow) and entry.key.namespace != namespace
            board.put(table, prefix + "/".join(name), None if is_elsewhere else entry)

        if is_in_scope(kind, namespace):
            informers.append(Informer(client, resource_of(kind), read, put, namespace=namespace))

    watch(served.CLUSTER, "cards", lambda obj: card_of(load(Cluster, obj)))
    for bindings in (served.RESOURCE_BINDING, served.CLUSTER_RESOURCE_BINDING):
        watch(bindings, "rows", lambda obj: row_of(load(Binding, obj), board.number))
    for policies in (*POLICY_KINDS, served.ENVELOPE, served.FEDERATED_RESOURCE_QUOTA):
        watch(policies, "rows", policy_matrix_row, prefix=f"{policies.kind}/")

    watches = Watches(client, informers)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(watches.run())
        tasks.create_task(follow_sharing(client, namespace, board.share))
        while True:
            board.describe(replace(board.source, freshness=watches.freshness()))
            await asyncio.sleep(_REPORT_SECONDS)
